//! A buffer of gap-filled input rows.

use std::ops::Range;

use wattsplit_signal::Time;

/// The metadata of one input row.
#[derive(Clone, Copy)]
pub struct RowInfo {
    /// The row's timestamp.
    pub time: Time,
    /// The local time of day, in seconds.
    pub second_of_day: f32,
    /// False for a forward-filled row.
    pub is_measured: bool,
    /// Whether the row starts a segment, and so has no history.
    pub is_segment_start: bool,
}

/// Complete rows, one period apart within each segment.
#[derive(Clone)]
pub struct Rows {
    /// The number of readings per row.
    pub channel_count: usize,
    /// The metadata of each row.
    pub infos: Vec<RowInfo>,
    readings: Vec<f32>,
}

impl Rows {
    /// Creates an empty buffer.
    pub fn new(channel_count: usize) -> Self {
        Self {
            channel_count,
            infos: Vec::new(),
            readings: Vec::new(),
        }
    }

    /// Returns the number of rows.
    pub fn row_count(&self) -> usize {
        self.infos.len()
    }

    /// Returns the readings of the row at `index`.
    #[inline]
    pub fn get_row(&self, index: usize) -> &[f32] {
        &self.readings[index * self.channel_count..][..self.channel_count]
    }

    /// Returns the readings of `rows` in row-major order.
    pub fn get_readings(&self, rows: Range<usize>) -> &[f32] {
        &self.readings[rows.start * self.channel_count..rows.end * self.channel_count]
    }

    /// Iterates over the readings of `channel` in all rows.
    pub fn iter_channel(&self, channel: usize) -> impl Iterator<Item = f32> + Clone {
        self.readings
            .iter()
            .skip(channel)
            .step_by(self.channel_count)
            .copied()
    }

    /// Appends a row of `channel_count` readings.
    #[inline]
    pub fn push(&mut self, info: RowInfo, readings: &[f32]) {
        self.infos.push(info);
        self.readings.extend_from_slice(readings);
    }

    /// Removes all rows and keeps the capacity.
    pub fn clear(&mut self) {
        self.infos.clear();
        self.readings.clear();
    }
}
