//! Readings divided by fixed scales.

use serde::{Deserialize, Serialize};

use super::scales::are_valid_scales;

/// One feature per input: the reading divided by a scale.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaledFeatures {
    /// The divisor of each input.
    pub scales: Vec<f32>,
    /// Whether the sine and cosine of the time of day follow.
    #[serde(rename = "clock")]
    pub uses_clock: bool,
}

impl ScaledFeatures {
    pub(super) fn is_valid(&self, input_count: usize) -> bool {
        are_valid_scales(&self.scales, input_count)
    }

    pub(super) fn append_features(&self, readings: &[f32], output: &mut Vec<f32>) {
        output.extend(
            self.scales
                .iter()
                .zip(readings)
                .map(|(scale, reading)| reading / scale),
        );
    }
}
