//! The mutable state of a training run, and the checkpoint format that stores that state.

use serde::{Deserialize, Serialize};
use wattsplit_engine::Optimiser;
use wattsplit_models::archive::{Archive, ArchiveError, ArchiveWriter};
use wattsplit_models::{Card, Model};
use wattsplit_signal::Error;

use crate::dataset::Dataset;
use crate::options::{ModelKind, TrainOptions};
use crate::outcome::ValidationResult;

const FORMAT_VERSION: u32 = 2;
const TENSOR_NAMES: [&str; 4] = ["parameters", "best", "mean", "square"];

pub struct TrainingState {
    pub parameters: Vec<f32>,
    /// The parameters at the best validation so far.
    pub best_parameters: Vec<f32>,
    pub optimiser: Optimiser,
    pub history: TrainingHistory,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TrainingHistory {
    #[serde(rename = "step")]
    pub step_count: u64,
    pub seconds: f64,
    #[serde(rename = "history")]
    pub validations: Vec<ValidationResult>,
}

#[derive(Serialize, Deserialize)]
struct Document {
    checkpoint_format: u32,
    fingerprint: u64,
    #[serde(rename = "updates")]
    update_count: u64,
    #[serde(rename = "tally")]
    history: TrainingHistory,
}

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error("the file has format {0}, and this version reads format {FORMAT_VERSION}")]
    UnsupportedVersion(u32),
    #[error("the file is from other data, other options or another base model (--continue-from)")]
    FingerprintMismatch,
}

impl From<CheckpointError> for Error {
    fn from(error: CheckpointError) -> Self {
        Self::input(
            format!("the checkpoint cannot be resumed: {error}"),
            "repeat the interrupted command exactly, with --resume added, or restart without --resume",
        )
    }
}

/// Returns the FNV-1a hash, over 32-bit words, of the data, the options and the base model. The
/// architecture's name is included if the options cannot identify the architecture.
pub fn compute_fingerprint(data: &Dataset, options: &TrainOptions, card: &Card) -> u64 {
    let mut bytes = serde_json::to_vec(options).expect("the options serialise to JSON");
    bytes.extend(options.continue_from.iter().flat_map(Model::to_bytes));
    if card.kind.parse::<ModelKind>().is_err() {
        bytes.extend(card.kind.bytes());
    }
    let words = data.iter_bits().chain(bytes.into_iter().map(u32::from));
    words.fold(0xcbf2_9ce4_8422_2325, |hash, word| {
        (hash ^ u64::from(word)).wrapping_mul(0x100_0000_01b3)
    })
}

impl TrainingState {
    /// Returns the validation with the lowest MAE; the last one in a tie.
    pub fn find_best_validation(&self) -> Option<&ValidationResult> {
        self.history
            .validations
            .iter()
            .max_by(|a, b| b.mae.total_cmp(&a.mae))
    }

    /// The optimiser does not count a step whose gradient is not finite, and a checkpoint stores
    /// both counters.
    pub fn count_skipped_steps(&self) -> u64 {
        self.history
            .step_count
            .saturating_sub(self.optimiser.step_count)
    }

    pub fn to_bytes(&self, fingerprint: u64) -> Vec<u8> {
        let [first_moment, second_moment] = &self.optimiser.moments;
        let tensors = [
            &self.parameters,
            &self.best_parameters,
            first_moment,
            second_moment,
        ];
        let mut archive = ArchiveWriter::default();
        for (name, values) in TENSOR_NAMES.into_iter().zip(tensors) {
            archive.add_floats(name, &[values.len()], values);
        }
        archive.into_bytes(&Document {
            checkpoint_format: FORMAT_VERSION,
            fingerprint,
            update_count: self.optimiser.step_count,
            history: self.history.clone(),
        })
    }

    pub fn restore_checkpoint(
        &mut self,
        bytes: &[u8],
        fingerprint: u64,
    ) -> Result<(), CheckpointError> {
        let archive = Archive::from_bytes(bytes)?;
        let document: Document = archive.parse_document()?;
        if document.checkpoint_format != FORMAT_VERSION {
            return Err(CheckpointError::UnsupportedVersion(
                document.checkpoint_format,
            ));
        }
        if document.fingerprint != fingerprint {
            return Err(CheckpointError::FingerprintMismatch);
        }
        let [first_moment, second_moment] = &mut self.optimiser.moments;
        let tensors = [
            &mut self.parameters,
            &mut self.best_parameters,
            first_moment,
            second_moment,
        ];
        for (name, values) in TENSOR_NAMES.into_iter().zip(tensors) {
            *values = archive.read_floats(name, &[values.len()])?;
        }
        self.optimiser.step_count = document.update_count;
        self.history = document.history;
        Ok(())
    }
}
