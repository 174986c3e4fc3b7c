//! Parses dates and times in the formats that exports use.

use jiff::civil::Date;
use wattsplit_signal::{SECOND, Time};

use crate::DateOrder;

pub const HOUR: Time = 3_600 * SECOND;
pub const DAY: Time = 24 * HOUR;

/// From the year 1 to the year 9999, so that no arithmetic on times can overflow.
pub const VALID_RANGE: std::ops::Range<Time> = -62_135_500_000 * SECOND..253_402_000_000 * SECOND;

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// A timestamp cell, before the date order and the time zone are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParsedTimestamp {
    /// A count since the Unix epoch.
    Unix(Time),
    /// The midnight of a date, parsed day-first and month-first, and an optional time of day.
    Dated([Option<Time>; 2], Option<ClockTime>),
    /// Only a time of day.
    Clock(ClockTime),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockTime {
    pub since_midnight: Time,
    pub offset: Option<Time>,
}

impl ParsedTimestamp {
    pub fn parse(cell: &[u8]) -> Option<Self> {
        let cell = cell.trim_ascii();
        let cell = cell.strip_prefix(b"'").unwrap_or(cell);
        if let Some(timestamp) = parse_compact(cell).or_else(|| parse_unix(cell).map(Self::Unix)) {
            return Some(timestamp);
        }
        if let Some(clock) = Scanner(cell).read_clock() {
            return Some(Self::Clock(clock));
        }
        let mut scanner = Scanner(cell);
        let midnights = scanner.read_date()?;
        scanner.skip(b" ,Tt_");
        Some(Self::Dated(
            midnights,
            if scanner.0.is_empty() {
                None
            } else {
                Some(scanner.read_clock()?)
            },
        ))
    }

    /// Parses one cell, or a date cell and a time-of-day cell.
    pub fn parse_pair(first: &[u8], second: Option<&[u8]>) -> Option<Self> {
        match (Self::parse(first)?, second.map(Self::parse)) {
            (Self::Clock(_), _) => None,
            (whole, None) => Some(whole),
            (Self::Dated(midnights, _), Some(Some(Self::Clock(clock)))) => {
                Some(Self::Dated(midnights, Some(clock)))
            }
            _ => None,
        }
    }

    /// Returns the civil time in microseconds since 1970-01-01 00:00, and the UTC offset if known.
    pub fn to_civil_time(self, order: Option<DateOrder>) -> Option<(Time, Option<Time>)> {
        match self {
            Self::Unix(time) => Some((time, Some(0))),
            Self::Clock(_) => None,
            Self::Dated([day_first, month_first], clock) => {
                let midnight = match order {
                    Some(DateOrder::DayFirst) => day_first,
                    Some(DateOrder::MonthFirst) => month_first,
                    None => day_first.filter(|_| day_first == month_first),
                };
                let clock = clock.unwrap_or_default();
                Some((midnight? + clock.since_midnight, clock.offset))
            }
        }
    }
}

/// Interprets `count` as seconds, milliseconds, microseconds or nanoseconds, depending on the
/// magnitude.
pub fn from_unix_integer(count: i64) -> Option<Time> {
    Some(scale_to_micros(count, 0)).filter(|time| VALID_RANGE.contains(time))
}

fn scale_to_micros(count: i64, micros: i64) -> Time {
    match count.unsigned_abs() {
        0..100_000_000_000 => count * SECOND + micros,
        100_000_000_000..100_000_000_000_000 => count * 1_000 + micros / 1_000,
        100_000_000_000_000..100_000_000_000_000_000 => count,
        _ => count / 1_000,
    }
}

/// Like [`from_unix_integer`], for a fractional `count`.
pub fn from_unix_float(count: f64) -> Option<Time> {
    let time = scale_to_micros(
        count.floor() as i64,
        ((count - count.floor()) * 1e6).round() as i64,
    );
    (count.is_finite() && VALID_RANGE.contains(&time)).then_some(time)
}

fn parse_unix(cell: &[u8]) -> Option<Time> {
    let mut scanner = Scanner(cell.strip_prefix(b"+").unwrap_or(cell));
    let (count, _) = scanner.read_digits()?;
    let before = scanner.0.len();
    let micros = scanner.read_fraction();
    match scanner.0 {
        [] => Some(scale_to_micros(count, micros)).filter(|time| VALID_RANGE.contains(time)),
        // A value such as 1.7E+09 from a spreadsheet has too few digits to be a timestamp.
        [b'e' | b'E', ..] if before - scanner.0.len() > 7 => {
            from_unix_float(fast_float2::parse(cell).ok()?)
        }
        _ => None,
    }
}

/// Parses 20240301T120000Z and 202403011200. As a Unix time, the latter would be an implausible
/// date.
fn parse_compact(cell: &[u8]) -> Option<ParsedTimestamp> {
    if !cell.starts_with(b"20") {
        return None;
    }
    let mut scanner = Scanner(cell);
    let date = get_midnight(
        scanner.read_fixed_digits(4)?,
        scanner.read_fixed_digits(2)?,
        scanner.read_fixed_digits(2)?,
    )?;
    scanner.skip(b"T _");
    let clock = if scanner.0.contains(&b':') {
        scanner.read_clock()?
    } else {
        let hour = scanner.read_fixed_digits(2)?;
        let minute = scanner.read_fixed_digits(2)?;
        let second = scanner.read_fixed_digits(2).unwrap_or(0);
        ClockTime {
            since_midnight: since_midnight(hour, minute, second)?,
            offset: scanner.read_offset()?,
        }
    };
    Some(ParsedTimestamp::Dated([Some(date); 2], Some(clock)))
}

fn get_midnight(year: i64, month: i64, day: i64) -> Option<Time> {
    let date = Date::new(
        year.try_into().ok()?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .ok()?;
    Some(date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() * SECOND)
        .filter(|time| VALID_RANGE.contains(time))
}

#[inline]
pub(super) fn since_midnight(hour: i64, minute: i64, second: i64) -> Option<Time> {
    let is_valid =
        (hour < 24 && minute < 60 && second <= 60) || (hour, minute, second) == (24, 0, 0);
    is_valid.then(|| (hour * 3_600 + minute * 60 + second) * SECOND)
}

/// The unparsed remainder of a cell.
struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn take_while(&mut self, keep: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self
            .0
            .split_at(self.0.iter().take_while(|byte| keep(byte)).count());
        taken
    }

    fn skip(&mut self, bytes: &[u8]) -> &'a [u8] {
        self.take_while(|byte| bytes.contains(byte))
    }

    fn consume(&mut self, word: &str) -> bool {
        let found = self
            .0
            .get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    /// Returns a number and its digit count.
    fn read_digits(&mut self) -> Option<(i64, usize)> {
        let digits = self.take_while(u8::is_ascii_digit);
        let add = |sum: i64, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        digits
            .iter()
            .try_fold(0, add)
            .filter(|_| !digits.is_empty())
            .map(|value| (value, digits.len()))
    }

    fn read_fixed_digits(&mut self, digit_count: usize) -> Option<i64> {
        let (start, rest) = self.0.split_at_checked(digit_count)?;
        let (value, _) = Scanner(start)
            .read_digits()
            .filter(|(_, count)| *count == digit_count)?;
        self.0 = rest;
        Some(value)
    }

    /// Returns the microseconds after a decimal mark.
    fn read_fraction(&mut self) -> i64 {
        if !(self.consume(".") || self.consume(",")) {
            return 0;
        }
        let digits = self.take_while(u8::is_ascii_digit);
        (0..6).fold(0, |sum, index| {
            sum * 10 + digits.get(index).map_or(0, |digit| i64::from(digit - b'0'))
        })
    }

    /// Returns the one-based index in `names` of the next word.
    fn read_name(&mut self, names: &[&str]) -> Option<i64> {
        let index = names.iter().position(|name| self.consume(name))?;
        self.take_while(u8::is_ascii_alphabetic);
        Some(index as i64 + 1)
    }

    /// Returns a number and its digit count, or the number of a month name and 0.
    fn read_date_part(&mut self) -> Option<(i64, usize)> {
        if self.0.first()?.is_ascii_digit() {
            self.read_digits()
        } else {
            Some((self.read_name(&MONTHS)?, 0))
        }
    }

    fn read_date(&mut self) -> Option<[Option<Time>; 2]> {
        const SEPARATORS: &[u8] = b"-/. ,";
        if self.0.first()?.is_ascii_alphabetic() && self.read_name(&WEEKDAYS).is_some() {
            self.skip(SEPARATORS);
        }
        let first = self.read_date_part()?;
        let separator = self.skip(SEPARATORS);
        let second = self.read_date_part()?;
        let _ = self.skip(SEPARATORS);
        let third = self.read_digits()?;
        let year = match third {
            (year @ 0..70, 2) => year + 2_000,
            (year, 2) => year + 1_900,
            (year, _) => year,
        };
        let midnights = match (first.1, second.1, third.1) {
            (4, 0..=2, 1..=2) => [get_midnight(first.0, second.0, third.0); 2],
            (1..=2, 0, 2 | 4) => [get_midnight(year, second.0, first.0); 2],
            (0, 1..=2, 2 | 4) => [get_midnight(year, first.0, second.0); 2],
            // In 24-03-01 the year could be at either end.
            (1..=2, 1..=2, 2) if separator == b"-" => return None,
            // Dates with points are always day-first.
            (1..=2, 1..=2, 2 | 4) if separator.starts_with(b".") => {
                [get_midnight(year, second.0, first.0); 2]
            }
            (1..=2, 1..=2, 2 | 4) => [
                get_midnight(year, second.0, first.0),
                get_midnight(year, first.0, second.0),
            ],
            _ => return None,
        };
        midnights.iter().any(Option::is_some).then_some(midnights)
    }

    /// Parses a time of day that extends to the end of the cell.
    fn read_clock(&mut self) -> Option<ClockTime> {
        let (mut hour, _) = self
            .read_digits()
            .filter(|(_, digit_count)| *digit_count <= 2)?;
        let minute = self.consume(":").then(|| self.read_fixed_digits(2))??;
        let (second, micros) = if self.consume(":") {
            (self.read_fixed_digits(2)?, self.read_fraction())
        } else {
            (0, 0)
        };
        while self.consume(" ") || self.consume("\u{202f}") || self.consume("\u{a0}") {}
        if let Some(half) = ["am", "pm", "a.m.", "p.m."]
            .iter()
            .position(|word| self.consume(word))
        {
            hour = (hour <= 12).then_some(hour % 12 + 12 * (half as i64 % 2))?;
        }
        Some(ClockTime {
            since_midnight: since_midnight(hour, minute, second)? + micros,
            offset: self.read_offset()?,
        })
    }

    /// Parses an optional UTC offset that extends to the end of the cell.
    fn read_offset(&mut self) -> Option<Option<Time>> {
        self.skip(b" ");
        let mut offset =
            (self.consume("z") || self.consume("utc") || self.consume("gmt")).then_some(0);
        if let Some(side) = ["+", "-"].iter().position(|sign| self.consume(sign)) {
            let hours = self
                .read_fixed_digits(2)
                .or_else(|| self.read_fixed_digits(1))?;
            self.consume(":");
            offset = Some(
                since_midnight(hours, self.read_fixed_digits(2).unwrap_or(0), 0)?
                    * (1 - 2 * side as i64),
            );
        }
        // A zone name after an offset is redundant.
        let is_named =
            offset.is_some() && matches!(self.0, [b'[', .., b']'] | [b' ', b'(' | b'A'..=b'Z', ..]);
        (self.0.is_empty() || is_named).then_some(offset)
    }
}

/// Detects the order of day and month from a file's dates.
#[derive(Default)]
pub struct DateOrderDetector {
    /// The only order in which some date is valid.
    certain: Option<DateOrder>,
    is_ambiguous: bool,
    last: Option<[Time; 2]>,
    /// For each order, the number of date changes that are consecutive only in that order.
    steps: [usize; 2],
}

impl DateOrderDetector {
    /// Records a row's timestamp, and returns whether the order is now certain.
    pub fn observe(&mut self, timestamp: ParsedTimestamp) -> bool {
        match timestamp {
            ParsedTimestamp::Dated([Some(_), None], _) => self.certain = Some(DateOrder::DayFirst),
            ParsedTimestamp::Dated([None, Some(_)], _) => {
                self.certain = Some(DateOrder::MonthFirst)
            }
            ParsedTimestamp::Dated([Some(day_first), Some(month_first)], Some(clock)) => {
                self.is_ambiguous |= day_first != month_first;
                let times =
                    [day_first, month_first].map(|midnight| midnight + clock.since_midnight);
                if let Some(last) = self.last.replace(times) {
                    let near = [0, 1].map(|order| (times[order] - last[order]).abs() <= HOUR);
                    self.steps[usize::from(near[1])] += usize::from(near[0] != near[1]);
                }
            }
            ParsedTimestamp::Dated([day_first, month_first], None) => {
                self.is_ambiguous |= day_first != month_first
            }
            _ => {}
        }
        self.certain.is_some()
    }

    pub fn order(&self) -> Option<DateOrder> {
        self.certain.or(match self.steps {
            [(1..), 0] => Some(DateOrder::DayFirst),
            [0, (1..)] => Some(DateOrder::MonthFirst),
            _ => None,
        })
    }

    /// Whether the order affects the result but cannot be determined.
    pub fn is_undecided(&self) -> bool {
        self.is_ambiguous && self.order().is_none()
    }
}

/// Whether the date in `cell` may need a [`DateOrderDetector`].
pub fn has_year_last(cell: &[u8]) -> bool {
    let mut scanner = Scanner(cell.trim_ascii());
    scanner.take_while(|byte| !byte.is_ascii_digit());
    scanner
        .read_digits()
        .is_some_and(|(_, digit_count)| digit_count <= 2)
        && matches!(
            ParsedTimestamp::parse(cell),
            Some(ParsedTimestamp::Dated(..))
        )
}
