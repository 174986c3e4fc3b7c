//! Work done side by side, and handed over in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

use rayon::ThreadPoolBuilder;
use wattsplit_signal::{Error, Result};

/// The jobs that each worker may be ahead of the one that is awaited.
const AHEAD: usize = 3;

/// Tells a job that nobody waits for it any more.
#[derive(Default)]
pub struct Stop(AtomicBool);

impl Stop {
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            Err(Error::interrupted("the run has ended"))
        } else {
            Ok(())
        }
    }
}

/// Runs `work` on up to `side_by_side` jobs at a time, and gives `take` the results on this thread.
///
/// Each worker has its own share of the threads. In one pool, a job that waits for its parallel parts
/// would start further jobs meanwhile, and memory would grow with the square of the cores.
pub fn in_order<Job: Send, Done: Send>(
    jobs: Vec<Job>,
    side_by_side: usize,
    work: impl Fn(Job, &Stop) -> Done + Sync,
    mut take: impl FnMut(Done) -> Result<()>,
) -> Result<()> {
    let threads = rayon::current_num_threads();
    let workers = side_by_side.clamp(1, threads);
    let pool = |worker: usize| {
        ThreadPoolBuilder::new()
            .num_threads((threads + worker) / workers)
            .build()
    };
    let pools: Vec<_> = (0..workers)
        .map(|worker| pool(worker).map_err(Error::failure))
        .collect::<Result<_>>()?;
    let (queue, queued) = mpsc::channel::<(Job, mpsc::Sender<Done>)>();
    let (queued, stop) = (Mutex::new(queued), Stop::default());
    let next = || queued.lock().ok()?.recv().ok();
    let serve = || {
        while let Some((job, result)) = next() {
            // After a stop, nobody listens.
            let _ = result.send(work(job, &stop));
        }
    };
    std::thread::scope(|scope| {
        for pool in &pools {
            scope.spawn(|| pool.install(serve));
        }
        let mut results = jobs.into_iter().map(move |job| {
            let (result, awaited) = mpsc::channel();
            queue
                .send((job, result))
                .expect("the queue outlives the workers");
            awaited
        });
        let mut ahead: VecDeque<_> = results.by_ref().take(AHEAD * workers).collect();
        let mut outcome = Ok(());
        while let Some(awaited) = ahead.pop_front().filter(|_| outcome.is_ok()) {
            outcome = awaited
                .recv()
                .map_err(|_| Error::failure("a worker crashed"))
                .and_then(&mut take);
            ahead.extend(results.next());
        }
        stop.0.store(true, Ordering::Relaxed);
        outcome
    })
}
