//! Time-weighted resampling onto a period's grid.

mod cadence;

use cadence::Cadence;
use serde::{Deserialize, Serialize};

use crate::{Period, Time};

/// The result of [`Resampler::push`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PushOutcome {
    /// The reading counts towards an interval.
    Used,
    /// The reading has the previous timestamp. Only columns that were NaN at that timestamp are used.
    Duplicate,
    /// The reading is older than the previous one, or its interval has already been emitted.
    Late,
    /// The reading has no value, and counts as a missing row.
    Empty,
}

/// The readings of an interval that has not been emitted, in a form that is independent of the period.
#[derive(Clone, Debug)]
pub struct PartialInterval {
    /// The start of the time that `means` cover.
    pub start: Time,
    /// The mean of each column from `start` to `last_time`.
    pub means: Vec<f32>,
    /// The timestamp of the last reading.
    pub last_time: Time,
    /// The value of each column at `last_time`.
    pub last_values: Vec<f32>,
}

/// Resamples readings of any spacing onto a period's grid, one reading at a time and without allocating.
///
/// A reading holds until the next one, and an interval's value is the time-weighted mean, which
/// conserves energy. A step longer than the meter's cadence is a gap. Readings about one period apart
/// are aligned to one interval each, so that jitter causes neither smoothing, collisions nor gaps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resampler {
    period: Period,
    columns: Vec<Accumulator>,
    cadence: Cadence,
    position: Option<Position>,
    #[serde(skip)]
    max_silence: Time,
    #[serde(skip)]
    means: Vec<f32>,
}

/// The integral of one column over the current interval.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Accumulator {
    /// The column's value in the last reading.
    held: Option<f32>,
    integral: f64,
    duration: Time,
}

impl Accumulator {
    fn compute_mean(&self) -> Option<f32> {
        if self.duration > 0 {
            Some((self.integral / self.duration as f64) as f32)
        } else {
            self.held
        }
    }
}

/// The last reading and the current interval.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Position {
    last_time: Time,
    interval_start: Time,
    /// The end of the time that has been integrated.
    cursor: Time,
    is_open: bool,
    /// Whether the interval holds exactly one reading, which stands for the whole interval.
    is_aligned: bool,
    /// Whether the last reading was the first, or followed a gap.
    follows_gap: bool,
}

impl Resampler {
    /// Creates a resampler for readings of `column_count` values.
    pub fn new(period: Period, column_count: usize) -> Self {
        Self {
            period,
            columns: vec![Accumulator::default(); column_count],
            cadence: Cadence::default(),
            position: None,
            max_silence: 0,
            means: Vec::with_capacity(column_count),
        }
    }

    /// Creates a resampler that continues `partial`. `emit` receives any intervals that `partial` spans.
    pub fn from_partial(
        period: Period,
        partial: &PartialInterval,
        mut emit: impl FnMut(Time, &[f32]),
    ) -> Self {
        let mut resampler = Self::new(period, partial.means.len());
        let mut position = Position {
            last_time: partial.last_time,
            interval_start: period.floor(partial.start),
            cursor: partial.start,
            is_open: true,
            is_aligned: false,
            follows_gap: false,
        };
        resampler.store_values(&partial.means);
        resampler.advance(&mut position, partial.last_time, Time::MAX, &mut emit);
        resampler.store_values(&partial.last_values);
        resampler.position = Some(position);
        resampler
    }

    /// The period of the output grid.
    pub fn period(&self) -> Period {
        self.period
    }

    /// The number of values in a reading.
    pub fn column_count(&self) -> usize {
        self.columns.len()
    }

    /// The timestamp of the last reading.
    pub fn last_time(&self) -> Option<Time> {
        self.position.map(|position| position.last_time)
    }

    /// Holds readings across steps of up to `max_silence`, for a meter that reports only on change.
    pub fn set_max_silence(&mut self, max_silence: Time) {
        self.max_silence = max_silence;
    }

    /// Returns the readings that have not been emitted, if there are any.
    pub fn to_partial(&self) -> Option<PartialInterval> {
        let position = self.position.filter(|position| position.is_open)?;
        let collect = |value: fn(&Accumulator) -> Option<f32>| {
            self.columns
                .iter()
                .map(|column| value(column).unwrap_or(f32::NAN))
                .collect()
        };
        let covered = self
            .columns
            .iter()
            .map(|column| column.duration)
            .max()
            .unwrap_or(0);
        Some(PartialInterval {
            start: position.cursor - covered,
            means: collect(Accumulator::compute_mean),
            last_time: position.last_time.max(position.cursor),
            last_values: collect(|column| column.held),
        })
    }

    /// Adds a reading, with NaN for unmeasured columns. `emit` receives the start and the means of each
    /// interval that the reading completes.
    pub fn push(
        &mut self,
        time: Time,
        values: &[f32],
        mut emit: impl FnMut(Time, &[f32]),
    ) -> PushOutcome {
        if !values.iter().any(|value| value.is_finite()) {
            return PushOutcome::Empty;
        }
        let Some(mut position) = self.position else {
            self.position = Some(self.open_aligned(time, self.align(time), true));
            self.store_values(values);
            return PushOutcome::Used;
        };
        let (period, step) = (
            self.period.micros(),
            time.saturating_sub(position.last_time),
        );
        if step < 0 {
            return PushOutcome::Late;
        }
        if step == 0 {
            self.fill_values(values);
            return PushOutcome::Duplicate;
        }
        let preceding_step = self.cadence.last_step();
        self.cadence.record_step(time, step, period);
        let max_hold = self
            .cadence
            .max_hold(preceding_step, period)
            .max(self.max_silence);

        if position.is_aligned {
            if let Some(start) = self.find_aligned_start(&position, time) {
                let follows_gap = step > (5 * period / 3).max(self.max_silence);
                self.advance(
                    &mut position,
                    start,
                    if follows_gap { period } else { Time::MAX },
                    &mut emit,
                );
                self.position = Some(self.open_aligned(time, start, follows_gap));
                self.store_values(values);
                return PushOutcome::Used;
            }
            position.is_aligned = false;
            if position.is_open && position.follows_gap {
                position.interval_start = self.period.floor(position.last_time);
                position.cursor = position.last_time;
            }
        }

        let aligned_start = Some(self.align(time))
            .filter(|start| self.cadence.is_periodic() && *start > position.interval_start);
        let target = aligned_start.unwrap_or(time).max(position.cursor);
        let is_late = !position.is_open && self.period.floor(target) <= position.interval_start;
        position.follows_gap = step > max_hold;
        if !is_late {
            let hold = if position.follows_gap {
                max_hold.min(period)
            } else {
                Time::MAX
            };
            self.advance(&mut position, target, hold, &mut emit);
        }
        self.position = Some(Position {
            last_time: time,
            is_aligned: aligned_start.is_some(),
            ..position
        });
        self.store_values(values);
        if is_late {
            PushOutcome::Late
        } else {
            PushOutcome::Used
        }
    }

    /// Emits the open interval if the meter's cadence shows that no further reading will fall into it.
    ///
    /// Live callers use this to avoid waiting for the next reading. It does nothing for a meter with
    /// an irregular cadence, or before the second reading.
    pub fn close_if_complete(&mut self, emit: impl FnMut(Time, &[f32])) {
        let Some(Position {
            last_time,
            interval_start,
            is_aligned,
            ..
        }) = self.position
        else {
            return;
        };
        let (period, offset) = (self.period.micros(), last_time - interval_start);
        let is_complete = match is_aligned {
            true => self.cadence.has_one_reading_per_period(period) && offset > -period / 3,
            false => self
                .cadence
                .exact_step()
                .is_some_and(|step| offset.saturating_add(step) >= period),
        };
        if is_complete {
            self.close(emit);
        }
    }

    /// Emits the open interval, if there is one.
    pub fn close(&mut self, mut emit: impl FnMut(Time, &[f32])) {
        let Some(mut position) = self.position else {
            return;
        };
        let max_hold = self
            .cadence
            .max_hold(self.cadence.last_step(), self.period.micros());
        self.close_interval(&mut position, max_hold.max(self.max_silence), &mut emit);
        self.position = Some(position);
    }

    /// Stops holding the last reading, because readings after it may have been lost.
    pub fn interrupt(&mut self) {
        let Some(mut position) = self.position else {
            return;
        };
        if position.is_open {
            let interval_end = position.interval_start.saturating_add(self.period.micros());
            let step = self.cadence.last_step().unwrap_or(1);
            let end = position.cursor.saturating_add(step).min(interval_end - 1);
            self.integrate(&mut position, end);
        }
        self.columns
            .iter_mut()
            .for_each(|column| column.held = None);
        self.position = Some(Position {
            follows_gap: false,
            ..position
        });
    }

    /// The interval of a reading that is alone in its period. A reading up to a quarter of a period
    /// before a boundary belongs to the interval after that boundary.
    fn align(&self, time: Time) -> Time {
        self.period
            .floor(time.saturating_add(self.period.micros() / 4))
    }

    /// Returns the interval of a reading at `time`, or `None` if that reading breaks the periodic cadence.
    fn find_aligned_start(&self, position: &Position, time: Time) -> Option<Time> {
        let (period, step) = (
            self.period.micros(),
            time.saturating_sub(position.last_time),
        );
        if step > 5 * period / 3 {
            let is_in_phase = (step % period).min(period - step % period) <= period / 3;
            return (is_in_phase || step > self.max_silence).then(|| self.align(time));
        }
        let start = position.interval_start.saturating_add(period);
        let is_near = (-period / 2 + 1..period).contains(&time.saturating_sub(start));
        ((step - period).abs() <= period / 3 && is_near).then_some(start)
    }

    fn open_aligned(&mut self, last_time: Time, start: Time, follows_gap: bool) -> Position {
        self.reset_integrals();
        Position {
            last_time,
            interval_start: start,
            cursor: start,
            is_open: true,
            is_aligned: true,
            follows_gap,
        }
    }

    /// Moves `position` to `target` and emits each interval that ends before `target`. The last reading
    /// holds for `hold`, or until `target` if `hold` is `Time::MAX`.
    fn advance(
        &mut self,
        position: &mut Position,
        target: Time,
        hold: Time,
        emit: &mut impl FnMut(Time, &[f32]),
    ) {
        let (period, target_start) = (self.period.micros(), self.period.floor(target));
        if target_start > position.interval_start {
            self.close_interval(position, hold, emit);
            if hold < Time::MAX {
                self.columns
                    .iter_mut()
                    .for_each(|column| column.held = None);
            }
            let first_skipped = position.interval_start + period;
            if first_skipped < target_start
                && self.columns.iter().any(|column| column.held.is_some())
            {
                self.means.clear();
                self.means.extend(
                    self.columns
                        .iter()
                        .map(|column| column.held.unwrap_or(f32::NAN)),
                );
                (first_skipped..target_start)
                    .step_by(period as usize)
                    .for_each(|start| emit(start, &self.means));
            }
            self.reset_integrals();
            *position = Position {
                interval_start: target_start,
                cursor: target_start,
                is_open: true,
                ..*position
            };
        }
        let end = target.min(position.cursor.saturating_add(hold));
        self.integrate(position, end);
        position.cursor = target;
    }

    fn close_interval(
        &mut self,
        position: &mut Position,
        hold: Time,
        emit: &mut impl FnMut(Time, &[f32]),
    ) {
        if !std::mem::take(&mut position.is_open) {
            return;
        }
        let interval_end = position.interval_start.saturating_add(self.period.micros());
        let cursor = position.cursor;
        self.integrate(position, interval_end.min(cursor.saturating_add(hold)));
        position.cursor = cursor;
        self.means.clear();
        self.means.extend(
            self.columns
                .iter()
                .map(|column| column.compute_mean().unwrap_or(f32::NAN)),
        );
        emit(position.interval_start, &self.means);
    }

    fn integrate(&mut self, position: &mut Position, end: Time) {
        let duration = end - position.cursor;
        for column in &mut self.columns {
            if let Some(held) = column.held {
                column.integral += f64::from(held) * duration as f64;
                column.duration += duration;
            }
        }
        position.cursor = end;
    }

    fn reset_integrals(&mut self) {
        self.columns.iter_mut().for_each(|column| {
            *column = Accumulator {
                held: column.held,
                ..Default::default()
            }
        });
    }

    /// Stores the values of a reading with a new timestamp.
    fn store_values(&mut self, values: &[f32]) {
        self.columns
            .iter_mut()
            .for_each(|column| column.held = None);
        self.fill_values(values);
    }

    /// Stores the values of the columns that have none at the last timestamp.
    fn fill_values(&mut self, values: &[f32]) {
        for (column, value) in self.columns.iter_mut().zip(values) {
            column.held = column.held.or(value.is_finite().then_some(*value));
        }
    }
}
