//! Segmentation of a sample stream into mains cycles, by tracking the voltage's phase.

use std::ops::Range;

use crate::cycle::{SineFit, TAP_COUNT};

/// The phase error, in cycles, below which a fit is not repeated.
const PHASE_TOLERANCE: f64 = 0.01;
/// The maximum relative deviation from 50 or 60 Hz.
const MAX_FREQUENCY_DEVIATION: f64 = 0.1;
/// The number of cycles in the moving average of the period.
const AVERAGING_CYCLE_COUNT: f64 = 10.0;

/// Finds the cycles in a buffer. Positions are in samples from the buffer's start, and periods are
/// in samples.
///
/// A cycle's position depends only on that cycle's samples, so an event in the next cycle cannot
/// shift it.
#[derive(Clone, Debug)]
pub struct CycleSegmenter {
    nominal_period: f64,
    period: f64,
    /// A voltage below this RMS is treated as noise on a disconnected line.
    min_rms: f64,
    next_start: f64,
    previous_start: Option<f64>,
    averaged_cycle_count: f64,
    /// The number of cycle periods without a mains voltage.
    pub skipped_cycle_count: usize,
}

impl CycleSegmenter {
    /// Creates a segmenter that starts at `voltage[first_index]`, with the period calibrated on
    /// `voltage`.
    pub fn new(voltage: &[f32], first_index: usize, nominal_period: f64, rms: f64) -> Self {
        let initial = Self {
            nominal_period,
            period: nominal_period,
            min_rms: 0.1 * rms,
            next_start: first_index as f64,
            previous_start: None,
            averaged_cycle_count: 0.0,
            skipped_cycle_count: 0,
        };
        let end = voltage.len().saturating_sub(initial.lookahead_len());
        let mut calibration_pass = initial.clone();
        while calibration_pass.next_cycle(voltage, end).is_some() {}
        Self {
            period: calibration_pass.period,
            averaged_cycle_count: calibration_pass.averaged_cycle_count,
            ..initial
        }
    }

    /// Returns the number of samples needed after `end` to interpolate the last cycle.
    pub fn lookahead_len(&self) -> usize {
        TAP_COUNT + (2.0 * PHASE_TOLERANCE * self.nominal_period) as usize
    }

    /// Returns the next cycle that finishes by index `end`, within the phase tolerance.
    pub fn next_cycle(&mut self, voltage: &[f32], end: usize) -> Option<Range<f64>> {
        let tolerance = PHASE_TOLERANCE * self.period + 0.5;
        let mut has_realigned = false;
        while self.next_start + self.period <= end as f64 + tolerance {
            let first_index = self.next_start.round();
            let fit = SineFit::fit(
                &voltage[first_index as usize..][..self.period.round() as usize],
                self.period,
            );
            let Some(fit) =
                fit.filter(|fit| fit.explained_variance > 0.5 && fit.rms > self.min_rms)
            else {
                self.skip_cycle();
                has_realigned = false;
                continue;
            };
            let mut start = first_index + fit.zero_crossing;
            let is_close = (start - self.next_start).abs() <= tolerance;
            if !is_close && !has_realigned {
                // Without a preceding cycle, the samples before `next_start` are unusable.
                let earliest_start = self
                    .previous_start
                    .map_or(self.next_start, |previous_start| {
                        previous_start + 0.75 * self.period
                    });
                start += if start < earliest_start {
                    self.period
                } else {
                    0.0
                };
                self.next_start = start;
                has_realigned = true;
                continue;
            }
            if (start - self.next_start).abs() > MAX_FREQUENCY_DEVIATION * self.period + 0.5 {
                self.skip_cycle();
                has_realigned = false;
                continue;
            }
            if start + self.period > end as f64 + tolerance {
                return None;
            }
            let cycle = start..start + self.period;
            self.accept_cycle(start);
            return Some(cycle);
        }
        None
    }

    fn skip_cycle(&mut self) {
        self.next_start += self.period;
        self.previous_start = None;
        self.skipped_cycle_count += 1;
    }

    fn accept_cycle(&mut self, start: f64) {
        let length = self
            .previous_start
            .map(|previous_start| start - previous_start);
        if let Some(length) = length
            .filter(|length| (length / self.nominal_period - 1.0).abs() < MAX_FREQUENCY_DEVIATION)
        {
            self.averaged_cycle_count =
                (self.averaged_cycle_count + 1.0).min(AVERAGING_CYCLE_COUNT);
            self.period += (length - self.period) / self.averaged_cycle_count;
        }
        self.previous_start = Some(start);
        self.next_start = start + self.period;
    }

    /// Returns the number of leading samples that no later cycle needs, and shifts all positions by
    /// that number. The caller must remove these samples from the buffer.
    pub fn release_samples(&mut self) -> usize {
        let released_count = (self.next_start - self.nominal_period - TAP_COUNT as f64)
            .max(0.0)
            .floor();
        self.next_start -= released_count;
        self.previous_start = self
            .previous_start
            .map(|previous_start| previous_start - released_count);
        released_count as usize
    }
}
