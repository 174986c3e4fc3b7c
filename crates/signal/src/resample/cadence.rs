//! Statistics of the steps between one meter's readings.

use serde::{Deserialize, Serialize};

use crate::{SECOND, Time};

/// Just over two of Tasmota's default reporting intervals.
const MAX_IDLE_STEP: Time = 11 * 60 * SECOND;
/// Bounds the rows that one reading can produce.
const MAX_HOLD_PERIODS: Time = 1_000;
/// The number of periods after which a step length that has not recurred is discarded.
const EXPIRY_PERIODS: Time = 1_440;
/// The number of consecutive in-phase readings that makes an irregular meter periodic again.
const MIN_PERIODIC_READINGS: u8 = 10;

/// A step length and the timestamp at which it last occurred.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct ObservedStep {
    length: Time,
    time: Time,
}

/// Every `period` parameter is the resampler's period in microseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Cadence {
    /// The last two steps, newest first.
    steps: [Option<Time>; 2],
    shortest: Option<ObservedStep>,
    /// The longest step that is part of the meter's cadence rather than an outage.
    idle: Option<ObservedStep>,
    /// The nominal timestamp of the last in-phase reading, and the number of such readings in a row.
    phase_run: (Time, u8),
}

impl Cadence {
    pub fn last_step(&self) -> Option<Time> {
        self.steps[0]
    }

    /// Records the `step` that ended at `time`.
    pub fn record_step(&mut self, time: Time, step: Time, period: Time) {
        let is_current =
            |known: &ObservedStep| time.saturating_sub(known.time) <= EXPIRY_PERIODS * period;
        self.shortest = Some(match self.shortest.filter(is_current) {
            Some(known) if step / 2 >= known.length => known,
            Some(known) => ObservedStep {
                length: step.min(known.length),
                time,
            },
            None => ObservedStep { length: step, time },
        });

        // An outage is followed by short steps, so two long steps in a row are the meter's idle cadence.
        self.idle = self.idle.filter(is_current);
        let max_step = MAX_IDLE_STEP.max(4 * period).min(MAX_HOLD_PERIODS * period);
        let long_steps = (4 * period / 3).min(MAX_IDLE_STEP / 2) + 1..=max_step;
        if let Some(previous) = self.steps[0].filter(|previous| long_steps.contains(previous))
            && long_steps.contains(&step)
        {
            let length = step
                .max(previous)
                .max(self.idle.map_or(0, |known| known.length));
            self.idle = Some(ObservedStep { length, time });
        }

        let (last_slot, count) = self.phase_run;
        let slot = last_slot.saturating_add(period);
        self.phase_run = match time.abs_diff(slot) <= period as u64 / 4 {
            true => (slot, count.saturating_add(1)),
            false => (time, 0),
        };
        self.steps = [Some(step), self.steps[0]];
    }

    /// Whether the recent readings arrived one period apart, at a constant phase.
    pub fn is_periodic(&self) -> bool {
        self.phase_run.1 >= MIN_PERIODIC_READINGS
    }

    /// The longest step across which a reading is held, given the step that preceded that reading.
    pub fn max_hold(&self, preceding_step: Option<Time>, period: Time) -> Time {
        let expected_step = preceding_step.map_or(period, |step| step.min(period));
        let base = (5 * period / 3).min(MAX_IDLE_STEP.max(5 * expected_step / 3));
        base.max(self.idle.map_or(0, |idle| idle.length + idle.length / 4))
    }

    /// Whether the shortest recent step is one period, within jitter. A short run must be more exact.
    pub fn has_one_reading_per_period(&self, period: Time) -> bool {
        let tolerance = if self.is_periodic() {
            period / 3
        } else {
            period / 8
        };
        self.shortest
            .is_some_and(|shortest| (shortest.length - period).abs() <= tolerance)
    }

    /// The step of a meter that reports at an exact rate and has not recently reported faster.
    pub fn exact_step(&self) -> Option<Time> {
        self.steps[0].filter(|step| {
            self.steps[1] == Some(*step)
                && self
                    .shortest
                    .is_some_and(|shortest| shortest.length == *step)
        })
    }
}
