//! Inference on a single row, bit-identical to a block of one row.
//!
//! For a narrow network, the per-layer overhead of the block path exceeds the arithmetic. Here one
//! vectorised function runs all layers, and reads the history in place.

use fearless_simd::prelude::*;

use super::compiled::{CompiledNetwork, Workspace};
use super::gemm::{
    self, Axis, FloatMac, IndexRun, KernelDispatch, MultiplyAccumulate, OperandFormat, TapWindow,
};
use super::layers::affine::BoundAffine;
use super::layers::matrix::{MatrixMut, MatrixRef};
use super::layers::pointwise::{self, Dropout};
use super::layers::recurrence::Recurrence;
use super::layout::{Layout, RowSlots};
use super::ring::RingBuffer;
use crate::graph::{Layer, MAX_TAPS, NodeId};

/// The next row of a stream of vectors.
pub struct SingleRowTask<'a> {
    pub compiled: &'a CompiledNetwork,
    pub rings: &'a mut [RingBuffer],
    pub workspace: &'a mut Workspace,
    pub is_first: bool,
    pub input: &'a [f32],
    pub output: &'a mut Vec<f32>,
}

/// The inputs available to a layer: the slots before and after the layer's output, and the history.
#[derive(Clone, Copy)]
struct RowInputs<'a> {
    compiled: &'a CompiledNetwork,
    rings: &'a [RingBuffer],
    before: &'a [f32],
    after: &'a [f32],
}

impl<'a> RowInputs<'a> {
    #[inline(always)]
    fn get_row(self, node: NodeId, delay: usize) -> &'a [f32] {
        let RowSlots { starts, len, .. } = &self.compiled.slots;
        match starts[node].checked_sub(len - self.after.len()) {
            _ if delay > 0 => {
                self.rings[node].get_row(delay, self.compiled.layouts[node].row_stride)
            }
            Some(start) => &self.after[start..],
            None => &self.before[starts[node]..],
        }
    }
}

impl<'a> KernelDispatch<SingleRowTask<'a>> for SingleRowTask<'a> {
    #[inline(always)]
    fn run_kernel<S: Simd, M: MultiplyAccumulate<S>>(simd: S, mac: M, task: &mut Self) {
        let compiled = task.compiled;
        let Workspace {
            row,
            gathered_taps,
            scratch,
            ..
        } = &mut *task.workspace;
        let CompiledNetwork { layouts, slots, .. } = compiled;
        let row = row.ensure_len(slots.len);
        let single_position = IndexRun::from_len(1);
        let mut is_lhs_packed = false;
        let input_layout = Layout {
            history_row_count: 0,
            ..layouts[0]
        };
        input_layout.copy_in(task.input, &mut row[slots.starts[0]..]);
        for (index, layer) in compiled.network.layers().iter().enumerate() {
            if task.is_first {
                task.rings[index].fill(&row[slots.starts[index]..][..layouts[index].row_stride]);
            }
            let layout = &Layout {
                history_row_count: 0,
                ..layouts[index + 1]
            };
            let (before, rest) = row.split_at_mut(slots.starts[index + 1]);
            let (data, after) = rest.split_at_mut(layout.row_stride);
            let row_inputs = RowInputs {
                compiled,
                rings: task.rings,
                before,
                after,
            };
            let out = MatrixMut { data, layout };
            // Valid only for inputs that have the layout of the layer's output.
            let read = |node, delay| MatrixRef {
                data: row_inputs.get_row(node, delay),
                layout,
            };
            match (layer, &compiled.affines[index]) {
                (Layer::Dense { sources, .. }, Some(affine)) => {
                    for (input_index, (affine_input, source)) in
                        affine.inputs.iter().zip(sources).enumerate()
                    {
                        let get_tap = |index| row_inputs.get_row(source.node, source.delays[index]);
                        let tap_count = source.delays.len();
                        let Layout {
                            channel_count,
                            row_stride,
                            ..
                        } = layouts[source.node];
                        let gemm_output = affine.build_output(
                            &compiled.parameters,
                            input_index,
                            out.data,
                            Axis::new(&single_position, 0),
                        );
                        let rhs = &affine_input.weights;
                        let gemm_scratch = &mut scratch.gemm_scratch;
                        let prefers_packed_row = affine_input.formats.forward == compiled.format
                            && rhs.prefers_packed_row();
                        if prefers_packed_row {
                            if !(is_lhs_packed && affine.reuses_lhs) {
                                gemm::pack_lhs_row::<S, M>(
                                    simd,
                                    get_tap,
                                    tap_count,
                                    channel_count,
                                    rhs,
                                    gemm_scratch,
                                );
                            }
                            gemm::multiply_packed_row(simd, mac, rhs, gemm_output, gemm_scratch);
                        } else if source.node == 0
                            && affine_input.formats.forward == OperandFormat::F32
                            && rhs.prefers_packed_row()
                        {
                            // The raw input stays in `f32`, and is too dense for zero skipping.
                            gemm::pack_lhs_row::<S, FloatMac>(
                                simd,
                                get_tap,
                                tap_count,
                                channel_count,
                                rhs,
                                gemm_scratch,
                            );
                            gemm::multiply_packed_row(
                                simd,
                                FloatMac,
                                rhs,
                                gemm_output,
                                gemm_scratch,
                            );
                        } else {
                            let data = gathered_taps.ensure_len(tap_count * row_stride);
                            for (index, row) in data.chunks_exact_mut(row_stride).enumerate() {
                                row.copy_from_slice(&get_tap(index)[..row_stride]);
                            }
                            let window = TapWindow {
                                data,
                                row_stride,
                                channel_count,
                                positions: &single_position,
                                taps: &CONSECUTIVE_TAPS[..tap_count],
                            };
                            let weights = BoundAffine {
                                affine,
                                simd_level: compiled.simd_level,
                                parameters: &compiled.parameters,
                            };
                            weights.multiply_input(affine_input, window, gemm_output, scratch);
                        }
                        is_lhs_packed = prefers_packed_row;
                    }
                }
                (&Layer::Gate { signal, gate, .. }, _) => {
                    pointwise::apply_gate(
                        simd,
                        0..1,
                        read(signal, 0),
                        read(gate, 0),
                        out,
                        Dropout { rate: 0.0, seed: 0 },
                    );
                }
                (&Layer::Add { input, skip, delay }, _) => {
                    pointwise::add_skip(simd, 0..1, read(input, 0), read(skip, delay), 0, out);
                }
                (&Layer::RmsNorm { input }, _) => {
                    pointwise::apply_rms_norm(simd, 0..1, read(input, 0), out)
                }
                (
                    &Layer::Recurrence {
                        input,
                        gate,
                        min_update_rate,
                    },
                    _,
                ) => {
                    let state = (!task.is_first).then(|| row_inputs.get_row(index + 1, 1));
                    let recurrence = Recurrence {
                        input: read(input, 0),
                        gate: read(gate, 0),
                        min_update_rate,
                    };
                    recurrence.forward(simd, 1, state, out);
                }
                _ => unreachable!("image networks use the block path"),
            }
        }
        for &node in &slots.retained_nodes {
            task.rings[node].push(&row[slots.starts[node]..][..layouts[node].row_stride]);
        }
        let output_node = layouts.len() - 1;
        task.output.extend_from_slice(
            &row[slots.starts[output_node]..][..layouts[output_node].channel_count],
        );
    }
}

/// The tap offsets of consecutive rows: 0, 1, 2, ...
static CONSECUTIVE_TAPS: [usize; MAX_TAPS] = {
    let mut taps = [0; MAX_TAPS];
    let mut index = 0;
    while index < taps.len() {
        taps[index] = index;
        index += 1;
    }
    taps
};
