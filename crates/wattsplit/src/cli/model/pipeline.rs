//! Letting the stages of a command overlap.

use std::panic::resume_unwind;
use std::sync::mpsc;

use wattsplit_signal::{Error, Result, Table};

pub type Sink<'a> = &'a mut (dyn FnMut(Table) -> Result<()> + Send);

/// Gives `consume` the chunks that `produce` hands over, of which up to `waiting` queue between them.
/// Each has a thread, unless the user allows only one.
pub fn pipeline<T>(
    waiting: usize,
    produce: impl FnOnce(Sink) -> Result<T>,
    mut consume: impl FnMut(Table) -> Result<()> + Send,
) -> Result<T> {
    if rayon::current_num_threads() == 1 {
        return produce(&mut consume);
    }
    let (sender, chunks) = mpsc::sync_channel(waiting);
    std::thread::scope(|scope| {
        let consumer = scope.spawn(move || chunks.into_iter().try_for_each(consume));
        let produced = produce(&mut |chunk| sender.send(chunk).map_err(Error::failure));
        drop(sender);
        // If the consumer gave up, its own error tells why.
        consumer
            .join()
            .unwrap_or_else(|panic| resume_unwind(panic))
            .and(produced)
    })
}
