//! Order statistics, used both to fit an image spec and to scale a single frame.

use fearless_simd::{f32x16, prelude::*};

use crate::padded::LANES;

/// Returns the minimum and maximum of the finite `values`, or zeros if there are none.
#[inline(always)]
pub fn find_finite_range<S: Simd>(simd: S, values: &[f32]) -> [f32; 2] {
    let (blocks, remainder) = values.as_chunks::<LANES>();
    let mut last_block = [f32::NAN; LANES];
    match values.last_chunk() {
        Some(overlapping) => last_block = *overlapping,
        None => last_block[..remainder.len()].copy_from_slice(remainder),
    }
    let mut minima = f32x16::splat(simd, f32::MAX);
    let mut maxima = f32x16::splat(simd, f32::MIN);
    for block in blocks.iter().chain([&last_block]) {
        let block = f32x16::load_array_ref(simd, block);
        minima = minima.min(block.is_finite().select(block, minima));
        maxima = maxima.max(block.is_finite().select(block, maxima));
    }
    let min = minima.reduce_min();
    let max = maxima.reduce_max();
    if min <= max { [min, max] } else { [0.0; 2] }
}

/// Sorts `samples` and fills `edges` with the boundaries of `edges.len() + 1` quantile bins.
///
/// An edge is the sample just below the interpolated quantile, which gives the same partition. Tied
/// edges leave empty bins, which is equivalent to merging the bins.
pub fn compute_quantile_edges(samples: &mut [f32], edges: &mut [f32]) {
    samples.sort_unstable_by(f32::total_cmp);
    let last_index = samples.len().saturating_sub(1);
    let bin_count = edges.len() + 1;
    for (index, edge) in edges.iter_mut().enumerate() {
        *edge = samples
            .get((index + 1) * last_index / bin_count)
            .copied()
            .unwrap_or(0.0);
    }
}
