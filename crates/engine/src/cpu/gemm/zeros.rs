//! Zero skipping. After a ReLU most channels are zero, and mostly the same channels in adjacent
//! rows. A group of rows therefore multiplies only the words that are non-zero in at least one row.
//! No sum changes.

use fearless_simd::prelude::*;

use super::format::OperandFormat;
use super::matrix::Axis;
use super::rhs::PackedRhs;
use super::rows::RowOffsets;
use crate::cpu::simd::{load, vector_offsets};

/// The number of rows that share a list of words. A multiple of every tile height.
pub const ROWS_PER_GROUP: usize = 12;
/// For smaller matrices, the scan costs more than skipping saves.
const MIN_COLUMNS: usize = 128;
const MIN_DEPTH: usize = 64;

/// A word's offset within an LHS row, and the word's index along the inner axis.
#[derive(Clone, Copy)]
pub struct WordIndex {
    pub offset: usize,
    pub inner_index: usize,
}

/// The words that each group of rows must multiply.
#[derive(Default)]
pub struct NonZeroIndices {
    words: Vec<WordIndex>,
    /// The start of each group in `words`, followed by the end of the last group.
    group_starts: Vec<usize>,
}

impl NonZeroIndices {
    #[inline(always)]
    pub fn get_for_row(&self, row: usize) -> &[WordIndex] {
        &self.words
            [self.group_starts[row / ROWS_PER_GROUP]..self.group_starts[row / ROWS_PER_GROUP + 1]]
    }

    /// Lists the non-zero words of `rows` in `lhs`. Returns false early if the first group has too
    /// few zeros.
    #[inline(always)]
    pub(super) fn scan_rows<S: Simd>(
        &mut self,
        simd: S,
        lhs: &[f32],
        inner: Axis,
        rows: &[RowOffsets],
        rhs: &PackedRhs,
    ) -> bool {
        let Self {
            words,
            group_starts,
        } = self;
        let depth = rhs.depth;
        let magnitude_mask: u32 = match rhs.format {
            OperandFormat::F32 | OperandFormat::Bf16Emulated => 0x7fff_ffff,
            OperandFormat::Bf16Packed => 0x7fff_7fff,
            OperandFormat::Int8Packed => u32::MAX,
        };
        words.clear();
        group_starts.clear();
        // Reserves for the worst case, so that a stream's allocations do not depend on the data.
        words.reserve(depth * rows.len().div_ceil(ROWS_PER_GROUP));
        group_starts.reserve(rows.len().div_ceil(ROWS_PER_GROUP) + 1);
        group_starts.push(0);
        for group in rows.chunks(ROWS_PER_GROUP) {
            let mut inner_index = 0;
            for run in inner.runs {
                for vector_start in vector_offsets(simd, run.len) {
                    let mut bits = S::u32s::splat(simd, 0);
                    for row in group {
                        bits |= load(simd, lhs, row.lhs + run.start + vector_start).to_bits();
                    }
                    let valid_lanes = (1 << S::f32s::LEN.min(run.len - vector_start)) - 1;
                    let mut non_zero_lanes =
                        (bits & magnitude_mask).simd_ne(0).to_bitmask() & valid_lanes;
                    while non_zero_lanes != 0 {
                        let word = vector_start + non_zero_lanes.trailing_zeros() as usize;
                        words.push(WordIndex {
                            offset: run.start + word,
                            inner_index: inner_index + word,
                        });
                        non_zero_lanes &= non_zero_lanes - 1;
                    }
                }
                inner_index += run.len;
            }
            if group_starts.len() == 1 && words.len() > depth / 8 * 7 {
                return false;
            }
            group_starts.push(words.len());
        }
        true
    }
}

impl PackedRhs {
    #[inline(always)]
    pub(super) fn benefits_from_zero_skipping(&self) -> bool {
        self.column_count >= MIN_COLUMNS && self.depth >= MIN_DEPTH
    }
}
