//! Buffers padded to whole SIMD vectors, and the loop that combines two buffers into an image
//! plane.

use std::ops::{Deref, DerefMut};

use fearless_simd::{f32x16, prelude::*};

pub const LANES: usize = 16;

/// A vector of floats padded to a multiple of [`LANES`]. No result depends on the padding values.
#[derive(Clone, Debug)]
pub struct PaddedVec {
    len: usize,
    pub blocks: Vec<[f32; LANES]>,
}

impl PaddedVec {
    pub fn zeros(len: usize) -> Self {
        Self {
            len,
            blocks: vec![[0.0; LANES]; len.div_ceil(LANES)],
        }
    }

    #[inline(always)]
    pub fn load_block<S: Simd>(&self, simd: S, block: usize) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.blocks[block])
    }
}

impl Deref for PaddedVec {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.blocks.as_flattened()[..self.len]
    }
}

impl DerefMut for PaddedVec {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.blocks.as_flattened_mut()[..self.len]
    }
}

/// Sets `plane[r, c]` to `compute_cell(rows[r], columns[c])`, with `N` values per row and column.
#[inline(always)]
pub fn fill_outer<S: Simd, const N: usize>(
    simd: S,
    rows: [&PaddedVec; N],
    columns: [&PaddedVec; N],
    plane: &mut [f32],
    compute_cell: impl Fn([f32x16<S>; N], [f32x16<S>; N]) -> f32x16<S>,
) {
    let width = columns[0].len();
    let zeros = [f32x16::splat(simd, 0.0); N];
    let rows = rows.map(|values| &values[..width]);
    let block_count = width.div_ceil(LANES);
    let columns = columns.map(|values| &values.blocks[..block_count]);
    // Stores are sequential, so the hardware prefetcher can follow.
    for row_index in 0..width {
        let mut row = zeros;
        let mut column = zeros;
        let destination = &mut plane[row_index * width..];
        for n in 0..N {
            row[n] = f32x16::splat(simd, rows[n][row_index]);
        }
        for block in 0..block_count {
            for n in 0..N {
                column[n] = f32x16::load_array_ref(simd, &columns[n][block]);
            }
            store_truncated(compute_cell(row, column), &mut destination[block * LANES..]);
        }
    }
}

/// Stores as many lanes of `cells` as fit in `destination`.
///
/// A row's last vector overlaps the next row, which is written later, so no width needs a scalar
/// tail loop.
#[inline(always)]
pub fn store_truncated<S: Simd>(cells: f32x16<S>, destination: &mut [f32]) {
    match destination.first_chunk_mut() {
        Some(block) => cells.store_array(block),
        None => destination.copy_from_slice(&cells.to_array()[..destination.len()]),
    }
}
