//! `split` on many meters, against the same meters split one by one.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use wattsplit::fleet::{Fleet, FleetMeter, FleetOptions, Models};
use wattsplit::formats::write;
use wattsplit::models::{Model, ModelKind, TrainOptions, train};
use wattsplit::signal::{parse_time, parse_zone};
use wattsplit::simulator::{Household, simulate};
use wattsplit::{Error, Table};

use super::*;

const METERS: [&str; 5] = ["007", "a", "b", "c", "d"];

/// Paris moves its clocks on the 31st, the month's last day.
fn home(seed: usize, days: f64, period: &str) -> Table {
    let start = parse_time("2024-03-30", &parse_zone("Europe/Paris").unwrap()).unwrap();
    let (seed, period) = (seed as u64, period.parse().unwrap());
    simulate(&Household {
        days,
        seed,
        period,
        start,
        ..Household::default()
    })
    .unwrap()
}

fn model(appliances: &[&str], period: &str, model: ModelKind) -> Model {
    let (appliances, inputs) = (
        appliances.iter().map(ToString::to_string).collect(),
        vec!["p".into()],
    );
    let steps = (model == ModelKind::Wattnet).then_some(2);
    let options = TrainOptions {
        model,
        appliances,
        inputs,
        steps,
        ..TrainOptions::default()
    };
    train(&[home(0, 3.0, period)], &options, &mut |_| {
        ControlFlow::Continue(())
    })
    .unwrap()
    .model
}

static MODEL: LazyLock<Model> =
    LazyLock::new(|| model(&["fridge", "kettle"], "5m", ModelKind::Wattnet));

/// A model, and a folder with a Parquet file for each meter. The first is the slowest to split.
fn desk() -> Desk {
    let desk = Desk(TempDir::new().unwrap());
    MODEL.save(desk.0.path().join("model")).unwrap();
    fs::create_dir(desk.0.path().join("meters")).unwrap();
    for (seed, meter) in METERS.iter().enumerate() {
        let table = home(seed, if seed == 0 { 3.0 } else { 0.5 }, "5m");
        write(
            desk.0.path().join(format!("meters/{meter}.parquet")),
            &table,
        )
        .unwrap();
    }
    desk
}

/// The rows of a meter that is split on its own, under its id.
fn alone(desk: &Desk, meter: &str, model: &str, flags: &str) -> String {
    let rows = desk.output(&format!(
        "split {model} meters/{meter}.parquet --threads 1{flags}"
    ));
    rows.lines()
        .skip(1)
        .map(|row| format!("{meter},{row}\n"))
        .collect()
}

#[test]
fn a_folder_and_a_long_table_in_any_order_give_each_meters_own_estimate() {
    let desk = desk();
    let rows = METERS
        .map(|meter| alone(&desk, meter, "model", ""))
        .concat();
    let expected = format!("meter_id,time,fridge,kettle,other\n{rows}");
    let long = desk.output("convert meters -o -");
    let mut by_time: Vec<&str> = long.lines().collect();
    by_time[1..].sort_by_key(|row| row.split(',').nth(1));
    fs::write(desk.0.path().join("by-time.csv"), by_time.join("\n")).unwrap();
    desk.output("convert meters -o long.parquet");
    for data in [
        "meters --threads 1",
        "meters --threads 3",
        "by-time.csv",
        "long.parquet",
    ] {
        assert!(
            desk.output(&format!("split model {data}")) == expected,
            "{data}"
        );
    }
    let two =
        desk.output("split model meters/a.parquet meters/b.parquet --separate-homes --threads 2");
    assert!(expected.contains(two.split_once('\n').unwrap().1) && two.contains("\nb,"));
}

#[test]
fn totals_follow_the_local_calendar_and_add_up_the_samples() {
    let desk = desk();
    let cells = |rows: String| -> Vec<(String, Vec<f64>)> {
        let row = |row: &str| {
            let cells: Vec<&str> = row.split(',').collect();
            (
                cells[1].to_owned(),
                cells[2..]
                    .iter()
                    .map(|cell| cell.parse().unwrap())
                    .collect(),
            )
        };
        rows.lines().map(row).collect()
    };
    let samples = cells(alone(&desk, "007", "model", ""));
    let days = [
        ("03-29T23", 24.0),
        ("03-30T23", 23.0),
        ("03-31T22", 24.0),
        ("04-01T22", 1.0),
    ];
    for (span, expected) in [
        ("day", &days[..]),
        ("month", &[("02-29T23", 47.0), ("03-31T22", 25.0)]),
    ] {
        let flags = format!(" --totals {span} --timezone Europe/Paris");
        let (own, mut rest) = (alone(&desk, "007", "model", &flags), &samples[..]);
        let header = "meter_id,time,hours,fridge_kwh,kettle_kwh,other_kwh";
        assert!(
            desk.output(&format!("split model meters{flags}"))
                .starts_with(&format!("{header}\n{own}a,"))
        );
        for ((time, totals), (start, hours)) in cells(own).iter().zip(expected) {
            assert_eq!((time, totals[0]), (&format!("2024-{start}:00:00Z"), *hours));
            let rows = rest.split_off(..*hours as usize * 12).unwrap();
            for (column, total) in totals[1..].iter().enumerate() {
                let kwh = rows.iter().map(|(_, watts)| watts[column]).sum::<f64>() / 12_000.0;
                assert!((total - kwh).abs() < 1e-4, "{time}: {total} for {kwh}");
            }
        }
        assert!(rest.is_empty());
    }
    assert!(
        desk.refusal("split model meters --totals day --uncertainty")
            .contains("do not add up")
    );
}

#[test]
fn each_meter_has_its_own_model_with_its_own_period_and_appliances() {
    let desk = desk();
    let models = desk.0.path().join("models");
    fs::create_dir(&models).unwrap();
    assert!(desk.refusal("split models meters").contains("no models"));
    MODEL.save(models.join("a.safetensors")).unwrap();
    model(&["oven"], "15m", ModelKind::Sshmm)
        .save(models.join("b.safetensors"))
        .unwrap();
    fs::write(models.join("c.safetensors"), "cut off").unwrap();
    let widened = |meter: &str, before: usize, empty: usize| -> String {
        let row = |row: &str| {
            let mut cells: Vec<&str> = row.split(',').collect();
            cells.splice(before..before, vec![""; empty]);
            cells.join(",") + "\n"
        };
        alone(&desk, meter, &format!("models/{meter}.safetensors"), "")
            .lines()
            .map(row)
            .collect()
    };
    let expected = format!(
        "meter_id,time,fridge,kettle,oven,other\n{}{}",
        widened("a", 4, 1),
        widened("b", 2, 2)
    );
    desk.output("convert meters -o long.csv");
    for data in ["meters", "long.csv"] {
        let arguments = format!("split models {data} --failures bad.csv");
        desk.command(&arguments)
            .assert()
            .code(3)
            .stdout(expected.clone());
        let bad = fs::read_to_string(desk.0.path().join("bad.csv")).unwrap();
        let reasons: BTreeMap<_, _> = bad.lines().filter_map(|row| row.split_once(',')).collect();
        assert_eq!(
            Vec::from_iter(reasons.keys().copied()),
            ["007", "c", "d", "meter_id"]
        );
        assert!(
            reasons["c"].contains("not a usable model") && reasons["d"].contains("has no model")
        );
    }
}

#[test]
fn bad_meters_are_reported_and_the_rest_goes_on() {
    let desk = desk();
    let meter = |name: &str| desk.0.path().join(format!("meters/{name}.parquet"));
    let mut without_mains = home(1, 0.5, "5m");
    without_mains.retain_columns(|name| name.to_string() != "mains.p");
    fs::write(meter("a"), "PAR1 cut off").unwrap();
    write(meter("b"), &without_mains).unwrap();
    write(meter("c"), &home(1, 2.0, "1h")).unwrap();
    let done = desk
        .command("split model meters --quiet")
        .assert()
        .code(3)
        .get_output()
        .clone();
    let (rows, warnings) = (
        String::from_utf8(done.stdout).unwrap(),
        String::from_utf8(done.stderr).unwrap(),
    );
    assert!(
        rows.split_once('\n').unwrap().1
            == ["007", "d"]
                .map(|id| alone(&desk, id, "model", ""))
                .concat()
    );
    for words in [
        "a.parquet: it is damaged",
        "\"b\": the model reads mains.p",
        "too coarse",
        "3 of 5",
    ] {
        assert!(warnings.contains(words), "{warnings}");
    }
    assert!(
        desk.refusal("split model meters --meter a --separate-homes -o out.csv")
            .contains("no meter could")
    );
    assert!(!desk.0.path().join("out.csv").exists());
}

#[test]
fn only_a_few_meters_are_read_ahead_and_the_sink_can_end_the_run() {
    let (table, started) = (home(1, 0.1, "5m"), AtomicUsize::new(0));
    let meter = |id: usize| {
        FleetMeter::new(id.to_string(), |_, sink| {
            started.fetch_add(1, Ordering::Relaxed);
            sink(table.clone()).map(|()| Vec::new())
        })
    };
    let fleet = Fleet::new(Models::One(MODEL.clone()), FleetOptions::default()).unwrap();
    let run = || {
        fleet.split((0..1_000).map(meter).collect(), &mut |id, _| {
            Err(Error::failure(id))
        })
    };
    let outcome = rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap()
        .install(run);
    assert_eq!(outcome, Err(Error::failure("0")));
    assert!(started.into_inner() < 10);
}

#[test]
fn one_meter_of_a_fleets_estimate_can_be_scored() {
    let desk = desk();
    desk.output("split model meters -o all.csv");
    desk.output("split model meters --meter b -o b.csv");
    let own = desk.output("score b.csv meters/b.parquet --json");
    for estimate in ["all.csv", "b.csv"] {
        assert_eq!(
            desk.output(&format!("score {estimate} meters --meter b --json")),
            own
        );
    }
}
