//! The most recent rows of a stream.

/// A ring buffer of rows. The first row after a reset fills the whole buffer.
#[derive(Clone)]
pub struct RingBuffer {
    /// Channel-major.
    values: Vec<f32>,
    row_count: usize,
    newest_index: Option<usize>,
}

impl RingBuffer {
    /// Creates a buffer for the current row and `history_row_count` earlier rows.
    pub fn new(channel_count: usize, history_row_count: usize) -> Self {
        let row_count = history_row_count + 1;
        Self {
            values: vec![0.0; channel_count * row_count],
            row_count,
            newest_index: None,
        }
    }

    pub fn reset(&mut self) {
        self.newest_index = None;
    }

    pub fn push(&mut self, readings: &[f32]) {
        let channels = self.values.chunks_exact_mut(self.row_count).zip(readings);
        let Some(index) = self.newest_index.as_mut() else {
            channels.for_each(|(history, reading)| history.fill(*reading));
            self.newest_index = Some(0);
            return;
        };
        *index = if *index + 1 == self.row_count {
            0
        } else {
            *index + 1
        };
        channels.for_each(|(history, reading)| history[*index] = *reading);
    }

    /// Returns the reading of `channel` from `age` rows ago.
    #[inline]
    pub fn get_reading(&self, channel: usize, age: usize) -> f32 {
        let newest = self.newest_index.unwrap_or(0);
        let index = if age <= newest {
            newest - age
        } else {
            newest + self.row_count - age
        };
        self.values[channel * self.row_count + index]
    }
}
