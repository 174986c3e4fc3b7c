//! Parses blocks of lines in parallel.

use std::io::Read;

use memchr::memchr_iter;
use wattsplit_signal::{Error, Result};

use super::cells::Dialect;
use super::fast_timestamp::FastTimestampParser;
use super::format_excerpt;
use super::number::{NumberError, is_null, parse_leading_number, parse_reading};
use super::pipeline::{ChunkEnd, TextChunk, TextChunks};
use super::truncation::{ends_inside_number, find_last_line};
use crate::Decimal;
use crate::parse::RowIngestor;
use crate::parse::batch::Batch;
use crate::parse::block::{Block, SelectedColumn};
use crate::timezone::{ResolvedTime, TimeResolver};

/// The role of a column.
#[derive(Clone)]
pub enum ColumnRole {
    Skipped,
    Number(SelectedColumn),
    /// The time, or the date if another column has the time of day.
    Time,
    Clock,
    /// The meter id (0), the series name (1) or the unit (2).
    Key(usize),
}

/// Reads the lines of one table.
#[derive(Clone)]
pub struct LineParser {
    pub dialect: Dialect,
    pub roles: Vec<ColumnRole>,
    pub decimal: Option<Decimal>,
    pub resolver: TimeResolver,
    /// The time column's label, which identifies a repeated header.
    pub time_label: String,
    /// Whether text in a numeric column is a valid state, and is read as unmeasured.
    pub has_states: bool,
    /// Whether a row may have more cells than the header.
    pub allows_extra_cells: bool,
    /// Whether a row may omit trailing empty cells although the adjacent rows do not.
    pub allows_short_rows: bool,
    /// Whether the file's writer terminates every line, so that a last line without a newline is
    /// truncated.
    pub ends_every_line: bool,
    pub fast_timestamp: FastTimestampParser,
}

/// The non-numeric cells of one line.
#[derive(Default)]
pub struct Line<'a> {
    fast_timestamp: Option<i64>,
    time: &'a [u8],
    clock: Option<&'a [u8]>,
    pub keys: [&'a [u8]; 3],
    /// The first error, excluding errors in the timestamp.
    pub error: Option<Box<Error>>,
    /// The buffer index, cause and error of each cell that is not a number.
    bad_cells: Vec<(usize, NumberError, Error)>,
    /// Whether the line has more non-empty cells than the header, which invalidates all values.
    pub has_extra_cells: bool,
    pub cells: usize,
    pub next: usize,
}

impl LineParser {
    /// Parses the line at offset `start` of `text`, which ends with a newline, and writes the
    /// numbers to `row`.
    #[inline]
    pub fn parse_line<'a>(&mut self, text: &'a [u8], start: usize, row: &mut [f32]) -> Line<'a> {
        let Dialect { separator } = self.dialect;
        let mark = if self.decimal == Some(Decimal::Comma) && separator != b',' {
            b','
        } else {
            b'.'
        };
        let allows_fast_path = mark == b',' || self.decimal != Some(Decimal::Comma);
        // Returns the offset of the separator or newline if a cell ends at `offset`.
        let end_at = |offset: usize| match text.get(offset) {
            Some(&byte) if byte == separator || byte == b'\n' => Some(offset),
            Some(b'\r') if text.get(offset + 1) == Some(&b'\n') => Some(offset + 1),
            _ => None,
        };
        let mut line = Line::default();
        let mut offset = start;
        for role in &self.roles {
            let fast_end =
                match role {
                    ColumnRole::Number(selected) if allows_fast_path => {
                        parse_leading_number(&text[offset..], mark).and_then(|(value, length)| {
                            selected.set(row, value);
                            // With a space as the separator, an empty cell is padding.
                            let is_padding = length == 0 && separator == b' ';
                            end_at(offset + length).filter(|_| {
                                !is_padding
                                    && (length <= 15
                                        || mark == b'.'
                                        || !text[offset..offset + length].contains(&b'.'))
                            })
                        })
                    }
                    ColumnRole::Time => self.fast_timestamp.parse_prefix(&text[offset..]).and_then(
                        |(time, length)| {
                            let end = end_at(offset + length)?;
                            line.fast_timestamp = Some(time);
                            line.time = &text[offset..offset + length];
                            Some(end)
                        },
                    ),
                    _ => None,
                };
            let end = fast_end
                .unwrap_or_else(|| self.parse_cell_slow(role, text, offset, row, &mut line));
            line.cells += 1;
            offset = end + 1;
            if text.get(end) != Some(&separator) {
                if line.cells < self.roles.len() {
                    self.clear_missing_cells(line.cells, row);
                }
                line.next = offset;
                return line;
            }
        }
        line.next = self.dialect.split_line(text, offset, |cell| {
            if !cell.is_empty() && !self.allows_extra_cells {
                line.has_extra_cells = true;
                line.error = Some(Box::new(Error::input(
                    format!(
                        "the row has more cells than the header's {}",
                        self.roles.len()
                    ),
                    "name every column, and put quotes around a number with a decimal comma",
                )));
            }
        });
        line
    }

    #[cold]
    fn clear_missing_cells(&self, from: usize, row: &mut [f32]) {
        for role in &self.roles[from..] {
            if let ColumnRole::Number(selected) = role {
                selected.set(row, f64::NAN);
            }
        }
    }

    #[inline(never)]
    fn parse_cell_slow<'a>(
        &self,
        role: &ColumnRole,
        text: &'a [u8],
        offset: usize,
        row: &mut [f32],
        line: &mut Line<'a>,
    ) -> usize {
        let (cell, end) = self.dialect.cell(text, offset);
        match role {
            ColumnRole::Skipped => {}
            ColumnRole::Time => line.time = cell,
            ColumnRole::Clock => line.clock = Some(cell),
            ColumnRole::Key(index) => line.keys[*index] = cell,
            ColumnRole::Number(selected) => {
                let value = parse_reading(cell, self.decimal).unwrap_or_else(|cause| {
                    if !self.has_states {
                        let error = cause.error(cell, &selected.label);
                        line.error.get_or_insert_with(|| Box::new(error.clone()));
                        line.bad_cells.push((selected.buffer_index, cause, error));
                    }
                    f64::NAN
                });
                selected.set(row, value);
                if value.is_nan() && !is_null(cell) {
                    selected.set_unavailable(row);
                }
            }
        }
        end
    }

    /// Returns the time of `line`, or `None` for an empty line, a comment or a repeated header.
    #[inline]
    pub fn resolve_time(&mut self, line: &Line, text: &[u8]) -> Result<Option<ResolvedTime>> {
        match (line.fast_timestamp, line.clock) {
            (Some(time), None) => Ok(Some(ResolvedTime::exact(time))),
            _ => self.resolve_time_slow(line, text),
        }
    }

    fn resolve_time_slow(&mut self, line: &Line, text: &[u8]) -> Result<Option<ResolvedTime>> {
        let is_filler = |byte: &u8| {
            byte.is_ascii_whitespace() || [self.dialect.separator, b'"', b'-', 0x1a].contains(byte)
        };
        let is_blank = || text.iter().all(is_filler);
        if text.starts_with(b"#") || (line.time.len() <= 1 && is_blank()) {
            return Ok(None);
        }
        self.resolver
            .resolve_cells(line.time, line.clock)
            .map(Some)
            .or_else(|error| {
                let cell = String::from_utf8_lossy(line.time);
                let is_header = !cell.is_empty()
                    && cell
                        .trim_start_matches('\u{feff}')
                        .eq_ignore_ascii_case(&self.time_label);
                if is_header { Ok(None) } else { Err(error) }
            })
    }

    /// Whether the last line of `text`, which had no newline in the file, ends inside a cell.
    fn has_truncated_cell(&self, text: &[u8]) -> bool {
        self.ends_every_line || ends_inside_number(text, self.dialect)
    }

    /// Returns the error of a row that has fewer cells than the header and than both adjacent rows.
    /// `previous_count` is 0 for the first row of a block, and `rest` starts at the next row.
    pub fn check_short_row(
        &self,
        cell_count: usize,
        previous_count: usize,
        rest: &[u8],
    ) -> Option<Error> {
        if self.allows_short_rows || cell_count >= self.roles.len() {
            return None;
        }
        let next_count = self
            .dialect
            .lines(rest)
            .map(|(_, cells)| cells.len())
            .find(|count| *count > 1);
        let neighbour_counts = [Some(previous_count).filter(|count| *count > 1), next_count];
        (cell_count < neighbour_counts.into_iter().flatten().min()?).then(|| {
            Error::input(
                format!(
                    "the row has {cell_count} of the header's {} cells",
                    self.roles.len()
                ),
                "give every row a cell for each column",
            )
        })
    }

    fn parse_block(
        &mut self,
        chunk: &TextChunk,
        buffer_count: usize,
        warnings: &mut Vec<String>,
    ) -> Result<Block> {
        let TextChunk {
            ref text,
            mut lines,
            lines_before,
            mut ending,
        } = *chunk;
        let mut text = &text[..];
        if ending == ChunkEnd::Unterminated && lines > 0 && self.has_truncated_cell(text) {
            warnings.push(format!(
                "line {} is cut off, and was left out",
                lines_before + lines
            ));
            text = &text[..find_last_line(text)];
            lines -= 1;
            ending = ChunkEnd::Terminated;
        }
        let has_keys = self
            .roles
            .iter()
            .any(|role| matches!(role, ColumnRole::Key(_)));
        if let Some(batch) = self.parse_block_fast(text, lines) {
            return Ok(Block::new(batch));
        }
        let mut block = Block::new(Batch::new(
            buffer_count,
            lines.min(text.len() / (buffer_count / 2 + 1)),
        ));
        let mut counted = (0, lines_before + 1);
        let mut format_location = |start: usize| {
            counted = (
                start,
                counted.1 + memchr_iter(b'\n', &text[counted.0..start]).count(),
            );
            format!("line {}", counted.1)
        };
        let dialect = self.dialect;
        let is_first_unread = matches!(self.roles[0], ColumnRole::Skipped);
        let is_total =
            |start| is_first_unread && dialect.cell(text, start).0.eq_ignore_ascii_case(b"total");
        let mut row = vec![f32::NAN; buffer_count];
        let mut next = 0;
        let mut cells_before = 0;
        while next < text.len() {
            let start = next;
            let line = self.parse_line(text, next, &mut row);
            next = line.next.min(text.len());
            let time = self.resolve_time(&line, &text[start..next]);
            let is_cut_off = ending == ChunkEnd::Unterminated
                && next == text.len()
                && cells_before > 0
                && (line.cells < cells_before || (time.is_err() && line.cells < self.roles.len()));
            let previous_count = std::mem::replace(&mut cells_before, line.cells);
            let time = match time {
                Ok(None) => continue,
                _ if is_cut_off => {
                    warnings.push(format!(
                        "{} is cut off, and was left out",
                        format_location(start)
                    ));
                    continue;
                }
                // The sum of a column of Unix times also parses as a time.
                _ if ending != ChunkEnd::NotLast
                    && next == text.len()
                    && is_total(start)
                    && !is_total(0) =>
                {
                    warnings.push(format_footer_warning(
                        &format_location(start),
                        text[start..next].trim_ascii(),
                    ));
                    continue;
                }
                Ok(Some(time)) => Ok(time),
                Err(_)
                    if ending != ChunkEnd::NotLast
                        && is_footer(&line, &text[start..], start + lines_before > 0) =>
                {
                    warnings.push(format_footer_warning(
                        &format_location(start),
                        text[start..next].trim_ascii(),
                    ));
                    continue;
                }
                Err(error) => Err(error),
            };
            if let Some(error) = self.check_short_row(line.cells, previous_count, &text[next..]) {
                // The meter id may be truncated too.
                block.record_malformed_row(b"", || error.at(format_location(start)));
                continue;
            }
            let row_error = match &time {
                Err(error) => self
                    .resolver
                    .is_malformed(line.time, line.clock)
                    .then_some(error),
                Ok(_) => line.error.as_deref().filter(|_| line.has_extra_cells),
            };
            if let Some(error) = row_error {
                block.record_malformed_row(line.keys[0], || {
                    error.clone().at(format_location(start))
                });
                continue;
            }
            let ambiguous_cell = line
                .bad_cells
                .iter()
                .find(|(_, cause, _)| *cause != NumberError::Text);
            let time = time
                .and_then(|time| ambiguous_cell.map_or(Ok(time), |(.., error)| Err(error.clone())));
            let key = has_keys
                .then(|| block.intern_key(line.keys))
                .transpose()
                .map_err(|error| error.at(format_location(start)))?;
            match (time, key) {
                (Err(error), None) => return Err(error.at(format_location(start))),
                (Err(error), Some(key)) => {
                    block
                        .errors
                        .entry(key)
                        .or_insert_with(|| error.at(format_location(start)));
                }
                (Ok(time), _) => {
                    for (buffer_index, _, error) in line.bad_cells {
                        block
                            .unreadable_cells
                            .record((key.unwrap_or(0), buffer_index), || {
                                error.at(format_location(start))
                            });
                    }
                    block.push_time(time, key);
                    block
                        .batch
                        .buffers
                        .iter_mut()
                        .zip(&row)
                        .for_each(|(buffer_index, value)| buffer_index.push(*value));
                    // The fast path cannot match if the series alternate line by line.
                    if line.fast_timestamp.is_some() && block.continues_run() {
                        next += self
                            .parse_run_fast(&text[start..next], &text[next..], &mut block.batch)
                            .unwrap_or(0);
                    }
                }
            }
        }
        Ok(block)
    }
}

/// Whether a line without a time is a total or a comment below the table. `rest` starts at that
/// line.
fn is_footer(line: &Line, rest: &[u8], has_lines_above: bool) -> bool {
    let lines = || {
        rest.split(|byte| b"\r\n".contains(byte))
            .map(<[u8]>::trim_ascii)
            .filter(|line| !line.is_empty())
    };
    let starts_with_word = |line: &[u8]| {
        line.iter()
            .find(|byte| byte.is_ascii_alphanumeric())
            .is_none_or(u8::is_ascii_alphabetic)
    };
    let lower = String::from_utf8_lossy(lines().next().unwrap_or_default()).to_lowercase();
    let is_comment = line.cells == 1
        || [
            "total",
            "sum",
            "average",
            "mean",
            "limit exceeded",
            "generated",
            "exported",
            "end of",
            "source",
        ]
        .iter()
        .any(|word| lower.contains(word));
    has_lines_above && is_comment && lines().take(6).count() <= 5 && lines().all(starts_with_word)
}

fn format_footer_warning(location: &str, line: &[u8]) -> String {
    match format_excerpt(line) {
        text if text.contains("Limit exceeded") => {
            format!("the device cut this export short ({text:?}): export the rest as well")
        }
        text => format!("{location} ({text:?}) is no reading, and was left out"),
    }
}

/// Parses all `chunks` into `ingestor`, and returns the warnings.
pub fn parse_all(
    parser: &LineParser,
    chunks: TextChunks<impl Read + Send>,
    ingestor: &mut RowIngestor,
) -> Result<Vec<String>> {
    let buffer_count = ingestor.buffer_count();
    let mut warnings = Vec::new();
    let parse = |chunk: &TextChunk| {
        let mut warnings = Vec::new();
        parser
            .clone()
            .parse_block(chunk, buffer_count, &mut warnings)
            .map(|block| (block, warnings))
    };
    chunks.map_each(parse, |parsed, _| {
        let (block, more) = parsed?;
        warnings.extend(more);
        ingestor.add_block(block)
    })?;
    Ok(warnings)
}
