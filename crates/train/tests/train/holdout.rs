//! The reported validation score must come from rows that influence nothing else.

use wattsplit_models::{Card, Model};
use wattsplit_signal::{Column, Table};
use wattsplit_train::{ModelKind, TrainOptions};

use crate::support::*;

const ROW_COUNT: usize = 1_600;

/// Returns the rows on which the reported score was computed, by encoding row numbers in the
/// labels.
///
/// Each of the 16 held-out blocks is within its own sixteenth of the rows. A probe appliance draws
/// `row + 1` µW in one sixteenth, so its true energy gives the position of the scored rows there.
fn find_scored_rows(kind: ModelKind) -> Vec<usize> {
    let mut home = build_home(1, ROW_COUNT);
    let stride = ROW_COUNT / 16;
    let block_length = 8;
    for block in 0..16 {
        let values = (0..ROW_COUNT).map(|row| {
            if row / stride == block {
                (row + 1) as f32 * 1e-6
            } else {
                0.0
            }
        });
        home.set_column(Column::new(format!("probe{block}"), values.collect()))
            .unwrap();
    }
    let model = train_model(&home, &build_tiny_options(kind, 1));
    let scores = &model.card().validation.as_ref().unwrap().appliances;
    let probes = scores
        .iter()
        .filter(|(name, score)| name.starts_with("probe") && score.true_energy > 0.0);
    let blocks = probes.map(|(_, score)| {
        let mean_row = score.true_energy / home.period().kwh(1e-6 * block_length as f64) - 1.0;
        let first_row = (mean_row - (block_length - 1) as f64 / 2.0).round() as usize;
        first_row..first_row + block_length
    });
    blocks.flatten().collect()
}

fn corrupt_labels(home: &Table, rows: &[usize]) -> Table {
    let mut corrupted = home.clone();
    for (name, ..) in LOADS {
        edit_column(&mut corrupted, name, |row, watts| {
            if rows.contains(&row) {
                0.5 * watts + 60.0
            } else {
                watts
            }
        });
    }
    corrupted
}

fn get_card_without_score(model: &Model) -> Card {
    Card {
        validation: None,
        ..model.card().clone()
    }
}

#[test]
fn labels_of_the_scored_rows_change_only_the_score() {
    let home = build_home(1, ROW_COUNT);
    for (kind, steps, scored_row_count) in [
        (ModelKind::Wattnet, 30, 64),
        (ModelKind::Wavenilm, 30, 64),
        (ModelKind::Cnn, 3, 64),
        (ModelKind::Sshmm, 1, 128),
    ] {
        let scored_rows = find_scored_rows(kind);
        let [original, corrupted] = [&home, &corrupt_labels(&home, &scored_rows)].map(|home| {
            try_train(std::slice::from_ref(home), &build_tiny_options(kind, steps)).unwrap()
        });
        let [original_score, corrupted_score] =
            [&original, &corrupted].map(|trained| trained.model.card().validation.clone().unwrap());
        assert_eq!(
            (scored_rows.len(), original_score.rows),
            (scored_row_count, scored_row_count),
            "{kind}"
        );
        assert_ne!(original_score.mae, corrupted_score.mae, "{kind}");

        // The history selects the checkpoint, and the decoder holds the calibration and the sum
        // constraint.
        assert!(
            original
                .history
                .iter()
                .map(|check| check.mae)
                .eq(corrupted.history.iter().map(|check| check.mae))
        );
        assert!(
            original.model.network() == corrupted.model.network(),
            "{kind}"
        );
        assert_eq!(
            get_card_without_score(&original.model),
            get_card_without_score(&corrupted.model),
            "{kind}"
        );
        assert_eq!(
            split_table(&original.model, &home.rows(0..100)),
            split_table(&corrupted.model, &home.rows(0..100))
        );
    }
}

#[test]
fn both_halves_get_rows_when_every_block_exceeds_an_appliances_label_budget() {
    let mut home = build_home(1, ROW_COUNT);
    for row in find_scored_rows(ModelKind::Sshmm).into_iter().step_by(8) {
        let values = (0..ROW_COUNT).map(|other_row| if other_row == row { 1.0 } else { f32::NAN });
        home.set_column(Column::new(format!("rare{row}"), values.collect()))
            .unwrap();
    }
    let trained = try_train(
        &[home],
        &TrainOptions {
            members: Some(1),
            ..build_tiny_options(ModelKind::Wattnet, 1)
        },
    )
    .unwrap();
    assert_eq!(trained.model.card().validation.as_ref().unwrap().rows, 8);
    assert!(trained.history[0].mae > 0.0);
}
