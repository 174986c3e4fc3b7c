//! Reads Parquet files and data frames.

mod cells;
pub mod frame;
mod shared;

use std::collections::HashMap;
use std::ops::ControlFlow;

use cells::{CellType, Cells, NULL, to_float};
use parquet::data_type::ByteArray;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;
use shared::SharedFile;
use wattsplit_signal::{Error, Result};

use crate::describe::{Format, Layout, TableHead, TimeColumns};
use crate::guard::{call_library, corrupt_file_error};
use crate::input::Input;
use crate::parse::ParsedSources;
use crate::parse::batch::{Batch, UNAVAILABLE};
use crate::parse::block::{Block, SelectedColumn};
use crate::parse::store::CHUNK_CELLS;
use crate::text::number::{NumberError, is_null, parse_reading};
use crate::text::timestamp::{DateOrderDetector, ParsedTimestamp, VALID_RANGE, from_unix_integer};
use crate::text::{self, ParseOutcome};
use crate::timezone::{ResolvedTime, TimeResolver};
use crate::{Decimal, limits};

/// The number of rows from which the layout is detected.
const HEAD_ROWS: usize = 64;

/// Receives a row count and the cells by column index, with `None` for unselected columns.
type ChunkVisitor<'a> = &'a mut dyn FnMut(usize, &[Option<Cells>]) -> Result<ControlFlow<()>>;

trait ColumnSource {
    /// Calls `visit` with the `selected` columns, in chunks of at most `row_count` rows.
    fn for_each(&self, selected: &[usize], row_count: usize, visit: ChunkVisitor) -> Result<()>;

    fn read_head(&self, column_count: usize) -> Result<Vec<Vec<Vec<u8>>>> {
        let mut head = Vec::new();
        self.for_each(
            &Vec::from_iter(0..column_count),
            HEAD_ROWS,
            &mut |row_count, cells| {
                head.extend((0..row_count).map(|row| {
                    cells
                        .iter()
                        .flatten()
                        .map(|column| column.text(row).into_owned())
                        .collect()
                }));
                Ok(ControlFlow::Break(()))
            },
        )?;
        Ok(head)
    }
}

struct Parquet {
    file: SerializedFileReader<SharedFile>,
    /// The non-repeated columns, each with its index in the file.
    columns: Vec<(usize, ColumnDescPtr)>,
    labels: Vec<String>,
}

impl Parquet {
    fn open(input: &Input) -> Result<Self> {
        let file = SharedFile::new(input.open()?, input.size());
        let file = call_library(|| SerializedFileReader::new(file))?;
        let all = file.metadata().file_metadata().schema_descr().columns();
        limits::check_columns(all.len())?;
        let columns: Vec<_> = all
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, column)| column.max_rep_level() == 0)
            .collect();
        let labels = columns
            .iter()
            .map(|(_, column)| column.path().parts().join("."))
            .collect();
        Ok(Self {
            file,
            columns,
            labels,
        })
    }
}

impl ColumnSource for Parquet {
    fn for_each(&self, selected: &[usize], row_count: usize, visit: ChunkVisitor) -> Result<()> {
        let mut cells: Vec<Option<Cells>> = self.columns.iter().map(|_| None).collect();
        let mut buffered_count = 0;
        let mut visit_buffered =
            |buffered_count: usize, cells: &[Option<Cells>]| match buffered_count {
                0 => Ok(ControlFlow::Continue(())),
                _ => visit(buffered_count, cells),
            };
        for group in 0..self.file.num_row_groups() {
            let group = call_library(|| self.file.get_row_group(group))?;
            let reader =
                |column: &usize| call_library(|| group.get_column_reader(self.columns[*column].0));
            let mut readers = selected.iter().map(reader).collect::<Result<Vec<_>>>()?;
            let mut remaining_count =
                usize::try_from(group.metadata().num_rows()).map_err(corrupt_file_error)?;
            while remaining_count > 0 {
                let count = remaining_count.min(row_count);
                let mut next = Vec::new();
                let read = |(column, reader): (&usize, &mut _)| {
                    call_library(|| Cells::read(reader, &self.columns[*column].1, count))
                };
                // The previous chunk is visited while the next is decoded.
                let visited = rayon::in_place_scope(|scope| {
                    scope.spawn(|_| {
                        next = selected.par_iter().zip(&mut readers).map(read).collect()
                    });
                    visit_buffered(buffered_count, &cells)
                });
                if visited?.is_break() {
                    return Ok(());
                }
                for (column, read) in selected.iter().zip(next) {
                    cells[*column] = Some(read?);
                }
                buffered_count = count;
                remaining_count -= count;
            }
        }
        visit_buffered(buffered_count, &cells).map(drop)
    }
}

pub fn read_labels(input: &Input) -> Result<Vec<String>> {
    Ok(Parquet::open(input)?.labels)
}

pub fn read(input: &Input, parsed: &mut ParsedSources) -> Result<ParseOutcome> {
    let file = Parquet::open(input)?;
    read_columns(&file.labels, &file, input, parsed)
}

fn read_columns(
    labels: &[String],
    file: &dyn ColumnSource,
    input: &Input,
    parsed: &mut ParsedSources,
) -> Result<ParseOutcome> {
    let head = file.read_head(labels.len())?;
    let mapping = &parsed.options.mapping;
    let rows: Vec<Vec<&[u8]>> = head
        .iter()
        .map(|row| row.iter().map(Vec::as_slice).collect())
        .collect();
    let layout = TableHead {
        labels,
        rows: &rows,
        stem: &input.stem(),
        is_unlabelled: false,
    }
    .detect_layout(mapping)?;
    let times: Vec<usize> = [Some(layout.time.primary), layout.time.clock]
        .into_iter()
        .flatten()
        .collect();
    let scan_dates = |detector: &mut DateOrderDetector| {
        file.for_each(&times, CHUNK_CELLS, &mut |row_count, cells| {
            let text =
                |column: usize, row: usize| cells[column].as_ref().map(|cells| cells.text(row));
            let parse_timestamp = |row| {
                ParsedTimestamp::parse_pair(
                    &text(layout.time.primary, row)?,
                    layout
                        .time
                        .clock
                        .and_then(|clock| text(clock, row))
                        .as_deref(),
                )
            };
            Ok(
                if (0..row_count)
                    .filter_map(parse_timestamp)
                    .any(|time| detector.observe(time))
                {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                },
            )
        })
    };
    let resolver = match text::build_resolver(&layout, &rows, parsed, scan_dates)? {
        Ok(resolver) => resolver,
        Err(ambiguous) => return Ok(ParseOutcome::AmbiguousDates(ambiguous)),
    };
    let keys = layout.keys();
    let Layout {
        format,
        time,
        shape,
        is_end_aligned,
        ..
    } = layout;
    parsed.begin_source(input, format, is_end_aligned);
    let mut ingestor = parsed.create_ingestor(shape)?;
    let mut builder = BlockBuilder {
        time,
        keys,
        selected: ingestor.selected.clone(),
        resolver,
        decimal: mapping.decimal,
        has_states: format == Format::History,
        previous_row_count: 0,
    };
    let mut columns: Vec<usize> = times
        .iter()
        .copied()
        .chain(keys.into_iter().flatten())
        .chain(builder.selected.iter().map(|selected| selected.column))
        .collect();
    columns.sort_unstable();
    columns.dedup();
    file.for_each(
        &columns,
        1 + CHUNK_CELLS / columns.len(),
        &mut |count, cells| {
            ingestor
                .add_block(builder.build_block(count, cells)?)
                .map(ControlFlow::Continue)
        },
    )?;
    ingestor.finish().map(|()| ParseOutcome::Read)
}

/// Converts chunks of columns to blocks.
struct BlockBuilder {
    time: TimeColumns,
    keys: [Option<usize>; 3],
    selected: Vec<SelectedColumn>,
    resolver: TimeResolver,
    decimal: Option<Decimal>,
    has_states: bool,
    previous_row_count: usize,
}

/// By row, the buffer index, cause and error of each cell that is not a number.
type BadCells = HashMap<usize, Vec<(usize, NumberError, Error)>>;

impl BlockBuilder {
    /// Parses a text column into buffers.
    fn parse_texts(
        &self,
        selected: &SelectedColumn,
        texts: &[ByteArray],
        bad_cells: &mut BadCells,
    ) -> Vec<Vec<f32>> {
        let mut buffers = selected.build_buffers(texts.iter().enumerate().map(|(row, text)| {
            parse_reading(text.data(), self.decimal).unwrap_or_else(|cause| {
                if !self.has_states {
                    let error = cause.error(text.data(), &selected.label);
                    bad_cells
                        .entry(row)
                        .or_default()
                        .push((selected.buffer_index, cause, error));
                }
                f64::NAN
            })
        }));
        for (value, text) in buffers[0].iter_mut().zip(texts) {
            if value.is_nan() && !is_null(text.data()) {
                *value = UNAVAILABLE;
            }
        }
        buffers
    }

    fn build_block(&mut self, row_count: usize, cells: &[Option<Cells>]) -> Result<Block> {
        let column = |index: usize| cells[index].as_ref().expect("every column in use is read");
        let mut buffers = Vec::new();
        let mut bad_cells = BadCells::new();
        for selected in &self.selected {
            buffers.extend(match column(selected.column) {
                Cells::Singles(values) => {
                    selected.build_buffers(values.iter().copied().map(f64::from))
                }
                Cells::Floats(values) => selected.build_buffers(values.iter().copied()),
                Cells::Integers(values, _) => {
                    selected.build_buffers(values.iter().copied().map(to_float))
                }
                Cells::Texts(texts) => self.parse_texts(selected, texts, &mut bad_cells),
            });
        }
        let mut block = Block::new(Batch {
            times: Vec::with_capacity(row_count),
            buffers,
        });
        let keys = self.keys.map(|key| key.map(column));
        let time = column(self.time.primary);
        let clock = self.time.clock.map(column);
        let has_keys = keys.iter().any(Option::is_some);
        let mut key = None;
        if let (Cells::Integers(times, CellType::Timestamp(_, true)), None, false) =
            (time, clock, has_keys || !bad_cells.is_empty())
            && times.iter().all(|time| VALID_RANGE.contains(time))
        {
            block.batch.times.clone_from(times);
        }
        let mut dropped_rows = Vec::new();
        let rows_before = self.previous_row_count;
        for row in block.batch.len()..row_count {
            let add_location = |error: Error| error.at(format!("row {}", rows_before + row + 1));
            let mut resolved = self.resolve_time(time, clock, row);
            if let Err(error) = &resolved
                && self.resolver.is_malformed(
                    &time.text(row),
                    clock.map(|clock| clock.text(row)).as_deref(),
                )
            {
                let meter_cell = keys[0].map(|cells| cells.text(row)).unwrap_or_default();
                block.record_malformed_row(&meter_cell, || add_location(error.clone()));
                dropped_rows.push(row);
                key = None;
                continue;
            }
            if has_keys
                && (key.is_none()
                    || !keys
                        .iter()
                        .flatten()
                        .all(|cells| cells.equals_previous_row(row)))
            {
                let texts =
                    keys.map(|cells| cells.map(|cells| cells.text(row)).unwrap_or_default());
                key = Some(block.intern_key([&texts[0], &texts[1], &texts[2]])?);
            }
            if !bad_cells.is_empty() {
                for (buffer_index, cause, error) in bad_cells.remove(&row).unwrap_or_default() {
                    match cause {
                        NumberError::Text => block
                            .unreadable_cells
                            .record((key.unwrap_or(0), buffer_index), || add_location(error)),
                        _ => resolved = Err(error),
                    }
                }
            }
            match (resolved.map_err(add_location), key) {
                (Ok(resolved), _) => block.push_time(resolved, key),
                (Err(error), None) => return Err(error),
                (Err(error), Some(key)) => {
                    block.errors.entry(key).or_insert(error);
                    dropped_rows.push(row);
                }
            }
        }
        block.batch.remove_cells(&dropped_rows);
        self.previous_row_count += row_count;
        Ok(block)
    }

    #[inline]
    fn resolve_time(
        &mut self,
        time: &Cells,
        clock: Option<&Cells>,
        row: usize,
    ) -> Result<ResolvedTime> {
        match (time, clock) {
            (Cells::Integers(values, _), _) if values[row] == NULL => Err(Error::input(
                "it has no time",
                "remove the rows without one",
            )),
            (Cells::Integers(values, CellType::Timestamp(_, is_utc)), None)
                if VALID_RANGE.contains(&values[row]) =>
            {
                match is_utc {
                    true => Ok(ResolvedTime::exact(values[row])),
                    false => self.resolver.resolve_local(values[row]),
                }
            }
            (Cells::Integers(values, CellType::Raw), None)
                if let Some(time) = from_unix_integer(values[row]) =>
            {
                Ok(ResolvedTime::exact(time))
            }
            _ => self.resolver.resolve_cells(
                &time.text(row),
                clock.map(|clock| clock.text(row)).as_deref(),
            ),
        }
    }
}
