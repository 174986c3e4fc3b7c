//! The training loop of every neural model.

use std::ops::ControlFlow;
use std::time::Instant;

use wattsplit_engine::{Backend, Batch, Optimiser, Precision};
use wattsplit_models::{Card, Device, Head, Model, NetworkSpec, convert_backend_error};
use wattsplit_signal::{Error, Result};

use crate::calibration::{calibrate_head, is_score_preserved, relax_sum_constraint};
use crate::checkpoint::{TrainingHistory, TrainingState, compute_fingerprint};
use crate::config::TrainingConfig;
use crate::dataset::Dataset;
use crate::ensemble::Ensemble;
use crate::holdout::Holdout;
use crate::options::TrainOptions;
use crate::outcome::{Trained, ValidationResult};
use crate::sampling::BatchSampler;
use crate::schedule::Schedule;
use crate::validation::{NetworkOutputs, ValidationSet};

/// Limits validation to about 3 % of the run time.
const TRAINING_ROWS_PER_VALIDATION_ROW: usize = 12;
/// Earlier weights replace the final weights only if the ratio of validation errors is below this.
/// The final weights benefit from the learning rate decay, and equally good models differ by 20 %.
const MAX_ERROR_RATIO: f64 = 0.75;
/// The progress after which batch norm statistics are frozen, so that the weights adapt to the
/// statistics that inference will use.
const NORM_FREEZE_PROGRESS: f64 = 0.6;
/// From this step on, a run is aborted as soon as more than half of the steps have been skipped.
const MIN_STEPS_BEFORE_ABORT: u64 = 100;

/// The immutable inputs of a training run.
pub struct Trainer<'a> {
    pub data: &'a Dataset,
    pub holdout: &'a Holdout,
    pub options: &'a TrainOptions,
    pub card: Card,
    pub spec: NetworkSpec,
    pub config: TrainingConfig,
}

/// The state of training after a step.
pub struct Progress<'a> {
    /// The number of steps taken.
    pub step: u64,
    /// The completed fraction of the run, from 0 to 1. Early stopping can end the run below 1.
    pub fraction: f64,
    /// The elapsed time, including the time before a resume.
    pub seconds: f64,
    /// The loss of the last step.
    pub loss: f64,
    /// The validations so far.
    pub history: &'a [ValidationResult],
    trainer: &'a Trainer<'a>,
    state: &'a TrainingState,
}

impl Progress<'_> {
    /// Returns an uncalibrated model with the current weights.
    pub fn model(&self) -> Model {
        Model::from_network(
            self.trainer.card.clone(),
            self.trainer.spec.clone(),
            self.state.parameters.clone(),
        )
    }

    /// Returns a checkpoint for [`TrainOptions::resume`].
    pub fn checkpoint(&self) -> Vec<u8> {
        self.state.to_bytes(self.trainer.compute_fingerprint())
    }
}

impl Trainer<'_> {
    /// Trains from the initial `parameters`. The time limit counts from `start_time`.
    pub fn fit_model(
        &self,
        backend: &dyn Backend,
        parameters: Vec<f32>,
        start_time: Instant,
        on_progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Trained> {
        let Self {
            data,
            options,
            card,
            spec,
            config,
            ..
        } = self;
        let mut state = self.create_state(parameters)?;
        let schedule = Schedule::new(options, config, data.labelled_rows.len());
        let sampler = BatchSampler::new(data, card, spec, config);
        let mut ensemble = Ensemble::from_network(&spec.network);
        let mut computer =
            backend.create_gradient_computer(&ensemble.member, card.training.precision);
        let min_interval = TRAINING_ROWS_PER_VALIDATION_ROW
            * self.holdout.selection.count_forward_rows(spec)
            / config.rows_per_step();
        let validation_interval = schedule.compute_validation_interval(min_interval as u64);
        let seconds_before_resume = state.history.seconds;
        // The part of a time limit that is reserved for the final validations.
        let mut reserved_seconds = 0.0;
        let mut fraction = 0.0;
        let mut is_interrupted = false;
        while !is_interrupted {
            let step = state.history.step_count;
            fraction = schedule
                .compute_progress(step, state.history.seconds + reserved_seconds)
                .max(fraction);
            let best_step = state.find_best_validation().map_or(step, |best| best.step);
            if fraction >= 1.0 || schedule.should_stop_early(step - best_step) {
                break;
            }
            let seed = fastrand::Rng::with_seed(options.seed.rotate_left(40) ^ step).u64(..);
            let frozen_norms = fraction > NORM_FREEZE_PROGRESS;
            let learning_rate = config.learning_rate * schedule.compute_rate_factor(step, fraction);
            // Inside the pool, the step's parallel sections start without waking a thread.
            let loss = rayon::scope(|_| {
                let TrainingState {
                    parameters,
                    optimiser,
                    ..
                } = &mut state;
                let seeds: Vec<u64> = (0..ensemble.member_count as u64)
                    .map(|member| seed ^ member << 32)
                    .collect();
                let epoch = schedule.convert_to_epochs(step);
                let batch = Batch {
                    seeds: &seeds,
                    frozen_norms,
                    example_count: sampler.example_count(),
                    create_example: &|seed, index| {
                        Box::new(sampler.sample_example(seed, index, epoch)) as _
                    },
                };
                let (loss, gradient) = ensemble
                    .compute_gradients(parameters, &mut *computer, &batch)
                    .map_err(convert_backend_error)?;
                optimiser.step(parameters, gradient, learning_rate, frozen_norms);
                Result::Ok(loss)
            })?;
            state.history.step_count += 1;
            if state.history.step_count >= MIN_STEPS_BEFORE_ABORT {
                check_skipped_steps(&state)?;
            }
            state.history.seconds = seconds_before_resume + start_time.elapsed().as_secs_f64();
            if state.history.step_count.is_multiple_of(validation_interval) {
                let validation_start = Instant::now();
                self.run_validation(&mut state, &schedule)?;
                reserved_seconds = 4.0 * validation_start.elapsed().as_secs_f64();
            }
            let history = &state.history;
            let progress = Progress {
                step: history.step_count,
                fraction: schedule.compute_progress(history.step_count, history.seconds),
                seconds: history.seconds,
                loss,
                history: &history.validations,
                trainer: self,
                state: &state,
            };
            is_interrupted = on_progress(&progress).is_break();
        }
        self.finish_run(state, &schedule, is_interrupted)
    }

    fn compute_fingerprint(&self) -> u64 {
        compute_fingerprint(self.data, self.options, &self.card)
    }

    fn create_state(&self, parameters: Vec<f32>) -> Result<TrainingState> {
        let mut optimiser = Optimiser::new(&self.spec.network, self.config.optimiser.clone());
        optimiser.precision = self.card.training.precision;
        let mut state = TrainingState {
            best_parameters: parameters.clone(),
            parameters,
            optimiser,
            history: TrainingHistory::default(),
        };
        if let Some(checkpoint) = &self.options.resume {
            state.restore_checkpoint(checkpoint, self.compute_fingerprint())?;
        }
        Ok(state)
    }

    /// Selects the final or the best weights, and builds the model.
    fn finish_run(
        &self,
        mut state: TrainingState,
        schedule: &Schedule,
        is_interrupted: bool,
    ) -> Result<Trained> {
        check_skipped_steps(&state)?;
        let skipped_step_count = state.count_skipped_steps();
        let warning = (skipped_step_count > 0).then(|| describe_skipped_steps(&state));
        let last = match state.history.validations.last() {
            Some(last) if last.step >= state.history.step_count => *last,
            _ => self.run_validation(&mut state, schedule)?,
        };
        let max_error_ratio = if is_interrupted || schedule.uses_early_stopping() {
            1.0
        } else {
            MAX_ERROR_RATIO
        };
        let can_use_best = is_interrupted || !schedule.keeps_final_weights;
        let model = match state.find_best_validation().copied() {
            Some(best) if can_use_best && best.mae < max_error_ratio * last.mae => {
                self.build_model(state.best_parameters, best.step)?
            }
            _ => self.build_model(state.parameters, last.step)?,
        };
        Ok(Trained {
            model,
            warnings: warning.into_iter().collect(),
            plug_faults: Vec::new(),
            skipped_step_count,
            history: state.history.validations,
            interrupted: is_interrupted,
        })
    }

    fn compute_outputs(
        &self,
        rows: &ValidationSet,
        parameters: &[f32],
        device: Device,
        precision: Precision,
    ) -> Result<NetworkOutputs> {
        let session =
            device
                .open_backend()?
                .create_session(&self.spec.network, parameters, precision);
        rows.compute_outputs(self.data, &self.card, &self.spec, &*session)
    }

    fn run_validation(
        &self,
        state: &mut TrainingState,
        schedule: &Schedule,
    ) -> Result<ValidationResult> {
        let selection = &self.holdout.selection;
        let outputs = self.compute_outputs(
            selection,
            &state.parameters,
            self.options.device,
            self.card.training.precision,
        )?;
        let score = selection.score_outputs(&self.card, &self.spec.decoder, outputs);
        let result = ValidationResult {
            step: state.history.step_count,
            epoch: schedule.convert_to_epochs(state.history.step_count),
            seconds: state.history.seconds,
            accuracy: score.accuracy,
            mae: score.mae.unwrap_or(0.0),
        };
        if state
            .find_best_validation()
            .is_none_or(|best| result.mae <= best.mae)
        {
            state.best_parameters.copy_from_slice(&state.parameters);
        }
        state.history.validations.push(result);
        Ok(result)
    }

    /// Calibrates the decoder and selects the default precision on the selection rows, then scores
    /// the test rows.
    fn build_model(&self, parameters: Vec<f32>, step_count: u64) -> Result<Model> {
        if !parameters.iter().all(|weight| weight.is_finite()) {
            return Err(Error::input(
                "training diverged",
                "train with a lower --learning-rate",
            ));
        }
        let mut card = self.card.clone();
        let mut spec = self.spec.clone();
        let Holdout { selection, test } = self.holdout;
        let outputs =
            self.compute_outputs(selection, &parameters, self.options.device, Precision::F32)?;
        if let Head::StateMixture(head) = &mut spec.decoder.head {
            calibrate_head(head, &card, &outputs, selection);
        }
        // Raising estimates to the mains lowers the accuracy if the residual's appliance is
        // ambiguous.
        let relaxed = relax_sum_constraint(&spec).map(|relaxed_spec| {
            let score = selection.score_outputs(&card, &relaxed_spec.decoder, outputs.clone());
            (relaxed_spec, score)
        });
        let mut f32_score = selection.score_outputs(&card, &spec.decoder, outputs);
        if let Some((relaxed_spec, score)) = relaxed
            && score.accuracy > f32_score.accuracy
        {
            spec = relaxed_spec;
            f32_score = score;
        }
        // The default precision applies only to the CPU.
        let preserves_score = |precision: &Precision| {
            self.compute_outputs(selection, &parameters, Device::Cpu, *precision)
                .is_ok_and(|outputs| {
                    is_score_preserved(
                        &f32_score,
                        &selection.score_outputs(&card, &spec.decoder, outputs),
                    )
                })
        };
        let int8 = spec.network.benefits_from_int8().then_some(Precision::Int8);
        card.precision = int8
            .into_iter()
            .chain([Precision::Bf16])
            .find(preserves_score)
            .unwrap_or(Precision::F32);
        card.training.steps = step_count;
        let outputs =
            self.compute_outputs(test, &parameters, self.options.device, Precision::F32)?;
        card.validation = Some(test.score_outputs(&card, &spec.decoder, outputs));
        Ok(Model::from_network(card, spec, parameters))
    }
}

fn describe_skipped_steps(state: &TrainingState) -> String {
    format!(
        "{} of {} optimiser steps were skipped because the gradient was not finite",
        state.count_skipped_steps(),
        state.history.step_count
    )
}

/// Fails if more than half of the steps so far were skipped.
fn check_skipped_steps(state: &TrainingState) -> Result<()> {
    if state.count_skipped_steps() <= state.history.step_count / 2 {
        return Ok(());
    }
    Err(Error::input(
        format!("training diverged: {}", describe_skipped_steps(state)),
        "train with a lower --learning-rate, \
         and check the data for extreme values with `wattsplit inspect`",
    ))
}
