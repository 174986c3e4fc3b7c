//! The chart data that the page embeds as JSON. Timestamps and durations are in milliseconds.

use std::ops::Range;

use serde::Serialize;
use wattsplit_signal::{Quantity, Table, Time};

use crate::encoding::EncodedSeries;
use crate::format::Units;
use crate::loads::Load;
use crate::runs::Run;
use crate::usage::{Usage, UsageBucket};

/// The maximum number of runs listed per appliance. The latest are kept.
const MAX_LISTED_RUNS: usize = 20_000;

/// `(start, duration, peak, energy, cost)`. A tuple keeps the JSON small.
type RunRecord = (f64, f64, f32, f32, f32);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartData {
    units: Units,
    loads: Vec<LegendEntry>,
    utc_offsets: Vec<[f64; 2]>,
    days: Vec<Bar>,
    hours: Vec<Bar>,
    runs: Vec<Vec<RunRecord>>,
    estimate: EncodedSeries,
    /// The index in `loads` of each series in `truth`.
    compared_load_indices: Vec<usize>,
    truth: Option<EncodedSeries>,
}

#[derive(Serialize)]
struct LegendEntry {
    name: String,
    colour: String,
}

/// Each load's energy and cost in one day or hour.
#[derive(Serialize)]
struct Bar {
    /// The number of days since the epoch, or the hour of the day.
    index: i64,
    energy: Vec<f32>,
    cost: Vec<f32>,
}

/// Returns a CSS colour. The first eight are distinguishable with common colour-vision
/// deficiencies, on light and dark backgrounds.
pub fn get_load_colour(load: &Load, index: usize) -> String {
    let palette = [
        "#3b82c4", "#ee8a2e", "#2fa37c", "#d4527c", "#8c6fd0", "#d9b526", "#4cbfd9", "#a5673f",
    ];
    match palette.get(index) {
        _ if load.is_other() => "#a3abb5".to_owned(),
        Some(colour) => (*colour).to_owned(),
        None => format!("hsl({} 55% {}%)", index * 137 % 360, [76, 34][index % 2]),
    }
}

fn to_milliseconds(microseconds: Time) -> f64 {
    microseconds as f64 / 1e3
}

/// Rounds to four significant digits, which suffice for a chart and halve the JSON's size.
fn round_significant(value: f64) -> f32 {
    let scale = 10f64.powf(3.0 - value.abs().log10().floor());
    if value.is_normal() {
        ((value * scale).round() / scale) as f32
    } else {
        0.0
    }
}

/// Returns the rows of `truth` that overlap the time range of `estimate`.
fn find_overlapping_rows(truth: &Table, estimate: &Table) -> Range<usize> {
    let start = truth.period().floor(estimate.times()[0]);
    let end = estimate.times()[estimate.len() - 1] + estimate.period().micros();
    let find_row = |limit: Time| {
        truth
            .times()
            .partition_point(|timestamp| *timestamp < limit)
    };
    find_row(start)..find_row(end)
}

impl ChartData {
    pub fn new(
        estimate: &Table,
        truth: Option<&Table>,
        loads: &[Load],
        usage: &Usage,
        runs: &[Vec<Run>],
        units: &Units,
    ) -> Self {
        let build_bar = |index: i64, bucket: &UsageBucket, day_count: f64| Bar {
            index,
            energy: bucket
                .loads
                .iter()
                .map(|load| round_significant(load.energy * units.energy_factor / day_count))
                .collect(),
            cost: bucket
                .loads
                .iter()
                .map(|load| round_significant(load.cost / day_count))
                .collect(),
        };
        let to_record = |run: &Run| {
            let Run {
                time_range,
                peak,
                amount,
            } = run;
            let energy = round_significant(amount.energy * units.energy_factor);
            let cost = round_significant(amount.cost);
            (
                to_milliseconds(time_range.start),
                to_milliseconds(time_range.end - time_range.start),
                round_significant(f64::from(*peak)),
                energy,
                cost,
            )
        };
        let resolution = if loads[0].name.quantity() == Some(Quantity::I) {
            0.005
        } else {
            1.0
        };
        let series: Vec<&[f32]> = loads.iter().map(|load| &*load.values).collect();
        let appliances = loads
            .iter()
            .enumerate()
            .filter(|(_, load)| !load.is_other());
        let (compared_load_indices, measured): (Vec<usize>, Vec<&[f32]>) = appliances
            .filter_map(|(index, load)| Some((index, truth?.column(&load.name)?)))
            .unzip();
        let to_legend_entry = |(index, load): (usize, &Load)| LegendEntry {
            name: load.name.subject().to_owned(),
            colour: get_load_colour(load, index),
        };
        Self {
            units: units.clone(),
            loads: loads.iter().enumerate().map(to_legend_entry).collect(),
            utc_offsets: usage
                .utc_offsets
                .iter()
                .map(|(timestamp, offset)| [to_milliseconds(*timestamp), to_milliseconds(*offset)])
                .collect(),
            days: usage
                .days
                .iter()
                .map(|(day, bucket)| build_bar(*day, bucket, 1.0))
                .collect(),
            // An hour of the day with n measured hours occurred on n days.
            hours: (0..)
                .zip(&usage.hours)
                .map(|(hour, bucket)| build_bar(hour, bucket, bucket.measured_hours))
                .collect(),
            runs: runs
                .iter()
                .map(|runs| {
                    runs.iter()
                        .rev()
                        .take(MAX_LISTED_RUNS)
                        .map(to_record)
                        .collect()
                })
                .collect(),
            estimate: EncodedSeries::new(estimate, 0..estimate.len(), &series, resolution),
            compared_load_indices,
            truth: truth.map(|truth| {
                EncodedSeries::new(
                    truth,
                    find_overlapping_rows(truth, estimate),
                    &measured,
                    resolution,
                )
            }),
        }
    }
}
