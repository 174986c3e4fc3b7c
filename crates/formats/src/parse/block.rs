//! The output of every parser: consecutive rows of a file, in file order.

use std::collections::HashMap;

use wattsplit_signal::{Error, Result, Time};

use super::batch::{Batch, UNAVAILABLE, split_f64};
use super::defects::DefectCounts;
use crate::text::cells;
use crate::text::number::narrow_to_f32;
use crate::timezone::ResolvedTime;

/// A column that is parsed as numbers.
#[derive(Clone, Debug)]
pub struct SelectedColumn {
    pub column: usize,
    pub label: String,
    /// The index of the column's first buffer.
    pub buffer_index: usize,
    /// The factor to the table's unit. With `None`, the unscaled values fill two buffers.
    pub scale: Option<f64>,
}

impl SelectedColumn {
    #[inline]
    pub fn set(&self, row: &mut [f32], value: f64) {
        match self.scale {
            Some(scale) => row[self.buffer_index] = narrow_to_f32(value * scale),
            None => row[self.buffer_index..][..2].copy_from_slice(&split_f64(value)),
        }
    }

    /// Marks the column's cell in `row` as explicitly unavailable.
    pub fn set_unavailable(&self, row: &mut [f32]) {
        row[self.buffer_index] = UNAVAILABLE;
    }

    /// Converts all `values` of the column to buffers.
    pub fn build_buffers(&self, values: impl Iterator<Item = f64>) -> Vec<Vec<f32>> {
        match self.scale {
            Some(scale) => vec![values.map(|value| narrow_to_f32(value * scale)).collect()],
            None => <[_; 2]>::from(
                values
                    .map(|value| split_f64(value).into())
                    .unzip::<f32, f32, Vec<_>, Vec<_>>(),
            )
            .into(),
        }
    }

    pub fn buffer_end(&self) -> usize {
        self.buffer_index + if self.scale.is_some() { 1 } else { 2 }
    }
}

/// Identifies a row's meter and series in a fleet or a long table. Absent fields are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    pub meter: String,
    pub series: String,
    pub unit: String,
}

#[derive(Default)]
pub struct Block {
    pub batch: Batch,
    /// The distinct keys, or none if the table has no key columns. `runs` has the key index and
    /// first row of each run.
    pub keys: Vec<Key>,
    pub runs: Vec<(usize, usize)>,
    /// The index of each row in a daylight-saving fold, with the fold's duration.
    pub folds: Vec<(usize, Time)>,
    /// For each key, the first error that is not confined to one row, such as an ambiguous decimal
    /// mark.
    pub errors: HashMap<usize, Error>,
    /// By index in `keys`, which is 0 in a table without keys, and by buffer.
    pub unreadable_cells: DefectCounts<(usize, usize)>,
    /// The rows that were dropped, by meter id.
    pub malformed_rows: DefectCounts<String>,
    key_indices: HashMap<Vec<u8>, usize>,
    last: (Vec<u8>, usize),
    scratch: Vec<u8>,
}

impl Block {
    pub fn new(batch: Batch) -> Self {
        Self {
            batch,
            ..Self::default()
        }
    }

    /// Returns the index in `keys` of the meter, series and unit in `parts`, adding the key if new.
    pub fn intern_key(&mut self, parts: [&[u8]; 3]) -> Result<usize> {
        self.scratch.clear();
        for part in parts {
            self.scratch.extend_from_slice(part);
            self.scratch.push(0);
        }
        if self.scratch != self.last.0 {
            self.last.1 = match self.key_indices.get(&self.scratch) {
                Some(index) => *index,
                None => {
                    let [meter, series, unit] =
                        parts.map(|part| cells::decode_name(part).map(String::from));
                    self.keys.push(Key {
                        meter: meter?,
                        series: series?,
                        unit: unit?,
                    });
                    self.key_indices
                        .insert(self.scratch.clone(), self.keys.len() - 1);
                    self.keys.len() - 1
                }
            };
            std::mem::swap(&mut self.scratch, &mut self.last.0);
        }
        Ok(self.last.1)
    }

    /// Counts a dropped row. `meter_cell` is empty if the row's meter is unknown.
    pub fn record_malformed_row(&mut self, meter_cell: &[u8], make_error: impl FnOnce() -> Error) {
        self.malformed_rows.record(
            cells::decode_name(meter_cell)
                .unwrap_or_default()
                .into_owned(),
            make_error,
        );
    }

    /// Whether the last two rows have the same key.
    pub fn continues_run(&self) -> bool {
        self.runs
            .last()
            .is_some_and(|(_, start)| start + 1 < self.batch.len())
    }

    /// Appends a row's time. The caller appends the values.
    #[inline]
    pub fn push_time(&mut self, ResolvedTime { time, fold }: ResolvedTime, key: Option<usize>) {
        let row = self.batch.len();
        if fold != 0 {
            self.folds.push((row, fold));
        }
        if let Some(key) = key.filter(|key| self.runs.last().is_none_or(|(last, _)| last != key)) {
            self.runs.push((key, row));
        }
        self.batch.times.push(time);
    }
}
