//! Instruction set selection, aligned buffers and the helpers that all kernels share.

use std::sync::LazyLock;

use aligned_vec::{AVec, ConstAlign};
use fearless_simd::{Level, prelude::*};

use crate::graph::Precision;
use crate::slice::CACHE_LINE_FLOATS;

/// Returns the row stride for `channel_count`. A stride that is a multiple of eight cache lines
/// would map all rows to a few cache sets, so such a stride gets an extra line.
#[inline(always)]
pub fn pad_row_stride(channel_count: usize) -> usize {
    let line_count = channel_count.div_ceil(CACHE_LINE_FLOATS);
    CACHE_LINE_FLOATS * (line_count + usize::from(line_count.is_multiple_of(8)))
}

/// An instruction set that this CPU supports.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    pub(crate) level: Level,
}

impl SimdLevel {
    /// Returns the fastest level, unless `WATTSPLIT_SIMD` names another available level.
    pub fn detect() -> Self {
        static BEST: LazyLock<SimdLevel> = LazyLock::new(|| {
            let levels = SimdLevel::list_available();
            let requested = std::env::var("WATTSPLIT_SIMD").unwrap_or_default();
            *levels
                .iter()
                .find(|simd_level| simd_level.name() == requested)
                .unwrap_or(&levels[0])
        });
        *BEST
    }

    /// Returns the levels that this CPU supports, fastest first.
    pub fn list_available() -> Vec<Self> {
        let best = Level::new();
        let mut levels = vec![Self { level: best }];
        #[cfg(target_arch = "x86_64")]
        {
            let fallbacks = [
                best.as_avx2().map(Simd::level),
                best.as_sse4_2().map(Simd::level),
                Some(Level::baseline()),
            ];
            levels.extend(fallbacks.into_iter().flatten().map(|level| Self { level }));
        }
        levels.dedup_by_key(|simd_level| simd_level.name());
        levels
    }

    /// `avx512`, `avx2`, `sse4`, `neon` or `baseline`.
    pub fn name(self) -> &'static str {
        match self.level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Sse4_2(_) => "sse4",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "baseline",
        }
    }

    /// Whether `precision` has native instructions at this level. An emulated precision is no
    /// faster than `f32`.
    pub fn supports_precision(self, precision: Precision) -> bool {
        match precision {
            Precision::F32 => true,
            #[cfg(target_arch = "x86_64")]
            Precision::Bf16 => {
                self.level.as_avx512().is_some() && is_x86_feature_detected!("avx512bf16")
            }
            #[cfg(target_arch = "x86_64")]
            Precision::Int8 => self.level.as_avx512().is_some(),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn lane_count(self) -> usize {
        fearless_simd::dispatch!(self.level, simd => get_lane_count(simd))
    }
}

fn get_lane_count<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// A buffer of `f32` that is aligned to a cache line.
#[derive(Clone, Debug)]
pub struct AlignedBuffer(AVec<f32, ConstAlign<64>>);

impl AlignedBuffer {
    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::default();
        buffer.ensure_len(len);
        buffer
    }

    /// Grows the buffer with zeros to at least `len` elements, and returns the first `len`.
    #[inline]
    pub fn ensure_len(&mut self, len: usize) -> &mut [f32] {
        if self.0.len() < len {
            self.reallocate(len);
        }
        &mut self.0[..len]
    }

    #[cold]
    fn reallocate(&mut self, len: usize) {
        self.0.reserve_exact(len - self.0.len());
        self.0.resize(len, 0.0);
    }
}

impl Default for AlignedBuffer {
    fn default() -> Self {
        Self(AVec::new(64))
    }
}

impl std::ops::Deref for AlignedBuffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl std::ops::DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.0
    }
}

/// Aligns the caller's stack frame to a cache line. Otherwise each spilled vector straddles two
/// lines, which is several times slower.
#[inline(always)]
pub fn align_stack() {
    #[repr(align(64))]
    struct Anchor(#[expect(dead_code)] u8);
    std::hint::black_box(&Anchor(std::hint::black_box(0)));
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, data: &[f32], offset: usize) -> S::f32s {
    S::f32s::from_slice(simd, &data[offset..offset + S::f32s::LEN])
}

#[inline(always)]
pub fn store<S: Simd>(_: S, data: &mut [f32], offset: usize, vector: S::f32s) {
    vector.store_slice(&mut data[offset..offset + S::f32s::LEN]);
}

/// Stores `vector` at `offset` or, with `accumulate`, adds `vector` to the existing values.
#[inline(always)]
pub fn store_or_add<S: Simd>(
    simd: S,
    data: &mut [f32],
    offset: usize,
    vector: S::f32s,
    accumulate: bool,
) {
    store(
        simd,
        data,
        offset,
        if accumulate {
            vector + load(simd, data, offset)
        } else {
            vector
        },
    );
}

/// Iterates over the offsets of the vectors that cover `len` elements.
#[inline(always)]
pub fn vector_offsets<S: Simd>(_: S, len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(S::f32s::LEN)).map(|index| index * S::f32s::LEN)
}
