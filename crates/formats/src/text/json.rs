//! Converts JSON Lines to CSV.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use indexmap::IndexSet;
use memchr::memchr_iter;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use wattsplit_signal::{Error, Result};

use super::cells::write_line;
use super::pipeline::TextChunk;
use crate::input::Input;
use crate::limits;
use crate::parse::defects::DefectCounts;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Calls `visit` with each key of the object in `line` and the value as CSV text. Allocates only if
/// `line` has escapes or NaN.
pub fn for_each_field(line: &[u8], visit: impl FnMut(&str, &str)) -> serde_json::Result<()> {
    // Python writes a missing value as NaN, which JSON does not have.
    let line = str::from_utf8(line).map_err(serde::de::Error::custom)?;
    let has_nan = line.contains('N') && line.contains("NaN");
    let normalised = has_nan.then(|| line.replace(": NaN", ":null").replace(":NaN", ":null"));
    let mut parser = serde_json::Deserializer::from_str(normalised.as_deref().unwrap_or(line));
    parser.deserialize_map(Fields(visit))?;
    parser.end()
}

struct Fields<F>(F);

impl<'de, F: FnMut(&str, &str)> Visitor<'de> for Fields<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<(), A::Error> {
        while let Some((Text(key), value)) = map.next_entry::<Text<'de>, &'de RawValue>()? {
            match value.get() {
                quoted if quoted.starts_with('"') => {
                    let Text(text) =
                        serde_json::from_str(quoted).map_err(serde::de::Error::custom)?;
                    self.0(&key, &text);
                }
                bare => self.0(&key, bare),
            }
        }
        Ok(())
    }
}

/// Whether a trimmed line is empty, a comment or the fence around a block of Markdown.
fn is_ignored_line(line: &[u8]) -> bool {
    matches!(
        line,
        [] | [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..]
    )
}

fn skip_ignored_lines(text: &[u8]) -> &[u8] {
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    text[lines
        .take_while(|line| is_ignored_line(line.trim_ascii()))
        .map(<[u8]>::len)
        .sum()..]
        .trim_ascii_start()
}

fn first_line(text: &[u8]) -> &[u8] {
    skip_ignored_lines(text)
        .split(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default()
}

pub fn is_json(text: &[u8]) -> bool {
    matches!(
        skip_ignored_lines(text),
        [b'{', ..] | [b'[', b'{' | b'[' | b'\n' | b'\r', ..]
    )
}

pub fn invalid_object_error(cause: serde_json::Error) -> Error {
    let cause = cause.to_string().replace(" line 1 column ", " column ");
    Error::input(
        format!("it is not one JSON object: {cause}"),
        "write JSON Lines: one object a line, in no list",
    )
}

pub fn list_first_keys(text: &[u8]) -> Vec<String> {
    let mut keys = Vec::new();
    // A malformed line is reported when the rows are parsed.
    let _ = for_each_field(first_line(text), |key, _| keys.push(key.to_owned()));
    keys
}

/// Converts objects to cells in the order of `keys`. The keys of a nested object are named
/// `outer.inner`.
#[derive(Default)]
struct CsvConverter {
    keys: IndexSet<String>,
    /// The concatenated values of the current line. `cells` has the range of each column.
    values: Vec<u8>,
    cells: Vec<Range<usize>>,
    /// The column after the previous field's column, which usually matches the next field.
    expected_column: usize,
    malformed_lines: DefectCounts<()>,
}

impl CsvConverter {
    fn add_object(&mut self, prefix: &str, object: &[u8], depth: usize) -> serde_json::Result<()> {
        for_each_field(object, |key, value| {
            let name = if prefix.is_empty() {
                Cow::from(key)
            } else {
                format!("{prefix}{key}").into()
            };
            let is_object = value.starts_with('{') && depth < 4 && name.len() < 200;
            if !(is_object
                && self
                    .add_object(&format!("{name}."), value.as_bytes(), depth + 1)
                    .is_ok())
            {
                self.set_cell(&name, value);
            }
        })
    }

    fn set_cell(&mut self, name: &str, value: &str) {
        let index = match self.keys.get_index(self.expected_column) {
            Some(key) if key == name => self.expected_column,
            _ => self
                .keys
                .get_index_of(name)
                .unwrap_or_else(|| self.keys.insert_full(name.to_owned()).0),
        };
        self.cells.resize(self.cells.len().max(index + 1), 0..0);
        self.cells[index] = self.values.len()..self.values.len() + value.len();
        self.values.extend_from_slice(value.as_bytes());
        self.expected_column = index + 1;
    }

    /// Converts a block that follows `lines_before` lines to CSV.
    fn convert_block(&mut self, lines_before: usize, text: &[u8]) -> Result<Vec<u8>> {
        let mut csv = Vec::with_capacity(text.len() / 2);
        let mut start = 0;
        for (end, number) in memchr_iter(b'\n', text).zip(lines_before + 1..) {
            let line = text[std::mem::replace(&mut start, end + 1)..end].trim_ascii();
            self.values.clear();
            self.cells.clear();
            self.expected_column = 0;
            if !is_ignored_line(line) {
                let key_count = self.keys.len();
                if let Err(cause) = self.add_object("", line, 0) {
                    self.keys.truncate(key_count);
                    self.cells.clear();
                    self.malformed_lines.record((), || {
                        invalid_object_error(cause).at(format!("line {number}"))
                    });
                }
                limits::check_columns(self.keys.len())
                    .map_err(|error| error.at(format!("line {number}")))?;
            }
            write_line(
                self.cells.iter().map(|cell| &self.values[cell.clone()]),
                &mut csv,
            );
            if csv.len() > limits::MAX_CONVERTED_BLOCK_BYTES {
                return Err(limits::sparse_keys_error());
            }
        }
        Ok(csv)
    }
}

/// Converts `input` to CSV, with a column for every key that occurs. `first` is the first block.
/// Malformed lines become empty lines, and are counted in the returned warning.
pub fn convert_to_csv(input: &Input, first: &[u8]) -> Result<(Input, Option<String>)> {
    let mut head = CsvConverter::default();
    if head.add_object("", first_line(first), 0).is_err() {
        head.keys.clear();
    }
    let mut keys = head.keys;
    // A second pass is needed only if a later line has a key that the first line lacks.
    loop {
        let header = keys.clone();
        let mut malformed_lines = DefectCounts::default();
        let mut line_count = 0;
        let convert = |chunk: &TextChunk| {
            let mut columns = CsvConverter {
                keys: header.clone(),
                ..CsvConverter::default()
            };
            columns
                .convert_block(chunk.lines_before, &chunk.text)
                .map(|lines| (lines, columns.keys, columns.malformed_lines))
        };
        let csv = input.with_content(|csv| {
            csv.write_row(&header)?;
            super::open_chunks(input)?.map_each(convert, |converted, chunk| {
                let (lines, seen, mut malformed) = converted?;
                malformed
                    .drain()
                    .for_each(|((), defect)| malformed_lines.merge((), defect));
                line_count += chunk.lines;
                keys.extend(seen);
                limits::check_columns(keys.len())?;
                if keys.len() == header.len() {
                    csv.write_bytes(&lines)
                } else {
                    Ok(())
                }
            })
        })?;
        if keys.len() == header.len() {
            return Ok((csv, malformed_lines.check_rows(line_count)?));
        }
    }
}
