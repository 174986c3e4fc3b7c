//! The trait that every architecture implements.

use wattsplit_models::{Card, NetworkSpec};
use wattsplit_signal::{Name, Result};

use crate::config::TrainingConfig;
use crate::dataset::Dataset;
use crate::inputs::InputCandidates;
use crate::options::TrainOptions;

pub const DEFAULT_MIN_ROW_COUNT: usize = 256;

/// The facts about an architecture that do not depend on the data.
#[derive(Clone, Copy, Debug)]
pub struct Properties {
    /// Stored as [`Card::kind`]: up to 64 ASCII letters, digits, `-` or `_`.
    pub name: &'static str,
    /// Whether the encoder computes images, so that the image options apply.
    pub uses_images: bool,
    /// Whether [`TrainOptions::widths`] and [`TrainOptions::depth`] apply.
    pub has_blocks: bool,
    /// Whether [`TrainOptions::members`] applies.
    pub is_ensemble: bool,
    /// The maximum number of held-out rows. Lower for networks with a higher cost per row.
    pub max_held_out_row_count: usize,
}

impl Properties {
    /// Returns the properties of an inexpensive architecture without structural options.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            uses_images: false,
            has_blocks: false,
            is_ensemble: false,
            max_held_out_row_count: 40_000,
        }
    }
}

/// Chooses a neural model's features, layers, head and hyperparameters.
pub trait Architecture {
    /// Returns the name and the supported options.
    fn properties(&self) -> Properties;

    /// Builds the untrained network for the inputs and appliances of `card`. The encoder and the
    /// head may be fitted to `data`. Not called when fine-tuning.
    fn build_network(
        &self,
        card: &Card,
        options: &TrainOptions,
        data: &Dataset,
    ) -> Result<NetworkSpec>;

    /// Returns the hyperparameters for training `spec`. The caller applies `options.learning_rate`
    /// and `options.no_augmentation`; the implementation applies `options.batch`.
    fn get_training_config(
        &self,
        card: &Card,
        spec: &NetworkSpec,
        options: &TrainOptions,
        data: &Dataset,
    ) -> TrainingConfig;

    /// Returns the model's input columns. The default is all requested columns.
    fn select_inputs(&self, candidates: InputCandidates, _options: &TrainOptions) -> Vec<Name> {
        candidates.requested
    }

    /// Returns the minimum number of labelled rows to train on.
    fn get_min_row_count(&self, _card: &Card) -> usize {
        DEFAULT_MIN_ROW_COUNT
    }
}
