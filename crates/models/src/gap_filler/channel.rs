//! The state of one input channel: its last value, that value's age, and its fault detectors.

use wattsplit_signal::{Name, Role, SECOND, SpikeFilter, StuckDetector, Time, format_duration};

use crate::Card;

/// Beyond any meter, and small enough that no sum of products overflows.
const MAX_READING: f32 = 1e9;
/// Extra inputs such as the weather are sampled this rarely.
const MIN_EXTRA_MAX_AGE: Time = 3 * 3_600 * SECOND;

#[derive(Clone)]
pub struct Channel {
    name: Name,
    /// The value used until the first measurement of a segment. The mains has none, since `other`
    /// would then be invented.
    imputation_value: Option<f32>,
    max_age: Time,
    spike_filter: SpikeFilter,
    stuck_detector: Option<StuckDetector>,
    /// The current row's reading after screening, or NaN.
    reading: f32,
    is_stuck: bool,
    last_value: Option<f32>,
    /// The time of `last_value`, or the start of the segment. `None` once `max_age` has been
    /// exceeded.
    valid_since: Option<Time>,
    stuck_row_count: usize,
    expired_row_count: usize,
}

impl Channel {
    /// `mean` is the channel's mean in training.
    pub fn new(card: &Card, name: Name, mean: f32, is_mains: bool) -> Self {
        Self {
            imputation_value: (!is_mains).then_some(mean),
            max_age: card.max_gap.max(if name.role() == Role::Extra {
                MIN_EXTRA_MAX_AGE
            } else {
                0
            }),
            spike_filter: SpikeFilter::new(&name, mean),
            stuck_detector: StuckDetector::for_column(&name, card.period),
            name,
            reading: f32::NAN,
            is_stuck: false,
            last_value: None,
            valid_since: Some(Time::MIN),
            stuck_row_count: 0,
            expired_row_count: 0,
        }
    }

    /// Takes the next row's `reading`. Spikes and stuck values count as unmeasured.
    #[inline]
    pub fn screen_reading(&mut self, reading: f32) {
        let reading = self.spike_filter.filter_value(reading);
        self.is_stuck = self
            .stuck_detector
            .as_mut()
            .is_some_and(|detector| detector.push(reading));
        self.stuck_row_count += usize::from(self.is_stuck);
        self.reading = if self.is_stuck { f32::NAN } else { reading };
    }

    /// Whether the current row measures this channel.
    pub fn is_measured(&self) -> bool {
        self.reading.is_finite()
    }

    /// Discards the last value after a gap that ended at `time`. A channel that had expired stays
    /// expired.
    pub fn restart(&mut self, time: Time) {
        self.last_value = None;
        self.valid_since = self.valid_since.map(|_| time);
    }

    /// Returns the value of the current row at `time`: measured, forward-filled or imputed.
    #[inline]
    pub fn resolve_value(&mut self, time: Time) -> Option<f32> {
        if self.is_measured() {
            self.last_value = Some(self.reading.clamp(-MAX_READING, MAX_READING));
            self.valid_since = Some(time);
            return self.last_value;
        }
        self.valid_since = self
            .valid_since
            .filter(|since| time.saturating_sub(*since) <= self.max_age);
        let value = self
            .valid_since
            .and(self.last_value.or(self.imputation_value));
        self.expired_row_count += usize::from(value.is_none() && !self.is_stuck);
        value
    }

    /// Describes why the current row has no value for this channel, if that is so.
    pub fn describe_outage(&self) -> Option<String> {
        match &self.stuck_detector {
            Some(detector) if self.is_stuck => {
                Some(format!("{} is stuck at {}", self.name, detector.value()))
            }
            _ if self.valid_since.is_none() => Some(format!(
                "{} has had no reading for over {}",
                self.name,
                format_duration(self.max_age)
            )),
            _ => None,
        }
    }

    /// Describes the readings that were not used.
    pub fn collect_warnings(&self) -> impl Iterator<Item = String> {
        let name = &self.name;
        let max_age = format_duration(self.max_age);
        let counts = [
            (
                self.spike_filter.spike_count(),
                "an implausible spike, and counts as unmeasured".to_owned(),
            ),
            (
                self.stuck_row_count,
                "stuck on one value, and counts as unmeasured".to_owned(),
            ),
            (
                self.expired_row_count,
                format!("missing beyond the gap limit of {max_age}, which leaves no estimate"),
            ),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let constant = self
            .stuck_detector
            .as_ref()
            .filter(|detector| detector.has_never_changed());
        let constant = constant.map(|detector| {
            format!(
                "{name} is constant at {}; check that the meter is not stuck",
                detector.value()
            )
        });
        counts
            .map(move |(count, cause)| format!("in {count} of the rows, {name} is {cause}"))
            .chain(constant)
    }
}
