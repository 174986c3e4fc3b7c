//! Division of an experiment's time limit among the jobs.

use serde::{Deserialize, Serialize};
use wattsplit_signal::{Result, Time};

use crate::cost::Cost;
use crate::duration::micros_to_seconds;
use crate::hash::hash_bytes;
use crate::job::Job;
use crate::store::RunStore;

/// If testing would exceed this fraction of the time limit, each test fold is subsampled.
const MAX_TEST_FRACTION: f64 = 0.25;
const MIN_TEST_ROWS: usize = 240;

/// The limits of each job, stored as `runs/limit-HASH.json`. Every network gets the same training
/// time, and every model the same test rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TimeBudget {
    #[serde(rename = "training")]
    training_time_limit: Time,
    #[serde(rename = "test_rows")]
    max_test_rows: Option<usize>,
}

impl TimeBudget {
    /// Loads the budget from `store`, or computes the budget and saves it unless `is_dry_run`.
    ///
    /// `costs` are machine-dependent timings and the budget is part of each run key, so every
    /// process must reuse the budget of the first process.
    pub fn load_or_create(
        store: &RunStore,
        time_limit: Time,
        jobs: &[Job],
        costs: &[Cost],
        is_dry_run: bool,
    ) -> Result<Self> {
        let identity: String = jobs
            .iter()
            .map(Job::compute_key)
            .chain([time_limit.to_string()])
            .collect();
        let key = format!("limit-{}", hash_bytes(identity.as_bytes()));
        let lock = if is_dry_run {
            None
        } else {
            Some(store.acquire_lock(&key)?)
        };
        let budget = store
            .load_json(&key)?
            .unwrap_or_else(|| Self::from_costs(time_limit, jobs, costs));
        if lock.is_some() {
            store.save_json(&key, &budget)?;
        }
        Ok(budget)
    }

    fn from_costs(time_limit: Time, jobs: &[Job], costs: &[Cost]) -> Self {
        let limit_seconds = micros_to_seconds(time_limit);
        let max_test_seconds = MAX_TEST_FRACTION * limit_seconds;
        let mut fixed_seconds = 0.0;
        let mut test_seconds = 0.0;
        let mut seconds_per_test_row = 0.0;
        for (job, cost) in jobs.iter().zip(costs) {
            fixed_seconds += cost.estimate_fixed_seconds();
            test_seconds += cost.estimate_test_seconds(job);
            seconds_per_test_row += cost.estimate_seconds_per_test_row(job);
        }
        let max_test_rows = (test_seconds > max_test_seconds)
            .then(|| ((max_test_seconds / seconds_per_test_row) as usize).max(MIN_TEST_ROWS));

        let training_seconds = (limit_seconds - fixed_seconds - test_seconds.min(max_test_seconds))
            .max(limit_seconds / 10.0);
        let network_count = costs
            .iter()
            .filter(|cost| cost.has_training_steps())
            .count()
            .max(1);
        let milliseconds_per_network = (training_seconds / network_count as f64 * 1e3) as Time;
        Self {
            training_time_limit: milliseconds_per_network.max(1) * 1_000,
            max_test_rows,
        }
    }

    /// Lowers the limits of `job` to this budget. Stricter limits are kept.
    pub fn apply_to_job(&self, job: &mut Job, cost: &Cost) {
        job.max_test_rows = job
            .max_test_rows
            .into_iter()
            .chain(self.max_test_rows)
            .min();
        if cost.has_training_steps() {
            job.options.time_limit = job
                .options
                .time_limit
                .into_iter()
                .chain([self.training_time_limit])
                .min();
        }
    }
}
