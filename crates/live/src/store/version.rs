//! The line that states a file's format version.

use std::path::Path;

use serde::{Deserialize, Serialize};
use wattsplit_signal::{Error, Result};

use super::lines::to_json_line;

/// Applies to the files of the state directory and to recordings.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct VersionLine {
    format: u32,
}

pub fn format_version_line() -> String {
    to_json_line(&VersionLine {
        format: FORMAT_VERSION,
    })
}

/// Checks that `line`, read from `path`, states [`FORMAT_VERSION`].
pub fn check_version_line(line: &[u8], path: &Path) -> Result<()> {
    let error = match serde_json::from_slice(line) {
        Ok(VersionLine {
            format: FORMAT_VERSION,
        }) => return Ok(()),
        Ok(VersionLine { format }) => Error::input(
            format!(
                "the file has format {format}, but this wattsplit reads format {FORMAT_VERSION}"
            ),
            "use the release that wrote the file",
        ),
        Err(_) => Error::input(
            "the file is corrupt",
            "restore the file from a backup, or remove it to start from zero",
        ),
    };
    Err(error.at(path.display()))
}
