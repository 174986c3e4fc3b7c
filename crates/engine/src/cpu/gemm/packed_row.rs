//! GEMM of a single row and a small matrix, where the setup of the general path would exceed the
//! arithmetic.

use fearless_simd::prelude::*;

use super::format::OperandFormat;
use super::mac::MultiplyAccumulate;
use super::rhs::PackedRhs;
use super::scratch::GemmScratch;
use super::{bf16, int8};
use crate::cpu::simd::{load, splat, store, vector_offsets};
use crate::slice::CACHE_LINE_FLOATS;

impl PackedRhs {
    /// Whether [`multiply_packed_row`](super::multiply_packed_row) is the fastest kernel for a
    /// single row.
    #[inline(always)]
    pub fn prefers_packed_row(&self) -> bool {
        self.has_sequential_sums() && !self.benefits_from_zero_skipping()
    }
}

/// Packs the LHS for `rhs` into `scratch`. `get_tap` returns the `channel_count` channels of a tap,
/// zero-padded to whole vectors.
#[inline(always)]
pub fn pack_lhs_row<'a, S: Simd, M: MultiplyAccumulate<S>>(
    simd: S,
    get_tap: impl Fn(usize) -> &'a [f32],
    tap_count: usize,
    channel_count: usize,
    rhs: &PackedRhs,
    scratch: &mut GemmScratch,
) {
    let words = scratch.packed_row.ensure_len(rhs.depth + CACHE_LINE_FLOATS);
    let tap_words = rhs.format.count_words(channel_count);
    let padded_len = channel_count.next_multiple_of(S::f32s::LEN);
    if M::IS_SCALED {
        let mut range = [splat(simd, 0.0); 2];
        for index in 0..tap_count {
            range = int8::extend_range(simd, range, &get_tap(index)[..padded_len]);
        }
        scratch.packed_row_scale = int8::Int8Scale::from_range::<S>(range);
    }
    for index in 0..tap_count {
        let channels = &get_tap(index)[..padded_len];
        let words = &mut words[index * tap_words..];
        if M::IS_SCALED {
            let scale = scratch.packed_row_scale;
            int8::quantise_row(simd, channels, 1.0 / scale.step, scale.zero, words);
            continue;
        }
        for offset in vector_offsets(simd, tap_words) {
            let vector = match rhs.format {
                OperandFormat::Bf16Packed => bf16::pack_adjacent_vector(simd, channels, offset),
                format => format.round_if_emulated::<S>(load(simd, channels, offset)),
            };
            store(simd, words, offset, vector);
        }
    }
}
