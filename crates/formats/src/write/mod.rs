//! Writing tables, rows and other files.

mod inputs;
mod lines;
mod parquet;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
pub use inputs::{list_data_files, list_measurement_files};
use lines::RowFormatter;
pub use lines::{RowFormat, RowWriter, csv_cell};
use rayon::prelude::*;
use wattsplit_files::Output;
pub use wattsplit_files::write_atomically;
use wattsplit_signal::{Error, Name, Result, Table};

use self::parquet::ParquetWriter;

/// The number of cells that one parallel task formats.
const CELLS_PER_TASK: usize = 1 << 15;

/// Writes a table in chunks. The file appears at [`TableWriter::finish`], and not if the writer is
/// dropped.
pub struct TableWriter {
    path: PathBuf,
    sink: Option<Sink>,
    /// Whether the first chunk had a meter column, and the names of the other columns.
    shape: Option<(bool, Vec<Name>)>,
    chunks: Vec<Vec<u8>>,
}

enum Sink {
    Lines(RowFormat, Output),
    Gzip(RowFormat, Box<GzEncoder<Output>>),
    /// Parquet, before the schema is known.
    Unstarted(Output),
    Parquet(Box<ParquetWriter>),
}

impl TableWriter {
    /// Creates a writer of Parquet, JSON Lines or CSV, chosen by the extension of `path`. The text
    /// formats are gzipped if `path` ends in `.gz`. `-` is standard output.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let is_gzip = name.ends_with(".gz");
        let extension = name
            .trim_end_matches(".gz")
            .rsplit_once('.')
            .map_or("", |(_, extension)| extension);
        let format = match extension {
            "jsonl" | "ndjson" => Some(RowFormat::JsonLines),
            "parquet" | "pq" if !is_gzip => None,
            "parquet" | "pq" | "xlsx" | "xls" | "zip" | "h5" | "hdf5" | "mat" | "json" | "tsv"
            | "npy" | "html" | "feather" | "arrow" | "zst" | "bz2" | "xz" | "safetensors" => {
                let hint = "end the name in .csv, .csv.gz, .parquet or .jsonl";
                return Err(
                    Error::input("a table cannot be written in this format", hint)
                        .at(path.display()),
                );
            }
            _ => Some(RowFormat::Csv),
        };
        let output = Output::create(path)?;
        let sink = match format {
            Some(format) if is_gzip => Sink::Gzip(
                format,
                Box::new(GzEncoder::new(output, Compression::new(2))),
            ),
            Some(format) => Sink::Lines(format, output),
            None => Sink::Unstarted(output),
        };
        Ok(Self {
            path: path.to_owned(),
            sink: Some(sink),
            shape: None,
            chunks: Vec::new(),
        })
    }

    /// Adds rows. Every chunk must have the columns of the first.
    pub fn write(&mut self, table: &Table) -> Result<()> {
        self.write_chunk(None, table)
    }

    /// Adds rows of one meter of a fleet, under a leading `meter_id` column.
    pub fn write_meter(&mut self, meter: &str, table: &Table) -> Result<()> {
        self.write_chunk(Some(meter), table)
    }

    /// Completes the file and renames it to the destination path.
    pub fn finish(mut self) -> Result<()> {
        let mut attempt = || {
            if self.shape.is_none() {
                self.start(false, Vec::new())?;
            }
            match self.sink.take() {
                Some(Sink::Lines(_, output)) => output.commit(),
                Some(Sink::Gzip(_, encoder)) => encoder.finish()?.commit(),
                Some(Sink::Parquet(writer)) => writer.finish()?.commit(),
                Some(Sink::Unstarted(_)) | None => Err(io::Error::other("an earlier write failed")),
            }
        };
        attempt().map_err(|cause| Error::writing(self.path.display(), cause))
    }

    fn write_chunk(&mut self, meter: Option<&str>, table: &Table) -> Result<()> {
        let shape = (meter.is_some(), table.names().cloned().collect::<Vec<_>>());
        if self.shape.as_ref().is_some_and(|first| *first != shape) {
            let cause = "these rows have other columns than the rows before them";
            return Err(
                Error::input(cause, "write them to a separate file").at(self.path.display())
            );
        }
        let started = if self.shape.is_none() {
            self.start(shape.0, shape.1.clone())
        } else {
            Ok(())
        };
        started
            .and_then(|()| self.write_rows(meter, &shape.1, table))
            .map_err(|cause| {
                self.sink = None;
                Error::writing(self.path.display(), cause)
            })
    }

    fn start(&mut self, has_meter: bool, names: Vec<Name>) -> io::Result<()> {
        self.sink = match self.sink.take() {
            Some(Sink::Unstarted(output)) => Some(Sink::Parquet(Box::new(ParquetWriter::new(
                output, has_meter, &names,
            )?))),
            other => other,
        };
        if let Some((format, output)) = self.sink.as_mut().and_then(Sink::lines) {
            output.write_all(lines::format_header(format, has_meter, &names).as_bytes())?;
        }
        self.shape = Some((has_meter, names));
        Ok(())
    }

    fn write_rows(&mut self, meter: Option<&str>, names: &[Name], table: &Table) -> io::Result<()> {
        if let Some(Sink::Parquet(writer)) = &mut self.sink {
            return writer.write(meter, table);
        }
        let (format, output) = self
            .sink
            .as_mut()
            .and_then(Sink::lines)
            .ok_or_else(|| io::Error::other("an earlier write failed"))?;
        let formatter = RowFormatter::new(format, meter, names);
        let rows_per_task = CELLS_PER_TASK / (names.len() + 1) + 1;
        self.chunks
            .resize(4 * rayon::current_num_threads(), Vec::new());
        for start in (0..table.len()).step_by(rows_per_task * self.chunks.len()) {
            let needed = (table.len() - start)
                .div_ceil(rows_per_task)
                .min(self.chunks.len());
            self.chunks[..needed]
                .par_iter_mut()
                .enumerate()
                .for_each(|(index, chunk)| {
                    let mut formatter = formatter.clone();
                    let mut text = std::mem::take(chunk);
                    let first = start + index * rows_per_task;
                    text.clear();
                    for row in first..table.len().min(first + rows_per_task) {
                        let values = table.columns().iter().map(|column| column.values[row]);
                        formatter.append_row(table.times()[row], values, &mut text);
                    }
                    *chunk = text;
                });
            self.chunks[..needed]
                .iter()
                .try_for_each(|chunk| output.write_all(chunk))?;
        }
        Ok(())
    }
}

impl Sink {
    fn lines(&mut self) -> Option<(RowFormat, &mut dyn Write)> {
        match self {
            Self::Lines(format, output) => Some((*format, output)),
            Self::Gzip(format, encoder) => Some((*format, encoder)),
            Self::Unstarted(_) | Self::Parquet(_) => None,
        }
    }
}

/// Writes a whole table, as [`TableWriter`] does.
pub fn write(path: impl AsRef<Path>, table: &Table) -> Result<()> {
    let mut writer = TableWriter::create(path)?;
    writer.write(table)?;
    writer.finish()
}
