//! Detectors for readings that a meter reports but did not measure: spikes and stuck values.

use crate::{Name, Period, Quantity, Role, SECOND, Time};

/// Above the largest residential supply, 400 A at 240 V.
const MAX_HOME_WATTS: f32 = 100e3;
/// No sustained reading raises the limit beyond this multiple of a home's limit.
const MAX_LIMIT_FACTOR: f32 = 1e3;
/// A site larger than a home may peak at this multiple of its typical reading.
const MAX_PEAK_TO_TYPICAL: f32 = 50.0;
/// The number of consecutive, differing readings above the limit that prove a large load.
const MIN_SUSTAINED_READINGS: u8 = 5;

const MIN_STUCK_DURATION: Time = 6 * 3_600 * SECOND;
const MIN_STUCK_ROWS: usize = 48;
/// Bounds the rows that a reader buffers until a run of equal values is classified.
const MAX_STUCK_ROWS: usize = 100_000;
/// Supply voltage drifts by more than the inverse of this, so a load that the meter resolves into this
/// many steps cannot read the same for hours.
const MIN_STUCK_RESOLUTION_STEPS: f32 = 200.0;
/// The standby load of an empty home is below this, and can be constant.
const MIN_STUCK_WATTS: f32 = 100.0;

/// Rejects values of one column that are far above what the site can draw.
#[derive(Clone, Debug)]
pub struct SpikeFilter {
    limit: f32,
    max_limit: f32,
    last_rejected: f32,
    run_length: u8,
    spike_count: usize,
}

impl SpikeFilter {
    /// Creates a filter for the column `name`. `typical` is its mean or median, or 0 if unknown.
    /// A column without an electrical quantity is never filtered.
    pub fn new(name: &Name, typical: f32) -> Self {
        let home_limit = match name.quantity() {
            None => f32::INFINITY,
            Some(Quantity::V) => 2_000.0,
            Some(quantity) => MAX_HOME_WATTS * quantity.units_per_watt(),
        };
        let max_limit = home_limit * MAX_LIMIT_FACTOR;
        let limit = home_limit
            .max(MAX_PEAK_TO_TYPICAL * typical.abs())
            .min(max_limit);
        Self {
            limit,
            max_limit,
            last_rejected: 0.0,
            run_length: 0,
            spike_count: 0,
        }
    }

    /// The largest magnitude that currently passes.
    pub fn limit(&self) -> f32 {
        self.limit
    }

    /// The number of values rejected so far.
    pub fn spike_count(&self) -> usize {
        self.spike_count
    }

    /// Returns `value`, or NaN if it is a spike.
    #[inline]
    pub fn filter_value(&mut self, value: f32) -> f32 {
        if value.abs() > self.limit {
            return self.filter_large_value(value);
        }
        if !value.is_nan() {
            self.run_length = 0;
        }
        value
    }

    #[cold]
    fn filter_large_value(&mut self, value: f32) -> f32 {
        // A repeated value is an overflow or an error code, whereas a real load fluctuates.
        let is_load = value != std::mem::replace(&mut self.last_rejected, value)
            && value.abs() <= self.max_limit;
        self.run_length = if is_load { self.run_length + 1 } else { 0 };
        if self.run_length < MIN_SUSTAINED_READINGS {
            self.spike_count += usize::from(value.is_finite());
            return f32::NAN;
        }
        self.limit = (10.0 * value.abs()).min(self.max_limit);
        self.run_length = 0;
        value
    }
}

/// Detects a mains column that repeats one value for longer than a working meter can.
///
/// A value is stuck only if the column has changed before in steps that are small beside that value.
/// A coarse meter, an empty home and synthetic constant data therefore pass.
#[derive(Clone, Debug)]
pub struct StuckDetector {
    min_row_count: usize,
    min_value: f32,
    value: f32,
    run_length: usize,
    /// The smallest change so far.
    resolution: f32,
}

impl StuckDetector {
    /// Creates a detector for the column `name` at `period`, if that column is a power or current of the mains.
    pub fn for_column(name: &Name, period: Period) -> Option<Self> {
        let is_mains = matches!(name.role(), Role::Mains | Role::Phase);
        let quantity = name
            .quantity()
            .filter(|quantity| is_mains && *quantity != Quantity::V)?;
        Some(Self {
            min_row_count: period
                .count_in(MIN_STUCK_DURATION)
                .clamp(MIN_STUCK_ROWS, MAX_STUCK_ROWS),
            min_value: MIN_STUCK_WATTS * quantity.units_per_watt(),
            value: f32::NAN,
            run_length: 0,
            resolution: f32::INFINITY,
        })
    }

    /// The number of equal values from which a run is stuck.
    pub fn min_row_count(&self) -> usize {
        self.min_row_count
    }

    /// The value of the current run.
    pub fn value(&self) -> f32 {
        self.value
    }

    /// The number of values in the current run.
    pub fn run_length(&self) -> usize {
        self.run_length
    }

    /// Whether the current run is stuck, or will be if it continues.
    pub fn is_candidate(&self) -> bool {
        self.value.abs()
            >= self
                .min_value
                .max(MIN_STUCK_RESOLUTION_STEPS * self.resolution)
    }

    /// Whether the column has had one substantial value throughout, for as long as a stuck run takes.
    /// Without any change its resolution is unknown, so the run is not classified as stuck.
    pub fn has_never_changed(&self) -> bool {
        self.resolution.is_infinite()
            && self.run_length >= self.min_row_count
            && self.value.abs() >= self.min_value
    }

    /// Takes the next row's value, and returns whether that value is part of a stuck run.
    #[inline]
    pub fn push(&mut self, value: f32) -> bool {
        if value == self.value {
            self.run_length += 1;
            return self.run_length >= self.min_row_count && self.is_candidate();
        }
        if !value.is_nan() {
            self.resolution = self.resolution.min((value - self.value).abs());
            self.value = value;
            self.run_length = 1;
        }
        false
    }
}
