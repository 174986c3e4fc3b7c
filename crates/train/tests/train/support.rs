use std::ops::ControlFlow;
use std::sync::LazyLock;

use wattsplit_models::{Model, Precision, SplitOptions};
use wattsplit_signal::{Column, ErrorKind, Period, Result, SECOND, Table, Time};
use wattsplit_train::{ModelKind, TrainOptions, Trained, train};

pub const MINUTE: Time = 60 * SECOND;
/// 2024-03-01T00:00:00Z.
pub const START: Time = 1_709_251_200 * SECOND;
pub const PRECISIONS: [Precision; 3] = [Precision::F32, Precision::Bf16, Precision::Int8];
/// Each load's name, watts and vars.
pub const LOADS: [(&str, f32, f32); 3] = [
    ("heater", 2_000.0, 0.0),
    ("pump", 700.0, 400.0),
    ("lamp", 250.0, -150.0),
];

/// Returns a home that a few dozen steps can learn: three randomly switching loads and a little
/// noise. Every meter measures P, Q, S and I.
pub fn build_home_with_period(period: Period, seed: u64, rows: usize) -> Table {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut mains = [100.0, 20.0].map(|base| {
        (0..rows)
            .map(|_| base + 10.0 * random.f32())
            .collect::<Vec<_>>()
    });
    let mut columns = Vec::new();
    for (name, watts, vars) in LOADS {
        let switch = |is_on: &mut bool, _| {
            *is_on ^= random.f32() < if *is_on { 0.08 } else { 0.04 };
            Some(f32::from(*is_on))
        };
        let on: Vec<f32> = (0..rows).scan(false, switch).collect();
        let item = [watts, vars].map(|level| on.iter().map(|on| on * level).collect::<Vec<_>>());
        for (mains, item) in mains.iter_mut().zip(&item) {
            mains
                .iter_mut()
                .zip(item)
                .for_each(|(sum, part)| *sum += part);
        }
        columns.extend(build_meter_columns(name, item));
    }
    columns.splice(0..0, build_meter_columns("mains", mains));
    Table::new(
        period,
        (0..rows as Time)
            .map(|row| START + row * period.micros())
            .collect(),
        columns,
    )
    .unwrap()
}

fn build_meter_columns(name: &str, [p, q]: [Vec<f32>; 2]) -> impl Iterator<Item = Column> {
    let s: Vec<f32> = p.iter().zip(&q).map(|(p, q)| p.hypot(*q)).collect();
    let i = s.iter().map(|s| s / 230.0).collect();
    [("p", p), ("q", q), ("s", s), ("i", i)]
        .into_iter()
        .map(move |(letter, values)| Column::new(format!("{name}.{letter}"), values))
}

pub fn build_home(seed: u64, rows: usize) -> Table {
    build_home_with_period(Period::MINUTE, seed, rows)
}

pub fn get_column<'a>(table: &'a Table, name: &str) -> &'a [f32] {
    table.column(&name.into()).unwrap()
}

/// Replaces each value of the column `name` by `change(row, value)`.
pub fn edit_column(table: &mut Table, name: &str, mut change: impl FnMut(usize, f32) -> f32) {
    let values = get_column(table, name)
        .iter()
        .enumerate()
        .map(|(row, value)| change(row, *value))
        .collect();
    table.set_column(Column::new(name, values)).unwrap();
}

pub fn remove_rows(table: &Table, is_removed: impl Fn(usize) -> bool) -> Table {
    let mut kept = table.rows(0..0);
    for row in (0..table.len()).filter(|row| !is_removed(*row)) {
        kept.append(&table.rows(row..row + 1)).unwrap();
    }
    kept
}

/// Returns a home with short and long gaps, an isolated row, empty cells, and negative and extreme
/// readings.
pub fn build_irregular_home(rows: usize) -> Table {
    let mut table = build_home(9, rows);
    edit_column(&mut table, "mains.q", |row, vars| {
        if row < 3 || row % 97 > 90 {
            f32::NAN
        } else {
            vars
        }
    });
    edit_column(&mut table, "mains.p", |row, watts| match row % 500 {
        20..24 => -watts,
        40 => 3e38,
        60..63 => f32::NAN,
        _ => watts,
    });
    remove_rows(&table, |row| {
        matches!(row, 70..73 | 80..90 | 100..=110 | 112..150) || row % 1_000 == 999
    })
}

pub fn parse_list(text: &str) -> Vec<String> {
    text.split(',').map(str::to_owned).collect()
}

pub fn build_tiny_options(model: ModelKind, steps: u64) -> TrainOptions {
    let options = TrainOptions {
        model,
        steps: Some(steps),
        batch: Some(4),
        inputs: parse_list("p,q"),
        ..Default::default()
    };
    match model {
        ModelKind::Wattnet => TrainOptions {
            widths: vec![16],
            depth: Some(3),
            ..options
        },
        ModelKind::Wavenilm => TrainOptions {
            widths: vec![24],
            depth: Some(4),
            learning_rate: Some(0.02),
            ..options
        },
        ModelKind::Cnn => TrainOptions {
            frame_width: Some(6),
            ..options
        },
        ModelKind::Sshmm => TrainOptions {
            steps: None,
            batch: None,
            ..options
        },
    }
}

pub fn try_train(homes: &[Table], options: &TrainOptions) -> Result<Trained> {
    train(homes, options, &mut |_| ControlFlow::Continue(()))
}

#[track_caller]
pub fn train_model(home: &Table, options: &TrainOptions) -> Model {
    try_train(std::slice::from_ref(home), options)
        .unwrap()
        .model
}

/// One model of each kind, then the neural kinds with look-ahead.
pub static MODELS: LazyLock<Vec<Model>> = LazyLock::new(|| {
    use ModelKind::{Cnn, Sshmm, Wattnet, Wavenilm};
    let kinds = [
        (Wattnet, 0),
        (Wavenilm, 0),
        (Cnn, 0),
        (Sshmm, 0),
        (Wattnet, 30),
        (Wavenilm, 5),
        (Cnn, 2),
    ];
    let home = build_home(1, 3_000);
    let model = |(kind, lookahead_minutes): (ModelKind, Time)| {
        train_model(
            &home,
            &TrainOptions {
                lookahead: Some(lookahead_minutes * MINUTE),
                ..build_tiny_options(kind, if kind == Cnn { 3 } else { 20 })
            },
        )
    };
    kinds.map(model).into()
});

#[track_caller]
pub fn split_table(model: &Model, table: &Table) -> Table {
    model.split(table, &SplitOptions::default()).unwrap()
}

pub fn run_on_threads<T: Send>(count: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new()
        .num_threads(count)
        .build()
        .unwrap()
        .install(work)
}

#[track_caller]
pub fn assert_close(actual: &Table, expected: &Table, tolerance: f32, case: &str) {
    assert!(
        actual.times() == expected.times() && actual.names().eq(expected.names()),
        "{case}: other rows or columns"
    );
    for (actual, expected) in actual.columns().iter().zip(expected.columns()) {
        for (row, (a, b)) in actual.values.iter().zip(&expected.values).enumerate() {
            assert!(
                (a - b).abs() <= tolerance,
                "{case}: {} is {a} and {b} in row {row}",
                actual.name
            );
        }
    }
}

/// Asserts an input error whose message contains `cause` and a hint.
#[track_caller]
pub fn assert_rejected<T>(outcome: Result<T>, cause: &str) {
    let Err(error) = outcome else {
        panic!("not rejected: {cause}")
    };
    let message = error.to_string();
    assert!(
        error.kind() == ErrorKind::Input && message.contains(cause) && message.contains("help: "),
        "{message}"
    );
}
