//! Finds the long runs of zeros that a plug wrote while offline.
//!
//! An appliance that is switched off also reads 0, so a run counts only if the appliance's usual cycle
//! appears in the unmetered part of the mains, at close to its usual rate.

use std::ops::Range;

use super::Plug;
use super::edges::{Edge, find_edges, select_edges};
use crate::{SECOND, Table, Time};

/// The shortest run of zeros that is examined.
const MIN_RUN_DURATION: Time = 24 * 3_600 * SECOND;
/// The fewest cycles that define a [`Signature`].
const MIN_CYCLE_COUNT: usize = 10;
/// The fraction of the appliance's usual cycles that the mains must show during the run.
const MIN_RATE_FRACTION: f64 = 0.6;
/// An appliance is always active (it cycles, or draws standby power) if, outside the examined runs, at
/// most [`MAX_IDLE_FRACTION`] of its rows are in runs of zeros of this duration.
const IDLE_DURATION: Time = 4 * 3_600 * SECOND;
const MAX_IDLE_FRACTION: f64 = 0.02;
/// Any other appliance is examined only if at most this fraction of its rows are in the examined runs.
const MAX_ZERO_RUN_FRACTION: f64 = 0.25;

/// The evidence that a run of zeros needs to count as offline.
struct Thresholds {
    /// The factor by which the appliance must multiply the rate of matching cycles in the mains.
    min_rate_ratio: f64,
    /// The Poisson log-likelihood ratio of "running" to "off".
    min_log_likelihood_ratio: f64,
}

/// A day of zeros is itself unusual for an appliance that is always active.
const ALWAYS_ACTIVE: Thresholds = Thresholds {
    min_rate_ratio: 1.5,
    min_log_likelihood_ratio: 5.0,
};
/// Other appliances are often unused for days, while similar unmetered loads come and go.
const INTERMITTENT: Thresholds = Thresholds {
    min_rate_ratio: 4.0,
    min_log_likelihood_ratio: 15.0,
};

/// An appliance's typical cycle: a rising edge and a later falling edge.
struct Signature {
    rise: f32,
    fall: f32,
    /// The time between the edges, in periods.
    durations: Range<f64>,
}

impl Signature {
    fn from_edges(edges: &[Edge]) -> Option<Self> {
        let cycles: Vec<&[Edge]> = edges
            .windows(2)
            .filter(|pair| pair[0].size > 0.0 && pair[1].size < 0.0)
            .collect();
        if cycles.len() < MIN_CYCLE_COUNT {
            return None;
        }
        let compute_quartiles = |get_value: fn(&[Edge]) -> f64| {
            let mut values: Vec<f64> = cycles.iter().map(|cycle| get_value(cycle)).collect();
            values.sort_unstable_by(f64::total_cmp);
            [1, 2, 3].map(|quartile| values[values.len() * quartile / 4])
        };
        let [short, _, long] = compute_quartiles(|cycle| cycle[1].position - cycle[0].position);
        Some(Self {
            rise: compute_quartiles(|cycle| cycle[0].size.into())[1] as f32,
            fall: compute_quartiles(|cycle| cycle[1].size.into())[1] as f32,
            durations: 0.8 * short..1.2 * long + 1.0,
        })
    }

    /// Returns the first row of each matching cycle in `values`, in order.
    fn find_cycles(&self, table: &Table, values: &[f32]) -> Vec<usize> {
        let edges = find_edges(table, values, 0.5 * self.rise.min(-self.fall));
        let falls: Vec<Edge> = edges
            .iter()
            .copied()
            .filter(|edge| edge.has_size(self.fall))
            .collect();
        let starts_cycle = |edge: &&Edge| {
            let Range { start, end } = self.durations;
            edge.has_size(self.rise)
                && !select_edges(&falls, edge.position + start..edge.position + end).is_empty()
        };
        edges
            .iter()
            .filter(starts_cycle)
            .map(|edge| edge.row)
            .collect()
    }
}

/// Returns the intervals in which `plug` was offline. `unmetered` is the mains less all sound plugs.
pub fn find_offline_intervals(table: &Table, plug: &Plug, unmetered: &[f32]) -> Vec<Range<Time>> {
    let zero_runs = find_zero_runs(table, &plug.values, MIN_RUN_DURATION);
    let Some(signature) = Signature::from_edges(&plug.edges).filter(|_| !zero_runs.is_empty())
    else {
        return Vec::new();
    };
    let is_measured = |row: &usize| plug.values[*row].is_finite() && unmetered[*row].is_finite();
    let mut is_online: Vec<bool> = (0..table.len()).map(|row| is_measured(&row)).collect();
    let measured_row_count = is_online.iter().filter(|is_online| **is_online).count() as f64;
    zero_runs
        .iter()
        .for_each(|run| is_online[run.clone()].fill(false));
    let online_row_count = is_online.iter().filter(|is_online| **is_online).count() as f64;
    let idle_rows = find_zero_runs(table, &plug.values, IDLE_DURATION)
        .into_iter()
        .flatten();
    let idle_row_count = idle_rows.filter(|row| is_online[*row]).count() as f64;
    let thresholds = if idle_row_count <= MAX_IDLE_FRACTION * online_row_count {
        ALWAYS_ACTIVE
    } else if online_row_count >= (1.0 - MAX_ZERO_RUN_FRACTION) * measured_row_count {
        INTERMITTENT
    } else {
        return Vec::new();
    };

    let with_appliance: Vec<f32> = unmetered
        .iter()
        .zip(&plug.values)
        .map(|(rest, plug)| rest + plug)
        .collect();
    let unmetered_cycles = signature.find_cycles(table, unmetered);
    // In cycles per row. One is added so that neither rate is zero.
    let compute_online_rate = |cycles: &[usize]| {
        (cycles.iter().filter(|row| is_online[**row]).count() + 1) as f64 / online_row_count
    };
    let off_rate = compute_online_rate(&unmetered_cycles);
    let running_rate = compute_online_rate(&signature.find_cycles(table, &with_appliance));
    let is_offline = |run: &Range<usize>| {
        let row_count = run.clone().filter(is_measured).count() as f64;
        let count_cycles_before = |end: usize| unmetered_cycles.partition_point(|row| *row < end);
        let cycle_count = (count_cycles_before(run.end) - count_cycles_before(run.start)) as f64;
        let expected_extra_count = (running_rate - off_rate) * row_count;
        running_rate >= thresholds.min_rate_ratio * off_rate
            && cycle_count - off_rate * row_count >= MIN_RATE_FRACTION * expected_extra_count
            && cycle_count * (running_rate / off_rate).ln() - expected_extra_count
                >= thresholds.min_log_likelihood_ratio
    };
    let (times, period) = (table.times(), table.period().micros());
    zero_runs
        .into_iter()
        .filter(is_offline)
        .map(|run| times[run.start]..times[run.end - 1].saturating_add(period))
        .collect()
}

/// Returns the row ranges that hold zeros for `min_duration` or more, and no other measured value.
fn find_zero_runs(table: &Table, values: &[f32], min_duration: Time) -> Vec<Range<usize>> {
    let min_zero_count = table.period().count_in(min_duration).max(1);
    let (mut runs, mut run, mut zero_count) = (Vec::new(), 0..0, 0);
    // The appended reading ends the last run.
    for (row, value) in values.iter().chain(&[1.0]).enumerate() {
        if *value == 0.0 {
            run = if zero_count == 0 { row } else { run.start }..row + 1;
            zero_count += 1;
        } else if !value.is_nan() {
            if zero_count >= min_zero_count {
                runs.push(run.clone());
            }
            zero_count = 0;
        }
    }
    runs
}

/// Returns `values` with NaN at each of `times` that is within one of `intervals`.
pub fn mask_intervals(times: &[Time], values: &[f32], intervals: &[Range<Time>]) -> Vec<f32> {
    let mut masked = values.to_vec();
    for interval in intervals {
        let [start, end] =
            [interval.start, interval.end].map(|limit| times.partition_point(|time| *time < limit));
        masked[start..end.max(start)].fill(f32::NAN);
    }
    masked
}
