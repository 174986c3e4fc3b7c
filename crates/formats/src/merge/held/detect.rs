//! Distinguishes a series that is written only on change from a sampled series with gaps.
//!
//! Silences alone are no evidence. A sampled series repeats a value whenever the load is steady,
//! and has gaps after any value. An on-change series never repeats a value, and is silent while the
//! load is steady.

use std::collections::HashMap;

use wattsplit_signal::{Result, Time};

use super::BufferSet;
use super::duration::{get_quantile, get_standby_level};
use crate::merge::SeriesInfo;
use crate::merge::group::MergedSeriesGroup;
use crate::parse::store::{SortedBatches, StoredBatch};

/// The maximum number of readings examined in one file, and in all files of a series.
const MAX_FILE_READINGS: usize = 50_000;
const MAX_SERIES_READINGS: usize = 200_000;
/// The number of readings after which a clearly sampled file is no longer examined.
const EARLY_TEST_READINGS: usize = 2_000;

/// Whether more than 10 % of the cells of buffer `buffer_index` are empty.
pub fn is_sparse(group: &MergedSeriesGroup, buffer_index: usize) -> bool {
    10 * group.measured_counts[buffer_index] < 9 * group.row_count
}

/// Whether regular rows cover 95 % of the time range of `buffer_sets`. Uses only batch metadata.
fn is_gapless(buffer_sets: &[BufferSet], groups: &[MergedSeriesGroup]) -> bool {
    let mut covered = 0.0;
    let mut start = Time::MAX;
    let mut end = Time::MIN;
    for buffer_set in buffer_sets {
        let group = &groups[buffer_set.group_index];
        let measured_fraction =
            group.measured_counts[buffer_set.buffer_indices[0]] as f64 / group.row_count as f64;
        for batch in group.batches.iter().chain(&group.out_of_range) {
            // The single step of two rows is always regular.
            let step = batch.step.filter(|_| batch.row_count >= 10).unwrap_or(0);
            covered += measured_fraction * batch.row_count as f64 * step as f64;
            start = start.min(batch.first);
            end = end.max(batch.last);
        }
    }
    covered >= 0.95 * end.saturating_sub(start) as f64
}

/// Returns the elements of `buffer_sets` that are written on change. All elements hold the same
/// series, from different files.
pub fn select_on_change(
    buffer_sets: Vec<BufferSet>,
    infos: &[SeriesInfo],
    groups: &[MergedSeriesGroup],
) -> Result<Vec<BufferSet>> {
    let mut candidates = Vec::new();
    let mut pooled = Readings::default();
    let mut standby_level = 0.0_f32;
    if is_gapless(&buffer_sets, groups) {
        return Ok(candidates);
    }
    for buffer_set in buffer_sets {
        let group = &groups[buffer_set.group_index];
        let get_info = |buffer_index: &usize| &infos[group.info_indices[*buffer_index]];
        let mut summed_buffers = buffer_set.buffer_indices.clone();
        summed_buffers.retain(|index| get_info(index).series.is_power());
        let readings = match summed_buffers[..] {
            [] => Readings::load_buffer(group.list_all_batches(), buffer_set.buffer_indices[0])?,
            [buffer_index] => Readings::load_buffer(group.list_all_batches(), buffer_index)?,
            _ => Readings::load_sum(group.list_all_batches(), &summed_buffers)?,
        };
        if !readings.is_clearly_sampled() {
            let info = get_info(
                summed_buffers
                    .first()
                    .unwrap_or(&buffer_set.buffer_indices[0]),
            );
            standby_level = standby_level.max(get_standby_level(info));
            pooled.0.extend(
                readings
                    .0
                    .into_iter()
                    .take(MAX_SERIES_READINGS - pooled.0.len()),
            );
            candidates.push(buffer_set);
        }
    }
    pooled.0.sort_by_key(|(time, _)| *time);
    pooled.0.dedup_by_key(|(time, _)| *time);
    Ok(if pooled.is_on_change(standby_level) {
        candidates
    } else {
        Vec::new()
    })
}

/// The first measured values of a series, in time order.
#[derive(Default)]
pub struct Readings(Vec<(Time, f32)>);

/// A value, and the duration until the next reading.
struct Step {
    value: f32,
    duration: Time,
    is_repeated: bool,
}

impl Readings {
    pub fn load_buffer(batches: Vec<StoredBatch>, buffer_index: usize) -> Result<Self> {
        Self::load_sum(
            batches
                .into_iter()
                .map(|batch| batch.select_buffer(buffer_index))
                .collect(),
            &[0],
        )
    }

    fn load_sum(batches: Vec<StoredBatch>, buffer_indices: &[usize]) -> Result<Self> {
        let mut sorted_batches = SortedBatches::new(batches);
        let mut readings = Self::default();
        while let Some(batch) = sorted_batches.next()? {
            for (row, time) in batch.times.iter().enumerate() {
                let sum: f32 = buffer_indices
                    .iter()
                    .map(|index| batch.buffers[*index][row])
                    .sum();
                if sum.is_nan() {
                    continue;
                }
                readings.0.push((*time, sum));
                match readings.0.len() {
                    MAX_FILE_READINGS => return Ok(readings),
                    EARLY_TEST_READINGS if readings.is_clearly_sampled() => return Ok(readings),
                    _ => {}
                }
            }
        }
        Ok(readings)
    }

    fn list_steps(&self) -> Vec<Step> {
        let to_step = |pair: &[(Time, f32)]| Step {
            value: pair[0].1,
            duration: pair[1].0 - pair[0].0,
            is_repeated: pair[0].1 == pair[1].1,
        };
        self.0.windows(2).map(to_step).collect()
    }

    /// Whether many values are repeated about as soon as other values are changed.
    pub fn is_clearly_sampled(&self) -> bool {
        let steps = self.list_steps();
        let changes = steps.iter().filter(|step| !step.is_repeated);
        let change_duration = get_quantile(changes.map(|step| step.duration).collect(), 0.25);
        let is_early_repeat = |step: &&Step| {
            step.is_repeated && change_duration.is_none_or(|duration| !is_silence(step, duration))
        };
        let repeat_count = steps.iter().filter(is_early_repeat).count();
        repeat_count >= 10 && 4 * repeat_count > steps.len()
    }

    fn is_on_change(&self, standby_level: f32) -> bool {
        let steps = self.list_steps();
        let collect_durations = |keep: &dyn Fn(&Step) -> bool| -> Vec<Time> {
            steps
                .iter()
                .filter(|step| keep(step))
                .map(|step| step.duration)
                .collect()
        };
        let is_standby = |step: &Step| step.value.abs() <= standby_level;
        let Some(short_duration) = get_quantile(collect_durations(&|_| true), 0.25) else {
            return false;
        };
        let running_duration = get_quantile(collect_durations(&|step| !is_standby(step)), 0.5);
        let base_duration =
            running_duration.map_or(short_duration, |duration| duration.min(short_duration));
        // A repeat after a silence is a logger's heartbeat.
        let (silences, prompt): (Vec<&Step>, Vec<&Step>) = steps
            .iter()
            .partition(|step| is_silence(step, base_duration));
        let repeats: Vec<&Step> = prompt
            .iter()
            .copied()
            .filter(|step| step.is_repeated)
            .collect();
        if self.has_returns_without_repeats(&steps, repeats.len()) {
            return true;
        }
        let sum_durations = |steps: &[&Step]| steps.iter().map(|step| step.duration).sum::<Time>();
        let silent_duration = sum_durations(&silences);
        if 20 * repeats.len() > steps.len() || 3 * silent_duration < sum_durations(&prompt) {
            return false;
        }
        // Most of the silent time follows one exact value.
        let mut silences_by_value = HashMap::<u32, Vec<&Step>>::new();
        silences.iter().for_each(|step| {
            silences_by_value
                .entry(step.value.to_bits())
                .or_default()
                .push(step)
        });
        let is_silent_at_one_value = silences_by_value.values().any(|buffer_set| {
            buffer_set.len() >= if is_standby(buffer_set[0]) { 2 } else { 4 }
                && 2 * sum_durations(buffer_set) > silent_duration
                && 4 * repeats
                    .iter()
                    .filter(|step| step.value == buffer_set[0].value)
                    .count()
                    < buffer_set.len()
        });
        // Or most of the silent time follows a noisy standby value, which a sampled series would
        // keep reporting.
        let standby_silences: Vec<&Step> = silences
            .iter()
            .copied()
            .filter(|step| is_standby(step))
            .collect();
        let standby_count = steps.iter().filter(|step| is_standby(step)).count();
        let running_count = steps.len() - standby_count;
        let running_silence_count = silences.len() - standby_silences.len();
        let is_silent_in_standby = standby_silences.len() >= 2
            && running_count >= 3
            && 3 * standby_silences.len() >= standby_count
            && standby_silences.len() * running_count >= 3 * running_silence_count * standby_count
            && 2 * sum_durations(&standby_silences) > silent_duration;
        is_silent_at_one_value || is_silent_in_standby
    }

    /// Whether irregular rows often return to the value before the last, but rarely repeat the
    /// last. A sampled series has at least as many repeats as returns.
    fn has_returns_without_repeats(&self, steps: &[Step], repeat_count: usize) -> bool {
        let return_count = self
            .0
            .windows(3)
            .filter(|rows| rows[0].1 == rows[2].1 && rows[0].1 != rows[1].1)
            .count();
        let median =
            get_quantile(steps.iter().map(|step| step.duration).collect(), 0.5).unwrap_or(0);
        let irregular_count = steps
            .iter()
            .filter(|step| 4 * (step.duration - median).abs() > median)
            .count();
        return_count >= 8 + 10 * repeat_count && irregular_count >= (return_count / 10).max(4)
    }
}

fn is_silence(step: &Step, base_duration: Time) -> bool {
    2 * step.duration > 5 * base_duration
}
