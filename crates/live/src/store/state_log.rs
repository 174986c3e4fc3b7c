//! `ledger.jsonl`: a write-ahead log of every meter's energy totals and open interval.
//!
//! An entry is written before the corresponding state is published. A meter's last entry applies.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use log::warn;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use wattsplit_formats::write_atomically;
use wattsplit_signal::{Error, Result};

use super::lines::{AppendedFile, append_lines, read_complete_lines, split_lines, to_json_line};
use super::version::{check_version_line, format_version_line};

/// The log is compacted at this multiple of the current entries' size, plus the margin.
const COMPACTION_FACTOR: u64 = 4;
const COMPACTION_MARGIN_BYTES: u64 = 1 << 20;
const MIN_SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub struct StateLog {
    path: PathBuf,
    /// The last line for each meter id. A removed meter is kept, and continues if configured again.
    current_lines: BTreeMap<String, String>,
    pending_lines: String,
    last_commit: Option<AppendedFile>,
    compaction_threshold_bytes: u64,
    sync_sender: SyncSender<File>,
    _lock_file: File,
}

impl StateLog {
    /// Reads the log, and locks `state_directory` against other processes until dropped.
    pub fn open(state_directory: &Path) -> Result<Self> {
        let lock_file = lock_directory(state_directory)?;
        let path = state_directory.join("ledger.jsonl");
        let mut log = Self {
            current_lines: read_current_lines(&path)?,
            path,
            pending_lines: String::new(),
            last_commit: None,
            compaction_threshold_bytes: 0,
            sync_sender: spawn_sync_thread(),
            _lock_file: lock_file,
        };
        log.compaction_threshold_bytes = log.compute_compaction_threshold();
        Ok(log)
    }

    pub fn get_entry<T: DeserializeOwned>(&self, meter_id: &str) -> Result<Option<T>> {
        let Some(line) = self.current_lines.get(meter_id) else {
            return Ok(None);
        };
        let (IgnoredAny, entry) = serde_json::from_str(line).map_err(|cause| {
            Error::input(
                format!("the entry of {meter_id} is corrupt: {cause}"),
                "remove that meter's last line",
            )
            .at(self.path.display())
        })?;
        Ok(Some(entry))
    }

    /// Returns the id of every meter that has an entry.
    pub fn iter_ids(&self) -> impl Iterator<Item = &str> {
        self.current_lines.keys().map(String::as_str)
    }

    pub fn set_entry(&mut self, meter_id: &str, entry: &impl Serialize) {
        let line = to_json_line(&(meter_id, entry));
        self.pending_lines += &line;
        self.current_lines.insert(meter_id.to_owned(), line);
    }

    /// Writes the pending entries. On success, the entries survive a crash of the process.
    pub fn commit(&mut self) -> Result<()> {
        let lines = std::mem::take(&mut self.pending_lines);
        let appended_file = append_lines(&self.path, &format_version_line(), &lines)
            .map_err(|cause| Error::writing(self.path.display(), cause))?;
        self.last_commit = Some(appended_file);
        Ok(())
    }

    /// Compacts an overlong log, or else requests a sync if the last commit `has_new_totals`.
    ///
    /// Separate from [`Self::commit`], so that compaction does not delay publishing.
    pub fn compact_or_sync(&mut self, has_new_totals: bool) {
        let Some(AppendedFile { file, byte_count }) = self.last_commit.take() else {
            return;
        };
        if byte_count > self.compaction_threshold_bytes {
            self.compaction_threshold_bytes = match self.rewrite_file() {
                Ok(()) => self.compute_compaction_threshold(),
                Err(_) => byte_count + COMPACTION_MARGIN_BYTES,
            };
        } else if has_new_totals {
            // A full channel means that a later sync is already pending.
            let _ = self.sync_sender.try_send(file);
        }
    }

    fn compute_compaction_threshold(&self) -> u64 {
        let current_bytes: u64 = self
            .current_lines
            .values()
            .map(|line| line.len() as u64)
            .sum();
        COMPACTION_FACTOR * current_bytes + COMPACTION_MARGIN_BYTES
    }

    fn rewrite_file(&self) -> Result<()> {
        write_atomically(&self.path, |output| {
            output.write_all(format_version_line().as_bytes())?;
            self.current_lines
                .values()
                .try_for_each(|line| output.write_all(line.as_bytes()))
        })
    }
}

fn read_current_lines(path: &Path) -> Result<BTreeMap<String, String>> {
    let bytes = read_complete_lines(path).map_err(|cause| Error::reading(path.display(), cause))?;
    let mut lines = split_lines(&bytes);
    if fs::metadata(path).is_ok_and(|metadata| metadata.len() > 0) {
        check_version_line(lines.next().unwrap_or_default(), path)?;
    }
    let mut current_lines = BTreeMap::new();
    for line in lines {
        match serde_json::from_slice::<(String, IgnoredAny)>(line) {
            Ok((meter_id, _)) => {
                current_lines.insert(meter_id, format!("{}\n", String::from_utf8_lossy(line)));
            }
            Err(_) => warn!("{}: skipped a corrupt line", path.display()),
        }
    }
    Ok(current_lines)
}

/// Syncing protects only against a power failure, so the meter thread does not wait for the disk.
fn spawn_sync_thread() -> SyncSender<File> {
    let (sender, receiver) = sync_channel::<File>(1);
    std::thread::spawn(move || {
        for file in receiver {
            let _ = file.sync_data();
            std::thread::sleep(MIN_SYNC_INTERVAL);
        }
    });
    sender
}

fn lock_directory(directory: &Path) -> Result<File> {
    let to_write_error = |cause| {
        Error::writing(directory.display(), cause).with_remedy("set state to a writable directory")
    };
    fs::create_dir_all(directory).map_err(to_write_error)?;
    let file = File::options()
        .create(true)
        .append(true)
        .open(directory.join("lock"))
        .map_err(to_write_error)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(cause)) => Err(to_write_error(cause)),
        Err(TryLockError::WouldBlock) => Err(Error::input(
            "another wattsplit is already running on this state",
            "stop the other process, or configure different meters and state = \"DIRECTORY\"",
        )
        .at(directory.display())),
    }
}
