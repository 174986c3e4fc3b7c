//! The length of a run, and the learning rate schedule.

use wattsplit_signal::SECOND;

use crate::config::{EarlyStoppingSchedule, TrainingConfig};
use crate::options::TrainOptions;

const WARM_UP_STEP_COUNT: f64 = 20.0;
/// The final fraction of a budget over which the learning rate decays to zero.
const DECAY_FRACTION: f64 = 0.6;
/// With a few days of data an epoch is only a step or two, which is too short a patience.
const MIN_PATIENCE_STEPS: u64 = 200;

pub struct Schedule {
    pub max_step_count: Option<u64>,
    max_seconds: Option<f64>,
    /// `None` on a fixed budget.
    early_stopping: Option<EarlyStoppingSchedule>,
    steps_per_epoch: f64,
    /// Whether the final weights are returned regardless of the validation error.
    pub keeps_final_weights: bool,
}

impl Schedule {
    pub fn new(options: &TrainOptions, config: &TrainingConfig, labelled_row_count: usize) -> Self {
        let steps_per_epoch = labelled_row_count as f64 / config.loss_rows_per_step() as f64;
        let convert_to_steps = |epochs: u64| (epochs as f64 * steps_per_epoch).ceil() as u64;
        let max_seconds = options.time_limit.map(|limit| limit as f64 / SECOND as f64);
        let has_budget = options.steps.is_some() || max_seconds.is_some();
        let early_stopping = config.early_stopping.filter(|_| {
            !has_budget && (options.epochs.is_some() || config.default_step_count.is_none())
        });
        let default_step_count = config
            .default_step_count
            .or(early_stopping.map(|schedule| convert_to_steps(schedule.max_epochs)))
            .filter(|_| !has_budget);
        Self {
            max_step_count: options
                .steps
                .or(options.epochs.map(convert_to_steps))
                .or(default_step_count),
            max_seconds,
            early_stopping,
            steps_per_epoch,
            keeps_final_weights: options.steps.is_some(),
        }
    }

    pub fn uses_early_stopping(&self) -> bool {
        self.early_stopping.is_some()
    }

    pub fn convert_to_epochs(&self, step_count: u64) -> f64 {
        step_count as f64 / self.steps_per_epoch
    }

    /// Returns the completed fraction of the run, from 0 to 1.
    pub fn compute_progress(&self, step: u64, seconds: f64) -> f64 {
        let step_fraction = self
            .max_step_count
            .map_or(0.0, |limit| step as f64 / limit as f64);
        let time_fraction = self.max_seconds.map_or(0.0, |limit| seconds / limit);
        time_fraction.max(step_fraction).min(1.0)
    }

    /// Returns the multiplier of the peak learning rate. On a fixed budget, the schedule is a
    /// linear warm-up, a plateau and a linear decay.
    pub fn compute_rate_factor(&self, step: u64, progress: f64) -> f32 {
        if let Some(schedule) = self.early_stopping {
            let decay_count = (self.convert_to_epochs(step) / 10.0 - 4.0).max(0.0) as i32;
            return schedule.decay_factor.powi(decay_count);
        }
        let warm_up = ((step + 1) as f64 / WARM_UP_STEP_COUNT).min(1.0);
        let decay = ((1.0 - progress) / DECAY_FRACTION).min(1.0);
        (warm_up * decay) as f32
    }

    /// Returns the number of steps between validations: one epoch with early stopping, otherwise a
    /// twentieth of the run, and at least `min_interval`.
    pub fn compute_validation_interval(&self, min_interval: u64) -> u64 {
        let interval = match self.early_stopping {
            Some(_) => self.steps_per_epoch.ceil() as u64,
            None => self.max_step_count.map_or(0, |step_count| step_count / 20),
        };
        interval.max(min_interval).max(1)
    }

    pub fn should_stop_early(&self, steps_since_best: u64) -> bool {
        self.early_stopping.is_some_and(|schedule| {
            steps_since_best >= MIN_PATIENCE_STEPS
                && self.convert_to_epochs(steps_since_best) >= schedule.patience as f64
        })
    }
}
