//! Long work runs on Rust's threads while Python waits, so that Python stays free to take Ctrl-C.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use wattsplit::{Error, Result};

use crate::error::Raising;

/// Threads for one job alone. Without a number, one per core.
pub fn own_pool(threads: Option<u16>) -> Result<ThreadPool> {
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads.map_or(0, usize::from))
        .build();
    pool.map_err(|cause| Error::failure(format!("cannot start the threads: {cause}")))
}

/// Threads that short jobs share. A forked process inherits none, so each process has its own.
pub fn shared_pool(threads: Option<u16>) -> Result<&'static ThreadPool> {
    type Key = (u32, Option<u16>);
    static POOLS: Mutex<BTreeMap<Key, &ThreadPool>> = Mutex::new(BTreeMap::new());
    let (mut pools, key) = (
        POOLS.lock().expect("starting threads does not panic"),
        (std::process::id(), threads),
    );
    if let Some(pool) = pools.get(&key) {
        return Ok(pool);
    }
    let pool = Box::leak(Box::new(own_pool(threads)?));
    Ok(pools.entry(key).or_insert(pool))
}

/// The share done, the steps taken and the best validation accuracy.
pub type Standing = (f64, u64, Option<f64>);

/// What the work and its waiter tell each other.
#[derive(Default)]
pub struct Watch {
    standing: Mutex<Standing>,
    is_stopped: AtomicBool,
}

impl Watch {
    /// Fails once the waiter has asked to stop.
    pub fn report(&self, standing: Standing) -> Result<()> {
        *self.standing.lock().expect("copying does not panic") = standing;
        if self.is_stopped.load(Ordering::Relaxed) {
            Err(Error::interrupted("interrupted"))
        } else {
            Ok(())
        }
    }
}

type Outcome = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

#[pyclass(frozen, module = "wattsplit._native")]
pub struct Job {
    watch: Arc<Watch>,
    outcome: Mutex<Receiver<Result<Outcome>>>,
}

impl Job {
    /// Starts `work`, which gives a result and notes. It owns its data, so it can be left behind.
    pub fn start<T: for<'py> IntoPyObject<'py> + Send + 'static>(
        pool: &ThreadPool,
        work: impl FnOnce(&Watch) -> Result<(T, Vec<String>)> + Send + 'static,
    ) -> Self {
        let (watch, (sender, receiver)) = (Arc::<Watch>::default(), channel());
        let job = Self {
            watch: watch.clone(),
            outcome: Mutex::new(receiver),
        };
        pool.spawn(move || {
            let done = catch_unwind(AssertUnwindSafe(|| work(&watch))).unwrap_or_else(|_| {
                Err(Error::failure(
                    "a fault in wattsplit itself, described on standard error",
                ))
            });
            // Nobody listens after Ctrl-C.
            let _ = sender
                .send(done.map(|done| Box::new(|py: Python<'_>| done.into_py_any(py)) as Outcome));
        });
        job
    }
}

#[pymethods]
impl Job {
    fn wait(&self, py: Python<'_>, seconds: f64) -> Raising<Option<Py<PyAny>>> {
        let patience = Duration::from_secs_f64(seconds);
        let outcome = py.detach(|| {
            self.outcome
                .lock()
                .expect("waiting does not panic")
                .recv_timeout(patience)
        });
        outcome.ok().map(|outcome| Ok(outcome?(py)?)).transpose()
    }

    fn standing(&self) -> Standing {
        *self.watch.standing.lock().expect("copying does not panic")
    }

    fn stop(&self) {
        self.watch.is_stopped.store(true, Ordering::Relaxed);
    }
}
