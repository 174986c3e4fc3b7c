//! Dynamic 8-bit quantisation. Weights are signed, with one scale per column. LHS operands are
//! unsigned, with a scale and a zero point per run of positions, so no calibration is needed.

use fearless_simd::prelude::*;

use crate::cpu::math::ROUNDING_BIAS;
use crate::cpu::simd::{load, splat, store};

/// An LHS byte represents `(byte - zero) * step`.
#[derive(Clone, Copy, Default)]
pub struct Int8Scale {
    pub step: f32,
    pub zero: f32,
}

impl Int8Scale {
    /// Returns the scale for a range from [`extend_range`].
    #[inline(always)]
    pub fn from_range<S: Simd>([min, max]: [S::f32s; 2]) -> Self {
        let min = min.reduce_min();
        let max = max.reduce_max();
        // One level is spare, so that zero is exactly representable.
        let step = (max - min).max(1e-20) / 254.0;
        Self {
            step,
            zero: (-min / step).ceil(),
        }
    }
}

/// Returns the quantisation step for weights up to `max_magnitude`.
#[inline(always)]
pub fn compute_weight_step<S: Simd>(max_magnitude: S::f32s) -> S::f32s {
    max_magnitude.max(1e-12) / 127.0
}

/// Quantises each lane, leaving the byte in the low bits.
#[inline(always)]
pub fn quantise_vector<S: Simd>(values: S::f32s, inverse_step: S::f32s, zero: f32) -> S::f32s {
    values.mul_add(inverse_step, ROUNDING_BIAS + zero)
}

/// Extends a `[min, max]` range, which starts as zeros, to include `channels`.
#[inline(always)]
pub fn extend_range<S: Simd>(
    simd: S,
    [mut min, mut max]: [S::f32s; 2],
    channels: &[f32],
) -> [S::f32s; 2] {
    // Comparing two vectors with each other first halves the dependency chain.
    let pairs = channels.chunks_exact(2 * S::f32s::LEN);
    if !pairs.remainder().is_empty() {
        let values = load(simd, pairs.remainder(), 0);
        min = min.min(values);
        max = max.max(values);
    }
    for floats in pairs {
        let first = load(simd, floats, 0);
        let second = load(simd, floats, S::f32s::LEN);
        min = min.min(first.min(second));
        max = max.max(first.max(second));
    }
    [min, max]
}

/// Quantises `channels` into `words`, writing whole vectors.
#[inline(always)]
pub fn quantise_row<S: Simd>(
    simd: S,
    channels: &[f32],
    inverse_step: f32,
    zero: f32,
    words: &mut [f32],
) {
    let chunks = channels.chunks_exact(4 * S::f32s::LEN);
    let rest = chunks.remainder();
    let packed_len = chunks.len() * S::f32s::LEN;
    for (floats, words) in chunks.zip(words.chunks_exact_mut(S::f32s::LEN)) {
        store(
            simd,
            words,
            0,
            quantise_chunk(simd, floats, inverse_step, zero),
        );
    }
    if !rest.is_empty() {
        store(
            simd,
            words,
            packed_len,
            quantise_chunk(simd, rest, inverse_step, zero),
        );
    }
}

/// Quantises up to four vectors into one vector of words.
#[inline(always)]
fn quantise_chunk<S: Simd>(simd: S, floats: &[f32], inverse_step: f32, zero: f32) -> S::f32s {
    let lane_count = S::f32s::LEN;
    let mut bytes = [splat(simd, 0.0); 4];
    for (vector, bytes) in bytes.iter_mut().enumerate() {
        if (vector + 1) * lane_count <= floats.len() {
            *bytes = quantise_vector::<S>(
                load(simd, floats, vector * lane_count),
                splat(simd, inverse_step),
                zero,
            );
        }
    }
    pack_adjacent_bytes::<S>(bytes)
}

/// Packs the low bytes of four adjacent lanes into each word, in the order of `vectors`.
#[inline(always)]
fn pack_adjacent_bytes<S: Simd>(vectors: [S::f32s; 4]) -> S::f32s {
    let [first, second, third, fourth] = vectors;
    let low: S::u8s = first
        .bitcast::<S::u16s>()
        .unzip_low(second.bitcast::<S::u16s>())
        .bitcast();
    let high: S::u8s = third
        .bitcast::<S::u16s>()
        .unzip_low(fourth.bitcast::<S::u16s>())
        .bitcast();
    low.unzip_low(high).bitcast()
}
