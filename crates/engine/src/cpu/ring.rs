//! The history of one node in a stream.

use super::layout::Layout;

/// The most recent rows of one node.
#[derive(Clone)]
pub struct RingBuffer {
    data: Vec<f32>,
    row_count: usize,
    /// The index of the oldest row, which the next `push` overwrites.
    oldest_index: usize,
}

impl RingBuffer {
    pub fn new(row_count: usize, row_stride: usize) -> Self {
        Self {
            data: vec![0.0; row_count * row_stride],
            row_count,
            oldest_index: 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.row_count == 0
    }

    /// Sets every row of the history to `row`.
    pub fn fill(&mut self, row: &[f32]) {
        self.data
            .chunks_exact_mut(row.len())
            .for_each(|history| history.copy_from_slice(row));
    }

    #[inline(always)]
    pub fn push(&mut self, row: &[f32]) {
        self.data[self.oldest_index * row.len()..][..row.len()].copy_from_slice(row);
        self.oldest_index = if self.oldest_index + 1 == self.row_count {
            0
        } else {
            self.oldest_index + 1
        };
    }

    /// Returns the row at `delay`, where 1 is the most recently pushed row.
    #[inline(always)]
    pub fn get_row(&self, delay: usize, row_stride: usize) -> &[f32] {
        let row = if delay <= self.oldest_index {
            self.oldest_index - delay
        } else {
            self.oldest_index + self.row_count - delay
        };
        &self.data[row * row_stride..][..row_stride]
    }

    /// Copies the rows that `delays` read into the history rows of `data`, then stores the last of
    /// the block's `row_count` rows. If `is_first`, the history is the block's first row.
    pub fn exchange_history(
        &mut self,
        data: &mut [f32],
        layout: &Layout,
        row_count: usize,
        delays: &[usize],
        is_first: bool,
    ) {
        let row_stride = layout.row_stride;
        if is_first {
            self.fill(&data[layout.row_offset(0)..][..row_stride]);
        }
        for &delay in delays {
            let history = &mut data[(layout.history_row_count - delay) * row_stride..]
                [..delay.min(row_count) * row_stride];
            let ring = &self.data
                [(self.oldest_index + self.row_count - delay) % self.row_count * row_stride..];
            let (older, newer) = history.split_at_mut(history.len().min(ring.len()));
            older.copy_from_slice(&ring[..older.len()]);
            newer.copy_from_slice(&self.data[..newer.len()]);
        }
        let stored_count = row_count.min(self.row_count);
        let rows_until_wrap = self.row_count - self.oldest_index;
        let (older, newer) = data
            [layout.row_offset(row_count - stored_count)..layout.row_offset(row_count)]
            .split_at(stored_count.min(rows_until_wrap) * row_stride);
        self.data[self.oldest_index * row_stride..][..older.len()].copy_from_slice(older);
        self.data[..newer.len()].copy_from_slice(newer);
        self.oldest_index = (self.oldest_index + stored_count) % self.row_count;
    }
}
