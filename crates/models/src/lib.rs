//! Disaggregation models: metadata, file format and inference.
//!
//! A [`Model`] estimates a whole [table](Model::split), a table in [chunks](Model::splitter), or
//! one [row at a time](Model::stream). A neural model consists of an [`Encoder`], a list of layers
//! and a [`Decoder`]. No code in this crate depends on the architecture that chose those three
//! parts.

pub mod archive;
mod device;
mod features;
mod file;
pub mod gap_filler;
mod heads;
mod inference;
mod input;
mod metadata;
mod model;
pub mod rows;

pub use device::{Device, convert_backend_error};
pub use features::{DifferenceFeatures, Encoder, EncoderState, ImageFeatures, ScaledFeatures};
pub use heads::state_mixture::{
    ApplianceStates, Distribution, OUTPUTS_PER_APPLIANCE, RangeCalibration, STATE_COUNT, State,
    StateMixtureHead, SumConstraint, scale_odds,
};
pub use heads::{Decoder, Head, LinearHead, ReferenceSignal};
pub use inference::{SplitOptions, Splitter, Stream};
pub use metadata::{
    Appliance, Card, InputProfile, MAX_APPLIANCE_COUNT, MAX_GAP_ROWS, MAX_INPUT_COUNT,
    MAX_LOOKAHEAD_ROWS, MetadataError, Training, is_current_sample,
};
pub use model::{Model, NetworkSpec};
pub use wattsplit_engine::Precision;
