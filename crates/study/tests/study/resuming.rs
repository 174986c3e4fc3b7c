//! Resuming, sharding, concurrent processes and time limits.

use std::fs::{self, File};

use serde_json::Value;
use wattsplit_study::RunOptions;

use crate::fixture::{Fixture, select_values, simulate_home};

const EXPERIMENT: &str = "test.folds = 4\ntrain.model = 'sshmm'";

#[test]
fn only_missing_runs_are_executed() {
    let fixture = Fixture::new(&simulate_home(600, 0));
    let assert_forecast = |toml: &str, options, expected_prefix: &str| {
        let log = fixture.run_and_get_log(toml, options).unwrap();
        assert!(log[0].starts_with(expected_prefix), "{toml}: {log:?}");
    };
    let defaults = RunOptions::default();
    assert_forecast(
        EXPERIMENT,
        RunOptions {
            dry_run: true,
            ..defaults
        },
        "4 of 4",
    );
    assert!(!fixture.get_path("out").exists());

    let shard = "2/3".parse().unwrap();
    assert_forecast(EXPERIMENT, RunOptions { shard, ..defaults }, "1 of 4");
    assert!(!fixture.get_path("out/results.json").exists());

    assert_forecast(EXPERIMENT, defaults, "3 of 4");
    assert_forecast(&format!("seeds = [0, 1]\n{EXPERIMENT}"), defaults, "4 of 8");
    assert_forecast(
        &format!("{EXPERIMENT}\ntrain.name = 'renamed'"),
        defaults,
        "0 of 4",
    );
    assert_forecast(&format!("median = 3\n{EXPERIMENT}"), defaults, "4 of 4");
    fixture.write_table("home.csv", &simulate_home(600, 1));
    assert_forecast(EXPERIMENT, defaults, "4 of 4");
}

#[test]
fn run_locked_by_another_process_is_not_repeated() {
    let fixture = Fixture::new(&simulate_home(600, 0));
    let expected = fixture.run_and_get_results(EXPERIMENT);
    let get_key = |run_index: usize| expected["runs"][run_index]["key"].as_str().unwrap();
    let get_run_path =
        |run_index| fixture.get_path(&format!("out/runs/{}.json", get_key(run_index)));
    let locked_outcome = fs::read(get_run_path(0)).unwrap();
    fs::remove_file(get_run_path(0)).unwrap();
    fs::remove_file(get_run_path(3)).unwrap();
    let lock = File::create(fixture.get_path(&format!("out/runs/locks/{}", get_key(0)))).unwrap();
    lock.lock().unwrap();

    // The simulated other process finishes run 0 when this process reports a finished run.
    let mut finished_runs = Vec::new();
    let mut on_message = |message: String| {
        if message.starts_with("sshmm") {
            finished_runs.push(message);
            fs::write(get_run_path(0), &locked_outcome).unwrap();
            lock.unlock().unwrap();
        }
    };
    let study = fixture.read_study(EXPERIMENT).unwrap();
    let results = study.run(
        &fixture.get_path("out"),
        RunOptions::default(),
        &mut on_message,
    );
    assert!(
        finished_runs.len() == 1 && finished_runs[0].contains("fold 4"),
        "{finished_runs:?}"
    );
    assert_eq!(
        serde_json::to_value(results.unwrap()).unwrap()["summary"],
        expected["summary"]
    );
}

#[test]
fn time_budget_is_divided_equally_and_reused() {
    let fixture = Fixture::new(&simulate_home(600, 0));
    let toml = "time_limit = '100ms'\ntest.folds = 2\ntrain = { widths = 8, depth = 2, batch = 2 }";
    let limits = select_values(
        &fixture.run_and_get_results(toml)["runs"],
        "/options/time_limit",
    );
    let limit = wattsplit_signal::parse_duration(limits[0].as_str().unwrap()).unwrap();
    assert!(limit <= 50_000 && limits[0] == limits[1]);
    let log = fixture
        .run_and_get_log(toml, RunOptions::default())
        .unwrap();
    assert!(log[0].starts_with("0 of 2"));
}

#[test]
fn stored_json_keys_are_stable() {
    let assert_keys = |object: &Value, expected: &str| {
        let mut keys: Vec<&str> = object
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect();
        keys.sort_unstable();
        assert_eq!(keys.join(" "), expected);
    };
    let results = Fixture::new(&simulate_home(600, 0)).run_and_get_results(EXPERIMENT);
    assert_keys(&results, "homes runs summary title version");
    assert_keys(
        &results["homes"][0],
        "appliances data_set end hash kind name noise_to_aggregate period rows start",
    );
    assert_keys(
        &results["runs"][0],
        "always_mean always_zero data_hash fold history home key microseconds_a_sample \
         microseconds_an_image model model_hash options seconds seed settings steps target tests \
         version",
    );
    assert_keys(&results["runs"][0]["tests"][0], "noise score unfiltered");
    assert_keys(
        &results["summary"][0],
        "accuracy appliances at case count f1 is_baseline mae model published sae \
         unfiltered_accuracy unit",
    );
    assert_keys(&results["summary"][0]["mae"], "deviation mean");
}
