//! Reads rows one at a time from a stream.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use indexmap::IndexSet;
use jiff::tz::TimeZone;
use wattsplit_signal::{Error, Name, Result, Time};

use crate::describe::series::{Series, UnitSource};
use crate::describe::{Format, Shape, TableHead, format_list};
use crate::merge::columns::{self, Formula};
use crate::merge::{SeriesInfo, names};
use crate::parse::Source;
use crate::parse::block::SelectedColumn;
use crate::text::cells::{self, Dialect, read_error};
use crate::text::line_parser::{ColumnRole, LineParser};
use crate::text::number::{NumberError, infer_decimal_mark, parse_number};
use crate::text::{json, sniff};
use crate::timezone::{FoldResolver, ResolvedTime, TimeResolver};
use crate::{Mapping, ReadOptions, RowFormat, TimestampPosition, limits};

const CONVERT_HINT: &str = "pass the data through `wattsplit convert DATA -o -`";

/// One line of a [`RowReader`]'s input.
#[derive(Debug)]
pub struct ParsedRow<'a> {
    /// The timestamp and the values, with NaN for unreadable cells. `None` if the row as a whole is
    /// unreadable.
    pub reading: Option<(Time, &'a [f32])>,
    /// The row's first parse error.
    pub error: Option<Error>,
}

/// Reads CSV with a header, or JSON Lines, a row at a time and without waiting for the next.
pub struct RowReader<R: Read> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    format: RowFormat,
    parser: LineParser,
    folds: FoldResolver,
    /// The label of each input column.
    labels: Vec<String>,
    /// The formula of each requested name, over buffer indices. An absent column has no sums.
    formulas: Vec<Formula>,
    buffers: Vec<f32>,
    values: Vec<f32>,
    line: Vec<u8>,
    line_number: usize,
    previous_cell_count: usize,
    short_row_count: usize,
    is_unread: bool,
}

impl<R: Read> RowReader<R> {
    /// Blocks until the first line arrives, and fails if a `required` column is absent. Times
    /// without an offset are in `zone`.
    pub fn new(input: R, required: &[Name], zone: Option<TimeZone>) -> Result<Self> {
        Self::with_options(
            input,
            required,
            &[],
            &ReadOptions {
                timezone: zone,
                ..Default::default()
            },
        )
    }

    /// Like [`RowReader::new`], with `optional` columns after the `required` ones. An absent
    /// optional column is NaN. Columns are named and summed as in a file. The period and range of
    /// `options` are ignored.
    pub fn with_options(
        input: R,
        required: &[Name],
        optional: &[Name],
        options: &ReadOptions,
    ) -> Result<Self> {
        let Mapping {
            header,
            series,
            timestamp_position,
            house,
            meter,
            kinds,
            ..
        } = &options.mapping;
        let is_reshaped = series.is_some()
            || house.is_some()
            || meter.is_some()
            || *timestamp_position == Some(TimestampPosition::End);
        if is_reshaped || !header.is_empty() || !kinds.is_empty() {
            return Err(Error::input(
                "--header, --series-column, --stamp, --kind, --house and --meter need the whole file",
                CONVERT_HINT,
            ));
        }
        let names = [required, optional].concat();
        let mut reader = Self {
            input: BufReader::with_capacity(
                1 << 16,
                DecodeReaderBytesBuilder::new()
                    .utf8_passthru(true)
                    .strip_bom(true)
                    .build(input),
            ),
            format: RowFormat::Csv,
            parser: LineParser::new(Dialect::CSV, 0, &[], TimeResolver::new(None, None)),
            folds: FoldResolver::default(),
            labels: Vec::new(),
            formulas: Vec::new(),
            buffers: Vec::new(),
            values: vec![f32::NAN; names.len()],
            line: Vec::new(),
            line_number: 0,
            previous_cell_count: 0,
            short_row_count: 0,
            is_unread: false,
        };
        if !reader.next_line()? {
            return Err(sniff::empty_input_error());
        }
        reader
            .read_header(&names, options)
            .map_err(|error| error.at(format!("line {}", reader.line_number)))?;
        if let Some(name) = required.iter().find(|name| !reader.has_column(name)) {
            let cause = format!(
                "the input has no column {name}, only {}",
                format_list(reader.labels.iter().map(String::as_str))
            );
            return Err(Error::input(
                cause,
                format!("add it, name it with --mains, or {CONVERT_HINT}"),
            ));
        }
        Ok(reader)
    }

    fn read_header(&mut self, names: &[Name], options: &ReadOptions) -> Result<()> {
        if self.line.trim_ascii().contains(&b'\r') {
            return Err(Error::input(
                "its lines end in a bare carriage return",
                CONVERT_HINT,
            ));
        }
        let mapping = &options.mapping;
        let dialect = sniff::detect_dialect(&self.line);
        if json::is_json(&self.line) {
            self.format = RowFormat::JsonLines;
            self.is_unread = true;
            json::for_each_field(&self.line, |key, _| self.labels.push(key.to_owned()))
                .map_err(json::invalid_object_error)?;
        } else {
            let header = dialect.lines(&self.line).flat_map(|(_, cells)| cells);
            self.labels = header
                .map(|cell| cells::decode_name(cell).map(String::from))
                .collect::<Result<_>>()?;
        }
        let layout = TableHead {
            labels: &self.labels,
            rows: &[],
            stem: "",
            is_unlabelled: false,
        }
        .detect_layout(mapping)?;
        let series = if let Shape::Wide(all) = layout.shape {
            all
        } else {
            Vec::new()
        };
        let (formulas, columns) = plan_row_columns(series, layout.format, names, options)?;
        self.formulas = formulas;
        self.buffers = vec![f32::NAN; columns.len()];
        let zone = options.resolve_timezone(layout.zone)?;
        let resolver = TimeResolver::new(zone, mapping.dates.or(layout.dates));
        self.parser = LineParser::new(dialect, self.labels.len(), &columns, resolver);
        self.parser.decimal = mapping.decimal;
        self.parser.set_time_columns(layout.time, &self.labels);
        Ok(())
    }

    /// Returns the detected format of the input.
    pub fn format(&self) -> RowFormat {
        self.format
    }

    /// Whether the input has the required or optional column `name`.
    pub fn has_column(&self, name: &Name) -> bool {
        self.formulas
            .iter()
            .any(|formula| formula.name == *name && !formula.sums.is_empty())
    }

    /// Whether a complete row is buffered, so that [`RowReader::next_row`] will not block.
    pub fn has_buffered_row(&self) -> bool {
        self.is_unread || self.input.buffer().trim_ascii_start().contains(&b'\n')
    }

    /// Returns the next row, or `None` at the end. Fails only if the input cannot be read any
    /// further, or if its decimal mark is ambiguous.
    pub fn next_row(&mut self) -> Result<Option<ParsedRow<'_>>> {
        while std::mem::take(&mut self.is_unread) || self.next_line()? {
            if self.format == RowFormat::Csv && self.parser.decimal.is_none() {
                self.learn_decimal_mark()?;
            }
            self.buffers.fill(f32::NAN);
            let mut cell_error = None;
            let time = match self.format {
                RowFormat::Csv => self.parse_csv_row(&mut cell_error),
                RowFormat::JsonLines => self.parse_json_row(&mut cell_error).map(Some),
            };
            let locate = |error: Error| error.at(format!("line {}", self.line_number));
            let time = match time {
                Ok(Some(time)) => time,
                Ok(None) => continue,
                Err(error) => {
                    return Ok(Some(ParsedRow {
                        reading: None,
                        error: Some(locate(error)),
                    }));
                }
            };
            for (value, formula) in self.values.iter_mut().zip(&self.formulas) {
                *value = formula.evaluate_row(&self.buffers);
            }
            let time = self.folds.resolve_time(time, self.values.iter().copied());
            return Ok(Some(ParsedRow {
                reading: Some((time, &self.values)),
                error: cell_error.map(locate),
            }));
        }
        Ok(None)
    }

    /// Reads the next non-empty line into `self.line`. Returns `false` at the end of the input.
    fn next_line(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let count = (&mut self.input)
                .take(limits::MAX_LINE_BYTES as u64)
                .read_until(b'\n', &mut self.line)
                .map_err(read_error)?;
            if count > 0 && self.line.last() != Some(&b'\n') {
                if count == limits::MAX_LINE_BYTES {
                    return Err(
                        limits::line_length_error().at(format!("line {}", self.line_number))
                    );
                }
                self.line.push(b'\n');
            }
            if count == 0 || !self.line.trim_ascii().is_empty() {
                return Ok(count > 0);
            }
        }
    }

    /// Sets the decimal mark from the current line, if a number in that line shows the mark. Fails on
    /// an ambiguous number, since dropping such cells would lose every reading above 1,000.
    fn learn_decimal_mark(&mut self) -> Result<()> {
        let is_comma_separated = self.parser.dialect.separator == b',';
        let comma_indicator = if is_comma_separated { b'"' } else { b',' };
        if !self
            .line
            .iter()
            .any(|byte| [b'.', comma_indicator].contains(byte))
        {
            return Ok(());
        }
        let cells = self
            .parser
            .dialect
            .lines(&self.line)
            .flat_map(|(_, cells)| cells);
        let mut ambiguity = None;
        for (cell, role) in cells.zip(&self.parser.roles) {
            let ColumnRole::Number(column) = role else {
                continue;
            };
            match parse_number(cell, None) {
                Ok(_) => {
                    self.parser.decimal = self
                        .parser
                        .decimal
                        .or(infer_decimal_mark(cell.trim_ascii()))
                }
                Err(cause @ NumberError::Ambiguous) => {
                    ambiguity = Some(cause.error(cell, &column.label))
                }
                Err(_) => {}
            }
        }
        match ambiguity.filter(|_| self.parser.decimal.is_none()) {
            Some(error) => Err(error.at(format!("line {}", self.line_number))),
            None => Ok(()),
        }
    }

    fn parse_csv_row(&mut self, cell_error: &mut Option<Error>) -> Result<Option<ResolvedTime>> {
        let line = self.parser.parse_line(&self.line, 0, &mut self.buffers);
        let time = self.parser.resolve_time(&line, &self.line)?;
        if time.is_none() {
            return Ok(None);
        }
        // A rare row with fewer cells than the previous row may be truncated inside a number.
        // Frequent short rows come from a writer that omits trailing empty cells.
        self.short_row_count += usize::from(line.cells < self.labels.len());
        self.parser.allows_short_rows = self.short_row_count > 1 + self.line_number / 10;
        let previous_count = std::mem::replace(&mut self.previous_cell_count, line.cells);
        if let Some(error) = self.parser.check_short_row(line.cells, previous_count, b"") {
            return Err(error);
        }
        match line.error {
            Some(error) if line.has_extra_cells => return Err(*error),
            error => *cell_error = error.map(|error| *error),
        }
        Ok(time)
    }

    fn parse_json_row(&mut self, cell_error: &mut Option<Error>) -> Result<ResolvedTime> {
        let mut time = None;
        let field = |key: &str, text: &str| match self
            .labels
            .iter()
            .position(|label| label == key)
            .map(|column| &self.parser.roles[column])
        {
            Some(ColumnRole::Time) => {
                time = Some(self.parser.resolver.resolve_cells(text.as_bytes(), None))
            }
            Some(ColumnRole::Number(column)) => {
                match parse_number(text.as_bytes(), Some(crate::Decimal::Point)) {
                    Ok(value) => column.set(&mut self.buffers, value),
                    Err(cause) => *cell_error = Some(cause.error(text.as_bytes(), key)),
                }
            }
            _ => {}
        };
        json::for_each_field(self.line.trim_ascii_end(), field)
            .map_err(json::invalid_object_error)?;
        time.unwrap_or_else(|| Err(Error::input("the row has no time", "give every row one")))
    }
}

/// Returns a formula for each of `names`, and the input column of each buffer that the formulas
/// use.
fn plan_row_columns(
    series: Vec<Series>,
    format: Format,
    names: &[Name],
    options: &ReadOptions,
) -> Result<(Vec<Formula>, Vec<SelectedColumn>)> {
    let options = &ReadOptions {
        inputs_only: names.iter().all(Name::is_input),
        ..options.clone()
    };
    let location = "the header".to_owned();
    let stem = String::new();
    let source = Source {
        location,
        stem,
        format,
        is_end_aligned: false,
        is_long: false,
        end: 0,
        series,
    };
    let mut infos = Vec::new();
    for mut series in source.series.iter().cloned() {
        series.apply_mapping(options, "")?;
        // No row has been read yet, so every column is assumed to have values.
        infos.push(SeriesInfo {
            source: &source,
            series,
            peak: Some(1.0),
            extent: None,
        });
    }
    names::resolve_names(&mut infos, &options.mapping, &mut Vec::new())?;
    let (slots, known) = columns::plan_columns(&infos, options)?;
    let mut formulas = Vec::new();
    let mut buffers = IndexSet::new();
    for name in names {
        let mut sums = known
            .iter()
            .find(|formula| formula.name == *name)
            .map_or(Vec::new(), |formula| formula.sums.clone());
        sums.iter_mut()
            .flatten()
            .for_each(|(slot, _)| *slot = buffers.insert_full(*slot).0);
        formulas.push(Formula {
            name: name.clone(),
            sums,
        });
    }
    let column = |(buffer_index, slot): (usize, usize)| {
        let info = infos.iter().find(|info| info.series.name == slots[slot]);
        let series @ Series { label, .. } = &info.expect("a slot is one of the series").series;
        if !series.is_sample() {
            return Err(Error::input(
                format!("{label:?} is energy, and a stream takes power"),
                CONVERT_HINT,
            ));
        }
        if series.unit_source == UnitSource::Unknown {
            return Err(Error::input(
                format!("{label:?} has no unit"),
                "give it, as in --unit W",
            ));
        }
        Ok(SelectedColumn {
            column: series.column,
            label: label.clone(),
            buffer_index,
            scale: Some(series.unit.scale),
        })
    };
    Ok((
        formulas,
        buffers
            .into_iter()
            .enumerate()
            .map(column)
            .collect::<Result<_>>()?,
    ))
}
