//! The working memory of GEMMs.

use super::int8::Int8Scale;
use super::prefetch::PrefetchQueue;
use super::rows::RowOffsetCache;
use super::zeros::NonZeroIndices;
use crate::cpu::simd::AlignedBuffer;

/// Buffers that GEMMs reuse.
#[derive(Default)]
pub struct GemmScratch {
    pub(super) rows: RowOffsetCache,
    pub(super) prefetch_queue: PrefetchQueue,
    pub(super) non_zero_indices: NonZeroIndices,
    /// The packed LHS of a single-row GEMM.
    pub(super) packed_row: AlignedBuffer,
    pub(super) packed_row_scale: Int8Scale,
    /// The non-zero operands of a single row, each with the offset of the matching weight row.
    pub(super) non_zero_terms: Vec<(f32, u32)>,
}

impl GemmScratch {
    /// Makes the following GEMMs prefetch `regions`, as far as their duration allows.
    pub fn queue_prefetch<const N: usize>(&mut self, regions: [&[f32]; N]) {
        self.prefetch_queue.set_regions(regions);
    }
}
