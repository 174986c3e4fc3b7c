//! GEMM of a single row, which is memory-bound. Skips the weight rows of zero operands, which are
//! common after a ReLU. The result is bit-identical to the tiled kernel.

use fearless_simd::{dispatch, prelude::*};

use super::bf16::round_to_bf16;
use super::format::OperandFormat;
use super::lhs::TapWindow;
use super::matrix::{GemmOutput, InitialValue};
use super::scratch::GemmScratch;
use crate::cpu::simd::{SimdLevel, load, splat, store};
use crate::slice::CACHE_LINE_FLOATS;

/// A row-major weight matrix whose rows are padded to whole cache lines.
#[derive(Clone, Copy)]
pub struct UnpackedRhs<'a> {
    pub data: &'a [f32],
    pub column_count: usize,
    pub format: OperandFormat,
}

/// Multiplies `lhs`, which has one position, by `rhs`.
pub fn multiply_sparse_row(
    simd_level: SimdLevel,
    lhs: TapWindow,
    rhs: UnpackedRhs,
    output: GemmOutput,
    scratch: &mut GemmScratch,
) {
    let UnpackedRhs {
        data: weights,
        column_count,
        format,
    } = rhs;
    let row_stride = column_count.next_multiple_of(CACHE_LINE_FLOATS);
    let inner_len = lhs.taps.len() * lhs.channel_count;
    if scratch.non_zero_terms.len() < inner_len {
        scratch.non_zero_terms.resize(inner_len, (0.0, 0));
    }
    let non_zero_terms = &mut scratch.non_zero_terms[..inner_len];
    let mut term_count = 0;
    let mut offset = 0;
    for tap in lhs.taps {
        for operand in
            &lhs.data[(lhs.positions[0].start + tap) * lhs.row_stride..][..lhs.channel_count]
        {
            non_zero_terms[term_count] = (*operand, offset);
            term_count += usize::from(operand.to_bits() != 0);
            offset += row_stride as u32;
        }
    }
    let non_zero_terms = &mut non_zero_terms[..term_count];
    if format == OperandFormat::Bf16Emulated {
        non_zero_terms
            .iter_mut()
            .for_each(|(operand, _)| *operand = round_to_bf16(*operand));
    }
    dispatch!(simd_level.level, simd => {
        multiply_columns(simd, non_zero_terms, weights, column_count, output)
    });
}

#[inline(always)]
fn multiply_columns<S: Simd>(
    simd: S,
    non_zero_terms: &[(f32, u32)],
    weights: &[f32],
    column_count: usize,
    mut output: GemmOutput,
) {
    let mut column = 0;
    while column < column_count {
        column += match (column_count - column).div_ceil(S::f32s::LEN) {
            1 => multiply_column_group::<S, 1>(simd, non_zero_terms, weights, column, &mut output),
            2 => multiply_column_group::<S, 2>(simd, non_zero_terms, weights, column, &mut output),
            3 => multiply_column_group::<S, 3>(simd, non_zero_terms, weights, column, &mut output),
            4 | 5 => {
                multiply_column_group::<S, 4>(simd, non_zero_terms, weights, column, &mut output)
            }
            6 | 7 | 12 => {
                multiply_column_group::<S, 6>(simd, non_zero_terms, weights, column, &mut output)
            }
            _ => multiply_column_group::<S, 8>(simd, non_zero_terms, weights, column, &mut output),
        };
    }
}

/// Accumulates `VECTORS` vectors of columns in registers, and returns the number of columns
/// covered.
#[inline(always)]
fn multiply_column_group<S: Simd, const VECTORS: usize>(
    simd: S,
    non_zero_terms: &[(f32, u32)],
    weights: &[f32],
    column: usize,
    output: &mut GemmOutput,
) -> usize {
    let lane_count = S::f32s::LEN;
    let zero = splat(simd, 0.0);
    let out = &mut output.data[output.rows.max_offset() + column..][..VECTORS * lane_count];
    let mut sums = [zero; VECTORS];
    for (vector, sum) in sums.iter_mut().enumerate() {
        *sum = match output.start {
            InitialValue::Zero => zero,
            InitialValue::Bias(bias) => load(simd, bias, column + vector * lane_count),
            InitialValue::Existing => load(simd, out, vector * lane_count),
        };
    }
    let weights = &weights[column..];
    for (operand, offset) in non_zero_terms {
        let operand = splat(simd, *operand);
        let row = &weights[*offset as usize..*offset as usize + VECTORS * lane_count];
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = operand.mul_add(load(simd, row, vector * lane_count), *sum);
        }
    }
    for (vector, sum) in sums.into_iter().enumerate() {
        store(
            simd,
            out,
            vector * lane_count,
            if output.relu { sum.max(zero) } else { sum },
        );
    }
    VECTORS * lane_count
}
