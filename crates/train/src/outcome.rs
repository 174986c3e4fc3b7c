//! The results of training.

use serde::{Deserialize, Serialize};
use wattsplit_models::Model;
use wattsplit_signal::PlugFault;

/// One validation during training, on the held-out rows that select the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValidationResult {
    /// The number of steps before this validation.
    pub step: u64,
    /// `step` converted to epochs.
    pub epoch: f64,
    /// The elapsed time before this validation.
    pub seconds: f64,
    /// The estimation accuracy, or `None` if no appliance was on.
    pub accuracy: Option<f64>,
    /// The mean of the appliances' mean absolute errors.
    pub mae: f64,
}

/// A trained model and the record of the run.
#[derive(Clone, Debug)]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// Warnings about the data and the run.
    pub warnings: Vec<String>,
    /// The faults found in the appliances' meters. The correctable ones were corrected before
    /// training.
    pub plug_faults: Vec<PlugFault>,
    /// The number of optimiser steps skipped because of a non-finite gradient, including before a
    /// resume.
    pub skipped_step_count: u64,
    /// Each validation, in order.
    pub history: Vec<ValidationResult>,
    /// Whether the progress callback stopped the run.
    pub interrupted: bool,
}
