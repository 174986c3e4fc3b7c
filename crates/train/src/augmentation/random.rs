//! Random variates.

use fastrand::Rng;

/// Approximates a standard normal variate by the sum of three uniform variates.
pub fn sample_normal(random: &mut Rng) -> f32 {
    (0..3).map(|_| 2.0 * random.f32() - 1.0).sum()
}
