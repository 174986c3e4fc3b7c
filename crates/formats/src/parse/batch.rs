//! Columnar batches of rows, before resampling.

use std::ops::Range;

use wattsplit_signal::Time;

/// The NaN of a cell that says `unavailable` or is unreadable. Unlike an empty cell, it always ends
/// a hold.
pub const UNAVAILABLE: f32 = f32::from_bits(f32::NAN.to_bits() | 1);

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub times: Vec<Time>,
    /// One buffer for each sample series. Any other series has two; see [`split_f64`].
    pub buffers: Vec<Vec<f32>>,
}

/// The number of rows with the same timestamp as an earlier row.
#[derive(Clone, Copy, Debug, Default)]
pub struct DuplicateCounts {
    pub row_count: usize,
    /// The number of duplicates with a different value.
    pub conflict_count: usize,
}

impl Batch {
    pub fn new(buffer_count: usize, capacity: usize) -> Self {
        Self {
            times: Vec::with_capacity(capacity),
            buffers: (0..buffer_count)
                .map(|_| Vec::with_capacity(capacity))
                .collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    pub fn byte_size(&self) -> usize {
        self.len() * (8 + 4 * self.buffers.len())
    }

    #[inline]
    pub fn push(&mut self, time: Time, values: &[f32]) {
        self.times.push(time);
        self.buffers
            .iter_mut()
            .zip(values)
            .for_each(|(buffer, value)| buffer.push(*value));
    }

    pub fn extend(&mut self, other: &Self, rows: Range<usize>) {
        self.times.extend_from_slice(&other.times[rows.clone()]);
        self.buffers
            .iter_mut()
            .zip(&other.buffers)
            .for_each(|(target, source)| target.extend_from_slice(&source[rows.clone()]));
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut part = Self::new(self.buffers.len(), rows.len());
        part.extend(self, rows);
        part
    }

    /// Removes the cells at the sorted `row_indices` from every buffer. `times` must already lack
    /// these rows.
    pub fn remove_cells(&mut self, row_indices: &[usize]) {
        for buffer in self.buffers.iter_mut().filter(|_| !row_indices.is_empty()) {
            let mut indices = 0..;
            buffer.retain(|_| {
                indices
                    .next()
                    .is_some_and(|index| row_indices.binary_search(&index).is_err())
            });
        }
    }

    /// Whether some buffer of the sorted rows has long gaps and few repeated values.
    pub fn may_have_held_series(&self) -> bool {
        let Some(shortest_step) = self.times.windows(2).map(|pair| pair[1] - pair[0]).min() else {
            return true;
        };
        let duration = self.times[self.len() - 1] - self.times[0];
        self.buffers.iter().any(|buffer| {
            let measured_count = count_measured(buffer);
            let repeat_count = buffer.windows(2).filter(|pair| pair[0] == pair[1]).count();
            let is_gapless = measured_count as f64 * shortest_step as f64 >= 0.95 * duration as f64;
            // A short batch can be a single run of an appliance.
            measured_count > 0
                && (!is_gapless || self.len() < 5_000)
                && 10 * repeat_count <= 9 * measured_count
        })
    }

    /// Keeps only the rows whose time is in `range`. The batch must be sorted.
    pub fn select_range(self, range: &Range<Time>) -> Self {
        let [first, end] =
            [range.start, range.end].map(|limit| self.times.partition_point(|time| *time < limit));
        if end == self.len() && first == 0 {
            self
        } else {
            self.slice(first..end.max(first))
        }
    }

    /// Sorts the rows by time. The sort is stable.
    pub fn sort(&mut self) {
        if self.times.is_sorted() {
            return;
        }
        let mut order: Vec<(Time, usize)> = self.times.iter().copied().zip(0..).collect();
        order.sort_by_key(|(time, _)| *time);
        self.times = order.iter().map(|(time, _)| *time).collect();
        for buffer in &mut self.buffers {
            *buffer = order.iter().map(|(_, row)| buffer[*row]).collect();
        }
    }

    /// Keeps the first of the sorted rows with each timestamp, and fills that row's empty cells
    /// from the duplicates.
    pub fn drop_duplicates(&mut self, duplicates: &mut DuplicateCounts) {
        let Some(mut kept) = self.times.windows(2).position(|pair| pair[0] == pair[1]) else {
            return;
        };
        for row in kept + 1..self.len() {
            if self.times[row] != self.times[kept] {
                kept += 1;
                self.times[kept] = self.times[row];
                self.buffers
                    .iter_mut()
                    .for_each(|buffer| buffer[kept] = buffer[row]);
                continue;
            }
            let mut conflict_count = false;
            for buffer in &mut self.buffers {
                buffer[kept] = if buffer[kept].is_nan() {
                    buffer[row]
                } else {
                    buffer[kept]
                };
                conflict_count |= buffer[row] != buffer[kept] && !buffer[row].is_nan();
            }
            duplicates.row_count += 1;
            duplicates.conflict_count += usize::from(conflict_count);
        }
        self.times.truncate(kept + 1);
        self.buffers
            .iter_mut()
            .for_each(|buffer| buffer.truncate(kept + 1));
    }
}

/// Returns the maximum magnitude, or `None` if all `values` are NaN. Compares bit patterns, which
/// have the same order as magnitudes, because integer comparisons vectorise.
pub fn find_peak(values: &[f32]) -> Option<f32> {
    let bits = values
        .iter()
        .map(|value| {
            if value.is_nan() {
                -1
            } else {
                value.abs().to_bits() as i32
            }
        })
        .fold(-1, i32::max);
    (bits >= 0).then(|| f32::from_bits(bits as u32))
}

/// Returns the number of `values` that are not NaN.
pub fn count_measured(values: &[f32]) -> usize {
    let count_chunk = |chunk: &[f32]| {
        chunk
            .iter()
            .map(|value| u32::from(!value.is_nan()))
            .sum::<u32>() as usize
    };
    values.chunks(1 << 20).map(count_chunk).sum()
}

/// Splits `value` into a high and a low part, whose sum has more precision than one `f32`.
#[inline]
pub fn split_f64(value: f64) -> [f32; 2] {
    let high = crate::text::number::narrow_to_f32(value);
    [high, (value - f64::from(high)) as f32]
}

#[inline]
pub fn join_f64(high: f32, low: f32) -> f64 {
    f64::from(high) + f64::from(low)
}
