use std::time::{Duration, Instant};

use jiff::Timestamp;
use wattsplit_signal::Time;

/// The current time on the wall clock, for timestamps, and on the monotonic clock, for timeouts.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The wall clock.
    pub wall: Time,
    /// The monotonic clock.
    pub instant: Instant,
}

impl Now {
    /// Reads both clocks.
    pub fn read() -> Self {
        Self {
            wall: Timestamp::now().as_microsecond(),
            instant: Instant::now(),
        }
    }

    /// The time elapsed since `earlier`.
    pub fn since(self, earlier: Instant) -> Duration {
        self.instant.saturating_duration_since(earlier)
    }

    /// Returns this moment advanced by `micros`.
    pub fn later(self, micros: Time) -> Self {
        let duration = Duration::from_micros(micros.max(0).unsigned_abs());
        Self {
            wall: self.wall + micros,
            instant: self.instant + duration,
        }
    }
}
