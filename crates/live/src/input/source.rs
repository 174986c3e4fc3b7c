//! The latest values and the counters of one topic of a meter.

use std::time::{Duration, Instant};

use log::warn;
use wattsplit_signal::Time;

use super::device::AvailabilityKind;
use super::message::{Message, MessageError, MessageLayout};
use super::rejection::RejectReason;
use crate::clock::{Now, to_std_duration};

/// The number of partial updates without a value after which a warning is logged.
const MAX_EMPTY_MESSAGES: u64 = 20;

pub struct Source {
    pub topic: String,
    pub plug_name: Option<String>,
    pub availability_topics: Vec<(String, AvailabilityKind)>,
    /// A passive source (a plug or an extra input) contributes values but never triggers a reading.
    pub is_passive: bool,
    /// Replaces the values while the source is not alive. Set by the `when_silent` key.
    pub fallback_value: f32,
    pub message_count: u64,
    /// Indexed by [`RejectReason`].
    pub rejection_counts: [u64; RejectReason::ALL.len()],
    pub last_received_at: Option<Instant>,
    /// The error of the last message that gave no value.
    pub(super) last_error: Option<MessageError>,
    pub(super) layout: MessageLayout,
    pub(super) last_timestamp: Option<Time>,
    /// Whether the source has given a value since the last reading.
    pub(super) is_in_burst: bool,
    /// The excess latency of the last timestamped message, as in a backlog after an outage.
    pub(super) delay: Duration,
    /// The duration for which `values` stay valid after a message.
    hold: Duration,
    values: Vec<f32>,
    /// The preset variant that a message last matched.
    variant_index: usize,
    /// For each term, the last value that the device sent. Kept across `hold` and reconnections.
    last_sent_values: Vec<Option<f32>>,
    /// Whether the device or the bridge has gone offline since the last message.
    is_expired: bool,
    /// Whether a bridge reports the device as offline, and so may repeat the cached state.
    is_offline_behind_bridge: bool,
}

impl Source {
    pub fn new(topic: String, layout: MessageLayout, hold: Duration) -> Self {
        let term_count = layout.terms.len();
        Self {
            topic,
            plug_name: None,
            availability_topics: Vec::new(),
            is_passive: false,
            fallback_value: f32::NAN,
            message_count: 0,
            rejection_counts: [0; RejectReason::ALL.len()],
            last_received_at: None,
            last_error: None,
            layout,
            last_timestamp: None,
            is_in_burst: false,
            delay: Duration::ZERO,
            hold,
            values: vec![f32::NAN; term_count],
            variant_index: 0,
            last_sent_values: vec![None; term_count],
            is_expired: false,
            is_offline_behind_bridge: false,
        }
    }

    pub fn is_alive(&self, now: Now) -> bool {
        !self.is_expired
            && self
                .last_received_at
                .is_some_and(|received_at| now.since(received_at) <= self.hold)
    }

    pub fn has_value(&self) -> bool {
        self.values.iter().any(|value| value.is_finite())
    }

    /// Returns the reason for a missing value, or else for the last malformed message.
    pub fn describe_problem(&self) -> Option<String> {
        if self.is_expired {
            Some("the device went offline, and has sent no value since".to_owned())
        } else {
            self.last_error.as_ref().map(ToString::to_string)
        }
    }

    /// Counts a dropped message. Warns only at powers of ten, which bounds the size of the log.
    pub fn record_rejection(&mut self, reason: RejectReason) {
        let count = &mut self.rejection_counts[reason as usize];
        *count += 1;
        let is_routine = matches!(reason, RejectReason::Retained | RejectReason::Duplicate);
        if *count == 10_u64.pow(count.ilog10()) && !(is_routine && *count < 100) {
            let cause = match &self.last_error {
                Some(error) if reason == RejectReason::Malformed => error.to_string(),
                _ => reason.description().to_owned(),
            };
            warn!(
                "{}: dropped a message ({count} so far): {cause}",
                self.topic
            );
        }
    }

    pub(super) fn set_availability(&mut self, kind: AvailabilityKind, is_online: bool) {
        self.is_expired |= !is_online;
        if kind == AvailabilityKind::BridgedDevice {
            self.is_offline_behind_bridge = !is_online;
        }
    }

    /// Returns whether `message` is a bridge's cached state of an offline device. A changed value
    /// is not, so an outdated retained `offline` cannot hide a working device.
    pub(super) fn detect_cached_state(&mut self, message: &Message) -> bool {
        if !self.is_offline_behind_bridge {
            return false;
        }
        let mut value_pairs = self.last_sent_values.iter().zip(&message.values);
        let has_changed = value_pairs
            .any(|pair| matches!(pair, (Some(last), Some(new)) if (last - new).abs() > 0.0));
        self.record_sent_values(message);
        self.is_offline_behind_bridge = !has_changed;
        !has_changed
    }

    /// Updates the held values. With a partial layout, terms absent from `message` are unchanged.
    pub(super) fn apply_message(&mut self, message: &Message, now: Now) {
        self.update_delay(message, now);
        let keeps_absent_terms = self.layout.is_partial && self.is_alive(now);
        for (value, new_value) in self.values.iter_mut().zip(&message.values) {
            *value = new_value.unwrap_or(if keeps_absent_terms { *value } else { f32::NAN });
        }
        self.record_sent_values(message);
        self.variant_index = message.variant_index.unwrap_or(self.variant_index);
        self.is_expired = false;
        self.last_received_at = Some(now.instant);
        // Any partial update is valid, so a wrong path is detectable only by the lack of values.
        if !self.has_value() {
            let error = self
                .last_error
                .insert(self.layout.describe_missing_fields());
            if self.message_count == MAX_EMPTY_MESSAGES {
                warn!(
                    "{}: after {MAX_EMPTY_MESSAGES} messages, {error}",
                    self.topic
                );
            }
        } else if self.rejection_counts[RejectReason::Malformed as usize] == 0 {
            self.last_error = None;
        }
    }

    pub(super) fn discard_held_values(&mut self) {
        self.values.fill(f32::NAN);
    }

    /// Returns the current values that the source contributes to `column_index`.
    pub(super) fn iter_column_values(
        &self,
        column_index: usize,
        now: Now,
    ) -> impl Iterator<Item = f32> {
        let terms = &self.layout.terms;
        let is_alive = self.is_alive(now);
        let indices =
            (0..terms.len()).filter(move |index| terms[*index].column_index == column_index);
        let has_column = indices.clone().next().is_some();
        let live_indices = indices.filter(move |index| is_alive && self.is_term_in_use(*index));
        let needs_fallback = has_column && live_indices.clone().next().is_none();
        let fallback = needs_fallback.then_some(if is_alive {
            f32::NAN
        } else {
            self.fallback_value
        });
        live_indices.map(|index| self.values[index]).chain(fallback)
    }

    /// Compares elapsed times, so a constant offset of the device's clock is no delay.
    fn update_delay(&mut self, message: &Message, now: Now) {
        self.delay = match (
            message.timestamp,
            self.last_timestamp,
            self.last_received_at,
        ) {
            (Some(timestamp), Some(last_timestamp), Some(last_received_at))
                if timestamp >= last_timestamp =>
            {
                // Discounting 1 % keeps the drift of a slow clock from accumulating.
                (self.delay + now.since(last_received_at).mul_f64(0.99))
                    .saturating_sub(to_std_duration(timestamp - last_timestamp))
            }
            _ => Duration::ZERO,
        };
    }

    fn record_sent_values(&mut self, message: &Message) {
        for (last_value, value) in self.last_sent_values.iter_mut().zip(&message.values) {
            *last_value = value.or(*last_value);
        }
    }

    fn is_term_in_use(&self, term_index: usize) -> bool {
        self.layout.terms[term_index]
            .variant_index
            .is_none_or(|variant_index| {
                variant_index == self.variant_index
                    && (variant_index == 0 || self.last_sent_values[term_index].is_some())
            })
    }
}
