use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Microseconds since the Unix epoch, or a length of time in microseconds.
pub type Time = i64;

/// One second as a [`Time`].
pub const SECOND: Time = 1_000_000;

const DAY: Time = 86_400 * SECOND;

/// The spacing of a table's rows: from a millisecond to an hour, on a grid counted from the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(Time);

impl Period {
    /// One minute.
    pub const MINUTE: Self = Self(60 * SECOND);
    /// One hour, the longest period.
    pub const HOUR: Self = Self(3_600 * SECOND);

    /// The period of this many microseconds.
    pub fn new(micros: Time) -> Result<Self> {
        if (SECOND / 1_000..=Self::HOUR.0).contains(&micros) {
            return Ok(Self(micros));
        }
        Err(Error::input(
            format!("a period of {} is out of range", format_duration(micros)),
            "use readings from 1ms to 1h apart",
        ))
    }

    /// Its length in microseconds.
    pub fn micros(self) -> Time {
        self.0
    }

    /// Its length in seconds.
    pub fn seconds(self) -> f64 {
        self.0 as f64 / SECOND as f64
    }

    /// The start of the interval that holds `time`.
    pub fn floor(self, time: Time) -> Time {
        time - time.rem_euclid(self.0)
    }

    /// The whole number of periods nearest to `duration`.
    pub fn count_in(self, duration: Time) -> usize {
        (duration.max(0).saturating_add(self.0 / 2) / self.0) as usize
    }

    /// Refuses rows so far apart that they would have to be stretched to fill this period.
    pub fn check_spacing(self, spacing: Time) -> Result<()> {
        if spacing <= self.0 + self.0 / 4 {
            return Ok(());
        }
        let spacing = format_duration(spacing);
        Err(Error::input(
            format!("the rows are {spacing} apart, too coarse for a period of {self}"),
            format!(
                "use data with a row every {self} or oftener, or train with --period {spacing}"
            ),
        ))
    }

    /// The energy, in kWh, of `watts` held for one period.
    pub fn kwh(self, watts: f64) -> f64 {
        watts * self.seconds() / 3.6e6
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(parse_duration(text)?)
    }
}

impl TryFrom<String> for Period {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_duration(self.0))
    }
}

/// Reads a length of time such as `100ms`, `60s`, `30m`, `1h 30m` or `14d`.
pub fn parse_duration(text: &str) -> Result<Time> {
    let span = text
        .trim()
        .to_lowercase()
        .parse::<Span>()
        .ok()
        .or((text == "0").then(Span::new));
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Time::try_from(duration.as_micros()).ok())
        .filter(|micros| *micros >= 0)
        .ok_or_else(|| {
            Error::input(
                format!("{text:?} is not a length of time"),
                "give it a unit, as in 60s, 30m or 2h",
            )
        })
}

/// Writes a length of time exactly, in the largest unit that divides it.
pub fn format_duration(micros: Time) -> String {
    let units = [
        (DAY, "d"),
        (3_600 * SECOND, "h"),
        (60 * SECOND, "m"),
        (SECOND, "s"),
        (1_000, "ms"),
    ];
    match units.into_iter().find(|(unit, _)| micros % unit == 0) {
        _ if micros == 0 => "0s".to_owned(),
        Some((unit, symbol)) => format!("{}{symbol}", micros / unit),
        None => format!("{micros}us"),
    }
}

/// Reads an RFC 3339 time. A date, or a time without an offset, is taken to be in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Time> {
    let stamp = text
        .parse::<Timestamp>()
        .or_else(|_| zone.to_timestamp(text.parse::<civil::DateTime>()?));
    stamp.map(Timestamp::as_microsecond).map_err(|_| {
        Error::input(
            format!("{text:?} is not a time"),
            "write it as 2024-03-01 or 2024-03-01T12:00:00Z",
        )
    })
}

/// Writes a time as RFC 3339, in UTC.
pub fn format_time(time: Time) -> String {
    timestamp(time).to_string()
}

/// Looks up a time zone by its IANA name.
pub fn parse_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| {
        Error::input(
            format!("{name:?} is not a time zone"),
            "use a name such as Europe/Amsterdam or UTC",
        )
    })
}

/// Refuses a time that has no date, such as NumPy's "not a time".
pub(crate) fn check_times(times: &[Time]) -> Result<()> {
    let dated = Timestamp::MIN.as_microsecond()..=Timestamp::MAX.as_microsecond();
    times
        .iter()
        .position(|time| !dated.contains(time))
        .map_or(Ok(()), |row| {
            Err(Error::input(
                format!(
                    "the time of row {} is outside the years -9999 to 9999",
                    row + 1
                ),
                "give every row a time, in microseconds since 1970",
            ))
        })
}

fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_microsecond(time).unwrap_or(if time < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

/// The usual distance between sorted `times`, with jitter rounded away. `None` without two distinct times.
pub fn usual_spacing(times: &[Time]) -> Option<Time> {
    let mut steps: Vec<Time> = times
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .filter(|step| *step > 0)
        .collect();
    let middle = steps.len().checked_sub(1)? / 2;
    let median = *steps.select_nth_unstable(middle).1;
    if steps.iter().filter(|step| **step == median).count() * 10 >= steps.len() * 9 {
        return Some(median);
    }
    // Jitter cancels in a mean, once the gaps are left out of it.
    steps.retain(|step| step.abs_diff(median) * 2 < median as u64);
    Some(round_spacing(
        steps.iter().sum::<Time>() / steps.len() as Time,
    ))
}

/// The default period for readings at the sorted `times`: [`usual_spacing`], unless most of the time
/// passes in recurring longer steps, as for a meter that reports faster under load.
pub fn find_default_spacing(times: &[Time]) -> Option<Time> {
    const MAX_IDLE_STEP: Time = 660 * SECOND;
    const MIN_IDLE_STEP_COUNT: usize = 10;
    let usual = usual_spacing(times)?;
    let steps = times
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .filter(|step| *step <= MAX_IDLE_STEP);
    let mut long_steps: Vec<Time> = steps.clone().filter(|step| *step / 3 >= usual).collect();
    if long_steps.len() < MIN_IDLE_STEP_COUNT {
        return Some(usual);
    }
    let middle = long_steps.len() / 2;
    let median = *long_steps.select_nth_unstable(middle).1;
    long_steps.retain(|step| (step - median).abs() <= median / 10);
    let is_dominant = long_steps.len() >= MIN_IDLE_STEP_COUNT
        && 2 * long_steps.iter().sum::<Time>() > steps.sum();
    Some(if is_dominant {
        round_spacing(median)
    } else {
        usual
    })
}

/// Rounds `spacing` to the coarsest unit that changes it by at most 5 %.
fn round_spacing(spacing: Time) -> Time {
    let units = [
        900 * SECOND,
        300 * SECOND,
        60 * SECOND,
        10 * SECOND,
        SECOND,
        SECOND / 10,
        SECOND / 100,
        1_000,
    ];
    let mut roundings = units
        .into_iter()
        .map(|unit| (spacing + unit / 2) / unit * unit);
    roundings
        .find(|round| round.abs_diff(spacing) * 20 <= spacing as u64)
        .unwrap_or(spacing)
}

/// Tells the local time of day, looking a zone's offset up once a quarter of an hour.
#[derive(Clone, Debug)]
pub struct Clock {
    zone: TimeZone,
    quarter: Time,
    offset: Time,
}

impl Clock {
    /// The clock of `zone`.
    pub fn new(zone: TimeZone) -> Self {
        Self {
            zone,
            quarter: Time::MIN,
            offset: 0,
        }
    }

    /// `time` as the wall clock shows it, counted as if that were UTC.
    pub fn local(&mut self, time: Time) -> Time {
        let quarter = time.div_euclid(900 * SECOND);
        if quarter != self.quarter {
            self.quarter = quarter;
            self.offset = Time::from(self.zone.to_offset(timestamp(time)).seconds()) * SECOND;
        }
        time.saturating_add(self.offset)
    }

    /// The second of the local day at `time`.
    pub fn second_of_day(&mut self, time: Time) -> f32 {
        (self.local(time).rem_euclid(DAY) / SECOND) as f32
    }
}
