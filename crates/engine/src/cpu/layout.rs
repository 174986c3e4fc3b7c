//! The memory layout of activations, and the assignment of nodes to buffers.

use std::ops::Range;

use super::simd::pad_row_stride;
use crate::graph::{Layer, Network, NodeId, Shape};
use crate::slice::CACHE_LINE_FLOATS;

/// The layout of a node as a matrix with one row per time step.
///
/// History rows precede row 0, so each tap of a convolution is the same matrix at a different row
/// offset.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub channel_count: usize,
    pub row_stride: usize,
    /// The number of rows before row 0, which equals the node's maximum delay.
    pub history_row_count: usize,
}

/// `len` contiguous elements from the start of `row`.
#[derive(Clone, Copy)]
pub struct Segment {
    pub row: usize,
    pub len: usize,
}

impl Layout {
    /// Returns the layout of every node of `network`. The entries for image nodes are unused.
    pub fn from_network(network: &Network) -> Vec<Self> {
        let layout = |(node, &Shape { channel_count, .. }): (NodeId, &Shape)| {
            let history_row_count = network.list_delays(node).last().copied().unwrap_or(0);
            Self {
                channel_count,
                row_stride: pad_row_stride(channel_count),
                history_row_count,
            }
        };
        network.shapes().iter().enumerate().map(layout).collect()
    }

    /// Returns the offset of `row`, where row 0 follows the history.
    #[inline(always)]
    pub fn row_offset(&self, row: usize) -> usize {
        (self.history_row_count + row) * self.row_stride
    }

    /// Covers `rows` with as few contiguous segments as the row padding allows.
    #[inline(always)]
    pub fn iter_segments(&self, rows: Range<usize>) -> impl Iterator<Item = Segment> + use<> {
        let (end, len) = match self.row_stride == self.channel_count {
            true => (
                rows.end.min(rows.start + 1),
                rows.len() * self.channel_count,
            ),
            false => (
                rows.end,
                self.channel_count.next_multiple_of(CACHE_LINE_FLOATS),
            ),
        };
        (rows.start..end).map(move |row| Segment { row, len })
    }

    /// Copies the concatenated, unpadded `rows` into `data`.
    pub fn copy_in(&self, rows: &[f32], data: &mut [f32]) {
        let padded_len = self.channel_count.next_multiple_of(CACHE_LINE_FLOATS);
        for (row, channels) in rows.chunks_exact(self.channel_count).enumerate() {
            let out = &mut data[self.row_offset(row)..][..padded_len];
            out[padded_len - CACHE_LINE_FLOATS..].fill(0.0);
            out[..self.channel_count].copy_from_slice(channels);
        }
    }

    /// Appends `rows` of `data` to `out`, without padding.
    pub fn copy_out(&self, data: &[f32], rows: Range<usize>, out: &mut Vec<f32>) {
        rows.for_each(|row| {
            out.extend_from_slice(&data[self.row_offset(row)..][..self.channel_count])
        });
    }
}

/// Returns a buffer index for each node. Nodes with disjoint lifetimes share a buffer, which keeps
/// the working set in cache.
///
/// A node and its gradient are live from the producing layer to the last reader, or to the end if
/// `is_kept(node)`.
pub fn assign_buffers(network: &Network, is_kept: impl Fn(NodeId) -> bool) -> Vec<usize> {
    let mut last_reader = vec![usize::MAX; network.shapes().len()];
    for (index, layer) in network.layers().iter().enumerate() {
        layer
            .list_inputs()
            .into_iter()
            .for_each(|(node, _)| last_reader[node] = index);
    }
    let mut busy_until: Vec<usize> = Vec::new();
    let assign = |(node, last_reader): (NodeId, usize)| {
        let free_buffer = busy_until
            .iter()
            .position(|until| until.saturating_add(1) < node);
        let buffer = free_buffer.unwrap_or(busy_until.len());
        busy_until.resize(busy_until.len().max(buffer + 1), 0);
        busy_until[buffer] = if is_kept(node) {
            usize::MAX
        } else {
            last_reader
        };
        buffer
    };
    last_reader.into_iter().enumerate().map(assign).collect()
}

/// Returns the number of rows of `node` that a stream retains between calls.
pub fn count_retained_rows(network: &Network, layouts: &[Layout], node: NodeId) -> usize {
    let is_state = node > 0 && matches!(network.layers()[node - 1], Layer::Recurrence { .. });
    layouts[node].history_row_count.max(usize::from(is_state))
}

/// The location of each node's row in the one buffer of single-row inference.
pub struct RowSlots {
    pub starts: Vec<usize>,
    pub len: usize,
    /// The nodes that later rows read. Their slots are not reused within a row.
    pub retained_nodes: Vec<NodeId>,
}

impl RowSlots {
    pub fn new(network: &Network, layouts: &[Layout]) -> Self {
        let is_retained = |node: NodeId| count_retained_rows(network, layouts, node) > 0;
        let buffers = assign_buffers(network, is_retained);
        let mut ends = vec![0; layouts.len() + 1];
        for (buffer, layout) in buffers.iter().zip(layouts) {
            ends[buffer + 1] = layout.row_stride.max(ends[buffer + 1]);
        }
        (1..ends.len()).for_each(|buffer| ends[buffer] += ends[buffer - 1]);
        Self {
            starts: buffers.iter().map(|buffer| ends[*buffer]).collect(),
            len: ends[layouts.len()],
            retained_nodes: (0..layouts.len())
                .filter(|node| is_retained(*node))
                .collect(),
        }
    }
}
