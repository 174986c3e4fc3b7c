//! Validation of a job before any training starts, and estimation of the job's run time.

use wattsplit_models::Card;
use wattsplit_signal::{Error, Name, Result, Table};
use wattsplit_train::plan_training;

use crate::duration::micros_to_seconds;
use crate::job::Job;
use crate::latency::estimate_batched_row_time;

/// The cost of training on one row, relative to one forward pass.
const FORWARD_PASSES_PER_STEP: f64 = 3.5;
const OPTIMISER_SECONDS_PER_PARAMETER: f64 = 3e-9;
/// The cost of preparing one table cell, or of fitting a hidden Markov model to one.
const PREPARATION_SECONDS_PER_CELL: f64 = 6e-8;
const HMM_SECONDS_PER_ROW: f64 = 1e-6;
/// The validation passes at the end of training, regardless of the step count.
const FINAL_VALIDATION_COUNT: f64 = 3.0;

/// The estimated run time of a job, by phase.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    preparation_seconds: f64,
    validation_seconds: f64,
    /// `None` if the model is not a neural network.
    training: Option<TrainingCost>,
    inference_seconds_per_row: f64,
}

#[derive(Clone, Copy, Debug)]
struct TrainingCost {
    seconds_per_step: f64,
    /// `None` if only a time limit ends the training.
    step_count: Option<u64>,
}

/// Estimates the cost of `job`, and fails if `job` could not be trained or tested.
///
/// `cached_seconds_per_row` stores the timing of the network, for other jobs of the same variant.
pub fn estimate_cost(job: &Job, cached_seconds_per_row: &mut Option<f64>) -> Result<Cost> {
    let training_tables = job.build_training_tables()?;
    let plan = plan_training(&training_tables, &job.options)?;
    let test_table = job.build_test_table(&plan.card)?;
    validate_test_columns(&test_table, &plan.card)?;

    let cell_count: usize = training_tables
        .iter()
        .map(|table| table.len() * table.columns().len())
        .sum();
    let preparation_seconds = cell_count as f64 * PREPARATION_SECONDS_PER_CELL;
    let Some(work) = plan.work else {
        return Ok(Cost {
            preparation_seconds,
            validation_seconds: 0.0,
            training: None,
            inference_seconds_per_row: HMM_SECONDS_PER_ROW,
        });
    };
    let seconds_per_row = match *cached_seconds_per_row {
        Some(seconds) => seconds,
        None => {
            let microseconds = estimate_batched_row_time(&work.untrained, &test_table)?;
            *cached_seconds_per_row.insert(microseconds / 1e6 / rayon::current_num_threads() as f64)
        }
    };
    let parameter_count = work
        .untrained
        .network()
        .map_or(0, |(_, parameters)| parameters.len());
    let seconds_per_step = FORWARD_PASSES_PER_STEP * seconds_per_row * work.rows_per_step as f64
        + OPTIMISER_SECONDS_PER_PARAMETER * parameter_count as f64;
    Ok(Cost {
        preparation_seconds,
        validation_seconds: FINAL_VALIDATION_COUNT
            * seconds_per_row
            * work.validation_row_count as f64,
        training: Some(TrainingCost {
            seconds_per_step,
            step_count: work.steps,
        }),
        inference_seconds_per_row: seconds_per_row,
    })
}

/// Checks that `test_table` has values for every input of `card`, and for at least one appliance.
fn validate_test_columns(test_table: &Table, card: &Card) -> Result<()> {
    let has_values = |name: &Name| {
        test_table
            .column(name)
            .is_some_and(|values| values.iter().any(|value| !value.is_nan()))
    };
    let hint = "choose inputs and appliances that are in both the training and the test data";
    if let Some(input) = card.inputs.iter().find(|name| !has_values(name)) {
        return Err(Error::input(
            format!("the test data has no values for the input {input}"),
            hint,
        ));
    }
    if !card.appliance_names().any(|name| has_values(&name)) {
        return Err(Error::input(
            "the test data has no values for any of the model's appliances",
            hint,
        ));
    }
    Ok(())
}

impl Cost {
    pub fn has_training_steps(&self) -> bool {
        self.training.is_some()
    }

    /// Returns the time that depends on neither the step count nor the test row count.
    pub fn estimate_fixed_seconds(&self) -> f64 {
        self.preparation_seconds + self.validation_seconds
    }

    /// Returns the time to test one row at all noise levels of `job`.
    pub fn estimate_seconds_per_test_row(&self, job: &Job) -> f64 {
        self.inference_seconds_per_row * job.experiment.noise_levels().len() as f64
    }

    pub fn estimate_test_seconds(&self, job: &Job) -> f64 {
        let row_count = job
            .fold
            .test
            .rows
            .len()
            .min(job.max_test_rows.unwrap_or(usize::MAX));
        self.estimate_seconds_per_test_row(job) * row_count as f64
    }

    fn estimate_training_seconds(&self, job: &Job) -> f64 {
        let Some(TrainingCost {
            seconds_per_step,
            step_count,
        }) = self.training
        else {
            return 0.0;
        };
        let options = &job.options;
        // A time limit replaces the default step count, but not an explicit one.
        let has_step_limit =
            options.time_limit.is_none() || options.steps.or(options.epochs).is_some();
        let step_limit_seconds = step_count
            .filter(|_| has_step_limit)
            .map_or(f64::INFINITY, |count| seconds_per_step * count as f64);
        let time_limit_seconds = options.time_limit.map_or(f64::INFINITY, micros_to_seconds);
        step_limit_seconds
            .min(time_limit_seconds)
            .max(seconds_per_step)
    }

    pub fn estimate_total_seconds(&self, job: &Job) -> f64 {
        self.estimate_fixed_seconds()
            + self.estimate_training_seconds(job)
            + self.estimate_test_seconds(job)
    }
}
