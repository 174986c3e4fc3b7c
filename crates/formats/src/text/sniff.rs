//! Detects a text table's separator, header and decimal mark from the first lines.

use wattsplit_signal::{Error, Result};

use super::cells::{self, Dialect};
use super::number::{NumberError, infer_decimal_mark, is_unmeasured, parse_number};
use super::timestamp::{DAY, ParsedTimestamp};
use crate::describe::unit::Unit;
use crate::describe::words::{is_time_label, to_key};
use crate::parse::block::SelectedColumn;
use crate::{Decimal, Mapping, limits};

/// Includes title lines.
const MAX_SNIFFED_LINES: usize = 400;

pub struct TextLayout<'a> {
    pub dialect: Dialect,
    pub labels: Vec<String>,
    pub is_unlabelled: bool,
    /// The offset of the first data row.
    pub start: usize,
    pub rows: Vec<Vec<&'a [u8]>>,
}

pub fn empty_input_error() -> Error {
    Error::input(
        "it is empty",
        "give a table with a time column and at least one column of readings",
    )
}

/// Chooses the first separator that occurs outside quotes in most lines with digits. A comma has
/// low priority, because commas can be decimal marks.
pub fn detect_dialect(text: &[u8]) -> Dialect {
    let lines = text
        .split(|byte| *byte == b'\n')
        .take(MAX_SNIFFED_LINES)
        .filter(|line| !line.starts_with(b"#"));
    let (mut rows, words): (Vec<&[u8]>, Vec<&[u8]>) =
        lines.partition(|line| line.iter().any(u8::is_ascii_digit));
    if rows.is_empty() {
        rows = words
            .into_iter()
            .filter(|line| !line.trim_ascii().is_empty())
            .collect();
    }
    // Title lines come first, so the later lines are more representative.
    let rows = &rows[rows.len() / 2..];
    let has = |line: &[u8], separator: u8| {
        line.trim_ascii_end()
            .split(|byte| *byte == b'"')
            .step_by(2)
            .any(|part| part.contains(&separator))
    };
    let is_common = |separator: &u8| {
        rows.iter().filter(|line| has(line, *separator)).count() * 2 >= rows.len().max(1)
    };
    Dialect {
        separator: b"\t;|, ".iter().copied().find(is_common).unwrap_or(b','),
    }
}

fn is_timestamp(cell: &[u8]) -> bool {
    match ParsedTimestamp::parse(cell) {
        Some(ParsedTimestamp::Unix(time)) => time > 3_650 * DAY,
        other => matches!(other, Some(ParsedTimestamp::Dated(..))),
    }
}

/// Finds a line that names a time column. Returns the index of one with a timestamp below it, or
/// else the index of an unconfirmed one.
fn find_named_header(
    lines: &[(usize, Vec<&[u8]>)],
    mapping: &Mapping,
) -> (Option<usize>, Option<usize>) {
    let is_time = |cell: &[u8]| {
        let label = String::from_utf8_lossy(cell);
        is_time_label(&label)
            || mapping
                .time
                .iter()
                .any(|selected| crate::describe::series::matches_label(selected, &label))
    };
    let mut unconfirmed = None;
    for (index, (_, cells)) in lines.iter().enumerate() {
        if cells.iter().filter(|cell| !cell.is_empty()).count() < 2
            || cells.iter().any(|cell| is_timestamp(cell))
        {
            continue;
        }
        for column in (0..cells.len()).filter(|column| is_time(cells[*column])) {
            let mut below = lines[index + 1..]
                .iter()
                .take(2)
                .filter_map(|(_, row)| row.get(column));
            let is_title = lines
                .get(index + 1)
                .is_some_and(|(_, next)| next.iter().any(|cell| is_time(cell)));
            if below.any(|cell| ParsedTimestamp::parse(cell).is_some()) && !is_title {
                return (Some(index), None);
            }
            unconfirmed = unconfirmed.or(Some(index));
        }
    }
    (None, unconfirmed)
}

/// Returns the index of the header line, if any, and the index of the first data line.
fn find_header(lines: &[(usize, Vec<&[u8]>)], mapping: &Mapping) -> (Option<usize>, usize) {
    let (confirmed, unconfirmed) = find_named_header(lines, mapping);
    let is_value = |cell: &&&[u8]| {
        is_timestamp(cell)
            || (!cell.is_empty() && parse_number(cell, None) != Err(NumberError::Text))
    };
    let is_row = |cells: &[&[u8]]| {
        cells.iter().any(|cell| is_timestamp(cell)) && cells.iter().filter(is_value).count() >= 2
    };
    let first_row = lines.iter().position(|(_, cells)| is_row(cells));
    match (
        confirmed.or(unconfirmed.filter(|header| first_row.is_none_or(|row| row > *header))),
        first_row,
    ) {
        (Some(header), _) => (Some(header), header + 1),
        (None, Some(row)) => {
            let width = |line: usize| lines[line].1.iter().filter(|cell| !cell.is_empty()).count();
            // A row with an unreadable value is not a header, and a title fills only the first
            // cell.
            let time = lines[row]
                .1
                .iter()
                .position(|cell| is_timestamp(cell))
                .unwrap_or(0);
            let has_time = |line: &usize| {
                lines[*line]
                    .1
                    .get(time)
                    .is_some_and(|cell| is_timestamp(cell))
            };
            let is_header = |above: &usize| {
                width(*above) + 1 >= width(row)
                    && lines[*above].1[1..].iter().any(|cell| !cell.is_empty())
            };
            let first = (0..row).rev().take_while(has_time).last().unwrap_or(row);
            (first.checked_sub(1).filter(is_header), first)
        }
        (None, None) => (Some(0), 1),
    }
}

/// Detects the layout of `text`, the first block of a file.
pub fn detect_text_layout<'a>(text: &'a [u8], mapping: &Mapping) -> Result<TextLayout<'a>> {
    let dialect = detect_dialect(text);
    let has_content = |(_, cells): &(usize, Vec<&[u8]>)| cells.iter().any(|cell| !cell.is_empty());
    let is_comment = |start: usize, cells: &[&[u8]]| {
        text[start] == b'#'
            && (cells.len() < 2 || !is_time_label(&String::from_utf8_lossy(cells[0])))
    };
    let lines = dialect
        .lines(text)
        .filter(has_content)
        .filter(|(start, cells)| !is_comment(*start, cells));
    let mut lines: Vec<_> = lines.take(MAX_SNIFFED_LINES).collect();
    if lines.is_empty() {
        return Err(empty_input_error());
    }
    limits::check_columns(
        lines
            .iter()
            .map(|(_, cells)| cells.len())
            .max()
            .unwrap_or(0),
    )?;
    let (header, mut first_row) = find_header(&lines, mapping);
    let mut labels: Vec<String> = match header {
        _ if !mapping.header.is_empty() => mapping.header.clone(),
        Some(header) => lines[header]
            .1
            .iter()
            .map(|cell| cells::decode_name(cell).map(String::from))
            .collect::<Result<_>>()?,
        None => {
            let filled = lines[first_row..]
                .iter()
                .map(|(_, row)| row.iter().rposition(|cell| !cell.is_empty()));
            (0..=filled.max().flatten().unwrap_or(0))
                .map(|index| format!("column_{}", index + 1))
                .collect()
        }
    };
    if lines
        .get(first_row)
        .is_some_and(|(_, cells)| add_units(&mut labels, cells))
    {
        first_row += 1;
    }
    let start = lines.get(first_row).map_or(text.len(), |(start, _)| *start);
    let rows = lines.drain(first_row..).map(|(_, cells)| cells).collect();
    Ok(TextLayout {
        dialect,
        labels,
        is_unlabelled: header.is_none() && mapping.header.is_empty(),
        start,
        rows,
    })
}

/// Appends `cells` to `labels` if `cells` is a row of units, and returns whether that was the case.
fn add_units(labels: &mut [String], cells: &[&[u8]]) -> bool {
    let text = |cell: &[u8]| {
        String::from_utf8_lossy(cell)
            .trim_matches(['(', ')', '[', ']'])
            .to_owned()
    };
    let is_units = cells.iter().any(|cell| Unit::find(&text(cell)).is_some())
        && cells
            .iter()
            .all(|cell| ParsedTimestamp::parse(cell).is_none());
    for (label, cell) in labels
        .iter_mut()
        .zip(cells)
        .filter(|(_, cell)| is_units && !is_unmeasured(cell))
    {
        let is_word = text(cell).len() > 1 || label.ends_with([')', ']']);
        if !(is_word && to_key(label).ends_with(&to_key(&text(cell)))) {
            *label = format!("{label} ({})", text(cell));
        }
    }
    is_units
}

/// Returns the decimal mark of the `selected` columns, if `text` determines one.
pub fn detect_decimal_mark(
    text: &[u8],
    dialect: Dialect,
    selected: &[SelectedColumn],
) -> Result<Option<Decimal>> {
    // A cell of a comma-separated file can contain a comma only inside quotes.
    if dialect.separator == b',' && memchr::memchr(b'"', text).is_none() {
        return Ok(None);
    }
    let mut ambiguity = None;
    for (_, cells) in dialect.lines(text) {
        for (cell, column) in selected
            .iter()
            .filter_map(|column| Some((*cells.get(column.column)?, column)))
        {
            match infer_decimal_mark(cell) {
                Some(decimal_mark) if parse_number(cell, Some(decimal_mark)).is_ok() => {
                    return Ok(Some(decimal_mark));
                }
                // In locales that separate cells with semicolons, 1.000 can mean one thousand.
                None if dialect.separator == b';'
                    && cell.contains(&b'.')
                    && parse_number(cell, None).is_ok_and(f64::is_finite) =>
                {
                    ambiguity
                        .get_or_insert_with(|| NumberError::Ambiguous.error(cell, &column.label));
                }
                _ => {}
            }
        }
    }
    ambiguity.map_or(Ok(None), Err)
}
