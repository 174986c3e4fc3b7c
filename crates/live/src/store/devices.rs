//! `devices.jsonl`: the Home Assistant devices that this state directory may have announced.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wattsplit_formats::write_atomically;
use wattsplit_signal::{Error, Result};

use super::lines::{read_complete_lines, split_lines, to_json_line};
use super::version::{check_version_line, format_version_line};

/// The retained topics of one meter's device.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceRecord {
    pub discovery_topic: String,
    pub availability_topic: String,
    /// The status topic of the service at the time of the announcement.
    pub status_topic: String,
}

pub struct DeviceFile {
    path: PathBuf,
}

impl DeviceFile {
    pub fn new(state_directory: &Path) -> Self {
        Self {
            path: state_directory.join("devices.jsonl"),
        }
    }

    /// Returns `None` if the file is missing or empty. Corrupt lines are skipped.
    pub fn read_records(&self) -> Result<Option<Vec<DeviceRecord>>> {
        let bytes = read_complete_lines(&self.path)
            .map_err(|cause| Error::reading(self.path.display(), cause))?;
        let mut lines = split_lines(&bytes);
        let Some(version_line) = lines.next() else {
            return Ok(None);
        };
        check_version_line(version_line, &self.path)?;
        Ok(Some(
            lines
                .filter_map(|line| serde_json::from_slice(line).ok())
                .collect(),
        ))
    }

    pub fn write_records<'a>(
        &self,
        records: impl IntoIterator<Item = &'a DeviceRecord>,
    ) -> Result<()> {
        write_atomically(&self.path, |output| {
            output.write_all(format_version_line().as_bytes())?;
            records
                .into_iter()
                .try_for_each(|record| output.write_all(to_json_line(record).as_bytes()))
        })
    }
}
