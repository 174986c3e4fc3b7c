//! One run: training a variant with one seed, and testing the model on one fold.

use std::ops::ControlFlow;
use std::time::Instant;

use wattsplit_models::{Card, Model, SplitOptions};
use wattsplit_signal::{Column, Name, Result, Score, Table, score};
use wattsplit_train::{Progress, TrainOptions, train};

use crate::experiment::{Experiment, View};
use crate::folds::{Fold, Partition};
use crate::frames::resample_frames;
use crate::hash::hash_bytes;
use crate::home::Home;
use crate::latency::{measure_image_latency, measure_sample_latency};
use crate::preprocess::{add_input_noise, apply_median_filter};
use crate::record::{HistoryPoint, RunOutcome, RunRecord, TestResult, VERSION};
use crate::sampling::{Margins, sample_row_indices, select_rows};
use crate::statistics::RunningMean;
use crate::variant::Variant;

#[derive(Clone)]
pub struct Job<'a> {
    pub experiment: &'a Experiment,
    pub homes: &'a [Home],
    pub variant: &'a Variant,
    pub fold: &'a Fold,
    /// The variant's options, with the seed, the time zone and any time budget applied.
    pub options: TrainOptions,
    pub max_test_rows: Option<usize>,
}

struct Evaluation {
    tests: Vec<TestResult>,
    zero_baseline: Score,
    mean_baseline: Score,
}

impl Job<'_> {
    fn test_home(&self) -> &Home {
        &self.homes[self.fold.test.home_index]
    }

    pub fn format_title(&self) -> String {
        let mut title = self.variant.format_title();
        if self.experiment.has_independent_homes() {
            title += &format!(", {}", self.test_home().summary.name);
        }
        format!("{title}, {}, seed {}", self.fold.name, self.options.seed)
    }

    /// Hashes every input that determines the outcome. Names and paths are excluded, so renaming a
    /// model or moving a file does not repeat a run.
    pub fn compute_key(&self) -> String {
        let identify_partition = |partition: &Partition| {
            (
                &self.homes[partition.home_index].summary.hash,
                partition.rows.clone(),
            )
        };
        // The order and nesting of these tuples determine the keys of stored runs.
        let training_data: Vec<_> = self.fold.train.iter().map(identify_partition).collect();
        let data = (
            training_data,
            identify_partition(&self.fold.test),
            self.max_test_rows,
        );
        let processing = (
            self.experiment.median,
            self.experiment.noise_levels(),
            self.variant.sample_rate,
            self.variant.is_low_frequency,
            [View::Speed, View::ImageSpeed].map(|view| self.experiment.has_view(view)),
        );
        let json = serde_json::to_vec(&(VERSION, &self.options, data, processing));
        hash_bytes(&json.expect("the key's fields serialise to JSON"))
    }

    pub fn create_record(&self, outcome: RunOutcome) -> RunRecord {
        let summary = &self.test_home().summary;
        RunRecord {
            model: self.variant.name.clone(),
            settings: self.variant.settings.clone(),
            home: summary.name.clone(),
            data_hash: summary.hash.clone(),
            fold: self.fold.name.clone(),
            seed: self.options.seed,
            key: self.compute_key(),
            outcome,
        }
    }

    /// Copies the rows of `partition`, with any frames resampled to the variant's frame width.
    fn extract_partition(&self, partition: &Partition) -> Result<Table> {
        let home = &self.homes[partition.home_index];
        let mut table = home.table.rows(partition.rows.clone());
        if let Some(frequency) = home.mains_frequency {
            // All homes need the same frame width, even if their mains frequencies differ.
            let frequency = self.test_home().mains_frequency.unwrap_or(frequency);
            resample_frames(&mut table, self.variant.resolve_frame_width(frequency)?)?;
        }
        Ok(table)
    }

    fn filter_table(&self, table: Table) -> Table {
        if self.experiment.has_median_filter() {
            apply_median_filter(&table, self.experiment.median)
        } else {
            table
        }
    }

    /// Returns the only data that training receives.
    pub fn build_training_tables(&self) -> Result<Vec<Table>> {
        self.fold
            .train
            .iter()
            .map(|partition| Ok(self.filter_table(self.extract_partition(partition)?)))
            .collect()
    }

    fn build_unfiltered_test_table(&self, card: &Card) -> Result<Table> {
        self.extract_partition(&self.fold.test)?
            .resample(card.period)
    }

    /// Returns the test fold, preprocessed for the model that `card` describes.
    pub fn build_test_table(&self, card: &Card) -> Result<Table> {
        let table = self.filter_table(self.build_unfiltered_test_table(card)?);
        if !self.options.denoised {
            return Ok(table);
        }
        let measured_appliances: Vec<String> = card
            .appliance_names()
            .filter(|name| table.column(name).is_some())
            .map(|name| name.subject().to_owned())
            .collect();
        table.denoised(&measured_appliances)
    }

    /// Trains a model, resuming from `checkpoint` if there is one, and evaluates the model.
    pub fn train_and_evaluate(
        &self,
        checkpoint: Option<Vec<u8>>,
        on_progress: &mut dyn FnMut(&Progress),
    ) -> Result<(RunOutcome, Model)> {
        let start_time = Instant::now();
        let training_tables = self.build_training_tables()?;
        let (model, history) = self.train_model(&training_tables, checkpoint, on_progress)?;
        let test_table = self.build_test_table(model.card())?;
        let evaluation = self.evaluate_model(&model, &training_tables, &test_table)?;
        let microseconds_per_sample = self
            .experiment
            .has_view(View::Speed)
            .then(|| measure_sample_latency(&model, &test_table))
            .transpose()?;
        let microseconds_per_image = self
            .experiment
            .has_view(View::ImageSpeed)
            .then(|| measure_image_latency(&model, &test_table))
            .flatten();
        let outcome = RunOutcome {
            version: VERSION.to_owned(),
            options: self.options.clone(),
            target: model.card().target,
            model_hash: hash_bytes(&model.to_bytes()),
            step_count: history.last().map_or(0, |point| point.validation.step),
            seconds: start_time.elapsed().as_secs_f64(),
            history,
            tests: evaluation.tests,
            zero_baseline: evaluation.zero_baseline,
            mean_baseline: evaluation.mean_baseline,
            microseconds_per_sample,
            microseconds_per_image,
        };
        Ok((outcome, model))
    }

    fn train_model(
        &self,
        tables: &[Table],
        checkpoint: Option<Vec<u8>>,
        on_progress: &mut dyn FnMut(&Progress),
    ) -> Result<(Model, Vec<HistoryPoint>)> {
        let options = TrainOptions {
            resume: checkpoint,
            ..self.options.clone()
        };
        // Element `i` averages the steps after validation `i - 1`, through validation `i`.
        let mut losses: Vec<RunningMean> = Vec::new();
        let trained = train(tables, &options, &mut |progress| {
            losses.resize(
                losses.len().max(progress.history.len() + 1),
                RunningMean::default(),
            );
            let previous_index = progress
                .history
                .iter()
                .rposition(|validation| validation.step < progress.step);
            losses[previous_index.map_or(0, |index| index + 1)].add_value(progress.loss);
            on_progress(progress);
            ControlFlow::Continue(())
        })?;
        let history = trained
            .history
            .iter()
            .enumerate()
            .map(|(index, validation)| HistoryPoint {
                validation: *validation,
                loss: losses
                    .get(index)
                    .and_then(RunningMean::mean)
                    .filter(|loss| loss.is_finite()),
            });
        Ok((trained.model, history.collect()))
    }

    /// Scores `model` at each noise level, and scores both baselines on the same rows.
    fn evaluate_model(
        &self,
        model: &Model,
        training_tables: &[Table],
        test_table: &Table,
    ) -> Result<Evaluation> {
        let card = model.card();
        let margins = Margins {
            rows_before: model.history_row_count(),
            rows_after: card.lookahead,
        };
        let input_rows = sample_row_indices(test_table.len(), self.max_test_rows, margins);
        let scored_rows =
            sample_row_indices(test_table.len(), self.max_test_rows, Margins::default());
        let truth = select_rows(test_table, &scored_rows);
        let unfiltered_truth = if self.experiment.has_median_filter() {
            Some(select_rows(
                &self.build_unfiltered_test_table(card)?,
                &scored_rows,
            ))
        } else {
            None
        };

        let mut tests = Vec::new();
        let mut estimate_times = Vec::new();
        for &noise_percent in self.experiment.noise_levels() {
            let mut inputs = select_rows(
                &add_input_noise(test_table, noise_percent, self.options.seed)?,
                &input_rows,
            );
            // With noise, a denoised mains is deliberately not the sum of the appliance columns.
            inputs.retain_columns(Name::is_input);
            let estimate = model.split(&inputs, &SplitOptions::default())?;
            tests.push(TestResult {
                noise_percent,
                score: score(&estimate, &truth)?,
                unfiltered_score: unfiltered_truth
                    .as_ref()
                    .map(|truth| score(&estimate, truth))
                    .transpose()?,
            });
            estimate_times = estimate.into_parts().1;
        }

        let score_constant = |get_value: &dyn Fn(&Name) -> f32| {
            let columns = card.appliance_names().map(|name| {
                let values = vec![get_value(&name); estimate_times.len()];
                Column::new(name, values)
            });
            score(
                &Table::new(card.period, estimate_times.clone(), columns.collect())?,
                &truth,
            )
        };
        Ok(Evaluation {
            tests,
            zero_baseline: score_constant(&|_| 0.0)?,
            mean_baseline: score_constant(&|name| compute_column_mean(training_tables, name))?,
        })
    }
}

/// Returns the mean of the non-NaN values of column `name` in `tables`, or 0 if there are none.
fn compute_column_mean(tables: &[Table], name: &Name) -> f32 {
    let mut running_mean = RunningMean::default();
    for value in tables
        .iter()
        .filter_map(|table| table.column(name))
        .flatten()
    {
        if !value.is_nan() {
            running_mean.add_value(f64::from(*value));
        }
    }
    running_mean.mean().unwrap_or(0.0) as f32
}
