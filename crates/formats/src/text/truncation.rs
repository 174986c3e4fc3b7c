//! Distinguishes a truncated last line from one that only lacks a newline.

use super::cells::Dialect;
use super::number::count_leading_digits;

/// The number of earlier lines whose last cells must agree on a format, and the number that are
/// compared.
const MIN_COMPARED_LINES: usize = 20;
const MAX_COMPARED_LINES: usize = 200;

/// Returns the offset of the last line of `text`, which ends with a newline.
pub fn find_last_line(text: &[u8]) -> usize {
    memchr::memrchr(b'\n', &text[..text.len().saturating_sub(1)]).map_or(0, |newline| newline + 1)
}

/// The digit counts of a plain number. A number without a decimal mark has no `fraction`.
struct DigitCounts {
    integer: usize,
    fraction: Option<usize>,
}

fn count_digits(cell: &[u8]) -> Option<DigitCounts> {
    let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
    let integer = count_leading_digits(unsigned);
    match &unsigned[integer..] {
        _ if integer == 0 => None,
        [] => Some(DigitCounts {
            integer,
            fraction: None,
        }),
        [b'.' | b',', fraction @ ..] if count_leading_digits(fraction) == fraction.len() => {
            Some(DigitCounts {
                integer,
                fraction: Some(fraction.len()),
            })
        }
        _ => None,
    }
}

/// Whether the last cell of `text` is a shorter number than the last cell of every earlier line.
pub fn ends_inside_number(text: &[u8], dialect: Dialect) -> bool {
    let lines = text.trim_ascii_end().rsplit(|byte| *byte == b'\n');
    let mut last_cells = lines.filter_map(|line| dialect.lines(line).next()?.1.pop());
    let Some(last_cell) = last_cells.next() else {
        return false;
    };
    let Some(last) = count_digits(last_cell) else {
        return false;
    };
    let earlier: Vec<DigitCounts> = last_cells
        .take(MAX_COMPARED_LINES)
        .filter_map(count_digits)
        .collect();
    if earlier.len() < MIN_COMPARED_LINES {
        return false;
    }
    let has_fixed_precision = earlier
        .iter()
        .all(|counts| counts.fraction == earlier[0].fraction);
    // A zero cannot be the prefix of a longer integer.
    let lacks_integer_digits = last.fraction.is_none()
        && last_cell != b"0"
        && earlier.iter().all(|counts| counts.integer > last.integer);
    lacks_integer_digits
        || (has_fixed_precision && last.fraction < earlier[0].fraction && last_cell != b"0")
}
