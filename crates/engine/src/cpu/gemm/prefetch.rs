//! Memory regions that are prefetched while a GEMM is compute-bound.

use std::ops::Range;

/// Holds only addresses, which are never dereferenced.
#[derive(Default)]
pub struct PrefetchQueue {
    /// In reverse order of prefetching.
    regions: Vec<Range<usize>>,
}

impl PrefetchQueue {
    pub fn set_regions<const N: usize>(&mut self, regions: [&[f32]; N]) {
        let addresses = |region: &[f32]| region.as_ptr().addr()..region.as_ptr_range().end.addr();
        self.regions.clear();
        self.regions
            .extend(regions.into_iter().rev().map(addresses));
    }

    /// Dequeues `byte_count` bytes, and returns their start address.
    #[inline(always)]
    pub fn take_address(&mut self, byte_count: usize) -> Option<usize> {
        let region = self.regions.last_mut()?;
        let start = region.start;
        region.start += byte_count;
        self.regions.pop_if(|region| region.start >= region.end);
        Some(start)
    }
}
