//! Parsing of text files of numbers.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use wattsplit_signal::{Error, Result};

use super::common::create_read_error;

const MAX_LINE_BYTES: u64 = 1 << 20;

/// Reads a text file, skipping lines without an alphanumeric character.
pub struct LineReader {
    input: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    line: String,
    line_number: usize,
}

impl LineReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(create_read_error)?;
        let input = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
        Ok(Self {
            input,
            line: String::new(),
            line_number: 0,
        })
    }

    pub fn next_line(&mut self) -> Result<Option<&str>> {
        loop {
            self.line.clear();
            self.line_number += 1;
            match self
                .input
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_line(&mut self.line)
                .map_err(create_read_error)? as u64
            {
                0 => return Ok(None),
                MAX_LINE_BYTES => {
                    return Err(self.create_line_error(
                        "the line exceeds 1 MiB",
                        "check that this is the right file",
                    ));
                }
                _ if self.line.contains(char::is_alphanumeric) => {
                    return Ok(Some(self.line.trim()));
                }
                _ => {}
            }
        }
    }

    /// Creates an error located at the last line read.
    pub fn create_line_error(&self, cause: impl Display, hint: impl Display) -> Error {
        Error::input(cause, hint).at(format!("line {}", self.line_number))
    }
}

/// Splits `line` into non-empty fields. With a semicolon or tab separator, a comma is a decimal
/// mark.
pub fn split_fields(line: &str) -> impl Iterator<Item = &str> {
    let separator = [';', '\t', ',']
        .into_iter()
        .find(|separator| line.contains(*separator))
        .unwrap_or(' ');
    line.split(separator)
        .map(|field| field.trim_matches([' ', '"']))
        .filter(|field| !field.is_empty())
}

pub fn parse_number(field: &str) -> Option<f64> {
    fast_float2::parse(field)
        .or_else(|_| fast_float2::parse(field.replace(',', ".").replace('−', "-")))
        .ok()
}
