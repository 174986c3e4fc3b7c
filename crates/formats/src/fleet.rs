//! Reads fleets: many meters, in one table or in one file each.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use wattsplit_signal::{Error, ErrorKind, Period, Result, Table};

use crate::describe::words::{is_meter_id, is_partition_name, to_key};
use crate::estimates::{EXCLUSION_WARNING, partition_estimates};
use crate::input::{Container, Input, expand_paths, filter_by_house, is_pipe};
use crate::merge::{MergePlan, no_rows_error};
use crate::parse::corrupt_file::{CorruptFile, fail_affected_meters};
use crate::parse::{ParsedSources, ReadMode};
use crate::read::{CHUNKED_MEMORY_BYTES, ReadResult, collect_chunks, parse_input, read_inputs};
use crate::text::ParseOutcome;
use crate::{Mapping, ReadOptions, columnar, text};

/// The memory budget for one meter's rows. Every thread may be reading a different meter.
const METER_MEMORY_BYTES: usize = 16 << 20;

type Sink<'a> = &'a mut dyn FnMut(Table) -> Result<()>;
type MeterReader<'a> = dyn FnOnce(Option<Period>, Sink) -> Result<Vec<String>> + Send + 'a;
/// Receives a meter id, and either a chunk of the meter's table or the meter's error.
type FleetSink<'a> = &'a mut dyn FnMut(&str, Result<Table>) -> Result<()>;

/// Whether `paths` hold many meters: in a `meter_id` column, or as a directory with one Parquet
/// file for each meter. Files named by date or as numbered parts belong to one meter.
///
/// Only the start of each file is read. Returns `false` for unreadable input and for pipes.
pub fn is_fleet(paths: &[PathBuf], options: &ReadOptions) -> bool {
    let is_archive = |path: &PathBuf| {
        path.is_file() && Input::from_path(path).detect_container() == Ok(Container::Zip)
    };
    if options.mapping.meter.is_some() || paths.iter().any(|path| is_pipe(path) || is_archive(path))
    {
        return false;
    }
    list_fleet_inputs(paths, options).is_ok_and(|(inputs, _)| {
        has_meter_column(&inputs, options) || files_are_meters(&inputs, &options.mapping)
    })
}

/// Checks the first readable file.
fn has_meter_column(inputs: &[Input], options: &ReadOptions) -> bool {
    let has = |input: &Input| match input.detect_container()? {
        Container::Text => text::has_meter_column(input, &options.mapping),
        Container::Parquet => Ok(options
            .mapping
            .find_meter_column(&columnar::read_labels(input)?)
            .is_some()),
        _ => Ok(false),
    };
    inputs
        .iter()
        .take(16)
        .find_map(|input| has(input).ok())
        .unwrap_or(false)
}

fn files_are_meters(inputs: &[Input], mapping: &Mapping) -> bool {
    let is_parquet = |input: &Input| {
        input.display_path.extension().is_some_and(|extension| {
            ["parquet", "pq"]
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
        })
    };
    inputs
        .iter()
        .all(|input| input.is_discovered && is_parquet(input))
        && inputs.iter().any(|input| {
            get_partition_meter(input, mapping).is_some() || !is_partition_name(&input.stem())
        })
}

/// Returns the ID of an enclosing `meter_id=ID` directory, as Spark, DuckDB and Arrow write them.
fn get_partition_meter(input: &Input, mapping: &Mapping) -> Option<String> {
    let directories = input
        .display_path
        .parent()?
        .iter()
        .rev()
        .filter_map(|directory| directory.to_str()?.split_once('='));
    let meter_key = to_key(mapping.get_meter_label().unwrap_or("meter_id"));
    directories
        .into_iter()
        .find(|(column, _)| to_key(column) == meter_key)
        .map(|(_, meter)| meter.to_owned())
}

/// Groups files by meter id. Files with the same name in different directories belong to one meter,
/// unless only the directories distinguish the files.
fn group_by_meter(inputs: Vec<Input>, mapping: &Mapping) -> IndexMap<String, Vec<Input>> {
    let mut meters = IndexMap::<String, Vec<Input>>::new();
    let have_same_stem =
        inputs.len() > 1 && inputs.iter().all(|input| input.stem() == inputs[0].stem());
    for input in inputs {
        let directory = |up: usize| {
            Some(
                input
                    .display_path
                    .iter()
                    .nth_back(up)?
                    .to_string_lossy()
                    .into_owned(),
            )
        };
        let is_dated =
            || is_partition_name(&[2, 1].map(|up| directory(up).unwrap_or_default()).join("-"));
        let is_nameless = is_partition_name(&input.stem()) || (have_same_stem && !is_dated());
        let meter_id =
            get_partition_meter(&input, mapping).or_else(|| directory(1).filter(|_| is_nameless));
        meters
            .entry(meter_id.unwrap_or_else(|| input.stem()))
            .or_default()
            .push(input);
    }
    meters
}

/// Removes the mapping of `meter_id` if that column is encoded in the directory names of `inputs`.
fn remove_partition_column(inputs: &[Input], mapping: &mut Mapping) {
    if inputs
        .iter()
        .all(|input| get_partition_meter(input, mapping).is_some())
    {
        mapping.columns.retain(|target, _| !is_meter_id(target));
    }
}

/// Returns the files to read as one table. A fleet is an error unless the mapping selects a meter.
pub(crate) fn select_meter_inputs(
    paths: &[PathBuf],
    options: &ReadOptions,
) -> Result<(Vec<Input>, ReadOptions)> {
    let (inputs, estimates) = list_fleet_inputs(paths, options)?;
    let mut options = options.clone();
    if !files_are_meters(&inputs, &options.mapping) || has_meter_column(&inputs, &options) {
        return Ok((
            [
                filter_by_house(inputs, &options.mapping, |input| input)?,
                estimates,
            ]
            .concat(),
            options,
        ));
    }
    let mut meters = group_by_meter(inputs, &options.mapping);
    let selected_id = match options.mapping.meter.take() {
        Some(selected_id) => meters.swap_remove(&selected_id),
        None if meters.len() == 1 => meters.pop().map(|(_, inputs)| inputs),
        None => None,
    };
    let inputs = selected_id.ok_or_else(|| {
        Error::input(
            format!(
                "the directory holds a Parquet file for each of these meters: {}",
                crate::describe::format_list(meters.keys().map(String::as_str))
            ),
            "choose one with --meter, or name the files themselves to read them as one table",
        )
    })?;
    remove_partition_column(&inputs, &mut options.mapping);
    Ok(([inputs, estimates].concat(), options))
}

/// One meter of a fleet. The table is built on demand, on any thread.
pub struct FleetMeter<'a> {
    /// The meter id.
    pub id: String,
    read: Box<MeterReader<'a>>,
}

impl<'a> FleetMeter<'a> {
    /// Creates a meter from a `read` function with the contract of [`FleetMeter::read`].
    pub fn new(
        id: impl Into<String>,
        read: impl FnOnce(Option<Period>, Sink) -> Result<Vec<String>> + Send + 'a,
    ) -> Self {
        Self {
            id: id.into(),
            read: Box::new(read),
        }
    }

    /// Passes the table at `period` to `sink`, in chunks and in time order. Returns the warnings.
    pub fn read(self, period: Option<Period>, sink: Sink) -> Result<Vec<String>> {
        (self.read)(period, sink)
    }

    /// Reads the whole table at `period`.
    pub fn read_whole(self, period: Option<Period>) -> Result<ReadResult> {
        collect_chunks(|sink| self.read(period, sink))
    }
}

/// Returns the meters in `paths`, in order of first occurrence, and the warnings about the files.
///
/// Without a `meter_id` column, each file is a meter. With that column, the rows may be in any
/// order, and this function parses and spools them. An unreadable file fails the meters that may
/// have rows in the file; if there are none, the file is returned as a failed meter.
pub fn open_fleet<'a>(
    paths: &[PathBuf],
    options: &'a ReadOptions,
) -> Result<(Vec<FleetMeter<'a>>, Vec<String>)> {
    let (inputs, estimates) = list_fleet_inputs(paths, options)?;
    let (mut meters, mut warnings) = match has_meter_column(&inputs, options) {
        true => open_row_meters(&inputs, options)?,
        false => (open_file_meters(inputs, options), Vec::new()),
    };
    warnings.extend(
        estimates
            .iter()
            .map(|input| format!("{}: {EXCLUSION_WARNING}", input.location())),
    );
    let selected_id = options.mapping.meter.as_ref();
    meters.retain(|meter| selected_id.is_none_or(|selected_id| *selected_id == meter.id));
    match selected_id {
        _ if !meters.is_empty() => Ok((meters, warnings)),
        Some(selected_id) => Err(unknown_meter_error(selected_id)),
        None => Err(no_rows_error(options).at(paths[0].display())),
    }
}

pub(crate) fn unknown_meter_error(selected_id: &str) -> Error {
    Error::input(
        format!("there is no meter {selected_id:?}"),
        "check --meter against the column meter_id",
    )
}

/// Returns the files to read, and the excluded estimates among `paths`.
///
/// Files named like `house_2` are also meters, unless the mapping selects a house.
fn list_fleet_inputs(paths: &[PathBuf], options: &ReadOptions) -> Result<(Vec<Input>, Vec<Input>)> {
    let (inputs, estimates) =
        partition_estimates(expand_paths(paths, &options.mapping)?, &options.mapping);
    match options.mapping.house {
        Some(_) => Ok((
            filter_by_house(inputs, &options.mapping, |input| input)?,
            estimates,
        )),
        None => Ok((inputs, estimates)),
    }
}

fn open_file_meters(inputs: Vec<Input>, options: &ReadOptions) -> Vec<FleetMeter<'_>> {
    let meter = |(id, inputs): (String, Vec<Input>)| {
        FleetMeter::new(id, move |period, sink| {
            let mut options = ReadOptions {
                period,
                ..options.clone()
            };
            options.mapping.meter = None;
            remove_partition_column(&inputs, &mut options.mapping);
            read_inputs(&inputs, &options, METER_MEMORY_BYTES, sink)
        })
    };
    group_by_meter(inputs, &options.mapping)
        .into_iter()
        .map(meter)
        .collect()
}

fn open_row_meters<'a>(
    inputs: &[Input],
    options: &'a ReadOptions,
) -> Result<(Vec<FleetMeter<'a>>, Vec<String>)> {
    let mut parsed = ParsedSources::new(options, ReadMode::Fleet, CHUNKED_MEMORY_BYTES)?;
    let mut corrupt_files = Vec::new();
    for input in inputs {
        let first_source_index = parsed.sources.len();
        match parse_input(input, &mut parsed) {
            Ok(ParseOutcome::Read) => {}
            Ok(ParseOutcome::AmbiguousDates(error)) => return Err(error.at(input.location())),
            Err(error) if inputs.len() == 1 || error.kind() != ErrorKind::Input => {
                return Err(error);
            }
            Err(error) => {
                let source_indices = first_source_index..parsed.sources.len();
                corrupt_files.push(CorruptFile {
                    input,
                    source_indices,
                    error,
                });
            }
        }
    }
    let as_failed_meter =
        |file: CorruptFile| FleetMeter::new(file.input.stem(), |_, _| Err(file.error));
    let mut meters: Vec<FleetMeter> = fail_affected_meters(&mut parsed, corrupt_files)
        .into_iter()
        .map(as_failed_meter)
        .collect();
    let (parsed_meters, warnings) = build_fleet_meters(parsed)?;
    meters.extend(parsed_meters);
    Ok((meters, warnings))
}

pub(crate) fn build_fleet_meters(
    mut parsed: ParsedSources<'_>,
) -> Result<(Vec<FleetMeter<'_>>, Vec<String>)> {
    if !parsed.meters.is_empty() {
        parsed.check_mapping()?;
    }
    let parsed_meters = std::mem::take(&mut parsed.meters);
    let warnings = std::mem::take(&mut parsed.warnings);
    let parsed = Arc::new(parsed);
    let meters = parsed_meters.into_iter().map(|(id, meter)| {
        let parsed = parsed.clone();
        let is_unnamed = id.is_empty();
        FleetMeter::new(id, move |period, sink| match meter.error {
            Some(error) => Err(error),
            None if is_unnamed => Err(Error::input(
                "some rows have no meter_id",
                "give every row one",
            )),
            None => Ok(MergePlan::new(&parsed, meter.series_groups, period)?
                .run(sink)?
                .0),
        })
    });
    Ok((meters.collect(), warnings))
}

/// Passes the table of each meter of [`open_fleet`] to `sink`, in chunks. Returns the warnings.
///
/// For an unreadable meter, `sink` receives one error and reading continues. An error returned by
/// `sink` stops reading.
pub fn read_fleet_chunks(
    paths: &[PathBuf],
    options: &ReadOptions,
    sink: FleetSink,
) -> Result<Vec<String>> {
    let (meters, file_warnings) = open_fleet(paths, options)?;
    let mut warnings = FleetWarnings::default();
    for meter in meters {
        let id = meter.id.clone();
        let mut sink_failed = false;
        let mut emit_chunk = |chunk| sink(&id, Ok(chunk)).inspect_err(|_| sink_failed = true);
        match meter.read(options.period, &mut emit_chunk) {
            Err(error) if !sink_failed && error.kind() == ErrorKind::Input => {
                sink(&id, Err(error))?
            }
            result => warnings.add(&id, result?),
        }
    }
    Ok([file_warnings, warnings.finish()].concat())
}

/// The warnings of many meters, deduplicated and limited to 20.
#[derive(Default)]
pub struct FleetWarnings {
    /// For each warning, the first meter id and the number of further meters.
    seen: IndexMap<String, (String, usize)>,
    omitted_count: usize,
}

impl FleetWarnings {
    /// Adds the `warnings` of `meter`.
    pub fn add(&mut self, meter: &str, warnings: Vec<String>) {
        for warning in warnings {
            match self.seen.get_index_of(&warning) {
                Some(index) => self.seen[index].1 += 1,
                None if self.seen.len() < 20 => {
                    drop(self.seen.insert(warning, (meter.to_owned(), 0)))
                }
                None => self.omitted_count += 1,
            }
        }
    }

    /// Returns the warnings, each prefixed with the affected meters.
    pub fn finish(self) -> Vec<String> {
        let warnings = self
            .seen
            .into_iter()
            .map(|(warning, (meter, more))| match more {
                0 => format!("meter {meter}: {warning}"),
                _ => format!("meter {meter} and {more} more: {warning}"),
            });
        let rest = (self.omitted_count > 0).then(|| {
            format!(
                "and {} more warnings about single meters",
                self.omitted_count
            )
        });
        warnings.chain(rest).collect()
    }
}
