//! Training on appliances whose meters are faulty.

use wattsplit_signal::{PlugFaultKind, score};
use wattsplit_train::{ModelKind, TrainOptions};

use crate::support::*;

#[test]
fn a_clock_offset_is_corrected_and_reported() {
    let mut training_home = build_home(1, 4_000);
    let test_home = build_home(2, 1_000);
    let pump = get_column(&training_home, "pump").to_vec();
    edit_column(&mut training_home, "pump", |row, _| {
        row.checked_sub(60).map_or(f32::NAN, |row| pump[row])
    });
    for kind in [ModelKind::Wattnet, ModelKind::Sshmm] {
        let trained = try_train(
            std::slice::from_ref(&training_home),
            &build_tiny_options(kind, 80),
        )
        .unwrap();
        assert_eq!(
            trained.warnings,
            [
                "the clock of pump's meter is 1h ahead of the mains' clock; training shifted its readings to match"
            ]
        );
        let accuracy = score(&split_table(&trained.model, &test_home), &test_home)
            .unwrap()
            .appliances["pump"]
            .accuracy;
        assert!(accuracy > Some(0.85), "{kind}: {accuracy:?}");
    }
}

#[test]
fn offline_zeros_are_not_training_labels() {
    let mut home = build_home(1, 8_000);
    edit_column(&mut home, "pump", |row, watts| {
        if (3_000..6_000).contains(&row) {
            0.0
        } else {
            watts
        }
    });
    let options = TrainOptions {
        appliances: parse_list("pump"),
        ..build_tiny_options(ModelKind::Sshmm, 1)
    };
    let trained = try_train(&[home], &options).unwrap();
    assert!(
        trained
            .warnings
            .concat()
            .contains("pump's meter was offline"),
        "{:?}",
        trained.warnings
    );
    let card = trained.model.card();
    let labelled_row_count = card.training.row_count + card.validation.as_ref().unwrap().rows;
    // The pump's real zeros next to the outage are indistinguishable from it.
    assert!(
        (4_850..=5_000).contains(&labelled_row_count),
        "{labelled_row_count}"
    );
}

#[test]
fn the_summary_names_a_plug_that_exceeds_the_mains() {
    let mut training_home = build_home(1, 3_000);
    let other_home = build_home(2, 3_000);
    edit_column(&mut training_home, "heater", |row, _| {
        2.0 * get_column(&other_home, "heater")[row]
    });
    let trained = try_train(&[training_home], &build_tiny_options(ModelKind::Sshmm, 1)).unwrap();
    let [fault] = &trained.plug_faults[..] else {
        panic!("{:?}", trained.plug_faults)
    };
    assert!(
        fault.appliance == "heater" && matches!(fault.kind, PlugFaultKind::ExceedsMains { .. })
    );
    let summary = trained.summary();
    assert!(
        summary.contains("their meters read more than the mains: heater."),
        "{summary}"
    );
    assert!(!summary.contains("heater. More days"), "{summary}");
}
