//! Access to SIMD vectors at a fixed stride, with one bounds check at construction.

use std::hint::black_box;
use std::marker::PhantomData;
use std::{ptr, slice};

use fearless_simd::prelude::*;

use crate::cpu::simd::{load, store};

/// A cursor over the vectors of a slice that is borrowed as `Data`.
pub struct StridedVectors<S, Data> {
    simd: S,
    next: *mut f32,
    remaining: usize,
    stride: usize,
    data: PhantomData<Data>,
}

impl<S: Simd, Data> StridedVectors<S, Data> {
    #[inline(always)]
    fn new(simd: S, data: *mut [f32], count: usize, stride: usize) -> Self {
        assert!(
            count == 0
                || (count - 1)
                    .saturating_mul(stride)
                    .saturating_add(S::f32s::LEN)
                    <= data.len()
        );
        // With a visible stride, LLVM would precompute every address and spill the results to the
        // stack.
        Self {
            simd,
            next: data.cast(),
            remaining: count,
            stride: black_box(stride),
            data: PhantomData,
        }
    }

    #[inline(always)]
    fn advance(&mut self) -> Option<*mut f32> {
        self.remaining = self.remaining.checked_sub(1)?;
        let next = self.next.wrapping_add(self.stride);
        Some(std::mem::replace(&mut self.next, next))
    }
}

impl<'a, S: Simd> StridedVectors<S, &'a [f32]> {
    #[inline(always)]
    pub fn new_reader(simd: S, data: &'a [f32], count: usize, stride: usize) -> Self {
        Self::new(simd, ptr::from_ref(data).cast_mut(), count, stride)
    }

    #[inline(always)]
    pub fn read_next(&mut self) -> Option<S::f32s> {
        // SAFETY: `new` checked the end of the last vector.
        let floats = unsafe { slice::from_raw_parts(self.advance()?, S::f32s::LEN) };
        Some(load(self.simd, floats, 0))
    }
}

impl<'a, S: Simd> StridedVectors<S, &'a mut [f32]> {
    #[inline(always)]
    pub fn new_writer(simd: S, data: &'a mut [f32], count: usize, stride: usize) -> Self {
        Self::new(simd, data, count, stride)
    }

    /// Writes the next vector. Returns false, without writing, if none remains.
    #[inline(always)]
    pub fn write_next(&mut self, vector: S::f32s) -> bool {
        let Some(next) = self.advance() else {
            return false;
        };
        // SAFETY: `new` checked the end of the last vector, and the slice is borrowed mutably.
        store(
            self.simd,
            unsafe { slice::from_raw_parts_mut(next, S::f32s::LEN) },
            0,
            vector,
        );
        true
    }
}
