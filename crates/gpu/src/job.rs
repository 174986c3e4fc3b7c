//! Kernel arguments. These structs mirror the ones in `common.wgsl`.

use bytemuck::{Pod, Zeroable};

/// Channels are stored in *quads* of four `f32`. Buffer offsets and strides are in quads.
pub const QUAD: usize = 4;
pub const QUAD_BYTES: usize = 16;
/// The threads in a workgroup.
pub const THREADS: u32 = 256;

/// The layout of a node in an example's memory, with one *line* per time step or pixel. The node's
/// gradient has the same layout in a separate buffer.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Matrix {
    /// The offset of line 0, which follows the history.
    pub start: u32,
    pub channel_count: u32,
    pub quad_count: u32,
    /// The number of lines before line 0.
    pub history_row_count: u32,
    /// The side length of an image; 1 for vectors.
    pub side: u32,
    /// 1 if the node is the output of a ReLU.
    pub has_relu: u32,
    /// 1 if the node's gradient already holds another reader's contribution.
    pub accumulates: u32,
}

impl Matrix {
    pub fn pixel_count(self) -> u32 {
        self.side.pow(2)
    }
}

/// The arguments for one layer or, in a GEMM, for one column of tiles.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Job {
    pub first_input: Matrix,
    pub second_input: Matrix,
    pub output: Matrix,
    /// The index of a GEMM's first tap.
    pub taps: u32,
    /// The number of a GEMM's taps, or of the slabs into which a batch norm splits its sums.
    pub depth: u32,
    /// The first output quad, for kernels whose workgroups each cover some of the columns.
    pub first_quad: u32,
    /// The offset of a GEMM's bias or a batch norm's scale.
    pub parameters: u32,
    /// The row stride of the layer's parameters.
    pub row_stride: u32,
    /// Depending on the kernel: the delay of an addition, the pool size, the minimum hash that
    /// survives dropout, or the number of slabs of a weight gradient.
    pub argument: u32,
    /// The index among the example's dropout seeds.
    pub seed: u32,
    /// The dropout rate, or a recurrence's minimum update rate.
    pub rate: f32,
}

impl Job {
    /// Splits the job into one job per `quad_count` output quads.
    pub fn split_by_columns(self, quad_count: usize) -> impl Iterator<Item = Self> {
        (0..self.output.quad_count)
            .step_by(quad_count)
            .map(move |first_quad| Self { first_quad, ..self })
    }
}

/// Four inner indices of a GEMM: one quad of a node at a spatial or time offset, and the matching
/// weights.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tap {
    /// The offset of the quad in the node's line 0.
    pub start: u32,
    /// The node's line stride; 0 in a padding tap.
    pub quad_count: u32,
    /// The offset in pixels. For vectors, `down` is the offset in rows.
    pub right: i32,
    pub down: i32,
    /// The offset of the first weight.
    pub weights: u32,
    pub row_stride: u32,
    /// The number of the four channels that have weights.
    pub channels: u32,
}

/// The arguments that can change between passes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PushConstants {
    pub first_job: u32,
    /// The strides between examples' activations, members' parameters and examples' headers.
    pub example_quads: u32,
    pub member_quads: u32,
    pub header_words: u32,
    /// Examples are interleaved: example `n` belongs to member `n % member_count`.
    pub member_count: u32,
    pub examples_per_member: u32,
    /// The row count of the longest example.
    pub row_count: u32,
    /// 1 if the first row starts a stream.
    pub is_stream_start: u32,
    /// 1 if batch norms use each example's statistics.
    pub uses_batch_statistics: u32,
    /// The factor by which gradients are scaled on the GPU.
    pub loss_scale: f32,
}
