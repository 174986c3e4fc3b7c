//! The gap-filled training rows and their labels.

use std::ops::Range;

use wattsplit_models::gap_filler::GapFiller;
use wattsplit_models::rows::Rows;
use wattsplit_models::{Card, ReferenceSignal};
use wattsplit_signal::{Error, Result, Table};

use crate::statistics::compute_sample_stride;

/// The limit on gap-filled rows per table row, beyond the first million.
const MAX_FILLED_ROWS_PER_ROW: usize = 20;

/// The concatenated rows of all homes, divided into segments at long gaps.
pub struct Dataset {
    /// The model's inputs.
    pub rows: Rows,
    /// The number of labels per row.
    pub appliance_count: usize,
    /// The indices of the rows with at least one label.
    pub labelled_rows: Vec<u32>,
    /// Row-major, with NaN for unmeasured and held-out values.
    labels: Vec<f32>,
    segment_starts: Vec<usize>,
}

impl Dataset {
    /// `homes` must have the period and the inputs of `card`.
    pub(crate) fn new(card: &Card, homes: &[Table]) -> Result<Self> {
        let input_count = card.inputs.len();
        let appliance_count = card.appliances.len();
        let max_row_count =
            1_000_000 + MAX_FILLED_ROWS_PER_ROW * homes.iter().map(Table::len).sum::<usize>();
        let mut rows = Rows::new(input_count);
        let mut labels = Vec::new();
        let mut readings = vec![0.0; input_count];
        for home in homes {
            let input_columns: Vec<&[f32]> = card
                .inputs
                .iter()
                .filter_map(|name| home.column(name))
                .collect();
            let label_columns: Vec<Option<&[f32]>> = card
                .appliance_names()
                .map(|name| home.column(&name))
                .collect();
            let mut gap_filler = GapFiller::new(card, input_count);
            for (row, time) in home.times().iter().enumerate() {
                for (reading, column) in readings.iter_mut().zip(&input_columns) {
                    *reading = column[row];
                }
                if gap_filler.push(card, *time, &readings, &mut |info, readings| {
                    rows.push(info, readings)
                }) {
                    labels.resize((rows.row_count() - 1) * appliance_count, f32::NAN);
                    labels.extend(label_columns.iter().map(|column| {
                        column
                            .map(|column| column[row])
                            .filter(|label| label.abs() < 1e9)
                            .unwrap_or(f32::NAN)
                    }));
                }
                if rows.row_count() > max_row_count {
                    let cause =
                        format!("at a period of {} the data is nearly all gaps", card.period);
                    return Err(Error::input(
                        cause,
                        "train with a longer --period, or a shorter --max-gap",
                    ));
                }
            }
            gap_filler.end_segment(card, &mut |info, readings| rows.push(info, readings));
        }
        labels.resize(rows.row_count() * appliance_count, f32::NAN);
        let segment_starts = (0..rows.row_count())
            .filter(|row| rows.infos[*row].is_segment_start)
            .collect();
        let mut data = Self {
            rows,
            appliance_count,
            labelled_rows: Vec::new(),
            labels,
            segment_starts,
        };
        data.index_labels();
        Ok(data)
    }

    fn index_labels(&mut self) {
        let has_label = |row: &usize| {
            self.get_labels(*row..row + 1)
                .iter()
                .any(|label| !label.is_nan())
        };
        self.labelled_rows = (0..self.rows.row_count())
            .filter(has_label)
            .map(|row| row as u32)
            .collect();
    }

    /// Returns the labels of `rows` in row-major order, with NaN for missing labels.
    pub fn get_labels(&self, rows: Range<usize>) -> &[f32] {
        &self.labels[rows.start * self.appliance_count..rows.end * self.appliance_count]
    }

    /// Returns the label of `appliance` in `row`, or NaN.
    pub fn get_label(&self, row: usize, appliance: usize) -> f32 {
        self.labels[row * self.appliance_count + appliance]
    }

    /// Removes and returns the labels of `blocks`, so that training cannot read those labels.
    pub(crate) fn take_labels(&mut self, blocks: &[Range<usize>]) -> Vec<f32> {
        let mut removed_labels = Vec::new();
        for block in blocks {
            removed_labels.extend_from_slice(self.get_labels(block.clone()));
            self.labels[block.start * self.appliance_count..block.end * self.appliance_count]
                .fill(f32::NAN);
        }
        self.index_labels();
        removed_labels
    }

    /// Iterates over the labels of `appliance` that are not NaN.
    pub fn iter_labels(&self, appliance: usize) -> impl Iterator<Item = f32> + Clone {
        self.labels
            .iter()
            .skip(appliance)
            .step_by(self.appliance_count)
            .copied()
            .filter(|label| !label.is_nan())
    }

    /// Returns the segment that contains `row`.
    pub fn find_segment(&self, row: usize) -> Range<usize> {
        let next = self.segment_starts.partition_point(|start| *start <= row);
        let end = self.segment_starts.get(next).copied();
        self.segment_starts[next - 1]..end.unwrap_or(self.rows.row_count())
    }

    /// Splits `rows` at segment boundaries.
    pub fn split_segments(&self, mut rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = Some(rows.start).filter(|_| !rows.is_empty())?;
            rows.start = self.find_segment(start).end.min(rows.end);
            Some(start..rows.start)
        })
    }

    /// Iterates over `(reference value, sum of labels)` for an evenly spaced sample of the labelled
    /// rows.
    pub fn sample_totals(
        &self,
        reference: &ReferenceSignal,
    ) -> impl Iterator<Item = (f32, f32)> + Clone {
        let stride = compute_sample_stride(self.labelled_rows.len());
        self.labelled_rows.iter().step_by(stride).map(move |row| {
            let row = *row as usize;
            let label_sum = self
                .get_labels(row..row + 1)
                .iter()
                .filter(|label| !label.is_nan())
                .sum();
            (reference.compute_value(self.rows.get_row(row)), label_sum)
        })
    }

    /// Iterates over the bit patterns of all readings and labels, for hashing.
    pub(crate) fn iter_bits(&self) -> impl Iterator<Item = u32> {
        let readings = self.rows.get_readings(0..self.rows.row_count());
        readings
            .iter()
            .chain(&self.labels)
            .map(|value| value.to_bits())
    }
}
