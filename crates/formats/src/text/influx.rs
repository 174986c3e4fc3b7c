//! Converts InfluxDB's annotated CSV, in which each table has a separate header.

use std::sync::Mutex;

use indexmap::IndexSet;
use wattsplit_signal::{Error, Result};

use super::cells::{self, Dialect};
use super::pipeline::TextChunk;
use super::sniff;
use crate::describe::unit::Unit;
use crate::input::Input;
use crate::limits;

/// Columns that do not identify a series.
const METADATA_COLUMNS: [&str; 7] = ["", "result", "table", "_start", "_stop", "_time", "_value"];

fn is_header(cells: &[&[u8]]) -> bool {
    ["_time", "_value"].iter().all(|name| {
        cells
            .iter()
            .any(|cell| cell.eq_ignore_ascii_case(name.as_bytes()))
    })
}

/// Returns the dialect of `text`, or `None` if `text` is not an InfluxDB export.
pub fn detect_dialect(text: &[u8]) -> Option<Dialect> {
    let head = &text[..text.len().min(1 << 14)];
    memchr::memmem::find(&head.to_ascii_lowercase(), b"_value")?;
    Some(sniff::detect_dialect(head))
        .filter(|dialect| dialect.lines(head).any(|(_, cells)| is_header(&cells)))
}

/// The `(column, value)` pairs that identify a series: the tags, then the field.
type Tags = Vec<(String, String)>;

/// The time cell and the value cell.
type Reading<'a> = [&'a [u8]; 2];

/// The series and the reading of a line, or `None` for an annotation, a header or an empty line.
type Record<'a> = Option<(&'a Tags, Reading<'a>)>;

/// The header and the default values of the current table.
#[derive(Clone, Default, PartialEq)]
struct Table {
    header: Vec<String>,
    defaults: Vec<Vec<u8>>,
    /// The indices of the tag columns, sorted by name with `_field` last.
    tag_columns: Vec<usize>,
    /// The indices of `_time` and `_value`.
    reading_columns: [Option<usize>; 2],
}

impl Table {
    /// Calls `visit` once for each line of `text`, and applies its headers and annotations to
    /// `self`.
    fn for_each_record(
        &mut self,
        mut text: &[u8],
        dialect: Dialect,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let mut row = Vec::new();
        let mut tags = Tags::new();
        while !text.is_empty() {
            row.clear();
            text = &text[dialect.split_line(text, 0, |cell| row.push(cell))..];
            let record = self.parse_row(&row, &mut tags)?;
            visit(record.map(|cells| (&tags, cells)))?;
        }
        Ok(())
    }

    /// Returns the time and value cells of a data row, and overwrites `tags` with the row's series.
    fn parse_row<'a>(
        &'a mut self,
        row: &[&'a [u8]],
        tags: &mut Tags,
    ) -> Result<Option<Reading<'a>>> {
        if row[0].eq_ignore_ascii_case(b"#default") {
            self.defaults = row.iter().map(|cell| cell.to_vec()).collect();
        } else if is_header(row) {
            limits::check_columns(row.len())?;
            self.set_header(row);
        } else if row.get(1..3) == Some(&[b"error", b"reference"]) {
            return Err(Error::input(
                "InfluxDB ended this export with an error",
                "run the query again",
            ));
        } else if !self.header.is_empty()
            && !row[0].starts_with(b"#")
            && row.iter().any(|cell| !cell.is_empty())
        {
            let table = &*self;
            let get_cell = |column: usize| match row.get(column) {
                Some(cell) if !cell.is_empty() => *cell,
                _ => table.defaults.get(column).map_or(&[][..], Vec::as_slice),
            };
            // The strings of the previous row are reused, to avoid allocating for each row.
            tags.resize_with(table.tag_columns.len(), Default::default);
            for ((name, value), column) in tags.iter_mut().zip(&table.tag_columns) {
                name.clone_from(&table.header[*column]);
                cells::decode_name(get_cell(*column))?
                    .as_ref()
                    .clone_into(value);
            }
            return Ok(Some(
                table
                    .reading_columns
                    .map(|column| column.map_or(&[][..], get_cell)),
            ));
        }
        Ok(None)
    }

    fn set_header(&mut self, row: &[&[u8]]) {
        self.header = row
            .iter()
            .map(|cell| String::from_utf8_lossy(cell).to_lowercase())
            .collect();
        let header = &self.header;
        self.reading_columns =
            ["_time", "_value"].map(|name| header.iter().position(|label| label == name));
        self.tag_columns = (0..header.len())
            .filter(|column| !METADATA_COLUMNS.contains(&header[*column].as_str()))
            .collect();
        self.tag_columns
            .sort_by_key(|column| (header[*column] == "_field", &header[*column]));
    }
}

/// Folds the records of each block with `add`, in parallel, and passes the results to `take` in
/// order.
fn fold_blocks<T: Default + Send>(
    input: &Input,
    dialect: Dialect,
    add: impl Fn(&mut T, Record) -> Result<()> + Sync,
    mut take: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let fold = |mut table: Table, text: &[u8]| {
        let mut folded = T::default();
        table
            .for_each_record(text, dialect, |record| add(&mut folded, record))
            .map(|()| (table, folded))
    };
    let latest = Mutex::new(Table::default());
    let table = || latest.lock().expect("cloning does not panic");
    // Headers are rare, so each block is parsed with the latest known header, and parsed again if
    // that was wrong.
    let fold_speculatively = |chunk: &TextChunk| {
        let assumed = table().clone();
        (fold(assumed.clone(), &chunk.text), assumed)
    };
    super::open_chunks(input)?.map_each(fold_speculatively, |(result, assumed), chunk| {
        let actual = table().clone();
        let (after, folded) = if assumed == actual {
            result
        } else {
            fold(actual, &chunk.text)
        }?;
        *table() = after;
        take(folded)
    })
}

/// Returns the name and the unit of a series. Home Assistant stores the unit as the measurement,
/// and names the field `value`.
fn build_label(tags: &Tags, all: &IndexSet<Tags>) -> [String; 2] {
    let unit_of = |(column, value): &(String, String)| {
        column == "_measurement" && Unit::find(value).is_some() || column.starts_with("unit")
    };
    let is_distinguishing = |tag: &&(String, String)| match (tag.0.as_str(), tag.1.as_str()) {
        ("_field", field) => field != "value",
        ("entity_id", _) => true,
        _ => !unit_of(tag) && !all.iter().all(|other| other.contains(tag)),
    };
    let mut parts: Vec<&str> = tags
        .iter()
        .filter(is_distinguishing)
        .map(|(_, value)| value.as_str())
        .collect();
    if parts.is_empty() {
        parts.extend(
            tags.iter()
                .filter(|tag| !unit_of(tag))
                .map(|(_, value)| value.as_str()),
        );
    }
    [
        parts.join(" "),
        tags.iter()
            .find(|tag| unit_of(tag))
            .map(|(_, unit)| unit.clone())
            .unwrap_or_default(),
    ]
}

/// Converts the export to one long table. Non-numeric series are omitted.
pub fn convert_to_csv(input: &Input, dialect: Dialect) -> Result<Input> {
    // A series is named by the tags that differ between series, which requires two passes.
    let mut all = IndexSet::new();
    let collect_tags = |seen: &mut IndexSet<Tags>, record: Record| {
        if let Some((tags, [_, value])) = record
            && seen.last() != Some(tags)
            && !seen.contains(tags)
            && super::number::parse_number(value, None).is_ok()
        {
            seen.insert(tags.clone());
        }
        limits::check_columns(seen.len())
    };
    fold_blocks(input, dialect, collect_tags, |seen| {
        all.extend(seen);
        limits::check_columns(all.len())
    })?;
    let labels: Vec<_> = all.iter().map(|tags| build_label(tags, &all)).collect();
    let convert = |csv: &mut Vec<u8>, record: Record| {
        match record.and_then(|(tags, cells)| Some((&labels[all.get_index_of(tags)?], cells))) {
            Some(([series, unit], [time, value])) => {
                cells::write_line([series.as_bytes(), unit.as_bytes(), time, value], csv)
            }
            // An empty line preserves the line numbers in later error messages.
            None => csv.push(b'\n'),
        }
        if csv.len() > limits::MAX_CONVERTED_BLOCK_BYTES {
            return Err(Error::input(
                "its tags would make a table over 64 times its size",
                "export shorter tags",
            ));
        }
        Ok(())
    };
    input.with_content(|csv| {
        csv.write_row(["series", "unit", "time", "value"])?;
        fold_blocks(input, dialect, convert, |lines| csv.write_bytes(&lines))
    })
}
