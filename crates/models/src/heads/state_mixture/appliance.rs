//! The power states and calibration of one appliance.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::distribution::{Distribution, OUTPUTS_PER_APPLIANCE, STATE_COUNT, State};
use super::range::RangeCalibration;
use crate::heads::bounds::get_min_estimate;
use crate::metadata::Card;

/// The power states and calibration of one appliance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplianceStates {
    /// In ascending order of level.
    pub states: [State; STATE_COUNT],
    /// The argument of [`Distribution::compute_estimate`]. The median minimises the absolute error,
    /// but omits the energy of uncertain activations.
    pub quantile: f32,
    /// The maximum magnitude of any state's power.
    #[serde(rename = "ceiling")]
    pub max_power: f32,
    /// Added to the logit of the on-probability. Augmented data has more loads that resemble the
    /// appliance than real data, which makes the network underconfident.
    #[serde(default, rename = "lean")]
    pub logit_bias: f32,
    /// The calibration of the uncertainty range. Absent in files of version 0.3.0 and earlier.
    #[serde(default)]
    pub range: RangeCalibration,
}

impl ApplianceStates {
    /// Returns the maximum magnitude of the states' levels.
    pub fn max_level(&self) -> f32 {
        self.states[0]
            .level
            .abs()
            .max(self.states[STATE_COUNT - 1].level.abs())
    }

    #[inline]
    pub(super) fn compute_power(&self, state: usize, output: &[f32], reference: f32) -> f32 {
        let State {
            level,
            offset_scale,
            mains_scale,
            ..
        } = self.states[state];
        level
            + offset_scale * output[STATE_COUNT + state]
            + mains_scale * output[2 * STATE_COUNT + state] * reference
    }

    #[inline]
    pub(super) fn clamp_power(&self, card: &Card, power: f32) -> f32 {
        power
            .max(get_min_estimate(card).max(-self.max_power))
            .min(self.max_power)
    }

    /// Returns the distribution with unbounded powers. `output` starts at this appliance's part of
    /// an activated row.
    #[inline]
    pub fn compute_distribution(&self, output: &[f32], reference: f32) -> Distribution {
        let output = &output[..OUTPUTS_PER_APPLIANCE];
        Distribution {
            probabilities: from_fn(|state| output[state]),
            powers: from_fn(|state| self.compute_power(state, output, reference)),
        }
    }

    /// Like [`Self::compute_distribution`], with the powers clamped to the valid range.
    #[inline]
    pub fn compute_clamped_distribution(
        &self,
        card: &Card,
        output: &[f32],
        reference: f32,
    ) -> Distribution {
        let Distribution {
            probabilities,
            powers,
        } = self.compute_distribution(output, reference);
        Distribution {
            probabilities,
            powers: powers.map(|power| self.clamp_power(card, power)),
        }
    }

    pub(super) fn compute_predictive_variance(
        &self,
        distribution: &Distribution,
        estimate: f32,
    ) -> f32 {
        let terms = (0..STATE_COUNT).map(|state| {
            let squared_error = (distribution.powers[state] - estimate).powi(2)
                + self.states[state].laplace_scale.powi(2);
            distribution.probabilities[state] * squared_error
        });
        terms.sum::<f32>() + 1e-6
    }

    /// Returns the probability that the power's magnitude exceeds `threshold`, before `logit_bias`.
    /// Each state's error is assumed to have a Laplace distribution.
    pub fn compute_on_probability(&self, distribution: &Distribution, threshold: f32) -> f32 {
        let terms = (0..STATE_COUNT).map(|state| {
            let margin = (distribution.powers[state].abs() - threshold)
                / self.states[state].laplace_scale.max(1e-6);
            let tail_probability = 0.5 + (0.5 - 0.5 * (-margin.abs()).exp()).copysign(margin);
            distribution.probabilities[state] * tail_probability
        });
        terms.sum::<f32>().min(1.0)
    }
}
