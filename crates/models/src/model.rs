//! A trained model in memory.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use wattsplit_engine::{Backend, InferenceSession, Network, Precision, SimdLevel};
use wattsplit_signal::Result;
use wattsplit_sshmm::Sshmm;

use crate::device::Device;
use crate::features::Encoder;
use crate::heads::Decoder;
use crate::metadata::Card;

/// After this many rows, the effect of an SSHMM's initial state is negligible.
const SSHMM_HISTORY_ROWS: usize = 512;

/// The structure of a neural model, without the weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkSpec {
    /// Converts readings to the network's input.
    pub encoder: Encoder,
    /// The layers.
    pub network: Network,
    /// Converts the network's output to estimates.
    pub decoder: Decoder,
}

pub(crate) enum ModelImplementation {
    Network {
        spec: Box<NetworkSpec>,
        parameters: Vec<f32>,
    },
    Sshmm(Box<Sshmm>),
}

/// A trained model. A model is immutable, so clones and streams share the weights.
#[derive(Clone)]
pub struct Model(Arc<ModelData>);

struct ModelData {
    card: Card,
    implementation: ModelImplementation,
    /// A lazily created CPU session per [`Precision`], which holds the packed weights.
    cpu_sessions: [OnceLock<Box<dyn InferenceSession>>; 3],
}

impl Model {
    fn new(card: Card, implementation: ModelImplementation) -> Self {
        Self(Arc::new(ModelData {
            card,
            implementation,
            cpu_sessions: Default::default(),
        }))
    }

    /// Creates a neural model. `card` must be [valid](Card::validate) and match `spec`, and
    /// `parameters` must have the storage length of `spec.network`. Otherwise inference may panic.
    pub fn from_network(mut card: Card, spec: NetworkSpec, parameters: Vec<f32>) -> Self {
        card.uses_images = matches!(spec.encoder, Encoder::Images(_));
        Self::new(
            card,
            ModelImplementation::Network {
                spec: Box::new(spec),
                parameters,
            },
        )
    }

    /// Creates a hidden Markov model. `card` must be [valid](Card::validate), with one appliance
    /// per load of `sshmm` and no look-ahead. Otherwise inference may panic.
    pub fn from_sshmm(card: Card, sshmm: Sshmm) -> Self {
        Self::new(card, ModelImplementation::Sshmm(Box::new(sshmm)))
    }

    /// Returns the model's metadata.
    pub fn card(&self) -> &Card {
        &self.0.card
    }

    pub(crate) fn implementation(&self) -> &ModelImplementation {
        &self.0.implementation
    }

    /// Returns the network's structure and parameters, or `None` for a hidden Markov model.
    pub fn network(&self) -> Option<(&NetworkSpec, &[f32])> {
        match self.implementation() {
            ModelImplementation::Network { spec, parameters } => Some((spec, parameters)),
            ModelImplementation::Sshmm(_) => None,
        }
    }

    /// Returns the number of past rows that an estimate depends on. Replaying that many rows warms
    /// up a new stream.
    pub fn history_row_count(&self) -> usize {
        let row_count = match self.network() {
            Some((spec, _)) => spec.encoder.history_row_count() + spec.network.history_row_count(),
            None => SSHMM_HISTORY_ROWS,
        };
        row_count.max(self.card().lookahead)
    }

    /// Returns [`Card::precision`] if this CPU accelerates that precision, and otherwise f32.
    pub fn default_precision(&self) -> Precision {
        let precision = self.card().precision;
        if SimdLevel::detect().supports_precision(precision) {
            precision
        } else {
            Precision::F32
        }
    }

    /// Creates a session with empty history. Panics unless the model is neural.
    pub(crate) fn create_session(
        &self,
        device: Device,
        precision: Precision,
    ) -> Result<Box<dyn InferenceSession>> {
        let (spec, parameters) = self.network().expect("the model is neural");
        let create_on =
            |backend: &dyn Backend| backend.create_session(&spec.network, parameters, precision);
        Ok(match device {
            Device::Cpu => self.0.cpu_sessions[precision as usize]
                .get_or_init(|| create_on(&SimdLevel::detect()))
                .clone_session(),
            // Caching a GPU session would retain GPU memory.
            Device::Gpu => create_on(&*device.open_backend()?),
        })
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(self.card()).finish()
    }
}
