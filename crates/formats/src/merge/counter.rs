//! Converts cumulative energy counters to power, allowing for glitches, resets and wraparound.

use std::collections::VecDeque;

use wattsplit_signal::Result;

use super::spans::{Point, Points, Span};

/// The number of increases after a drop that confirms a reset.
const MIN_INCREASES_AFTER_RESET: usize = 3;

/// An upper bound on the power of a home.
pub const MAX_PLAUSIBLE_WATTS: f64 = 100e3;

#[derive(Default)]
pub struct Counter {
    last_accepted: Option<Point>,
    /// The reading after the one being validated.
    following: Option<Point>,
    /// The readings since a large drop. The drop is a reset unless the counter jumps back.
    pending_after_drop: Vec<Point>,
    increase_count: usize,
    has_dropped: bool,
    max_power: f64,
    ready: VecDeque<Span>,
    pub glitch_count: usize,
    pub reset_count: usize,
}

fn span_between(from: Point, to: Point) -> Span {
    Span::from_energy(from.0, to.0, to.1 - from.1)
}

impl Counter {
    pub fn next_span(&mut self, points: &mut Points) -> Result<Option<Span>> {
        while self.ready.is_empty() {
            let following = points.next_measured()?;
            match std::mem::replace(&mut self.following, following) {
                Some(point) => self.validate_reading(point),
                None if following.is_some() => {}
                None if self.increase_count > 0 => self.accept_reset(),
                None => break,
            }
        }
        Ok(self.ready.pop_front())
    }

    fn validate_reading(&mut self, point: Point) {
        let Some(last_accepted) = self.last_accepted else {
            return self.last_accepted = Some(point);
        };
        if let Some(last) = self.pending_after_drop.last().copied() {
            if point.1 < last_accepted.1 || self.is_plausible(span_between(last, point)) {
                self.increase_count += usize::from(point.1 > last.1);
                self.pending_after_drop.push(point);
                if self.increase_count >= MIN_INCREASES_AFTER_RESET || point.1 >= last_accepted.1 {
                    self.accept_reset();
                }
                return;
            }
            self.glitch_count += 1;
            self.increase_count = 0;
            self.pending_after_drop.clear();
        }
        let is_spike = self
            .following
            .is_some_and(|(_, next)| (last_accepted.1..point.1).contains(&next) && next > 0.0);
        if point.1 < last_accepted.1 - last_accepted.1.abs() / 10.0 {
            self.pending_after_drop.push(point);
        } else if point.1 < last_accepted.1 || is_spike {
            self.glitch_count += usize::from(!self.has_dropped);
            self.has_dropped = true;
        } else {
            self.accept_reading(point);
        }
    }

    fn is_plausible(&self, span: Span) -> bool {
        span.value <= 4.0 * self.max_power
    }

    fn accept_reading(&mut self, point: Point) {
        self.has_dropped = false;
        let Some(last_accepted) = self.last_accepted.replace(point) else {
            return;
        };
        let span = span_between(last_accepted, point);
        // A recording can start with a spurious zero.
        if span.value >= 0.0
            && span.value.is_finite()
            && (last_accepted.1 != 0.0 || span.value < MAX_PLAUSIBLE_WATTS)
        {
            self.max_power = self.max_power.max(span.value);
            self.ready.push_back(span);
        }
    }

    /// Treats the pending readings as a reset. The first value counts as energy used since the
    /// reset, unless the implied power is implausible, as with the initial value of a replacement
    /// meter.
    fn accept_reset(&mut self) {
        let pending_after_drop = std::mem::take(&mut self.pending_after_drop);
        let zero = self.last_accepted.map(|(time, _)| (time, 0.0));
        self.last_accepted =
            zero.filter(|zero| self.is_plausible(span_between(*zero, pending_after_drop[0])));
        self.reset_count += 1;
        self.increase_count = 0;
        pending_after_drop
            .into_iter()
            .for_each(|point| self.accept_reading(point));
    }
}
