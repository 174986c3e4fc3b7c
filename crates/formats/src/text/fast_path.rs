//! Fast paths for lines that consist of a timestamp and plain numbers.
//!
//! On any other input, the general parser handles the block or the line.

use super::line_parser::{ColumnRole, LineParser};
use super::line_template::LineTemplate;
use super::number::{narrow_to_f32, parse_leading_number};
use crate::Decimal;
use crate::parse::batch::Batch;

const ONES: u64 = u64::MAX / 255;
const HIGH_BITS: u64 = ONES << 7;

/// Returns the index in `word` of the first byte below `-`, such as a separator or a newline, or 8
/// if there is none.
#[inline(always)]
fn find_cell_length(word: u64) -> usize {
    (word.wrapping_sub(ONES * u64::from(b'-')) & !word & HIGH_BITS).trailing_zeros() as usize / 8
}

/// Parses the first `length` bytes of `word`, from 1 to 7. Branch-free, because branches on digits
/// are unpredictable.
#[inline(always)]
fn parse_short_number(word: u64, length: usize) -> Option<f64> {
    const DIVISORS: [f64; 9] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e0];
    let zeros = ONES * u64::from(b'0');
    let is_negative = word as u8 == b'-';
    let digits =
        (word ^ zeros ^ (u64::from(is_negative) * u64::from(b'-' ^ b'0'))) << (64 - 8 * length);
    let others = (digits.wrapping_add(ONES * 0x76) | digits) & HIGH_BITS;
    let point_bit = others >> 7;
    let point = (others >> 7) * u64::from(b'.' ^ b'0');
    let is_plain = (others & others.wrapping_sub(1) == 0)
        & (digits & (point_bit * 255) == point)
        & (others >> 63 == 0);
    // Shifts the integer digits over the decimal point, then combines adjacent digits in three
    // steps.
    let digits = digits ^ point;
    let before = point_bit.saturating_sub(1);
    let digits = (digits & before) << 8 | digits & !before;
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let whole = (fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32) as f64;
    let value = whole / DIVISORS[others.leading_zeros() as usize / 8];
    (is_plain & (length > usize::from(is_negative))).then_some(f64::from_bits(
        value.to_bits() | u64::from(is_negative) << 63,
    ))
}

/// Parses the number at the start of `text`, and returns the value and the length.
#[inline(always)]
fn parse_number_fast(text: &[u8]) -> Option<(f64, usize)> {
    match text
        .first_chunk()
        .map(|bytes| u64::from_le_bytes(*bytes))
        .map(|word| (word, find_cell_length(word)))
    {
        Some((word, length @ 1..8)) => Some((parse_short_number(word, length)?, length)),
        _ => parse_leading_number(text, b'.'),
    }
}

impl LineParser {
    /// Appends to `batch` the leading rows of `text` that differ from `line` only in the timestamp
    /// and the single value. Returns the number of bytes consumed.
    pub fn parse_run_fast(&mut self, line: &[u8], text: &[u8], batch: &mut Batch) -> Option<usize> {
        let mut read = self
            .roles
            .iter()
            .enumerate()
            .filter(|(_, role)| !matches!(role, ColumnRole::Skipped | ColumnRole::Key(_)));
        let (columns, is_time_first) = match [read.next()?, read.next()?] {
            [(time, ColumnRole::Time), (value, ColumnRole::Number(_))] => ([time, value], true),
            [(value, ColumnRole::Number(_)), (time, ColumnRole::Time)] => ([value, time], false),
            _ => return None,
        };
        let (ColumnRole::Number(selected), None) = (
            &self.roles[columns[usize::from(is_time_first)]],
            read.next(),
        ) else {
            return None;
        };
        let separator = self.dialect.separator;
        if separator == b' ' || self.decimal == Some(Decimal::Comma) {
            return None;
        }
        let template = LineTemplate::from_line(line, separator, columns)?;
        let mut rest = text;
        let mut row = [0.0; 2];
        loop {
            let time = |text| self.fast_timestamp.parse_prefix(text);
            let value = |text| parse_number_fast(text).or_else(|| parse_leading_number(text, b'.'));
            let found = match is_time_first {
                true => template.match_line(rest, time, value),
                false => template
                    .match_line(rest, value, time)
                    .map(|(value, time, after)| (time, value, after)),
            };
            let Some((time, value, after)) = found else {
                return Some(text.len() - rest.len());
            };
            selected.set(&mut row, value);
            batch.times.push(time);
            batch
                .buffers
                .iter_mut()
                .zip(row)
                .for_each(|(buffer, value)| buffer.push(value));
            rest = after;
        }
    }

    /// Parses `text`, which has `lines` lines. Returns `None` if any line needs the general parser.
    pub fn parse_block_fast(&mut self, mut text: &[u8], lines: usize) -> Option<Batch> {
        let (ColumnRole::Time, roles) = self.roles.split_first()? else {
            return None;
        };
        let separator = self.dialect.separator;
        if !matches!(separator, b',' | b'\t' | b' ')
            || self.decimal == Some(Decimal::Comma)
            || lines * self.roles.len() > text.len()
        {
            return None;
        }
        // The sample buffers are in column order. A skipped column has an empty buffer.
        let column = |role: &ColumnRole| match role {
            ColumnRole::Number(selected) => Some((selected.scale?, vec![0.0; lines])),
            ColumnRole::Skipped => Some((1.0, Vec::new())),
            _ => None,
        };
        let mut columns: Vec<(f64, Vec<f32>)> = roles.iter().map(column).collect::<Option<_>>()?;
        let mut times = Vec::with_capacity(lines);
        for row in 0..lines {
            let (time, length) = self.fast_timestamp.parse_prefix(text)?;
            times.push(time);
            text = &text[length..];
            for (scale, buffer) in &mut columns {
                let cell = text.strip_prefix(&[separator])?;
                // With a space as the separator, an empty cell is padding.
                let (value, length) = parse_number_fast(cell)
                    .filter(|(_, length)| *length > 0 || separator != b' ')?;
                if let Some(slot) = buffer.get_mut(row) {
                    *slot = narrow_to_f32(value * *scale);
                }
                text = &cell[length..];
            }
            let ([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..]) = text else {
                return None;
            };
            text = rest;
        }
        let buffers = columns
            .into_iter()
            .map(|(_, buffer)| buffer)
            .filter(|buffer| !buffer.is_empty())
            .collect();
        (lines > 0).then_some(Batch { times, buffers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_numbers_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut accepted = 0;
        for _ in 0..100_000 {
            let cell: Vec<u8> = (0..random.usize(1..8))
                .map(|_| {
                    random
                        .choice(*b"01234567890123456789..-/:e\xb5\xff")
                        .unwrap()
                })
                .collect();
            if let Some((value, length)) = parse_number_fast(&[&cell[..], b",12345678"].concat()) {
                let expected = str::from_utf8(&cell).unwrap().parse::<f64>().unwrap();
                assert_eq!((value.to_bits(), length), (expected.to_bits(), cell.len()));
                accepted += 1;
            }
        }
        assert!(accepted > 30_000);
    }
}
