//! The table of meter readings, its time grid and its scores. Nothing here does I/O.

mod error;
mod name;
mod plausibility;
mod plugs;
mod resample;
mod score;
mod table;
mod time;
mod weekly_hours;

pub use error::{Error, ErrorKind, Result};
pub use name::{Name, Quantity, Role};
pub use plausibility::{SpikeFilter, StuckDetector};
pub use plugs::{PlugFault, PlugFaultKind, correct_plug_faults, find_plug_faults};
pub use resample::{PartialInterval, PushOutcome, Resampler};
pub use score::{ApplianceScore, Score, on_threshold, score};
pub use table::{Column, Table};
pub use time::{
    Clock, Period, SECOND, Time, find_default_spacing, format_duration, format_time,
    parse_duration, parse_time, parse_zone, usual_spacing,
};
pub use weekly_hours::{
    DayRange, MINUTES_PER_WEEK, TimeRange, WeeklyHours, format_minute_of_week, to_minute_of_week,
};
