//! Parameter-free layers that process each row independently.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::matrix::{InputGradient, MatrixMut, MatrixRef};
use crate::cpu::layout::{Layout, Segment};
use crate::cpu::math::multiply_by_sigmoid;
use crate::cpu::simd::{load, pad_row_stride, splat, store, store_or_add, vector_offsets};
use crate::slice::CACHE_LINE_FLOATS;

/// Drops the fraction `rate` of the outputs, selected by a hash of `seed` and the element index.
#[derive(Clone, Copy)]
pub struct Dropout {
    pub rate: f32,
    pub seed: u32,
}

/// The values from a gate's forward pass that the backward pass needs.
#[derive(Clone, Copy)]
pub struct GateActivations<'a> {
    pub signal: MatrixRef<'a>,
    pub output: MatrixRef<'a>,
    pub dropout_rate: f32,
}

#[inline(always)]
pub fn apply_gate<S: Simd>(
    simd: S,
    rows: Range<usize>,
    signal: MatrixRef,
    gate: MatrixRef,
    mut out: MatrixMut,
    dropout: Dropout,
) {
    let channel_count = out.layout.channel_count;
    let zero = splat(simd, 0.0);
    let keep_scale = 1.0 / (1.0 - dropout.rate);
    let threshold = (f64::from(dropout.rate) * f64::from(u32::MAX)) as u32;
    let lane_indices = S::u32s::from_fn(simd, |lane| lane as u32);
    for segment @ Segment { row, len } in out.layout.iter_segments(rows) {
        let signal = signal.get_segment(segment, 0);
        let gate = gate.get_segment(segment, 0);
        let out = out.get_segment(segment, 0);
        for offset in vector_offsets(simd, len) {
            let mut value = multiply_by_sigmoid(
                simd,
                load(simd, signal, offset).max(zero),
                load(simd, gate, offset),
            );
            if dropout.rate > 0.0 {
                let hash = (lane_indices
                    + dropout
                        .seed
                        .wrapping_add((row * channel_count + offset) as u32))
                    * 0x9e37_79b1;
                let hash = (hash ^ (hash >> 15)) * 0x85eb_ca6b;
                value = hash.simd_ge(threshold).select(value * keep_scale, zero);
            }
            store(simd, out, offset, value);
        }
    }
}

/// `output / signal` recovers the product of the sigmoid and the dropout mask, so neither is
/// recomputed.
#[inline(always)]
pub fn gate_backward<S: Simd>(
    simd: S,
    rows: Range<usize>,
    activations: GateActivations,
    output_gradient: MatrixRef,
    mut signal_gradient: InputGradient,
    mut gate_gradient: InputGradient,
) {
    let GateActivations {
        signal,
        output,
        dropout_rate,
    } = activations;
    let accumulate_signal = signal_gradient.begin_write(&rows, 0);
    let accumulate_gate = gate_gradient.begin_write(&rows, 0);
    for segment in output.layout.iter_segments(rows) {
        let signal = signal.get_segment(segment, 0);
        let output = output.get_segment(segment, 0);
        let output_gradient = output_gradient.get_segment(segment, 0);
        let signal_gradient = signal_gradient.matrix.get_segment(segment, 0);
        let gate_gradient = gate_gradient.matrix.get_segment(segment, 0);
        for offset in vector_offsets(simd, segment.len) {
            let output = load(simd, output, offset);
            let output_gradient = load(simd, output_gradient, offset);
            let gate_factor = output / load(simd, signal, offset).max(1e-30);
            store_or_add(
                simd,
                signal_gradient,
                offset,
                output_gradient * gate_factor,
                accumulate_signal,
            );
            store_or_add(
                simd,
                gate_gradient,
                offset,
                output_gradient * output * gate_factor.mul_add(dropout_rate - 1.0, 1.0),
                accumulate_gate,
            );
        }
    }
}

#[inline(always)]
pub fn add_skip<S: Simd>(
    simd: S,
    rows: Range<usize>,
    input: MatrixRef,
    skip: MatrixRef,
    delay: usize,
    mut out: MatrixMut,
) {
    for segment in out.layout.iter_segments(rows) {
        let input = input.get_segment(segment, 0);
        let skip = skip.get_segment(segment, delay);
        let out = out.get_segment(segment, 0);
        for offset in vector_offsets(simd, segment.len) {
            store(
                simd,
                out,
                offset,
                load(simd, input, offset) + load(simd, skip, offset),
            );
        }
    }
}

/// Propagates `output_gradient` to one `term` of a sum.
#[inline(always)]
pub fn add_backward<S: Simd>(
    simd: S,
    rows: Range<usize>,
    output_gradient: MatrixRef,
    mut term: InputGradient,
    delay: usize,
) {
    let accumulate = term.begin_write(&rows, delay);
    for segment in output_gradient.layout.iter_segments(rows) {
        let output_gradient = output_gradient.get_segment(segment, 0);
        let term = term.matrix.get_segment(segment, delay);
        for offset in vector_offsets(simd, segment.len) {
            store_or_add(
                simd,
                term,
                offset,
                load(simd, output_gradient, offset),
                accumulate,
            );
        }
    }
}

/// Specialises `$body` to constant sizes for 32-channel rows, where loop overhead would dominate.
macro_rules! specialise_narrow {
    ($channel_count:ident, $row_stride:ident, $body:block) => {
        if $channel_count == 2 * CACHE_LINE_FLOATS {
            let $channel_count = 2 * CACHE_LINE_FLOATS;
let $row_stride = pad_row_stride(2 * CACHE_LINE_FLOATS);
            $body
        } else $body
    };
}

#[inline(always)]
fn dot_row<S: Simd>(simd: S, lhs: &[f32], rhs: &[f32], channel_count: usize) -> f32 {
    let mut sum = splat(simd, 0.0);
    for offset in vector_offsets(simd, channel_count) {
        sum = load(simd, lhs, offset).mul_add(load(simd, rhs, offset), sum);
    }
    sum.reduce_sum()
}

/// Returns the inverse RMS of one row per lane, so that the rows share one square root and one
/// division.
#[inline(always)]
fn compute_inverse_rms<S: Simd>(
    simd: S,
    squares: &[f32; CACHE_LINE_FLOATS],
    channel_count: usize,
) -> S::f32s {
    splat(simd, 1.0)
        / load(simd, squares, 0)
            .mul_add(1.0 / channel_count as f32, 1e-6)
            .sqrt()
}

#[inline(always)]
pub fn apply_rms_norm<S: Simd>(simd: S, rows: Range<usize>, input: MatrixRef, mut out: MatrixMut) {
    let Layout {
        channel_count,
        row_stride,
        ..
    } = *out.layout;
    let mut squares = [0.0; CACHE_LINE_FLOATS];
    specialise_narrow!(channel_count, row_stride, {
        for first in rows.clone().step_by(S::f32s::LEN) {
            let segment = Segment {
                row: first,
                len: S::f32s::LEN.min(rows.end - first) * row_stride,
            };
            let input_rows = input.get_segment(segment, 0).chunks_exact(row_stride);
            for (square, input) in squares.iter_mut().zip(input_rows.clone()) {
                *square = dot_row(simd, input, input, channel_count);
            }
            let rows = input_rows.zip(out.get_segment(segment, 0).chunks_exact_mut(row_stride));
            for (factor, (input, out)) in compute_inverse_rms(simd, &squares, channel_count)
                .as_slice()
                .iter()
                .zip(rows)
            {
                for offset in vector_offsets(simd, channel_count) {
                    store(simd, out, offset, load(simd, input, offset) * *factor);
                }
            }
        }
    });
}

#[inline(always)]
pub fn rms_norm_backward<S: Simd>(
    simd: S,
    rows: Range<usize>,
    input: MatrixRef,
    output_gradient: MatrixRef,
    mut input_gradient: InputGradient,
) {
    let accumulate = input_gradient.begin_write(&rows, 0);
    let Layout {
        channel_count,
        row_stride,
        ..
    } = *input.layout;
    let mut squares = [0.0; CACHE_LINE_FLOATS];
    let mut products = [0.0; CACHE_LINE_FLOATS];
    specialise_narrow!(channel_count, row_stride, {
        for first in rows.clone().step_by(S::f32s::LEN) {
            let segment = Segment {
                row: first,
                len: S::f32s::LEN.min(rows.end - first) * row_stride,
            };
            let pairs = input.get_segment(segment, 0).chunks_exact(row_stride).zip(
                output_gradient
                    .get_segment(segment, 0)
                    .chunks_exact(row_stride),
            );
            for ((square, product), (input, output_gradient)) in
                squares.iter_mut().zip(&mut products).zip(pairs.clone())
            {
                *square = dot_row(simd, input, input, channel_count);
                *product = dot_row(simd, input, output_gradient, channel_count);
            }
            let factors = compute_inverse_rms(simd, &squares, channel_count);
            let input_coefficients =
                load(simd, &products, 0) * factors * factors * (-1.0 / channel_count as f32);
            let rows = pairs.zip(
                input_gradient
                    .matrix
                    .get_segment(segment, 0)
                    .chunks_exact_mut(row_stride),
            );
            for ((factor, input_coefficient), ((input, output_gradient), out)) in factors
                .as_slice()
                .iter()
                .zip(input_coefficients.as_slice())
                .zip(rows)
            {
                for offset in vector_offsets(simd, channel_count) {
                    let projected = load(simd, input, offset)
                        .mul_add(*input_coefficient, load(simd, output_gradient, offset));
                    store_or_add(simd, out, offset, projected * *factor, accumulate);
                }
            }
        }
    });
}
