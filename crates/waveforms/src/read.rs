use std::io::Read;
use std::path::{Path, PathBuf};

use wattsplit_signal::{Column, Error, Result, Table, Time, format_time};

use crate::aggregator::{Delivery, RowAggregator};
use crate::formats::{
    AudioReader, PlaidReader, RecordingFormat, find_recordings, mat, parse_start_timestamp, redd,
    resolve_scale,
};
use crate::options::WaveformOptions;
use crate::pipeline::process_samples;
use crate::source::SampleSource;

/// A recording as a table, with the reader's warnings.
#[derive(Clone, Debug)]
pub struct Recording {
    /// One row for each interval that contains mains cycles.
    pub table: Table,
    /// Messages about skipped data, assumptions and suspected wiring errors.
    pub warnings: Vec<String>,
    /// The mains frequency: 50 or 60 Hz.
    pub mains_frequency: f64,
}

/// Reads recordings into one table.
pub fn read(paths: &[PathBuf], options: &WaveformOptions) -> Result<Recording> {
    read_into_table(paths, options, 0)
}

/// Like [`read`], but passes the table to `sink` in chronological chunks. Returns the warnings.
pub fn read_chunks(
    paths: &[PathBuf],
    options: &WaveformOptions,
    sink: &mut dyn FnMut(Table) -> Result<()>,
) -> Result<Vec<String>> {
    read_files(paths, options, 0, sink).map(|(warnings, _)| warnings)
}

/// Reads a WAV or FLAC stream, such as standard input, and passes each row to `sink` as soon as the
/// row is complete. The stream may be shorter than the header declares. Returns the warnings.
pub fn read_stream(
    input: impl Read + Send + Sync,
    options: &WaveformOptions,
    sink: &mut dyn FnMut(Table) -> Result<()>,
) -> Result<Vec<String>> {
    let mut rows = RowAggregator::new(options, Delivery::Immediate, sink)?;
    rows.location = "the stream".to_owned();
    let scale = resolve_scale(None, options)?;
    let result = AudioReader::from_stream(input, options).and_then(|mut audio| {
        process_samples(
            &mut audio,
            options.start.unwrap_or(0),
            scale,
            options,
            &mut rows,
        )
    });
    result.map_err(|error| add_error_context(&mut rows, error))?;
    rows.finish()
}

/// Reads recordings at the period of `labels`, and joins the label columns on the timestamp. A
/// recording without a start timestamp is assumed to start at the first row of `labels`.
pub fn read_labelled(
    paths: &[PathBuf],
    options: &WaveformOptions,
    labels: &Table,
) -> Result<Recording> {
    let period = options.period.unwrap_or(labels.period());
    let labels = labels.clone().resample(period)?;
    let options = WaveformOptions {
        period: Some(period),
        ..options.clone()
    };
    let Recording {
        mut table,
        warnings,
        mains_frequency,
    } = read_into_table(
        paths,
        &options,
        labels.times().first().copied().unwrap_or(0),
    )?;
    let label_rows: Vec<_> = table
        .times()
        .iter()
        .map(|time| labels.times().binary_search(time).ok())
        .collect();
    if label_rows.iter().all(Option::is_none) {
        return Err(Error::input(
            format!(
                "the labels ({}) do not overlap the recording ({})",
                format_time_range(&labels),
                format_time_range(&table)
            ),
            "give the time of the recording's first sample with --start, and check the time zone",
        ));
    }
    for Column { name, values } in labels.columns() {
        if table.column(name).is_none() {
            let matched = label_rows
                .iter()
                .map(|row| row.map_or(f32::NAN, |row| values[row]))
                .collect();
            table.set_column(Column::new(name.clone(), matched))?;
        }
    }
    Ok(Recording {
        table,
        warnings,
        mains_frequency,
    })
}

fn format_time_range(table: &Table) -> String {
    match table.times().first().zip(table.times().last()) {
        Some((first, last)) => format!("{} to {}", format_time(*first), format_time(*last)),
        None => "no rows".to_owned(),
    }
}

fn read_into_table(
    paths: &[PathBuf],
    options: &WaveformOptions,
    default_start: Time,
) -> Result<Recording> {
    let mut combined: Option<Table> = None;
    let (warnings, mains_frequency) =
        read_files(
            paths,
            options,
            default_start,
            &mut |chunk| match &mut combined {
                Some(table) => table.append(&chunk),
                None => {
                    combined = Some(chunk);
                    Ok(())
                }
            },
        )?;
    Ok(Recording {
        table: combined.expect("read_files fails unless there is at least one row"),
        warnings,
        mains_frequency,
    })
}

fn read_files(
    paths: &[PathBuf],
    options: &WaveformOptions,
    default_start: Time,
    sink: &mut dyn FnMut(Table) -> Result<()>,
) -> Result<(Vec<String>, f64)> {
    let mut rows = RowAggregator::new(options, Delivery::Batched, sink)?;
    let mut next_start = options.start;
    for (path, format) in find_recordings(paths, options.start.is_none())? {
        rows.location = path.display().to_string();
        let result = read_file(
            &path,
            format,
            options,
            &mut next_start,
            default_start,
            &mut rows,
        );
        result.map_err(|error| add_error_context(&mut rows, error))?;
    }
    let mains_frequency = rows.mains_frequency;
    Ok((rows.finish()?, mains_frequency))
}

/// Reads one recording into `rows`.
///
/// `next_start` is the end timestamp of the previous file, or `options.start` for the first file.
/// `default_start` applies if neither `next_start` nor the file name gives a timestamp.
fn read_file(
    path: &Path,
    format: RecordingFormat,
    options: &WaveformOptions,
    next_start: &mut Option<Time>,
    default_start: Time,
    rows: &mut RowAggregator,
) -> Result<()> {
    let scale = resolve_scale((format == RecordingFormat::Audio).then_some(path), options)?;
    let mut source: Box<dyn SampleSource> = match format {
        RecordingFormat::Audio => Box::new(AudioReader::open(path, options)?),
        RecordingFormat::Plaid => {
            if options.sample_rate.is_none() {
                rows.add_warning("assuming PLAID's 30,000 Hz; override with --sample-rate");
            }
            Box::new(PlaidReader::open(path, options)?)
        }
        RecordingFormat::Redd => {
            return redd::read_recording(path, scale.unwrap_or([1.0; 2]), rows);
        }
        RecordingFormat::Mat => {
            return mat::read_recording(path, scale.unwrap_or([1.0; 2]), options, rows);
        }
    };
    let start_from_name = parse_start_timestamp(path).filter(|_| options.start.is_none());
    let start = start_from_name.or(*next_start).unwrap_or_else(|| {
        rows.add_warning(format!(
            "assuming a start time of {}; override with --start",
            format_time(default_start)
        ));
        default_start
    });
    *next_start = Some(process_samples(&mut *source, start, scale, options, rows)?);
    Ok(())
}

/// Adds the current file to `error`, unless the error already has a location.
fn add_error_context(rows: &mut RowAggregator, error: Error) -> Error {
    rows.located_error
        .take()
        .unwrap_or_else(|| error.at(&rows.location))
}
