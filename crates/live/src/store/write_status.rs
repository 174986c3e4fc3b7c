//! Tracks the write errors of one file.

use log::{info, warn};
use wattsplit_signal::{Error, Result};

/// The result of the last write.
#[derive(Default)]
pub struct WriteStatus(Option<Error>);

impl WriteStatus {
    /// Logs only the transitions between success and failure.
    pub fn record_result(&mut self, result: Result<()>) {
        match (&self.0, &result) {
            (None, Err(error)) => warn!("{error}"),
            (Some(_), Ok(())) => info!("writing to the disk succeeds again"),
            _ => {}
        }
        self.0 = result.err();
    }

    pub fn error(&self) -> Option<&Error> {
        self.0.as_ref()
    }

    pub fn is_ok(&self) -> bool {
        self.0.is_none()
    }
}
