//! Splits lines into cells, and a stream into blocks of complete lines.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::ControlFlow;

use memchr::{memchr, memchr_iter, memchr2, memrchr, memrchr_iter};
use wattsplit_signal::{Error, Result};

use crate::limits;

/// The cell separator of a text table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub separator: u8,
}

impl Dialect {
    pub const CSV: Self = Self { separator: b',' };

    /// Returns the unquoted cell at `start`, and the offset of the following separator or newline.
    pub fn cell(self, text: &[u8], start: usize) -> (&[u8], usize) {
        let find_end = |offset: usize| {
            memchr2(self.separator, b'\n', &text[offset..]).map_or(text.len(), |n| offset + n)
        };
        let start = start
            + text[start..]
                .iter()
                .take_while(|byte| **byte == b' ')
                .count();
        if text.get(start) == Some(&b'"') {
            let mut offset = start + 1;
            while let Some(quote) = memchr(b'"', &text[offset..]).map(|distance| offset + distance)
            {
                if text.get(quote + 1) == Some(&b'"') {
                    offset = quote + 2;
                    continue;
                }
                let end = find_end(quote);
                if text[quote + 1..end].trim_ascii().is_empty() {
                    return (&text[start + 1..quote], end);
                }
                break;
            }
        }
        let end = find_end(start);
        (text[start..end].trim_ascii(), end)
    }

    /// Calls `visit` with each cell of the line at `start`, and returns the start of the next line.
    pub fn split_line<'a>(
        self,
        text: &'a [u8],
        mut start: usize,
        mut visit: impl FnMut(&'a [u8]),
    ) -> usize {
        loop {
            let (cell, end) = self.cell(text, start);
            visit(cell);
            if text.get(end) != Some(&self.separator) {
                return text.len().min(end + 1);
            }
            start = end + 1;
        }
    }

    /// Returns the start offset and the cells of each line of `text`.
    pub fn lines(self, text: &[u8]) -> impl Iterator<Item = (usize, Vec<&[u8]>)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let start = next;
            let mut cells = Vec::new();
            (start < text.len()).then(|| {
                next = self.split_line(text, start, |cell| cells.push(cell));
                (start, cells)
            })
        })
    }
}

/// For each byte, whether a CSV reader might treat the byte as the end of a cell.
static NEEDS_QUOTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = matches!(
            byte as u8,
            b',' | b';' | b'|' | b'"' | b'\t' | b'\r' | b'\n'
        );
        byte += 1;
    }
    table
};

/// Appends a line of CSV.
pub fn write_line<T: AsRef<[u8]>>(cells: impl IntoIterator<Item = T>, csv: &mut Vec<u8>) {
    for (index, cell) in cells.into_iter().enumerate() {
        if index > 0 {
            csv.push(b',');
        }
        let cell = cell.as_ref();
        if cell.iter().any(|byte| NEEDS_QUOTES[usize::from(*byte)]) {
            let text = String::from_utf8_lossy(cell)
                .replace('"', "\"\"")
                .replace(['\r', '\n'], " ");
            csv.extend(format!("\"{text}\"").bytes());
        } else {
            csv.extend_from_slice(cell);
        }
    }
    csv.push(b'\n');
}

/// Decodes a text cell, removing CSV escapes and the apostrophe that escapes a spreadsheet formula.
pub fn decode_name(cell: &[u8]) -> Result<Cow<'_, str>> {
    let text = str::from_utf8(cell).map_err(|_| {
        Error::input(
            format!("the name {:?} is not UTF-8", super::format_excerpt(cell)),
            "save the file as UTF-8 or UTF-16",
        )
    })?;
    let unescaped = text
        .strip_prefix('\'')
        .filter(|rest| super::looks_like_formula(rest));
    let text = unescaped.unwrap_or(text).trim();
    Ok(if text.contains("\"\"") {
        text.replace("\"\"", "\"").into()
    } else {
        text.into()
    })
}

/// Splits a stream into blocks that end with a newline.
pub struct BlockReader<R> {
    input: R,
    /// Whether lines end in a lone carriage return, which is replaced by a newline. Detected in the
    /// first block.
    has_cr_line_endings: Option<bool>,
    rest: Vec<u8>,
    /// Whether the input's last line had no newline.
    pub is_unterminated: bool,
}

impl<R: Read> BlockReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            has_cr_line_endings: None,
            rest: Vec::new(),
            is_unterminated: false,
        }
    }

    /// Fills `block`, which is empty at the end of the input. A line longer than the limit is an
    /// error.
    pub fn next(&mut self, block: &mut Vec<u8>) -> Result<()> {
        block.clear();
        block.append(&mut self.rest);
        block.reserve(limits::MAX_LINE_BYTES + 1);
        let count = (&mut self.input)
            .take(limits::MAX_LINE_BYTES as u64)
            .read_to_end(block)
            .map_err(read_error)?;
        let has_cr_line_endings =
            || memchr(b'\n', block).is_none() && memchr(b'\r', block).is_some();
        if *self
            .has_cr_line_endings
            .get_or_insert_with(has_cr_line_endings)
        {
            block
                .iter_mut()
                .filter(|byte| **byte == b'\r')
                .for_each(|byte| *byte = b'\n');
        }
        if memchr(b'\n', block).unwrap_or(block.len()) >= limits::MAX_LINE_BYTES {
            return Err(limits::line_length_error());
        }
        if count < limits::MAX_LINE_BYTES {
            if block.last().is_some_and(|last| *last != b'\n') {
                self.is_unterminated = true;
                block.push(b'\n');
            }
            return Ok(());
        }
        let end = find_last_row_end(block).ok_or_else(limits::line_length_error)?;
        self.rest.extend_from_slice(&block[end..]);
        block.truncate(end);
        Ok(())
    }

    /// Calls `visit` with each block.
    pub fn for_each(
        &mut self,
        mut visit: impl FnMut(&[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut block = Vec::new();
        loop {
            self.next(&mut block)?;
            if block.is_empty() || visit(&block)?.is_break() {
                return Ok(());
            }
        }
    }
}

/// Prefers a newline outside quotes. An unbalanced quote can hide all such newlines.
fn find_last_row_end(block: &[u8]) -> Option<usize> {
    let mut quotes = memchr_iter(b'"', block).count();
    let mut counted = block.len();
    let outside = memrchr_iter(b'\n', block).take(100).find(|offset| {
        quotes -= memchr_iter(b'"', &block[*offset..counted]).count();
        counted = *offset;
        quotes.is_multiple_of(2)
    });
    outside
        .or_else(|| memrchr(b'\n', block))
        .map(|offset| offset + 1)
}

/// Converts `cause` to an input error, unwrapping a contained [`Error`] such as a size limit.
pub fn read_error(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| {
        Error::input(
            format!("cannot read it: {cause}"),
            "check the path, and that the file is complete",
        )
    })
}
