//! Reads data frames, whose columns are already in memory.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use parquet::data_type::ByteArray;
use wattsplit_signal::{Error, Result};

use super::cells::{CellType, Cells};
use super::{ChunkVisitor, ColumnSource, read_columns};
use crate::fleet::{FleetMeter, build_fleet_meters};
use crate::input::Input;
use crate::parse::{ParsedSources, ReadMode};
use crate::read::{ReadResult, collect_chunks, plan_merge, take_single_meter};
use crate::text::ParseOutcome;
use crate::{ReadOptions, limits};

/// One column of a data frame. NaN, `i64::MIN` and a code without a text mean "not measured".
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// Numbers in single precision.
    Singles(&'a [f32]),
    /// Numbers in double precision.
    Floats(&'a [f64]),
    /// Whole numbers.
    Integers(&'a [i64]),
    /// Microseconds since the Unix epoch.
    Instants(&'a [i64]),
    /// Microseconds since the Unix epoch on a wall clock, in the time zone of the read options.
    ClockTimes(&'a [i64]),
    /// Dictionary-encoded text: an index for each row, and the dictionary.
    Texts(&'a [i64], &'a [String]),
}

impl Values<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Singles(values) => values.len(),
            Self::Floats(values) => values.len(),
            Self::Integers(values) | Self::Instants(values) | Self::ClockTimes(values) => {
                values.len()
            }
            Self::Texts(codes, _) => codes.len(),
        }
    }

    fn copy_cells(&self, rows: Range<usize>) -> Cells {
        match self {
            Self::Singles(values) => Cells::Singles(values[rows].to_vec()),
            Self::Floats(values) => Cells::Floats(values[rows].to_vec()),
            Self::Integers(values) => Cells::Integers(values[rows].to_vec(), CellType::Raw),
            Self::Instants(times) => {
                Cells::Integers(times[rows].to_vec(), CellType::Timestamp(1_000, true))
            }
            Self::ClockTimes(times) => {
                Cells::Integers(times[rows].to_vec(), CellType::Timestamp(1_000, false))
            }
            Self::Texts(codes, texts) => {
                let text = |code: &i64| texts.get(usize::try_from(*code).ok()?).map(String::as_str);
                Cells::Texts(
                    codes[rows]
                        .iter()
                        .map(|code| ByteArray::from(text(code).unwrap_or("")))
                        .collect(),
                )
            }
        }
    }
}

struct Frame<'a>(&'a [Values<'a>]);

impl ColumnSource for Frame<'_> {
    fn for_each(&self, selected: &[usize], row_count: usize, visit: ChunkVisitor) -> Result<()> {
        let mut cells: Vec<Option<Cells>> = self.0.iter().map(|_| None).collect();
        let length = self.0.first().map_or(0, Values::len);
        for start in (0..length).step_by(row_count) {
            let end = length.min(start + row_count);
            selected
                .iter()
                .for_each(|column| cells[*column] = Some(self.0[*column].copy_cells(start..end)));
            if visit(end - start, &cells)? == ControlFlow::Break(()) {
                break;
            }
        }
        Ok(())
    }
}

/// Reads labelled columns with the same rules as a Parquet file.
pub fn read_frame(
    labels: &[String],
    columns: &[Values],
    options: &ReadOptions,
) -> Result<ReadResult> {
    let mut parsed = parse_frame(labels, columns, options, ReadMode::Table)?;
    parsed.check_mapping()?;
    let series_groups = take_single_meter(&mut parsed)?;
    collect_chunks(|sink| {
        let (warnings, _) = plan_merge(&parsed, series_groups, &[frame_input()])?.run(sink)?;
        Ok([&parsed.warnings[..], &warnings].concat())
    })
}

/// Like [`open_fleet`](crate::open_fleet), for labelled columns that include `meter_id`.
pub fn open_frame_fleet<'a>(
    labels: &[String],
    columns: &[Values],
    options: &'a ReadOptions,
) -> Result<(Vec<FleetMeter<'a>>, Vec<String>)> {
    build_fleet_meters(parse_frame(labels, columns, options, ReadMode::Fleet)?)
}

fn frame_input() -> Input {
    Input::from_path(Path::new("data frame"))
}

fn parse_frame<'a>(
    labels: &[String],
    columns: &[Values],
    options: &'a ReadOptions,
    mode: ReadMode,
) -> Result<ParsedSources<'a>> {
    if labels.len() != columns.len()
        || columns
            .iter()
            .any(|column| column.len() != columns[0].len())
    {
        let error = Error::input(
            "its columns differ in length",
            "give every column one value a row",
        );
        return Err(error.at(frame_input().location()));
    }
    limits::check_columns(columns.len())?;
    let mut parsed = ParsedSources::new(options, mode, usize::MAX)?;
    match read_columns(labels, &Frame(columns), &frame_input(), &mut parsed) {
        Ok(ParseOutcome::Read) => Ok(parsed),
        Ok(ParseOutcome::AmbiguousDates(error)) | Err(error) => {
            Err(error.at(frame_input().location()))
        }
    }
}
