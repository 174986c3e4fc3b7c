//! Deterministic subsampling of a test fold.

use wattsplit_signal::{Column, Table};

const MAX_BLOCK_COUNT: usize = 24;
/// Offsetting blocks by multiples of this keeps the blocks from aligning with one time of day.
const INVERSE_GOLDEN_RATIO: f64 = 0.618;

/// The context rows to include around each sampled block.
#[derive(Clone, Copy, Default)]
pub struct Margins {
    pub rows_before: usize,
    pub rows_after: usize,
}

/// Returns about `sample_size` ascending indices below `row_count`, in evenly spaced blocks, plus
/// the `margins` of each block. Returns all indices if `sample_size` is `None`.
pub fn sample_row_indices(
    row_count: usize,
    sample_size: Option<usize>,
    margins: Margins,
) -> Vec<usize> {
    let Some(sample_size) = sample_size.filter(|size| *size < row_count) else {
        return (0..row_count).collect();
    };
    let block_count = MAX_BLOCK_COUNT.min(sample_size);
    let stride = row_count / block_count;
    let block_length = sample_size / block_count;
    let mut indices: Vec<usize> = Vec::new();
    for block_index in 0..block_count {
        let jitter = (0.5 + block_index as f64 * INVERSE_GOLDEN_RATIO).fract();
        let block_start = block_index * stride + (jitter * (stride - block_length) as f64) as usize;
        let previous_end = indices.last().map_or(0, |last| last + 1);
        let start = block_start
            .saturating_sub(margins.rows_before)
            .max(previous_end);
        let end = (block_start + block_length)
            .saturating_add(margins.rows_after)
            .min(row_count);
        indices.extend(start..end);
    }
    indices
}

/// Copies the rows of `table` at `row_indices`, which must be ascending.
pub fn select_rows(table: &Table, row_indices: &[usize]) -> Table {
    let times = row_indices.iter().map(|row| table.times()[*row]).collect();
    let columns = table.columns().iter().map(|column| {
        let values = row_indices.iter().map(|row| column.values[*row]).collect();
        Column::new(column.name.clone(), values)
    });
    Table::new(table.period(), times, columns.collect()).expect("`row_indices` is ascending")
}
