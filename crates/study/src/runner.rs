//! Execution of pending jobs, with locking, checkpoints and progress messages.

use std::fs;
use std::time::{Duration, Instant};

use wattsplit_formats::write_atomically;
use wattsplit_signal::{Result, Time};

use crate::cost::Cost;
use crate::duration::{format_approximate_duration, micros_to_seconds};
use crate::job::Job;
use crate::record::RunOutcome;
use crate::store::RunStore;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(120);

pub struct JobRunner<'a> {
    pub store: &'a RunStore,
    pub jobs: &'a [Job<'a>],
    /// One cost per element of `jobs`.
    pub costs: &'a [Cost],
    pub keep_models: bool,
}

impl JobRunner<'_> {
    fn estimate_seconds(&self, job_indices: &[usize]) -> f64 {
        job_indices
            .iter()
            .map(|&index| self.costs[index].estimate_total_seconds(&self.jobs[index]))
            .sum()
    }

    /// Describes the number of pending jobs and their estimated total duration.
    pub fn format_forecast(&self, pending_indices: &[usize], time_limit: Option<Time>) -> String {
        let counts = format!(
            "{} of {} runs to do",
            pending_indices.len(),
            self.jobs.len()
        );
        if pending_indices.is_empty() {
            return counts;
        }
        let seconds = self.estimate_seconds(pending_indices);
        let hint = match time_limit {
            Some(limit) if seconds > 1.2 * micros_to_seconds(limit) => {
                ". The runs will exceed the time limit; lower --folds or --batch"
            }
            None if seconds > 3_600.0 => {
                ". Early stopping may shorten that; --time-limit sets an upper bound"
            }
            _ => "",
        };
        let duration = format_approximate_duration(seconds);
        let thread_count = rayon::current_num_threads();
        let plural = if thread_count == 1 { "" } else { "s" };
        format!(
            "{counts}, expected to take about {duration} on {thread_count} thread{plural}{hint}"
        )
    }

    /// Returns once every job in `pending_indices` has a stored outcome, from any process.
    pub fn run_pending_jobs(
        &self,
        mut pending_indices: Vec<usize>,
        log_message: &mut dyn FnMut(String),
    ) -> Result<()> {
        let start_time = Instant::now();
        let mut estimated_elapsed_seconds = 0.0;
        // Smooths the ratio of actual to estimated time, since the first jobs may be the smallest.
        let prior_seconds = self.estimate_seconds(&pending_indices) / 20.0;
        // The first pass skips the jobs that other processes have locked, and the second blocks.
        for is_blocking in [false, true] {
            for job_index in pending_indices.clone() {
                let job = &self.jobs[job_index];
                let key = job.compute_key();
                let lock = if is_blocking {
                    Some(self.store.acquire_lock(&key)?)
                } else {
                    self.store.try_acquire_lock(&key)?
                };
                let Some(_lock) = lock else { continue };
                pending_indices.retain(|index| *index != job_index);
                if self.store.contains_key(&key) {
                    continue;
                }
                let outcome = self
                    .run_job(job, &key, log_message)
                    .map_err(|error| error.at(job.format_title()))?;

                estimated_elapsed_seconds += self.estimate_seconds(&[job_index]);
                let correction = (start_time.elapsed().as_secs_f64() + prior_seconds)
                    / (estimated_elapsed_seconds + prior_seconds);
                let accuracy = match outcome.tests[0].score.accuracy {
                    Some(accuracy) => format!("{:.1} %", 100.0 * accuracy),
                    None => "-".to_owned(),
                };
                log_message(format!(
                    "{}: {accuracy} in {}; {} remaining, about {}",
                    job.format_title(),
                    format_approximate_duration(outcome.seconds),
                    pending_indices.len(),
                    format_approximate_duration(
                        self.estimate_seconds(&pending_indices) * correction
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Runs `job` and stores the outcome. The caller must hold the lock on `key`.
    fn run_job(
        &self,
        job: &Job,
        key: &str,
        log_message: &mut dyn FnMut(String),
    ) -> Result<RunOutcome> {
        let checkpoint_path = self.store.get_path(key, "checkpoint");
        let mut last_checkpoint_time = Instant::now();
        let (outcome, model) =
            job.train_and_evaluate(fs::read(&checkpoint_path).ok(), &mut |progress| {
                if last_checkpoint_time.elapsed() <= CHECKPOINT_INTERVAL {
                    return;
                }
                last_checkpoint_time = Instant::now();
                let result = write_atomically(&checkpoint_path, |file| {
                    file.write_all(&progress.checkpoint())
                });
                log_message(match result {
                    Ok(()) => format!(
                        "{}: {:.0} %, step {}",
                        job.format_title(),
                        100.0 * progress.fraction,
                        progress.step
                    ),
                    // A failed checkpoint must not abort the run.
                    Err(error) => error.to_string(),
                });
            })?;
        if self.keep_models {
            let model_path = self.store.get_path(key, "safetensors");
            write_atomically(model_path, |file| file.write_all(&model.to_bytes()))?;
        }
        self.store.save_json(key, &outcome)?;
        // A run shorter than `CHECKPOINT_INTERVAL` has no checkpoint to remove.
        let _ = fs::remove_file(checkpoint_path);
        Ok(outcome)
    }
}
