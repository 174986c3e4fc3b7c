//! Reads tables in text formats.

pub mod cells;
mod fast_path;
mod fast_timestamp;
mod influx;
pub mod json;
pub mod line_parser;
mod line_template;
pub mod number;
mod pipeline;
pub mod sniff;
pub mod timestamp;
mod truncation;
pub mod workbook;

use std::ops::ControlFlow;

use cells::{BlockReader, Dialect};
use line_parser::{ColumnRole, LineParser};
use pipeline::TextChunks;
use timestamp::{DateOrderDetector, ParsedTimestamp, has_year_last};
use wattsplit_signal::{Error, Result};

use crate::describe::{Format, Layout, Shape, TableHead, TimeColumns};
use crate::input::Input;
use crate::parse::block::SelectedColumn;
use crate::parse::{ParsedSources, ReadMode};
use crate::timezone::{TimeResolver, ambiguous_date_error};
use crate::{DateOrder, Mapping};

/// Whether a spreadsheet would evaluate `text`, ignoring leading apostrophes and spaces.
pub fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' '])
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Formats the first 70 bytes of `cell` for a message.
pub fn format_excerpt(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(&cell[..cell.len().min(70)]).replace(char::is_control, " ");
    if cell.len() > 70 { text + "..." } else { text }
}

/// Whether a file was read, or is deferred until another file determines the date order.
pub enum ParseOutcome {
    Read,
    AmbiguousDates(Error),
}

type TextBlocks = BlockReader<Box<dyn std::io::Read + Send>>;

fn read_first_block(input: &Input) -> Result<(TextBlocks, Vec<u8>)> {
    let mut blocks = BlockReader::new(input.open_text()?);
    let mut first = Vec::new();
    let result = blocks.next(&mut first);
    if first.iter().take(4_096).any(|byte| matches!(byte, 0..=8)) {
        return Err(Error::input(
            "it is not text, nor a binary format that wattsplit reads",
            "give CSV, JSON Lines, Parquet, .xlsx, .zip, NILMTK HDF5 or BaseNILM .mat; UTF-16 needs its byte-order mark",
        ));
    }
    result.map(|()| (blocks, first))
}

fn open_chunks(input: &Input) -> Result<TextChunks<impl std::io::Read + Send>> {
    read_first_block(input).map(|(blocks, first)| TextChunks::new(first, 0, blocks))
}

/// Whether a text file has a column `meter_id`.
pub fn has_meter_column(input: &Input, mapping: &Mapping) -> Result<bool> {
    let (_, first) = read_first_block(input)?;
    let labels = match json::is_json(&first) {
        true => json::list_first_keys(&first),
        false => sniff::detect_text_layout(&first, mapping)?.labels,
    };
    Ok(mapping.find_meter_column(&labels).is_some())
}

/// Reads a text file of any kind.
pub fn read(input: &Input, parsed: &mut ParsedSources) -> Result<ParseOutcome> {
    let (blocks, first) = read_first_block(input)?;
    if input.is_recording && blocks.is_unterminated && truncation::find_last_line(&first) == 0 {
        parsed.add_warning(input, "its header is cut off, and it was left out");
        return Ok(ParseOutcome::Read);
    }
    if json::is_json(&first) {
        let (csv, warning) = json::convert_to_csv(input, &first)?;
        let result = read_converted(&csv, None, 1, parsed)?;
        if let (ParseOutcome::Read, Some(warning)) = (&result, warning) {
            parsed.add_warning(input, warning);
        }
        return Ok(result);
    }
    match influx::detect_dialect(&first) {
        Some(dialect) => read_converted(
            &influx::convert_to_csv(input, dialect)?,
            Some("InfluxDB"),
            1,
            parsed,
        ),
        None => TextTable {
            input,
            blocks,
            first,
            product: None,
            lines_added: 0,
            is_converted: false,
        }
        .read(parsed),
    }
}

/// Reads CSV that was converted from another format, with `lines_added` lines before the original
/// first line.
pub fn read_converted(
    input: &Input,
    product: Option<&'static str>,
    lines_added: usize,
    parsed: &mut ParsedSources,
) -> Result<ParseOutcome> {
    let (blocks, first) = read_first_block(input)?;
    TextTable {
        input,
        blocks,
        first,
        product,
        lines_added,
        is_converted: true,
    }
    .read(parsed)
}

/// Reads headerless lines of a Unix time and numbers, separated by spaces.
pub fn read_space_separated(input: &Input, shape: Shape, parsed: &mut ParsedSources) -> Result<()> {
    let (blocks, first) = read_first_block(input)?;
    let mut ingestor = parsed.create_ingestor(shape)?;
    if !ingestor.selected.is_empty() {
        let mut parser = LineParser::new(
            Dialect { separator: b' ' },
            8,
            &ingestor.selected,
            TimeResolver::new(None, None),
        );
        parser.roles.truncate(
            ingestor
                .selected
                .iter()
                .map(|selected| selected.column + 1)
                .max()
                .unwrap_or(1),
        );
        parser.roles[0] = ColumnRole::Time;
        parser.allows_extra_cells = true;
        let warnings =
            line_parser::parse_all(&parser, TextChunks::new(first, 0, blocks), &mut ingestor)?;
        ingestor.finish()?;
        warnings
            .into_iter()
            .for_each(|warning| parsed.add_warning(input, warning));
    }
    Ok(())
}

impl LineParser {
    /// Creates a parser that skips every column except the `selected` ones.
    pub fn new(
        dialect: Dialect,
        column_count: usize,
        selected: &[SelectedColumn],
        resolver: TimeResolver,
    ) -> Self {
        let mut roles = vec![ColumnRole::Skipped; column_count];
        selected
            .iter()
            .for_each(|selected| roles[selected.column] = ColumnRole::Number(selected.clone()));
        let (time_label, fast_timestamp) = Default::default();
        Self {
            dialect,
            roles,
            decimal: None,
            resolver,
            time_label,
            has_states: false,
            allows_extra_cells: false,
            allows_short_rows: true,
            ends_every_line: false,
            fast_timestamp,
        }
    }

    /// Sets the timestamp column, or the date column and the time-of-day column.
    pub fn set_time_columns(&mut self, columns: TimeColumns, labels: &[String]) {
        self.roles[columns.primary] = ColumnRole::Time;
        if let Some(clock) = columns.clock {
            self.roles[clock] = ColumnRole::Clock;
        }
        self.time_label.clone_from(&labels[columns.primary]);
    }
}

/// A text table whose first block has been read.
struct TextTable<'a> {
    input: &'a Input,
    blocks: TextBlocks,
    first: Vec<u8>,
    product: Option<&'static str>,
    lines_added: usize,
    /// Whether the table was converted from another format, in which case rows omit trailing empty
    /// cells.
    is_converted: bool,
}

impl TextTable<'_> {
    fn read(mut self, parsed: &mut ParsedSources) -> Result<ParseOutcome> {
        let input = self.input;
        let mapping = &parsed.options.mapping;
        let sniff::TextLayout {
            dialect,
            labels,
            is_unlabelled,
            start,
            rows,
        } = sniff::detect_text_layout(&self.first, mapping)?;
        let layout = TableHead {
            labels: &labels,
            rows: &rows,
            stem: &input.stem(),
            is_unlabelled,
        }
        .detect_layout(mapping)?;
        let scan_dates = |detector: &mut DateOrderDetector| {
            BlockReader::new(input.open_text()?).for_each(|text| {
                let is_decided = dialect
                    .lines(text)
                    .filter_map(|(_, cells)| layout.parse_timestamp(&cells))
                    .any(|time| detector.observe(time));
                Ok(if is_decided {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            })
        };
        let resolver = match build_resolver(&layout, &rows, parsed, scan_dates)? {
            Ok(resolver) => resolver,
            Err(ambiguous) => return Ok(ParseOutcome::AmbiguousDates(ambiguous)),
        };
        let format = self.product.map_or(layout.format, Format::Product);
        let keys = layout.keys();
        let time = layout.time;
        parsed.begin_source(input, format, layout.is_end_aligned);
        let is_draft = parsed.mode == ReadMode::Draft;
        let mut ingestor = parsed.create_ingestor(layout.shape)?;
        let mut parser = LineParser::new(dialect, labels.len(), &ingestor.selected, resolver);
        parser.set_time_columns(time, &labels);
        for (index, column) in keys.into_iter().enumerate() {
            column
                .into_iter()
                .for_each(|column| parser.roles[column] = ColumnRole::Key(index));
        }
        parser.has_states = format == Format::History;
        parser.allows_extra_cells = format == Format::History;
        parser.allows_short_rows = self.is_converted || omits_empty_cells(&rows, labels.len());
        parser.ends_every_line = input.is_recording;
        let lines_before = memchr::memchr_iter(b'\n', &self.first[..start])
            .count()
            .saturating_sub(self.lines_added);
        self.first.drain(..start);
        parser.decimal = match mapping.decimal {
            None if !is_draft => {
                sniff::detect_decimal_mark(&self.first, dialect, &ingestor.selected)?
            }
            None => {
                sniff::detect_decimal_mark(&self.first, dialect, &ingestor.selected).unwrap_or(None)
            }
            given => given,
        };
        let warnings = line_parser::parse_all(
            &parser,
            TextChunks::new(self.first, lines_before, self.blocks),
            &mut ingestor,
        )?;
        ingestor.finish()?;
        warnings
            .into_iter()
            .for_each(|warning| parsed.add_warning(input, warning));
        Ok(ParseOutcome::Read)
    }
}

/// Whether rows with fewer than `column_count` cells are too common among the first `rows` to be
/// corrupt.
fn omits_empty_cells(rows: &[Vec<&[u8]>], column_count: usize) -> bool {
    let short_count = rows.iter().filter(|row| row.len() < column_count).count();
    short_count >= 3 && 10 * short_count > rows.len()
}

impl Layout {
    /// Returns the column indices of the meter id, the series name and the unit.
    pub fn keys(&self) -> [Option<usize>; 3] {
        match &self.shape {
            Shape::Wide(_) => [self.meter, None, None],
            Shape::LongLayout(long) => [self.meter, Some(long.series), long.unit],
        }
    }

    pub fn parse_timestamp(&self, row: &[&[u8]]) -> Option<ParsedTimestamp> {
        ParsedTimestamp::parse_pair(
            row.get(self.time.primary)?,
            self.time.clock.and_then(|clock| row.get(clock).copied()),
        )
    }
}

/// Determines a table's zone and date order. `scan_dates` is called if the order must be detected
/// from all dates. The inner error reports dates that remain ambiguous.
pub fn build_resolver(
    layout: &Layout,
    rows: &[Vec<&[u8]>],
    parsed: &mut ParsedSources,
    scan_dates: impl FnOnce(&mut DateOrderDetector) -> Result<()>,
) -> Result<Result<TimeResolver>> {
    let mut order = parsed.options.mapping.dates;
    let example = rows
        .iter()
        .filter_map(|row| row.get(layout.time.primary))
        .take(8)
        .find(|cell| has_year_last(cell));
    if let Some(example) = example.filter(|_| order.is_none()) {
        let mut detector = DateOrderDetector::default();
        scan_dates(&mut detector)?;
        order = detector.order().or(layout.dates).or(parsed.dates);
        parsed.dates = detector.order().or(parsed.dates);
        if order.is_none() && detector.is_undecided() {
            if parsed.mode != ReadMode::Draft {
                return Ok(Err(ambiguous_date_error(&format_excerpt(example))));
            }
            parsed.guesses.push("dates = \"day-first\"");
            order = Some(DateOrder::DayFirst);
        }
    }
    let is_local = rows.iter().take(8).any(|row| {
        matches!(
            layout
                .parse_timestamp(row)
                .and_then(|time| time.to_civil_time(order)),
            Some((_, None))
        )
    });
    Ok(Ok(TimeResolver::new(
        parsed.resolve_timezone(layout.zone.clone(), is_local),
        order,
    )))
}
