//! Phase estimation and interpolation of one mains cycle.

use std::f64::consts::{PI, TAU};
use std::sync::LazyLock;

/// `[voltage, current]`, sampled uniformly from the voltage's rising zero crossing.
pub type Cycle = [Vec<f32>; 2];

/// The length of the interpolation kernel, half on each side of the interpolated point.
pub const TAP_COUNT: usize = 16;
const PHASE_COUNT: usize = 1_024;

/// A Blackman-windowed sinc kernel for each fractional sample offset.
static SINC_KERNELS: LazyLock<Vec<[f32; TAP_COUNT]>> = LazyLock::new(|| {
    let kernel = |phase: usize| {
        let taps: [f64; TAP_COUNT] = std::array::from_fn(|tap| {
            let angle =
                PI * (tap as f64 - (TAP_COUNT / 2 - 1) as f64 - phase as f64 / PHASE_COUNT as f64);
            let window_angle = 2.0 * angle / TAP_COUNT as f64;
            let blackman = 0.42 + 0.5 * window_angle.cos() + 0.08 * (2.0 * window_angle).cos();
            if angle == 0.0 {
                1.0
            } else {
                blackman * angle.sin() / angle
            }
        });
        taps.map(|tap| (tap / taps.iter().sum::<f64>()) as f32)
    };
    (0..PHASE_COUNT).map(kernel).collect()
});

/// Resamples `length` samples from position `start` into `cycle`, and removes each channel's DC
/// offset. `channels` must extend [`TAP_COUNT`] / 2 samples beyond both ends.
pub fn interpolate_cycle(channels: &[Vec<f32>; 2], start: f64, length: f64, cycle: &mut Cycle) {
    const FIXED_POINT_ONE: f64 = (1u64 << 32) as f64;
    let kernels = &SINC_KERNELS[..PHASE_COUNT];
    let first_position =
        ((start - (TAP_COUNT / 2 - 1) as f64 + 0.5 / PHASE_COUNT as f64) * FIXED_POINT_ONE) as u64;
    for (samples, points) in channels.iter().zip(cycle) {
        let step = (length / points.len() as f64 * FIXED_POINT_ONE) as u64;
        for (index, point) in points.iter_mut().enumerate() {
            let position = first_position + index as u64 * step;
            let kernel = &kernels[(position >> (32 - PHASE_COUNT.ilog2())) as usize % PHASE_COUNT];
            *point = dot_product(&samples[(position >> 32) as usize..][..TAP_COUNT], kernel);
        }
        let offset = sum_terms(points, points, |point, _| point) / points.len() as f32;
        points.iter_mut().for_each(|point| *point -= offset);
    }
}

#[inline(always)]
pub fn dot_product(a: &[f32], b: &[f32]) -> f32 {
    sum_terms(a, b, |a, b| a * b)
}

/// Sums `term(a[i], b[i])` in four lanes, because the compiler may not reorder float additions.
#[inline(always)]
fn sum_terms(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (a, a_remainder) = a.as_chunks::<4>();
    let (b, b_remainder) = b.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + term(a[lane], b[lane]));
    }
    a_remainder
        .iter()
        .zip(b_remainder)
        .fold((sums[0] + sums[2]) + (sums[1] + sums[3]), |sum, (a, b)| {
            sum + term(*a, *b)
        })
}

/// A least-squares fit of a sine wave plus a constant.
#[derive(Clone, Copy, Debug)]
pub struct SineFit {
    pub rms: f64,
    /// The fraction of the samples' variance that the sine wave explains.
    pub explained_variance: f64,
    /// The offset, in samples, of the rising zero crossing nearest to the first sample.
    pub zero_crossing: f64,
}

impl SineFit {
    /// Fits a sine wave of `period` samples. The fit is unaffected by a DC offset or a non-integer
    /// number of cycles, and robust to noise. Returns `None` if `samples` is constant or not
    /// finite.
    pub fn fit(samples: &[f32], period: f64) -> Option<Self> {
        let (step_sin, step_cos) = (TAU / period).sin_cos();
        let origin = f64::from(*samples.first()?);
        let count = samples.len() as f64;
        let mut sin = 0.0;
        let mut cos = 1.0;
        // Sums of products of the sine (s), the cosine (c) and the value (v).
        let [mut s, mut c, mut v, mut ss, mut sc, mut vs, mut vc, mut vv] = [0.0; 8];
        for sample in samples {
            let value = f64::from(*sample) - origin;
            s += sin;
            c += cos;
            v += value;
            ss += sin * sin;
            sc += sin * cos;
            vs += value * sin;
            vc += value * cos;
            vv += value * value;
            (sin, cos) = (
                sin * step_cos + cos * step_sin,
                cos * step_cos - sin * step_sin,
            );
        }
        // Centring eliminates the constant from the normal equations.
        let cc = count - ss - c * c / count;
        ss -= s * s / count;
        sc -= s * c / count;
        vs -= v * s / count;
        vc -= v * c / count;
        vv -= v * v / count;
        let determinant = ss * cc - sc * sc;
        let sine = (vs * cc - vc * sc) / determinant;
        let cosine = (vc * ss - vs * sc) / determinant;
        let explained_variance = (sine * vs + cosine * vc) / vv;
        let rms = sine.hypot(cosine) / 2f64.sqrt();
        explained_variance.is_finite().then(|| Self {
            rms,
            explained_variance,
            zero_crossing: -cosine.atan2(sine) / TAU * period,
        })
    }
}

/// Rotates one complete cycle of `[voltage, current]` to start at the rising zero crossing. Returns
/// `None` if the voltage is not sinusoidal or a sample is not finite.
pub fn align_cycle(channels: [&[f32]; 2]) -> Option<Cycle> {
    let length = channels[0].len();
    let fit =
        SineFit::fit(channels[0], length as f64).filter(|fit| fit.explained_variance > 0.5)?;
    let padding = TAP_COUNT.next_multiple_of(length) + length;
    let tiled = channels.map(|samples| {
        samples
            .iter()
            .copied()
            .cycle()
            .take(2 * padding + length)
            .collect()
    });
    let mut cycle = [vec![0.0; length], vec![0.0; length]];
    interpolate_cycle(
        &tiled,
        padding as f64 + fit.zero_crossing,
        length as f64,
        &mut cycle,
    );
    dot_product(&cycle[1], &cycle[1])
        .is_finite()
        .then_some(cycle)
}
