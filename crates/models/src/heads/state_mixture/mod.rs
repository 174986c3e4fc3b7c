//! The state mixture head: a distribution over each appliance's power states.

mod appliance;
mod distribution;
mod range;
mod sum_constraint;

pub use appliance::ApplianceStates;
use distribution::average_quantiles;
pub use distribution::{Distribution, OUTPUTS_PER_APPLIANCE, STATE_COUNT, State, scale_odds};
pub use range::RangeCalibration;
use serde::{Deserialize, Serialize};
pub use sum_constraint::SumConstraint;
use sum_constraint::distribute_excess;
use wattsplit_engine::math;

use crate::metadata::Card;

/// A head whose outputs are, for each appliance in turn, the states' logits, offsets and mains
/// fractions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateMixtureHead {
    /// The states of each appliance.
    #[serde(rename = "loads")]
    pub appliances: Vec<ApplianceStates>,
    /// Estimates that violate the constraint are adjusted in proportion to the predictive variance:
    /// the expectation of `(power - estimate)² + laplace_scale²` over the states, plus 1e-6.
    #[serde(rename = "balance")]
    pub sum_constraint: SumConstraint,
}

pub(super) fn activate_outputs(outputs: &mut [f32]) {
    math::apply_softmax8(outputs, OUTPUTS_PER_APPLIANCE);
}

impl StateMixtureHead {
    pub(super) fn decode_row(
        &self,
        card: &Card,
        output: &mut [f32],
        reference: f32,
        estimates: &mut [f32],
        ranges: &mut [f32],
    ) {
        let (ranges, _) = ranges.as_chunks_mut();
        let appliances = self
            .appliances
            .iter()
            .zip(output.chunks_exact(OUTPUTS_PER_APPLIANCE));
        for (index, (appliance, output)) in appliances.enumerate() {
            let compute_power = |state| {
                appliance.clamp_power(card, appliance.compute_power(state, output, reference))
            };
            estimates[index] =
                average_quantiles(appliance.quantile, &output[..STATE_COUNT], compute_power);
            if let Some(range) = ranges.get_mut(index) {
                let distribution = appliance.compute_clamped_distribution(card, output, reference);
                let threshold = card.appliances[index].threshold;
                let is_on = estimates[index].abs() > threshold;
                let [low, high] =
                    appliance
                        .range
                        .compute_quantiles(&appliance.states, &distribution, is_on);
                let on_probability = appliance.compute_on_probability(&distribution, threshold);
                *range = [
                    scale_odds(on_probability, appliance.logit_bias.exp()),
                    low,
                    high,
                ];
            }
        }
        if let Some(excess) = self.sum_constraint.compute_excess(reference, estimates) {
            // Each appliance's first output is reused for the variance, to avoid an allocation.
            let appliances = self
                .appliances
                .iter()
                .zip(output.chunks_exact_mut(OUTPUTS_PER_APPLIANCE));
            for (index, (appliance, output)) in appliances.enumerate() {
                let distribution = appliance.compute_clamped_distribution(card, output, reference);
                output[0] = appliance.compute_predictive_variance(&distribution, estimates[index]);
            }
            let variances = output.iter().step_by(OUTPUTS_PER_APPLIANCE).copied();
            distribute_excess(excess, reference, estimates, variances);
        }
        for (([_, low, high], estimate), appliance) in
            ranges.iter_mut().zip(estimates).zip(&self.appliances)
        {
            [*low, *high] = appliance.range.extend_range([*low, *high], *estimate);
        }
    }
}
