//! The binary format: a version byte, then [`Parameters`] encoded with postcard.

use wattsplit_signal::{Error, Result};

use crate::model::{MAX_SPARSE_ENTRIES, Parameters, Sshmm, SuperState, WeightedState};

const FORMAT_VERSION: u8 = 1;

impl Sshmm {
    /// Serialises the model in a compact, versioned format.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(&self.0, vec![FORMAT_VERSION]).expect("writing to a Vec cannot fail")
    }

    /// Parses the output of [`Self::to_bytes`]. `bytes` is validated, so decoding with the returned
    /// model cannot panic.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes
            .strip_prefix(&[FORMAT_VERSION])
            .map(postcard::take_from_bytes::<Parameters>)
        {
            Some(Ok((parameters, []))) if parameters.is_valid() => Ok(Self(parameters)),
            _ => Err(Error::input(
                format!(
                    "the SSHMM parameters are corrupt, or not in format version {FORMAT_VERSION}"
                ),
                "copy the model file again, or retrain the model",
            )),
        }
    }
}

impl Parameters {
    fn is_valid(&self) -> bool {
        self.state_powers
            .iter()
            .flatten()
            .all(|power| power.is_finite())
            && self
                .super_states
                .iter()
                .all(|super_state| self.is_valid_super_state(super_state))
            && self.bins.bin_count > 0
            && self.emitters.len() == self.bins.bin_count
            && self
                .emitters
                .iter()
                .all(|entries| !entries.is_empty() && self.are_valid_entries(entries))
    }

    fn is_valid_super_state(&self, super_state: &SuperState) -> bool {
        let mut states = super_state.states.iter().zip(&self.state_powers);
        super_state.states.len() == self.state_powers.len()
            && states.all(|(state, powers)| usize::from(*state) < powers.len())
            && is_probability(super_state.prior)
            && is_probability(super_state.unseen_transition_probability)
            && self.are_valid_entries(&super_state.successors)
    }

    fn are_valid_entries(&self, entries: &[WeightedState]) -> bool {
        entries.len() <= MAX_SPARSE_ENTRIES
            && entries.iter().all(|entry| {
                (entry.super_state_index as usize) < self.super_states.len()
                    && is_probability(entry.probability)
            })
    }
}

fn is_probability(value: f32) -> bool {
    (0.0..=1.0).contains(&value)
}
