//! The uncertainty range of an estimate.

use serde::{Deserialize, Serialize};

use super::distribution::{Distribution, STATE_COUNT, State};

/// The probability in each tail of an uncalibrated range.
const TAIL_PROBABILITY: f32 = 0.1;
/// A state's Laplace distribution is truncated at this tail probability, or at a fifth of the
/// range's.
const MAX_TRUNCATION: f32 = 0.02;

/// Adjusts an appliance's range to contain the true power in 80 % of the rows in which the
/// appliance is on. The default leaves the 10 % and 90 % quantiles of the predicted distribution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RangeCalibration {
    /// Each unit halves the probability in both tails, and doubles each state's variance. A
    /// negative value narrows the range, but only in rows whose estimate is above the on-threshold.
    pub widening: f32,
    /// The fraction of the magnitude by which each end of the range is moved outwards.
    pub margin: f32,
}

impl RangeCalibration {
    /// Returns the calibrated low and high quantiles of `distribution`.
    pub fn compute_quantiles(
        self,
        states: &[State; STATE_COUNT],
        Distribution {
            probabilities,
            powers,
        }: &Distribution,
        is_on: bool,
    ) -> [f32; 2] {
        let factor = if is_on {
            self.widening
        } else {
            self.widening.max(0.0)
        }
        .exp2();
        let tail = TAIL_PROBABILITY / factor;
        let scale_factor = factor.sqrt();
        let truncation = MAX_TRUNCATION.min(tail / 5.0);
        [tail, 1.0 - tail].map(|quantile| {
            let mut state = 0;
            let mut cumulative = 0.0;
            while state + 1 < STATE_COUNT && cumulative + probabilities[state] < quantile {
                cumulative += probabilities[state];
                state += 1;
            }
            let centred = ((quantile - cumulative) / probabilities[state])
                .clamp(truncation, 1.0 - truncation)
                - 0.5;
            let deviation = (1.0 - 2.0 * centred.abs()).ln().copysign(centred);
            powers[state] + scale_factor * states[state].laplace_scale * deviation
        })
    }

    /// Extends the quantiles to contain `estimate`, and adds the margin.
    pub fn extend_range(self, [low, high]: [f32; 2], estimate: f32) -> [f32; 2] {
        let low = low.min(estimate);
        let high = high.max(estimate);
        [
            low - self.margin * low.abs(),
            high + self.margin * high.abs(),
        ]
    }
}
