//! The schedule of one appliance for one day.
//!
//! Days are sampled independently, so any time range can be simulated without the preceding days.

use std::f32::consts::TAU;
use std::ops::Range;

use fastrand::Rng;
use wattsplit_signal::{SECOND, Time};

use crate::loads::LoadKind;
use crate::random::{ValueNoise, create_keyed_rng};

pub const DAY: Time = 86_400 * SECOND;
pub const MINUTES_PER_DAY: f32 = 1_440.0;

/// An interval of constant power. An appliance's power is the sum of its overlapping segments.
pub struct Segment {
    pub time_range: Range<Time>,
    pub kind: LoadKind,
    pub watts: f32,
}

/// Builds an appliance's segments for one day. Times of day are minutes since midnight.
pub struct DaySchedule {
    day_index: i64,
    seed: u64,
    rng: Rng,
    /// The ratio of this home's appliance power to the nominal power.
    power_scale: f32,
    /// The start of the next segment.
    pub cursor_minute: f32,
    pub segments: Vec<Segment>,
}

impl DaySchedule {
    pub fn new(seed: u64, appliance_index: usize, day_index: i64) -> Self {
        let power_scale = 0.88 + 0.24 * create_keyed_rng(seed, appliance_index, i64::MIN).f32();
        Self {
            day_index,
            seed,
            rng: create_keyed_rng(seed, appliance_index, day_index),
            power_scale,
            cursor_minute: 0.0,
            segments: Vec::new(),
        }
    }

    pub fn is_weekend(&self) -> bool {
        // Day 0 was a Thursday.
        (2..4).contains(&self.day_index.rem_euclid(7))
    }

    /// Returns 1 in mid-January and -1 in mid-July.
    pub fn winter_factor(&self) -> f32 {
        (TAU * ((self.day_index as f64 - 15.0) / 365.25).fract() as f32).cos()
    }

    /// Returns the outdoor temperature at `cursor_minute`, in °C.
    pub fn outdoor_temperature(&self) -> f32 {
        let weather_noise =
            ValueNoise::new(self.seed, 0, 3 * DAY).value_at(self.timestamp_at(self.cursor_minute));
        10.5 - 8.0 * self.winter_factor()
            - 3.5 * (TAU * (self.cursor_minute - 270.0) / MINUTES_PER_DAY).cos()
            + 5.0 * weather_noise
    }

    /// Returns the occupants' wake-up time, which is the same for every appliance on this day.
    pub fn wake_minute(&self) -> f32 {
        let earliest_minute = if self.is_weekend() { 490.0 } else { 380.0 };
        earliest_minute + 45.0 * create_keyed_rng(self.seed, usize::MAX, self.day_index).f32()
    }

    pub fn sample_bernoulli(&mut self, probability: f32) -> bool {
        self.rng.f32() < probability
    }

    pub fn sample_uniform(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.rng.f32()
    }

    /// Samples a triangular distribution on `mean` ± `max_deviation`.
    pub fn sample_triangular(&mut self, mean: f32, max_deviation: f32) -> f32 {
        mean + max_deviation * (self.rng.f32() - self.rng.f32())
    }

    /// Moves the cursor to within `max_deviation_hours` of `hour`, and returns true with
    /// `probability`.
    pub fn sample_start(&mut self, probability: f32, hour: f32, max_deviation_hours: f32) -> bool {
        self.cursor_minute = 60.0 * self.sample_triangular(hour, max_deviation_hours);
        self.sample_bernoulli(probability)
    }

    /// Adds `components`, in W, for `minutes` ± 12 %, and advances the cursor.
    pub fn add_segment(&mut self, minutes: f32, components: &[(LoadKind, f32)]) {
        let minutes = self.sample_triangular(minutes, 0.12 * minutes);
        self.add_segment_until(self.cursor_minute + minutes, components);
    }

    /// Adds `components`, in W, until `end_minute`, and moves the cursor there.
    pub fn add_segment_until(&mut self, end_minute: f32, components: &[(LoadKind, f32)]) {
        for (kind, watts) in components {
            let time_range = self.timestamp_at(self.cursor_minute)..self.timestamp_at(end_minute);
            self.segments.push(Segment {
                time_range,
                kind: *kind,
                watts: watts * self.power_scale,
            });
        }
        self.cursor_minute = end_minute;
    }

    /// Truncates to whole seconds, so that every switching event falls between two mains cycles.
    fn timestamp_at(&self, minute: f32) -> Time {
        self.day_index * DAY + (minute * 60.0) as Time * SECOND
    }
}
