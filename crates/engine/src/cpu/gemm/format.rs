//! The operand formats of a GEMM.

use fearless_simd::Simd;

use super::bf16;
use crate::cpu::simd::SimdLevel;
use crate::graph::Precision;

/// The storage format and arithmetic of a GEMM's operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OperandFormat {
    #[default]
    F32,
    /// Rounded to bfloat16 but stored as `f32`, for CPUs without bfloat16 instructions.
    Bf16Emulated,
    /// Two bfloat16 operands per word, adjacent along the inner axis.
    Bf16Packed,
    /// Four 8-bit operands per word, adjacent along the inner axis.
    Int8Packed,
}

impl OperandFormat {
    pub fn from_precision(precision: Precision, simd_level: SimdLevel) -> Self {
        match precision {
            Precision::F32 => Self::F32,
            Precision::Bf16 if simd_level.supports_precision(precision) => Self::Bf16Packed,
            Precision::Bf16 => Self::Bf16Emulated,
            Precision::Int8 => Self::Int8Packed,
        }
    }

    /// Converts `floats` to the words of a format with one operand per word.
    #[inline(always)]
    pub fn round_if_emulated<S: Simd>(self, floats: S::f32s) -> S::f32s {
        if self == Self::Bf16Emulated {
            bf16::round_vector::<S>(floats)
        } else {
            floats
        }
    }

    /// Returns the number of words that hold `len` operands.
    #[inline(always)]
    pub(super) fn count_words(self, len: usize) -> usize {
        match self {
            Self::F32 | Self::Bf16Emulated => len,
            Self::Bf16Packed => len.div_ceil(2),
            Self::Int8Packed => len.div_ceil(4),
        }
    }
}
