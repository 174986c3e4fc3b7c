//! One forward and backward pass over a training example.

use fearless_simd::dispatch;

use super::compiled::{CompiledNetwork, LayerContext, Workspace};
use super::images::ImageMode;
use super::layers::affine::BackwardOperands;
use super::layers::matrix::{InputGradient, MatrixMut, MatrixRef};
use super::layers::pointwise::GateActivations;
use super::layers::recurrence::Recurrence;
use super::layers::{dense, pointwise};
use super::layout::assign_buffers;
use super::simd::AlignedBuffer;
use crate::backend::derive_dropout_seed;
use crate::graph::{Layer, Network, NodeId};

/// Whether the backward pass reads the activations of `node`.
pub fn is_needed_for_backward(network: &Network, node: NodeId) -> bool {
    network
        .layers()
        .iter()
        .enumerate()
        .any(|(index, layer)| match *layer {
            Layer::Add { .. } => false,
            Layer::Gate { signal, .. } => node == signal || node == index + 1,
            Layer::Dense { relu: false, .. } | Layer::RmsNorm { .. } => {
                layer.list_inputs().iter().any(|(input, _)| *input == node)
            }
            _ => node == index + 1 || layer.list_inputs().iter().any(|(input, _)| *input == node),
        })
}

/// One thread's working memory for training.
pub struct Pass {
    workspace: Workspace,
    node_gradients: NodeGradients,
    /// The `(node, delay)` pairs that each layer reads.
    layer_inputs: Vec<Vec<(NodeId, usize)>>,
    /// For each node, the first row that the loss depends on.
    first_rows: Vec<usize>,
    row_count: usize,
}

/// The gradient of the loss with respect to each node.
struct NodeGradients {
    buffers: Vec<AlignedBuffer>,
    buffer_indices: Vec<usize>,
    is_written: Vec<bool>,
}

impl NodeGradients {
    fn get_disjoint_mut<'a, const N: usize>(
        &'a mut self,
        compiled: &'a CompiledNetwork,
        row_count: usize,
        nodes: [NodeId; N],
    ) -> [InputGradient<'a>; N] {
        const DISTINCT: &str = "a layer's inputs are distinct nodes with overlapping lifetimes";
        let mut buffers = self
            .buffers
            .get_disjoint_mut(nodes.map(|node| self.buffer_indices[node]))
            .expect(DISTINCT)
            .into_iter();
        let mut flags = self
            .is_written
            .get_disjoint_mut(nodes)
            .expect(DISTINCT)
            .into_iter();
        nodes.map(|node| {
            let layout = &compiled.layouts[node];
            let (buffer, is_written) = buffers.next().zip(flags.next()).expect(DISTINCT);
            InputGradient {
                matrix: MatrixMut {
                    data: buffer.ensure_len(layout.row_offset(row_count)),
                    layout,
                },
                is_written,
                row_count,
            }
        })
    }
}

impl Pass {
    pub fn new(compiled: &CompiledNetwork) -> Self {
        let network = &compiled.network;
        let node_count = compiled.layouts.len();
        let buffers = vec![AlignedBuffer::default(); node_count];
        Self {
            workspace: Workspace::default(),
            node_gradients: NodeGradients {
                buffers,
                buffer_indices: assign_buffers(network, |_| false),
                is_written: vec![false; node_count],
            },
            layer_inputs: network.layers().iter().map(Layer::list_inputs).collect(),
            first_rows: vec![0; node_count],
            row_count: 0,
        }
    }

    /// Replaces `output` by the output rows from `first_loss_row` on. `seed` determines the
    /// dropout.
    pub fn forward(
        &mut self,
        compiled: &CompiledNetwork,
        input: &[f32],
        first_loss_row: usize,
        seed: u64,
        frozen_norms: bool,
        output: &mut Vec<f32>,
    ) {
        let first_node = compiled.first_vector_node();
        let output_node = compiled.network.layers().len();
        let mode = if frozen_norms {
            ImageMode::FrozenStatistics
        } else {
            ImageMode::BatchStatistics
        };
        self.row_count = compiled.load_input(input, mode, &mut self.workspace);
        self.find_first_rows(compiled, first_loss_row);
        self.fill_history(compiled, first_node);
        for index in first_node..output_node {
            let context = LayerContext {
                dropout_seed: Some(derive_dropout_seed(seed, &compiled.network, index)),
                initial_state: None,
            };
            compiled.run_layer(
                index,
                self.first_rows[index + 1]..self.row_count,
                &mut self.workspace,
                context,
            );
            self.fill_history(compiled, index + 1);
        }
        output.clear();
        let activation = compiled.get_activation(&self.workspace.buffers, output_node);
        activation
            .layout
            .copy_out(activation.data, first_loss_row..self.row_count, output);
    }

    fn find_first_rows(&mut self, compiled: &CompiledNetwork, first_loss_row: usize) {
        self.first_rows.fill(first_loss_row);
        for (index, layer) in compiled.network.layers().iter().enumerate().rev() {
            if matches!(layer, Layer::Recurrence { .. } | Layer::MaxPool { .. }) {
                self.first_rows[index + 1] = 0;
            }
            for (node, delay) in &self.layer_inputs[index] {
                self.first_rows[*node] =
                    self.first_rows[*node].min(self.first_rows[index + 1].saturating_sub(*delay));
            }
        }
    }

    /// Returns the number of history elements of `node` that the loss depends on.
    fn history_len(&self, compiled: &CompiledNetwork, node: NodeId) -> usize {
        if self.first_rows[node] == 0 {
            compiled.layouts[node].row_offset(0)
        } else {
            0
        }
    }

    fn fill_history(&mut self, compiled: &CompiledNetwork, node: NodeId) {
        let row_stride = compiled.layouts[node].row_stride;
        let history_len = self.history_len(compiled, node);
        let (history, rows) =
            self.workspace.buffers[compiled.buffers[node]].split_at_mut(history_len);
        history
            .chunks_exact_mut(row_stride)
            .for_each(|row| row.copy_from_slice(&rows[..row_stride]));
    }

    /// Accumulates into `parameter_gradient`, given the gradient of the rows that `forward`
    /// returned. Batch norms accumulate their statistics in the slots of the mean and variance.
    pub fn backward(
        &mut self,
        compiled: &CompiledNetwork,
        loss_gradient: &[f32],
        parameter_gradient: &mut [f32],
    ) {
        let output_node = compiled.network.layers().len();
        self.node_gradients.is_written.fill(false);
        let [InputGradient { matrix: out, .. }] =
            self.node_gradients
                .get_disjoint_mut(compiled, self.row_count, [output_node]);
        let (warm_up_rows, loss_rows) = out.data.split_at_mut(
            out.layout
                .row_offset(self.row_count - loss_gradient.len() / out.layout.channel_count),
        );
        warm_up_rows.fill(0.0);
        out.layout.copy_in(loss_gradient, loss_rows);
        for index in (compiled.first_vector_node().saturating_sub(1)..output_node).rev() {
            let buffer = self.node_gradients.buffer_indices[index + 1];
            let mut output_gradient = std::mem::take(&mut self.node_gradients.buffers[buffer]);
            // The history rows are copies of row 0, so their gradient accumulates into row 0.
            let (history, rows) =
                output_gradient.split_at_mut(self.history_len(compiled, index + 1));
            let layout = &compiled.layouts[index + 1];
            for row in history.chunks_exact(layout.row_stride) {
                rows.iter_mut()
                    .zip(row)
                    .for_each(|(sum, term)| *sum += term);
            }
            self.backward_layer(
                compiled,
                index,
                MatrixMut {
                    data: &mut output_gradient,
                    layout,
                },
                parameter_gradient,
            );
            self.node_gradients.buffers[buffer] = output_gradient;
        }
    }

    fn backward_layer(
        &mut self,
        compiled: &CompiledNetwork,
        index: usize,
        mut output_gradient: MatrixMut,
        parameter_gradient: &mut [f32],
    ) {
        let Self {
            workspace:
                Workspace {
                    buffers,
                    scratch,
                    images: image_workspace,
                    ..
                },
            node_gradients,
            ..
        } = self;
        let row_count = self.row_count;
        let simd_level = compiled.simd_level;
        let level = compiled.simd_level.level;
        let rows = self.first_rows[index + 1]..row_count;
        let read = |node| compiled.get_activation(buffers, node);
        if let Some(affine) = &compiled.affines[index] {
            for (input_index, input) in affine.inputs.iter().enumerate() {
                let [input_gradient] =
                    node_gradients.get_disjoint_mut(compiled, row_count, [input.node]);
                let operands = BackwardOperands {
                    input: read(input.node),
                    output: read(index + 1),
                    output_gradient: &mut output_gradient,
                    input_gradient,
                };
                dense::backward(
                    affine,
                    simd_level,
                    input_index,
                    rows.clone(),
                    operands,
                    parameter_gradient,
                    scratch,
                );
            }
            return;
        }
        let output_gradient = MatrixRef {
            data: output_gradient.data,
            layout: output_gradient.layout,
        };
        match compiled.network.layers()[index] {
            Layer::Gate {
                signal,
                gate,
                dropout,
            } => {
                let activations = GateActivations {
                    signal: read(signal),
                    output: read(index + 1),
                    dropout_rate: dropout,
                };
                let [signal_gradient, gate_gradient] =
                    node_gradients.get_disjoint_mut(compiled, row_count, [signal, gate]);
                dispatch!(level, simd => {
                    pointwise::gate_backward(
                        simd,
                        rows,
                        activations,
                        output_gradient,
                        signal_gradient,
                        gate_gradient,
                    )
                });
            }
            Layer::Add { input, skip, delay } => {
                for (term, delay) in node_gradients
                    .get_disjoint_mut(compiled, row_count, [input, skip])
                    .into_iter()
                    .zip([0, delay])
                {
                    dispatch!(level, simd => {
                        pointwise::add_backward(simd, rows.clone(), output_gradient, term, delay)
                    });
                }
            }
            Layer::RmsNorm { input } => {
                let [input_gradient] =
                    node_gradients.get_disjoint_mut(compiled, row_count, [input]);
                dispatch!(level, simd => {
                    pointwise::rms_norm_backward(
                        simd,
                        rows,
                        read(input),
                        output_gradient,
                        input_gradient,
                    )
                });
            }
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
                let [input_gradient, gate_gradient] =
                    node_gradients.get_disjoint_mut(compiled, row_count, [input, gate]);
                dispatch!(level, simd => {
                    recurrence.backward(
                        simd,
                        row_count,
                        read(index + 1),
                        output_gradient,
                        input_gradient,
                        gate_gradient,
                    )
                });
            }
            _ => {
                let images = compiled
                    .images
                    .as_ref()
                    .expect("the remaining layer kinds are image layers");
                images.backward(
                    output_gradient,
                    parameter_gradient,
                    image_workspace,
                    scratch,
                );
            }
        }
    }
}
