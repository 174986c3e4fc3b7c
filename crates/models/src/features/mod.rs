//! Feature extraction: converts readings to a network's input.

mod differences;
mod images;
mod ring_buffer;
mod scaled;
mod scales;

use std::f32::consts::TAU;

pub use differences::DifferenceFeatures;
use differences::DifferenceState;
pub use images::ImageFeatures;
use images::ImageState;
pub use scaled::ScaledFeatures;
use serde::{Deserialize, Serialize};
use wattsplit_engine::{Shape, math};

/// Converts a row of readings and the preceding rows to one row of a network's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Encoder {
    /// Scaled readings, as in WaveNILM.
    Scaled(ScaledFeatures),
    /// Multi-scale differences, as in wattnet.
    #[serde(rename = "steps")]
    Differences(DifferenceFeatures),
    /// Signal images, as in the CNN.
    Images(ImageFeatures),
}

impl Encoder {
    /// Returns the shape of one row of features.
    pub fn shape(&self) -> Shape {
        let clock_feature_count = 2 * usize::from(self.uses_clock());
        match self {
            Self::Scaled(features) => Shape::vector(features.scales.len() + clock_feature_count),
            Self::Differences(features) => {
                Shape::vector(features.feature_count() + clock_feature_count)
            }
            Self::Images(features) => features.shape(),
        }
    }

    /// Returns the number of past rows that the features depend on.
    pub fn history_row_count(&self) -> usize {
        match self {
            Self::Scaled(_) => 0,
            Self::Differences(features) => features.history_row_count(),
            Self::Images(features) => features.history_row_count(),
        }
    }

    /// Returns whether the features end with the sine and cosine of the time of day.
    pub fn uses_clock(&self) -> bool {
        match self {
            Self::Scaled(features) => features.uses_clock,
            Self::Differences(features) => features.uses_clock,
            Self::Images(_) => false,
        }
    }

    /// Checks untrusted parameters against rows of `input_count` readings. The other methods may
    /// panic on an invalid encoder.
    pub fn is_valid(&self, input_count: usize) -> bool {
        match self {
            Self::Scaled(features) => features.is_valid(input_count),
            Self::Differences(features) => features.is_valid(input_count),
            Self::Images(features) => features.is_valid(input_count),
        }
    }

    /// Creates the state for a new stream.
    pub fn create_state(&self) -> EncoderState {
        let features = match self {
            Self::Scaled(features) => FeatureState::Scaled(features.clone()),
            Self::Differences(features) => {
                FeatureState::Differences(DifferenceState::new(features))
            }
            Self::Images(features) => FeatureState::Images(Box::new(ImageState::new(features))),
        };
        EncoderState {
            features,
            uses_clock: self.uses_clock(),
        }
    }
}

/// An [`Encoder`] with the history of one stream.
#[derive(Clone)]
pub struct EncoderState {
    features: FeatureState,
    uses_clock: bool,
}

#[derive(Clone)]
enum FeatureState {
    Scaled(ScaledFeatures),
    Differences(DifferenceState),
    Images(Box<ImageState>),
}

impl EncoderState {
    /// Clears the history. The stream is assumed to have been constant before the next row.
    pub fn reset(&mut self) {
        match &mut self.features {
            FeatureState::Scaled(_) => {}
            FeatureState::Differences(state) => state.reset(),
            FeatureState::Images(state) => state.reset(),
        }
    }

    /// Adds `readings` to the history without computing features.
    pub fn push_history(&mut self, readings: &[f32]) {
        match &mut self.features {
            FeatureState::Scaled(_) => {}
            FeatureState::Differences(state) => state.push_history(readings),
            FeatureState::Images(state) => state.push_history(readings),
        }
    }

    /// Adds `readings` to the history, and appends the row's features to `output`.
    pub fn encode_row(&mut self, readings: &[f32], second_of_day: f32, output: &mut Vec<f32>) {
        self.push_history(readings);
        match &mut self.features {
            FeatureState::Scaled(features) => features.append_features(readings, output),
            FeatureState::Differences(state) => state.append_features(output),
            FeatureState::Images(state) => state.append_features(output),
        }
        if self.uses_clock {
            output.extend(math::sin_cos(second_of_day * (TAU / 86_400.0)));
        }
    }
}
