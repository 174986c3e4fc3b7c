use wattsplit_signal::{SECOND, Time, format_time};

use super::*;
use crate::clock::Now;
use crate::config::tests::parse_meter;

struct TestFixture {
    inputs: MeterInputs,
    now: Now,
}

impl TestFixture {
    fn new(meter_lines: &str) -> Self {
        Self {
            inputs: parse_meter(meter_lines).unwrap().inputs,
            now: Now::read(),
        }
    }

    /// Sends a message, and returns the completed readings.
    fn collect_readings(&mut self, topic: &str, payload: &str) -> Vec<Reading> {
        let source_index = self
            .inputs
            .sources
            .iter()
            .position(|source| source.topic == topic)
            .unwrap();
        let mut events = Vec::new();
        self.inputs
            .handle_message(source_index, payload.as_bytes(), self.now, &mut events);
        let to_reading = |event| match event {
            InputEvent::MainsReading(reading) => Some(reading),
            InputEvent::PassiveUpdate { .. } => None,
        };
        events.into_iter().filter_map(to_reading).collect()
    }

    /// Returns the finite values of the completed readings, formatted as `column=value`.
    fn send_message(&mut self, topic: &str, payload: &str) -> String {
        let readings = self.collect_readings(topic, payload);
        readings
            .iter()
            .flat_map(|reading| self.inputs.columns.iter().zip(&reading.values))
            .filter(|(_, value)| value.is_finite())
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn send_availability(&mut self, topic: &str, payload: &str) {
        let is_online = parse_availability(payload.as_bytes()).unwrap();
        for index in 0..self.inputs.sources.len() {
            for (availability_topic, kind) in self.inputs.sources[index].availability_topics.clone()
            {
                if availability_topic == topic {
                    self.inputs
                        .set_availability(index, kind, is_online, self.now, &mut Vec::new());
                }
            }
        }
    }

    fn advance_clock(&mut self, seconds: Time) {
        self.now = self.now.later(seconds * SECOND);
        self.inputs.end_expired_burst(self.now, &mut Vec::new());
    }
}

#[test]
fn shelly_gen1_bursts_become_one_reading() {
    let mut fixture = TestFixture::new("preset = 'shelly-gen1'\ntopic = 'em/0'");
    fixture.send_message("em/0/power", "1");
    fixture.send_message("em/0/reactive_power", "1");
    fixture.advance_clock(30);
    assert_eq!(fixture.send_message("em/0/power", "412.5"), "");
    assert_eq!(
        fixture.send_message("em/0/reactive_power", "-20\n"),
        "mains.p=412.5 mains.q=-20"
    );
}

#[test]
fn shelly_gen2_updates_are_merged_into_the_last_state() {
    let mut fixture = TestFixture::new("preset = 'shelly-gen2'\ntopic = 'rpc'");
    fixture.send_message(
        "rpc",
        r#"{"params":{"em:0":{"total_act_power":500,"total_current":2.5}}}"#,
    );
    assert_eq!(
        fixture.send_message("rpc", r#"{"params":{"emdata:0":{"total_act":9}}}"#),
        ""
    );
    assert_eq!(
        fixture.send_message("rpc", r#"{"params":{"em:0":{"total_current":3}}}"#),
        "mains.i=3 mains.p=500"
    );
    assert_eq!(fixture.inputs.sources[0].rejection_counts, [0; 6]);
}

#[test]
fn tasmota_channels_are_summed_or_selected() {
    let message = r#"{"Time":"2024-03-01T12:00:00","ENERGY":{"Power":[100,250],"Current":1.5}}"#;
    assert_eq!(
        TestFixture::new("preset = 'tasmota'\ntopic = 't'").send_message("t", message),
        "mains.i=1.5 mains.p=350"
    );
    let mut fixture =
        TestFixture::new("topic = 't'\nfields = { 'l2.p' = '$.\"ENERGY\".Power[1]' }");
    assert_eq!(fixture.send_message("t", message), "mains.l2.p=250");
}

#[test]
fn dsmr_is_import_minus_export_plus_solar_while_alive() {
    let solar = "[[meter.input]]\ntopic = 'solar'\nwhen_silent = 0\nhold = '1m'";
    let mut fixture = TestFixture::new(&format!("preset = 'dsmr-reader'\ntopic = 'dsmr'\n{solar}"));
    let message =
        r#"{"electricity_currently_delivered":"0.250","electricity_currently_returned":"1.000"}"#;
    assert_eq!(fixture.send_message("dsmr", message), "mains.p=-750");
    fixture.advance_clock(1);
    fixture.send_message("solar", "2000");
    assert_eq!(fixture.send_message("dsmr", message), "mains.p=1250");
    fixture.advance_clock(61);
    assert_eq!(fixture.send_message("dsmr", message), "mains.p=-750");
}

#[test]
fn a_plug_value_expires_after_hold() {
    let mut fixture = TestFixture::new(
        "topic = 'm'\n[[meter.plug]]\nname = 'fridge'\ntopic = 'z'\npreset = 'zigbee2mqtt'",
    );
    assert_eq!(fixture.send_message("m", "300"), "mains.p=300");
    assert_eq!(
        fixture.send_message("z", r#"{"power":80,"state":"ON"}"#),
        ""
    );
    fixture.advance_clock(3_600);
    assert_eq!(fixture.send_message("m", "310"), "mains.p=310 fridge=80");
    fixture.advance_clock(3_600);
    assert_eq!(fixture.send_message("m", "320"), "mains.p=320");
}

#[test]
fn every_timestamp_format_is_parsed() {
    let mut fixture = TestFixture::new("topic = 't'\nfields = { time = 't', p = 'p' }");
    let mut parse_timestamp = |timestamp: &str| {
        format_time(fixture.collect_readings("t", &format!(r#"{{"t":{timestamp},"p":1}}"#))[0].time)
    };
    let texts = [
        "2024-10-27T00:59:00Z",
        "2024-10-27 01:59:00+01:00",
        "2024-10-27T02:59:00",
        "1729990740",
    ];
    let numbers = [
        "1729990740",
        "1729990740.0",
        "1729990740000",
        "1729990740000000000",
    ]
    .map(str::to_owned);
    for timestamp in texts.map(|text| format!("{text:?}")).iter().chain(&numbers) {
        assert_eq!(
            parse_timestamp(timestamp),
            "2024-10-27T00:59:00Z",
            "{timestamp}"
        );
    }
    assert_eq!(
        parse_timestamp("\"2024-10-27T02:00:00\""),
        "2024-10-27T01:00:00Z",
        "the hour that occurs twice"
    );
}

#[test]
fn malformed_messages_are_counted_and_change_no_state() {
    let mut fixture = TestFixture::new("topic = 't'\nfields = { time = 't', p = 'p' }");
    let nested_json = "[".repeat(50_000);
    let values = [
        "\"NaN\"",
        "\"inf\"",
        "true",
        "{}",
        "[]",
        "1e999",
        "4294967295",
    ];
    let timestamps = ["null", "-5", "1e300", "\"soon\""];
    let mut payloads = ["", "{", "12", "{}", r#"{"p":1}"#, &nested_json]
        .map(str::to_owned)
        .to_vec();
    payloads.extend(values.map(|value| format!(r#"{{"t":1700000000,"p":{value}}}"#)));
    payloads.extend(timestamps.map(|timestamp| format!(r#"{{"t":{timestamp},"p":1}}"#)));
    for payload in &payloads {
        assert_eq!(fixture.send_message("t", payload), "", "{payload}");
    }
    assert_eq!(
        fixture.inputs.sources[0].rejection_counts[RejectReason::Malformed as usize],
        payloads.len() as u64
    );
    assert!(fixture.inputs.sources[0].last_received_at.is_none());
}

#[test]
fn a_plug_that_is_unavailable_or_on_the_wrong_path_is_unknown() {
    let plugs =
        "plug = [{ name = 'a', topic = 'a' }, { name = 'b', topic = 'b', preset = 'shelly-gen2' }]";
    let mut fixture = TestFixture::new(&format!("topic = 'm'\n{plugs}"));
    fixture.send_message("a", "80");
    fixture.send_message("a", "unavailable");
    fixture.send_message("b", r#"{"params":{"cover:0":{"apower":9}}}"#);
    assert_eq!(fixture.send_message("m", "300"), "mains.p=300");
    assert_eq!(
        fixture.inputs.sources[2].describe_problem().as_deref(),
        Some("there is no number in params.switch:0.apower")
    );
}

#[test]
fn every_product_has_an_availability_topic() {
    let shelly_message = r#"{"params":{"switch:0":{"apower":80}}}"#;
    for (preset, topic, message, availability_topic, offline, online) in [
        (
            "tasmota",
            "tele/a/SENSOR",
            r#"{"ENERGY":{"Power":80}}"#,
            "tele/a/LWT",
            "Offline",
            "Online",
        ),
        (
            "shelly-gen1",
            "shellies/a/relay/0",
            "80",
            "shellies/a/online",
            "false",
            "true",
        ),
        (
            "shelly-gen2",
            "home/a/events/rpc",
            shelly_message,
            "home/a/online",
            "false",
            "true",
        ),
        (
            "zigbee2mqtt",
            "z/a",
            r#"{"power":80}"#,
            "z/a/availability",
            "offline",
            "online",
        ),
        (
            "zigbee2mqtt",
            "z/a",
            r#"{"power":80}"#,
            "z/bridge/state",
            r#"{"state":"offline"}"#,
            "online",
        ),
    ] {
        let mut fixture = TestFixture::new(&format!(
            "topic = 'm'\nplug = [{{ name = 'a', topic = '{topic}', preset = '{preset}' }}]"
        ));
        let reading_topic = fixture.inputs.sources[1].topic.clone();
        fixture.send_message(&reading_topic, message);
        fixture.send_availability(availability_topic, offline);
        assert_eq!(
            fixture.send_message("m", "300"),
            "mains.p=300",
            "{availability_topic}"
        );
        fixture.send_availability(availability_topic, online);
        assert_eq!(
            fixture.send_message("m", "300"),
            "mains.p=300",
            "{availability_topic}"
        );
        fixture.send_message(&reading_topic, message);
        assert_eq!(
            fixture.send_message("m", "300"),
            "mains.p=300 a=80",
            "{availability_topic}"
        );
    }
}

#[test]
fn a_changed_value_overrides_an_outdated_offline_message() {
    let mut fixture = TestFixture::new("preset = 'zigbee2mqtt'\ntopic = 'z/a'");
    fixture.send_availability("z/a/availability", "offline");
    let readings = [80, 80, 81, 81]
        .map(|watts| fixture.send_message("z/a", &format!(r#"{{"power":{watts}}}"#)));
    assert_eq!(readings, ["", "", "mains.p=81", "mains.p=81"]);
}

#[test]
fn an_offline_input_adds_the_fallback_value_once() {
    let inverter = "{ topic = 'tele/a/SENSOR', fields.p = ['l1', 'l2'], when_silent = -5 }";
    let mut fixture = TestFixture::new(&format!("topic = 'm'\ninput = [{inverter}]"));
    fixture.send_message("tele/a/SENSOR", r#"{"l1":100,"l2":200}"#);
    fixture.advance_clock(1);
    fixture.send_availability("tele/a/LWT", "Offline");
    assert_eq!(fixture.send_message("m", "300"), "mains.p=295");
}

#[test]
fn shelly_gen2_sums_the_channels_that_the_device_has() {
    let status = r#"{"params":{"em1:0":{"act_power":300,"current":2,"voltage":230},"em1:1":{"act_power":600,"current":3}}}"#;
    let mut fixture = TestFixture::new(
        "preset = 'shelly-gen2'\ntopic = 'rpc'\nfields.v = 'params.em1:0.voltage'",
    );
    assert_eq!(
        fixture.send_message("rpc", status),
        "mains.i=5 mains.p=900 mains.v=230"
    );
    let update = r#"{"params":{"em1:1":{"act_power":100}}}"#;
    assert_eq!(
        fixture.send_message("rpc", update),
        "mains.i=5 mains.p=400 mains.v=230"
    );
    fixture.inputs.discard_held_values();
    assert_eq!(
        fixture.send_message("rpc", update),
        "",
        "one channel of two is not the total"
    );

    let mut fixture = TestFixture::new(
        "preset = 'shelly-gen2'\ntopic = 'rpc'\nfields.p = 'params.em1:0.act_power'",
    );
    assert_eq!(fixture.send_message("rpc", status), "mains.p=300");
}

#[test]
fn shelly_gen2_reads_a_power_meter_as_mains_or_plug() {
    let message = r#"{"params":{"pm1:0":{"apower":9}}}"#;
    let mut fixture = TestFixture::new(
        "preset = 'shelly-gen2'\ntopic = 'm'\nplug = [{ name = 'a', topic = 'a', preset = 'shelly-gen2' }]",
    );
    fixture.send_message("a", message);
    assert_eq!(fixture.send_message("m", message), "mains.p=9 a=9");
}

#[test]
fn tasmota_reads_one_smart_meter_under_any_group_name() {
    for (message, expected) in [
        (
            r#"{"SML":{"Total_in":1234.5,"Power_curr":412}}"#,
            "mains.p=412",
        ),
        (r#"{"MT681":{"Power_cur":-80}}"#, "mains.p=-80"),
        (
            r#"{"ENERGY":{"Power":5},"SML":{"Power_curr":412}}"#,
            "mains.p=5",
        ),
        (
            r#"{"House":{"Power_curr":412},"Solar":{"Power_curr":900}}"#,
            "",
        ),
    ] {
        assert_eq!(
            TestFixture::new("preset = 'tasmota'\ntopic = 't'").send_message("t", message),
            expected
        );
    }
}

#[test]
fn voltages_are_averaged_over_arrays_lists_and_inputs() {
    let mut fixture =
        TestFixture::new("preset = 'tasmota'\ntopic = 't'\nfields.v = 'ENERGY.Voltage'");
    assert_eq!(
        fixture.send_message(
            "t",
            r#"{"ENERGY":{"Power":[1,2,3],"Voltage":[229,230,231]}}"#
        ),
        "mains.p=6 mains.v=230"
    );
    assert_eq!(
        fixture.send_message("t", r#"{"ENERGY":{"Power":[1,0,0],"Voltage":[229,0,0]}}"#),
        "mains.p=1 mains.v=229"
    );

    let mut fixture = TestFixture::new(
        "topic = 'a'\nfields.v = ['l1', 'l2']\ninput = [{ topic = 'b', fields.v = 'l3' }]",
    );
    fixture.send_message("a", r#"{"l1":228,"l2":229}"#);
    fixture.send_message("b", r#"{"l3":233}"#);
    assert_eq!(
        fixture.send_message("a", r#"{"l1":228,"l2":229}"#),
        "mains.v=230"
    );
}

#[test]
fn queued_dsmr_messages_keep_their_timestamps_beside_an_inverter() {
    let mut fixture = TestFixture::new(
        "preset = 'dsmr-reader'\ntopic = 'dsmr'\ninput = [{ topic = 'solar', when_silent = 0 }]",
    );
    for (time, solar_power, expected_power) in [
        ("12:00:00", "100", 250.0),
        ("12:00:10", "200", 350.0),
        ("12:00:20", "0", 450.0),
    ] {
        let fields =
            r#""electricity_currently_delivered":"0.250","electricity_currently_returned":"0""#;
        let readings = fixture.collect_readings(
            "dsmr",
            &format!(r#"{{"timestamp":"2024-03-01T{time}Z",{fields}}}"#),
        );
        let actual: Vec<_> = readings
            .iter()
            .map(|reading| (format_time(reading.time), reading.values[0]))
            .collect();
        assert_eq!(actual, [(format!("2024-03-01T{time}Z"), expected_power)]);
        assert_eq!(
            fixture.send_message("solar", solar_power),
            "",
            "an arrival time would make the next message late"
        );
    }
    assert!(!fixture.inputs.is_timed_by_arrival());
}

#[test]
fn a_delayed_reading_is_not_combined_with_current_values() {
    let mut fixture = TestFixture::new(
        "topic = 'm'\nfields = { time = 't', p = 'p' }\nplug = [{ name = 'a', topic = 'a' }]",
    );
    let format_reading = |seconds: i64| format!(r#"{{"t":{},"p":300}}"#, 1_700_000_000 + seconds);
    fixture.send_message("a", "80");
    assert_eq!(
        fixture.send_message("m", &format_reading(0)),
        "mains.p=300 a=80"
    );
    fixture.advance_clock(600);
    fixture.send_message("a", "5");
    let backlog = [10, 500, 590].map(|seconds| fixture.send_message("m", &format_reading(seconds)));
    assert_eq!(backlog, ["mains.p=300", "mains.p=300", "mains.p=300 a=5"]);
}
