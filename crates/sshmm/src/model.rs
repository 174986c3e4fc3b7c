//! The model's parameters.
//!
//! Model files store these types with postcard, which is positional: changing the order or type of
//! a field needs a new format version.

use serde::{Deserialize, Serialize};

use crate::quantise::SqrtBins;

/// The maximum number of successors per super-state and of emitters per bin. This bounds the cost
/// of a decoding step.
pub(crate) const MAX_SPARSE_ENTRIES: usize = 48;

/// An immutable trained model. Each stream of readings needs a separate [`crate::DecoderState`].
#[derive(Clone, Debug, PartialEq)]
pub struct Sshmm(pub(crate) Parameters);

impl Sshmm {
    /// Returns the number of estimated loads.
    pub fn load_count(&self) -> usize {
        self.0.state_powers.len()
    }

    /// Returns the number of super-states observed in training.
    pub fn super_state_count(&self) -> usize {
        self.0.super_states.len()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parameters {
    /// Indexed by load, then by state.
    pub state_powers: Vec<Vec<f32>>,
    pub super_states: Vec<SuperState>,
    pub bins: SqrtBins,
    /// For each mains bin, a non-empty list of the super-states that can emit a reading in the bin.
    pub emitters: Vec<Vec<WeightedState>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SuperState {
    /// The state index of each load.
    pub states: Vec<u8>,
    /// The fraction of training rows in this super-state.
    pub prior: f32,
    pub unseen_transition_probability: f32,
    pub successors: Vec<WeightedState>,
}

/// An entry in a sparse vector of probabilities over super-states.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WeightedState {
    pub super_state_index: u32,
    pub probability: f32,
}
