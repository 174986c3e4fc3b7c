//! A fast path for ISO 8601 and Unix timestamps. [`ParsedTimestamp`] handles all other formats.

use wattsplit_signal::{SECOND, Time};

use super::timestamp::{ParsedTimestamp, since_midnight};

/// Caches the last date.
#[derive(Clone, Default)]
pub struct FastTimestampParser {
    date: [u8; 10],
    midnight: Option<Time>,
}

#[inline(always)]
fn parse_digits<const N: usize>(text: [u8; N]) -> Option<i64> {
    let digits = text.map(|byte| byte.wrapping_sub(b'0'));
    let is_number = digits.iter().fold(true, |all, digit| all & (*digit <= 9));
    is_number.then(|| {
        digits
            .iter()
            .fold(0, |sum, digit| sum * 10 + i64::from(*digit))
    })
}

impl FastTimestampParser {
    /// Parses an ISO 8601 time with an offset, or Unix seconds from 2001 to 2033, at the start of
    /// `text`. Returns the time and the length. The caller must check that the cell ends there.
    #[inline]
    pub fn parse_prefix(&mut self, text: &[u8]) -> Option<(Time, usize)> {
        let (date, rest) = text.split_first_chunk::<10>()?;
        if date[0] == b'1' && date[4] != b'-' {
            return Some((parse_digits(*date)? * SECOND, date.len()));
        }
        let (&[b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2], mut rest) =
            rest.split_first_chunk()?
        else {
            return None;
        };
        if *date != self.date {
            self.date = *date;
            self.midnight = ParsedTimestamp::parse(date)
                .filter(|_| date[4] == b'-')
                .and_then(|day| Some(day.to_civil_time(None)?.0));
        }
        let mut time = self.midnight?
            + since_midnight(
                parse_digits([h1, h2])?,
                parse_digits([m1, m2])?,
                parse_digits([s1, s2])?,
            )?;
        if let [b'.', b'0'..=b'9', ..] = rest {
            let mut digit_micros = SECOND;
            rest = &rest[1..];
            while let [digit @ b'0'..=b'9', after @ ..] = rest {
                digit_micros /= 10;
                time += digit_micros * i64::from(digit - b'0');
                rest = after;
            }
        }
        let length = text.len() - rest.len();
        match *rest {
            [b'Z', ..] => Some((time, length + 1)),
            [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2, ..] => {
                let offset = since_midnight(
                    parse_digits([h1, h2]).filter(|hours| *hours < 14)?,
                    parse_digits([m1, m2])?,
                    0,
                )?;
                Some((
                    if sign == b'+' {
                        time - offset
                    } else {
                        time + offset
                    },
                    length + 6,
                ))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fast_parser_agrees_with_the_general_parser() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut parser = FastTimestampParser::default();
        let mut accepted = 0;
        let cells = [
            "2024-02-29T23:59:07Z",
            "1999-12-01 04:30:00.123456789-03:30",
            "1709251200",
        ];
        for _ in 0..60_000 {
            let mut cell = random.choice(cells).unwrap().as_bytes().to_vec();
            for _ in 0..random.usize(..4) {
                let index = random.usize(..cell.len());
                cell[index] = random.choice(*b"0123456789+-:.TZ /").unwrap();
            }
            if let Some((time, length)) = parser.parse_prefix(&cell) {
                let (clock, offset) = ParsedTimestamp::parse(&cell[..length])
                    .and_then(|time| time.to_civil_time(None))
                    .unwrap();
                assert_eq!(time, clock - offset.unwrap(), "{}", cell.escape_ascii());
                accepted += 1;
            }
        }
        assert!(accepted > 20_000);
    }
}
