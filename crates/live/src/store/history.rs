//! A meter's recent resampled rows, for warming up a model.
//!
//! The rows are kept on disk, so that memory use stays small for a fleet. There are two files: once
//! the current file has enough rows, a rename replaces the rotated file.

use std::fs;
use std::path::{Path, PathBuf};

use wattsplit_signal::{Error, Name, Period, Result, Time};

use super::lines::{append_lines, read_complete_lines, split_lines, to_json_line};
use super::version::FORMAT_VERSION;

/// Bounds the buffer while writes fail.
const MAX_PENDING_BYTES: usize = 1 << 16;

pub struct History {
    path: PathBuf,
    /// Only rows under this header are read, which excludes other periods and other columns.
    header: String,
    has_written_header: bool,
    /// The rows in the current file and in `pending_lines`.
    current_row_count: usize,
    pending_lines: String,
}

impl History {
    pub fn new(state_directory: &Path, meter_id: &str, period: Period, columns: &[Name]) -> Self {
        let header =
            serde_json::json!({ "format": FORMAT_VERSION, "period": period, "columns": columns });
        Self {
            path: state_directory
                .join("history")
                .join(format!("{meter_id}.jsonl")),
            header: to_json_line(&header),
            has_written_header: false,
            current_row_count: 0,
            pending_lines: String::new(),
        }
    }

    pub fn push_row(&mut self, time: Time, values: &[f32]) {
        self.pending_lines += &to_json_line(&(time, values));
        self.current_row_count += 1;
    }

    /// Writes the pending rows. With `min_row_count`, all but that many recent rows may be deleted.
    pub fn flush_rows(&mut self, min_row_count: Option<usize>) -> Result<()> {
        if self.pending_lines.is_empty() {
            return Ok(());
        }
        let header = if self.has_written_header {
            ""
        } else {
            &self.header
        };
        if let Err(cause) = append_lines(
            &self.path,
            &self.header,
            &[header, &self.pending_lines].concat(),
        ) {
            if self.pending_lines.len() > MAX_PENDING_BYTES {
                self.pending_lines.clear();
            }
            return Err(Error::writing(self.path.display(), cause));
        }
        self.pending_lines = String::new();
        self.has_written_header = true;
        let should_rotate = min_row_count.is_some_and(|count| self.current_row_count > count);
        if should_rotate && fs::rename(&self.path, self.rotated_path()).is_ok() {
            self.current_row_count = 0;
        }
        Ok(())
    }

    /// Returns every readable row, oldest first. Errors are ignored, and only shorten the warm-up.
    pub fn read_rows(&mut self) -> Vec<(Time, Vec<f32>)> {
        let mut rows = Vec::new();
        self.parse_rows(
            &read_complete_lines(&self.rotated_path()).unwrap_or_default(),
            &mut rows,
        );
        let rotated_row_count = rows.len();
        self.parse_rows(
            &read_complete_lines(&self.path).unwrap_or_default(),
            &mut rows,
        );
        self.parse_rows(
            [self.header.as_str(), &self.pending_lines]
                .concat()
                .as_bytes(),
            &mut rows,
        );
        self.current_row_count = rows.len() - rotated_row_count;
        rows
    }

    pub fn clear(&mut self) {
        let _ = fs::remove_file(self.rotated_path());
        let _ = fs::remove_file(&self.path);
        self.pending_lines.clear();
        self.current_row_count = 0;
    }

    fn rotated_path(&self) -> PathBuf {
        self.path.with_extension("old.jsonl")
    }

    fn parse_rows(&self, bytes: &[u8], rows: &mut Vec<(Time, Vec<f32>)>) {
        let mut has_matching_header = false;
        for line in split_lines(bytes) {
            if line.starts_with(b"{") {
                has_matching_header = line == self.header.trim_end().as_bytes();
            } else if has_matching_header
                && let Ok((time, values)) = serde_json::from_slice::<(Time, Vec<Option<f32>>)>(line)
            {
                rows.push((
                    time,
                    values
                        .into_iter()
                        .map(|value| value.unwrap_or(f32::NAN))
                        .collect(),
                ));
            }
        }
    }
}
