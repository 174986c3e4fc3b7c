//! Test data must not influence the trained model.

use serde_json::Value;
use wattsplit_signal::{Column, Table};

use crate::fixture::{Fixture, select_values, simulate_home};

const ROW_COUNT: usize = 1_800;
/// `max_gap` and `median` are large enough to leak the test fold if partitions were not separate.
const EXPERIMENT: &str = "
median = 21
test = { folds = 3, rows = 48 }
train = { steps = 3, batch = 2, max_gap = '2d' }
model = [
    { model = 'wattnet', widths = 8, depth = 2 },
    { model = 'wavenilm', widths = 8, depth = 2 },
    { model = 'cnn', frame_width = 4 },
    { model = 'sshmm' },
]";

/// Returns the hashes of the four model files, for each fold.
fn train_and_hash_models(home: &Table) -> Vec<Vec<Value>> {
    let results = Fixture::new(home).run_and_get_results(EXPERIMENT);
    select_values(&results["runs"], "/model_hash")
        .chunks(4)
        .map(<[_]>::to_vec)
        .collect()
}

#[test]
fn changing_the_test_fold_changes_no_weight() {
    let original = simulate_home(ROW_COUNT, 0);
    let before = train_and_hash_models(&original);
    for names in [&["fridge", "oven"][..], &["mains.p"]] {
        let mut changed = original.clone();
        for name in names {
            let mut values = original.column(&(*name).into()).unwrap().to_vec();
            values[ROW_COUNT / 3..2 * ROW_COUNT / 3]
                .iter_mut()
                .for_each(|value| *value = 9_000.0 - *value);
            changed.set_column(Column::new(*name, values)).unwrap();
        }
        let after = train_and_hash_models(&changed);
        assert_eq!(before[1], after[1]);
        for fold in [0, 2] {
            assert!(
                before[fold]
                    .iter()
                    .zip(&after[fold])
                    .all(|(before, after)| before != after)
            );
        }
    }
}

#[test]
fn changing_the_test_home_changes_no_weight() {
    let run_with_test_home = |seed| {
        let fixture = Fixture::new(&simulate_home(600, 0));
        fixture.write_table("unseen.csv", &simulate_home(600, seed));
        let toml = "
            test.homes = ['unseen']
            train.model = 'sshmm'
            [[home]]
            data = 'home.csv'
            [[home]]
            data = 'unseen.csv'";
        fixture.run_and_get_results(toml)["runs"][0].clone()
    };
    let [first, second] = [1, 2].map(run_with_test_home);
    assert_eq!(first["model_hash"], second["model_hash"]);
    assert_ne!(first["data_hash"], second["data_hash"]);
    assert_eq!(first["tests"][0]["score"]["rows"], 600);
}
