//! The linear regression head.

use serde::{Deserialize, Serialize};
use wattsplit_imaging::Standardiser;

/// A head whose outputs are standardised estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinearHead {
    /// The mean and standard deviation of each appliance.
    #[serde(rename = "scalings")]
    pub standardisers: Vec<Standardiser>,
}

impl LinearHead {
    pub(super) fn decode_row(&self, output: &[f32], estimates: &mut [f32]) {
        let outputs = output.iter().zip(&self.standardisers);
        for (estimate, (value, standardiser)) in estimates.iter_mut().zip(outputs) {
            *estimate = standardiser.invert(*value);
        }
    }
}
