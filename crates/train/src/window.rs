//! A mutable copy of consecutive training rows.

use std::ops::Range;

use wattsplit_models::{Card, EncoderState, NetworkSpec, ReferenceSignal};

use crate::dataset::Dataset;

pub struct Window {
    /// The copied rows of the dataset. The other indices are relative to `rows.start`.
    pub rows: Range<usize>,
    pub readings: Vec<f32>,
    pub labels: Vec<f32>,
    /// Added to the time of day, in seconds.
    pub clock_shift: f32,
    /// The first row of the network's input. Earlier rows only fill the encoder's history.
    first_input_row: usize,
    loss_rows: Range<usize>,
    lookahead: usize,
}

impl Window {
    /// Copies the rows needed to estimate `loss_rows` after `context_row_count` rows of context.
    /// `loss_rows` is truncated at the end of the segment.
    pub fn new(
        data: &Dataset,
        card: &Card,
        spec: &NetworkSpec,
        loss_rows: Range<usize>,
        context_row_count: usize,
    ) -> Self {
        let lookahead = card.lookahead;
        let segment = data.find_segment(loss_rows.start);
        let loss_start = loss_rows.start;
        let loss_end = loss_rows.end.min(segment.end - lookahead).max(loss_start);
        // A network without history needs only the row at which the output is read.
        let leading_row_count = if spec.network.history_row_count() == 0 {
            0
        } else {
            context_row_count + lookahead
        };
        let first_input_row = (loss_start + lookahead)
            .saturating_sub(leading_row_count)
            .max(segment.start);
        let start = first_input_row
            .saturating_sub(spec.encoder.history_row_count())
            .max(segment.start)
            .min(loss_start);
        let rows = start..(loss_end + lookahead).min(segment.end);
        Self {
            readings: data.rows.get_readings(rows.clone()).to_vec(),
            labels: data.get_labels(rows.clone()).to_vec(),
            rows,
            clock_shift: 0.0,
            first_input_row: first_input_row - start,
            loss_rows: loss_start - start..loss_end - start,
            lookahead,
        }
    }

    /// Returns the index of the first row of the network's output that contributes to the loss.
    pub fn first_loss_row(&self) -> usize {
        self.loss_rows.start + self.lookahead - self.first_input_row
    }

    /// Resets `encoder_state`, and appends the network's input to `features`.
    pub fn append_features(
        &self,
        data: &Dataset,
        encoder_state: &mut EncoderState,
        features: &mut Vec<f32>,
    ) {
        encoder_state.reset();
        let rows = self
            .readings
            .chunks_exact(data.rows.channel_count)
            .zip(&data.rows.infos[self.rows.clone()]);
        for (row, (readings, info)) in rows.enumerate() {
            if row < self.first_input_row {
                encoder_state.push_history(readings);
            } else {
                encoder_state.encode_row(readings, info.second_of_day + self.clock_shift, features);
            }
        }
    }

    pub fn get_loss_labels(&self, data: &Dataset) -> &[f32] {
        &self.labels
            [self.loss_rows.start * data.appliance_count..self.loss_rows.end * data.appliance_count]
    }

    /// Iterates over the value of `reference` in each loss row.
    pub fn iter_references(
        &self,
        data: &Dataset,
        reference: &ReferenceSignal,
    ) -> impl Iterator<Item = f32> {
        let rows = self.readings.chunks_exact(data.rows.channel_count);
        rows.skip(self.loss_rows.start)
            .take(self.loss_rows.len())
            .map(|readings| reference.compute_value(readings))
    }
}
