//! Time conversions.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
pub use wattsplit_api::Now;
use wattsplit_signal::Time;

/// A negative `duration` becomes zero.
pub fn to_std_duration(duration: Time) -> Duration {
    Duration::from_micros(duration.max(0).unsigned_abs())
}

/// An out-of-range `timestamp` becomes the Unix epoch.
pub fn to_local_time(timestamp: Time, timezone: &TimeZone) -> DateTime {
    timezone.to_datetime(Timestamp::from_microsecond(timestamp).unwrap_or_default())
}
