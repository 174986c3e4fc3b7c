//! Helpers shared by the readers.

use std::fmt::Display;

use wattsplit_signal::{Error, SECOND, Time};

pub fn create_read_error(cause: impl Display) -> Error {
    Error::input(
        format!("cannot read the file: {cause}"),
        "check that the file is complete and matches its extension",
    )
}

/// Converts Unix `seconds` to a timestamp. Returns `None` beyond about 300 years from the epoch.
pub fn parse_unix_seconds(seconds: f64) -> Option<Time> {
    (seconds.abs() < 1e10).then(|| (seconds * SECOND as f64).round() as Time)
}
