//! The hyperparameters that an architecture chooses.

use wattsplit_engine::OptimiserSettings;

/// A published schedule that stops early, as an alternative to a fixed budget.
#[derive(Clone, Copy)]
pub struct EarlyStoppingSchedule {
    /// The maximum number of epochs.
    pub max_epochs: u64,
    /// The number of epochs without a better validation error after which training stops.
    pub patience: u64,
    /// Multiplies the learning rate at every tenth epoch from the 50th.
    pub decay_factor: f32,
}

/// The hyperparameters of a training run.
pub struct TrainingConfig {
    /// The optimiser's settings.
    pub optimiser: OptimiserSettings,
    /// The peak learning rate.
    pub learning_rate: f32,
    /// The number of windows per step.
    pub batch_size: usize,
    /// The number of rows per window that contribute to the loss.
    pub loss_row_count: usize,
    /// The number of rows per window that precede the loss rows.
    pub context_row_count: usize,
    /// Whether examples are augmented: by mixing traces, or for waveforms by jitter.
    pub uses_augmentation: bool,
    /// The budget if the options give none. If `None`, `early_stopping` must be set.
    pub default_step_count: Option<u64>,
    /// Applies if the options give no budget, and either give `epochs` or there is no default
    /// budget.
    pub early_stopping: Option<EarlyStoppingSchedule>,
}

impl TrainingConfig {
    /// Returns the number of rows per step that contribute to the loss.
    pub fn loss_rows_per_step(&self) -> usize {
        self.batch_size * self.loss_row_count
    }

    /// Returns the number of rows per step, including context rows.
    pub fn rows_per_step(&self) -> usize {
        self.batch_size * (self.loss_row_count + self.context_row_count)
    }
}
