//! The one pipeline from live readings to estimates.

mod counters;
mod event;
mod pipeline;
mod timestamps;

use std::time::{Duration, Instant};

use counters::RowCounters;
pub use event::{DropReason, Event};
use pipeline::{Inference, Pipeline};
pub use pipeline::{ResamplerState, find_input_indices};
pub use timestamps::TimestampValidator;
use wattsplit_models::{Model, SplitOptions, Stream};
use wattsplit_signal::{Error, Name, PushOutcome, Result, SECOND, Time};

use crate::Now;

/// The gap limit without a model, and the shortest step that can be a clock jump.
const DEFAULT_GAP_LIMIT: Time = 600 * SECOND;

/// One meter's readings, from raw timestamps to estimates.
///
/// It validates timestamps, removes spikes, resamples, fills gaps and runs the model. `stream`,
/// Python's `push` and the service are each a thin shell over it, and it agrees with `split`.
pub struct StreamSession {
    /// The columns that are resampled. They are the first values of a reading.
    columns: Vec<Name>,
    validator: TimestampValidator,
    stages: Stages,
}

/// Everything downstream of the validator.
#[derive(Default)]
struct Stages {
    pipeline: Option<Pipeline>,
    /// The restored open interval, until a model continues it.
    restored: Option<ResamplerState>,
    counters: RowCounters,
    reports_on_change: bool,
    /// Whether readings may have been lost since the last one.
    is_interrupted: bool,
    last_accepted_at: Option<Instant>,
}

impl StreamSession {
    /// Starts a session of `model` for readings of `columns`. The estimate has `other` if `columns`
    /// include the mains in the model's target quantity.
    pub fn new(model: &Model, options: &SplitOptions, columns: Vec<Name>) -> Result<Self> {
        let mut session = Self::restore(columns, TimestampValidator::default(), None);
        session.set_model(model, options, |_| {})?;
        session.warm_up(&[], |_| {})?;
        Ok(session)
    }

    /// Continues a stored session. Until [`set_model`](Self::set_model), it only validates timestamps.
    pub fn restore(
        columns: Vec<Name>,
        validator: TimestampValidator,
        state: Option<ResamplerState>,
    ) -> Self {
        Self {
            columns,
            validator,
            stages: Stages {
                restored: state,
                ..Stages::default()
            },
        }
    }

    /// Declares that the meter is silent only while its values do not change, so that the last reading
    /// holds up to the gap limit. Call [`interrupt`](Self::interrupt) whenever a reading may have been lost.
    pub fn set_reports_on_change(&mut self, reports_on_change: bool) {
        self.stages.reports_on_change = reports_on_change;
        self.stages.configure_resampler();
    }

    /// Switches to `model`, which estimates nothing until [`warm_up`](Self::warm_up). The open interval
    /// carries over, also to another period. On an error, the previous model stays.
    pub fn set_model(
        &mut self,
        model: &Model,
        options: &SplitOptions,
        mut emit: impl FnMut(Event),
    ) -> Result<()> {
        let inference = Inference::new(model, options, &self.columns)?;
        let previous = self
            .stages
            .pipeline
            .take()
            .map(|pipeline| pipeline.state)
            .or(self.stages.restored.take());
        self.stages.pipeline = Some(Pipeline::new(inference, &self.columns, previous, &mut emit));
        self.stages.configure_resampler();
        Ok(())
    }

    /// Starts the model, and replays `rows` that earlier [`Event::Resampled`] events gave.
    pub fn warm_up(
        &mut self,
        rows: &[(Time, Vec<f32>)],
        mut emit: impl FnMut(Event),
    ) -> Result<()> {
        self.stages.pipeline.as_mut().map_or(Ok(()), |pipeline| {
            pipeline.inference.warm_up(rows, &mut emit)
        })
    }

    /// Takes a reading, with NaN for unmeasured columns. `source` is returned in the events about it.
    /// Estimates may wait for [`catch_up`](Self::catch_up), since rows run faster together.
    pub fn push(
        &mut self,
        time: Time,
        values: &[f32],
        source: usize,
        now: Now,
        mut emit: impl FnMut(Event),
    ) {
        self.stages.counters.record_valid();
        self.push_unchecked(time, values, source, now, &mut emit);
    }

    /// Counts a row that could not be parsed in full. `remainder` is its timestamp and its values, with NaN
    /// for the unreadable ones, if the timestamp was readable.
    pub fn push_malformed(
        &mut self,
        error: Error,
        remainder: Option<(Time, &[f32])>,
        now: Now,
        mut emit: impl FnMut(Event),
    ) {
        self.stages.counters.record_malformed(error);
        if let Some((time, values)) =
            remainder.filter(|(_, values)| values.iter().any(|value| value.is_finite()))
        {
            self.push_unchecked(time, values, 0, now, &mut emit);
        }
    }

    /// Emits every estimate that does not depend on a further reading.
    pub fn catch_up(&mut self, mut emit: impl FnMut(Event)) {
        if let Some(pipeline) = &mut self.stages.pipeline {
            pipeline.close_if_complete(&mut emit);
            pipeline.inference.catch_up(&mut emit);
        }
    }

    /// Emits what has become due because time has passed without a reading.
    pub fn tick(&mut self, now: Now, mut emit: impl FnMut(Event)) {
        self.validator.tick(now, &mut |event| {
            self.stages.handle_event(event, now, &mut emit)
        });
        let idle_time = self
            .stages
            .last_accepted_at
            .map(|accepted_at| now.since(accepted_at));
        let period = self
            .stages
            .pipeline
            .as_ref()
            .map(|pipeline| pipeline.state.resampler.period());
        let timeout = period.map(|period| Duration::from_secs_f64(1.25 * period.seconds() + 2.0));
        if idle_time
            .zip(timeout)
            .is_some_and(|(idle_time, timeout)| idle_time > timeout)
        {
            self.stages.close_interval(&mut emit);
        }
        self.catch_up(emit);
    }

    /// Stops holding the last reading of a meter that reports on change. Time without readings is then a gap.
    pub fn interrupt(&mut self) {
        self.stages.is_interrupted = true;
    }

    /// Emits the estimates that look-ahead has held back, as if the input ended with the last complete
    /// interval. A model with look-ahead then needs another [`warm_up`](Self::warm_up).
    pub fn flush_lookahead(&mut self, mut emit: impl FnMut(Event)) {
        let Some(Pipeline { inference, .. }) = &mut self.stages.pipeline else {
            return;
        };
        inference.catch_up(&mut emit);
        if inference.model.card().lookahead > 0
            && !inference
                .stream
                .as_ref()
                .is_some_and(Stream::is_withholding)
        {
            inference.flush(&mut emit);
            inference.stream = None;
        }
    }

    /// Emits the open interval and the look-ahead of a meter that has timed out.
    pub fn suspend(&mut self, mut emit: impl FnMut(Event)) {
        self.stages.close_interval(&mut emit);
        self.interrupt();
        self.flush_lookahead(emit);
    }

    /// Emits everything that is pending at the end of the input. A later reading starts a new segment.
    pub fn flush(&mut self, now: Now, mut emit: impl FnMut(Event)) {
        self.validator.finish(now, &mut |event| {
            self.stages.handle_event(event, now, &mut emit)
        });
        if let Some(pipeline) = &mut self.stages.pipeline {
            pipeline.close(&mut emit);
            pipeline.inference.flush(&mut emit);
        }
    }

    /// Fails if the input as a whole is unusable: unreadable, too coarse, or in the wrong unit or sign.
    /// The session recovers as soon as usable readings arrive. With `is_complete`, fewer rows are conclusive.
    pub fn validate(&self, is_complete: bool) -> Result<()> {
        let Some(pipeline) = &self.stages.pipeline else {
            return Ok(());
        };
        self.stages
            .counters
            .validate(pipeline.state.resampler.period(), is_complete)?;
        self.stream()
            .map_or(Ok(()), |stream| stream.validate_inputs(is_complete))
    }

    /// Describes why readings currently give no estimates, if an input is stuck, expired or mismatched.
    pub fn describe_outage(&self) -> Option<String> {
        self.stream()?.describe_outage()
    }

    /// Describes the readings that were not used.
    pub fn collect_notes(&self) -> Vec<String> {
        let mut notes = self.stages.counters.collect_notes(self.spike_count());
        notes.extend(
            self.stream()
                .map(Stream::collect_warnings)
                .unwrap_or_default(),
        );
        notes
    }

    /// The columns that are resampled.
    pub fn input_columns(&self) -> &[Name] {
        &self.columns
    }

    /// The columns of an estimate. There are none before [`warm_up`](Self::warm_up).
    pub fn output_columns(&self) -> &[Name] {
        self.stream().map_or(&[], Stream::columns)
    }

    /// Whether there is a model that has been warmed up.
    pub fn is_warm(&self) -> bool {
        self.stream().is_some()
    }

    /// Whether rows are withheld until it is clear that they match the model's training data.
    pub fn is_withholding(&self) -> bool {
        self.stream().is_some_and(Stream::is_withholding)
    }

    /// The timestamp validator, to store for [`restore`](Self::restore).
    pub fn validator(&self) -> &TimestampValidator {
        &self.validator
    }

    /// The open interval, to store for [`restore`](Self::restore).
    pub fn resampler_state(&self) -> Option<&ResamplerState> {
        self.stages
            .pipeline
            .as_ref()
            .map(|pipeline| &pipeline.state)
            .or(self.stages.restored.as_ref())
    }

    /// The longest time without a reading that the model bridges.
    pub fn gap_limit(&self) -> Time {
        self.stages.gap_limit()
    }

    /// The number of readings that were late, duplicate, misdated or garbled.
    pub fn dropped_count(&self) -> usize {
        self.stages.counters.count_dropped()
    }

    /// The number of values that the current model's spike filters rejected.
    pub fn spike_count(&self) -> usize {
        self.stages
            .pipeline
            .as_ref()
            .map_or(0, Pipeline::count_spikes)
    }

    /// The number of periods without a reading in gaps that the current model bridged.
    pub fn missed_period_count(&self) -> Option<u64> {
        Some(self.stages.pipeline.as_ref()?.inference.missed_period_count)
    }

    /// The number of gaps that were too long for the current model to bridge.
    pub fn restart_count(&self) -> Option<u64> {
        Some(self.stages.pipeline.as_ref()?.inference.restart_count)
    }

    fn stream(&self) -> Option<&Stream> {
        self.stages.pipeline.as_ref()?.inference.stream.as_ref()
    }

    fn push_unchecked(
        &mut self,
        time: Time,
        values: &[f32],
        source: usize,
        now: Now,
        emit: &mut impl FnMut(Event),
    ) {
        let Self {
            validator, stages, ..
        } = self;
        // As in a file, a second row with the same timestamp fills the columns that the first left empty.
        if let Some(pipeline) = stages
            .pipeline
            .as_mut()
            .filter(|_| validator.last_time() == Some(time))
        {
            pipeline.push(time, values, emit);
        }
        let max_step = stages.gap_limit().max(DEFAULT_GAP_LIMIT);
        validator.push(time, values, source, max_step, now, &mut |event| {
            stages.handle_event(event, now, emit)
        });
    }
}

impl Stages {
    fn gap_limit(&self) -> Time {
        let card = self
            .pipeline
            .as_ref()
            .map(|pipeline| pipeline.inference.model.card());
        card.map_or(DEFAULT_GAP_LIMIT, |card| {
            card.max_gap.max(2 * card.period.micros())
        })
    }

    /// Deferred until a reading or a timeout, when it is known whether the meter reports on change.
    fn apply_interruption(&mut self) {
        let state = self
            .pipeline
            .as_mut()
            .map(|pipeline| &mut pipeline.state)
            .or(self.restored.as_mut());
        if let Some(state) = state.filter(|_| self.is_interrupted && self.reports_on_change) {
            state.resampler.interrupt();
        }
    }

    fn close_interval(&mut self, emit: &mut impl FnMut(Event)) {
        self.apply_interruption();
        self.pipeline
            .iter_mut()
            .for_each(|pipeline| pipeline.close(emit));
    }

    fn configure_resampler(&mut self) {
        if let Some(Pipeline {
            state, inference, ..
        }) = &mut self.pipeline
        {
            let card = inference.model.card();
            let max_silence = card.max_gap.saturating_add(card.period.micros());
            state.resampler.set_max_silence(if self.reports_on_change {
                max_silence
            } else {
                0
            });
        }
    }

    /// Passes an event of the validator through the pipeline, and on to `emit`.
    fn handle_event(&mut self, event: Event, now: Now, emit: &mut impl FnMut(Event)) {
        match event {
            Event::Accepted {
                time,
                values,
                source,
            } => {
                emit(event);
                self.counters.record_accepted(time);
                self.last_accepted_at = Some(now.instant);
                self.apply_interruption();
                self.is_interrupted = false;
                match self
                    .pipeline
                    .as_mut()
                    .map(|pipeline| pipeline.push(time, values, emit))
                {
                    Some(PushOutcome::Late) => {
                        self.handle_event(
                            Event::Dropped {
                                source,
                                reason: DropReason::Late,
                            },
                            now,
                            emit,
                        );
                    }
                    Some(PushOutcome::Empty) if values.iter().all(|value| !value.is_finite()) => {
                        self.counters.empty += 1
                    }
                    _ => {}
                }
            }
            Event::Dropped { reason, .. } => {
                self.counters.record_dropped(reason);
                emit(event);
            }
            Event::Rewound => {
                self.restored = None;
                if let Some(pipeline) = &mut self.pipeline {
                    pipeline.close(emit);
                    pipeline.inference.flush(emit);
                    pipeline.reset();
                }
                self.configure_resampler();
                emit(event);
            }
            Event::Resampled { .. } | Event::Estimate { .. } => emit(event),
        }
    }
}
