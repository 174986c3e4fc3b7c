//! Faulty readings in the service.

use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixture::{START_TIME, ServiceFixture, format_meter, sum_values, wait_until};

const AVAILABILITY_TOPIC: &str = "wattsplit/home/availability";
/// Without a `time` field, a reading's time is its arrival.
const ON_CHANGE_METER: &str =
    "[[meter]]\nname = 'home'\nmodel = 'model.safetensors'\ntopic = 'meter'\n";

/// Runs a command in the fixture's directory, and returns its standard output.
#[track_caller]
fn run_command(fixture: &ServiceFixture, line: &str, input: Option<&str>) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wattsplit"));
    command
        .current_dir(fixture.get_path(""))
        .args(line.split(' '));
    if let Some(name) = input {
        command.stdin(File::open(fixture.get_path(name)).unwrap());
    }
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Trains a tiny model of P at `period` on `days` of simulated data, and writes it to `name`.
fn train_model(fixture: &ServiceFixture, name: &str, period: &str, days: f64) {
    run_command(
        fixture,
        &format!("simulate --days {days} --period {period} -o home.csv"),
        None,
    );
    let flags = "--inputs p --steps 2 --batch 2 --widths 16 --depth 3 --members 1";
    run_command(fixture, &format!("train home.csv {flags} -o {name}"), None);
}

fn list_powers(states: &[Value]) -> Vec<f64> {
    states
        .iter()
        .map(|state| sum_values(state, "_power").round())
        .collect()
}

fn wait_for_power(fixture: &ServiceFixture, watts: f64) -> Vec<f64> {
    wait_until(&format!("a state has {watts} W"), || {
        fixture.broker.publish("meter", watts);
        list_powers(&fixture.wait_for_states("home", 0)).contains(&watts)
    });
    list_powers(&fixture.wait_for_states("home", 0))
}

#[test]
fn silence_holds_the_last_reading_and_not_the_last_mean() {
    let mut fixture = ServiceFixture::new();
    train_model(&fixture, "model.safetensors", "500ms", 0.02);
    fixture.start(ON_CHANGE_METER);
    wait_for_power(&fixture, 3_000.0);
    fixture.broker.publish("meter", 100);
    fixture.synchronise();
    std::thread::sleep(Duration::from_millis(2_100));
    let powers = wait_for_power(&fixture, 500.0);
    assert!(
        powers.iter().filter(|watts| **watts == 100.0).count() >= 3,
        "{powers:?}"
    );
    assert!(
        powers
            .iter()
            .filter(|watts| ![100.0, 500.0, 3_000.0].contains(watts))
            .count()
            <= 2,
        "{powers:?}"
    );
}

#[test]
fn a_broker_outage_is_a_gap() {
    let mut fixture = ServiceFixture::new();
    train_model(&fixture, "model.safetensors", "500ms", 0.02);
    fixture.start(ON_CHANGE_METER);
    wait_for_power(&fixture, 3_000.0);
    fixture.synchronise();
    fixture.broker.set_refusing(true);
    fixture.broker.drop_connections();
    let earlier_count = fixture.wait_for_states("home", 0).len();
    std::thread::sleep(Duration::from_millis(2_100));
    fixture.broker.set_refusing(false);
    fixture.wait_until_online();
    let powers = wait_for_power(&fixture, 100.0);
    // Only the interval that was open at the outage has the old power.
    assert!(
        powers[earlier_count..]
            .iter()
            .filter(|watts| **watts > 100.0)
            .count()
            <= 1,
        "{powers:?}"
    );
}

#[test]
fn a_reversed_clamp_makes_the_sensors_unavailable_and_adds_no_energy() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_meter("home", "meter"));
    (0..1_300).for_each(|minute| fixture.publish_reading("meter", minute * 60, -600.0));
    fixture.synchronise();
    assert_eq!(
        fixture.broker.get_retained(AVAILABILITY_TOPIC).unwrap(),
        "offline"
    );
    assert!(
        fixture
            .get_http("/status.json")
            .1
            .contains("clamp is probably reversed")
    );
    assert!(fixture.read_log().contains("clamp") && fixture.wait_for_states("home", 0).is_empty());

    (1_300..1_310).for_each(|minute| fixture.publish_reading("meter", minute * 60, 600.0));
    let states = fixture.wait_for_states("home", 10);
    assert!(
        (sum_values(&states[9], "_energy") - 0.1).abs() < 1e-5,
        "{}",
        states[9]
    );
    assert_eq!(
        fixture.broker.get_retained(AVAILABILITY_TOPIC).unwrap(),
        "online"
    );
}

#[test]
fn a_dead_channel_makes_the_sensors_unavailable() {
    let mut fixture = ServiceFixture::new();
    fixture.start(&format_meter("home", "meter"));
    (0..5).for_each(|minute| fixture.publish_reading("meter", minute * 60, 600.0));
    (5..100).for_each(|minute| {
        fixture.broker.publish(
            "meter",
            json!({ "time": START_TIME + minute * 60, "q": 20 }),
        )
    });
    fixture.synchronise();
    assert_eq!(fixture.wait_for_states("home", 15).len(), 15);
    assert_eq!(
        fixture.broker.get_retained(AVAILABILITY_TOPIC).unwrap(),
        "offline"
    );
    assert!(
        fixture.read_log().contains("mains.p has had no reading"),
        "{}",
        fixture.read_log()
    );
}

#[test]
fn a_change_of_period_neither_loses_nor_adds_energy() {
    let mut fixture = ServiceFixture::new();
    train_model(&fixture, "hour.safetensors", "1h", 14.0);
    fs::copy(
        fixture.get_path("model.safetensors"),
        fixture.get_path("minute.safetensors"),
    )
    .unwrap();
    fixture.start(&format_meter("home", "meter"));
    for (minutes, watts, next_model, period) in [
        (0..5, 6_000.0, "hour", "1h"),
        (5..135, 6_000.0, "minute", "1m"),
    ] {
        minutes.for_each(|minute| fixture.publish_reading("meter", minute * 60, watts));
        fixture.synchronise();
        fs::rename(
            fixture.get_path(&format!("{next_model}.safetensors")),
            fixture.get_path("model.safetensors"),
        )
        .unwrap();
        wait_until("the model is replaced", || {
            fixture
                .get_http("/status.json")
                .1
                .contains(&format!("\"period\":\"{period}\""))
        });
    }
    (135..=180).for_each(|minute| fixture.publish_reading("meter", minute * 60, 1_200.0));
    wait_until("the third hour is complete", || {
        fixture.wait_for_states("home", 1).last().unwrap()["time"] == "2024-03-04T03:00:00Z"
    });
    let metrics = fixture.get_http("/metrics").1;
    let totals = metrics
        .lines()
        .filter(|line| line.starts_with("wattsplit_energy_kwh_total"));
    let kwh: f64 = totals
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum();
    assert!(
        (kwh - (135.0 * 6.0 + 46.0 * 1.2) / 60.0).abs() < 1e-3,
        "{kwh}"
    );
}

/// Uneven spacing, then a reading a minute with a jump, duplicates, garbled rows, a spike and a dying channel.
fn generate_faulty_rows() -> Vec<[String; 3]> {
    let mut random = fastrand::Rng::with_seed(14);
    let uneven = std::iter::successors(Some(0), |second| Some(second + random.i64(1..70)));
    let seconds = Vec::from_iter(
        uneven
            .take_while(|second| *second < 3_600)
            .chain((60..300).map(|minute| 60 * minute)),
    );
    let mut rows = Vec::new();
    for second in seconds {
        let mut row = [
            START_TIME + second,
            200 + second * second % 2_311,
            50 + second % 301,
        ]
        .map(|cell| cell.to_string());
        match second {
            5_400 => row[0] = (START_TIME + 3_000_000_000).to_string(),
            6_000 => rows.push(row.clone()),
            6_600 => row[0] = "17095x".to_owned(),
            7_200 => row = [row[0].clone(), "12..3".to_owned(), "ERR".to_owned()],
            7_800 => row[1] = "655350".to_owned(),
            9_000..12_000 => row[2].clear(),
            13_200..14_400 => continue,
            _ => {}
        }
        rows.push(row);
    }
    rows
}

#[test]
fn split_stream_and_the_service_agree_on_faulty_readings() {
    let mut fixture = ServiceFixture::new();
    let rows = generate_faulty_rows();
    let lines: String = rows.iter().map(|row| row.join(",") + "\n").collect();
    fs::write(
        fixture.get_path("mains.csv"),
        format!("time,mains.p,mains.q\n{lines}"),
    )
    .unwrap();
    let expected = run_command(&fixture, "split model.safetensors mains.csv", None);
    assert_eq!(
        run_command(&fixture, "stream model.safetensors", Some("mains.csv")),
        expected
    );

    fixture.start(&format_meter("home", "meter"));
    for [time, p, q] in &rows {
        fixture.broker.publish(
            "meter",
            json!({ "time": time, "p": p, "q": Some(q).filter(|q| !q.is_empty()) }),
        );
    }
    // A meter that has been irregular completes an interval only with its next reading.
    fixture.publish_reading("meter", 300 * 60, 500.0);
    let expected_rows = Vec::from_iter(
        expected
            .lines()
            .skip(1)
            .map(|line| Vec::from_iter(line.split(','))),
    );
    // Three bad rows, 40 minutes of a dead channel and a gap of 20 minutes.
    assert!(
        (300 - 63..=300 - 60).contains(&expected_rows.len()),
        "{}",
        expected_rows.len()
    );
    let states = fixture.wait_for_states("home", expected_rows.len());
    assert_eq!(states.len(), expected_rows.len());
    for (state, row) in states.iter().zip(expected_rows) {
        assert_eq!(state["time"], row[0]);
        for (key, cell) in ["fridge_power", "heat_pump_power", "other_power"]
            .into_iter()
            .zip(&row[1..])
        {
            assert!(
                (state[key].as_f64().unwrap() - cell.parse::<f64>().unwrap()).abs() < 0.1,
                "{state}: {row:?}"
            );
        }
    }
}
