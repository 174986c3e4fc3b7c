//! Reads metadata from the first line of a file.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use jiff::tz::TimeZone;

use crate::describe::parse_label_timezone;
use crate::input::{Container, Input, expand_paths, is_pipe};
use crate::text::{cells, json, sniff};
use crate::{Mapping, columnar, limits};

/// Returns the column labels of a file in a format that `split` writes. The reader reports any
/// error later.
pub(crate) fn read_labels(input: &Input) -> Option<Vec<String>> {
    match input.detect_container().ok()? {
        Container::Parquet => columnar::read_labels(input).ok(),
        Container::Text => {
            let mut line = Vec::new();
            BufReader::new(input.open_text().ok()?.take(limits::MAX_LINE_BYTES as u64))
                .read_until(b'\n', &mut line)
                .ok()?;
            if json::is_json(&line) {
                return Some(json::list_first_keys(&line));
            }
            let (_, header) = sniff::detect_dialect(&line).lines(&line).next()?;
            header
                .into_iter()
                .map(|cell| cells::decode_name(cell).ok().map(String::from))
                .collect()
        }
        _ => None,
    }
}

/// Returns the first time zone other than UTC that a header of the files in `paths` names.
pub fn find_header_timezone(paths: &[PathBuf], mapping: &Mapping) -> Option<TimeZone> {
    const MAX_FILE_COUNT: usize = 16;
    let paths: Vec<PathBuf> = paths
        .iter()
        .filter(|path| !is_pipe(path))
        .cloned()
        .collect();
    let inputs = expand_paths(&paths, mapping).ok()?;
    let labels = inputs
        .iter()
        .take(MAX_FILE_COUNT)
        .filter_map(read_labels)
        .flatten();
    labels
        .filter_map(|label| parse_label_timezone(&label))
        .find(|zone| *zone != TimeZone::UTC)
}
