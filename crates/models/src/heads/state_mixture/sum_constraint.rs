//! Reconciles the sum of the estimates with the mains.

use serde::{Deserialize, Serialize};

/// The relation between the appliances' sum and the mains: observed in training, enforced in
/// estimates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SumConstraint {
    /// No constraint, as behind solar panels.
    #[serde(rename = "free")]
    None,
    /// The sum never exceeds the mains.
    #[serde(rename = "within")]
    AtMostMains,
    /// The sum equals the mains, as in the denoised case.
    #[serde(rename = "exact")]
    EqualToMains,
}

impl SumConstraint {
    /// Returns the sum of `estimates` minus `mains`, or `None` if no adjustment is needed. A
    /// negative `mains` is export, and imposes no bound.
    pub(super) fn compute_excess(self, mains: f32, estimates: &[f32]) -> Option<f32> {
        let excess = estimates.iter().sum::<f32>() - mains;
        let is_satisfied =
            self == Self::None || mains < 0.0 || (self == Self::AtMostMains && excess <= 0.0);
        (!is_satisfied).then_some(excess)
    }
}

/// Subtracts `excess` from `estimates` in proportion to `variances`, clamping at zero. If the sum
/// still exceeds `mains`, scales all estimates down.
pub(super) fn distribute_excess(
    excess: f32,
    mains: f32,
    estimates: &mut [f32],
    variances: impl Iterator<Item = f32> + Clone,
) {
    let excess_per_variance = excess / variances.clone().sum::<f32>();
    for (estimate, variance) in estimates.iter_mut().zip(variances) {
        *estimate = (*estimate - excess_per_variance * variance).max(0.0);
    }
    let sum = estimates.iter().sum::<f32>();
    if sum > mains {
        estimates
            .iter_mut()
            .for_each(|estimate| *estimate *= mains / sum);
    }
}
