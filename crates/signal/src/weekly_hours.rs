//! Recurring weekly time ranges, such as `mon-fri 17:00-20:00`.
//!
//! Positions in the week are minutes since Monday 00:00, in wall-clock time.

use jiff::civil::DateTime;

use crate::time::{SECOND, Time};

/// The number of minutes in a wall-clock week.
pub const MINUTES_PER_WEEK: usize = 7 * MINUTES_PER_DAY;
const MINUTES_PER_DAY: usize = 1_440;
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
const RANGE_SEPARATORS: [char; 2] = ['-', '–'];

/// Consecutive weekdays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DayRange {
    /// Monday is 0.
    start: usize,
    /// Exclusive. Exceeds 7 if the range wraps past Sunday.
    end: usize,
}

impl DayRange {
    /// Monday to Sunday.
    pub const ALL: Self = Self { start: 0, end: 7 };

    /// Parses one day (`Friday`) or an inclusive range (`mon-fri`), which may wrap around.
    ///
    /// A day is any prefix of the English name with at least two letters, in any case.
    pub fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(RANGE_SEPARATORS).unwrap_or((text, text));
        let start = parse_weekday(first)?;
        let last = parse_weekday(last)?;
        Some(Self {
            start,
            end: last + 1 + if last < start { 7 } else { 0 },
        })
    }
}

/// A range of wall-clock time that lasts at most 24 hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    /// In minutes since midnight.
    start: usize,
    /// Exclusive. Exceeds `MINUTES_PER_DAY` if the range continues into the next day.
    end: usize,
}

impl TimeRange {
    /// 00:00 to 24:00.
    pub const ALL: Self = Self {
        start: 0,
        end: MINUTES_PER_DAY,
    };

    /// Parses `17:00-20:00` or `17-20`. The end is exclusive, and is on the next day unless later than
    /// the start.
    pub fn parse(text: &str) -> Option<Self> {
        let (start, end) = text.split_once(RANGE_SEPARATORS)?;
        let start = parse_minute_of_day(start)?;
        let end = parse_minute_of_day(end)?;
        Some(Self {
            start,
            end: end + if end <= start { MINUTES_PER_DAY } else { 0 },
        })
    }
}

/// A time range on each of a range of weekdays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WeeklyHours {
    days: DayRange,
    times: TimeRange,
}

impl WeeklyHours {
    /// Creates the hours that start at `times` on each of `days`.
    pub fn new(days: DayRange, times: TimeRange) -> Self {
        Self { days, times }
    }

    /// Parses a [`DayRange`], a [`TimeRange`], or one of each in either order.
    pub fn parse(text: &str) -> Option<Self> {
        let mut days = None;
        let mut times = None;
        let normalised = text
            .split(RANGE_SEPARATORS)
            .map(str::trim)
            .collect::<Vec<_>>()
            .join("-");
        for word in normalised.split_whitespace() {
            let is_duplicate = match DayRange::parse(word) {
                Some(range) => days.replace(range).is_some(),
                None => times.replace(TimeRange::parse(word)?).is_some(),
            };
            if is_duplicate {
                return None;
            }
        }
        Some(Self::new(
            days.unwrap_or(DayRange::ALL),
            times.unwrap_or(TimeRange::ALL),
        ))
    }

    /// Returns every minute of the week that the ranges cover.
    pub fn iter_minutes(&self) -> impl Iterator<Item = usize> {
        (self.days.start..self.days.end).flat_map(|day| {
            (self.times.start..self.times.end)
                .map(move |minute| (day * MINUTES_PER_DAY + minute) % MINUTES_PER_WEEK)
        })
    }

    /// Returns whether the ranges cover the wall-clock `local_time`.
    pub fn contains(&self, local_time: DateTime) -> bool {
        let minute_of_week = local_time.weekday().to_monday_zero_offset() as usize
            * MINUTES_PER_DAY
            + local_time.hour() as usize * 60
            + local_time.minute() as usize;
        (self.days.start..self.days.end).any(|day| {
            let start = (day * MINUTES_PER_DAY + self.times.start) % MINUTES_PER_WEEK;
            let elapsed_minutes = (minute_of_week + MINUTES_PER_WEEK - start) % MINUTES_PER_WEEK;
            elapsed_minutes < self.times.end - self.times.start
        })
    }
}

/// Returns the minute of the week that contains the wall-clock `local_timestamp`.
pub fn to_minute_of_week(local_timestamp: Time) -> usize {
    // The Unix epoch was a Thursday.
    let minute = local_timestamp.div_euclid(60 * SECOND) + 3 * MINUTES_PER_DAY as i64;
    minute.rem_euclid(MINUTES_PER_WEEK as i64) as usize
}

/// Formats `minute_of_week` as `monday at 07:30`.
pub fn format_minute_of_week(minute_of_week: usize) -> String {
    let day = WEEKDAYS[minute_of_week / MINUTES_PER_DAY];
    let hour = minute_of_week % MINUTES_PER_DAY / 60;
    format!("{day} at {hour:02}:{:02}", minute_of_week % 60)
}

fn parse_weekday(text: &str) -> Option<usize> {
    let prefix = text.trim().to_lowercase();
    WEEKDAYS
        .iter()
        .position(|day| prefix.len() >= 2 && day.starts_with(&prefix))
}

/// Accepts `H` or `H:MM`, up to `24:00`.
fn parse_minute_of_day(text: &str) -> Option<usize> {
    let text = text.trim();
    let (hour, minute) = text.split_once(':').unwrap_or((text, "0"));
    let hour = usize::from(hour.parse::<u8>().ok()?);
    let minute = usize::from(minute.parse::<u8>().ok()?);
    Some(60 * hour + minute).filter(|total| minute < 60 && *total <= MINUTES_PER_DAY)
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;

    #[test]
    fn every_syntax_covers_the_expected_minutes() {
        let monday = jiff::civil::date(2024, 3, 4).at(0, 0, 0, 0);
        for (text, first_minute, minute_count) in [
            ("Friday", "friday at 00:00", MINUTES_PER_DAY),
            ("SA – mo", "saturday at 00:00", 3 * MINUTES_PER_DAY),
            ("7-9", "monday at 07:00", 7 * 120),
            ("22:30 - 01:00 sun", "sunday at 22:30", 150),
            ("mon-fri 17:00–24:00", "monday at 17:00", 5 * 420),
            ("sun 24-5", "monday at 00:00", 300),
            ("tue 6-6", "tuesday at 06:00", MINUTES_PER_DAY),
        ] {
            let hours = WeeklyHours::parse(text).unwrap();
            let mut minutes: Vec<usize> = hours.iter_minutes().collect();
            assert_eq!(format_minute_of_week(minutes[0]), first_minute, "{text}");
            assert_eq!(minutes.len(), minute_count, "{text}");
            minutes.sort_unstable();
            let is_covered = |minute: &usize| hours.contains(monday + (*minute as i64).minutes());
            assert!(
                (0..MINUTES_PER_WEEK).filter(is_covered).eq(minutes),
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_ranges_are_rejected() {
        for text in [
            "7", "s", "25-3", "7:60-9", "mon-9", "mon tue", "1-2 3-4", "1-2-3",
        ] {
            assert_eq!(WeeklyHours::parse(text), None, "{text}");
        }
    }
}
