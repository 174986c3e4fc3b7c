//! The multiply-accumulate (MAC) operation of each operand format, and the instructions that the
//! portable SIMD types lack.

use fearless_simd::{dispatch, prelude::*};

use super::format::OperandFormat;
use crate::cpu::simd::SimdLevel;

/// Multiplies two vectors of words, and adds the products to `sum`.
pub trait MultiplyAccumulate<S: Simd>: Copy {
    /// Whether the sums are integers, which the operands' scales convert to `f32`.
    const IS_SCALED: bool = false;
    /// Whether the operation leaves enough registers for a tile of more than two rows.
    const SUPPORTS_TALL_TILES: bool = true;

    fn multiply_add(self, lhs: S::f32s, rhs: S::f32s, sum: S::f32s) -> S::f32s;
}

/// A kernel that is generic over the SIMD level and the MAC operation; see [`dispatch_kernel`].
pub trait KernelDispatch<Task> {
    fn run_kernel<S: Simd, M: MultiplyAccumulate<S>>(simd: S, mac: M, task: &mut Task);
}

#[derive(Clone, Copy)]
pub struct FloatMac;

impl<S: Simd> MultiplyAccumulate<S> for FloatMac {
    #[inline(always)]
    fn multiply_add(self, lhs: S::f32s, rhs: S::f32s, sum: S::f32s) -> S::f32s {
        lhs.mul_add(rhs, sum)
    }
}

/// Emulates `vpdpbusd` on CPUs without VNNI.
#[derive(Clone, Copy)]
struct EmulatedInt8Mac;

impl<S: Simd> MultiplyAccumulate<S> for EmulatedInt8Mac {
    const IS_SCALED: bool = true;
    const SUPPORTS_TALL_TILES: bool = false;

    #[inline(always)]
    fn multiply_add(self, lhs: S::f32s, rhs: S::f32s, sum: S::f32s) -> S::f32s {
        let lhs: S::u16s = lhs.bitcast();
        let rhs: S::i16s = rhs.bitcast();
        let even = (lhs & 0xff)
            .cast_signed()
            .pairwise_dot_product((rhs << 8) >> 8);
        let odd = (lhs >> 8).cast_signed().pairwise_dot_product(rhs >> 8);
        (sum.bitcast::<S::i32s>() + even + odd).bitcast()
    }
}

/// Emulates `vdpbf16ps`, so that the packed layout is tested on any CPU.
#[cfg(test)]
#[derive(Clone, Copy)]
struct EmulatedBf16Mac;

#[cfg(test)]
impl<S: Simd> MultiplyAccumulate<S> for EmulatedBf16Mac {
    const SUPPORTS_TALL_TILES: bool = false;

    #[inline(always)]
    fn multiply_add(self, lhs: S::f32s, rhs: S::f32s, sum: S::f32s) -> S::f32s {
        let odd = |words: S::f32s| S::f32s::from_bits(words.to_bits() & 0xffff_0000);
        let even = |words: S::f32s| S::f32s::from_bits(words.to_bits() << 16);
        even(lhs).mul_add(even(rhs), odd(lhs).mul_add(odd(rhs), sum))
    }
}

#[cfg(target_arch = "x86_64")]
mod native {
    use std::arch::asm;
    use std::arch::x86_64::{__m512, __m512bh, _mm512_dpbf16_ps};
    use std::mem::transmute;

    use fearless_simd::{Avx512, SimdInto, f32x16};

    use super::{KernelDispatch, MultiplyAccumulate};

    type Words = f32x16<Avx512>;

    #[derive(Clone, Copy)]
    pub struct Int8Mac(pub Avx512);

    impl MultiplyAccumulate<Avx512> for Int8Mac {
        const IS_SCALED: bool = true;

        #[inline(always)]
        fn multiply_add(self, lhs: Words, rhs: Words, sum: Words) -> Words {
            // SAFETY: the `Avx512` token guarantees VNNI.
            unsafe { accumulate_int8(sum.into(), lhs.into(), rhs.into()) }.simd_into(self.0)
        }
    }

    /// Uses inline assembly, because with the intrinsic LLVM moves the accumulators between
    /// registers on every iteration.
    #[inline]
    #[target_feature(enable = "avx512f,avx512vnni")]
    fn accumulate_int8(mut sum: __m512, lhs: __m512, rhs: __m512) -> __m512 {
        // SAFETY: the instruction only accesses registers.
        unsafe {
            asm!(
                "vpdpbusd {}, {}, {}",
                inout(zmm_reg) sum,
                in(zmm_reg) lhs,
                in(zmm_reg) rhs,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }

    #[derive(Clone, Copy)]
    struct Bf16Mac(Avx512);

    impl MultiplyAccumulate<Avx512> for Bf16Mac {
        #[inline(always)]
        fn multiply_add(self, lhs: Words, rhs: Words, sum: Words) -> Words {
            // SAFETY: only `run_bf16_kernel` constructs a `Bf16Mac`, and both vector types are 64
            // plain bytes.
            unsafe {
                let [lhs, rhs] = transmute::<[__m512; 2], [__m512bh; 2]>([lhs.into(), rhs.into()]);
                _mm512_dpbf16_ps(sum.into(), lhs, rhs).simd_into(self.0)
            }
        }
    }

    /// Enables bfloat16 and all features of the `Avx512` token, so that the token's methods can
    /// inline.
    #[target_feature(enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma")]
    #[target_feature(
        enable = "avx512vbmi,avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,bmi2"
    )]
    #[target_feature(
        enable = "cmpxchg16b,fma,fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand,rdseed,sha"
    )]
    #[target_feature(enable = "vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves,avx512bf16")]
    pub fn run_bf16_kernel<Task, K: KernelDispatch<Task>>(simd: Avx512, task: &mut Task) {
        K::run_kernel(simd, Bf16Mac(simd), task);
    }
}

/// Runs kernel `K` with the fastest MAC operation for `format`.
#[inline(always)]
pub fn dispatch_kernel<Task, K: KernelDispatch<Task>>(
    simd_level: SimdLevel,
    format: OperandFormat,
    task: &mut Task,
) {
    #[cfg(target_arch = "x86_64")]
    match (format, simd_level.level.as_avx512()) {
        // SAFETY: the token guarantees the `Avx512` features, and `supports_precision` checks
        // `avx512bf16`.
        (OperandFormat::Bf16Packed, Some(simd))
            if simd_level.supports_precision(crate::Precision::Bf16) =>
        {
            return unsafe { native::run_bf16_kernel::<Task, K>(simd, task) };
        }
        (OperandFormat::Int8Packed, Some(simd)) => {
            return simd.vectorize(
                #[inline(always)]
                || K::run_kernel(simd, native::Int8Mac(simd), task),
            );
        }
        _ => {}
    }
    match format {
        OperandFormat::F32 | OperandFormat::Bf16Emulated => {
            dispatch!(simd_level.level, simd => K::run_kernel(simd, FloatMac, task))
        }
        OperandFormat::Int8Packed => dispatch!(simd_level.level, simd => {
            K::run_kernel(simd, EmulatedInt8Mac, task)
        }),
        #[cfg(test)]
        OperandFormat::Bf16Packed => dispatch!(simd_level.level, simd => {
            K::run_kernel(simd, EmulatedBf16Mac, task)
        }),
        #[cfg(not(test))]
        OperandFormat::Bf16Packed => {
            unreachable!("Bf16Packed is selected only for CPUs with AVX-512 BF16")
        }
    }
}

/// Prefetches the cache line at `address` into L2. Does nothing on other architectures.
#[inline(always)]
pub fn prefetch_line(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address));
    }
    let _ = address;
}
