use super::*;

const CONFIG_HEADER: &str = "timezone = 'Europe/Amsterdam'\n[mqtt]\nurl = 'mqtt://127.0.0.1'\n";

fn parse_config(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("etc/site.toml"), None)
}

/// Parses a recording meter whose section ends with `lines`.
pub fn parse_meter(lines: &str) -> Result<MeterConfig> {
    parse_config(&format!(
        "{CONFIG_HEADER}[[meter]]\nname = 'home'\nrecord = 'days'\n{lines}"
    ))
    .map(|mut config| config.meters.remove(0))
}

fn parse_with_mqtt(lines: &str) -> Result<Config> {
    parse_config(&format!(
        "[mqtt]\n{lines}\n[[meter]]\nname = 'home'\nmodel = 'm'\ntopic = 't'"
    ))
}

fn get_error_message<T>(result: Result<T>) -> String {
    result
        .err()
        .expect("the configuration is rejected")
        .to_string()
}

#[test]
fn paths_are_relative_to_the_file_and_http_is_off_by_default() {
    let config = parse_with_mqtt("url = 'mqtt://broker'").unwrap();
    assert_eq!(config.state_directory, Path::new("etc/site.state"));
    assert_eq!(
        config.meters[0].model_path.as_deref(),
        Some(Path::new("etc/m"))
    );
    assert_eq!(config.broker.format_address(), "broker:1883");
    assert!(config.http.is_none());
}

#[test]
fn http_listens_on_loopback_by_default() {
    let parse_address = |lines| {
        parse_with_mqtt(&format!("url = 'mqtt://b'\n[http]\n{lines}"))
            .unwrap()
            .http
            .unwrap()
            .address
    };
    assert_eq!(parse_address("").to_string(), "127.0.0.1:8484");
    assert_eq!(parse_address("port = 9").to_string(), "127.0.0.1:9");
    assert_eq!(
        parse_address("listen = '0.0.0.0'\nport = 9").to_string(),
        "0.0.0.0:9"
    );
    assert_eq!(parse_address("listen = '[::1]:9'").to_string(), "[::1]:9");
}

#[test]
fn errors_name_the_invalid_key() {
    for (lines, expected) in [
        ("topic = 't'\nmodle = 'm'", "line 8: unknown field `modle`"),
        (
            "topic = 't'\nfields = { watts = 'p' }",
            "\"watts\" is not a field",
        ),
        ("topic = 't'\nfields = { l1.p = 'p' }", "needs quotes"),
        (
            "topic = 't'\nfields = { 'extra.t' = 't' }",
            "no field reads the mains",
        ),
        ("topic = 't'\npreset = 'shely'", "shelly-gen1"),
        ("topic = 't'\ntimeout = '5'", "not a positive duration"),
        ("topic = 'a/+/b'", "wildcard"),
        ("preset = 'tasmota'", "topic is not set"),
        (
            "topic = 't'\nplug = [{ name = '=1+1', topic = 'p' }]",
            "not a valid appliance name",
        ),
        (
            "topic = 't'\nplug = [{ name = 'Mains', topic = 'p' }]",
            "not a valid appliance name",
        ),
        (
            "topic = 't'\npeak = { hours = ['25:00-3'], appliances = [] }",
            "not a range of hours",
        ),
        (
            "topic = 't'\n[[meter]]\nname = 'HOME'\nmodel = 'm'\ntopic = 'u'",
            "the same id",
        ),
        (
            "topic = 't'\n[[meter]]\nname = 'b'\nrecord = 'days/'\ntopic = 'u'",
            "the same directory",
        ),
    ] {
        let message = get_error_message(parse_meter(lines));
        assert!(message.contains(expected), "{message}");
    }
    for url in [
        "broker",
        "http://broker",
        "mqtt://broker:99999",
        "mqtt://broker/path",
        "mqtt://",
    ] {
        assert!(
            get_error_message(parse_with_mqtt(&format!("url = '{url}'")))
                .contains("not a broker URL"),
            "{url}"
        );
    }
}

#[test]
fn errors_never_contain_a_password() {
    for lines in [
        "url = 'mqtt://me:hunter2@broker'",
        "url = 'mqtt://b'\nusername = 'me'\npassword = 'hunter2'",
        "url = 'mqtt://b'\nusername = 'me'\npassword = hunter2",
        "url = 'mqtt://b'\nusername = 'me'\npasword = 'hunter2'",
        "url = 'mqtt://b'\nusername = 'me'\npassword_env = 'hunter2'",
        "url = 'mqtt://b'\nusername = 'me'\npassword_file = 'hunter2'",
    ] {
        assert!(
            !get_error_message(parse_with_mqtt(lines)).contains("hunter2"),
            "{lines}"
        );
    }
}

#[test]
fn a_byte_order_mark_and_crlf_are_accepted() {
    let text = format!("\u{feff}{CONFIG_HEADER}[[meter]]\nname = 'a'\nmodel = 'm'\ntopic = 't'\n")
        .replace('\n', "\r\n");
    assert_eq!(
        parse_config(&text).unwrap().meters[0].inputs.sources[0].topic,
        "t"
    );
}
