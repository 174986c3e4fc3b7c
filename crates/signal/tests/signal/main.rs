//! Names, times, the grid and the scores, against plain references and their own properties.

mod names;
mod plausibility;
mod plugs;
mod resampling;
mod scores;
mod tables;
mod times;

use proptest::test_runner::{Config, RngSeed};
use wattsplit_signal::{Column, Period, SECOND, Table, Time};

/// 2024-03-01T00:00:00Z.
const START: Time = 1_709_251_200 * SECOND;
const MINUTE: Time = 60 * SECOND;
const NAN: f32 = f32::NAN;

fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A row a minute from `START`.
fn minutes(columns: &[(&str, &[f32])]) -> Table {
    let times = (0..columns[0].1.len() as Time)
        .map(|row| START + row * MINUTE)
        .collect();
    let columns = columns
        .iter()
        .map(|(name, values)| Column::new(*name, values.to_vec()))
        .collect();
    Table::new(Period::MINUTE, times, columns).unwrap()
}

fn mains(period: Option<Period>, readings: &[(Time, f32)]) -> Table {
    let (times, values) = readings.iter().copied().unzip();
    Table::from_readings(period, times, vec![Column::new("mains.p", values)]).unwrap()
}

fn rows(table: &Table) -> Vec<(Time, f32)> {
    table
        .times()
        .iter()
        .copied()
        .zip(table.columns()[0].values.iter().copied())
        .collect()
}
