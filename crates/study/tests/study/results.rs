//! The scores, compared with independently computed values, and the result files.

use std::fs;

use serde_json::Value;
use wattsplit_signal::{Column, Table};

use crate::fixture::{Fixture, select_values, simulate_home};

fn select_numbers(array: &Value, pointer: &str) -> Vec<f64> {
    select_values(array, pointer)
        .iter()
        .map(|number| number.as_f64().unwrap())
        .collect()
}

fn compute_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn get_oven_power(table: &Table) -> Vec<f64> {
    table
        .column(&"oven".into())
        .unwrap()
        .iter()
        .map(|watts| f64::from(*watts))
        .collect()
}

#[test]
fn folds_baselines_and_statistics_match_reference_values() {
    let table = simulate_home(900, 0);
    let results = Fixture::new(&table).run_and_get_results("test.folds = 3\ntrain.model = 'sshmm'");
    assert_eq!(
        select_values(&results["summary"], "/model"),
        ["sshmm", "always 0 W", "always the mean"]
    );
    assert_eq!(
        select_numbers(&results["runs"], "/tests/0/score/rows"),
        [300.0; 3]
    );
    assert!(select_numbers(&results["summary"], "/accuracy/mean")[0] > 0.99);
    assert_eq!(results["summary"][1]["accuracy"]["mean"], 0.5);

    let oven = get_oven_power(&table);
    let errors = [0, 300, 600].map(|start| {
        let training_mean =
            compute_mean([&oven[..start], &oven[start + 300..]].concat().into_iter());
        compute_mean(
            oven[start..start + 300]
                .iter()
                .map(|watts| (watts - training_mean).abs()),
        )
    });
    let expected_mean = compute_mean(errors.into_iter());
    let expected_deviation = (errors
        .iter()
        .map(|error| (error - expected_mean).powi(2))
        .sum::<f64>()
        / 2.0)
        .sqrt();
    let actual = &results["summary"][2]["appliances"]["oven"]["mae"];
    assert!((actual["mean"].as_f64().unwrap() - expected_mean).abs() < 1e-3);
    assert!((actual["deviation"].as_f64().unwrap() - expected_deviation).abs() < 1e-3);

    let mains = compute_mean(
        table.columns()[0]
            .values
            .iter()
            .map(|watts| f64::from(*watts)),
    );
    assert!(
        (select_numbers(&results["homes"], "/noise_to_aggregate")[0] - 50.0 / mains).abs() < 1e-9
    );
}

#[test]
fn dates_are_interpreted_in_the_time_zone() {
    let table = simulate_home(900, 0);
    let toml = "
        timezone = 'Europe/Paris'
        test = { from = 1970-01-01T11:00:00, until = '1970-01-01T12:00:00Z' }
        train.model = 'sshmm'";
    let results = Fixture::new(&table).run_and_get_results(toml);
    let error = results["runs"][0]["always_zero"]["appliances"]["oven"]["mae"].as_f64();
    assert_eq!(
        error,
        Some(compute_mean(
            get_oven_power(&table)[600..720].iter().copied()
        ))
    );
}

#[test]
fn subsampling_preserves_accuracy_and_noise_reduces_it() {
    let fixture = Fixture::new(&simulate_home(2_000, 0));
    let results = fixture.run_and_get_results(
        "noise = [0, 50]\ntest = { last = 0.5, rows = 240 }\ntrain.model = 'sshmm'",
    );
    assert_eq!(
        select_numbers(&results["runs"][0]["tests"], "/score/rows"),
        [240.0; 2]
    );
    let accuracies = select_numbers(&results["runs"][0]["tests"], "/score/accuracy");
    assert!(
        accuracies[0] > 0.99 && accuracies[1] < 0.98,
        "{accuracies:?}"
    );
}

#[test]
fn denoised_model_is_tested_on_the_appliance_sum() {
    let mut table = simulate_home(600, 0);
    table
        .set_column(Column::new("mains.p", vec![1.0; 600]))
        .unwrap();
    let results = Fixture::new(&table)
        .run_and_get_results("test.last = 0.3\ntrain = { model = 'sshmm', denoised = true }");
    assert!(select_numbers(&results["summary"], "/accuracy/mean")[0] > 0.99);
}

#[test]
fn names_are_escaped_in_every_file() {
    let fixture = Fixture::new(&simulate_home(600, 0));
    let toml = "
        title = '<b>'
        noise = [0, 5]
        test.folds = 2
        train = { model = 'sshmm', name = '=a|<b>' }";
    fixture.run_and_get_results(toml);
    let read_output = |name: &str| fs::read_to_string(fixture.get_path("out").join(name)).unwrap();
    for name in [
        "report.html",
        "results.md",
        "figures/01-accuracy-by-noise.svg",
    ] {
        assert!(
            read_output(name).contains("=a") && !read_output(name).contains("<b>"),
            "{name}"
        );
    }
    assert!(read_output("results.md").contains(r"=a\|\<b\>"));
    for name in ["runs.csv", "summary.csv"] {
        assert!(
            read_output(name).contains("'=a")
                && !read_output(name).contains(",=a")
                && !read_output(name).contains("\n=a"),
            "{name}"
        );
    }
}
