//! Tests of the parts of training that the public API does not expose.

mod augmentation;
mod ensemble;
mod skipped_steps;

use wattsplit_signal::{Column, Period, Table};

use crate::TrainOptions;
use crate::architectures::ModelFamily;
use crate::setup::{InitialNetwork, PreparedData, initialise_network, prepare_dataset};

const BASE_LOAD: f32 = 100.0;
const UNMETERED_LOAD: f32 = 3_000.0;
/// The pump's reactive power over its active power. The heater has none.
const PUMP_VARS_PER_WATT: f32 = 0.5;

/// Returns a noise-free home with a heater, a pump, a base load and one unmetered load.
fn build_home(row_count: usize) -> Table {
    let mut random = fastrand::Rng::with_seed(1);
    let [heater, pump, unmetered] = [2_000.0, 700.0, UNMETERED_LOAD].map(|watts| {
        let switch_load = |is_on: &mut bool, _| {
            *is_on ^= random.f32() < if *is_on { 0.1 } else { 0.03 };
            Some(watts * f32::from(*is_on))
        };
        (0..row_count)
            .scan(false, switch_load)
            .collect::<Vec<f32>>()
    });
    let columns = vec![
        Column::new(
            "mains.p",
            (0..row_count)
                .map(|row| BASE_LOAD + heater[row] + pump[row] + unmetered[row])
                .collect(),
        ),
        Column::new(
            "mains.q",
            pump.iter()
                .map(|watts| PUMP_VARS_PER_WATT * watts)
                .collect(),
        ),
        Column::new("heater", heater),
        Column::new("pump", pump),
    ];
    let times = (0..row_count as i64)
        .map(|row| row * Period::MINUTE.micros())
        .collect();
    Table::new(Period::MINUTE, times, columns).unwrap()
}

fn prepare_run(row_count: usize, options: &TrainOptions) -> (PreparedData, InitialNetwork) {
    let family = ModelFamily::from_kind(options.model);
    let ModelFamily::Network(architecture) = family else {
        panic!("{} is not a network", options.model)
    };
    let prepared = prepare_dataset(family, &[build_home(row_count)], options).unwrap();
    let network =
        initialise_network(architecture, &prepared.card, options, &prepared.data).unwrap();
    (prepared, network)
}

fn build_options(steps: u64) -> TrainOptions {
    TrainOptions {
        steps: Some(steps),
        batch: Some(1),
        widths: vec![8],
        depth: Some(2),
        ..Default::default()
    }
}
