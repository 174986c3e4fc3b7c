//! State directories and recordings written by a release must stay usable.
//!
//! `released/0.3.0` is the output of that release's `serve` on `meters.toml`, after it received a
//! fridge reading of 85 W and the first [`RELEASED_READING_COUNT`] readings of [`publish_readings`].
//! `last_state.json` is its last state message. Add a directory for a new format, and never rewrite one.

use std::fs;
use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use crate::fixture::{START_TIME, ServiceFixture, get_test_path, sum_values};

/// 20 minutes, and half of the next.
const RELEASED_READING_COUNT: i64 = 123;
const TOTAL_READING_COUNT: i64 = 150;
const METER_ID: &str = "kufcche";
const SENSOR_IDS: [&str; 3] = ["fridge", "heat_pump", "other"];

/// Returns the power of reading `index`. In minute 20 it ramps from 100 W to 600 W.
fn compute_power(index: i64) -> i64 {
    match index / 6 {
        20 => 100 * (index % 6 + 1),
        minute => 200 + 90 * i64::from(minute % 7 < 3) + 1100 * i64::from(minute >= 12),
    }
}

/// Publishes a reading every 10 s.
fn publish_readings(fixture: &ServiceFixture, indices: Range<i64>) {
    for index in indices {
        let power = compute_power(index);
        fixture.broker.publish(
            "meter",
            json!({ "time": START_TIME + 10 * index, "p": power, "q": power / 2 }),
        );
    }
}

fn read_released_file(name: &str) -> String {
    fs::read_to_string(get_test_path("service/released/0.3.0").join(name)).unwrap()
}

fn copy_directory(source: &Path, destination: &Path) {
    fs::create_dir_all(destination).unwrap();
    for entry in source.read_dir().unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &destination.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), destination.join(entry.file_name())).unwrap();
        }
    }
}

/// Starts the service on a copy of the released directory.
fn start_released_service() -> ServiceFixture {
    let mut fixture = ServiceFixture::new();
    copy_directory(
        &get_test_path("service/released/0.3.0"),
        &fixture.get_path(""),
    );
    fixture.start(&read_released_file("meters.toml"));
    fixture
}

fn get_value(state: &Value, sensor_id: &str, kind: &str) -> f64 {
    state[format!("{sensor_id}_{kind}")].as_f64().unwrap()
}

#[test]
fn released_state_continues_totals_and_the_open_interval() {
    let fixture = start_released_service();
    // The first readings are repeats, and must not be counted again.
    publish_readings(&fixture, 100..TOTAL_READING_COUNT);
    let state = &fixture.wait_for_states(METER_ID, 1)[0];

    assert_eq!(state["time"], "2024-03-04T00:20:00Z");
    assert!(
        (sum_values(state, "_power") - 350.0).abs() < 0.01,
        "{state}"
    );
    let released_state: Value =
        serde_json::from_str(&read_released_file("last_state.json")).unwrap();
    for sensor_id in SENSOR_IDS {
        let added_energy = get_value(state, sensor_id, "power").max(0.0) / 60_000.0;
        let expected = get_value(&released_state, sensor_id, "energy") + added_energy;
        assert!(
            (get_value(state, sensor_id, "energy") - expected).abs() < 2e-6,
            "{sensor_id}: {state}"
        );
    }
    assert!(
        !fixture.read_log().contains("corrupt"),
        "{}",
        fixture.read_log()
    );
}

#[test]
fn released_history_warms_up_the_model() {
    let resumed = start_released_service();
    publish_readings(&resumed, RELEASED_READING_COUNT..TOTAL_READING_COUNT);
    let mut uninterrupted = ServiceFixture::new();
    uninterrupted.start(&read_released_file("meters.toml"));
    publish_readings(&uninterrupted, 0..TOTAL_READING_COUNT);

    let expected_states = uninterrupted.wait_for_states(METER_ID, 24);
    for (actual, expected) in resumed
        .wait_for_states(METER_ID, 4)
        .iter()
        .zip(&expected_states[20..])
    {
        for sensor_id in SENSOR_IDS {
            let difference =
                get_value(actual, sensor_id, "power") - get_value(expected, sensor_id, "power");
            assert!(difference.abs() < 0.1, "{actual} differs from {expected}");
        }
    }
}

#[test]
fn released_recording_is_appended_to_and_read() {
    let mut fixture = start_released_service();
    fixture.broker.publish("fridge", 85);
    publish_readings(&fixture, RELEASED_READING_COUNT..TOTAL_READING_COUNT);
    fixture.stop();

    let day_file = "recordings/2024-03-04.csv";
    assert!(
        fs::read_to_string(fixture.get_path(day_file))
            .unwrap()
            .starts_with(&read_released_file(day_file))
    );
    let table = wattsplit::formats::read(&[fixture.get_path("recordings")], &Default::default())
        .unwrap()
        .table;
    let expected: Vec<f32> = (0..TOTAL_READING_COUNT)
        .map(|index| compute_power(index) as f32)
        .collect();
    assert_eq!(table.column(&"mains.p".into()).unwrap(), expected);
    assert_eq!(
        table.column(&"fridge".into()).unwrap(),
        [85.0; TOTAL_READING_COUNT as usize]
    );
}
