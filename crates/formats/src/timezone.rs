//! Converts local times to UTC, across both daylight-saving transitions.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use wattsplit_signal::{Error, Result, SECOND, Time, format_time};

use crate::DateOrder;
use crate::text::format_excerpt;
use crate::text::timestamp::ParsedTimestamp;

/// A UTC time. In a daylight-saving fold, `time` is the earlier candidate and `time + fold` is the
/// later.
#[derive(Clone, Copy)]
pub struct ResolvedTime {
    pub time: Time,
    pub fold: Time,
}

impl ResolvedTime {
    pub fn exact(time: Time) -> Self {
        Self { time, fold: 0 }
    }
}

/// Converts the timestamps of one file to UTC.
#[derive(Clone)]
pub struct TimeResolver {
    zone: Option<TimeZone>,
    pub order: Option<DateOrder>,
    /// The index of the last quarter of an hour that was looked up, and the UTC offset for that
    /// index.
    cached: (Time, AmbiguousOffset),
}

impl TimeResolver {
    pub fn new(zone: Option<TimeZone>, order: Option<DateOrder>) -> Self {
        Self {
            zone,
            order,
            cached: (
                Time::MIN,
                AmbiguousOffset::Unambiguous {
                    offset: Offset::UTC,
                },
            ),
        }
    }

    /// Whether [`TimeResolver::resolve_cells`] rejects these cells as corrupt or lacking an offset,
    /// and not because the date order or the time zone is wrong.
    pub fn is_malformed(&self, first: &[u8], second: Option<&[u8]>) -> bool {
        ParsedTimestamp::parse_pair(first, second)
            .is_none_or(|parsed| self.zone.is_none() && parsed.to_civil_time(self.order).is_some())
    }

    /// Parses a timestamp cell, or a date cell and a time-of-day cell.
    pub fn resolve_cells(&mut self, first: &[u8], second: Option<&[u8]>) -> Result<ResolvedTime> {
        let format_input = || {
            format_excerpt(&second.map_or(first.to_vec(), |second| [first, b" ", second].concat()))
        };
        let timestamp = ParsedTimestamp::parse_pair(first, second).ok_or_else(|| {
            Error::input(
                format!("{:?} is not a time", format_input()),
                "write times as 2024-03-01T12:00:00Z or as Unix seconds, or name their column with --time-column",
            )
        })?;
        match timestamp.to_civil_time(self.order) {
            Some((time, Some(offset))) => Ok(ResolvedTime::exact(time - offset)),
            Some((time, None)) => self.resolve_local(time),
            None if self.order.is_none() => Err(ambiguous_date_error(&format_input())),
            None => Err(Error::input(
                format!(
                    "{:?} has its day and month the other way round than expected",
                    format_input()
                ),
                "write all dates in one format, and check --day-first and --month-first",
            )),
        }
    }

    /// Converts `time`, a civil time in microseconds since 1970-01-01 00:00, to UTC.
    pub fn resolve_local(&mut self, time: Time) -> Result<ResolvedTime> {
        let format_input = || format_time(time).replace('T', " ").replace('Z', "");
        let Some(zone) = &self.zone else {
            return Err(Error::input(
                format!("the time {} has no time zone", format_input()),
                "give the zone of the meter's clock, as in --timezone Europe/Amsterdam or --timezone UTC",
            ));
        };
        let quarter = time.div_euclid(900 * SECOND);
        if quarter != self.cached.0 {
            let clock =
                Offset::UTC.to_datetime(Timestamp::from_microsecond(time).unwrap_or_default());
            self.cached = (quarter, zone.to_ambiguous_timestamp(clock).offset());
        }
        let micros = |offset: Offset| Time::from(offset.seconds()) * SECOND;
        match self.cached.1 {
            AmbiguousOffset::Unambiguous { offset } => {
                Ok(ResolvedTime::exact(time - micros(offset)))
            }
            AmbiguousOffset::Fold { before, after } => Ok(ResolvedTime {
                time: time - micros(before),
                fold: micros(before) - micros(after),
            }),
            AmbiguousOffset::Gap { before, .. } => {
                let fixed = match before.seconds() {
                    seconds if seconds != 0 && seconds % 3_600 == 0 => {
                        format!("Etc/GMT{:+}", -seconds / 3_600)
                    }
                    _ => "UTC".to_owned(),
                };
                Err(Error::input(
                    format!(
                        "{} does not exist in {}, whose clocks skip that hour",
                        format_input(),
                        zone.iana_name().unwrap_or("this zone")
                    ),
                    format!(
                        "for a clock without daylight saving, use a fixed zone: --timezone {fixed}"
                    ),
                ))
            }
        }
    }
}

pub fn ambiguous_date_error(example: &str) -> Error {
    Error::input(
        format!("dates such as {example:?} could have the day or the month first"),
        "say which with --day-first or --month-first",
    )
}

/// Disambiguates the times in a daylight-saving fold by the row order of one series.
#[derive(Default)]
pub struct FoldResolver {
    last: Option<Time>,
    /// The last step between rows, which is negative if the file is sorted newest first.
    step: Time,
    /// A hash of the values of each row seen in a fold.
    digests: HashMap<Time, u64>,
}

impl FoldResolver {
    /// Records the time of a row outside a fold.
    pub fn observe_time(&mut self, time: Time) {
        if let Some(last) = self.last.replace(time).filter(|last| *last != time) {
            self.step = time - last;
        }
    }

    /// Returns the UTC time of a row with `values`.
    pub fn resolve_time(
        &mut self,
        ResolvedTime { time, fold }: ResolvedTime,
        values: impl Iterator<Item = f32>,
    ) -> Time {
        if fold == 0 {
            self.observe_time(time);
            return time;
        }
        let (first, second, direction) = if self.step < 0 {
            (time + fold, time, -1)
        } else {
            (time, time + fold, 1)
        };
        let backward_step = self.last.map_or(-1, |last| (last - first) * direction);
        let is_second = (fold / 4..fold + fold / 4).contains(&backward_step)
            || (backward_step == 0 && self.step.abs() >= fold);
        let (mut chosen, other) = if is_second {
            (second, first)
        } else {
            (first, second)
        };
        let digest = values.fold(0_u64, |sum, value| {
            sum.wrapping_mul(1_000_003) ^ u64::from(value.to_bits())
        });
        self.last = Some(chosen);
        // In a file sorted by local time, the rows of the two occurrences alternate.
        if self
            .digests
            .get(&chosen)
            .is_some_and(|known| *known != digest)
            && !self.digests.contains_key(&other)
        {
            chosen = other;
        }
        self.digests.entry(chosen).or_insert(digest);
        chosen
    }
}
