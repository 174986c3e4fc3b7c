//! Every built-in protocol, with minimal networks and two training steps.

use std::fs;

use tempfile::TempDir;
use wattsplit_study::{DataKind, Experiment, PROTOCOLS, ReaderOptions, RunOptions, Study};
use wattsplit_train::TrainOptions;

use crate::fixture::{read_results, select_values};
use crate::layouts::{write_ampds2, write_redd};

fn parse_protocol(name: &str) -> Experiment {
    Experiment::parse(
        PROTOCOLS
            .iter()
            .find(|(protocol_name, _)| *protocol_name == name)
            .unwrap()
            .1,
    )
    .unwrap()
}

/// Runs the protocol `name`, and checks the run count and the content of `results.md`.
fn check_protocol(name: &str, expected_run_count: usize, expected_text: &str) {
    let directory = TempDir::new().unwrap();
    let mut experiment = parse_protocol(name);
    if experiment.needs == Some(DataKind::Waveforms) {
        [experiment.data, experiment.labels] = write_redd(directory.path()).map(|path| vec![path]);
    } else {
        experiment.data = vec![write_ampds2(directory.path())];
    }
    experiment.test.folds = experiment.test.folds.and(Some(2));
    experiment.test.rows = Some(24);
    // A convergence curve needs two validations, and only a large batch triggers one per step.
    let batch = Some(if name == "imaging-figure4" { 256 } else { 2 });
    experiment.apply_overrides(&TrainOptions {
        steps: Some(2),
        batch,
        widths: vec![8],
        depth: Some(2),
        frame_width: Some(4),
        ..TrainOptions::default()
    });
    let published = experiment.published.figures.clone();
    let output_directory = directory.path().join("out");
    let study = Study::read(experiment, ReaderOptions::default(), &mut drop).unwrap();
    study
        .run(&output_directory, RunOptions::default(), &mut drop)
        .unwrap();

    let results = read_results(&output_directory);
    let markdown = fs::read_to_string(output_directory.join("results.md")).unwrap();
    assert_eq!(
        results["runs"].as_array().unwrap().len(),
        expected_run_count
    );
    assert!(
        select_values(&results["runs"], "/tests/0/score/mae")
            .iter()
            .all(|error| error.is_f64())
    );
    assert!(markdown.contains(expected_text), "{markdown}");
    assert!(
        !markdown.contains("Published"),
        "simulated data must not match a public data set"
    );
    for figure in published.iter().filter(|figure| !figure.model.is_empty()) {
        let matches_figure = |run: &serde_json::Value| {
            let labels = select_values(&run["settings"], "/label");
            run["model"] == *figure.model
                && figure
                    .case
                    .as_ref()
                    .is_none_or(|case| labels.iter().any(|label| label == case))
        };
        assert!(
            results["runs"]
                .as_array()
                .unwrap()
                .iter()
                .any(matches_figure),
            "no run for {figure:?}"
        );
    }
}

macro_rules! protocol_tests {
    ($($test:ident: $run_count:literal, $expected_text:literal;)*) => {
        $(
            #[test]
            fn $test() {
                check_protocol(&stringify!($test).replace('_', "-"), $run_count, $expected_text);
            }
        )*

        #[test]
        fn every_protocol_is_tested() {
            let names: Vec<String> =
                PROTOCOLS.iter().map(|(name, _)| name.replace('-', "_")).collect();
            assert_eq!(names, [$(stringify!($test)),*]);
        }
    };
}

protocol_tests! {
    compare: 8, "| sshmm";
    wavenilm_table1: 14, "Scores: deferrable loads";
    wavenilm_table2: 6, "always 0 A";
    wavenilm_table3: 6, "| SSHMM";
    wavenilm_figure3: 6, "Convergence: all loads";
    wavenilm_speed: 6, "A sample";
    imaging_table1: 0, "Noise to aggregate";
    imaging_protocol1: 12, "On unfiltered truth";
    imaging_protocol2: 10, "| fge.i";
    imaging_protocol3: 10, "| hpe.i";
    imaging_table6: 4, "Scores: all loads";
    imaging_table6_dates: 1, "fixed dates";
    imaging_table7: 6, "An image";
    imaging_figure4: 6, "Training loss";
    imaging_figure5: 30, "refrigerator: error by rate";
    imaging_figure6: 12, "Error by noise";
}
