//! Extracts the timestamp and the values from one message.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;
use wattsplit_signal::{SECOND, Time};

use super::json_path::JsonPath;

/// The start of the year 9000. Any earlier timestamp can be formatted in every time zone.
const MAX_TIMESTAMP: Time = 221_845_392_000 * SECOND;

/// The strings that Home Assistant and bridges send for a missing value.
const UNKNOWN_VALUES: [&str; 3] = ["unavailable", "unknown", "null"];

#[derive(Debug, thiserror::Error)]
pub enum MessageError {
    #[error("the payload is not JSON: {0}")]
    InvalidJson(#[from] serde_json::Error),
    #[error("there is no number in {}", .paths.join(" or "))]
    MissingFields { paths: Vec<String> },
    #[error("the payload is not a bare number; set fields to read JSON")]
    InvalidBareNumber,
    #[error("{path} is not a number")]
    InvalidNumber { path: JsonPath },
    #[error("{path} is {value:e}, which exceeds the meter's limit of {limit}")]
    LimitExceeded {
        path: JsonPath,
        value: f64,
        limit: f64,
    },
    #[error("{path} is not a valid timestamp")]
    InvalidTimestamp { path: JsonPath },
}

/// One number of a message, which is a summand of the column `column_index`.
pub struct Term {
    pub column_index: usize,
    pub path: JsonPath,
    pub scale: f64,
    /// The preset variant that has this term, or `None` for a user's field. Variant 0 is the
    /// default. In the other variants, a term that has never been sent is a channel that the device
    /// lacks.
    pub variant_index: Option<usize>,
    /// Voltages are averaged over phases, where other quantities are summed.
    pub is_voltage: bool,
}

/// The structure of the messages on one topic.
pub struct MessageLayout {
    pub time_path: Option<JsonPath>,
    /// Whether a message without `time_path` is valid, and gets the arrival time.
    pub is_time_optional: bool,
    pub terms: Vec<Term>,
    /// Whether a message omits unchanged values.
    pub is_partial: bool,
    /// Applies to timestamps without an offset.
    pub timezone: TimeZone,
    /// The maximum magnitude of a scaled value.
    pub limit: f64,
}

pub struct Message {
    pub timestamp: Option<Time>,
    /// One value per term: `None` if absent from the message, and NaN if explicitly unknown.
    pub values: Vec<Option<f32>>,
    /// The preset variant that the message matches.
    pub variant_index: Option<usize>,
}

/// Returns the mean of the live phases. A phase that is not wired reads 0 V, and an unknown one
/// NaN.
pub fn average_voltages(voltages: &[f32]) -> f32 {
    let live_voltages: Vec<f32> = voltages
        .iter()
        .copied()
        .filter(|voltage| voltage.is_normal())
        .collect();
    match live_voltages.len() {
        0 => voltages.iter().sum(),
        phase_count => live_voltages.iter().sum::<f32>() / phase_count as f32,
    }
}

impl MessageLayout {
    /// `last_timestamp` disambiguates the local times that repeat when daylight saving time ends.
    pub fn parse_message(
        &self,
        payload: &[u8],
        last_timestamp: Option<Time>,
    ) -> Result<Message, MessageError> {
        let json = if self.terms.iter().all(|term| term.path.is_root()) {
            String::from_utf8_lossy(payload)
                .trim()
                .trim_matches('"')
                .into()
        } else {
            serde_json::from_slice(payload)?
        };
        let present_terms = self
            .terms
            .iter()
            .filter(|term| term.path.find_in(&json).is_some());
        let variant_index = present_terms.filter_map(|term| term.variant_index).min();
        let parse_term = |term: &Term| {
            if term.variant_index.is_none() || term.variant_index == variant_index {
                self.parse_value(term, &json)
            } else {
                Ok(None)
            }
        };
        let values = self
            .terms
            .iter()
            .map(parse_term)
            .collect::<Result<Vec<_>, _>>()?;
        let timestamp = if values.iter().any(Option::is_some) {
            self.find_timestamp(&json, last_timestamp)?
        } else if self.is_partial {
            None
        } else {
            return Err(self.describe_missing_fields());
        };
        Ok(Message {
            timestamp,
            values,
            variant_index,
        })
    }

    /// Returns the error for a message that has none of the terms.
    pub fn describe_missing_fields(&self) -> MessageError {
        let default_terms = self
            .terms
            .iter()
            .filter(|term| term.variant_index.unwrap_or(0) == 0);
        MessageError::MissingFields {
            paths: default_terms.map(|term| term.path.to_string()).collect(),
        }
    }

    fn parse_value(&self, term: &Term, json: &Value) -> Result<Option<f32>, MessageError> {
        let number = match term.path.find_in(json) {
            None => return Ok(None),
            Some(Value::Null) => return Ok(Some(f32::NAN)),
            Some(Value::String(text)) if UNKNOWN_VALUES.contains(&text.as_str()) => {
                return Ok(Some(f32::NAN));
            }
            Some(Value::Array(phases)) if !phases.is_empty() && term.is_voltage => {
                let voltages: Option<Vec<f32>> = phases
                    .iter()
                    .map(|phase| Some(parse_number(phase)? as f32))
                    .collect();
                voltages.map(|voltages| average_voltages(&voltages).into())
            }
            Some(Value::Array(channels)) if !channels.is_empty() => {
                channels.iter().map(parse_number).sum()
            }
            Some(value) => parse_number(value),
        };
        match number.map(|number| number * term.scale) {
            None if term.path.is_root() => Err(MessageError::InvalidBareNumber),
            None => Err(MessageError::InvalidNumber {
                path: term.path.clone(),
            }),
            Some(value) if value.abs() > self.limit => Err(MessageError::LimitExceeded {
                path: term.path.clone(),
                value,
                limit: self.limit,
            }),
            Some(value) => Ok(Some(value as f32)),
        }
    }

    fn find_timestamp(
        &self,
        json: &Value,
        last_timestamp: Option<Time>,
    ) -> Result<Option<Time>, MessageError> {
        let Some(path) = &self.time_path else {
            return Ok(None);
        };
        let value = path.find_in(json);
        if value.is_none() && self.is_time_optional {
            return Ok(None);
        }
        match value.and_then(|value| self.parse_timestamp(value, last_timestamp)) {
            Some(timestamp @ 0..MAX_TIMESTAMP) => Ok(Some(timestamp)),
            _ => Err(MessageError::InvalidTimestamp { path: path.clone() }),
        }
    }

    fn parse_timestamp(&self, value: &Value, last_timestamp: Option<Time>) -> Option<Time> {
        if let Some(unix_time) = parse_number(value) {
            // For dates since 1974, the magnitude identifies the unit: s, ms, µs or ns.
            let microseconds_per_unit = match unix_time {
                ..1e11 => 1e6,
                ..1e14 => 1e3,
                ..1e17 => 1.0,
                _ => 1e-3,
            };
            return Some((unix_time * microseconds_per_unit).round() as Time);
        }
        let text = value.as_str()?.trim();
        if let Ok(timestamp) = text.parse::<Timestamp>() {
            return Some(timestamp.as_microsecond());
        }
        let ambiguous = self
            .timezone
            .to_ambiguous_timestamp(text.parse::<DateTime>().ok()?);
        let earlier = ambiguous.earlier().ok()?.as_microsecond();
        let later = ambiguous.later().ok()?.as_microsecond();
        let is_later_closer =
            last_timestamp.is_some_and(|last| last.abs_diff(later) < last.abs_diff(earlier));
        Some(if is_later_closer { later } else { earlier })
    }
}

/// Accepts a finite JSON number, or a string that contains one.
fn parse_number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
        .filter(|number| number.is_finite())
}
