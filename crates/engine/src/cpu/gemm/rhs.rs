//! The RHS of a GEMM, packed in the order that the tiled kernel reads.

use fearless_simd::{dispatch, prelude::*};

use super::format::OperandFormat;
use super::matrix::{IndexRun, MatrixView};
use super::{bf16, int8};
use crate::cpu::math::ROUNDING_BIAS;
use crate::cpu::simd::{AlignedBuffer, SimdLevel, align_stack, load, splat, store, vector_offsets};
use crate::slice::CACHE_LINE_FLOATS;

/// A matrix split into column panels a few vectors wide, each stored in row-major order.
#[derive(Default)]
pub struct PackedRhs {
    pub(super) words: AlignedBuffer,
    pub(super) format: OperandFormat,
    /// The length of the inner axis, in words.
    pub(super) depth: usize,
    pub(super) column_count: usize,
    pub(super) lane_count: usize,
    /// In int8, each column's quantisation step, and the sum of the column's quantised values.
    pub(super) column_scales: AlignedBuffer,
    pub(super) column_sums: AlignedBuffer,
    pub(super) tail: TailColumns,
    /// Each panel's first column and width in vectors. Tail columns have the last panel to
    /// themselves.
    pub(super) panels: Vec<(usize, usize)>,
}

/// Whether the CPU has 32 vector registers, which hold a 6 x 4 tile. 16 registers hold 6 x 2 or 4 x
/// 3.
pub const fn has_many_registers(lane_count: usize) -> bool {
    lane_count == 16 || cfg!(target_arch = "aarch64")
}

/// Returns the width in vectors of all but the last panels.
pub const fn max_panel_vectors(lane_count: usize) -> usize {
    if has_many_registers(lane_count) { 4 } else { 2 }
}

impl PackedRhs {
    /// Packs `matrix` for an untransposed LHS that has one tap per run of `matrix.rows`. The
    /// contiguous axis of `matrix` must be zero-padded to whole vectors.
    pub fn pack(&mut self, simd_level: SimdLevel, format: OperandFormat, matrix: MatrixView) {
        self.reset(simd_level, format, matrix);
        self.choose_tail_columns(format.count_words(matrix.rows.runs[0].len));
        self.split_into_panels();
        match format {
            _ if matrix.columns.stride != 1 => {
                dispatch!(simd_level.level, simd => self.fill_transposed(simd, matrix))
            }
            OperandFormat::Int8Packed => {
                dispatch!(simd_level.level, simd => self.fill_int8(simd, matrix))
            }
            _ => dispatch!(simd_level.level, simd => {
                self.fill_panels::<_, false>(simd, matrix)
            }),
        }
        self.fill_tail_columns();
    }

    /// Packs `matrix` for a transposed LHS, whose words pair one row from each half of a run.
    pub fn pack_for_transposed_lhs(
        &mut self,
        simd_level: SimdLevel,
        format: OperandFormat,
        matrix: MatrixView,
    ) {
        self.reset(simd_level, format, matrix);
        self.split_into_panels();
        dispatch!(simd_level.level, simd => {
            self.fill_panels::<_, true>(simd, matrix)
        });
    }

    /// Like [`Self::pack_for_transposed_lhs`], for a `matrix` that already consists of words in
    /// `format`.
    pub fn pack_words(&mut self, simd_level: SimdLevel, format: OperandFormat, matrix: MatrixView) {
        self.pack_for_transposed_lhs(simd_level, OperandFormat::F32, matrix);
        self.format = format;
    }

    fn reset(&mut self, simd_level: SimdLevel, format: OperandFormat, matrix: MatrixView) {
        assert!(matches!(matrix.columns.runs, [IndexRun { start: 0, .. }]));
        self.format = format;
        self.lane_count = simd_level.lane_count();
        self.column_count = matrix.columns.len();
        self.depth = matrix
            .rows
            .runs
            .iter()
            .map(|run| format.count_words(run.len))
            .sum();
        self.words
            .ensure_len(self.depth * self.column_count.next_multiple_of(self.lane_count));
        self.tail.column_count = 0;
    }

    /// Whether every column is summed in the order of the inner axis.
    pub fn has_sequential_sums(&self) -> bool {
        self.tail.column_count == 0
    }

    fn split_into_panels(&mut self) {
        let lane_count = self.lane_count;
        let mut column = 0;
        self.panels.clear();
        while column < self.column_count {
            // Avoids a remainder of one vector, which has too few accumulators to saturate the
            // multipliers.
            let vector_count = match (
                (self.column_count - self.tail.column_count - column).div_ceil(lane_count),
                has_many_registers(lane_count),
            ) {
                (5, true) | (3, false) => 3,
                (remaining, _) => remaining.clamp(1, max_panel_vectors(lane_count)),
            };
            self.panels.push((column, vector_count));
            column += vector_count * lane_count;
        }
    }

    #[inline(always)]
    fn fill_panels<S: Simd, const PAIR_HALVES: bool>(&mut self, simd: S, matrix: MatrixView) {
        let lane_count = S::f32s::LEN;
        let format = self.format;
        for &(column, panel_vectors) in &self.panels {
            let mut lines =
                self.words[column * self.depth..].chunks_exact_mut(panel_vectors * lane_count);
            for run in matrix.rows.runs {
                let words = format.count_words(run.len);
                let row = |row: usize| {
                    &matrix.data[(run.start + row) * matrix.rows.stride + column..]
                        [..panel_vectors * lane_count]
                };
                for (word, line) in (0..words).zip(&mut lines) {
                    let [first, second] = if PAIR_HALVES {
                        [word, word + words]
                    } else {
                        [2 * word, 2 * word + 1]
                    };
                    if format == OperandFormat::Bf16Packed {
                        let second = if second < run.len {
                            row(second)
                        } else {
                            &[0.0; 4 * CACHE_LINE_FLOATS]
                        };
                        bf16::pack_row_pairs(simd, row(first), second, line);
                    } else {
                        for offset in vector_offsets(simd, line.len()) {
                            store(
                                simd,
                                line,
                                offset,
                                format.round_if_emulated::<S>(load(simd, row(word), offset)),
                            );
                        }
                    }
                }
            }
        }
    }

    /// Packs a `matrix` whose inner axis is contiguous, transposing one square block of words at a
    /// time.
    #[inline(always)]
    fn fill_transposed<S: Simd>(&mut self, simd: S, matrix: MatrixView) {
        let lane_count = S::f32s::LEN;
        let zero = splat(simd, 0.0);
        let format = self.format;
        assert!(format != OperandFormat::Int8Packed && matrix.rows.stride == 1);
        align_stack();
        for &(first, panel_vectors) in &self.panels {
            for column in (first..).step_by(lane_count).take(panel_vectors) {
                let mut offset = first * self.depth + column - first;
                for run in matrix.rows.runs {
                    for word in vector_offsets(simd, format.count_words(run.len)) {
                        let mut block = [zero; CACHE_LINE_FLOATS];
                        for (words, column) in block
                            .iter_mut()
                            .take(lane_count)
                            .zip(column..self.column_count)
                        {
                            let floats = &matrix.data[column * matrix.columns.stride + run.start..];
                            *words = match format {
                                OperandFormat::Bf16Packed => bf16::pack_adjacent_vector(
                                    simd,
                                    &floats[..run.len.next_multiple_of(lane_count)],
                                    word,
                                ),
                                _ => format.round_if_emulated::<S>(load(simd, floats, word)),
                            };
                        }
                        for _ in 0..lane_count.ilog2() {
                            let previous_block = block;
                            for half in 0..lane_count / 2 {
                                (block[2 * half], block[2 * half + 1]) = previous_block[half]
                                    .interleave(previous_block[half + lane_count / 2]);
                            }
                        }
                        for words in &block[..lane_count.min(format.count_words(run.len) - word)] {
                            store(simd, &mut self.words, offset, *words);
                            offset += panel_vectors * lane_count;
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn fill_int8<S: Simd>(&mut self, simd: S, matrix: MatrixView) {
        let lane_count = S::f32s::LEN;
        let padded = self.column_count.next_multiple_of(S::f32s::LEN);
        let column_scales = self.column_scales.ensure_len(padded);
        let column_sums = self.column_sums.ensure_len(padded);
        for &(first, panel_vectors) in &self.panels {
            for column in (first..).step_by(lane_count).take(panel_vectors) {
                let mut max_magnitude = splat(simd, 0.0);
                let mut total = splat(simd, 0.0);
                for run in matrix.rows.runs {
                    for row in run.start..run.start + run.len {
                        max_magnitude =
                            max_magnitude.max(load_matrix_vector(simd, matrix, row, column).abs());
                    }
                }
                let step = int8::compute_weight_step::<S>(max_magnitude);
                let inverse_step = splat(simd, 1.0) / step;
                let mut offset = first * self.depth + column - first;
                for run in matrix.rows.runs {
                    for quad in (0..run.len).step_by(4) {
                        let mut word = S::u32s::splat(simd, 0);
                        for (row, shift) in (quad..run.len).zip([0, 8, 16, 24]) {
                            let byte = int8::quantise_vector::<S>(
                                load_matrix_vector(simd, matrix, run.start + row, column),
                                inverse_step,
                                0.0,
                            );
                            total += byte - ROUNDING_BIAS;
                            word |= (byte.to_bits() & 0xff) << shift;
                        }
                        store(simd, &mut self.words, offset, S::f32s::from_bits(word));
                        offset += panel_vectors * lane_count;
                    }
                }
                store(simd, column_scales, column, step);
                store(simd, column_sums, column, total);
            }
        }
    }
}

#[inline(always)]
fn load_matrix_vector<S: Simd>(simd: S, matrix: MatrixView, row: usize, column: usize) -> S::f32s {
    load(simd, matrix.data, row * matrix.rows.stride + column)
}

/// The approximate cost of a horizontal sum, in multiplications.
const REDUCTION_COST: usize = 8;

/// The last few columns of an RHS, which would leave most lanes of a vector empty. Their kernel
/// vectorises along the inner axis instead, tap by tap, and ends with a horizontal sum.
#[derive(Default)]
pub struct TailColumns {
    pub column_count: usize,
    pub tap_words: usize,
    /// Ordered by column, then tap. Each tap is zero-padded to whole vectors.
    pub words: AlignedBuffer,
}

impl PackedRhs {
    /// Chooses the number of tail columns. `depth` must be set.
    fn choose_tail_columns(&mut self, tap_words: usize) {
        let rest = self.column_count % self.lane_count;
        let vector_count = self.depth / tap_words * tap_words.div_ceil(self.lane_count);
        self.tail.column_count = if rest * (2 * vector_count + REDUCTION_COST) < self.depth {
            rest
        } else {
            0
        };
        self.tail.tap_words = tap_words;
    }

    /// Repacks the tail columns from their panel, which is one vector wide.
    fn fill_tail_columns(&mut self) {
        let TailColumns {
            column_count,
            tap_words,
            ref mut words,
        } = self.tail;
        if column_count == 0 {
            return;
        }
        let panel = &self.words[(self.column_count - column_count) * self.depth..];
        let padded = tap_words.next_multiple_of(self.lane_count);
        let taps = self.depth / tap_words;
        for (index, tap) in words
            .ensure_len(column_count * taps * padded)
            .chunks_exact_mut(padded)
            .enumerate()
        {
            let column = panel[index % taps * tap_words * self.lane_count + index / taps..]
                .iter()
                .step_by(self.lane_count);
            tap[..tap_words]
                .iter_mut()
                .zip(column)
                .for_each(|(word, packed)| *word = *packed);
            tap[tap_words..].fill(0.0);
        }
    }
}
