//! Availability topics and status requests of metering devices.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{ServiceFixture, format_meter, wait_until};

/// Returns the configuration of a recording meter on `meter`, with one plug.
fn format_plug(preset: &str, topic: &str) -> String {
    let plug = format!("{{ name = 'fridge', preset = '{preset}', topic = '{topic}' }}");
    format!(
        "{}record = 'recordings'\nplug = [{plug}]",
        format_meter("home", "meter")
    )
}

/// Publishes mains reading `index`, and returns the plug's cell in the recorded row.
fn record_plug_cell(fixture: &ServiceFixture, index: usize) -> String {
    fixture.publish_reading("meter", index as i64 * 60, 600.0);
    let read_row = || {
        let text = fs::read_to_string(fixture.get_path("recordings/2024-03-04.csv")).ok()?;
        text.lines().nth(index + 1).map(str::to_owned)
    };
    wait_until("the row is recorded", || read_row().is_some());
    read_row()
        .unwrap()
        .split(',')
        .nth(3)
        .unwrap_or_default()
        .to_owned()
}

#[test]
fn an_unplugged_plug_is_unmeasured_at_once() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_plug("tasmota", "tele/fridge/SENSOR"));
    fixture
        .broker
        .publish("tele/fridge/SENSOR", r#"{"ENERGY":{"Power":80}}"#);
    assert_eq!(record_plug_cell(&fixture, 0), "80");
    fixture
        .broker
        .publish_retained("tele/fridge/LWT", "Offline");
    assert_eq!(record_plug_cell(&fixture, 1), "");
    fixture.broker.publish_retained("tele/fridge/LWT", "Online");
    fixture
        .broker
        .publish("tele/fridge/SENSOR", r#"{"ENERGY":{"Power":70}}"#);
    assert_eq!(record_plug_cell(&fixture, 2), "70");
}

#[test]
fn a_retained_offline_message_hides_the_cached_state_of_a_plug() {
    let mut fixture = ServiceFixture::new();
    fixture
        .broker
        .publish_retained("zigbee2mqtt/fridge/availability", r#"{"state":"offline"}"#);
    fixture.start(&format_plug("zigbee2mqtt", "zigbee2mqtt/fridge"));
    fixture
        .broker
        .publish("zigbee2mqtt/fridge", r#"{"power":80}"#);
    assert_eq!(record_plug_cell(&fixture, 0), "");
    fixture
        .broker
        .publish_retained("zigbee2mqtt/fridge/availability", r#"{"state":"online"}"#);
    fixture
        .broker
        .publish("zigbee2mqtt/fridge", r#"{"power":80}"#);
    assert_eq!(record_plug_cell(&fixture, 1), "80");
}

#[test]
fn an_offline_meter_is_unavailable_at_once() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_meter("home", "tele/meter/SENSOR"));
    let get_availability = || {
        fixture.synchronise();
        fixture
            .broker
            .get_retained("wattsplit/home/availability")
            .unwrap()
    };
    fixture.publish_reading("tele/meter/SENSOR", 0, 600.0);
    assert_eq!(get_availability(), "online");
    fixture.broker.publish_retained("tele/meter/LWT", "Offline");
    assert_eq!(get_availability(), "offline");
    fixture.publish_reading("tele/meter/SENSOR", 60, 600.0);
    assert_eq!(get_availability(), "online");
}

#[test]
fn a_shelly_is_asked_for_its_status_whenever_either_side_connects() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_plug("shelly-gen2", "plug/events/rpc"));
    let answer_request = |request_index: usize, watts: f64| {
        wait_until("the status is requested", || {
            fixture.broker.get_messages("plug/rpc").len() > request_index
        });
        let request: Value =
            serde_json::from_str(&fixture.broker.get_messages("plug/rpc")[request_index]).unwrap();
        assert_eq!(request["method"], "Shelly.GetStatus");
        let reply = json!({ "id": request["id"], "result": { "switch:0": { "apower": watts } } });
        fixture
            .broker
            .publish(&format!("{}/rpc", request["src"].as_str().unwrap()), reply);
    };
    answer_request(0, 0.0);
    fixture.broker.publish(
        "plug/events/rpc",
        r#"{"params":{"switch:0":{"aenergy":{"total":5}}}}"#,
    );
    assert_eq!(record_plug_cell(&fixture, 0), "0");
    fixture.broker.publish_retained("plug/online", "false");
    fixture.broker.publish_retained("plug/online", "true");
    answer_request(1, 2.5);
    assert_eq!(record_plug_cell(&fixture, 1), "2.5");
}
