//! Records each mains reading, with the plugs' values at that time, in one CSV file per day.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::ErrorKind::{FileTooLarge, NotFound, QuotaExceeded, StorageFull};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use wattsplit_formats::{RowFormat, RowWriter, write_atomically};
use wattsplit_signal::{Error, Name, Result, Role, Time};

use super::lines::{append_lines, read_complete_lines, split_lines};
use super::version::{check_version_line, format_version_line};
use crate::clock::{Now, to_local_time};
use crate::input::{BURST_WINDOW, Reading};

/// A row is buffered this long, to include simultaneous plug updates and to batch writes.
const FLUSH_DELAY: Duration = Duration::from_secs(1);
/// This many rows are written without waiting for [`FLUSH_DELAY`].
const BATCH_ROW_COUNT: usize = 1_000;
/// Bounds the buffer while writes fail.
const MAX_PENDING_ROWS: usize = 20_000;

struct PendingRow {
    reading: Reading,
    received_at: Instant,
}

struct DailyFile {
    date: Date,
    columns: Vec<Name>,
}

pub struct Recorder {
    pub written_row_count: u64,
    pub lost_row_count: u64,
    directory: PathBuf,
    timezone: TimeZone,
    columns: Vec<Name>,
    pending_rows: VecDeque<PendingRow>,
    last_file: Option<DailyFile>,
}

impl Recorder {
    /// Checks or creates the format marker in `directory`. A full disk is not an error.
    pub fn open(directory: PathBuf, columns: Vec<Name>, timezone: TimeZone) -> Result<Self> {
        let marker_path = directory.join(".wattsplit-recording");
        if let Ok(version_line) = fs::read(&marker_path) {
            check_version_line(&version_line, &marker_path)?;
        } else if let Err(cause) = append_lines(&marker_path, "", &format_version_line())
            && !matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge)
        {
            return Err(Error::writing(directory.display(), cause)
                .with_remedy("set record to a writable directory"));
        }
        Ok(Self {
            written_row_count: 0,
            lost_row_count: 0,
            directory,
            timezone,
            columns,
            pending_rows: VecDeque::new(),
            last_file: None,
        })
    }

    pub fn push_reading(&mut self, reading: Reading, now: Now) {
        if self.pending_rows.len() == MAX_PENDING_ROWS {
            self.pending_rows.pop_front();
            self.lost_row_count += 1;
        }
        self.pending_rows.push_back(PendingRow {
            reading,
            received_at: now.instant,
        });
    }

    /// Copies the plug columns of `values` into the last pending row, unless `time` is more than
    /// [`BURST_WINDOW`] after that row.
    pub fn update_plug_values(&mut self, time: Time, values: &[f32]) {
        let Some(row) = self
            .pending_rows
            .back_mut()
            .filter(|row| time <= row.reading.time + BURST_WINDOW)
        else {
            return;
        };
        for ((value, new_value), column) in
            row.reading.values.iter_mut().zip(values).zip(&self.columns)
        {
            if column.role() == Role::Appliance {
                *value = *new_value;
            }
        }
    }

    pub fn has_full_batch(&self) -> bool {
        self.pending_rows.len() >= BATCH_ROW_COUNT
    }

    /// Writes the rows that are due at `now`, or all rows if `now` is `None`. Returns whether any
    /// row was due.
    pub fn flush_rows(&mut self, now: Option<Now>) -> Result<bool> {
        let is_due =
            |row: &PendingRow| now.is_none_or(|now| now.since(row.received_at) >= FLUSH_DELAY);
        if !self.has_full_batch() && !self.pending_rows.front().is_some_and(is_due) {
            return Ok(false);
        }
        // Only the last row can still receive plug values.
        let keeps_last_row = !self.pending_rows.back().is_some_and(is_due);
        let mut due_count = self.pending_rows.len() - usize::from(keeps_last_row);
        while due_count > 0 {
            let get_date =
                |row: &PendingRow| to_local_time(row.reading.time, &self.timezone).date();
            let date = get_date(&self.pending_rows[0]);
            let row_count = self
                .pending_rows
                .range(..due_count)
                .take_while(|row| get_date(row) == date)
                .count();
            self.write_rows(date, row_count)?;
            self.pending_rows.drain(..row_count);
            self.written_row_count += row_count as u64;
            due_count -= row_count;
        }
        Ok(true)
    }

    /// Appends the first `row_count` pending rows to the file for `date`.
    fn write_rows(&mut self, date: Date, row_count: usize) -> Result<()> {
        let path = self.directory.join(format!("{date}.csv"));
        let to_write_error = |cause| Error::writing(path.display(), cause);
        let mut file_columns = match self.last_file.take() {
            Some(file) if file.date == date => file.columns,
            _ => read_column_names(&path).map_err(to_write_error)?,
        };
        let readings = self.pending_rows.range(..row_count).map(|row| &row.reading);

        // A column is added only with a value, since a device may lack some of a preset's
        // quantities.
        let has_value = |index: usize| {
            readings
                .clone()
                .any(|reading| reading.values[index].is_finite())
        };
        let new_columns: Vec<Name> = self
            .columns
            .iter()
            .enumerate()
            .filter(|(index, column)| !file_columns.contains(column) && has_value(*index))
            .map(|(_, column)| column.clone())
            .collect();
        if !file_columns.is_empty() && !new_columns.is_empty() {
            add_empty_columns(&path, &new_columns)?;
        }
        file_columns.extend(new_columns);

        let value_indices: Vec<Option<usize>> = file_columns
            .iter()
            .map(|name| self.columns.iter().position(|column| column == name))
            .collect();
        let mut bytes = Vec::new();
        let mut writer = RowWriter::new(&mut bytes, RowFormat::Csv, &file_columns);
        for reading in readings {
            let values: Vec<f32> = value_indices
                .iter()
                .map(|index| index.map_or(f32::NAN, |index| reading.values[index]))
                .collect();
            writer
                .write(reading.time, &values)
                .map_err(to_write_error)?;
        }
        writer.flush().map_err(to_write_error)?;
        drop(writer);
        let text = String::from_utf8_lossy(&bytes);
        let (header, lines) = text.split_at(text.find('\n').map_or(0, |offset| offset + 1));
        append_lines(&path, header, lines).map_err(to_write_error)?;
        self.last_file = Some(DailyFile {
            date,
            columns: file_columns,
        });
        Ok(())
    }
}

/// Returns no names if the file is missing or the header is incomplete.
fn read_column_names(path: &Path) -> io::Result<Vec<Name>> {
    let file = match File::open(path) {
        Err(cause) if cause.kind() == NotFound => return Ok(Vec::new()),
        result => result?,
    };
    let mut header = String::new();
    BufReader::new(file).read_line(&mut header)?;
    if !header.ends_with('\n') {
        return Ok(Vec::new());
    }
    match header.trim_end().strip_prefix("time,") {
        Some(names) => Ok(names.split(',').map(Name::from).collect()),
        None => Err(io::Error::other(
            "the existing file is not a recording; move the file elsewhere",
        )),
    }
}

fn add_empty_columns(path: &Path, columns: &[Name]) -> Result<()> {
    let content =
        read_complete_lines(path).map_err(|cause| Error::writing(path.display(), cause))?;
    let header_suffix: String = columns.iter().map(|column| format!(",{column}")).collect();
    let row_suffix = ",".repeat(columns.len());
    write_atomically(path, |output| {
        split_lines(&content)
            .enumerate()
            .try_for_each(|(index, line)| {
                output.write_all(line.trim_ascii_end())?;
                writeln!(
                    output,
                    "{}",
                    if index == 0 {
                        &header_suffix
                    } else {
                        &row_suffix
                    }
                )
            })
    })
}
