//! Dense layers, which with delays are convolutions in time.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::affine::{
    Affine, AffineInput, BackwardOperands, BoundAffine, GemmFormats, LayerScratch,
};
use super::matrix::{MatrixMut, MatrixRef};
use crate::cpu::gemm::{Axis, GemmOutput, IndexRun, OperandFormat};
use crate::cpu::layout::Layout;
use crate::cpu::simd::{SimdLevel, load, splat, store, store_or_add, vector_offsets};
use crate::graph::{DelayedInput, Layer, Network, NodeId};

/// The maximum rows per GEMM, which keeps a block's gradients in cache between consecutive GEMMs.
pub const MAX_GEMM_ROWS: usize = 264;

/// Builds the [`Affine`] of layer `index`, or returns `None` if the layer is not dense. `formats`
/// maps each input node to operand formats.
pub fn build_affine(
    network: &Network,
    index: usize,
    layouts: &[Layout],
    formats: impl Fn(NodeId) -> GemmFormats,
) -> Option<Affine> {
    let Layer::Dense { sources, relu, .. } = &network.layers()[index] else {
        return None;
    };
    let build_input = |&DelayedInput { node, ref delays }: &DelayedInput| {
        let taps = delays
            .iter()
            .map(|delay| layouts[node].history_row_count - delay)
            .collect();
        AffineInput::new(node, layouts[node].channel_count, taps, formats(node))
    };
    Some(Affine::new(
        network.layer_tensors(index),
        sources.iter().map(build_input).collect(),
        *relu,
    ))
}

/// Splits `rows` into near-equal blocks of whole tiles, which avoids a small last block.
fn split_into_blocks(rows: Range<usize>) -> impl Iterator<Item = [IndexRun; 1]> {
    let block_len = if rows.len() <= MAX_GEMM_ROWS {
        MAX_GEMM_ROWS
    } else {
        rows.len()
            .div_ceil(rows.len().div_ceil(MAX_GEMM_ROWS))
            .next_multiple_of(12)
    };
    rows.clone().step_by(block_len).map(move |start| {
        [IndexRun {
            start,
            len: block_len.min(rows.end - start),
        }]
    })
}

pub fn forward<'a>(
    weights: BoundAffine,
    rows: Range<usize>,
    read: impl Fn(NodeId) -> MatrixRef<'a>,
    out: MatrixMut,
    scratch: &mut LayerScratch,
    positions: &mut Vec<IndexRun>,
) {
    for block @ [IndexRun { start, len }] in split_into_blocks(rows) {
        positions.clear();
        // The rows of a run share an int8 scale. One run per row keeps the result independent of
        // the chunking.
        if weights
            .affine
            .inputs
            .iter()
            .any(|input| input.formats.forward == OperandFormat::Int8Packed)
        {
            positions.extend((start..start + len).map(|start| IndexRun { start, len: 1 }));
        } else {
            positions.extend(block);
        }
        let data = &mut out.data[out.layout.row_offset(0)..];
        weights.forward(
            &read,
            positions,
            data,
            Axis::new(&block, out.layout.row_stride),
            scratch,
        );
    }
}

/// Masks `output_gradient` in place by the ReLU, if there is a `relu_output`, and accumulates the
/// column sums into `bias_gradient`.
#[inline(always)]
fn backward_to_bias<S: Simd>(
    simd: S,
    rows: Range<usize>,
    relu_output: Option<MatrixRef>,
    output_gradient: &mut MatrixMut,
    bias_gradient: &mut [f32],
) {
    /// A group of rows stays in the L1 cache while each vector of columns is summed.
    const GROUP_ROWS: usize = 8;
    let layout = output_gradient.layout;
    let zero = splat(simd, 0.0);
    for first in rows.clone().step_by(GROUP_ROWS) {
        let group_range =
            layout.row_offset(first)..layout.row_offset(rows.end.min(first + GROUP_ROWS));
        for offset in vector_offsets(simd, layout.channel_count) {
            let mut sum = zero;
            for row_start in group_range.clone().step_by(layout.row_stride) {
                let mut masked = load(simd, output_gradient.data, row_start + offset);
                if let Some(output) = relu_output {
                    masked = load(simd, output.data, row_start + offset)
                        .simd_gt(zero)
                        .select(masked, zero);
                    store(simd, output_gradient.data, row_start + offset, masked);
                }
                sum += masked;
            }
            store_or_add(simd, bias_gradient, offset, sum, true);
        }
    }
}

/// Accumulates the gradients of the weights and the node of one input. Input 0 also handles the
/// ReLU and the bias, so must come first.
pub fn backward(
    affine: &Affine,
    simd_level: SimdLevel,
    input_index: usize,
    rows: Range<usize>,
    mut operands: BackwardOperands,
    parameter_gradient: &mut [f32],
    scratch: &mut LayerScratch,
) {
    let input = &affine.inputs[input_index];
    let Layout {
        row_stride,
        history_row_count,
        ..
    } = *operands.input.layout;
    let accumulate = match input.taps[..] {
        _ if input.node == 0 => false,
        [tap] => operands
            .input_gradient
            .begin_write(&rows, history_row_count - tap),
        // Taps overlap, so each accumulates into a zeroed buffer.
        _ => {
            operands.input_gradient.begin_accumulate();
            true
        }
    };
    for block @ [IndexRun { start, len }] in split_into_blocks(rows) {
        if input_index == 0 {
            let relu_output = affine.relu.then_some(operands.output);
            let bias_gradient = &mut parameter_gradient[affine.bias.range()];
            let output_gradient = &mut *operands.output_gradient;
            dispatch!(simd_level.level, simd => {
                backward_to_bias(
                    simd,
                    start..start + len,
                    relu_output,
                    output_gradient,
                    bias_gradient,
                )
            });
        }
        affine.backward_to_weights(
            simd_level,
            input,
            &operands,
            &block,
            parameter_gradient,
            scratch,
        );
        let output_gradient = MatrixRef {
            data: operands.output_gradient.data,
            layout: operands.output_gradient.layout,
        };
        let gemm_output = GemmOutput::new(
            operands.input_gradient.matrix.data,
            Axis::new(&block, row_stride),
            accumulate,
        );
        input.backward_to_input(simd_level, output_gradient, &block, gemm_output, scratch);
    }
}
