//! The memory layout of an example's activations.

use wattsplit_engine::{Layer, Network, NodeId};

use crate::Gpu;
use crate::job::{Matrix, QUAD, QUAD_BYTES, THREADS};

/// The memory budget for the activations of one pass. Training needs as much again for gradients.
const MAX_ACTIVATION_BYTES: usize = 1 << 29;
/// The maximum number of threads along one axis of a dispatch.
const MAX_CELLS: usize = u16::MAX as usize * THREADS as usize;
/// One line per batch norm tensor, for an example's statistics and parameter gradients.
const STATISTICS_LINES: usize = 4;
/// Aligns each node to a GPU cache line, in quads.
const ALIGNMENT: usize = 8;

pub struct Layout {
    pub matrices: Vec<Matrix>,
    /// The size of one example.
    pub quad_count: usize,
}

/// Whether any layer reads `node` with a delay.
pub fn has_history(network: &Network, node: NodeId) -> bool {
    network
        .list_delays(node)
        .last()
        .is_some_and(|delay| *delay > 0)
}

impl Layout {
    /// Lays out examples of up to `row_count` rows.
    pub fn new(network: &Network, row_count: usize) -> Self {
        let mut end = 0;
        let matrix = |node: NodeId| {
            let shape = network.shapes()[node];
            let layer = node.checked_sub(1).map(|index| &network.layers()[index]);
            let quad_count = shape.channel_count.div_ceil(QUAD);
            let is_state = matches!(layer, Some(Layer::Recurrence { .. }));
            let history_row_count = network
                .list_delays(node)
                .last()
                .copied()
                .unwrap_or(0)
                .max(is_state.into());
            let leading_lines = if matches!(layer, Some(Layer::BatchNorm { .. })) {
                STATISTICS_LINES
            } else {
                history_row_count
            };
            let start = usize::next_multiple_of(end + leading_lines * quad_count, ALIGNMENT);
            end = start + row_count * shape.side.pow(2) * quad_count;
            let has_relu = matches!(
                layer,
                Some(Layer::Dense { relu: true, .. } | Layer::Conv2d { relu: true, .. })
            )
            .into();
            let [start, channel_count, quad_count, history_row_count, side] = [
                start,
                shape.channel_count,
                quad_count,
                history_row_count,
                shape.side,
            ]
            .map(|size| size as u32);
            Matrix {
                start,
                channel_count,
                quad_count,
                history_row_count,
                side,
                has_relu,
                accumulates: 0,
            }
        };
        let matrices = (0..network.shapes().len()).map(matrix).collect();
        Self {
            matrices,
            quad_count: end.next_multiple_of(ALIGNMENT),
        }
    }

    /// Returns the statistics lines of the batch norm that produces `node`, which precede the node.
    pub fn locate_statistics(&self, node: NodeId) -> Matrix {
        let matrix = self.matrices[node];
        Matrix {
            start: matrix.start - STATISTICS_LINES as u32 * matrix.quad_count,
            ..matrix
        }
    }

    /// Returns the number of examples that fit in one pass; at least 1.
    pub fn max_example_count(&self, gpu: &Gpu) -> usize {
        (MAX_ACTIVATION_BYTES.min(gpu.max_buffer_bytes()) / (self.quad_count * QUAD_BYTES)).max(1)
    }

    /// Returns the maximum number of rows in one example.
    pub fn max_row_count(network: &Network, gpu: &Gpu) -> usize {
        let cells = network
            .shapes()
            .iter()
            .map(|shape| shape.side.pow(2) * shape.channel_count.div_ceil(QUAD));
        let history_quads = Self::new(network, 0).quad_count + cells.len() * ALIGNMENT;
        let free_quads = (MAX_ACTIVATION_BYTES.min(gpu.max_buffer_bytes()) / QUAD_BYTES)
            .saturating_sub(history_quads);
        let max_row_cells = cells
            .clone()
            .fold(0, usize::max)
            .max(8 * network.shapes()[0].side.pow(2));
        (free_quads / cells.sum::<usize>())
            .min(MAX_CELLS / max_row_cells)
            .max(1)
    }
}
