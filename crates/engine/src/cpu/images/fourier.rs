//! The Fourier transform of a tile: 24 pixels of a line, with one channel per SIMD lane.
//!
//! The frequencies lie halfway between those of the standard DFT. All twelve bins are then complex
//! and handled uniformly, and the whole transform fits in registers. As with a DFT, convolution
//! wraps around at the ends of the tile.

use std::f32::consts::{FRAC_1_SQRT_2, PI};

use fearless_simd::prelude::*;

use crate::graph::FFT_TILE_LEN;

pub const FREQUENCY_COUNT: usize = FFT_TILE_LEN / 2;
const _: () = assert!(
    FREQUENCY_COUNT == 12,
    "the transform is written for 12 points"
);

/// The real and imaginary parts of the bins. In the spatial domain, the first and second half of a
/// tile.
pub type ComplexTile<S> = [[<S as Simd>::f32s; FREQUENCY_COUNT]; 2];

/// `cos(n π / 24)` for `n` in `0..=12`.
const COSINES: [f32; FREQUENCY_COUNT + 1] = [
    1.0,
    0.991_444_9,
    0.965_925_8,
    0.923_879_5,
    0.866_025_4,
    0.793_353_3,
    FRAC_1_SQRT_2,
    0.608_761_4,
    0.5,
    0.382_683_43,
    0.258_819_04,
    0.130_526_19,
    0.0,
];

/// Runs `$body` for each frequency bin, fully unrolled, because a rolled loop would spill the tile
/// to memory.
macro_rules! for_each_bin {
    ($index:ident => $body:block) => { for_each_bin!($index => $body, 0 1 2 3 4 5 6 7 8 9 10 11) };
    ($index:ident => $body:block, $($value:literal)*) => {
        $({ let $index: usize = $value; $body })*
    };
}

/// Runs `$body` for each element of both halves of a [`ComplexTile`], fully unrolled.
macro_rules! for_each_tile_pixel {
    ($half:ident, $index:ident => $body:block) => {
        for_each_bin!($half => { for_each_bin!($index => $body); }, 0 1)
    };
}
pub(super) use {for_each_bin, for_each_tile_pixel};

/// Returns the cosine and sine that [`transform_forward`] applies to `pixel` at `frequency`,
/// divided by the gain of [`transform_inverse`].
pub fn compute_phase(frequency: usize, pixel: usize) -> [f32; 2] {
    let angle =
        ((1 + 28 * frequency) * pixel % (2 * FFT_TILE_LEN)) as f32 * (PI / FFT_TILE_LEN as f32);
    [angle.cos(), angle.sin()].map(|part| part / FREQUENCY_COUNT as f32)
}

#[inline(always)]
pub fn transform_forward<S: Simd>([real, imaginary]: &mut ComplexTile<S>) {
    apply_twiddles::<S>(real, imaginary);
    fft12::<S>(real, imaginary);
}

/// Inverts [`transform_forward`], with a gain of 12. Swapping the real and imaginary parts reverses
/// each rotation.
#[inline(always)]
pub fn transform_inverse<S: Simd>([real, imaginary]: &mut ComplexTile<S>) {
    fft12::<S>(imaginary, real);
    apply_twiddles::<S>(imaginary, real);
}

type Components<S> = [<S as Simd>::f32s; FREQUENCY_COUNT];

#[inline(always)]
fn apply_twiddles<S: Simd>(real: &mut Components<S>, imaginary: &mut Components<S>) {
    for_each_bin!(index => {
        let x = real[index];
    let y = imaginary[index];
    let cosine = COSINES[index];
    let sine = COSINES[FREQUENCY_COUNT - index];
    if index > 0 {
            real[index] = x.mul_add(cosine, y * -sine);
        imaginary[index] = y.mul_add(cosine, x * sine);
        }
    });
}

/// The Good-Thomas prime-factor FFT, in place. Index `n` receives frequency `7n mod 12`.
#[inline(always)]
fn fft12<S: Simd>(real: &mut Components<S>, imaginary: &mut Components<S>) {
    butterfly3::<S>(real, imaginary, [0, 4, 8]);
    butterfly3::<S>(real, imaginary, [3, 7, 11]);
    butterfly3::<S>(real, imaginary, [6, 10, 2]);
    butterfly3::<S>(real, imaginary, [9, 1, 5]);
    butterfly4::<S>(real, imaginary, [0, 3, 6, 9]);
    butterfly4::<S>(real, imaginary, [4, 7, 10, 1]);
    butterfly4::<S>(real, imaginary, [8, 11, 2, 5]);
}

#[inline(always)]
fn butterfly3<S: Simd>(x: &mut Components<S>, y: &mut Components<S>, [a, b, c]: [usize; 3]) {
    let sum = [x[b] + x[c], y[b] + y[c]];
    let difference = [x[b] - x[c], y[b] - y[c]];
    let sine = COSINES[4];
    let middle = [sum[0].mul_add(-0.5, x[a]), sum[1].mul_add(-0.5, y[a])];
    (x[a], y[a]) = (x[a] + sum[0], y[a] + sum[1]);
    (x[b], y[b]) = (
        difference[1].mul_add(-sine, middle[0]),
        difference[0].mul_add(sine, middle[1]),
    );
    (x[c], y[c]) = (
        difference[1].mul_add(sine, middle[0]),
        difference[0].mul_add(-sine, middle[1]),
    );
}

#[inline(always)]
fn butterfly4<S: Simd>(x: &mut Components<S>, y: &mut Components<S>, [a, b, c, d]: [usize; 4]) {
    let even = [x[a] + x[c], y[a] + y[c]];
    let odd = [x[b] + x[d], y[b] + y[d]];
    let even_difference = [x[a] - x[c], y[a] - y[c]];
    let rotated_odd_difference = [y[d] - y[b], x[b] - x[d]];
    (x[a], y[a], x[c], y[c]) = (
        even[0] + odd[0],
        even[1] + odd[1],
        even[0] - odd[0],
        even[1] - odd[1],
    );
    (x[b], y[b]) = (
        even_difference[0] + rotated_odd_difference[0],
        even_difference[1] + rotated_odd_difference[1],
    );
    (x[d], y[d]) = (
        even_difference[0] - rotated_odd_difference[0],
        even_difference[1] - rotated_odd_difference[1],
    );
}
