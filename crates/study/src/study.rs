//! The top-level sequence: read the data, plan the jobs, run the jobs and write the results.

use std::path::Path;

use jiff::tz::TimeZone;
use wattsplit_formats::Mapping;
use wattsplit_signal::{Error, Result, parse_zone};
use wattsplit_train::TrainOptions;

use crate::budget::TimeBudget;
use crate::cost::{Cost, estimate_cost};
use crate::experiment::Experiment;
use crate::folds::{Fold, build_folds};
use crate::home::{Home, ReaderOptions, read_homes};
use crate::job::Job;
use crate::record::RunOutcome;
use crate::results::Results;
use crate::runner::JobRunner;
use crate::shard::Shard;
use crate::store::RunStore;
use crate::variant::{Variant, build_variants};

const MAX_RUN_COUNT: usize = 10_000;

/// An experiment whose data is loaded and partitioned into folds.
pub struct Study {
    experiment: Experiment,
    homes: Vec<Home>,
    variants: Vec<Variant>,
    folds: Vec<Fold>,
}

/// Options of [`Study::run`]. No option changes the outcome of a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    /// Only validates the runs and logs the time estimate. Writes no files.
    pub dry_run: bool,
    /// The subset of runs to execute.
    pub shard: Shard,
    /// Saves each run's model in the `runs` directory.
    pub keep_models: bool,
}

impl Study {
    /// Validates `experiment`, reads the data and builds the folds. The readers' warnings are
    /// passed to `on_warning`.
    pub fn read(
        mut experiment: Experiment,
        mut options: ReaderOptions,
        on_warning: &mut dyn FnMut(String),
    ) -> Result<Self> {
        experiment.validate_keys()?;
        let variants = build_variants(&experiment)?;
        if let Some(path) = &experiment.mapping {
            options.tables.mapping = Mapping::load(path)?;
        }
        let experiment_zone = experiment.timezone.as_deref().map(parse_zone).transpose()?;
        let zone = options.tables.timezone.take().or(experiment_zone);
        experiment.timezone = zone
            .as_ref()
            .and_then(TimeZone::iana_name)
            .map(str::to_owned);
        options.tables.timezone = zone.clone();

        let homes = read_homes(&experiment, &variants, &options, on_warning)?;
        let folds = if variants.is_empty() {
            Vec::new()
        } else {
            build_folds(&experiment.test, &homes, &zone.unwrap_or(TimeZone::UTC))?
        };
        let run_count = variants.len() * folds.len() * experiment.seeds_or_default().len();
        if run_count > MAX_RUN_COUNT {
            return Err(Error::input(
                format!("the experiment has {run_count} runs; the maximum is {MAX_RUN_COUNT}"),
                "use fewer swept values, folds or seeds",
            ));
        }
        Ok(Self {
            experiment,
            homes,
            variants,
            folds,
        })
    }

    /// Executes the runs that are missing from `output_directory`, and writes the results there.
    /// Every run is validated before the first one starts.
    ///
    /// Returns `None` after a dry run, or if runs of other shards are still missing.
    pub fn run(
        &self,
        output_directory: &Path,
        options: RunOptions,
        log_message: &mut dyn FnMut(String),
    ) -> Result<Option<Results>> {
        if !options.dry_run {
            self.experiment.check_outputs(output_directory, &[])?;
        }
        let store = RunStore::new(output_directory);
        let (mut jobs, costs) = self.plan_jobs()?;
        if let Some(time_limit) = self.experiment.time_limit {
            let budget =
                TimeBudget::load_or_create(&store, time_limit, &jobs, &costs, options.dry_run)?;
            for (job, cost) in jobs.iter_mut().zip(&costs) {
                budget.apply_to_job(job, cost);
            }
        }

        let stored_outcomes = load_outcomes(&store, &jobs)?;
        let pending_indices: Vec<usize> = options
            .shard
            .select_indices(jobs.len())
            .filter(|index| stored_outcomes[*index].is_none())
            .collect();
        let runner = JobRunner {
            store: &store,
            jobs: &jobs,
            costs: &costs,
            keep_models: options.keep_models,
        };
        log_message(runner.format_forecast(&pending_indices, self.experiment.time_limit));
        if options.dry_run {
            return Ok(None);
        }
        runner.run_pending_jobs(pending_indices, log_message)?;

        let outcomes: Option<Vec<RunOutcome>> = load_outcomes(&store, &jobs)?.into_iter().collect();
        let Some(outcomes) = outcomes else {
            log_message(
                "this shard is complete; to write the results, copy the other shards' `runs` \
                 directories into this one and repeat the command"
                    .to_owned(),
            );
            return Ok(None);
        };
        let runs = jobs
            .iter()
            .zip(outcomes)
            .map(|(job, outcome)| job.create_record(outcome))
            .collect();
        let homes = self.homes.iter().map(|home| home.summary.clone()).collect();
        let results = Results::new(&self.experiment, homes, runs);
        results.write_files(output_directory)?;
        Ok(Some(results))
    }

    /// Returns the validated jobs and the cost of each. Jobs are ordered by fold, so that the
    /// finished runs of an interrupted experiment are comparable.
    fn plan_jobs(&self) -> Result<(Vec<Job<'_>>, Vec<Cost>)> {
        let Self {
            experiment,
            homes,
            variants,
            folds,
        } = self;
        let mut jobs = Vec::new();
        let mut costs = Vec::new();
        let mut timing_cache = vec![None; variants.len()];
        for fold in folds {
            for (variant, cached_seconds_per_row) in variants.iter().zip(&mut timing_cache) {
                let create_job = |seed| Job {
                    experiment,
                    homes,
                    variant,
                    fold,
                    options: TrainOptions {
                        seed,
                        timezone: experiment.timezone.clone(),
                        ..variant.options.clone()
                    },
                    max_test_rows: experiment.test.rows,
                };
                let cost =
                    estimate_cost(&create_job(0), cached_seconds_per_row).map_err(|error| {
                        error.at(format!("{}, {}", variant.format_title(), fold.name))
                    })?;
                for &seed in experiment.seeds_or_default() {
                    jobs.push(create_job(seed));
                    costs.push(cost);
                }
            }
        }
        Ok((jobs, costs))
    }
}

fn load_outcomes(store: &RunStore, jobs: &[Job]) -> Result<Vec<Option<RunOutcome>>> {
    jobs.iter()
        .map(|job| store.load_json(&job.compute_key()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXPERIMENT: &str = "
train.model = 'sshmm'
published.figures = [{ data = 'Paper', model = 'sshmm', accuracy = 12.34 }]";

    #[test]
    fn published_figure_requires_matching_data_set_and_task() {
        let directory = tempfile::tempdir().unwrap();
        let data_path = directory.path().join("home.csv");
        let mut csv = "time,mains,fridge\n".to_owned();
        for row in 0..600 {
            let fridge = row % 2 * 90;
            csv += &format!("{},{},{fridge}\n", 1_700_000_040 + 60 * row, 50 + fridge);
        }
        std::fs::write(&data_path, csv).unwrap();

        let has_published_figure = |data_set: &str, overrides: TrainOptions| {
            let mut experiment = Experiment::parse(EXPERIMENT).unwrap();
            experiment.data = vec![data_path.clone()];
            experiment.apply_overrides(&overrides);
            let mut study = Study::read(experiment, ReaderOptions::default(), &mut drop).unwrap();
            study.homes[0].summary.data_set = Some(data_set.to_owned());
            let results = study
                .run(directory.path(), RunOptions::default(), &mut drop)
                .unwrap();
            results.unwrap().format_overview().contains("12.34")
        };
        assert!(has_published_figure("Paper", TrainOptions::default()));
        assert!(!has_published_figure("Other", TrainOptions::default()));
        assert!(!has_published_figure(
            "Paper",
            TrainOptions {
                denoised: true,
                ..TrainOptions::default()
            }
        ));
    }
}
