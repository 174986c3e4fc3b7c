//! Output heads: convert a network's output to estimates.

mod bounds;
mod linear;
mod mask;
pub mod state_mixture;

pub(crate) use bounds::sanitise_estimates;
pub use linear::LinearHead;
use serde::{Deserialize, Serialize};
use state_mixture::{OUTPUTS_PER_APPLIANCE, StateMixtureHead, SumConstraint};

use crate::metadata::Card;

/// The signal that estimates are fractions of: the mains in the target quantity, or the most
/// similar input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReferenceSignal {
    /// The indices of the inputs to sum.
    pub inputs: Vec<usize>,
    /// Scales the sum to the magnitude of the target.
    pub gain: f32,
}

impl ReferenceSignal {
    /// Returns the signal's value for one row of `readings`.
    #[inline]
    pub fn compute_value(&self, readings: &[f32]) -> f32 {
        self.gain
            * self
                .inputs
                .iter()
                .map(|input| readings[*input])
                .sum::<f32>()
    }
}

/// The interpretation of a network's outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Head {
    /// An estimate is the reference signal times the tanh of an output, as in WaveNILM.
    Mask,
    /// An output is a standardised estimate, as in the published CNN.
    Linear(LinearHead),
    /// The outputs are a distribution over each appliance's power states, as in wattnet.
    #[serde(rename = "states")]
    StateMixture(StateMixtureHead),
}

impl Head {
    /// Returns the number of network outputs per appliance.
    pub fn outputs_per_appliance(&self) -> usize {
        match self {
            Self::Mask | Self::Linear(_) => 1,
            Self::StateMixture(_) => OUTPUTS_PER_APPLIANCE,
        }
    }

    /// Returns whether the head provides on-probabilities and ranges.
    pub fn has_uncertainty(&self) -> bool {
        matches!(self, Self::StateMixture(_))
    }

    /// Returns whether estimates depend on the [`ReferenceSignal`].
    pub fn uses_reference(&self) -> bool {
        !matches!(self, Self::Linear(_))
    }

    /// Returns the constraint on the sum of the estimates, or `None` if the head does not support
    /// one.
    pub fn sum_constraint(&self) -> Option<SumConstraint> {
        match self {
            Self::Mask | Self::Linear(_) => None,
            Self::StateMixture(head) => Some(head.sum_constraint),
        }
    }

    /// Converts the logits in any number of rows of `outputs` to probabilities. Decoding and the
    /// loss both require activated outputs.
    pub fn activate_outputs(&self, outputs: &mut [f32]) {
        match self {
            Self::Mask | Self::Linear(_) => {}
            Self::StateMixture(_) => state_mixture::activate_outputs(outputs),
        }
    }
}

/// Converts each row of a network's output to estimates. Only reactive power can be negative.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decoder {
    /// The interpretation of the outputs.
    pub head: Head,
    /// Evaluated on the row being estimated, which with look-ahead is not the newest row.
    #[serde(rename = "carrier")]
    pub reference: ReferenceSignal,
}

impl Decoder {
    /// Checks untrusted parameters against the inputs and appliances of `card`.
    pub fn is_valid(&self, card: &Card) -> bool {
        let is_head_valid = match &self.head {
            Head::Mask => true,
            Head::Linear(head) => head.standardisers.len() == card.appliances.len(),
            Head::StateMixture(head) => head.appliances.len() == card.appliances.len(),
        };
        let indices = &self.reference.inputs;
        is_head_valid
            && indices.len() <= card.inputs.len()
            && indices.iter().all(|index| *index < card.inputs.len())
    }

    /// Writes one estimate per appliance to `estimates`. The activated `output` is overwritten.
    ///
    /// `ranges` is either empty, or receives each appliance's on-probability, low bound and high
    /// bound.
    pub fn decode_row(
        &self,
        card: &Card,
        output: &mut [f32],
        reference: f32,
        estimates: &mut [f32],
        ranges: &mut [f32],
    ) {
        match &self.head {
            Head::Mask => mask::decode_row(output, reference, estimates),
            Head::Linear(head) => head.decode_row(output, estimates),
            Head::StateMixture(head) => head.decode_row(card, output, reference, estimates, ranges),
        }
        sanitise_estimates(card, estimates);
        sanitise_estimates(card, ranges);
    }
}
