//! Random numbers addressed by key, so that a value does not depend on what was simulated before.

use fastrand::Rng;
use wattsplit_signal::Time;

/// Creates a generator whose sequence depends only on `seed`, `stream` and `index`.
pub fn create_keyed_rng(seed: u64, stream: usize, index: i64) -> Rng {
    let mix = |state: u64, key: u64| {
        Rng::with_seed(state ^ key.wrapping_mul(0x9e37_79b9_7f4a_7c15)).u64(..)
    };
    Rng::with_seed(mix(mix(mix(0, seed), stream as u64), index as u64))
}

/// Noise within ±1, interpolated linearly between independent values `knot_interval` apart.
pub struct ValueNoise {
    seed: u64,
    stream: usize,
    knot_interval: Time,
    /// The knot at which the cached `knot_values` start.
    knot_index: i64,
    knot_values: [f32; 2],
}

impl ValueNoise {
    pub fn new(seed: u64, stream: usize, knot_interval: Time) -> Self {
        Self {
            seed: seed ^ knot_interval as u64,
            stream,
            knot_interval,
            knot_index: i64::MIN,
            knot_values: [0.0; 2],
        }
    }

    pub fn value_at(&mut self, timestamp: Time) -> f32 {
        let knot_index = timestamp.div_euclid(self.knot_interval);
        if knot_index != self.knot_index {
            self.knot_index = knot_index;
            self.knot_values = [knot_index, knot_index + 1]
                .map(|index| 2.0 * create_keyed_rng(self.seed, self.stream, index).f32() - 1.0);
        }
        let [left, right] = self.knot_values;
        let elapsed = timestamp - knot_index * self.knot_interval;
        left + (right - left) * (elapsed as f32 / self.knot_interval as f32)
    }
}
