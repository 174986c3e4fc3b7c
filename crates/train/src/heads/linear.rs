//! Fitting and loss of the linear head.

use wattsplit_imaging::Standardiser;
use wattsplit_models::LinearHead;

use super::l1_loss::L1Loss;
use crate::dataset::Dataset;

/// Returns a head with the mean and standard deviation of each appliance's labels.
pub fn fit_linear_head(data: &Dataset) -> LinearHead {
    let standardisers = (0..data.appliance_count)
        .map(|appliance| Standardiser::fit(data.iter_labels(appliance)))
        .collect();
    LinearHead { standardisers }
}

/// Fits a head for fine-tuning. `base_indices` has each appliance's index in `base_head`, if any.
pub fn adapt_head(
    base_head: &LinearHead,
    data: &Dataset,
    base_indices: &[Option<usize>],
) -> LinearHead {
    let mut head = fit_linear_head(data);
    for (standardiser, base_index) in head.standardisers.iter_mut().zip(base_indices) {
        if let Some(index) = base_index {
            *standardiser = base_head.standardisers[*index];
        }
    }
    head
}

/// The absolute error of the standardised estimate.
pub struct LinearLoss<'a> {
    pub head: &'a LinearHead,
    pub l1: L1Loss,
}

impl<'a> LinearLoss<'a> {
    pub fn new(head: &'a LinearHead, row_weight: f32) -> Self {
        Self {
            head,
            l1: L1Loss {
                weight: row_weight / head.standardisers.len() as f32,
            },
        }
    }

    /// Returns the loss of the `output` of `appliance`, and writes the derivative to `gradient`.
    pub fn compute_loss(
        &self,
        appliance: usize,
        output: f32,
        label: f32,
        gradient: &mut f32,
    ) -> f32 {
        let error = output - self.head.standardisers[appliance].apply(label);
        *gradient = self.l1.compute_gradient(error);
        self.l1.compute_value(error)
    }
}
