//! Merges the series groups of different files that continue the same series.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use wattsplit_signal::{Name, Period, Result, SECOND, Time, find_default_spacing, usual_spacing};

use super::SeriesInfo;
use super::held::duration::{HoldLimits, HoldSummary};
use super::period::{Resolution, is_coarse, round_up_interval};
use super::spans::Spans;
use crate::Kind;
use crate::describe::Format;
use crate::parse::store::{SortedBatches, StoredBatch};
use crate::parse::{SeriesGroup, Source};

/// The spacing of a file with fewer rows is unreliable.
const MIN_ROWS_FOR_SPACING: usize = 10;

#[derive(Clone)]
pub struct MergedSeriesGroup {
    /// The index of each series' [`SeriesInfo`].
    pub info_indices: Vec<usize>,
    /// The slot of each series, or `None` if no column uses the series.
    pub slots: Vec<Option<usize>>,
    pub batches: Vec<StoredBatch>,
    pub kind: Kind,
    /// The factor to the table's unit, or for energy to that unit times hours. Samples are already
    /// scaled.
    pub scale: f64,
    pub is_end_aligned: bool,
    /// Whether the rows may start with Home Assistant's hourly means.
    pub is_history: bool,
    /// The time until which the last value holds.
    pub end: Time,
    /// An identifier shared by all groups that were projected from the same rows.
    pub table: usize,
    /// The typical step between samples, or between the changes of a held value.
    pub spacing: Option<Time>,
    pub resolutions: Vec<Resolution>,
    /// See the fields of [`SeriesGroup`].
    pub row_count: usize,
    pub measured_counts: Vec<usize>,
    pub out_of_range: Vec<StoredBatch>,
    /// The indices of the sample buffers that are written on change. A separate held group reads
    /// each one.
    pub held_buffer_indices: Vec<usize>,
    /// Whether this is a held group that was derived from such a sample buffer.
    pub is_inferred: bool,
    /// Whether an empty cell means that a held value is unchanged.
    pub skips_blanks: bool,
    pub hold_limits: HoldLimits,
    pub hold_summary: HoldSummary,
    is_merged: bool,
}

impl MergedSeriesGroup {
    pub fn new(source: &Source, series_group: SeriesGroup, info_indices: Vec<usize>) -> Self {
        Self {
            info_indices,
            slots: Vec::new(),
            batches: series_group.batches,
            kind: Kind::Sample,
            scale: 1.0,
            is_end_aligned: source.is_end_aligned,
            is_history: source.format == Format::History,
            end: source.end,
            table: series_group.table,
            spacing: None,
            resolutions: Vec::new(),
            row_count: series_group.row_count,
            measured_counts: series_group.measured_counts,
            out_of_range: series_group.out_of_range,
            held_buffer_indices: Vec::new(),
            is_inferred: false,
            skips_blanks: false,
            hold_limits: HoldLimits::default(),
            hold_summary: HoldSummary::default(),
            is_merged: false,
        }
    }

    pub fn count_stored_rows(&self) -> usize {
        self.batches.iter().map(|batch| batch.row_count).sum()
    }

    /// Returns the stored batches, including the batches outside the requested range.
    pub fn list_all_batches(&self) -> Vec<StoredBatch> {
        [&self.batches[..], &self.out_of_range].concat()
    }

    pub fn first_time(&self) -> Time {
        self.batches
            .iter()
            .map(|batch| batch.first)
            .min()
            .unwrap_or(0)
    }

    /// Returns the duration from the start of a sample's interval to the sample's timestamp.
    pub fn start_offset(&self) -> Time {
        self.spacing.filter(|_| self.is_end_aligned).unwrap_or(0)
    }

    fn estimate_spacing(&self, period: Option<Period>) -> Result<Option<Time>> {
        let dominant_step = self
            .batches
            .iter()
            .max_by_key(|batch| batch.row_count)
            .and_then(|batch| batch.step);
        let matching_row_count: usize = self
            .batches
            .iter()
            .filter(|batch| batch.step == dominant_step)
            .map(|batch| batch.row_count)
            .sum();
        // Most rows can have one step while longer steps make up most of the duration.
        let duration: Time = self
            .batches
            .iter()
            .map(|batch| batch.last - batch.first)
            .sum();
        let covers_duration = |step: Time| {
            period.is_some() || step.saturating_mul(2 * matching_row_count as Time) >= duration
        };
        if dominant_step.is_some_and(covers_duration)
            && matching_row_count * 10 >= self.count_stored_rows() * 9
            && matching_row_count >= MIN_ROWS_FOR_SPACING * self.batches.len()
        {
            return Ok(dominant_step);
        }
        let mut sorted_batches = SortedBatches::new(self.batches.clone());
        let mut times = Vec::new();
        // A prefix of each batch is a sufficient sample of a long recording.
        let subsample_factor = 1 + self.count_stored_rows() / 1_000_000;
        while let Some(batch) = sorted_batches.next()? {
            times.extend(&batch.times[..batch.len().div_ceil(subsample_factor)]);
        }
        let spacing = if period.is_some() {
            usual_spacing(&times)
        } else {
            find_default_spacing(&times)
        };
        Ok(spacing.map(|step| match period {
            Some(period) if is_thinned_out(&times, step, period) => period.micros(),
            _ if step > SECOND && step % SECOND != 0 && dominant_step.is_none() => {
                round_up_interval(step)
            }
            _ => step,
        }))
    }

    fn compute_resolutions(&mut self, range: &Range<Time>) -> Result<()> {
        if self.kind == Kind::Sample {
            let last = self
                .batches
                .iter()
                .map(|batch| batch.last)
                .max()
                .unwrap_or(0);
            let step = self.spacing.unwrap_or(0);
            let start = self.first_time() - self.start_offset();
            let end = last + step - self.start_offset();
            self.resolutions = vec![Resolution {
                step,
                row_count: self.count_stored_rows(),
                start,
                end,
            }];
            return Ok(());
        }
        let mut by_step = BTreeMap::new();
        let mut holds = Vec::new();
        let mut spans = Spans::new(self);
        while let Some(span) = spans.next()? {
            if span.end > range.start && span.start < range.end {
                let new = Resolution {
                    step: span.resolution,
                    row_count: 0,
                    start: span.start,
                    end: span.end,
                };
                let resolution = by_step.entry(span.resolution).or_insert(new);
                resolution.row_count += 1;
                resolution.end = span.end;
                if span.resolution == 0 {
                    self.hold_summary.duration +=
                        span.end.min(range.end) - span.start.max(range.start);
                }
                if spans.is_last_hold_cut() {
                    self.hold_summary.silences.get_or_insert((0, span.start)).0 += 1;
                }
                if span.resolution == 0 && holds.len() < 1_000_000 {
                    holds.push(span.start);
                }
            }
        }
        self.spacing = usual_spacing(&holds);
        self.resolutions = by_step.into_values().collect();
        Ok(())
    }

    /// Whether the rows of `other`, which has the same series, can be interleaved with the rows of
    /// `self`.
    fn can_merge_with(&self, other: &Self) -> bool {
        let has_similar_spacing = match self.spacing.zip(other.spacing) {
            Some((spacing, other_spacing))
                if self.count_stored_rows().min(other.count_stored_rows())
                    >= MIN_ROWS_FOR_SPACING =>
            {
                spacing.max(other_spacing) < 2 * spacing.min(other_spacing)
            }
            _ => true,
        };
        // The duration of a held value or of an energy interval depends on the next row of the same
        // file.
        self.scale == other.scale
            && (self.kind == Kind::Counter || self.kind == Kind::Sample && has_similar_spacing)
    }
}

/// Whether the typical `step` of `times` exceeds `period` only because many rows were lost.
fn is_thinned_out(times: &[Time], step: Time, period: Period) -> bool {
    let fitting = || {
        times
            .windows(2)
            .filter(|pair| !is_coarse(pair[1] - pair[0], period))
            .count()
    };
    is_coarse(step, period) && step <= 4 * period.micros() && 5 * fitting() >= times.len()
}

/// Drops unused groups, merges compatible groups, and sorts the result by resolution, finest first.
pub fn merge_groups(
    groups: Vec<MergedSeriesGroup>,
    infos: &[SeriesInfo],
    slots: &IndexSet<Name>,
    range: &Range<Time>,
    period: Option<Period>,
) -> Result<Vec<MergedSeriesGroup>> {
    let mut buckets: IndexMap<_, Vec<MergedSeriesGroup>> = IndexMap::new();
    for mut group in groups {
        group.slots = group
            .info_indices
            .iter()
            .map(|info| slots.get_index_of(&infos[*info].series.name))
            .collect();
        group
            .held_buffer_indices
            .iter()
            .for_each(|buffer_index| group.slots[*buffer_index] = None);
        if group.slots.iter().all(Option::is_none) {
            continue;
        }
        if group.kind == Kind::Sample {
            group.spacing = group.estimate_spacing(period)?;
        }
        let bucket = buckets
            .entry((group.slots.clone(), group.kind, group.is_end_aligned))
            .or_default();
        match bucket
            .iter_mut()
            .take(16)
            .find(|earlier| earlier.can_merge_with(&group))
        {
            Some(earlier) => {
                earlier.spacing = earlier
                    .spacing
                    .filter(|_| earlier.count_stored_rows() >= MIN_ROWS_FOR_SPACING)
                    .or(group.spacing);
                earlier.batches.append(&mut group.batches);
                earlier.is_merged = true;
            }
            None => bucket.push(group),
        }
    }
    let mut groups: Vec<MergedSeriesGroup> = buckets.into_values().flatten().collect();
    for group in &mut groups {
        if group.is_merged && group.kind == Kind::Sample {
            group.spacing = group.estimate_spacing(period)?;
        }
    }
    // Samples need no pass over their rows, so a single task is faster.
    let min_task_length = if groups.iter().all(|group| group.kind == Kind::Sample) {
        usize::MAX
    } else {
        1
    };
    groups
        .par_iter_mut()
        .with_min_len(min_task_length)
        .try_for_each(|group| group.compute_resolutions(range))?;
    groups.retain(|group| !group.resolutions.is_empty());
    groups.sort_by_cached_key(|group| {
        (
            group.is_inferred,
            super::period::find_median_step(group.resolutions.iter()),
        )
    });
    Ok(groups)
}
