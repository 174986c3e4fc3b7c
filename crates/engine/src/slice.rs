//! Operations on flat `f32` slices, such as parameters and gradients.

use rayon::prelude::*;

/// The number of `f32` in a cache line, which is also the widest SIMD vector.
pub const CACHE_LINE_FLOATS: usize = 16;
/// The number of elements per task when a long slice is processed in parallel.
pub const PARALLEL_CHUNK_LEN: usize = 1 << 16;

/// Copies `source` to `destination` on the thread pool.
pub fn copy_in_parallel(destination: &mut [f32], source: &[f32]) {
    let chunks = destination
        .par_chunks_mut(PARALLEL_CHUNK_LEN)
        .zip(source.par_chunks(PARALLEL_CHUNK_LEN));
    chunks.for_each(|(destination, source)| destination.copy_from_slice(source));
}

/// Flushes tiny values to zero. The moments of a dead unit decay indefinitely, and subnormal
/// arithmetic is slow.
#[inline(always)]
pub fn flush_subnormal(value: f32) -> f32 {
    if value.abs() < 1e-30 { 0.0 } else { value }
}

#[inline(always)]
pub fn add_scaled(sum: &mut [f32], factor: f32, term: &[f32]) {
    sum.iter_mut()
        .zip(term)
        .for_each(|(sum, term)| *sum += factor * term);
}

/// Returns the dot product of two slices whose lengths are whole cache lines.
#[inline(always)]
pub fn dot(lhs: &[f32], rhs: &[f32]) -> f32 {
    let mut sums = [0.0; 16];
    for (lhs, rhs) in lhs.as_chunks::<16>().0.iter().zip(rhs.as_chunks::<16>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + lhs[lane] * rhs[lane]);
    }
    sums.iter().sum()
}
