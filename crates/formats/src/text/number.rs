//! Parses numbers in the formats of different locales and spreadsheets.

use wattsplit_signal::Error;

use super::format_excerpt;
use crate::Decimal;

const UNMEASURED: [&str; 21] = [
    "",
    "nan",
    "-nan",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "null",
    "none",
    "nil",
    "\\n",
    "?",
    "-",
    "--",
    "\u{2013}",
    "\u{2014}",
    "no ct",
    "unavailable",
    "unknown",
    "missing",
];

/// The reason why a cell could not be parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberError {
    Text,
    /// A comma or point could be either a thousands separator or a decimal mark.
    Ambiguous,
    /// The decimal mark differs from that of the rest of the table.
    OtherDecimalMark,
}

impl NumberError {
    pub fn error(self, cell: &[u8], column: &str) -> Error {
        let cell = format_excerpt(cell);
        match self {
            Self::Text => Error::input(
                format!("{cell:?} in column {column:?} is not a number"),
                "correct or empty the cell, or leave the column out with --drop",
            ),
            Self::OtherDecimalMark => Error::input(
                format!("{cell:?} in column {column:?} does not have the table's decimal mark"),
                "use one decimal mark in all cells, and check --decimal",
            ),
            Self::Ambiguous => Error::input(
                format!(
                    "{cell:?} in column {column:?} could have a decimal mark or a thousands mark"
                ),
                "say which mark is the decimal one with --decimal comma or --decimal point",
            ),
        }
    }
}

/// Parses the plain number at the start of `text`, and returns the value and the length. An empty
/// prefix is NaN.
#[inline(always)]
pub fn parse_leading_number(text: &[u8], mark: u8) -> Option<(f64, usize)> {
    const POWERS_OF_TEN: [f64; 16] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
    ];
    let mut mantissa = 0_i64;
    let mut digits_from = |mut offset: usize| {
        while let Some(digit @ 0..10) = text.get(offset).map(|byte| byte.wrapping_sub(b'0')) {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(digit.into());
            offset += 1;
        }
        offset
    };
    let sign = usize::from(text.first() == Some(&b'-'));
    let whole = digits_from(sign);
    if whole == sign {
        return Some((f64::NAN, 0));
    }
    let end = if text.get(whole) == Some(&mark) {
        digits_from(whole + 1)
    } else {
        whole
    };
    if end > 15 {
        // The division below is exact only if the mantissa fits an `f64`.
        return fast_float2::parse_partial(text).ok();
    }
    let value = if end == whole {
        mantissa as f64
    } else {
        mantissa as f64 / POWERS_OF_TEN[end - whole - 1]
    };
    Some((if sign == 1 { -value } else { value }, end))
}

/// Whether `cell` is a marker for a missing value.
pub fn is_unmeasured(cell: &[u8]) -> bool {
    UNMEASURED
        .iter()
        .any(|word| word.as_bytes().eq_ignore_ascii_case(cell.trim_ascii()))
}

/// Whether `cell` is empty or a library's null marker, and so reports no state.
pub fn is_null(cell: &[u8]) -> bool {
    ["", "nan", "na", "<na>", "null", "none", "\\n"]
        .iter()
        .any(|word| word.as_bytes().eq_ignore_ascii_case(cell))
}

/// Parses a whole cell, with NaN for a missing value. If `decimal` is `None`, a single point is a
/// decimal mark.
pub fn parse_number(cell: &[u8], decimal: Option<Decimal>) -> Result<f64, NumberError> {
    let cell = cell.trim_ascii();
    if is_unmeasured(cell) {
        return Ok(f64::NAN);
    }
    let decimal = match decimal.or_else(|| infer_decimal_mark(cell)) {
        Some(decimal) => decimal,
        None if cell.contains(&b',') && parse_number(cell, Some(Decimal::Comma)).is_ok() => {
            return Err(NumberError::Ambiguous);
        }
        None => Decimal::Point,
    };
    let (mark, group) = if decimal == Decimal::Point {
        ('.', ',')
    } else {
        (',', '.')
    };
    let text = str::from_utf8(cell.strip_prefix(b"'").unwrap_or(cell))
        .map_err(|_| NumberError::Text)?
        .trim();
    let mut plain = [0_u8; 80];
    let mut length = 0;
    for (offset, character) in text.char_indices() {
        let byte = match character {
            _ if character == mark => b'.',
            _ if character == group
                || character.is_whitespace()
                || ['\'', '\u{2019}'].contains(&character) =>
            {
                let after = &text.as_bytes()[offset + character.len_utf8()..];
                let is_group = count_leading_digits(after) == 3
                    && !matches!(&plain[..length], b"" | b"0" | b"-0");
                if is_group && !plain[..length].contains(&b'.') {
                    continue;
                }
                return Err(NumberError::Text);
            }
            '\u{2212}' => b'-',
            _ => u8::try_from(character).map_err(|_| NumberError::Text)?,
        };
        *plain.get_mut(length).ok_or(NumberError::Text)? = byte;
        length += 1;
    }
    fast_float2::parse(&plain[..length]).map_err(|_| NumberError::Text)
}

/// Like [`parse_number`], but distinguishes a number with the other decimal mark from text.
pub fn parse_reading(cell: &[u8], decimal: Option<Decimal>) -> Result<f64, NumberError> {
    parse_number(cell, decimal).map_err(|error| match decimal {
        Some(_) if parse_number(cell, None).is_ok() => NumberError::OtherDecimalMark,
        _ => error,
    })
}

/// Returns the decimal mark of `cell`, or `None` if ambiguous.
pub fn infer_decimal_mark(cell: &[u8]) -> Option<Decimal> {
    let is_mark = |byte: &u8| matches!(byte, b'.' | b',');
    let first = cell.iter().position(is_mark)?;
    let last = cell.iter().rposition(is_mark)?;
    let whole = cell[..first].strip_prefix(b"-").unwrap_or(&cell[..first]);
    let could_group = cell.len() - last == 4
        && count_leading_digits(&cell[last + 1..]) == 3
        && (1..=3).contains(&whole.len())
        && whole[0] != b'0';
    let is_decimal = match first == last {
        true if could_group => return None,
        true => true,
        false => cell[first] != cell[last],
    };
    Some(if (cell[last] == b',') == is_decimal {
        Decimal::Comma
    } else {
        Decimal::Point
    })
}

pub fn count_leading_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Converts `value` to `f32`, with NaN for values that are infinite or out of range.
#[inline]
pub fn narrow_to_f32(value: f64) -> f32 {
    let value = value as f32;
    if value.is_finite() { value } else { f32::NAN }
}
