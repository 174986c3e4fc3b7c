//! A network with weights packed for the CPU kernels.

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::gemm::{IndexRun, OperandFormat};
use super::images::{ImageBatch, ImageMode, ImageStack, ImageWorkspace};
use super::layers::affine::{Affine, AffineInput, BoundAffine, GemmFormats, LayerScratch};
use super::layers::matrix::{MatrixMut, MatrixRef};
use super::layers::pointwise::Dropout;
use super::layers::recurrence::Recurrence;
use super::layers::{dense, pointwise};
use super::layout::{Layout, RowSlots, assign_buffers};
use super::simd::{AlignedBuffer, SimdLevel};
use crate::graph::{Layer, Network, NodeId, Precision, fold};
use crate::slice::copy_in_parallel;

/// The maximum rows per block, which keeps activations in cache and amortises loading the weights.
const MAX_BLOCK_ROWS: usize = 240;
const MAX_BLOCK_IMAGES: usize = 24;
/// Blocks shrink to stay below this many elements. Only abnormally wide networks reach the limit.
const MAX_BLOCK_ELEMENTS: usize = 1 << 24;
const _: () = assert!(
    MAX_BLOCK_ROWS <= dense::MAX_GEMM_ROWS,
    "LHS reuse requires that a dense layer does not split a block"
);

fn choose_block_row_count(network: &Network, layouts: &[Layout]) -> usize {
    let input = network.shapes()[0];
    let activation_len: usize = layouts.iter().map(|layout| layout.row_stride).sum();
    let max_lhs_len = network
        .tensors()
        .iter()
        .map(|tensor| tensor.row_count)
        .max()
        .unwrap_or(0);
    let elements_per_row = input.element_count() + activation_len + max_lhs_len;
    let max_row_count = if input.side == 1 {
        MAX_BLOCK_ROWS
    } else {
        MAX_BLOCK_IMAGES
    };
    (MAX_BLOCK_ELEMENTS / elements_per_row).clamp(1, max_row_count)
}

/// A network that is ready to run. Immutable, so any number of streams can share one.
pub struct CompiledNetwork {
    pub(super) simd_level: SimdLevel,
    /// The network that runs, with the first layer folded where possible.
    pub(super) network: Network,
    pub(super) parameters: AlignedBuffer,
    pub(super) layouts: Vec<Layout>,
    pub(super) images: Option<ImageStack>,
    /// Indexed by layer; `Some` for dense layers.
    pub(super) affines: Vec<Option<Affine>>,
    /// The workspace buffer index of each node.
    pub(super) buffers: Vec<usize>,
    /// The non-zero delays at which each node is read.
    pub(super) delays: Vec<Vec<usize>>,
    pub(super) block_row_count: usize,
    /// The operand format of the hidden layers.
    pub(super) format: OperandFormat,
    pub(super) slots: RowSlots,
}

/// Per-call state of a layer, in addition to the inputs.
#[derive(Clone, Copy, Default)]
pub(super) struct LayerContext<'a> {
    /// In training, the seed of this layer's dropout.
    pub dropout_seed: Option<u32>,
    /// A recurrence's state at the end of the previous block.
    pub initial_state: Option<&'a [f32]>,
}

/// The working memory of a forward pass.
#[derive(Default)]
pub(super) struct Workspace {
    pub buffers: Vec<AlignedBuffer>,
    pub scratch: LayerScratch,
    pub images: ImageWorkspace,
    positions: Vec<IndexRun>,
    /// For single-row inference: the row of every node, and the gathered taps of one GEMM.
    pub row: AlignedBuffer,
    pub gathered_taps: AlignedBuffer,
}

impl CompiledNetwork {
    /// Compiles `network` and packs its `parameters`.
    pub fn new(
        network: &Network,
        parameters: &[f32],
        precision: Precision,
        simd_level: SimdLevel,
    ) -> Self {
        let mut compiled =
            Self::compile_without_weights(network, precision, simd_level, |_, _| false);
        compiled.load_weights(network, parameters, false);
        compiled
            .affines
            .iter()
            .flatten()
            .for_each(|affine| affine.round_weights(&mut compiled.parameters));
        // Inference runs each block through consecutive layers, so a gate can reuse the LHS that
        // was packed for the signal.
        for index in 1..compiled.affines.len() {
            if let [Some(previous), Some(affine)] = &mut compiled.affines[index - 1..=index]
                && let ([.., previous], [input]) = (&previous.inputs[..], &affine.inputs[..])
            {
                let lhs_key =
                    |input: &AffineInput| (input.node, input.taps.clone(), input.formats.forward);
                affine.reuses_lhs = lhs_key(previous) == lhs_key(input);
            }
        }
        compiled
    }

    /// `is_kept` selects the nodes whose buffers must outlive their last reader.
    pub(super) fn compile_without_weights(
        original: &Network,
        precision: Precision,
        simd_level: SimdLevel,
        is_kept: impl Fn(&Network, NodeId) -> bool,
    ) -> Self {
        let network = fold::fold_network(original).unwrap_or_else(|| original.clone());
        let layouts = Layout::from_network(&network);
        let layer_count = network.layers().len();
        let format = OperandFormat::from_precision(precision, simd_level);
        let boundary_format = match precision {
            Precision::Bf16 if network.bf16_input_and_output => format,
            Precision::Int8
                if network.bf16_input_and_output
                    && simd_level.supports_precision(Precision::Bf16) =>
            {
                OperandFormat::Bf16Packed
            }
            _ => OperandFormat::F32,
        };
        let formats = |index: usize, node: NodeId| GemmFormats {
            forward: if network.is_raw_input(node) || index + 1 == layer_count {
                boundary_format
            } else {
                format
            },
            weight_gradient: if network.is_raw_input(node) {
                boundary_format
            } else {
                format
            },
            input_gradient: format,
        };
        let images = ImageStack::new(&network, simd_level, formats);
        let build_affine =
            |index| dense::build_affine(&network, index, &layouts, |node| formats(index, node));
        let affines = (0..layer_count).map(build_affine).collect();
        let list_nonzero_delays = |node| {
            network
                .list_delays(node)
                .into_iter()
                .filter(|delay| *delay > 0)
                .collect()
        };
        let delays = (0..=layer_count).map(list_nonzero_delays).collect();
        let buffers = assign_buffers(&network, |node| is_kept(&network, node));
        Self {
            simd_level,
            parameters: AlignedBuffer::zeros(network.storage_len()),
            format,
            slots: RowSlots::new(&network, &layouts),
            block_row_count: choose_block_row_count(&network, &layouts),
            network,
            layouts,
            images,
            affines,
            buffers,
            delays,
        }
    }

    pub(super) fn is_folded(&self, original: &Network) -> bool {
        self.network.layers().len() < original.layers().len()
    }

    pub(super) fn load_weights(
        &mut self,
        original: &Network,
        parameters: &[f32],
        is_training: bool,
    ) {
        // Inference must not start the thread pool.
        let copy = if is_training {
            copy_in_parallel
        } else {
            <[f32]>::copy_from_slice
        };
        if self.is_folded(original) {
            fold::fold_parameters(
                original,
                &self.network,
                parameters,
                &mut self.parameters,
                copy,
            );
        } else {
            copy(&mut self.parameters, parameters);
        }
        let simd_level = self.simd_level;
        let parameters = &*self.parameters;
        let convolutions = self
            .images
            .as_mut()
            .map_or(&mut [][..], |images| &mut images.convolutions);
        if is_training {
            rayon::join(
                || {
                    self.affines
                        .par_iter_mut()
                        .flatten()
                        .for_each(|affine| affine.pack_weights(simd_level, parameters, true))
                },
                || {
                    convolutions
                        .par_iter_mut()
                        .for_each(|layer| layer.pack_weights(simd_level, parameters, true))
                },
            );
        } else {
            self.affines
                .iter_mut()
                .flatten()
                .for_each(|affine| affine.pack_weights(simd_level, parameters, false));
            convolutions
                .iter_mut()
                .for_each(|layer| layer.pack_weights(simd_level, parameters, false));
        }
    }

    pub(super) fn get_activation<'a>(
        &'a self,
        buffers: &'a [AlignedBuffer],
        node: NodeId,
    ) -> MatrixRef<'a> {
        MatrixRef {
            data: &buffers[self.buffers[node]],
            layout: &self.layouts[node],
        }
    }

    /// Returns the first node that is a vector.
    pub(super) fn first_vector_node(&self) -> NodeId {
        self.images.as_ref().map_or(0, |images| images.output)
    }

    /// Computes the first vector node from `input`, and returns the row count.
    pub(super) fn load_input(
        &self,
        input: &[f32],
        mode: ImageMode,
        workspace: &mut Workspace,
    ) -> usize {
        let first = self.first_vector_node();
        let input_len = self.network.shapes()[0].element_count();
        let layout = &self.layouts[first];
        let row_count = input.len() / input_len;
        if workspace.buffers.len() < self.buffers.len() {
            workspace
                .buffers
                .resize_with(self.buffers.len(), AlignedBuffer::default);
        }
        let mut out = MatrixMut {
            data: workspace.buffers[self.buffers[first]].ensure_len(layout.row_offset(row_count)),
            layout,
        };
        let Some(images) = &self.images else {
            layout.copy_in(input, out.data);
            return row_count;
        };
        let group_size = if mode == ImageMode::Inference {
            1
        } else {
            row_count
        };
        for (input, row) in input.chunks(group_size * input_len).zip(0..) {
            let batch = ImageBatch {
                input,
                rows: row..row + group_size,
                mode,
            };
            images.forward(
                &self.parameters,
                batch,
                &mut out,
                &mut workspace.images,
                &mut workspace.scratch,
            );
        }
        row_count
    }

    /// Computes `rows` of vector layer `index`. The history rows of the layer's inputs must be
    /// filled.
    pub(super) fn run_layer(
        &self,
        index: usize,
        rows: Range<usize>,
        workspace: &mut Workspace,
        context: LayerContext,
    ) {
        let layout = &self.layouts[index + 1];
        let level = self.simd_level.level;
        let row_count = rows.end;
        let mut buffer = std::mem::take(&mut workspace.buffers[self.buffers[index + 1]]);
        let out = MatrixMut {
            data: buffer.ensure_len(layout.row_offset(row_count)),
            layout,
        };
        let read = |node| self.get_activation(&workspace.buffers, node);
        match self.network.layers()[index] {
            Layer::Dense { .. } => {
                let affine = self.affines[index]
                    .as_ref()
                    .expect("every dense layer has an Affine");
                let weights = BoundAffine {
                    affine,
                    simd_level: self.simd_level,
                    parameters: &self.parameters,
                };
                dense::forward(
                    weights,
                    rows,
                    read,
                    out,
                    &mut workspace.scratch,
                    &mut workspace.positions,
                );
            }
            Layer::Gate {
                signal,
                gate,
                dropout,
            } => {
                let dropout = context
                    .dropout_seed
                    .map_or(Dropout { rate: 0.0, seed: 0 }, |seed| Dropout {
                        rate: dropout,
                        seed,
                    });
                dispatch!(level, simd => {
                    pointwise::apply_gate(simd, rows, read(signal), read(gate), out, dropout)
                });
            }
            Layer::Add { input, skip, delay } => {
                dispatch!(level, simd => {
                    pointwise::add_skip(simd, rows, read(input), read(skip), delay, out)
                });
            }
            Layer::RmsNorm { input } => dispatch!(level, simd => {
                pointwise::apply_rms_norm(simd, rows, read(input), out)
            }),
            Layer::Recurrence {
                input,
                gate,
                min_update_rate,
            } => {
                let recurrence = Recurrence {
                    input: read(input),
                    gate: read(gate),
                    min_update_rate,
                };
                dispatch!(level, simd => {
                    recurrence.forward(simd, row_count, context.initial_state, out)
                });
            }
            Layer::Conv2d { .. } | Layer::BatchNorm { .. } | Layer::MaxPool { .. } => {
                unreachable!("image layers precede the first vector node")
            }
        }
        workspace.buffers[self.buffers[index + 1]] = buffer;
    }
}
