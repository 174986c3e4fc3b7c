//! The training loop, and the validation of data and options.

use std::ops::ControlFlow;

use wattsplit_models::Model;
use wattsplit_signal::{Column, Quantity, SECOND, Table};
use wattsplit_train::{ModelKind, Progress, TrainOptions, Trained, train};

use crate::support::*;

const NEURAL_KINDS: [ModelKind; 3] = [ModelKind::Wattnet, ModelKind::Wavenilm, ModelKind::Cnn];

/// Interrupts training at `step`, and returns the result and the checkpoint.
fn train_until_step(home: &Table, options: &TrainOptions, step: u64) -> (Trained, Vec<u8>) {
    let mut checkpoint = Vec::new();
    let mut on_progress = |progress: &Progress| {
        if progress.step < step {
            return ControlFlow::Continue(());
        }
        checkpoint = progress.checkpoint();
        ControlFlow::Break(())
    };
    (
        train(std::slice::from_ref(home), options, &mut on_progress).unwrap(),
        checkpoint,
    )
}

#[test]
fn wavenilm_has_the_published_parameter_count_and_receptive_field() {
    let mut home = build_home(1, 1_100);
    for name in ["oven", "dryer"] {
        home.set_column(Column::new(name, vec![0.0; home.len()]))
            .unwrap();
    }
    let options = TrainOptions {
        model: ModelKind::Wavenilm,
        steps: Some(1),
        batch: Some(1),
        ..Default::default()
    };
    let model = train_model(&home, &options);
    assert_eq!(
        (model.card().inputs.len(), model.card().appliances.len()),
        (4, 5)
    );
    assert_eq!(
        (
            model.network().unwrap().0.network.parameter_count(),
            model.history_row_count()
        ),
        (3_234_309, 511)
    );
}

#[test]
fn training_is_deterministic_per_seed_and_across_a_resume() {
    let home = build_home(1, 1_100);
    for kind in NEURAL_KINDS {
        let options = build_tiny_options(kind, 6);
        let bytes = |options: &TrainOptions| train_model(&home, options).to_bytes();
        let (whole, (stopped, checkpoint)) =
            (bytes(&options), train_until_step(&home, &options, 3));
        assert!(whole == bytes(&options), "{kind}");
        assert!(
            train_model(
                &home,
                &TrainOptions {
                    seed: 1,
                    ..options.clone()
                }
            )
            .network()
                != Model::from_bytes(&whole).unwrap().network()
        );
        assert!(stopped.interrupted && stopped.model.card().training.steps <= 3);

        let resumed = TrainOptions {
            resume: Some(checkpoint.clone()),
            ..options
        };
        assert!(whole == bytes(&resumed), "{kind}");
        let homes = [home.clone()];
        assert_rejected(try_train(&[home.rows(0..1_099)], &resumed), "other data");
        assert_rejected(
            try_train(
                &homes,
                &TrainOptions {
                    seed: 1,
                    ..resumed.clone()
                },
            ),
            "other options",
        );
        assert_rejected(
            try_train(
                &homes,
                &TrainOptions {
                    resume: Some(checkpoint[..99].into()),
                    ..resumed
                },
            ),
            "truncated",
        );
    }
}

#[test]
fn resume_with_another_base_model_is_rejected() {
    let home = build_home(1, 1_100);
    let [base_model, other_model] = [0, 1].map(|seed| {
        train_model(
            &home,
            &TrainOptions {
                seed,
                ..build_tiny_options(ModelKind::Wattnet, 1)
            },
        )
    });
    let options = TrainOptions {
        continue_from: Some(base_model.clone()),
        steps: Some(4),
        batch: Some(2),
        ..Default::default()
    };
    let (_, checkpoint) = train_until_step(&home, &options, 2);
    let build_resume_options = |model: Model| TrainOptions {
        continue_from: Some(model),
        resume: Some(checkpoint.clone()),
        ..options.clone()
    };

    let reloaded_model = Model::from_bytes(&base_model.to_bytes()).unwrap();
    assert!(
        train_model(&home, &build_resume_options(reloaded_model)).to_bytes()
            == train_model(&home, &options).to_bytes()
    );
    assert_rejected(
        try_train(
            std::slice::from_ref(&home),
            &build_resume_options(other_model),
        ),
        "another base model",
    );
}

#[test]
fn steps_are_taken_exactly_and_an_interruption_keeps_the_best() {
    // This learning rate makes the validation error fluctuate.
    let home = build_home(1, 1_100);
    let options = TrainOptions {
        learning_rate: Some(1.0),
        ..build_tiny_options(ModelKind::Wavenilm, 60)
    };
    let mut steps = Vec::new();
    let mut weights = Vec::new();
    let mut on_progress = |progress: &Progress| {
        steps.push(progress.step);
        weights.push(progress.model().network().unwrap().1.to_vec());
        ControlFlow::Continue(())
    };
    let whole = train(std::slice::from_ref(&home), &options, &mut on_progress).unwrap();
    assert!(
        steps.into_iter().eq(1..=60)
            && whole.model.card().training.steps == 60
            && !whole.interrupted
    );

    let best = |validations: &[wattsplit_train::ValidationResult]| {
        *validations
            .iter()
            .min_by(|a, b| a.mae.total_cmp(&b.mae))
            .unwrap()
    };
    let regression_index = (1..whole.history.len())
        .find(|index| whole.history[*index].mae > best(&whole.history[..*index]).mae)
        .unwrap();
    let (stopped, _) = train_until_step(&home, &options, whole.history[regression_index].step);
    let kept = stopped.model.card();
    let best = best(&stopped.history);
    assert!(kept.training.steps < whole.history[regression_index].step);
    assert_eq!(kept.training.steps, best.step);
    assert!(stopped.model.network().unwrap().1 == weights[best.step as usize - 1]);
}

#[test]
fn wavenilm_stops_early_when_there_is_nothing_to_learn() {
    let mut home = build_home(1, 1_100);
    let mut random = fastrand::Rng::with_seed(1);
    edit_column(&mut home, "lamp", |_, _| 100.0 * random.f32());
    let options = TrainOptions {
        steps: None,
        epochs: Some(100_000),
        batch: Some(1),
        appliances: parse_list("lamp"),
        ..build_tiny_options(ModelKind::Wavenilm, 1)
    };
    let trained = try_train(&[home], &options).unwrap();
    let last = trained.history.last().unwrap().step;
    assert!(last < 5_000 && trained.model.card().training.steps < last);
}

#[test]
fn updates_decay_at_the_end_of_a_budget() {
    let mut weights = Vec::new();
    let mut on_progress = |progress: &Progress| {
        weights.push(progress.model().network().unwrap().1.to_vec());
        ControlFlow::Continue(())
    };
    train(
        &[build_home(1, 1_100)],
        &build_tiny_options(ModelKind::Wavenilm, 100),
        &mut on_progress,
    )
    .unwrap();
    let compute_update_size = |step: usize| {
        weights[step]
            .iter()
            .zip(&weights[step - 1])
            .map(|(a, b)| (a - b).abs())
            .sum::<f32>()
    };
    assert!(
        compute_update_size(99) < 0.05 * compute_update_size(25),
        "{} after {}",
        compute_update_size(99),
        compute_update_size(25)
    );
}

#[test]
fn a_time_limit_ends_a_run() {
    let options = TrainOptions {
        time_limit: Some(SECOND / 20),
        ..build_tiny_options(ModelKind::Wattnet, 1 << 40)
    };
    assert!(
        !try_train(&[build_home(1, 1_100)], &options)
            .unwrap()
            .interrupted
    );
}

#[test]
fn validation_is_held_out_and_the_summary_names_what_was_not_learned() {
    let mut home = build_home(1, 3_000);
    let mut random = fastrand::Rng::with_seed(1);
    home.set_column(Column::new(
        "elsewhere",
        (0..3_000)
            .map(|_| 90.0 * f32::from(random.u8(..20) == 0))
            .collect(),
    ))
    .unwrap();
    home.set_column(Column::new("idle", vec![0.0; 3_000]))
        .unwrap();
    let trained = try_train(&[home], &build_tiny_options(ModelKind::Wattnet, 80)).unwrap();
    let card = trained.model.card();
    let summary = trained.summary();
    assert_eq!(
        card.training.row_count + card.validation.as_ref().unwrap().rows,
        3_000
    );
    assert!(
        summary.contains("always saying 0 W: elsewhere. More days")
            && summary.contains("in those rows: idle."),
        "{summary}"
    );
}

#[test]
fn irregular_constant_and_sparse_data_give_usable_models() {
    let mut constant = build_home(1, 1_100);
    let mut negative = build_home(1, 1_100);
    for name in ["mains.p", "mains.q", "heater", "pump", "lamp"] {
        edit_column(&mut constant, name, |_, _| 0.0);
        edit_column(&mut negative, name, |_, value| -value);
    }
    let scattered = remove_rows(&build_home(1, 15_000), |row| row % 13 > 0);
    for (index, home) in [build_irregular_home(1_300), constant, negative, scattered]
        .iter()
        .enumerate()
    {
        for kind in [
            ModelKind::Wattnet,
            ModelKind::Wavenilm,
            ModelKind::Cnn,
            ModelKind::Sshmm,
        ] {
            let lookahead = Some(if kind == ModelKind::Sshmm {
                0
            } else {
                3 * MINUTE
            });
            let bytes = train_model(
                home,
                &TrainOptions {
                    lookahead,
                    ..build_tiny_options(kind, 2)
                },
            )
            .to_bytes();
            let model = Model::from_bytes(&bytes)
                .unwrap_or_else(|error| panic!("{kind} on home {index}: {error}"));
            assert_eq!(split_table(&model, &home.rows(0..9)).len(), 9);
        }
    }
}

#[test]
fn invalid_data_and_options_are_rejected() {
    let home = build_home(1, 1_100);
    let default_options = || build_tiny_options(ModelKind::Wattnet, 1);
    for (options, cause) in [
        (
            TrainOptions {
                appliances: parse_list("sauna"),
                ..default_options()
            },
            "no measurements of \"sauna\"",
        ),
        (
            TrainOptions {
                inputs: parse_list("v"),
                ..default_options()
            },
            "no input channel \"v\"",
        ),
        (
            TrainOptions {
                inputs: parse_list("heater"),
                ..default_options()
            },
            "no input channel \"heater\"",
        ),
        (
            TrainOptions {
                target: Some(Quantity::V),
                ..default_options()
            },
            "voltage",
        ),
        (
            TrainOptions {
                steps: Some(0),
                ..default_options()
            },
            "--steps",
        ),
        (
            TrainOptions {
                batch: Some(0),
                ..default_options()
            },
            "--batch",
        ),
        (
            TrainOptions {
                widths: vec![1 << 20],
                ..default_options()
            },
            "--widths",
        ),
        (
            TrainOptions {
                learning_rate: Some(f32::NAN),
                ..default_options()
            },
            "--learning-rate",
        ),
        (
            TrainOptions {
                lookahead: Some(i64::MAX),
                ..default_options()
            },
            "--lookahead",
        ),
        (
            TrainOptions {
                max_gap: Some(i64::MAX),
                ..default_options()
            },
            "--max-gap",
        ),
        (
            TrainOptions {
                timezone: Some("Mars".to_owned()),
                ..default_options()
            },
            "time zone",
        ),
        (
            TrainOptions {
                lookahead: Some(16 * MINUTE),
                ..build_tiny_options(ModelKind::Wavenilm, 1)
            },
            "--lookahead",
        ),
        (
            TrainOptions {
                lookahead: Some(MINUTE),
                ..build_tiny_options(ModelKind::Sshmm, 1)
            },
            "cannot look ahead",
        ),
    ] {
        assert_rejected(try_train(std::slice::from_ref(&home), &options), cause);
    }
    let retain_by_role = |is_input: bool| {
        let mut part = home.clone();
        part.retain_columns(|name| name.is_input() == is_input);
        vec![part]
    };
    for (homes, cause) in [
        (vec![], "no appliance"),
        (retain_by_role(true), "no appliance"),
        (retain_by_role(false), "no mains"),
        (vec![home.rows(0..100)], "too little data"),
    ] {
        assert_rejected(
            try_train(
                &homes,
                &TrainOptions {
                    inputs: Vec::new(),
                    ..default_options()
                },
            ),
            cause,
        );
    }
}
