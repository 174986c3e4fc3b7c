//! The serialised records of a finished run. The serde names are a stored format.

use serde::{Deserialize, Serialize};
use wattsplit_signal::{Quantity, Score};
use wattsplit_train::{TrainOptions, ValidationResult};

use crate::sweep::Setting;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The content of `runs/KEY.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunOutcome {
    pub version: String,
    pub options: TrainOptions,
    pub target: Quantity,
    /// The hash of the model file.
    pub model_hash: String,
    #[serde(rename = "steps")]
    pub step_count: u64,
    /// The wall time of training and testing.
    pub seconds: f64,
    pub history: Vec<HistoryPoint>,
    /// One result per noise level.
    pub tests: Vec<TestResult>,
    /// The score of always predicting zero.
    #[serde(rename = "always_zero")]
    pub zero_baseline: Score,
    /// The score of always predicting each appliance's training mean.
    #[serde(rename = "always_mean")]
    pub mean_baseline: Score,
    #[serde(rename = "microseconds_a_sample")]
    pub microseconds_per_sample: Option<f64>,
    #[serde(rename = "microseconds_an_image")]
    pub microseconds_per_image: Option<f64>,
}

/// One validation during training.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryPoint {
    #[serde(flatten)]
    pub validation: ValidationResult,
    /// The mean training loss since the previous validation.
    pub loss: Option<f64>,
}

/// The test scores at one noise level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    #[serde(rename = "noise")]
    pub noise_percent: f32,
    pub score: Score,
    /// The score against the unfiltered ground truth, if the experiment has a median filter.
    #[serde(rename = "unfiltered")]
    pub unfiltered_score: Option<Score>,
}

/// An element of `runs` in `results.json`: an outcome, plus the names that the run key excludes.
#[derive(Serialize)]
pub struct RunRecord {
    pub model: String,
    pub settings: Vec<Setting>,
    /// The name of the test home.
    pub home: String,
    pub data_hash: String,
    pub fold: String,
    pub seed: u64,
    /// The file stem in the `runs` directory.
    pub key: String,
    #[serde(flatten)]
    pub outcome: RunOutcome,
}
