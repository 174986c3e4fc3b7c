//! Resamples series groups to a period and joins the results on time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use indexmap::IndexSet;
use rayon::prelude::*;
use wattsplit_signal::{Name, Period, Resampler, Result, Time};

use super::group::MergedSeriesGroup;
use super::period::is_coarse;
use super::spans::Span;
use super::spikes::{FilteredSamples, FilteredSpans, SpikeCounts};
use crate::Kind;
use crate::parse::batch::{Batch, DuplicateCounts};
use crate::text::number::narrow_to_f32;
use crate::text::timestamp::HOUR;

const SPAN_ROWS: usize = 1 << 12;

/// The resampled rows of one group.
enum ResampledGroup {
    /// `resampler` is `None` if the samples are already aligned to the period.
    Samples {
        samples: FilteredSamples,
        start_offset: Time,
        resampler: Option<Box<Resampler>>,
    },
    Spans(Box<SpanAverager>),
}

impl ResampledGroup {
    fn new(
        group: MergedSeriesGroup,
        period: Period,
        slot_names: &IndexSet<Name>,
        range: &Range<Time>,
    ) -> Self {
        if group.kind != Kind::Sample {
            let range = range.start.saturating_sub(HOUR)..range.end.saturating_add(HOUR);
            return Self::Spans(Box::new(SpanAverager {
                spans: FilteredSpans::new(&group, slot_names),
                period,
                range,
                rest: None,
                open: None,
            }));
        }
        let start_offset = group.start_offset();
        let is_on_grid = group
            .batches
            .iter()
            .map(|batch| batch.time_gcd)
            .chain([start_offset])
            .all(|time_gcd| time_gcd % period.micros() == 0);
        let resampler = (!is_on_grid).then(|| Box::new(Resampler::new(period, group.slots.len())));
        Self::Samples {
            samples: FilteredSamples::new(&group, slot_names),
            start_offset,
            resampler,
        }
    }

    /// Returns the next non-empty batch.
    fn next(&mut self, column_count: usize) -> Result<Option<Batch>> {
        let (samples, start_offset, resampler) = match self {
            Self::Spans(averager) => return averager.next(),
            Self::Samples {
                samples,
                start_offset,
                resampler,
            } => (samples, *start_offset, resampler),
        };
        let mut resampled = Batch::new(column_count, 0);
        let mut row = vec![0.0; column_count];
        while resampled.is_empty() {
            let Some(mut batch) = samples.next_batch()? else {
                resampler.iter_mut().for_each(|resampler| {
                    resampler.close(|start, means| resampled.push(start, means))
                });
                break;
            };
            if start_offset != 0 {
                batch
                    .times
                    .iter_mut()
                    .for_each(|time| *time -= start_offset);
            }
            let Some(resampler) = resampler else {
                return Ok(Some(batch));
            };
            for (index, time) in batch.times.iter().enumerate() {
                row.iter_mut()
                    .zip(&batch.buffers)
                    .for_each(|(value, buffer)| *value = buffer[index]);
                resampler.push(*time, &row, |start, means| resampled.push(start, means));
            }
        }
        Ok((!resampled.is_empty()).then_some(resampled))
    }

    fn count_spikes(&self) -> SpikeCounts {
        match self {
            Self::Samples { samples, .. } => samples.count_spikes(),
            Self::Spans(averager) => averager.spans.count_spikes(),
        }
    }

    fn duplicate_counts(&self) -> DuplicateCounts {
        match self {
            Self::Samples { samples, .. } => samples.duplicate_counts(),
            Self::Spans(averager) => averager.spans.duplicate_counts(),
        }
    }
}

/// Weights each span by its overlap with an interval, which conserves energy.
struct SpanAverager {
    spans: FilteredSpans,
    period: Period,
    range: Range<Time>,
    /// The unconsumed part of the last span.
    rest: Option<Span>,
    /// The start, the weighted sum and the covered duration of the current interval.
    open: Option<(Time, f64, Time)>,
}

impl SpanAverager {
    fn next(&mut self) -> Result<Option<Batch>> {
        let mut batch = Batch::new(1, 0);
        let close = |batch: &mut Batch, (start, sum, covered): (Time, f64, Time)| {
            batch.push(start, &[narrow_to_f32(sum / covered as f64)])
        };
        while batch.len() < SPAN_ROWS {
            let Some(span) = self
                .rest
                .take()
                .map_or_else(|| self.spans.next_span(), |rest| Ok(Some(rest)))?
            else {
                self.open
                    .take()
                    .into_iter()
                    .for_each(|open| close(&mut batch, open));
                break;
            };
            let start = span.start.max(self.range.start);
            let end = span.end.min(self.range.end);
            if start >= end || is_coarse(span.resolution, self.period) {
                continue;
            }
            let interval = self.period.floor(start);
            self.open
                .take_if(|(open, ..)| *open < interval)
                .into_iter()
                .for_each(|open| close(&mut batch, open));
            let overlap = end.min(interval + self.period.micros()) - start;
            let (_, sum, covered) = self.open.get_or_insert((interval, 0.0, 0));
            *sum += span.value * overlap as f64;
            *covered += overlap;
            self.rest = (start + overlap < end).then_some(Span {
                start: start + overlap,
                ..span
            });
        }
        Ok((!batch.is_empty()).then_some(batch))
    }
}

/// The read position in a group that has unread rows.
struct Cursor {
    rank: usize,
    table: usize,
    slots: Vec<Option<usize>>,
    resampled: ResampledGroup,
    batch: Batch,
    /// The index of the first unconsumed row of `batch`.
    next_row: usize,
}

impl Cursor {
    /// Loads the next batch, which is empty after the last row.
    fn load_next_batch(&mut self) -> Result<()> {
        self.batch = self.resampled.next(self.slots.len())?.unwrap_or_default();
        self.next_row = 0;
        Ok(())
    }
}

/// Joins all groups into batches with one buffer for each slot. Only groups that overlap in time
/// are open at once.
pub struct GroupMerger {
    period: Period,
    slot_names: IndexSet<Name>,
    /// Indexed by slot. Includes only the groups that have been read completely.
    spike_counts: Vec<usize>,
    range: Range<Time>,
    /// Unopened groups, each with a lower bound on its first time and its rank. The earliest is
    /// last.
    pending: Vec<(Time, usize, MergedSeriesGroup)>,
    open: Vec<Cursor>,
    duplicates: HashMap<usize, DuplicateCounts>,
}

impl GroupMerger {
    pub fn new(
        groups: Vec<MergedSeriesGroup>,
        period: Period,
        slot_names: &IndexSet<Name>,
        range: Range<Time>,
    ) -> Self {
        let fits = |group: &MergedSeriesGroup| {
            group
                .resolutions
                .iter()
                .any(|resolution| !is_coarse(resolution.step, period))
        };
        let mut pending: Vec<_> = groups
            .into_iter()
            .filter(fits)
            .enumerate()
            .map(|(rank, group)| (group.first_time() - 3 * HOUR, rank, group))
            .collect();
        pending.sort_by_key(|(earliest, ..)| Reverse(*earliest));
        Self {
            period,
            slot_names: slot_names.clone(),
            spike_counts: vec![0; slot_names.len()],
            range,
            pending,
            open: Vec::new(),
            duplicates: HashMap::new(),
        }
    }

    pub fn spike_counts(&self) -> &[usize] {
        &self.spike_counts
    }

    /// Returns the duplicate counts of the groups that have been read completely.
    pub fn duplicate_counts(&self) -> DuplicateCounts {
        let total = |part: fn(&DuplicateCounts) -> usize| self.duplicates.values().map(part).sum();
        DuplicateCounts {
            row_count: total(|duplicates| duplicates.row_count),
            conflict_count: total(|duplicates| duplicates.conflict_count),
        }
    }

    /// Keeps `cursor` open unless exhausted, and returns the last time of the cursor's batch.
    fn retain_cursor(&mut self, cursor: Cursor) -> Time {
        let Some(&last) = cursor.batch.times.last() else {
            let existing = self.duplicates.entry(cursor.table).or_default();
            let counts = cursor.resampled.duplicate_counts();
            *existing = DuplicateCounts {
                row_count: existing.row_count.max(counts.row_count),
                conflict_count: existing.conflict_count.max(counts.conflict_count),
            };
            cursor
                .resampled
                .count_spikes()
                .into_iter()
                .for_each(|(slot, count)| self.spike_counts[slot] += count);
            return Time::MAX;
        };
        self.open.push(cursor);
        last
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        let exhausted: Vec<_> = self
            .open
            .iter_mut()
            .filter(|cursor| cursor.next_row >= cursor.batch.len())
            .collect();
        let refilled: Vec<_> = exhausted
            .into_par_iter()
            .map(Cursor::load_next_batch)
            .collect();
        refilled.into_iter().collect::<Result<()>>()?;
        let mut limit = Time::MAX;
        for cursor in std::mem::take(&mut self.open) {
            limit = limit.min(self.retain_cursor(cursor));
        }
        while let Some((_, rank, group)) = self.pending.pop_if(|(earliest, ..)| *earliest <= limit)
        {
            let table = group.table;
            let slots = group.slots.clone();
            let resampled = ResampledGroup::new(group, self.period, &self.slot_names, &self.range);
            let mut cursor = Cursor {
                rank,
                table,
                slots,
                resampled,
                batch: Batch::default(),
                next_row: 0,
            };
            cursor.load_next_batch()?;
            limit = limit.min(self.retain_cursor(cursor));
        }
        self.open.sort_by_key(|cursor| cursor.rank);
        let parts = self.open.iter_mut().map(|cursor| {
            let rows = cursor.next_row..cursor.batch.times.partition_point(|time| *time <= limit);
            cursor.next_row = rows.end;
            let part = if rows.len() == cursor.batch.len() {
                std::mem::take(&mut cursor.batch)
            } else {
                cursor.batch.slice(rows)
            };
            (&cursor.slots[..], part)
        });
        Ok(join_on_time(
            parts.filter(|(_, part)| !part.is_empty()).collect(),
            self.slot_names.len(),
        ))
    }
}

/// Computes the outer join of `parts`. If several parts have a value for one slot, the first is
/// used.
fn join_on_time(parts: Vec<(&[Option<usize>], Batch)>, column_count: usize) -> Option<Batch> {
    let mut times = parts.first()?.1.times.clone();
    if parts[1..].iter().any(|(_, part)| part.times != times) {
        parts[1..]
            .iter()
            .for_each(|(_, part)| times.extend(&part.times));
        times.sort();
        times.dedup();
    }
    let mut buffers = vec![Vec::new(); column_count];
    for (slots, part) in parts {
        let mut index = 0;
        let mut row_of = |time: &Time| {
            index += times[index..]
                .iter()
                .take_while(|existing| *existing < time)
                .count();
            index
        };
        let rows: Vec<usize> = if part.len() == times.len() {
            Vec::new()
        } else {
            part.times.iter().map(&mut row_of).collect()
        };
        for (slot, values) in slots
            .iter()
            .zip(part.buffers)
            .filter_map(|(slot, values)| Some(((*slot)?, values)))
        {
            let buffer: &mut Vec<f32> = &mut buffers[slot];
            if buffer.is_empty() && rows.is_empty() {
                *buffer = values;
                continue;
            }
            buffer.resize(times.len(), f32::NAN);
            for (part_row, value) in values.into_iter().enumerate() {
                let cell = &mut buffer[rows.get(part_row).copied().unwrap_or(part_row)];
                *cell = if cell.is_nan() { value } else { *cell };
            }
        }
    }
    buffers
        .iter_mut()
        .for_each(|buffer| buffer.resize(times.len(), f32::NAN));
    Some(Batch { times, buffers })
}
