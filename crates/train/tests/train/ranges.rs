//! The coverage of the uncertainty range.

use wattsplit_models::SplitOptions;
use wattsplit_signal::Table;
use wattsplit_train::{ModelKind, TrainOptions};

use crate::support::*;

/// Returns a home whose pump varies in power, beside an unmetered load of the same size.
fn build_ambiguous_home(seed: u64, row_count: usize) -> Table {
    let mut table = build_home(seed, row_count);
    let mut random = fastrand::Rng::with_seed(seed + 100);
    edit_column(&mut table, "pump", |_, watts| {
        watts * (0.8 + 0.4 * random.f32())
    });
    let unmetered = get_column(&build_home(seed + 200, row_count), "pump").to_vec();
    edit_column(&mut table, "mains.p", |row, watts| {
        watts + 0.9 * unmetered[row]
    });
    table
}

#[test]
fn the_range_contains_75_to_85_percent_of_unseen_on_rows() {
    let options = TrainOptions {
        inputs: parse_list("p"),
        appliances: parse_list("pump"),
        members: Some(1),
        ..build_tiny_options(ModelKind::Wattnet, 100)
    };
    let model = train_model(&build_ambiguous_home(1, 100_000), &options);
    let test_home = build_ambiguous_home(2, 20_000);
    let estimate = model
        .split(
            &test_home,
            &SplitOptions {
                uncertainty: true,
                ..Default::default()
            },
        )
        .unwrap();
    let truth = get_column(&test_home, "pump");
    let low = get_column(&estimate, "pump.low");
    let high = get_column(&estimate, "pump.high");
    let compute_coverage = |is_on: bool| {
        let rows = (0..test_home.len()).filter(|row| (truth[*row] > 0.0) == is_on);
        rows.clone()
            .filter(|row| (low[*row]..=high[*row]).contains(&truth[*row]))
            .count() as f64
            / rows.count() as f64
    };
    let on_coverage = compute_coverage(true);
    let off_coverage = compute_coverage(false);
    assert!(
        (0.75..=0.85).contains(&on_coverage) && off_coverage >= 0.75,
        "{on_coverage} on, {off_coverage} off"
    );
}
