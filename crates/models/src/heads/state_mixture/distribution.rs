//! Power states, and distributions over the states of one appliance.

use serde::{Deserialize, Serialize};

/// The number of power states per appliance.
pub const STATE_COUNT: usize = 8;
/// The network outputs a logit, an offset and a mains fraction for each state.
pub const OUTPUTS_PER_APPLIANCE: usize = 3 * STATE_COUNT;

/// One power state. The power in a row is
/// `level + offset_scale * offset + mains_scale * fraction * reference`, where `offset` and
/// `fraction` are network outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The nominal power.
    pub level: f32,
    /// The multiplier of the offset output.
    #[serde(rename = "stride")]
    pub offset_scale: f32,
    /// The multiplier of the mains fraction output.
    #[serde(rename = "reach")]
    pub mains_scale: f32,
    /// The mean absolute error of the power, on validation rows in this state.
    #[serde(rename = "spread")]
    pub laplace_scale: f32,
}

/// The predicted distribution of one appliance in one row.
pub struct Distribution {
    /// The probability of each state.
    pub probabilities: [f32; STATE_COUNT],
    /// The power of each state.
    pub powers: [f32; STATE_COUNT],
}

impl Distribution {
    /// The half-width of the band of quantiles that an estimate averages.
    pub const QUANTILE_BAND: f32 = 0.08;

    /// Returns the mean of the quantiles within [`Self::QUANTILE_BAND`] of `quantile`.
    #[inline]
    pub fn compute_estimate(&self, quantile: f32) -> f32 {
        average_quantiles(quantile, &self.probabilities, |state| self.powers[state])
    }
}

/// Returns `probability` with the odds multiplied by `factor`.
#[inline]
pub fn scale_odds(probability: f32, factor: f32) -> f32 {
    let weight = probability * factor;
    weight / (weight + (1.0 - probability))
}

/// Averages the band of quantiles around `quantile`. Unlike a single quantile, the average is
/// continuous. `compute_power` is called only for the states in the band, typically one.
#[inline]
pub(super) fn average_quantiles(
    quantile: f32,
    probabilities: &[f32],
    compute_power: impl Fn(usize) -> f32,
) -> f32 {
    let mut cumulative = 0.0;
    let mut previous_coverage = 0.0;
    let mut sum = 0.0;
    for (state, probability) in probabilities.iter().enumerate() {
        cumulative += probability;
        let coverage = (cumulative - quantile) * (0.5 / Distribution::QUANTILE_BAND) + 0.5;
        if coverage >= 1.0 {
            return sum + (1.0 - previous_coverage) * compute_power(state);
        } else if coverage > previous_coverage {
            sum += (coverage - previous_coverage) * compute_power(state);
            previous_coverage = coverage;
        }
    }
    sum
}
