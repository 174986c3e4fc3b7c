//! Home Assistant's devices follow the configuration and the models.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{ServiceFixture, format_meter, sum_values, wait_until};

fn format_meters(names: &[&str]) -> String {
    names.iter().map(|name| format_meter(name, name)).collect()
}

fn format_discovery_topic(meter_id: &str) -> String {
    format!("homeassistant/device/wattsplit-{meter_id}/config")
}

fn get_config(fixture: &ServiceFixture, meter_id: &str) -> Option<Value> {
    fixture
        .broker
        .get_retained(&format_discovery_topic(meter_id))
        .map(|text| serde_json::from_str(&text).unwrap())
}

/// Runs the service once, with ten minutes of 600 W on each meter.
fn run_meters(fixture: &mut ServiceFixture, names: &[&str]) {
    fixture.start(&format_meters(names));
    for name in names {
        (0..10).for_each(|minute| fixture.publish_reading(name, minute * 60, 600.0));
        fixture.wait_for_states(name, 10);
    }
    fixture.stop();
}

/// Waits until the device of `meter_id` has become unavailable and then been removed.
#[track_caller]
fn wait_for_removal(fixture: &ServiceFixture, meter_id: &str) {
    let topic = format!("wattsplit/{meter_id}/availability");
    wait_until("the availability is cleared", || {
        fixture
            .broker
            .get_messages(&topic)
            .ends_with(&["offline".into(), String::new()])
    });
    assert_eq!(
        fixture
            .broker
            .get_messages(&format_discovery_topic(meter_id))
            .last()
            .unwrap(),
        ""
    );
}

/// Waits until the service has decided what to do with the device of `meter_id`.
#[track_caller]
fn wait_until_forgotten(fixture: &ServiceFixture, meter_id: &str) {
    let (path, topic) = (
        fixture.get_path("service.state/devices.jsonl"),
        format_discovery_topic(meter_id),
    );
    wait_until("the device is no longer recorded", || {
        !fs::read_to_string(&path).unwrap().contains(&topic)
    });
    fixture.synchronise();
}

#[test]
fn a_renamed_meter_is_removed_and_keeps_its_totals() {
    let mut fixture = ServiceFixture::new();
    run_meters(&mut fixture, &["home", "shed"]);
    fixture.start(&format_meters(&["home", "barn"]));
    wait_for_removal(&fixture, "shed");
    assert!(get_config(&fixture, "home").is_some() && get_config(&fixture, "barn").is_some());
    fixture.stop();

    fixture.start(&format_meters(&["home", "shed"]));
    (10..20).for_each(|minute| fixture.publish_reading("shed", minute * 60, 600.0));
    let state = &fixture.wait_for_states("shed", 20)[19];
    assert!((sum_values(state, "_energy") - 0.2).abs() < 1e-5, "{state}");
    assert!(get_config(&fixture, "shed").is_some());
}

#[test]
fn a_renamed_first_meter_is_removed_with_its_status_topic() {
    let mut fixture = ServiceFixture::new();
    run_meters(&mut fixture, &["home", "shed"]);
    fixture.start(&format_meters(&["house", "shed"]));
    wait_for_removal(&fixture, "home");
    fixture.synchronise();
    assert_eq!(
        fixture
            .broker
            .get_retained("wattsplit/wattsplit-home/status"),
        None
    );
    assert_eq!(
        get_config(&fixture, "shed").unwrap()["availability"][0]["topic"],
        "wattsplit/wattsplit-house/status"
    );
}

#[test]
fn a_changed_prefix_removes_the_previous_device() {
    let mut fixture = ServiceFixture::new();
    run_meters(&mut fixture, &["home"]);
    fixture.start(&format!("prefix = 'nilm'\n{}", format_meters(&["home"])));
    wait_for_removal(&fixture, "home");
    assert!(
        fixture
            .broker
            .get_retained("homeassistant/device/nilm-home/config")
            .is_some()
    );
}

#[test]
fn a_meter_without_its_model_is_removed_until_the_model_returns() {
    let mut fixture = ServiceFixture::new();
    run_meters(&mut fixture, &["home"]);
    fs::rename(
        fixture.get_path("model.safetensors"),
        fixture.get_path("backup"),
    )
    .unwrap();
    fixture.start(&format!(
        "{}record = 'recordings'",
        format_meters(&["home"])
    ));
    wait_for_removal(&fixture, "home");
    fs::rename(
        fixture.get_path("backup"),
        fixture.get_path("model.safetensors"),
    )
    .unwrap();
    wait_until("the device is announced", || {
        get_config(&fixture, "home").is_some()
    });
}

#[test]
fn a_meter_known_only_from_the_ledger_is_removed() {
    let mut fixture = ServiceFixture::new();
    run_meters(&mut fixture, &["home", "shed"]);
    fs::remove_file(fixture.get_path("service.state/devices.jsonl")).unwrap();
    fixture.start(&format_meters(&["home"]));
    wait_for_removal(&fixture, "shed");
}

#[test]
fn a_device_is_removed_even_if_the_broker_lost_its_config() {
    let mut fixture = ServiceFixture::new();
    run_meters(&mut fixture, &["home", "shed"]);
    fixture
        .broker
        .publish_retained(&format_discovery_topic("shed"), "");
    fixture.start(&format_meters(&["home"]));
    wait_for_removal(&fixture, "shed");
}

#[test]
fn a_meter_that_moved_to_a_stopped_service_is_kept() {
    let mut first = ServiceFixture::new();
    run_meters(&mut first, &["home", "shed"]);
    let mut second = ServiceFixture::with_broker(first.broker.clone());
    run_meters(&mut second, &["shed", "barn"]);
    first.start(&format_meters(&["home"]));
    wait_until_forgotten(&first, "shed");
    assert!(get_config(&first, "shed").is_some() && get_config(&first, "barn").is_some());
}

#[test]
fn a_first_meter_that_moved_to_a_running_service_is_kept() {
    let mut first = ServiceFixture::new();
    run_meters(&mut first, &["shed", "home"]);
    let mut second = ServiceFixture::with_broker(first.broker.clone());
    second.start(&format_meters(&["shed"]));
    first.start(&format_meters(&["home"]));
    wait_until_forgotten(&first, "shed");
    assert!(
        !first
            .broker
            .get_messages(&format_discovery_topic("shed"))
            .contains(&String::new())
    );
    assert_eq!(
        first
            .broker
            .get_retained("wattsplit/wattsplit-shed/status")
            .unwrap(),
        "online"
    );
}

#[test]
fn an_appliance_dropped_while_stopped_is_removed() {
    let mut fixture = ServiceFixture::new();
    run_meters(&mut fixture, &["home"]);
    let (expected, topic) = (
        get_config(&fixture, "home").unwrap(),
        format_discovery_topic("home"),
    );
    let mut previous_config = expected.clone();
    previous_config["components"]["kettle_on"] =
        json!({ "platform": "binary_sensor", "name": "kettle on" });
    fixture.broker.publish_retained(&topic, previous_config);
    fixture.start(&format_meters(&["home"]));

    let mut removal = expected.clone();
    removal["components"]["kettle_on"] = json!({ "platform": "binary_sensor" });
    wait_until("the entity is removed", || {
        fixture
            .broker
            .get_messages(&topic)
            .contains(&removal.to_string())
    });
    wait_until("the config is final", || {
        get_config(&fixture, "home").as_ref() == Some(&expected)
    });
}

#[test]
fn a_deleted_device_or_entity_is_published_again() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_meters(&["home"]));
    let expected = get_config(&fixture, "home").unwrap();
    let mut without_entity = expected.clone();
    without_entity["components"]
        .as_object_mut()
        .unwrap()
        .remove("fridge_on")
        .unwrap();
    for payload in [String::new(), without_entity.to_string()] {
        fixture
            .broker
            .publish_retained(&format_discovery_topic("home"), payload);
        wait_until("the config is restored", || {
            get_config(&fixture, "home").as_ref() == Some(&expected)
        });
    }
}

#[test]
fn entity_ids_are_transliterated_and_other_ids_are_not() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_meter("Küche", "meter"));
    let component = &get_config(&fixture, "kufcche").unwrap()["components"]["heat_pump_energy"];
    assert_eq!(
        component["default_entity_id"],
        "sensor.kuche_heat_pump_energy"
    );
    assert_eq!(component["unique_id"], "wattsplit-kufcche-heat_pump_energy");
    assert_eq!(component["state_topic"], "wattsplit/kufcche/state");
}
