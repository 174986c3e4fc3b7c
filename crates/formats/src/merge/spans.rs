//! Converts held values, interval energy and counters to spans of mean power.

use std::collections::VecDeque;

use wattsplit_signal::{Result, SECOND, Time};

use super::counter::Counter;
use super::group::MergedSeriesGroup;
use super::held::duration::HoldLimits;
use super::period::round_up_interval;
use crate::Kind;
use crate::parse::batch::{Batch, DuplicateCounts, UNAVAILABLE, join_f64};
use crate::parse::store::SortedBatches;
use crate::text::timestamp::HOUR;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: Time,
    pub end: Time,
    /// In the table's unit.
    pub value: f64,
    /// The rounded duration over which `value` is a mean, or 0 for a held value.
    pub resolution: Time,
}

impl Span {
    /// Creates the span whose mean power yields `energy`, given in the table's unit times hours.
    pub fn from_energy(start: Time, end: Time, energy: f64) -> Self {
        Self {
            start,
            end,
            value: energy * HOUR as f64 / (end - start) as f64,
            resolution: round_up_interval(end - start),
        }
    }
}

pub type Point = (Time, f64);

/// The rows of one series in time order, with look-ahead.
pub struct Points {
    sorted_batches: SortedBatches,
    lookahead: VecDeque<Point>,
    /// The series' buffer, if the series is part of a sample group.
    buffer_index: Option<usize>,
    scale: f64,
    skips_blanks: bool,
}

impl Points {
    pub fn new(group: &MergedSeriesGroup, buffer_index: Option<usize>) -> Self {
        Self {
            sorted_batches: SortedBatches::new(group.batches.clone()),
            lookahead: VecDeque::new(),
            buffer_index,
            scale: group.scale,
            skips_blanks: group.skips_blanks,
        }
    }

    #[inline]
    pub fn peek(&mut self, distance: usize) -> Result<Option<Point>> {
        if self.lookahead.len() <= distance {
            self.fill_lookahead(distance)?;
        }
        Ok(self.lookahead.get(distance).copied())
    }

    #[cold]
    fn fill_lookahead(&mut self, distance: usize) -> Result<()> {
        while self.lookahead.len() <= distance
            && let Some(Batch { times, buffers }) = self.sorted_batches.next()?
        {
            let times = times.into_iter();
            let scale = self.scale;
            match self.buffer_index {
                Some(buffer_index) => self
                    .lookahead
                    .extend(times.zip(buffers[buffer_index].iter().map(|value| f64::from(*value)))),
                None => {
                    let values = buffers[0]
                        .iter()
                        .zip(&buffers[1])
                        .map(|(high, low)| join_f64(*high, *low) * scale);
                    let points = times.zip(values);
                    if self.skips_blanks {
                        let is_stated =
                            |high: &f32| !high.is_nan() || high.to_bits() == UNAVAILABLE.to_bits();
                        let stated = points.zip(&buffers[0]).filter(|(_, high)| is_stated(high));
                        self.lookahead.extend(stated.map(|(point, _)| point));
                    } else {
                        self.lookahead.extend(points);
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Point>> {
        self.peek(0)?;
        Ok(self.lookahead.pop_front())
    }

    /// Returns the next point whose value is not NaN.
    pub fn next_measured(&mut self) -> Result<Option<Point>> {
        loop {
            match self.next()? {
                Some((_, value)) if value.is_nan() => {}
                point => return Ok(point),
            }
        }
    }

    /// Returns the step from the point at offset `distance` to the following point.
    fn peek_step(&mut self, distance: usize) -> Result<Option<Time>> {
        Ok(self
            .peek(distance)?
            .zip(self.peek(distance + 1)?)
            .map(|(first, second)| second.0 - first.0))
    }
}

/// The measured spans of a group, in time order and without overlap.
pub struct Spans {
    points: Points,
    state: SpanState,
}

enum SpanState {
    /// `means` is the number of remaining hourly means, or `None` until counted.
    Held {
        means: Option<usize>,
        end: Time,
        covered: Time,
        limits: HoldLimits,
        is_cut: bool,
    },
    /// `width` is the duration of the last interval, and `step_before` is the step before the next
    /// row.
    Interval {
        is_end_aligned: bool,
        width: Option<Time>,
        step_before: Option<Time>,
    },
    Counter(Counter),
}

impl Spans {
    pub fn new(group: &MergedSeriesGroup) -> Self {
        let state = match group.kind {
            Kind::Counter => SpanState::Counter(Counter::default()),
            Kind::Interval => SpanState::Interval {
                is_end_aligned: group.is_end_aligned,
                width: None,
                step_before: None,
            },
            _ => SpanState::Held {
                means: (!group.is_history).then_some(0),
                end: group.end,
                covered: Time::MIN,
                limits: group.hold_limits,
                is_cut: false,
            },
        };
        Self {
            points: Points::new(group, None),
            state,
        }
    }

    pub fn duplicate_counts(&self) -> DuplicateCounts {
        self.points.sorted_batches.duplicates
    }

    /// Whether [`HoldLimits`] ended the last span before the next row.
    pub fn is_last_hold_cut(&self) -> bool {
        matches!(self.state, SpanState::Held { is_cut: true, .. })
    }

    /// Returns the number of a counter's glitches and the number of its resets.
    pub fn count_counter_anomalies(&self) -> (usize, usize) {
        match &self.state {
            SpanState::Counter(counter) => (counter.glitch_count, counter.reset_count),
            _ => (0, 0),
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Span>> {
        loop {
            let span = match &mut self.state {
                SpanState::Counter(counter) => return counter.next_span(&mut self.points),
                _ if self.points.peek(0)?.is_none() => return Ok(None),
                SpanState::Held {
                    means,
                    end,
                    covered,
                    limits,
                    is_cut,
                } => {
                    let means = match means {
                        Some(means) => means,
                        None => means.insert(count_hourly_means(&mut self.points)?),
                    };
                    let span = next_held_span(&mut self.points, means, *end, limits, is_cut)?.map(
                        |span| Span {
                            start: span.start.max(*covered),
                            ..span
                        },
                    );
                    *covered = span.map_or(*covered, |span| span.end.max(*covered));
                    span
                }
                SpanState::Interval {
                    is_end_aligned,
                    width,
                    step_before,
                } => next_interval_span(&mut self.points, *is_end_aligned, width, step_before)?,
            };
            if let Some(span) = span.filter(|span| span.value.is_finite() && span.start < span.end)
            {
                return Ok(Some(span));
            }
        }
    }
}

fn nearest_hour(time: Time) -> Time {
    (time + HOUR / 2).div_euclid(HOUR) * HOUR
}

/// Counts the leading rows that are Home Assistant statistics: one an hour, near the end of the
/// hour.
fn count_hourly_means(points: &mut Points) -> Result<usize> {
    let mut rows = 0;
    let mut next_hours = 0;
    let mut last = None;
    while let Some((time, _)) = points.peek(rows)? {
        let hour = nearest_hour(time);
        if (time - hour).abs() > 300 * SECOND || last == Some(hour) {
            break;
        }
        next_hours += usize::from(last == Some(hour - HOUR));
        rows += 1;
        last = Some(hour);
    }
    Ok(if next_hours * 2 >= rows { rows } else { 0 })
}

#[inline(always)]
fn next_held_span(
    points: &mut Points,
    means: &mut usize,
    end: Time,
    limits: &HoldLimits,
    is_cut: &mut bool,
) -> Result<Option<Span>> {
    let Some((time, value)) = points.next()? else {
        return Ok(None);
    };
    let next = points.peek(0)?.map(|(next, _)| next);
    if *means > 0 {
        *means -= 1;
        let hour = nearest_hour(time);
        return Ok(Some(Span {
            start: hour - HOUR,
            end: hour.min(next.unwrap_or(hour)),
            value,
            resolution: HOUR,
        }));
    }
    // The last state of a file holds for at least one microsecond.
    let silence = next.unwrap_or(end + 1) - time;
    let hold = limits.get_hold(value, silence);
    *is_cut = hold < silence;
    Ok(Some(Span {
        start: time,
        end: time + hold,
        value,
        resolution: 0,
    }))
}

/// A step longer than the previous intervals is a gap, unless the following steps are as long.
fn next_interval_span(
    points: &mut Points,
    is_end_aligned: bool,
    width: &mut Option<Time>,
    step_before: &mut Option<Time>,
) -> Result<Option<Span>> {
    let after = [
        points.peek_step(0)?,
        points.peek_step(1)?,
        points.peek_step(2)?,
        points.peek_step(3)?,
    ];
    let steps = if is_end_aligned {
        [*step_before, after[0], after[1], after[2]]
    } else {
        after
    };
    *step_before = after[0];
    let (Some((time, energy)), Some(known)) =
        (points.next()?, width.or(steps.into_iter().flatten().min()))
    else {
        return Ok(None);
    };
    let is_similar = |step: Time, other: Time| step.abs_diff(other) <= other as u64 / 4;
    let duration = match steps {
        [Some(step), rest @ ..]
            if rest
                .iter()
                .all(|next| next.is_some_and(|next| is_similar(next, step))) =>
        {
            *width.insert(step)
        }
        [Some(step), ..] if step < known || is_similar(step, known) => step,
        _ => known,
    };
    width.get_or_insert(known);
    Ok(Some(if is_end_aligned {
        Span::from_energy(time - duration, time, energy)
    } else {
        Span::from_energy(time, time + duration, energy)
    }))
}
