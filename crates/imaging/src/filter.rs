use std::f32::consts::TAU;

use serde::{Deserialize, Serialize};

/// Returns the median of the `length` samples centred on each sample. The look-ahead is `length /
/// 2`.
///
/// Windows exclude NaN and are truncated at the ends of `signal`. A NaN sample stays NaN. An even
/// `length` is rounded up.
pub fn median_filter(signal: &[f32], length: usize) -> Vec<f32> {
    let radius = (length / 2).min(signal.len());
    let mut sorted_window: Vec<f32> = Vec::with_capacity(2 * radius + 2);
    let mut medians = Vec::with_capacity(signal.len());
    let get_measured =
        |index: Option<usize>| signal.get(index?).copied().filter(|value| !value.is_nan());
    for newest_index in 0..signal.len() + radius {
        if let Some(entering) = get_measured(Some(newest_index)) {
            sorted_window.insert(
                sorted_window.partition_point(|value| *value < entering),
                entering,
            );
        }
        if let Some(leaving) = get_measured(newest_index.checked_sub(2 * radius + 1)) {
            sorted_window.remove(sorted_window.partition_point(|value| *value < leaving));
        }
        if newest_index >= radius {
            let median = |_| {
                sorted_window[(sorted_window.len() - 1) / 2]
                    .midpoint(sorted_window[sorted_window.len() / 2])
            };
            medians.push(get_measured(Some(newest_index - radius)).map_or(f32::NAN, median));
        }
    }
    medians
}

/// Adds Gaussian noise with a standard deviation of `percent` % of the RMS of `signal`, as the
/// paper does to each test channel. NaN samples stay NaN.
pub fn add_noise(signal: &mut [f32], percent: f32, seed: u64) {
    let rms = compute_moments(signal.iter().copied()).rms;
    let deviation = rms as f32 * percent / 100.0;
    let mut rng = fastrand::Rng::with_seed(seed);
    for sample in signal {
        let radius = (-2.0 * (1.0 - rng.f32()).ln()).sqrt();
        *sample += deviation * radius * (TAU * rng.f32()).cos();
    }
}

struct Moments {
    mean: f64,
    deviation: f64,
    rms: f64,
}

/// Computes the moments of the finite `values`.
fn compute_moments(values: impl IntoIterator<Item = f32>) -> Moments {
    let mut finite = values
        .into_iter()
        .filter(|value| value.is_finite())
        .map(f64::from)
        .peekable();
    // Shifting by the first value avoids cancellation when the deviation is small relative to the
    // mean.
    let origin = finite.peek().copied().unwrap_or(0.0);
    let [count, sum, sum_of_squares] =
        finite.fold([0.0; 3], |[count, sum, sum_of_squares], value| {
            [
                count + 1.0,
                sum + (value - origin),
                sum_of_squares + (value - origin).powi(2),
            ]
        });
    let shift = sum / count.max(1.0);
    let deviation = (sum_of_squares / count.max(1.0) - shift * shift)
        .max(0.0)
        .sqrt();
    let mean = origin + shift;
    Moments {
        mean,
        deviation,
        rms: deviation.hypot(mean),
    }
}

/// Z-score scaling, as in the paper. Fit on training data only.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standardiser {
    /// The mean, which is subtracted.
    pub mean: f32,
    /// The standard deviation, or 1 for a constant signal.
    pub deviation: f32,
}

impl Standardiser {
    /// Fits the scaling to the finite `values`.
    pub fn fit(values: impl IntoIterator<Item = f32>) -> Self {
        let Moments {
            mean, deviation, ..
        } = compute_moments(values);
        let deviation = deviation as f32;
        Self {
            mean: mean as f32,
            deviation: if deviation.is_normal() {
                deviation
            } else {
                1.0
            },
        }
    }

    /// Returns the z-score of `value`.
    pub fn apply(self, value: f32) -> f32 {
        (value - self.mean) / self.deviation
    }

    /// Undoes [`apply`](Self::apply).
    pub fn invert(self, scaled: f32) -> f32 {
        scaled * self.deviation + self.mean
    }
}
