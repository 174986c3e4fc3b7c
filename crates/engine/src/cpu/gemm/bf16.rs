//! Rounding to bfloat16: to nearest with ties away from zero, which needs only one addition.

use fearless_simd::prelude::*;

use crate::cpu::simd::{load, splat, store};

const HALF_ULP: u32 = 0x8000;
const BF16_MASK: u32 = 0xffff_0000;

#[inline(always)]
pub fn round_to_bf16(value: f32) -> f32 {
    f32::from_bits(value.to_bits().wrapping_add(HALF_ULP) & BF16_MASK)
}

#[inline(always)]
pub fn round_vector<S: Simd>(vector: S::f32s) -> S::f32s {
    S::f32s::from_bits((vector.to_bits() + HALF_ULP) & BF16_MASK)
}

/// Packs each lane of `first` and `second` into the low and high half of a word.
#[inline(always)]
pub fn pack_bf16_pair<S: Simd>(first: S::f32s, second: S::f32s) -> S::f32s {
    S::f32s::from_bits(((first.to_bits() + HALF_ULP) >> 16) | round_vector::<S>(second).to_bits())
}

/// Fills `out` with words that each hold one column of both rows.
#[inline(always)]
pub fn pack_row_pairs<S: Simd>(simd: S, first: &[f32], second: &[f32], out: &mut [f32]) {
    let columns = first
        .chunks_exact(S::f32s::LEN)
        .zip(second.chunks_exact(S::f32s::LEN));
    for ((first, second), out) in columns.zip(out.chunks_exact_mut(S::f32s::LEN)) {
        store(
            simd,
            out,
            0,
            pack_bf16_pair::<S>(load(simd, first, 0), load(simd, second, 0)),
        );
    }
}

/// Packs adjacent pairs of `floats`, which must be whole vectors, into `words`. The last store may
/// extend past the packed words.
#[inline(always)]
pub fn pack_adjacent_pairs<S: Simd>(simd: S, floats: &[f32], words: &mut [f32]) {
    let pairs = floats.chunks_exact(2 * S::f32s::LEN);
    let rest = pairs.remainder();
    let packed_len = pairs.len() * S::f32s::LEN;
    for (floats, words) in pairs.zip(words.chunks_exact_mut(S::f32s::LEN)) {
        store(simd, words, 0, pack_adjacent_vector(simd, floats, 0));
    }
    if !rest.is_empty() {
        store(simd, words, packed_len, pack_adjacent_vector(simd, rest, 0));
    }
}

/// Returns one vector of packed adjacent pairs of `floats`, starting at word `offset`.
#[inline(always)]
pub fn pack_adjacent_vector<S: Simd>(simd: S, floats: &[f32], offset: usize) -> S::f32s {
    let next = 2 * offset + S::f32s::LEN;
    let second = if next + S::f32s::LEN <= floats.len() {
        load(simd, floats, next)
    } else {
        splat(simd, 0.0)
    };
    let first: S::u16s = (load(simd, floats, 2 * offset).to_bits() + HALF_ULP).bitcast();
    first
        .unzip_high((second.to_bits() + HALF_ULP).bitcast::<S::u16s>())
        .bitcast()
}
