//! Aggregation of cycles into table rows, which are passed to a sink in chunks.

use std::fmt::Display;
use std::ops::Range;

use wattsplit_imaging::MAX_WIDTH;
use wattsplit_signal::{Error, Period, Result, SECOND, Table, Time};

use crate::cycle::Cycle;
use crate::features::{CycleSums, FeatureExtractor, list_column_names};
use crate::options::WaveformOptions;
use crate::wiring::WiringStatistics;

const CHUNK_ROWS: usize = 4_096;
/// The fraction of a cycle that may cross an interval boundary while still counting as contained.
const MAX_OVERHANG_FRACTION: f64 = 0.02;
const MIN_PERIOD: Time = SECOND / 60;

/// Controls when completed rows reach the sink.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// In chunks of `CHUNK_ROWS`.
    Batched,
    /// Before every read that may block.
    Immediate,
}

pub struct RowAggregator<'a> {
    options: &'a WaveformOptions,
    sink: &'a mut dyn FnMut(Table) -> Result<()>,
    delivery: Delivery,
    pending: Table,
    extractor: Option<FeatureExtractor>,
    /// The start timestamp of the open interval. Earlier intervals are closed.
    interval_start: Time,
    contained_sums: CycleSums,
    /// Cycles that cross an interval boundary. Used only if `contained_sums` is empty.
    straddling_sums: CycleSums,
    wiring: WiringStatistics,
    /// The current file, which prefixes warnings and errors.
    pub location: String,
    warnings: Vec<String>,
    /// In Hz. Formats that store segmented cycles keep the default, REDD's 60 Hz.
    pub mains_frequency: f64,
    /// An error that must not be prefixed with `location`, such as an error from `sink`.
    pub located_error: Option<Error>,
}

impl<'a> RowAggregator<'a> {
    pub fn new(
        options: &'a WaveformOptions,
        delivery: Delivery,
        sink: &'a mut dyn FnMut(Table) -> Result<()>,
    ) -> Result<Self> {
        let period = options.period.map_or(Period::new(SECOND), Ok)?;
        if period.micros() < MIN_PERIOD {
            let cause = format!("a period of {period} is shorter than a mains cycle");
            return Err(Error::input(cause, "use a period of 20ms or more"));
        }
        if let Some(width) = options
            .frame_width
            .filter(|width| !(3..=MAX_WIDTH).contains(width))
        {
            let cause = format!("cannot resample a cycle to {width} samples");
            return Err(Error::input(
                cause,
                format!("use a width from 3 to {MAX_WIDTH}"),
            ));
        }
        Ok(Self {
            options,
            sink,
            delivery,
            pending: Table::empty(period, list_column_names(options.frame_width)),
            extractor: None,
            interval_start: Time::MIN,
            contained_sums: CycleSums::default(),
            straddling_sums: CycleSums::default(),
            wiring: WiringStatistics::default(),
            location: String::new(),
            warnings: Vec::new(),
            mains_frequency: 60.0,
            located_error: None,
        })
    }

    /// Adds one cycle. An appliance may switch at an interval boundary, so a cycle that crosses a
    /// boundary is excluded from both intervals.
    pub fn add_cycle(&mut self, time_range: Range<Time>, cycle: &Cycle) -> Result<()> {
        self.accumulate_cycle(time_range, cycle, MAX_OVERHANG_FRACTION)
    }

    /// Adds a cycle that repeats throughout `time_range`.
    pub fn add_repeated_cycle(&mut self, time_range: Range<Time>, cycle: &Cycle) -> Result<()> {
        self.accumulate_cycle(time_range, cycle, 0.0)
    }

    fn accumulate_cycle(
        &mut self,
        time_range: Range<Time>,
        cycle: &Cycle,
        overhang_fraction: f64,
    ) -> Result<()> {
        if self
            .extractor
            .as_ref()
            .is_none_or(|extractor| extractor.cycle_len != cycle[0].len())
        {
            self.close_interval()?;
            self.extractor = Some(FeatureExtractor::new(
                cycle[0].len(),
                self.options.frame_width,
            ));
        }
        let period = self.pending.period();
        let tolerance = (overhang_fraction * (time_range.end - time_range.start) as f64) as Time;
        let first_interval_start = period.floor(time_range.start + tolerance);
        let last_interval_start = period.floor(time_range.end - tolerance - 1);
        for start in (first_interval_start.max(self.interval_start)..=last_interval_start)
            .step_by(period.micros() as usize)
        {
            if start > self.interval_start {
                self.close_interval()?;
                self.interval_start = start;
            }
            let end = start + period.micros();
            let overlap_duration = (time_range.end.min(end) - time_range.start.max(start)) as f64;
            let sums = if first_interval_start == last_interval_start || overhang_fraction == 0.0 {
                &mut self.contained_sums
            } else {
                &mut self.straddling_sums
            };
            sums.add_cycle(cycle, overlap_duration);
            if time_range.end + tolerance >= end {
                self.close_interval()?;
            }
        }
        Ok(())
    }

    fn close_interval(&mut self) -> Result<()> {
        let sums = if self.contained_sums.is_empty() {
            &self.straddling_sums
        } else {
            &self.contained_sums
        };
        let Some(extractor) = self.extractor.as_ref().filter(|_| !sums.is_empty()) else {
            return Ok(());
        };
        if self
            .options
            .from
            .is_none_or(|from| self.interval_start >= from)
            && !self.is_done()
        {
            self.pending
                .push_row(self.interval_start, &extractor.compute_row(sums));
        }
        self.interval_start += self.pending.period().micros();
        self.contained_sums.clear();
        self.straddling_sums.clear();
        if self.pending.len() >= CHUNK_ROWS {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Returns whether the open interval starts at or after `options.until`.
    pub fn is_done(&self) -> bool {
        self.options
            .until
            .is_some_and(|until| self.interval_start >= until)
    }

    /// Call before a read that may block.
    pub fn flush_if_immediate(&mut self) -> Result<()> {
        if self.delivery == Delivery::Immediate {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let next = Table::empty(self.pending.period(), self.pending.names().cloned());
        let chunk = std::mem::replace(&mut self.pending, next);
        self.emit_chunk(chunk)
    }

    /// Passes completed rows to the sink.
    pub fn emit_chunk(&mut self, chunk: Table) -> Result<()> {
        self.wiring.add_rows(&chunk);
        (self.sink)(chunk).inspect_err(|error| self.located_error = Some(error.clone()))
    }

    pub fn add_warning(&mut self, message: impl Display) {
        self.warnings.push(format!("{}: {message}", self.location));
    }

    pub fn warn_skipped_cycles(&mut self, cycle_count: usize) {
        if cycle_count > 0 {
            self.add_warning(format!(
                "skipped {cycle_count} cycles that have no mains voltage or contain NaN"
            ));
        }
    }

    /// Emits the remaining rows and returns the warnings. Fails if there were no rows at all.
    pub fn finish(mut self) -> Result<Vec<String>> {
        self.close_interval()?;
        self.flush()?;
        if self.wiring.row_count == 0 {
            let error = if self.options.from.or(self.options.until).is_some() {
                Error::input(
                    "there is no mains cycle between --from and --until",
                    "check --from, --until and --start",
                )
            } else {
                Error::input(
                    "there is no complete mains cycle without NaN",
                    "check the recording",
                )
            };
            return Err(error.at(self.location));
        }
        self.warnings.extend(self.wiring.list_warnings());
        Ok(self.warnings)
    }
}
