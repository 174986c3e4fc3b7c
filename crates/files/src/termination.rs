//! Termination on SIGINT or SIGTERM, after the removal of all temporary files.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;
use std::{fs, io, process, thread};

use atomic_write_file::AtomicWriteFile;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use tempfile::TempDir;
use wattsplit_signal::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Unset in a process that has signal handlers of its own, such as Python.
static PROCESS_STATE: OnceLock<Mutex<ProcessState>> = OnceLock::new();

/// An uncommitted output file, or `None` after its commit or removal.
pub(crate) type StagedFile = Mutex<Option<AtomicWriteFile>>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum SignalMode {
    #[default]
    Terminate,
    /// The next signal only requests a stop.
    Defer,
    /// A signal was deferred, and the next one terminates the process.
    StopRequested,
}

#[derive(Default)]
pub(crate) struct ProcessState {
    /// The number of the signal that awaits handling, or 0.
    pending_signal: Arc<AtomicUsize>,
    mode: SignalMode,
    staged_files: Vec<Weak<StagedFile>>,
    temporary_directory: Option<PathBuf>,
}

impl ProcessState {
    pub fn register_staged_file(&mut self, staged_file: &Arc<StagedFile>) {
        self.staged_files
            .retain(|registered| registered.strong_count() > 0);
        self.staged_files.push(Arc::downgrade(staged_file));
    }

    fn remove_temporary_files(&mut self) {
        for staged_file in self
            .staged_files
            .drain(..)
            .filter_map(|registered| registered.upgrade())
        {
            drop(
                staged_file
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .take(),
            );
        }
        if let Some(directory) = self.temporary_directory.take() {
            // After the rename, other threads cannot add files to the directory.
            let renamed = directory.with_added_extension("removed");
            let directory = if fs::rename(&directory, &renamed).is_ok() {
                renamed
            } else {
                directory
            };
            // The second attempt covers a file whose creation had begun before the rename.
            let _ = fs::remove_dir_all(&directory).or_else(|_| fs::remove_dir_all(&directory));
        }
    }

    fn terminate(&mut self, signal: i32) -> ! {
        self.remove_temporary_files();
        // A shell stops its script only if the signal itself ended the command. The first process of a
        // container cannot be ended by its own signal.
        if process::id() != 1 {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        process::exit(128 + signal)
    }
}

/// Locks the state, if the handlers are installed, and first acts on a pending signal.
pub(crate) fn lock_process_state() -> Option<MutexGuard<'static, ProcessState>> {
    let mut state = PROCESS_STATE
        .get()?
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    match state.pending_signal.swap(0, Ordering::SeqCst) {
        0 => {}
        _ if state.mode == SignalMode::Defer => state.mode = SignalMode::StopRequested,
        signal => state.terminate(signal as i32),
    }
    Some(state)
}

pub(crate) fn handle_pending_signal() {
    drop(lock_process_state());
}

/// Removes the process's temporary directory when dropped.
#[must_use]
pub struct CleanupGuard(());

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        if let Some(mut state) = lock_process_state() {
            state.remove_temporary_files();
        }
    }
}

/// Makes SIGINT and SIGTERM remove all temporary files and then terminate the process.
///
/// It redirects the `tempfile` crate to a private directory, which exists until the guard is dropped.
/// Call it once, and hold the guard until the process exits.
pub fn install_signal_handlers() -> Result<CleanupGuard> {
    let mut state = PROCESS_STATE
        .get_or_init(Mutex::default)
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    start_signal_thread(&state.pending_signal)
        .map_err(|cause| Error::failure(format!("cannot install the signal handlers: {cause}")))?;
    // Most commands need no temporary file. The others report an unusable TMPDIR when they create one.
    if let Ok(directory) = TempDir::with_prefix("wattsplit-")
        && tempfile::env::override_temp_dir(directory.path()).is_ok()
    {
        state.temporary_directory = Some(directory.keep());
    }
    Ok(CleanupGuard(()))
}

fn start_signal_thread(pending_signal: &Arc<AtomicUsize>) -> io::Result<()> {
    thread::Builder::new()
        .name("signals".to_owned())
        .spawn(|| {
            loop {
                thread::sleep(POLL_INTERVAL);
                handle_pending_signal();
            }
        })?;
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, pending_signal.clone(), signal as usize)?;
    }
    // With a handler, exceeding the file size limit is a write error and does not kill the process.
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    Ok(())
}

/// Makes the next signal only set [`is_stop_requested`]. The signal after it terminates the process.
pub fn defer_next_signal() {
    if let Some(mut state) = lock_process_state() {
        state.mode = SignalMode::Defer;
    }
}

/// Returns whether a signal has arrived since [`defer_next_signal`].
pub fn is_stop_requested() -> bool {
    lock_process_state().is_some_and(|state| state.mode == SignalMode::StopRequested)
}
