//! Reads Excel workbooks by converting each sheet to CSV.

use std::io::{self, BufReader};

use calamine::{DataRef, Reader, Xlsx, XlsxError};
use wattsplit_signal::Result;

use super::ParseOutcome;
use super::cells::read_error;
use crate::guard::call_library;
use crate::input::{Input, LimitedReader, check_sizes};
use crate::limits;
use crate::parse::ParsedSources;

/// Excel's row limit.
const MAX_ROWS: u32 = 1 << 20;

/// Reads every sheet that holds a table.
pub fn read(input: &Input, parsed: &mut ParsedSources) -> Result<ParseOutcome> {
    let files_before = parsed.sources.len();
    let mut skipped_sheets = Vec::new();
    for (name, csv) in convert_sheets(input)? {
        let location = format!("sheet {name:?}");
        let source_count = parsed.sources.len();
        match super::read_converted(&csv, None, 0, parsed) {
            Ok(ParseOutcome::Read) => {}
            Err(error) if parsed.sources.len() == source_count => {
                skipped_sheets.push((error.at(&location), location, csv.size()))
            }
            result => return result.map_err(|error| error.at(location)),
        }
    }
    if parsed.sources.len() == files_before {
        return Err(skipped_sheets
            .into_iter()
            .max_by_key(|(.., size)| *size)
            .map_or_else(super::sniff::empty_input_error, |(error, ..)| error));
    }
    for (_, location, _) in skipped_sheets.into_iter().filter(|(.., size)| *size > 1) {
        parsed.add_warning(
            input,
            format!("{location} is no table of readings, and was left out"),
        );
    }
    Ok(ParseOutcome::Read)
}

/// Returns the name and the CSV of each sheet.
fn convert_sheets(input: &Input) -> Result<Vec<(String, Input)>> {
    check_size(input)?;
    let file = BufReader::new(input.open()?);
    let mut workbook = call_library(|| Xlsx::new(file))?;
    let mut sheets = Vec::new();
    for name in workbook.sheet_names() {
        let sheet = &mut workbook;
        let open = |sheet| Xlsx::worksheet_cells_reader(sheet, &name);
        let cells = call_library(|| match open(sheet) {
            Err(XlsxError::NotAWorksheet(_)) => Ok(None),
            cells => cells.map(Some),
        })?;
        let Some(mut cells) = cells else { continue };
        let csv = input.with_content(|csv| {
            let mut line = 0;
            let mut row = Vec::new();
            while let Some(cell) = call_library(|| cells.next_cell())? {
                let (cell_line, column) = cell.get_position();
                let text = format_cell(cell.get_value());
                while line < cell_line.min(MAX_ROWS) {
                    csv.write_row(row.drain(..))?;
                    line += 1;
                }
                if !text.is_empty() {
                    limits::check_columns(column as usize + 1)?;
                    row.resize(row.len().max(column as usize + 1), String::new());
                    row[column as usize] = text;
                }
            }
            csv.write_row(row)
        })?;
        sheets.push((name, csv));
    }
    Ok(sheets)
}

/// The parser keeps the shared strings in memory, so the actual decompressed size is checked first.
fn check_size(input: &Input) -> Result<()> {
    let mut archive = input.open_archive()?;
    let entries = 0..archive.len();
    check_sizes(
        &mut archive,
        entries.clone(),
        limits::get_max_decompressed_bytes(input.size()).min(limits::MAX_IN_MEMORY_BYTES),
    )?;
    for index in entries {
        let entry = archive
            .by_index(index)
            .map_err(|cause| read_error(cause.into()))?;
        let declared = entry.size();
        io::copy(&mut LimitedReader::new(entry, declared), &mut io::sink()).map_err(read_error)?;
    }
    Ok(())
}

fn format_cell(value: &DataRef) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::DateTime(timestamp) if (0.0..3e6).contains(&timestamp.as_f64()) => {
            let (year, month, day, hour, minute, second, milli) = timestamp.to_ymd_hms_milli();
            let clock = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}");
            if timestamp.as_f64() < 1.0 {
                clock
            } else {
                format!("{year:04}-{month:02}-{day:02} {clock}")
            }
        }
        DataRef::DateTime(timestamp) => timestamp.as_f64().to_string(),
        DataRef::Error(_) | DataRef::Empty => String::new(),
    }
}
