//! Removes implausible spikes from a series before resampling.

use indexmap::IndexSet;
use wattsplit_signal::{Name, Result, SpikeFilter};

use super::group::MergedSeriesGroup;
use super::spans::{Span, Spans};
use crate::parse::batch::{Batch, DuplicateCounts, find_peak};
use crate::parse::store::SortedBatches;

/// The number of values from which a series' typical magnitude is estimated.
const SAMPLE_SIZE: usize = 500;

/// The number of spikes in each slot.
pub type SpikeCounts = Vec<(usize, usize)>;

fn compute_median_magnitude(values: impl Iterator<Item = f32>) -> f32 {
    let mut magnitudes: Vec<f32> = values
        .filter(|value| value.is_finite())
        .map(f32::abs)
        .take(SAMPLE_SIZE)
        .collect();
    magnitudes.sort_unstable_by(f32::total_cmp);
    magnitudes
        .get(magnitudes.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0.0)
}

struct ColumnFilter {
    column_index: usize,
    slot: usize,
    name: Name,
    filter: SpikeFilter,
    is_calibrated: bool,
}

/// The batches of a group of samples in time order, with spikes replaced by NaN.
pub struct FilteredSamples {
    batches: SortedBatches,
    filters: Vec<ColumnFilter>,
}

impl FilteredSamples {
    pub fn new(group: &MergedSeriesGroup, slot_names: &IndexSet<Name>) -> Self {
        let create_filter = |(column_index, slot): (usize, &Option<usize>)| {
            let name = slot_names[(*slot)?].clone();
            let filter = SpikeFilter::new(&name, 0.0);
            Some(ColumnFilter {
                column_index,
                slot: (*slot)?,
                name,
                filter,
                is_calibrated: false,
            })
        };
        let filters = group
            .slots
            .iter()
            .enumerate()
            .filter_map(create_filter)
            .collect();
        Self {
            batches: SortedBatches::new(group.batches.clone()),
            filters,
        }
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let Some(mut batch) = self.batches.next()? else {
            return Ok(None);
        };
        for column in &mut self.filters {
            let values = &mut batch.buffers[column.column_index];
            if find_peak(values).is_none_or(|peak| peak <= column.filter.limit()) {
                continue;
            }
            if !std::mem::replace(&mut column.is_calibrated, true) {
                column.filter = SpikeFilter::new(
                    &column.name,
                    compute_median_magnitude(values.iter().copied()),
                );
            }
            values
                .iter_mut()
                .for_each(|value| *value = column.filter.filter_value(*value));
        }
        Ok(Some(batch))
    }

    pub fn duplicate_counts(&self) -> DuplicateCounts {
        self.batches.duplicates
    }

    pub fn count_spikes(&self) -> SpikeCounts {
        self.filters
            .iter()
            .map(|column| (column.slot, column.filter.spike_count()))
            .collect()
    }
}

/// The spans of a held, interval or counter group, excluding spikes.
pub struct FilteredSpans {
    spans: Spans,
    slot: usize,
    filter: SpikeFilter,
}

impl FilteredSpans {
    pub fn new(group: &MergedSeriesGroup, slot_names: &IndexSet<Name>) -> Self {
        let slot = group.slots[0].expect("only a group with a slot is read");
        // A read error recurs in `next_span` and is reported there.
        let mut sample = Spans::new(group);
        let values = std::iter::from_fn(|| Some(sample.next().ok()??.value as f32));
        let filter = SpikeFilter::new(&slot_names[slot], compute_median_magnitude(values));
        Self {
            spans: Spans::new(group),
            slot,
            filter,
        }
    }

    #[inline]
    pub fn next_span(&mut self) -> Result<Option<Span>> {
        loop {
            match self.spans.next()? {
                Some(span) if self.filter.filter_value(span.value as f32).is_nan() => {}
                span => return Ok(span),
            }
        }
    }

    pub fn duplicate_counts(&self) -> DuplicateCounts {
        self.spans.duplicate_counts()
    }

    pub fn count_spikes(&self) -> SpikeCounts {
        vec![(self.slot, self.filter.spike_count())]
    }
}
