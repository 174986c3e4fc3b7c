//! Folds a wide, linear first layer into the layers that read its output.
//!
//! WaveNILM projects four inputs to 512 channels without an activation, and the first block reads
//! all 512. The product of the two weight matrices computes the same function from the four inputs,
//! which saves a third of the total work.

use std::ops::Range;

use rayon::prelude::*;

use super::layer::Layer;
use super::network::Network;
use super::tensor::{Tensor, TensorKind};
use crate::slice::{add_scaled, copy_in_parallel, dot};

/// Returns `network` without the first layer, if folding that layer is possible and saves work.
pub fn fold_network(network: &Network) -> Option<Network> {
    let (first_layer, rest) = network.layers().split_first()?;
    let is_linear = matches!(first_layer, Layer::Dense { relu: false, .. })
        && first_layer.list_inputs() == [(0, 0)];
    if !is_linear || network.shapes()[0].channel_count * 4 > network.shapes()[1].channel_count {
        return None;
    }
    let renumber = |layer: &Layer| {
        let is_dense = matches!(layer, Layer::Dense { .. });
        if layer
            .list_inputs()
            .iter()
            .any(|(node, _)| *node == 0 || (*node == 1 && !is_dense))
        {
            return None;
        }
        let mut layer = layer.clone();
        layer
            .input_nodes_mut()
            .into_iter()
            .for_each(|node| *node -= 1);
        Some(layer)
    };
    network
        .with_layers(rest.iter().map(renumber).collect::<Option<_>>()?)
        .ok()
}

impl Network {
    /// Returns the equivalent folded network and its parameters, if [`fold_network`] applies.
    pub fn fold_first_layer(&self, parameters: &[f32]) -> Option<(Self, Vec<f32>)> {
        let network = fold_network(self)?;
        let mut folded_parameters = vec![0.0; network.storage_len()];
        fold_parameters(
            self,
            &network,
            parameters,
            &mut folded_parameters,
            <[f32]>::copy_from_slice,
        );
        Some((network, folded_parameters))
    }
}

/// Corresponding parameter ranges in the original and the folded network.
struct RangeMapping {
    original: Range<usize>,
    folded: Range<usize>,
    /// For weights that read the first layer: the range of their layer's bias in the folded
    /// parameters.
    folded_bias: Option<Range<usize>>,
}

/// Lists biases before weights, because folding a weight accumulates into a bias.
fn list_mappings(original: &Network, folded: &Network) -> Vec<RangeMapping> {
    let mut biases = Vec::new();
    let mut weights = Vec::new();
    for (original_tensor, folded_tensor) in original.tensors()[2..].iter().zip(folded.tensors()) {
        if original_tensor.kind != TensorKind::Weight {
            biases.push(RangeMapping {
                original: original_tensor.range(),
                folded: folded_tensor.range(),
                folded_bias: None,
            });
            continue;
        }
        let mut original_offset = original_tensor.start;
        let mut folded_offset = folded_tensor.start;
        for (node, _) in original.layers()[original_tensor.layer].list_inputs() {
            let [original_len, folded_len] = [original.shapes()[node], folded.shapes()[node - 1]]
                .map(|shape| shape.channel_count * original_tensor.row_stride());
            let folded_bias =
                (node == 1).then(|| folded.layer_tensors(folded_tensor.layer)[1].range());
            weights.push(RangeMapping {
                original: original_offset..original_offset + original_len,
                folded: folded_offset..folded_offset + folded_len,
                folded_bias,
            });
            original_offset += original_len;
            folded_offset += folded_len;
        }
    }
    biases.into_iter().chain(weights).collect()
}

/// Pairs the offset of each row of `first_weight`, followed by the first layer's bias, with the
/// range that the row maps to in the folded parameters.
fn map_first_layer_rows(
    first_weight: &Tensor,
    mapping: &RangeMapping,
    bias: Range<usize>,
) -> Vec<(usize, Range<usize>)> {
    let rows = mapping
        .folded
        .clone()
        .step_by(bias.len())
        .map(|start| start..start + bias.len());
    (first_weight.start..)
        .step_by(first_weight.row_stride())
        .zip(rows.chain([bias.clone()]))
        .collect()
}

/// Writes the parameters of `folded` to `out`. `copy` transfers the ranges that folding leaves
/// unchanged.
pub fn fold_parameters(
    original: &Network,
    folded: &Network,
    parameters: &[f32],
    out: &mut [f32],
    copy: fn(&mut [f32], &[f32]),
) {
    for mapping in list_mappings(original, folded) {
        let weights = &parameters[mapping.original.clone()];
        let Some(bias) = mapping.folded_bias.clone() else {
            copy(&mut out[mapping.folded], weights);
            continue;
        };
        out[mapping.folded.clone()].fill(0.0);
        for (first_row, folded_row) in map_first_layer_rows(&original.tensors()[0], &mapping, bias)
        {
            for (factor, row) in parameters[first_row..]
                .iter()
                .zip(weights.chunks(folded_row.len()))
            {
                add_scaled(&mut out[folded_row.clone()], *factor, row);
            }
        }
    }
}

/// Applies the chain rule to the `gradient` of `folded`, and writes the gradient of the `original`
/// parameters to `out`.
pub fn unfold_gradient(
    original: &Network,
    folded: &Network,
    parameters: &[f32],
    gradient: &[f32],
    out: &mut [f32],
) {
    let first_weight = original.tensors()[0];
    let mappings = list_mappings(original, folded);
    let mut sorted_mappings: Vec<&RangeMapping> = mappings.iter().collect();
    sorted_mappings.sort_by_key(|mapping| mapping.original.start);
    let (first_layer_gradient, mut rest) = out.split_at_mut(original.tensors()[2].start);
    let out_slices: Vec<_> = sorted_mappings
        .iter()
        .filter_map(|mapping| rest.split_off_mut(..mapping.original.len()))
        .collect();
    // Returns the mapping's terms of the first layer's gradient, as (offset, value) pairs.
    let unfold = |(mapping, out): (&RangeMapping, &mut [f32])| {
        let Some(bias) = mapping.folded_bias.clone() else {
            copy_in_parallel(out, &gradient[mapping.folded.clone()]);
            return Vec::new();
        };
        let row_stride = bias.len();
        let rows = map_first_layer_rows(&first_weight, mapping, bias);
        let channels = (
            out.par_chunks_mut(row_stride),
            parameters[mapping.original.clone()].par_chunks(row_stride),
        );
        let unfold_channel = |(channel, (out, weights)): (usize, (&mut [f32], &[f32]))| {
            out.fill(0.0);
            let unfold_row = |(first_row, folded_row): &(usize, Range<usize>)| {
                add_scaled(
                    out,
                    parameters[first_row + channel],
                    &gradient[folded_row.clone()],
                );
                (
                    first_row + channel,
                    dot(weights, &gradient[folded_row.clone()]),
                )
            };
            rows.iter().map(unfold_row).collect::<Vec<_>>()
        };
        channels
            .into_par_iter()
            .with_min_len(64)
            .enumerate()
            .flat_map_iter(unfold_channel)
            .collect()
    };
    let terms: Vec<Vec<(usize, f32)>> = (sorted_mappings, out_slices)
        .into_par_iter()
        .map(unfold)
        .collect();
    first_layer_gradient.fill(0.0);
    terms
        .into_iter()
        .flatten()
        .for_each(|(offset, term)| first_layer_gradient[offset] += term);
}
