//! Reading files into a table.

use std::path::PathBuf;

use rayon::prelude::*;
use wattsplit_signal::{Column, Result, Table};

use crate::datasets::{channels, matlab, nilmtk};
use crate::estimates::EXCLUSION_WARNING;
use crate::fleet::{select_meter_inputs, unknown_meter_error};
use crate::input::{Container, Input};
use crate::merge::MergePlan;
use crate::parse::{ParsedSources, ReadMode, SeriesGroup};
use crate::text::{self, ParseOutcome, workbook};
use crate::{ReadOptions, columnar};

/// The memory budget for parsed rows in a chunked read. Further rows are spooled to disk.
pub(crate) const CHUNKED_MEMORY_BYTES: usize = 64 << 20;

/// A table and the warnings from reading.
#[derive(Clone, Debug)]
pub struct ReadResult {
    /// The resampled readings.
    pub table: Table,
    /// Dropped data, assumptions and suspicious values.
    pub warnings: Vec<String>,
}

/// Reads files, directories and archives of any supported format into one table. `-` is standard
/// input.
pub fn read(paths: &[PathBuf], options: &ReadOptions) -> Result<ReadResult> {
    let (inputs, options) = select_meter_inputs(paths, options)?;
    collect_chunks(|sink| read_inputs(&inputs, &options, usize::MAX, sink))
}

/// Concatenates the chunks that `read` emits.
pub(crate) fn collect_chunks(
    read: impl FnOnce(&mut dyn FnMut(Table) -> Result<()>) -> Result<Vec<String>>,
) -> Result<ReadResult> {
    let mut chunks = Vec::new();
    let warnings = read(&mut |chunk| {
        chunks.push(chunk);
        Ok(())
    })?;
    let mut chunks = chunks.into_iter().map(Table::into_parts);
    let (period, times, columns) = chunks.next().expect("a reading without rows is an error");
    let mut times = vec![times];
    let mut parts = vec![Vec::new(); columns.len()];
    for (_, later_times, later_columns) in chunks {
        times.push(later_times);
        parts
            .iter_mut()
            .zip(later_columns)
            .for_each(|(parts, column)| parts.push(column.values));
    }
    let join = |(mut column, parts): (Column, Vec<Vec<f32>>)| {
        column
            .values
            .reserve_exact(parts.iter().map(Vec::len).sum());
        parts
            .into_iter()
            .for_each(|part| column.values.extend(part));
        column
    };
    // Concatenating a small table takes less time than waking a thread.
    let min_task_length = if times.len() == 1 { usize::MAX } else { 1 };
    let columns = columns
        .into_par_iter()
        .zip(parts)
        .with_min_len(min_task_length)
        .map(join)
        .collect();
    Ok(ReadResult {
        table: Table::new(period, times.concat(), columns)?,
        warnings,
    })
}

/// Like [`read`], but passes the table to `sink` in chunks, in time order and in bounded memory.
/// Returns the warnings.
///
/// Every error in the files is reported before the first chunk.
pub fn read_chunks(
    paths: &[PathBuf],
    options: &ReadOptions,
    sink: &mut dyn FnMut(Table) -> Result<()>,
) -> Result<Vec<String>> {
    let (inputs, options) = select_meter_inputs(paths, options)?;
    read_inputs(&inputs, &options, CHUNKED_MEMORY_BYTES, sink)
}

pub(crate) fn read_inputs(
    inputs: &[Input],
    options: &ReadOptions,
    budget: usize,
    sink: &mut dyn FnMut(Table) -> Result<()>,
) -> Result<Vec<String>> {
    let mut parsed = parse_inputs(inputs, options, ReadMode::Table, budget)?;
    let series_groups = take_single_meter(&mut parsed)?;
    let (warnings, _) = plan_merge(&parsed, series_groups, inputs)?.run(sink)?;
    Ok([parsed.warnings, warnings].concat())
}

/// Creates the merge plan, and adds the paths of `inputs` to an error that has no location.
pub(crate) fn plan_merge<'a>(
    parsed: &'a ParsedSources,
    series_groups: Vec<SeriesGroup>,
    inputs: &[Input],
) -> Result<MergePlan<'a>> {
    MergePlan::new(parsed, series_groups, parsed.options.period).map_err(|error| match inputs {
        _ if inputs
            .iter()
            .any(|input| error.to_string().starts_with(&input.location())) =>
        {
            error
        }
        [only] => error.at(only.location()),
        _ => error.at(format!(
            "{} and {} more",
            inputs[0].location(),
            inputs.len() - 1
        )),
    })
}

/// Removes and returns the series groups of the only meter, or of the selected meter of a fleet.
pub(crate) fn take_single_meter(parsed: &mut ParsedSources) -> Result<Vec<SeriesGroup>> {
    match &parsed.options.mapping.meter {
        Some(selected_id) if !parsed.meters.contains_key(selected_id) => {
            Err(unknown_meter_error(selected_id))
        }
        _ => Ok(parsed
            .meters
            .drain(..)
            .flat_map(|(_, meter)| meter.series_groups)
            .collect()),
    }
}

pub(crate) fn parse_inputs<'a>(
    inputs: &[Input],
    options: &'a ReadOptions,
    mode: ReadMode,
    budget: usize,
) -> Result<ParsedSources<'a>> {
    let mut parsed = ParsedSources::new(options, mode, budget)?;
    let mut deferred = Vec::new();
    for input in channels::read(inputs, &mut parsed)? {
        if input.is_excluded {
            parsed.add_warning(input, EXCLUSION_WARNING);
        } else if input.is_discovered && input.size() == 0 {
            parsed.add_warning(input, "it is empty, and was left out");
        } else if let ParseOutcome::AmbiguousDates(_) = parse_input(input, &mut parsed)? {
            deferred.push(input);
        }
    }
    // A later file may have determined the date order.
    for input in deferred {
        if let ParseOutcome::AmbiguousDates(error) = parse_input(input, &mut parsed)? {
            return Err(error.at(input.location()));
        }
    }
    parsed.check_mapping().map(|()| parsed)
}

pub(crate) fn parse_input(input: &Input, parsed: &mut ParsedSources) -> Result<ParseOutcome> {
    let result = input
        .detect_container()
        .and_then(|container| match container {
            Container::Text => text::read(input, parsed),
            Container::Parquet => columnar::read(input, parsed),
            Container::Zip => workbook::read(input, parsed),
            Container::Hdf5 => nilmtk::read(input, parsed).map(|()| ParseOutcome::Read),
            Container::Matlab => matlab::read(input, parsed).map(|()| ParseOutcome::Read),
        });
    result.map_err(|error| error.at(input.location()))
}
