//! Vectorised element-wise functions with bounded error. A result never depends on the element's
//! index.

use std::f32::consts::FRAC_PI_2;

use fearless_simd::{dispatch, f32x8, prelude::*};

use super::simd::{SimdLevel, load, splat, store, vector_offsets};
use crate::slice::CACHE_LINE_FLOATS;

/// Adding this constant rounds an `f32` to an integer, which then occupies the low mantissa bits.
pub(crate) const ROUNDING_BIAS: f32 = 12_582_912.0;

#[inline(always)]
fn evaluate_polynomial<S: Simd>(simd: S, x: S::f32s, descending_coefficients: &[f32]) -> S::f32s {
    let mut sum = splat(simd, descending_coefficients[0]);
    for coefficient in &descending_coefficients[1..] {
        sum = sum.mul_add(x, *coefficient);
    }
    sum
}

/// Returns `exp(sign * x)` with a relative error under 4e-6. `x` is clamped to ±40, which keeps
/// subnormal numbers out of later products.
#[inline(always)]
fn exp_vector<S: Simd>(simd: S, x: S::f32s, sign: f32) -> S::f32s {
    /// Minimax coefficients for the relative error of `2^x` on [-½, ½].
    #[expect(clippy::approx_constant, reason = "fitted, and so not quite ln 2")]
    const COEFFICIENTS: [f32; 6] = [
        1.326_473_1e-3,
        9.671_513e-3,
        5.550_733_6e-2,
        0.240_222_42,
        0.693_147,
        1.0,
    ];
    let x = x.max(-40.0).min(40.0);
    let log2_scale = sign * std::f32::consts::LOG2_E;
    let rounded = x.mul_add(log2_scale, ROUNDING_BIAS);
    let series = evaluate_polynomial(
        simd,
        x.mul_add(log2_scale, splat(simd, ROUNDING_BIAS) - rounded),
        &COEFFICIENTS,
    );
    S::f32s::from_bits(series.to_bits() + (rounded.to_bits() << 23))
}

/// Returns `factor * sigmoid(x)`.
#[inline(always)]
pub(crate) fn multiply_by_sigmoid<S: Simd>(simd: S, factor: S::f32s, x: S::f32s) -> S::f32s {
    factor / (exp_vector(simd, x, -1.0) + 1.0)
}

#[inline(always)]
pub(crate) fn sigmoid_vector<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    multiply_by_sigmoid(simd, splat(simd, 1.0), x)
}

/// The absolute error is under 2e-6 for results up to 20.
#[inline(always)]
fn asinh_vector<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let magnitude = x.abs().min(1e18);
    let bits = (magnitude + magnitude.mul_add(magnitude, 1.0).sqrt()).to_bits();
    // Splits the logarithm's argument into a power of two and a mantissa in [√½, √2).
    let exponent = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits()) >> 23;
    let reduced = S::f32s::from_bits(bits - (exponent << 23));
    let ratio = (reduced - 1.0) / (reduced + 1.0);
    let series = evaluate_polynomial(
        simd,
        ratio * ratio,
        &[2.0 / 9.0, 2.0 / 7.0, 0.4, 2.0 / 3.0, 2.0],
    ) * ratio;
    let exponent = S::f32s::from_bits(exponent + ROUNDING_BIAS.to_bits()) - ROUNDING_BIAS;
    exponent.mul_add(std::f32::consts::LN_2, series).copysign(x)
}

/// The absolute error is under 1e-5 for `|x|` up to 100.
#[inline(always)]
fn sin_vector<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let rounded = x.mul_add(std::f32::consts::FRAC_1_PI, ROUNDING_BIAS);
    let reduced = (rounded - ROUNDING_BIAS).mul_add(-std::f32::consts::PI, x);
    let odd_coefficients = [
        -1.0 / 39_916_800.0,
        1.0 / 362_880.0,
        -1.0 / 5_040.0,
        1.0 / 120.0,
        -1.0 / 6.0,
        1.0,
    ];
    let series = evaluate_polynomial(simd, reduced * reduced, &odd_coefficients) * reduced;
    S::f32s::from_bits(series.to_bits() ^ (rounded.to_bits() << 31))
}

/// Returns `[sin, cos]` of `angle`, with an absolute error under 1e-5 for `|angle|` up to 100.
pub fn sin_cos(angle: f32) -> [f32; 2] {
    #[inline(always)]
    fn run_kernel<S: Simd>(simd: S, angle: f32) -> [f32; 2] {
        let both = sin_vector(
            simd,
            S::f32s::from_fn(simd, |lane| lane as f32 * FRAC_PI_2) + angle,
        );
        [both[0], both[1]]
    }
    dispatch!(SimdLevel::detect().level, simd => run_kernel(simd, angle))
}

/// Appends Fourier features of the last `count` elements of `values`.
///
/// With `log = asinh(gain * value)`, the appended blocks of `count` elements are `log / 2` and
/// then, for each of `frequencies`, `sin(frequency * log) / 2` and `cos(frequency * log) / 2`.
pub fn append_fourier_features(
    values: &mut Vec<f32>,
    count: usize,
    gain: f32,
    frequencies: &[f32],
) {
    #[inline(always)]
    fn run_kernel<S: Simd>(
        simd: S,
        values: &mut [f32],
        count: usize,
        gain: f32,
        frequencies: &[f32],
    ) {
        // In reverse order, because the last vector of a block overwrites the start of the next
        // block.
        for vector in (0..count.div_ceil(S::f32s::LEN)).rev() {
            let values = &mut values[vector * S::f32s::LEN..];
            let log = asinh_vector(simd, load(simd, values, 0) * gain);
            store(simd, values, count, log * 0.5);
            for (frequency, block) in frequencies.iter().zip((2..).step_by(2)) {
                store(
                    simd,
                    values,
                    block * count,
                    sin_vector(simd, log * *frequency) * 0.5,
                );
                store(
                    simd,
                    values,
                    (block + 1) * count,
                    sin_vector(simd, log * *frequency + FRAC_PI_2) * 0.5,
                );
            }
        }
    }
    let start = values.len() - count;
    let end = values.len() + count * (1 + 2 * frequencies.len());
    values.resize(end + CACHE_LINE_FLOATS, 0.0);
    dispatch!(SimdLevel::detect().level, simd => {
        run_kernel(simd, &mut values[start..], count, gain, frequencies)
    });
    values.truncate(end);
}

/// Applies a softmax in place to the first eight of every `stride` values, with a relative error
/// under 1e-5. No probability is below e⁻⁴⁰ times the maximum.
pub fn apply_softmax8(values: &mut [f32], stride: usize) {
    #[inline(always)]
    fn run_kernel<S: Simd>(simd: S, values: &mut [f32], stride: usize) {
        // Batching several groups fills the widest vectors and hides latency.
        let mut weights = [[0.0; 8]; 16];
        for groups in values.chunks_mut(weights.len() * stride) {
            for (weights, group) in weights.iter_mut().zip(groups.chunks_exact(stride)) {
                let logits = f32x8::from_slice(simd, &group[..8]);
                (logits - logits.reduce_max()).store_array(weights);
            }
            let flat = weights.as_flattened_mut();
            for offset in vector_offsets(simd, groups.len() / stride * 8) {
                store(
                    simd,
                    flat,
                    offset,
                    exp_vector(simd, load(simd, flat, offset), 1.0),
                );
            }
            for (weights, group) in weights.iter().zip(groups.chunks_exact_mut(stride)) {
                let weights = f32x8::load_array_ref(simd, weights);
                (weights / weights.reduce_sum()).store_slice(&mut group[..8]);
            }
        }
    }
    dispatch!(SimdLevel::detect().level, simd => {
        run_kernel(simd, values, stride)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The maximum of `$error(argument, result)` for `$function` on `-$limit..=$limit`, over all
    /// SIMD levels.
    macro_rules! max_error {
        ($limit:expr, |$simd:ident, $vector:ident| $function:expr, $error:expr) => {{
            let arguments = (-5_000..=5_000).map(|step| $limit * (step as f32 / 5e3).powi(3));
            let errors = SimdLevel::list_available().into_iter().flat_map(|simd_level| {
                arguments.clone().map(move |x| {
                    let y = dispatch!(simd_level.level, $simd => {
                        let $vector = splat($simd, x);
                        $function[0]
                    });
                    let error: fn(f64, f64) -> f64 = $error;
                    error(f64::from(x), f64::from(y)).abs()
                })
            });
            errors.max_by(f64::total_cmp).unwrap()
        }};
    }

    #[test]
    fn approximations_are_within_error_bounds() {
        assert!(
            max_error!(40.0, |simd, x| exp_vector(simd, x, 1.0), |x, y| y / x.exp()
                - 1.0)
                < 4e-6
        );
        assert!(
            max_error!(99.0, |simd, x| sigmoid_vector(simd, x), |x, y| y - 1.0
                / (1.0 + (-x).exp()))
                < 2e-7
        );
        assert!(max_error!(2e8, |simd, x| asinh_vector(simd, x), |x, y| y - x.asinh()) < 2e-6);
        assert!(max_error!(3.0, |simd, x| asinh_vector(simd, x), |x, y| y - x.asinh()) < 2e-6);
        assert!(max_error!(100.0, |simd, x| sin_vector(simd, x), |x, y| y - x.sin()) < 1e-5);
    }

    #[test]
    fn fourier_features_match_scalar_formula_for_any_count() {
        for count in 1..40 {
            let input: Vec<f32> = (0..=count)
                .map(|offset| 0.37 * offset as f32 - 3.0)
                .collect();
            let logs = input[1..].iter().map(|value| (5.0 * value).asinh());
            let mut expected: Vec<f32> = input
                .iter()
                .copied()
                .chain(logs.clone().map(|log| log / 2.0))
                .collect();
            for frequency in [1.0, 3.0] {
                expected.extend(logs.clone().map(|log| (frequency * log).sin() / 2.0));
                expected.extend(logs.clone().map(|log| (frequency * log).cos() / 2.0));
            }
            let mut actual = input.clone();
            append_fourier_features(&mut actual, count, 5.0, &[1.0, 3.0]);
            assert_eq!(actual.len(), expected.len());
            assert!(
                actual
                    .iter()
                    .zip(expected)
                    .all(|(actual, expected)| (actual - expected).abs() < 1e-5)
            );
        }
    }

    #[test]
    fn softmax_is_accurate_and_leaves_other_elements_unchanged() {
        let mut rng = fastrand::Rng::with_seed(0);
        for groups in [0, 1, 16, 37] {
            let logits: Vec<f32> = (0..groups * 11).map(|_| 500.0 + 39.0 * rng.f32()).collect();
            let mut probabilities = logits.clone();
            super::apply_softmax8(&mut probabilities, 11);
            for (logits, probabilities) in logits.chunks(11).zip(probabilities.chunks(11)) {
                let weights = logits[..8].iter().map(|logit| f64::from(*logit).exp());
                let total: f64 = weights.clone().sum();
                let mut ratios = weights
                    .zip(probabilities)
                    .map(|(weight, probability)| f64::from(*probability) * total / weight);
                assert!(ratios.all(|ratio| (ratio - 1.0).abs() < 1e-5));
                assert_eq!(logits[8..], probabilities[8..]);
            }
        }
    }
}
