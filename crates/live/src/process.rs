//! Process-wide logging and signal handling, for a program that only runs the service.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use log::{Level, LevelFilter, Metadata, Record};
use signal_hook::consts::{SIGINT, SIGTERM};
use wattsplit_signal::{Error, Result};

struct StderrLogger;

impl log::Log for StderrLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let label = if record.level() <= Level::Warn {
                "warning"
            } else {
                "note"
            };
            // Standard error may be redirected to a full disk, so write errors are ignored.
            let _ = std::io::stderr().write_all(format!("{label}: {}\n", record.args()).as_bytes());
        }
    }

    fn flush(&self) {}
}

/// Logs the service's warnings to standard error, and informational messages too unless `quiet`.
///
/// Does nothing if the program has already installed a logger.
pub fn log_to_stderr(quiet: bool) {
    if log::set_logger(&StderrLogger).is_ok() {
        log::set_max_level(if quiet {
            LevelFilter::Warn
        } else {
            LevelFilter::Info
        });
    }
}

/// Returns a stop flag for [`serve`](crate::serve) that SIGINT and SIGTERM set.
pub fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop_flag = Arc::new(AtomicBool::new(false));
    let register_flag = |signal, flag| {
        signal_hook::flag::register(signal, flag)
            .map_err(|cause| Error::failure(format!("cannot handle signal {signal}: {cause}")))
    };
    register_flag(SIGINT, stop_flag.clone())?;
    register_flag(SIGTERM, stop_flag.clone())?;
    // With a handler, exceeding the file size limit is a write error and does not kill the process.
    #[cfg(unix)]
    register_flag(signal_hook::consts::SIGXFSZ, Arc::default())?;
    Ok(stop_flag)
}
