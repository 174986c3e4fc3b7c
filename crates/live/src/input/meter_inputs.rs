//! Combines the sources of one meter into readings.

use std::time::{Duration, Instant};

use wattsplit_signal::{Name, Quantity, Role, SECOND, Time};

use super::device::AvailabilityKind;
use super::message::average_voltages;
use super::rejection::RejectReason;
use super::source::Source;
use crate::clock::{Now, to_std_duration};

/// Messages on different topics within this duration form one reading.
pub const BURST_WINDOW: Time = SECOND / 2;

/// A reading that is delayed by more than this is not combined with other sources' current values.
const MAX_RELATIVE_DELAY: Duration = Duration::from_secs(60);

/// The value of every column at one time. Unknown values are NaN.
#[derive(Clone, Debug)]
pub struct Reading {
    pub time: Time,
    pub values: Vec<f32>,
    /// The source that provided `time`.
    pub source_index: usize,
}

pub enum InputEvent {
    MainsReading(Reading),
    /// A passive source has new values as of `time`.
    PassiveUpdate {
        time: Time,
    },
}

/// An incomplete reading, for which messages on other topics are still expected.
struct Burst {
    time: Time,
    source_index: usize,
    started_at: Instant,
}

pub struct MeterInputs {
    pub columns: Vec<Name>,
    pub sources: Vec<Source>,
    burst: Option<Burst>,
}

impl MeterInputs {
    pub fn new(columns: Vec<Name>, sources: Vec<Source>) -> Self {
        Self {
            columns,
            sources,
            burst: None,
        }
    }

    /// Returns whether readings get the arrival time, because no mains source sends timestamps.
    pub fn is_timed_by_arrival(&self) -> bool {
        self.sources
            .iter()
            .all(|source| source.is_passive || source.last_timestamp.is_none())
    }

    /// Handles a message on the topic of `source_index`, and appends the results to `events`.
    pub fn handle_message(
        &mut self,
        source_index: usize,
        payload: &[u8],
        now: Now,
        events: &mut Vec<InputEvent>,
    ) {
        let source = &mut self.sources[source_index];
        let message = match source.layout.parse_message(payload, source.last_timestamp) {
            Ok(message) => message,
            Err(error) => {
                source.last_error = Some(error);
                return source.record_rejection(RejectReason::Malformed);
            }
        };
        if source.detect_cached_state(&message) {
            return source.record_rejection(RejectReason::Retained);
        }
        if message.values.iter().all(Option::is_none) {
            // A partial update of unrelated keys confirms that the held values are still valid.
            return source.apply_message(&message, now);
        }
        let time = message.timestamp.unwrap_or(now.wall);
        if source.is_passive {
            let is_late = message.timestamp.is_some()
                && source.last_timestamp.is_some_and(|last_timestamp| {
                    time < last_timestamp && last_timestamp <= now.wall
                });
            if is_late {
                return source.record_rejection(RejectReason::Late);
            }
            source.apply_message(&message, now);
            source.last_timestamp = message.timestamp;
            return events.push(InputEvent::PassiveUpdate { time });
        }
        if message.timestamp.is_none() && self.has_timestamped_mains(source_index, now) {
            // A reading at the arrival time would make the next timestamped reading late.
            let source = &mut self.sources[source_index];
            source.last_timestamp = None;
            return source.apply_message(&message, now);
        }
        if self.sources[source_index].is_in_burst
            || self
                .burst
                .as_ref()
                .is_some_and(|burst| (time - burst.time).abs() > BURST_WINDOW)
        {
            self.end_burst(now, events);
        }
        let source = &mut self.sources[source_index];
        source.apply_message(&message, now);
        if !source.has_value() {
            return source.record_rejection(RejectReason::Malformed);
        }
        source.last_timestamp = message.timestamp;
        source.is_in_burst = true;
        self.burst.get_or_insert(Burst {
            time,
            source_index,
            started_at: now.instant,
        });
        let is_pending = |source: &Source| {
            let has_same_clock = source.last_timestamp.is_some() == message.timestamp.is_some();
            has_same_clock && !source.is_in_burst && !source.is_passive && source.is_alive(now)
        };
        if !self.sources.iter().any(is_pending) {
            self.end_burst(now, events);
        }
    }

    /// Handles an availability message for `source_index`. An offline source's values expire at
    /// once.
    pub fn set_availability(
        &mut self,
        source_index: usize,
        kind: AvailabilityKind,
        is_online: bool,
        now: Now,
        events: &mut Vec<InputEvent>,
    ) {
        if !is_online && !self.sources[source_index].is_passive {
            self.end_burst(now, events);
        }
        self.sources[source_index].set_availability(kind, is_online);
    }

    pub fn has_mains_value(&self, now: Now) -> bool {
        self.contains_mains_value(&self.compute_values(now))
    }

    /// Completes a reading that has waited longer than [`BURST_WINDOW`] for other topics.
    pub fn end_expired_burst(&mut self, now: Now, events: &mut Vec<InputEvent>) {
        if self
            .burst
            .as_ref()
            .is_some_and(|burst| now.since(burst.started_at) > to_std_duration(BURST_WINDOW))
        {
            self.end_burst(now, events);
        }
    }

    pub fn discard_held_values(&mut self) {
        self.sources
            .iter_mut()
            .for_each(Source::discard_held_values);
    }

    /// Returns the current value of each column: the sum of the terms, or the mean for a voltage.
    pub fn compute_values(&self, now: Now) -> Vec<f32> {
        let compute_value = |(column_index, name): (usize, &Name)| {
            let values = self
                .sources
                .iter()
                .flat_map(|source| source.iter_column_values(column_index, now));
            match name.quantity() {
                Some(Quantity::V) => average_voltages(&values.collect::<Vec<_>>()),
                _ => values.fold(0.0, |sum, value| sum + value),
            }
        };
        self.columns.iter().enumerate().map(compute_value).collect()
    }

    fn contains_mains_value(&self, values: &[f32]) -> bool {
        let is_mains = |name: &Name| matches!(name.role(), Role::Mains | Role::Phase);
        self.columns
            .iter()
            .zip(values)
            .any(|(name, value)| value.is_finite() && is_mains(name))
    }

    /// Returns whether a live mains source other than `excluded_index` sends timestamps.
    fn has_timestamped_mains(&self, excluded_index: usize, now: Now) -> bool {
        self.sources.iter().enumerate().any(|(index, source)| {
            index != excluded_index
                && !source.is_passive
                && source.last_timestamp.is_some()
                && source.is_alive(now)
        })
    }

    fn end_burst(&mut self, now: Now, events: &mut Vec<InputEvent>) {
        let Some(Burst {
            time, source_index, ..
        }) = self.burst.take()
        else {
            return;
        };
        let mut values = self.compute_values(now);
        let reading_delay = self.sources[source_index].delay;
        for source in &mut self.sources {
            source.is_in_burst = false;
            if reading_delay > source.delay + MAX_RELATIVE_DELAY {
                for term in &source.layout.terms {
                    values[term.column_index] = f32::NAN;
                }
            }
        }
        if self.contains_mains_value(&values) {
            events.push(InputEvent::MainsReading(Reading {
                time,
                values,
                source_index,
            }));
        }
    }
}
