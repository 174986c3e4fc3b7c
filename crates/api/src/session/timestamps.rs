//! Validation of a live meter's timestamps.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use wattsplit_signal::{SECOND, Time};

use super::event::{DropReason, Event};
use crate::Now;

/// The largest difference between two correct clocks.
const MAX_CLOCK_SKEW: Time = 60 * SECOND;
/// The number of consistent readings that confirms a clock in the future, or a clock that was set back.
const CONFIRMATION_COUNT: usize = 5;
/// A jump that fewer readings have followed can still be revoked.
const MAX_REVOCABLE_COUNT: usize = 10;
/// How long the first reading after a gap in replayed data waits for a contradiction.
const GAP_CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Jump {
    /// Ahead, but still in the past: a gap in data that is being replayed.
    Gap,
    Future,
    Back,
}

#[derive(Clone, Debug)]
struct PendingReading {
    time: Time,
    values: Vec<f32>,
    source: usize,
}

/// The time skipped by the last accepted jump, or all time before the first reading.
#[derive(Clone, Debug)]
struct SkippedSpan {
    span: std::ops::Range<Time>,
    /// The readings accepted since.
    reading_count: usize,
}

/// Drops late, duplicate and stray timestamps.
///
/// A reading is late relative to the last timestamp, so one wrong timestamp far ahead would make every
/// later reading late. A timestamp that jumps is therefore pending until other readings agree with it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TimestampValidator {
    last: Option<Time>,
    /// The last timestamp that was not in the future when it arrived.
    #[serde(rename = "credible")]
    last_valid: Option<Time>,
    #[serde(skip)]
    pending: Vec<PendingReading>,
    #[serde(skip)]
    jump: Option<(Jump, Instant)>,
    #[serde(skip)]
    skipped: Option<SkippedSpan>,
}

impl TimestampValidator {
    /// The timestamp of the last accepted reading.
    pub fn last_time(&self) -> Option<Time> {
        self.last
    }

    /// Validates a reading. A step of up to `max_step` is not a jump.
    pub(super) fn push(
        &mut self,
        time: Time,
        values: &[f32],
        source: usize,
        max_step: Time,
        now: Now,
        emit: &mut impl FnMut(Event),
    ) {
        let pending_time = self.pending.last().map(|reading| reading.time);
        if [self.last, pending_time].contains(&Some(time)) {
            return emit(Event::Dropped {
                source,
                reason: DropReason::Duplicate,
            });
        }
        if matches!(self.jump, Some((Jump::Gap, _))) && pending_time < Some(time) {
            self.accept_pending(now, emit);
        }
        let horizon = now.wall + MAX_CLOCK_SKEW;
        let jump = match self.last {
            Some(last) if time < last && self.is_clock_correction(time, horizon) => {
                Some(Jump::Back)
            }
            Some(last) if time < last => {
                return emit(Event::Dropped {
                    source,
                    reason: DropReason::Late,
                });
            }
            Some(last) if time - last <= max_step => None,
            _ if time > horizon => Some(Jump::Future),
            Some(_) if time < now.wall - MAX_CLOCK_SKEW => Some(Jump::Gap),
            _ => None,
        };
        // A meter with a long period has steps beyond `max_step` too, so any later timestamp confirms.
        let is_consistent = pending_time.is_some_and(|pending| time > pending);
        if !is_consistent || jump != self.jump.map(|(jump, _)| jump) {
            self.drop_pending(emit);
        }
        if jump.is_none() {
            self.jump = None;
            if self.last.is_none() {
                self.skipped = Some(SkippedSpan {
                    span: Time::MIN..time,
                    reading_count: 0,
                });
            }
            return self.accept_reading(time, values, source, now, emit);
        }
        self.pending.push(PendingReading {
            time,
            values: values.to_vec(),
            source,
        });
        self.jump = jump.map(|jump| (jump, now.instant));
        if self.pending.len() >= CONFIRMATION_COUNT {
            self.accept_pending(now, emit);
        }
    }

    /// Accepts a gap that no reading has contradicted in time.
    pub(super) fn tick(&mut self, now: Now, emit: &mut impl FnMut(Event)) {
        if matches!(self.jump, Some((Jump::Gap, since)) if now.since(since) > GAP_CONFIRMATION_TIMEOUT)
        {
            self.accept_pending(now, emit);
        }
    }

    /// Resolves the pending readings at the end of the input.
    pub(super) fn finish(&mut self, now: Now, emit: &mut impl FnMut(Event)) {
        match self.jump {
            Some((Jump::Gap, _)) => self.accept_pending(now, emit),
            // Data that is entirely in the future, such as a simulation, has no stray timestamp.
            Some((Jump::Future, _)) if self.last_valid.is_none() => self.accept_pending(now, emit),
            _ => self.drop_pending(emit),
        }
    }

    /// Whether a reading at `time`, before the last one, suggests that the last timestamps were wrong.
    fn is_clock_correction(&self, time: Time, horizon: Time) -> bool {
        let is_new = self
            .last_valid
            .is_none_or(|valid| time > valid || valid > horizon);
        let returns_from_future = self.last > Some(horizon) && time <= horizon && is_new;
        let revokes_jump = |skipped: &SkippedSpan| {
            skipped.reading_count < MAX_REVOCABLE_COUNT && skipped.span.contains(&time)
        };
        returns_from_future || self.skipped.as_ref().is_some_and(revokes_jump)
    }

    fn accept_pending(&mut self, now: Now, emit: &mut impl FnMut(Event)) {
        let Some((jump, _)) = self.jump.take() else {
            return;
        };
        let span = self.last.map_or(Time::MIN, |last| last + 1)..self.pending[0].time;
        self.skipped = (jump != Jump::Back).then_some(SkippedSpan {
            span,
            reading_count: 0,
        });
        if jump == Jump::Back {
            emit(Event::Rewound);
        }
        for PendingReading {
            time,
            values,
            source,
        } in std::mem::take(&mut self.pending)
        {
            self.accept_reading(time, &values, source, now, emit);
        }
    }

    fn accept_reading(
        &mut self,
        time: Time,
        values: &[f32],
        source: usize,
        now: Now,
        emit: &mut impl FnMut(Event),
    ) {
        self.last = Some(time);
        if time <= now.wall + MAX_CLOCK_SKEW {
            self.last_valid = self.last;
        }
        self.skipped
            .iter_mut()
            .for_each(|skipped| skipped.reading_count += 1);
        emit(Event::Accepted {
            time,
            values,
            source,
        });
    }

    fn drop_pending(&mut self, emit: &mut impl FnMut(Event)) {
        let is_back = matches!(self.jump.take(), Some((Jump::Back, _)));
        let reason = if is_back {
            DropReason::Late
        } else {
            DropReason::ClockJump
        };
        self.pending.drain(..).for_each(|reading| {
            emit(Event::Dropped {
                source: reading.source,
                reason,
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Time = 60 * SECOND;

    /// Returns the outcome of readings whose timestamps are these many minutes from now.
    fn validate_minutes(minutes: &[Time]) -> String {
        let (now, mut validator, mut words) =
            (Now::read(), TimestampValidator::default(), Vec::new());
        let mut emit = |event: Event| {
            words.push(match event {
                Event::Accepted { time, .. } => ((time - now.wall) / MINUTE).to_string(),
                Event::Dropped { reason, .. } => format!("{reason:?}"),
                other => format!("{other:?}"),
            });
        };
        for minute in minutes {
            validator.push(
                now.wall + minute * MINUTE,
                &[],
                0,
                10 * MINUTE,
                now,
                &mut emit,
            );
        }
        validator.tick(now.later(MINUTE), &mut emit);
        validator.finish(now, &mut emit);
        words.join(" ")
    }

    #[test]
    fn replayed_data_passes_with_its_gaps() {
        assert_eq!(
            validate_minutes(&[-900, -899, -500, -400, -399, -100]),
            "-900 -899 -500 -400 -399 -100"
        );
    }

    #[test]
    fn late_and_duplicate_timestamps_are_dropped() {
        assert_eq!(
            validate_minutes(&[-9, -8, -8, -9, -5000, -7]),
            "-9 -8 Duplicate Late Late -7"
        );
    }

    #[test]
    fn a_stray_timestamp_does_not_make_the_rest_late() {
        assert_eq!(validate_minutes(&[-900, -500, -899]), "-900 ClockJump -899");
        assert_eq!(
            validate_minutes(&[-2, 9000, 9001, -1]),
            "-2 ClockJump ClockJump -1"
        );
        assert_eq!(validate_minutes(&[9000, -1]), "ClockJump -1");
        assert_eq!(validate_minutes(&[-2, -1, 9000]), "-2 -1 ClockJump");
    }

    #[test]
    fn an_accepted_stray_timestamp_is_revoked() {
        let resumed = "Rewound -899 -898 -897 -896 -895";
        assert_eq!(
            validate_minutes(&[-50, -899, -898, -897, -896, -895]),
            format!("-50 {resumed}")
        );
        let minutes = [-900, -50, -49, -899, -898, -897, -896, -895];
        assert_eq!(
            validate_minutes(&minutes),
            format!("-900 -50 -49 {resumed}")
        );
    }

    #[test]
    fn a_clock_that_stays_ahead_is_followed_there_and_back() {
        let minutes = [-20, 60, 61, 62, 63, 64, -30, -9, -8, -7, -6, -5];
        assert_eq!(
            validate_minutes(&minutes),
            "-20 60 61 62 63 64 Late Rewound -9 -8 -7 -6 -5"
        );
        assert_eq!(validate_minutes(&[60, 120]), "60 120");
    }
}
