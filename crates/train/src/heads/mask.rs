//! The loss of the mask head.

use wattsplit_models::ReferenceSignal;

use super::l1_loss::L1Loss;
use crate::dataset::Dataset;
use crate::statistics::compute_power_of_two_bound;

/// The absolute error of the estimate, relative to the range of the reference signal.
pub struct MaskLoss {
    pub l1: L1Loss,
}

impl MaskLoss {
    pub fn new(data: &Dataset, reference: &ReferenceSignal, row_weight: f32) -> Self {
        let scale =
            compute_power_of_two_bound(data.sample_totals(reference).map(|(value, _)| value));
        Self {
            l1: L1Loss {
                weight: row_weight / (data.appliance_count as f32 * scale),
            },
        }
    }

    /// Returns the loss of one appliance's `output`, and writes the derivative to `gradient`.
    pub fn compute_loss(&self, output: f32, label: f32, reference: f32, gradient: &mut f32) -> f32 {
        let mask = output.tanh();
        let error = mask * reference - label;
        *gradient = self.l1.compute_gradient(error) * reference * (1.0 - mask * mask);
        self.l1.compute_value(error)
    }
}
