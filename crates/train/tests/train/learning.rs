//! Accuracy on an easy synthetic home, scored on separate test data.

use wattsplit_models::{Model, SplitOptions};
use wattsplit_signal::{Column, Name, Period, Quantity, Role, Table, score};
use wattsplit_train::{ModelKind, TrainOptions};

use crate::support::*;

const ROWS: usize = 4_000;

fn build_wattnet_options() -> TrainOptions {
    TrainOptions {
        inputs: Vec::new(),
        ..build_tiny_options(ModelKind::Wattnet, 80)
    }
}

/// Asserts that all loads score far above the 0.5 of a constant 0, and returns the estimate.
#[track_caller]
fn assert_learned(model: &Model, test_home: &Table) -> Table {
    let estimate = split_table(model, test_home);
    let score = score(&estimate, test_home).unwrap();
    let learned = score
        .appliances
        .values()
        .filter(|item| item.accuracy.is_some_and(|accuracy| accuracy > 0.85));
    assert_eq!(learned.count(), LOADS.len(), "{score}");
    estimate
}

fn format_inputs(model: &Model) -> String {
    model
        .card()
        .inputs
        .iter()
        .map(Name::to_string)
        .collect::<Vec<_>>()
        .join(",")
}

/// Returns a training home and a test home, both modified by `modify`.
fn build_homes(modify: impl Fn(&mut Table)) -> [Table; 2] {
    [build_home(1, ROWS), build_home(2, 1_000)].map(|mut home| {
        modify(&mut home);
        home
    })
}

#[test]
fn wattnet_respects_the_mains_and_has_calibrated_uncertainty() {
    let [train_home, test_home] = build_homes(|_| {});
    let model = train_model(&train_home, &build_wattnet_options());
    assert_eq!(format_inputs(&model), "mains.p,mains.q,mains.s,mains.i");
    assert_learned(&model, &test_home);
    let mut dim = test_home.clone();
    edit_column(&mut dim, "mains.p", |row, watts| {
        watts * (row % 5) as f32 / 4.0
    });
    assert!(
        get_column(&split_table(&model, &dim), "other")
            .iter()
            .all(|watts| *watts >= 0.0)
    );

    let estimate = model
        .split(
            &test_home,
            &SplitOptions {
                uncertainty: true,
                ..Default::default()
            },
        )
        .unwrap();
    let [watts, on, low, high] =
        ["", ".on", ".low", ".high"].map(|suffix| get_column(&estimate, &format!("pump{suffix}")));
    let truth = get_column(&test_home, "pump");
    let rows = 0..test_home.len();
    assert!(
        rows.clone()
            .all(|row| (low[row]..=high[row]).contains(&watts[row])
                && (0.0..=1.0).contains(&on[row]))
    );
    assert!(
        rows.clone()
            .filter(|row| (low[*row]..=high[*row]).contains(&truth[*row]))
            .count()
            > 700
    );
    assert!(
        rows.filter(|row| (on[*row] > 0.5) == (truth[*row] > 0.0))
            .count()
            > 950
    );
}

#[test]
fn wavenilm_and_sshmm_learn_all_loads() {
    let [train_home, test_home] = build_homes(|_| {});
    assert_learned(
        &train_model(&train_home, &build_tiny_options(ModelKind::Wavenilm, 300)),
        &test_home,
    );
    assert_learned(
        &train_model(&train_home, &build_tiny_options(ModelKind::Sshmm, 1)),
        &test_home,
    );
}

#[test]
fn active_or_apparent_power_alone_is_enough() {
    for only in ["mains.p", "mains.s"] {
        let [train_home, test_home] = build_homes(|home| {
            home.retain_columns(|name| !name.is_input() || *name == only.into())
        });
        let model = train_model(&train_home, &build_wattnet_options());
        assert_eq!(format_inputs(&model), only);
        let has_other = assert_learned(&model, &test_home)
            .column(&"other".into())
            .is_some();
        assert_eq!(has_other, only == "mains.p");
        assert!(
            split_table(&model, &build_home(2, 9))
                .column(&"other".into())
                .is_some()
        );
    }
}

#[test]
fn phases_and_extras_are_separate_inputs() {
    let [train_home, test_home] = build_homes(|home| {
        let first = get_column(home, "heater").to_vec();
        let second = get_column(home, "mains.p")
            .iter()
            .zip(&first)
            .map(|(all, first)| all - first)
            .collect();
        home.retain_columns(|name| !name.is_input());
        for (name, values) in [
            ("mains.l1.p", first),
            ("mains.l2.p", second),
            ("extra.celsius", vec![20.0; home.len()]),
        ] {
            home.set_column(Column::new(name, values)).unwrap();
        }
    });
    let model = train_model(&train_home, &build_wattnet_options());
    assert_eq!(format_inputs(&model), "mains.l1.p,mains.l2.p");
    assert!(
        get_column(&assert_learned(&model, &test_home), "other")
            .iter()
            .all(|watts| *watts >= 0.0)
    );
    let model = train_model(
        &train_home,
        &TrainOptions {
            inputs: parse_list("l2,celsius,time"),
            ..build_tiny_options(ModelKind::Wavenilm, 1)
        },
    );
    assert_eq!(format_inputs(&model), "mains.l2.p,extra.celsius");
    assert_eq!(model.network().unwrap().0.encoder.shape().channel_count, 4);
}

#[test]
fn current_and_reactive_power_can_be_the_target() {
    let [train_home, test_home] = build_homes(|_| {});
    let model = train_model(
        &train_home,
        &TrainOptions {
            target: Some(Quantity::I),
            ..build_wattnet_options()
        },
    );
    assert!(
        assert_learned(&model, &test_home)
            .names()
            .map(Name::to_string)
            .eq(["heater.i", "pump.i", "lamp.i", "other.i"])
    );
    let estimate = split_table(
        &train_model(
            &train_home,
            &TrainOptions {
                target: Some(Quantity::Q),
                ..build_wattnet_options()
            },
        ),
        &test_home,
    );
    assert!(score(&estimate, &test_home).unwrap().appliances["lamp.q"].accuracy > Some(0.85));
    assert!(
        get_column(&estimate, "lamp.q")
            .iter()
            .any(|vars| *vars < -100.0)
    );
}

#[test]
fn the_period_may_be_a_second_or_half_an_hour() {
    for (period, gap) in [("1s", 5 * MINUTE), ("30m", 300 * MINUTE)] {
        let period: Period = period.parse().unwrap();
        let options = TrainOptions {
            lookahead: Some(2 * period.micros()),
            ..build_wattnet_options()
        };
        let model = train_model(&build_home_with_period(period, 1, ROWS), &options);
        assert_eq!(
            (
                model.card().period,
                model.card().lookahead,
                model.card().max_gap
            ),
            (period, 2, gap)
        );
        assert_learned(&model, &build_home_with_period(period, 2, 1_000));
    }
}

#[test]
fn denoised_estimates_add_up_to_the_mains() {
    let [train_home, test_home] = build_homes(|_| {});
    let model = train_model(
        &train_home,
        &TrainOptions {
            denoised: true,
            ..build_wattnet_options()
        },
    );
    let estimate = assert_learned(&model, &test_home.denoised(&[]).unwrap());
    assert!(
        get_column(&estimate, "other")
            .iter()
            .all(|watts| watts.abs() < 0.1)
    );
}

#[test]
fn solar_export_gives_negative_other_and_a_warning() {
    let [train_home, test_home] = build_homes(|home| {
        home.retain_columns(|name| !name.is_input() || name.quantity() <= Some(Quantity::Q));
        let sun = |row: usize| {
            (row as f32 * std::f32::consts::TAU / 1_440.0)
                .sin()
                .max(0.0)
        };
        edit_column(home, "mains.p", |row, watts| watts - 1_500.0 * sun(row));
    });
    let trained = try_train(
        &[train_home],
        &TrainOptions {
            steps: Some(150),
            ..build_wattnet_options()
        },
    )
    .unwrap();
    assert!(
        get_column(&assert_learned(&trained.model, &test_home), "other")
            .iter()
            .any(|watts| *watts < -1_000.0)
    );
    let mut splitter = trained.model.splitter(&SplitOptions::default()).unwrap();
    splitter.push(&test_home).unwrap();
    assert!(
        [trained.warnings, splitter.collect_warnings()]
            .iter()
            .all(|warnings| warnings.concat().contains("add the solar channel"))
    );
}

#[test]
fn one_rotating_plug_labels_every_appliance() {
    let [mut train_home, test_home] = build_homes(|_| {});
    for (turn, (name, ..)) in LOADS.into_iter().enumerate() {
        edit_column(&mut train_home, name, |row, watts| {
            if row * 3 / ROWS == turn {
                watts
            } else {
                f32::NAN
            }
        });
    }
    let model = train_model(
        &train_home,
        &TrainOptions {
            steps: Some(150),
            ..build_wattnet_options()
        },
    );
    assert_learned(&model, &test_home);
    assert!(
        model
            .card()
            .validation
            .as_ref()
            .unwrap()
            .appliances
            .values()
            .all(|item| item.accuracy.is_some())
    );
}

fn retain_appliances(mut home: Table, subjects: &[&str]) -> Table {
    home.retain_columns(|name| {
        name.role() != Role::Appliance || subjects.contains(&name.subject())
    });
    home
}

#[test]
fn several_homes_use_their_common_inputs_and_period() {
    let mut finer = retain_appliances(
        build_home_with_period("30s".parse().unwrap(), 3, ROWS),
        &["pump", "lamp"],
    );
    finer.retain_columns(|name| *name != "mains.s".into());
    let homes = [
        retain_appliances(build_home(1, ROWS / 2), &["heater", "pump"]),
        finer,
    ];
    let model = try_train(
        &homes,
        &TrainOptions {
            steps: Some(150),
            ..build_wattnet_options()
        },
    )
    .unwrap()
    .model;
    assert_eq!(
        (
            format_inputs(&model).as_str(),
            model.card().training.home_count
        ),
        ("mains.p,mains.q,mains.i", 2)
    );
    assert_learned(&model, &build_home(2, 1_000));
}

#[test]
fn fine_tuning_keeps_old_appliances_and_adds_new_ones() {
    let [train_home, test_home] = build_homes(|_| {});
    let base_model = train_model(
        &retain_appliances(train_home, &["heater", "pump"]),
        &build_wattnet_options(),
    );
    let build_fine_tuning_options = |steps| TrainOptions {
        continue_from: Some(base_model.clone()),
        steps: Some(steps),
        batch: Some(4),
        ..Default::default()
    };
    let later = [retain_appliances(build_home(3, ROWS), &["lamp", "pump"])];
    let trained = try_train(&later, &build_fine_tuning_options(80)).unwrap();
    assert_learned(&trained.model, &test_home);
    assert!(
        trained
            .warnings
            .concat()
            .contains("does not measure heater")
    );

    let barely = split_table(
        &try_train(&later, &build_fine_tuning_options(1))
            .unwrap()
            .model,
        &test_home,
    );
    assert!(score(&barely, &test_home).unwrap().appliances["pump"].accuracy > Some(0.85));
    assert_rejected(
        try_train(
            &later,
            &TrainOptions {
                depth: Some(2),
                ..build_fine_tuning_options(1)
            },
        ),
        "keeps its inputs",
    );
}
