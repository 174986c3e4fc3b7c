//! The path from a model's input rows to its complete rows, which `Splitter` and `Stream` share.

use wattsplit_signal::{Result, Table, Time};

use super::check::{CheckOutcome, InputCheck, Mismatch};
use crate::gap_filler::GapFiller;
use crate::rows::RowInfo;
use crate::{Card, Model};

/// Bounds the memory of withheld rows at short periods. Older rows are dropped.
const MAX_WITHHELD_ROWS: usize = 100_000;
/// The fraction by which a denoised mains may differ from the sum of its appliances.
const DENOISED_TOLERANCE: f64 = 0.02;

/// Passes rows to the [`GapFiller`] once they are known to match the model's training data.
///
/// Rows at the start that suggest a mismatch are withheld until a later row refutes or confirms it.
#[derive(Clone)]
pub struct InputGate {
    check: InputCheck,
    gap_filler: GapFiller,
    width: usize,
    withheld_times: Vec<Time>,
    withheld_readings: Vec<f32>,
    /// The number of rows dropped for a mismatch, and the last such mismatch.
    rejected: Option<(usize, Mismatch)>,
    /// The sums of a denoised model's mains and of its deviation from the appliances' total.
    denoised_sums: [f64; 2],
    mains_indices: Vec<usize>,
    row_count: usize,
    export_row_count: usize,
}

impl InputGate {
    /// Rows have `width` readings, as in [`GapFiller::new`].
    pub fn new(model: &Model, width: usize) -> Self {
        Self {
            check: InputCheck::new(model),
            gap_filler: GapFiller::new(model.card(), width),
            width,
            withheld_times: Vec::new(),
            withheld_readings: Vec::new(),
            rejected: None,
            denoised_sums: [0.0; 2],
            mains_indices: model.card().mains_inputs(),
            row_count: 0,
            export_row_count: 0,
        }
    }

    /// The number of rows that have been passed on.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    pub fn is_withholding(&self) -> bool {
        !self.withheld_times.is_empty()
    }

    /// Takes a row on the card's grid. Returns false if that row will get no estimate.
    #[inline]
    pub fn push(
        &mut self,
        card: &Card,
        time: Time,
        readings: &[f32],
        sink: &mut impl FnMut(RowInfo, &[f32]),
    ) -> bool {
        match self.check.push(readings) {
            CheckOutcome::Valid => {
                if self.is_withholding() {
                    self.release_rows(card, sink);
                }
                self.forward_row(card, time, readings, sink)
            }
            CheckOutcome::Suspect(mismatch) => {
                if self.withheld_times.len() == MAX_WITHHELD_ROWS {
                    self.reject_rows(mismatch, 0);
                }
                self.withheld_times.push(time);
                self.withheld_readings.extend_from_slice(readings);
                true
            }
            CheckOutcome::Invalid(mismatch) => {
                self.reject_rows(mismatch, 1);
                self.gap_filler.end_segment(card, sink);
                false
            }
        }
    }

    /// Compares a denoised model's mains with its appliances, if `chunk` has them all. That
    /// comparison replaces the statistical one.
    pub fn compare_denoised(&mut self, card: &Card, chunk: &Table) {
        if !card.training.denoised || self.mains_indices.is_empty() {
            return;
        }
        let appliances: Option<Vec<_>> = card
            .appliance_names()
            .map(|name| chunk.column(&name))
            .collect();
        let mains: Option<Vec<_>> = self
            .mains_indices
            .iter()
            .map(|index| chunk.column(&card.inputs[*index]))
            .collect();
        let (Some(appliances), Some(mains)) = (appliances, mains) else {
            return;
        };
        for row in 0..chunk.len() {
            let sum_row = |columns: &[&[f32]]| {
                columns
                    .iter()
                    .map(|column| f64::from(column[row]))
                    .sum::<f64>()
            };
            let total = sum_row(&mains);
            let deviation = sum_row(&mains) - sum_row(&appliances);
            if deviation.is_finite() {
                self.denoised_sums[0] += total.abs();
                self.denoised_sums[1] += deviation.abs();
            }
        }
        if self.denoised_sums[0] > 0.0 {
            self.check.dismiss(Mismatch::NotDenoised);
        }
    }

    /// Ends the segment. Withheld rows are passed on, unless the data as a whole mismatches.
    pub fn end(&mut self, card: &Card, sink: &mut impl FnMut(RowInfo, &[f32])) {
        if self.validate(true).is_ok() {
            self.release_rows(card, sink);
        }
        self.gap_filler.end_segment(card, sink);
    }

    /// Fails if the data as a whole mismatches. `is_complete` says that no more rows will come.
    pub fn validate(&self, is_complete: bool) -> Result<()> {
        if self.denoised_sums[1] > DENOISED_TOLERANCE * self.denoised_sums[0] {
            return Err(Mismatch::NotDenoised.to_error());
        }
        self.check.validate(is_complete)
    }

    /// Describes why the last row has no estimate, if that is due to a persistent condition.
    pub fn describe_outage(&self) -> Option<String> {
        match self.check.get_outcome() {
            CheckOutcome::Valid => self.gap_filler.describe_outage(),
            CheckOutcome::Suspect(_) if !self.is_withholding() => None,
            CheckOutcome::Suspect(mismatch) | CheckOutcome::Invalid(mismatch) => {
                let (cause, hint) = mismatch.describe();
                Some(format!("{cause}; {hint}"))
            }
        }
    }

    /// Describes the rows that were not used, and any export to the grid.
    pub fn collect_warnings(&self) -> Vec<String> {
        let rejected = self.rejected.map(|(count, mismatch)| {
            let (cause, hint) = mismatch.describe();
            format!("{count} rows have no estimate: in them, {cause}; {hint}")
        });
        let export = Card::describe_export(self.export_row_count, self.row_count);
        self.gap_filler
            .collect_warnings()
            .chain(rejected)
            .chain(export)
            .collect()
    }

    #[inline]
    fn forward_row(
        &mut self,
        card: &Card,
        time: Time,
        readings: &[f32],
        sink: &mut impl FnMut(RowInfo, &[f32]),
    ) -> bool {
        let is_taken = self.gap_filler.push(card, time, readings, sink);
        let mains = self
            .mains_indices
            .iter()
            .map(|index| readings[*index])
            .sum();
        self.row_count += usize::from(is_taken);
        self.export_row_count += usize::from(is_taken && card.is_export(mains));
        is_taken
    }

    fn release_rows(&mut self, card: &Card, sink: &mut impl FnMut(RowInfo, &[f32])) {
        let times = std::mem::take(&mut self.withheld_times);
        let readings = std::mem::take(&mut self.withheld_readings);
        for (time, row) in times.into_iter().zip(readings.chunks_exact(self.width)) {
            self.forward_row(card, time, row, sink);
        }
    }

    /// Drops the withheld rows, and counts them together with `current_count` further rows.
    fn reject_rows(&mut self, mismatch: Mismatch, current_count: usize) {
        let earlier_count = self.rejected.map_or(0, |(count, _)| count);
        self.rejected = Some((
            earlier_count + self.withheld_times.len() + current_count,
            mismatch,
        ));
        self.withheld_times = Vec::new();
        self.withheld_readings = Vec::new();
    }
}
