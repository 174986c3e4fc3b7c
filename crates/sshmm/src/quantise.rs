//! Quantisation of load powers to states, and of mains readings to bins.

use serde::{Deserialize, Serialize};

const MAX_STATES: usize = 4;
const HISTOGRAM_BIN_COUNT: usize = 48;
/// An additional state multiplies the super-states, so it must reduce the quantisation error by
/// this fraction of the load's energy.
const MIN_GAIN_FRACTION: f64 = 0.01;

/// Bins of equal width in the square root of the value, which resolve small loads finely in any
/// unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SqrtBins {
    low: f32,
    high: f32,
    pub bin_count: usize,
}

impl SqrtBins {
    /// Spans the non-empty `sorted`, excluding 0.01 % of outliers at each end.
    pub fn from_sorted(sorted: &[f32], bin_count: usize) -> Self {
        let outlier_count = sorted.len() / 10_000;
        Self {
            low: signed_sqrt(sorted[outlier_count]),
            high: signed_sqrt(sorted[sorted.len() - 1 - outlier_count]),
            bin_count,
        }
    }

    /// Returns the bin index of `value`. Out-of-range values map to the outermost bins.
    pub fn find_bin(&self, value: f32) -> usize {
        let position =
            (signed_sqrt(value) - self.low) / (self.high - self.low) * self.bin_count as f32;
        (position as usize).min(self.bin_count - 1)
    }
}

fn signed_sqrt(value: f32) -> f32 {
    value.abs().sqrt().copysign(value)
}

pub(crate) fn collect_sorted_finite(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f32::total_cmp);
    values
}

/// Returns the power of each state of a load: the histogram's mode, then the local maxima that most
/// reduce the quantisation error.
pub(crate) fn find_state_powers(sorted: &[f32]) -> Vec<f32> {
    let bins = SqrtBins::from_sorted(sorted, HISTOGRAM_BIN_COUNT);
    let histogram: Vec<&[f32]> = sorted
        .chunk_by(|a, b| bins.find_bin(*a) == bins.find_bin(*b))
        .collect();
    let median = |bin_values: &[f32]| bin_values[bin_values.len() / 2];
    let dominates = |bin_values: &[f32], other: &[f32]| {
        bin_values.len() >= other.len()
            || bins
                .find_bin(bin_values[0])
                .abs_diff(bins.find_bin(other[0]))
                > 1
    };
    let candidates: Vec<f32> = (0..histogram.len())
        .filter(|index| {
            histogram[index.saturating_sub(1)..histogram.len().min(index + 2)]
                .iter()
                .all(|neighbour| dominates(histogram[*index], neighbour))
        })
        .map(|index| median(histogram[index]))
        .collect();
    let compute_error = |state_powers: &[f32]| -> f64 {
        let absolute_error = |power: f32| {
            f64::from(
                (power - state_powers[usize::from(find_nearest_state(state_powers, power))]).abs(),
            )
        };
        histogram
            .iter()
            .map(|bin_values| absolute_error(median(bin_values)) * bin_values.len() as f64)
            .sum()
    };
    let min_gain = MIN_GAIN_FRACTION * compute_error(&[0.0]);
    let mut selected: Vec<f32> = histogram
        .iter()
        .max_by_key(|bin_values| bin_values.len())
        .map(|bin_values| median(bin_values))
        .into_iter()
        .collect();
    while selected.len() < MAX_STATES {
        let evaluate_candidate =
            |peak: &f32| (compute_error(&[&selected[..], &[*peak]].concat()), *peak);
        match candidates
            .iter()
            .map(evaluate_candidate)
            .min_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((remaining_error, peak))
                if compute_error(&selected) - remaining_error > min_gain =>
            {
                selected.push(peak)
            }
            _ => break,
        }
    }
    selected
}

/// Returns the index of the entry in `state_powers` closest to `power`.
pub(crate) fn find_nearest_state(state_powers: &[f32], power: f32) -> u8 {
    let distance = |state: &usize| (state_powers[*state] - power).abs();
    (0..state_powers.len())
        .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        .unwrap_or(0) as u8
}
