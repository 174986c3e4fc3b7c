//! Durations in seconds, as used by time estimates.

use wattsplit_signal::{SECOND, Time};

pub fn micros_to_seconds(micros: Time) -> f64 {
    micros as f64 / SECOND as f64
}

/// Formats `seconds` with about two significant digits, such as "3.5 min".
pub fn format_approximate_duration(seconds: f64) -> String {
    let (unit_seconds, unit) = [(86_400.0, "days"), (3_600.0, "h"), (60.0, "min")]
        .into_iter()
        .find(|(unit_seconds, _)| seconds >= 2.0 * unit_seconds)
        .unwrap_or((1.0, "s"));
    let decimals = usize::from(seconds < 10.0 * unit_seconds);
    // An empty sum of floats is -0.0, which would print a sign.
    format!("{:.decimals$} {unit}", seconds.abs() / unit_seconds)
}
