//! An invalid experiment is rejected before any training starts.

use wattsplit_signal::ErrorKind;
use wattsplit_study::RunOptions;

use crate::fixture::{Fixture, simulate_home};

#[test]
fn invalid_experiments_are_rejected_without_output() {
    let fixture = Fixture::new(&simulate_home(900, 0));
    let cases = [
        ("fold = 3", "unknown field `fold`"),
        ("test.fold = 3", "unknown field `fold`"),
        ("train.step = 3", "unknown field `step`"),
        ("sweep.step = [1, 2]", "unknown field `step`"),
        ("sweep.steps = 3", "not a list"),
        ("sweep.steps = [3, 3]", "distinct"),
        ("train.seed = 3", "`seeds`"),
        ("seeds = [1, 1]", "repeated"),
        ("noise = [-1]", "noise"),
        ("median = 4", "odd"),
        ("needs = 'waveforms'", "needs waveforms"),
        ("train.rate = 600", "needs waveforms"),
        ("test.folds = 1", "fold count 1 is out of range"),
        ("test.last = 10", "fraction"),
        (
            "test = { folds = 2, last = 0.1 }",
            "more than one holdout method",
        ),
        ("test.from = 2020-01-01", "no labelled test rows"),
        ("test.until = 2020-01-01", "no labelled training rows"),
        ("test.homes = ['away']", "unknown home \"away\""),
        ("[[model]]\nmodel = 'sshmm'", "two models"),
        ("[[model]]\nstep = 3", "unknown field `step`"),
        ("[[model]]\ninputs = 'p,q'", "no input channel \"q\""),
        ("[[model]]\nappliances = 'kettle'", "kettle"),
        ("[[model]]\ntarget = 'i'", "measured in A"),
        ("[[model]]\nimage = 'pq'", "reactive"),
        ("[[model]]\nmodel = 'wavenilm'", "too little data"),
    ];
    for (invalid_toml, expected_message) in cases {
        // The valid model is first, so late validation would leave a stored run.
        let valid_model = "[[model]]\nmodel = 'sshmm'";
        let toml = if invalid_toml.starts_with('[') {
            format!("{valid_model}\n{invalid_toml}")
        } else {
            format!("{invalid_toml}\n{valid_model}")
        };
        let error = fixture
            .run_and_get_log(&toml, RunOptions::default())
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Input && error.to_string().contains(expected_message),
            "{invalid_toml}: {error}"
        );
        assert!(!fixture.get_path("out").exists(), "{invalid_toml}");
    }
}
