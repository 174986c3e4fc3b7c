//! `experiment`'s flags. crates/study tests the experiments themselves.

use serde_json::Value;

use crate::Folder;

#[test]
fn flags_overrule_a_printed_protocol() {
    let folder = Folder::new();
    folder.run("simulate -o home.csv --days 1");
    folder.write(
        "own.toml",
        folder.output("experiment wavenilm-table3 --print").stdout,
    );
    let flags = "--data home.csv -o out --folds 2 --seeds 3,4 --models SSHMM --appliances fridge --target p";
    assert!(
        folder
            .run(&format!("experiment own.toml {flags}"))
            .contains("4 of 4 runs to do, expected to take")
    );
    let results: Value = serde_json::from_slice(&folder.read("out/results.json")).unwrap();
    let last = &results["runs"][3];
    assert_eq!(
        (&last["seed"], &last["fold"], &last["target"]),
        (&4.into(), &"fold 2".into(), &"p".into())
    );
    assert_eq!(last["options"]["appliances"][0], "fridge");
    assert!(
        folder
            .run(&format!("experiment wavenilm-table3 {flags}"))
            .contains("0 of 4 runs")
    );
}

#[test]
fn what_does_not_fit_is_refused() {
    let folder = Folder::new();
    folder.run("simulate -o home.csv --days 1");
    folder.write("typo.toml", "title = 'Mine'\nsedes = [1]");
    folder.refuses("experiment typo.toml --data home.csv -o out", "line 2");
    folder.refuses(
        "experiment wavenilm-table9 --data home.csv -o out",
        "wavenilm-table3",
    );
    folder.refuses("experiment wavenilm-table3 -o out", "--data");
    folder.refuses(
        "experiment wavenilm-table3 --data home.csv --target p -o out",
        "hpe",
    );
    folder.refuses(
        "experiment imaging-figure5 --data home.csv -o out",
        "needs waveforms",
    );
    folder.refuses(
        "experiment compare --data home.csv --models sshmm -o out",
        "cannot write",
    );
}
