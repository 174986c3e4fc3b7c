//! Finds a constant clock offset: each of a plug's edges votes for the lags at which the mains has a matching edge.

use super::edges::{Edge, select_edges};
use crate::{Period, SECOND, Time};

/// The largest difference between two time zones.
const MAX_OFFSET: Time = 26 * 3_600 * SECOND;
/// Bounds the histogram at periods under half a second.
const MAX_LAG_ROWS: usize = 200_000;
/// The number of plug edges that vote, sampled evenly.
const MAX_VOTING_EDGES: usize = 2_000;
/// The fraction of the voting edges that the offset must explain.
const MIN_MATCH_FRACTION: f64 = 0.1;
/// A periodic load matches at several lags. The shortest with this fraction of the most votes is taken.
const TIE_FRACTION: f64 = 0.9;
/// The chance level of votes is measured over this many lags on each side of the best one.
const BACKGROUND_RADIUS: usize = 30;
/// The offset must have this many times the votes of lag 0, both counted above the chance level.
const MIN_VOTE_RATIO: f64 = 5.0;

/// Returns the plug's clock minus the mains' clock, if a non-zero offset clearly aligns their edges.
pub fn find_clock_offset(
    period: Period,
    plug_edges: &[Edge],
    mains_edges: &[Edge],
) -> Option<Time> {
    let max_lag = period.count_in(MAX_OFFSET).clamp(1, MAX_LAG_ROWS);
    let voting_edges = plug_edges
        .iter()
        .step_by(plug_edges.len().div_ceil(MAX_VOTING_EDGES).max(1));
    // Lag 0 is at `zero_index`, and an empty bin pads each end.
    let (zero_index, radius) = (max_lag + 1, max_lag as f64 + 0.49);
    let mut votes = vec![0.0_f64; 2 * zero_index + 1];
    for edge in voting_edges.clone() {
        for mains_edge in select_edges(mains_edges, edge.position - radius..edge.position + radius)
        {
            if mains_edge.has_size(edge.size) {
                let index =
                    (zero_index as f64 + edge.position - mains_edge.position).round() as usize;
                votes[index.clamp(1, 2 * zero_index - 1)] += 1.0;
            }
        }
    }
    // Unsynchronised meters spread the votes over adjacent lags, so lags are compared in windows of three.
    let count_window_votes = |index: usize| votes[index - 1] + votes[index] + votes[index + 1];
    let indices = 1..2 * zero_index;
    let max_votes = indices.clone().map(count_window_votes).fold(0.0, f64::max);
    let centre = indices
        .filter(|index| count_window_votes(*index) >= TIE_FRACTION * max_votes)
        .min_by_key(|index| index.abs_diff(zero_index))?;
    let best_index = (centre - 1..=centre + 1).max_by(|a, b| votes[*a].total_cmp(&votes[*b]))?;

    // Daily habits raise the votes over a broad range of lags, whereas an offset gives a narrow peak.
    let background = &votes[best_index.saturating_sub(BACKGROUND_RADIUS)
        ..votes.len().min(best_index + BACKGROUND_RADIUS + 1)];
    let chance_votes =
        (background.iter().sum::<f64>() - max_votes).max(0.0) / (background.len() - 3) as f64;
    let excess_votes = max_votes - 3.0 * chance_votes;
    // Six standard deviations of a Poisson count, and a floor for counts near zero.
    let is_significant = excess_votes >= 6.0 * (3.0 * chance_votes).sqrt() + 6.0;
    let explains_edges = excess_votes >= MIN_MATCH_FRACTION * voting_edges.count() as f64;
    let beats_zero_lag =
        votes[best_index] - chance_votes >= MIN_VOTE_RATIO * (votes[zero_index] - chance_votes);
    (best_index != zero_index && is_significant && explains_edges && beats_zero_lag)
        .then(|| (best_index as Time - zero_index as Time).saturating_mul(period.micros()))
}

/// Returns, for each of `times`, the value stamped `offset` later, or NaN if there is no such row.
pub fn shift_readings(times: &[Time], values: &[f32], offset: Time) -> Vec<f32> {
    let mut source_row = 0;
    let get_shifted_value = |time: &Time| {
        let source_time = time.saturating_add(offset);
        while times
            .get(source_row)
            .is_some_and(|time| *time < source_time)
        {
            source_row += 1;
        }
        if times.get(source_row) == Some(&source_time) {
            values[source_row]
        } else {
            f32::NAN
        }
    };
    times.iter().map(get_shifted_value).collect()
}
