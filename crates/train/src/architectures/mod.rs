//! The network architectures.
//!
//! An architecture is one module that implements [`Architecture`]. Pass the implementation to
//! [`train_architecture`](crate::train_architecture), or register a built-in one with a
//! [`ModelKind`] variant and an arm in `ModelFamily::from_kind`. Saving, loading, inference and
//! ONNX export work on the resulting [`NetworkSpec`](wattsplit_models::NetworkSpec) and need no
//! change.

mod builder;
mod cnn;
mod interface;
mod wattnet;
mod wavenilm;

pub use builder::NetworkBuilder;
pub(crate) use cnn::{get_waveform_width, validate_image_options};
use interface::DEFAULT_MIN_ROW_COUNT;
pub use interface::{Architecture, Properties};
use wattsplit_models::Card;
use wattsplit_signal::{Error, Name, Result, Role};

pub use crate::config::{EarlyStoppingSchedule, TrainingConfig};
pub use crate::dataset::Dataset;
pub use crate::heads::{fit_linear_head, fit_reference_signal, fit_state_mixture_head};
pub use crate::inputs::InputCandidates;
use crate::inputs::remove_duplicates;
use crate::options::{ModelKind, TrainOptions};

/// A network that is trained by gradient descent, or the SSHMM, which is fitted by counting.
#[derive(Clone, Copy)]
pub(crate) enum ModelFamily<'a> {
    Network(&'a dyn Architecture),
    Sshmm,
}

impl ModelFamily<'static> {
    /// The registry of built-in architectures.
    pub fn from_kind(kind: ModelKind) -> Self {
        match kind {
            ModelKind::Wattnet => Self::Network(&wattnet::Wattnet),
            ModelKind::Wavenilm => Self::Network(&wavenilm::Wavenilm),
            ModelKind::Cnn => Self::Network(&cnn::Cnn),
            ModelKind::Sshmm => Self::Sshmm,
        }
    }

    /// Returns the family of `options.continue_from`, or else of `options.model`.
    pub fn from_options(options: &TrainOptions) -> Result<Self> {
        let Some(base_model) = &options.continue_from else {
            return Ok(Self::from_kind(options.model));
        };
        let name = &base_model.card().kind;
        let kind = name.parse().map_err(|_| {
            Error::input(
                format!("the base model's architecture, {name}, is not built in"),
                "train a new model, or fine-tune with the program that trained the base model",
            )
        })?;
        Ok(Self::from_kind(kind))
    }
}

impl ModelFamily<'_> {
    pub fn properties(self) -> Properties {
        match self {
            Self::Network(architecture) => architecture.properties(),
            Self::Sshmm => Properties::new("sshmm"),
        }
    }

    pub fn select_inputs(self, candidates: InputCandidates, options: &TrainOptions) -> Vec<Name> {
        match self {
            Self::Network(architecture) => architecture.select_inputs(candidates, options),
            Self::Sshmm => select_sshmm_inputs(&candidates),
        }
    }

    pub fn get_min_row_count(self, card: &Card) -> usize {
        match self {
            Self::Network(architecture) => architecture.get_min_row_count(card),
            Self::Sshmm => DEFAULT_MIN_ROW_COUNT,
        }
    }
}

/// The SSHMM observes one sum: a single column, or the phases of one quantity.
fn select_sshmm_inputs(candidates: &InputCandidates) -> Vec<Name> {
    let requested = &candidates.requested;
    let first = requested
        .iter()
        .find(|name| name.quantity() == Some(candidates.target))
        .unwrap_or(&requested[0]);
    let is_other_phase = |name: &&Name| {
        name.role() == Role::Phase
            && first.role() == Role::Phase
            && name.quantity() == first.quantity()
    };
    remove_duplicates(
        [first]
            .into_iter()
            .chain(requested.iter().filter(is_other_phase))
            .cloned(),
    )
}
