//! The pipeline of one meter, from messages to estimates and a recording.

mod energy;
mod publisher;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use energy::{EnergyAccumulator, Estimate};
use jiff::tz::TimeZone;
use log::{info, warn};
use publisher::Publisher;
use state::{MeterState, MeterStateRef};
use wattsplit_api::{DropReason, Event, StreamSession, find_input_indices};
use wattsplit_signal::{Error, Result, Time, format_duration};

use crate::clock::{Now, to_std_duration};
use crate::config::{MeterConfig, PeakConfig};
use crate::input::{AvailabilityKind, InputEvent, MeterInputs, Reading, RejectReason};
use crate::model::LoadedModel;
use crate::queue::Outbox;
use crate::store::{History, Recorder, StateLog, WriteStatus};
use crate::topics::Topics;

/// Bounds the part of an open interval that a killed process loses.
const SAVE_INTERVAL: Duration = Duration::from_secs(2);
/// The number of estimates from which the fraction of missed periods is meaningful.
const MIN_ESTIMATE_COUNT: u64 = 10;

/// The settings that are common to all meters.
pub struct SiteConfig {
    pub state_directory: PathBuf,
    pub timezone: TimeZone,
}

pub struct Meter {
    pub name: String,
    pub id: String,
    pub inputs: MeterInputs,
    pub session: StreamSession,
    pub recorder: Option<Recorder>,
    pub energy: EnergyAccumulator,
    pub last_estimate: Option<Estimate>,
    pub reading_count: u64,
    pub estimate_count: u64,
    site: Arc<SiteConfig>,
    timeout: Option<Time>,
    /// The arrival of the last accepted reading. `None` after a timeout or an offline message.
    last_received_at: Option<Instant>,
    model: Option<Arc<LoadedModel>>,
    /// The resampled rows at the model's period, from which the model is warmed up.
    history: Option<History>,
    history_status: WriteStatus,
    recording_status: WriteStatus,
    publisher: Publisher,
    pending_estimates: Vec<Estimate>,
    /// The time of the first change that is not yet in the state log.
    unsaved_since: Option<Instant>,
    logged_problem: Option<String>,
}

/// Checks that `inputs` has every input of `model`, and that `model` has every appliance of `peak`.
pub fn check_model(
    model: &LoadedModel,
    inputs: &MeterInputs,
    peak: Option<&PeakConfig>,
) -> Result<()> {
    find_input_indices(model.card(), &inputs.columns)?;
    peak.iter()
        .flat_map(|peak| &peak.appliances)
        .try_for_each(|name| model.check_appliance(name))
}

impl Meter {
    /// Creates a meter without a model, which continues from the entry in `state_log` if present.
    pub fn restore(
        config: MeterConfig,
        site: Arc<SiteConfig>,
        state_log: &StateLog,
    ) -> Result<Self> {
        let mut state: MeterState = state_log.get_entry(&config.id)?.unwrap_or_default();
        let resampler = state.take_resampler();
        state.energy.mark_stored();
        // Plug columns come last, and are excluded so that moving a plug keeps the history valid.
        let input_columns = config
            .inputs
            .columns
            .iter()
            .filter(|name| name.is_input())
            .cloned()
            .collect();
        let recorder = config
            .recording_directory
            .map(|directory| {
                Recorder::open(
                    directory,
                    config.inputs.columns.clone(),
                    site.timezone.clone(),
                )
            })
            .transpose()?;
        let publisher = Publisher::new(
            config.name.clone(),
            config.id.clone(),
            config.peak,
            site.timezone.clone(),
        );
        Ok(Self {
            name: config.name,
            id: config.id,
            inputs: config.inputs,
            session: StreamSession::restore(input_columns, state.validator, resampler),
            recorder,
            energy: state.energy,
            last_estimate: None,
            reading_count: 0,
            estimate_count: 0,
            site,
            timeout: config.timeout,
            last_received_at: None,
            model: None,
            history: None,
            history_status: WriteStatus::default(),
            recording_status: WriteStatus::default(),
            publisher,
            pending_estimates: Vec::new(),
            unsaved_since: None,
            logged_problem: None,
        })
    }

    pub fn model(&self) -> Option<&Arc<LoadedModel>> {
        self.model.as_ref()
    }

    pub fn uses_model(&self, model: &Arc<LoadedModel>) -> bool {
        self.model()
            .is_some_and(|current| Arc::ptr_eq(current, model))
    }

    pub fn needs_warm_up(&self) -> bool {
        self.model.is_some() && !self.session.is_warm()
    }

    /// Returns whether readings that the model can use are arriving.
    pub fn is_available(&self) -> bool {
        self.last_received_at.is_some() && self.session.describe_outage().is_none()
    }

    pub fn has_pending_estimates(&self) -> bool {
        !self.pending_estimates.is_empty()
    }

    pub fn needs_saving(&self, now: Now) -> bool {
        self.has_pending_estimates()
            || self
                .unsaved_since
                .is_some_and(|instant| now.since(instant) >= SAVE_INTERVAL)
    }

    /// Returns the current write errors of the history and the recording.
    pub fn iter_storage_errors(&self) -> impl Iterator<Item = &Error> {
        self.history_status
            .error()
            .into_iter()
            .chain(self.recording_status.error())
    }

    /// Returns the reason that the readings give no estimates, or too few.
    pub fn describe_input_problem(&self) -> Option<String> {
        if let Some(cause) = self.session.describe_outage() {
            return Some(format!("the sensors are unavailable, because {cause}"));
        }
        let missed_count = self.session.missed_period_count()?;
        let period = self.model()?.period();
        let is_too_sparse =
            self.estimate_count >= MIN_ESTIMATE_COUNT && missed_count * 2 > self.estimate_count;
        is_too_sparse.then(|| {
            format!(
                "readings come less often than every {period}, the model's period, \
                 so energy is missed"
            )
        })
    }

    /// Switches to `model`, which then needs [`Self::warm_up`]. An incompatible model changes
    /// nothing.
    pub fn set_model(&mut self, model: &Arc<LoadedModel>) -> Result<()> {
        check_model(model, &self.inputs, self.publisher.peak())?;
        let now = Now::read();
        if self
            .model()
            .is_some_and(|current| current.period() != model.period())
        {
            // The new model cannot replay rows of another period.
            self.run_session(now, |session, emit| session.flush_lookahead(emit));
        }
        self.flush_history();
        self.history = Some(History::new(
            &self.site.state_directory,
            &self.id,
            model.period(),
            self.session.input_columns(),
        ));
        self.model = Some(model.clone());
        self.run_session(now, |session, emit| {
            session.set_model(model.model(), model.options(), emit)
        })
    }

    /// Replays the uncounted rows of the history, preceded by the context rows that the model
    /// needs.
    pub fn warm_up(&mut self) -> Result<()> {
        let (Some(model), Some(history)) = (&self.model, &mut self.history) else {
            return Ok(());
        };
        let rows = history.read_rows();
        let counted_row_count = rows.partition_point(|(time, _)| {
            Some(time + model.period().micros()) <= self.energy.counted_until
        });
        let rows = &rows[counted_row_count.saturating_sub(model.history_row_count())..];
        self.run_session(Now::read(), |session, emit| session.warm_up(rows, emit))
    }

    /// Must be called when messages may have been lost, since a held value may be outdated.
    pub fn discard_held_values(&mut self) {
        self.inputs.discard_held_values();
        self.session.interrupt();
    }

    pub fn handle_message(&mut self, source_index: usize, payload: &[u8], now: Now) {
        let mut events = Vec::new();
        self.inputs
            .handle_message(source_index, payload, now, &mut events);
        self.handle_input_events(events, now);
    }

    /// Handles an availability message. Without a mains value, the meter becomes unavailable at
    /// once.
    pub fn set_availability(
        &mut self,
        source_index: usize,
        kind: AvailabilityKind,
        is_online: bool,
        now: Now,
    ) {
        let mut events = Vec::new();
        self.inputs
            .set_availability(source_index, kind, is_online, now, &mut events);
        self.handle_input_events(events, now);
        let source = &self.inputs.sources[source_index];
        if !is_online
            && !source.is_passive
            && self.last_received_at.is_some()
            && !self.inputs.has_mains_value(now)
        {
            warn!(
                "{}: the device on {} is offline, so the meter is unavailable",
                self.id, source.topic
            );
            self.mark_unavailable(now);
        }
    }

    /// Handles the timeouts that have expired at `now`.
    pub fn handle_tick(&mut self, now: Now) {
        let mut events = Vec::new();
        self.inputs.end_expired_burst(now, &mut events);
        self.handle_input_events(events, now);
        self.run_session(now, |session, emit| session.tick(now, emit));
        self.flush_recording(Some(now));

        // The margin keeps a meter that reports exactly as often as the limit from flapping.
        let gap_limit = self.session.gap_limit();
        let timeout = self
            .timeout
            .unwrap_or(gap_limit.saturating_add(gap_limit / 10));
        if self
            .last_received_at
            .is_some_and(|received_at| now.since(received_at) > to_std_duration(timeout))
        {
            warn!(
                "{}: no reading for {}, so the meter is unavailable",
                self.id,
                format_duration(timeout)
            );
            self.mark_unavailable(now);
        }
    }

    /// Writes the history first, so that `state_log` is never ahead of the history.
    pub fn save_state(&mut self, state_log: &mut StateLog) {
        self.flush_history();
        let state = MeterStateRef {
            validator: self.session.validator(),
            resampler: self.session.resampler_state(),
            energy: &self.energy,
        };
        state_log.set_entry(&self.id, &state);
    }

    /// Handles the outcome of the commit after [`Self::save_state`]. Unless `is_stored`, the
    /// pending estimates get the last stored totals, so that a published total never decreases
    /// after a crash.
    pub fn handle_commit(&mut self, is_stored: bool, now: Now) {
        if is_stored {
            self.unsaved_since = None;
            self.energy.mark_stored();
        } else {
            self.unsaved_since = Some(now.instant);
            for estimate in &mut self.pending_estimates {
                self.energy.apply_stored_totals(estimate);
            }
        }
    }

    /// Writes the recording's rows that are due at `now`, or all rows if `now` is `None`.
    pub fn flush_recording(&mut self, now: Option<Now>) {
        let Some(recorder) = &mut self.recorder else {
            return;
        };
        match recorder.flush_rows(now) {
            Ok(false) => {}
            result => self.recording_status.record_result(result.map(drop)),
        }
    }

    /// Makes the next [`Self::publish_changes`] send the discovery config and the availability.
    pub fn invalidate_discovery(&mut self) {
        self.publisher.invalidate_discovery();
    }

    /// Returns whether `payload`, received on the discovery topic, requires publishing the config.
    pub fn check_discovery_config(
        &mut self,
        payload: &[u8],
        is_retained: bool,
        topics: &Topics,
    ) -> bool {
        let Some(model) = &self.model else {
            return false;
        };
        self.publisher
            .check_discovery_config(model, payload, is_retained, topics)
    }

    /// Publishes the pending estimates and any other changes, and logs a new input problem.
    pub fn publish_changes(&mut self, topics: &Topics, outbox: &mut Outbox) {
        let Some(model) = &self.model else { return };
        let is_online = self.is_available();
        let mut estimates = std::mem::take(&mut self.pending_estimates);
        self.publisher
            .publish_changes(model, is_online, &estimates, topics, outbox);
        self.estimate_count += estimates.len() as u64;
        if let Some(estimate) = estimates.pop() {
            self.last_estimate = Some(estimate);
        }
        let problem = self.describe_input_problem();
        if problem != self.logged_problem
            && let Some(problem) = &problem
        {
            warn!("{}: {problem}", self.id);
        }
        self.logged_problem = problem;
    }

    fn mark_unavailable(&mut self, now: Now) {
        self.run_session(now, |session, emit| session.suspend(emit));
        self.last_received_at = None;
    }

    fn flush_history(&mut self) {
        let (Some(model), Some(history)) = (&self.model, &mut self.history) else {
            return;
        };
        // Rows that have not been estimated yet must be kept.
        let can_rotate = self.session.is_warm() && !self.session.is_withholding();
        let min_row_count = model.history_row_count() + model.card().lookahead;
        self.history_status
            .record_result(history.flush_rows(can_rotate.then_some(min_row_count)));
    }

    fn handle_input_events(&mut self, events: Vec<InputEvent>, now: Now) {
        for event in events {
            match event {
                InputEvent::MainsReading(reading) => self.push_reading(&reading, now),
                InputEvent::PassiveUpdate { time } => {
                    if let Some(recorder) = &mut self.recorder {
                        recorder.update_plug_values(time, &self.inputs.compute_values(now));
                    }
                }
            }
        }
    }

    fn push_reading(&mut self, reading: &Reading, now: Now) {
        self.session
            .set_reports_on_change(self.inputs.is_timed_by_arrival());
        self.run_session(now, |session, emit| {
            session.push(
                reading.time,
                &reading.values,
                reading.source_index,
                now,
                &mut *emit,
            );
            session.catch_up(emit);
        });
        if self.recorder.as_ref().is_some_and(Recorder::has_full_batch)
            && self.recording_status.is_ok()
        {
            self.flush_recording(Some(now));
        }
    }

    /// Runs `action` on the session, and records, stores and counts the emitted events.
    fn run_session<T>(
        &mut self,
        now: Now,
        action: impl FnOnce(&mut StreamSession, &mut dyn FnMut(Event)) -> T,
    ) -> T {
        action(&mut self.session, &mut |event| match event {
            Event::Accepted {
                time,
                values,
                source,
            } => {
                if self.last_received_at.replace(now.instant).is_none() && self.reading_count > 0 {
                    info!("{}: readings have resumed", self.id);
                }
                self.reading_count += 1;
                self.unsaved_since.get_or_insert(now.instant);
                if let Some(recorder) = &mut self.recorder {
                    recorder.push_reading(
                        Reading {
                            time,
                            values: values.to_vec(),
                            source_index: source,
                        },
                        now,
                    );
                }
            }
            Event::Dropped { source, reason } => {
                self.inputs.sources[source].record_rejection(match reason {
                    DropReason::Late => RejectReason::Late,
                    DropReason::Duplicate => RejectReason::Duplicate,
                    DropReason::ClockJump => RejectReason::ClockJump,
                })
            }
            Event::Rewound => {
                warn!(
                    "{}: the meter's clock was set back, so the model restarts",
                    self.id
                );
                self.inputs.sources[0].rejection_counts[RejectReason::ClockJump as usize] += 1;
                if let Some(history) = &mut self.history {
                    history.clear();
                }
                self.energy.counted_until = None;
            }
            Event::Resampled { time, values } => {
                if let Some(history) = &mut self.history {
                    history.push_row(time, values);
                }
            }
            Event::Estimate { time, values } => {
                let model = self
                    .model
                    .as_ref()
                    .expect("a session without a model emits no estimates");
                self.pending_estimates.extend(self.energy.add_interval(
                    time,
                    values,
                    model,
                    &self.site.timezone,
                ));
            }
        })
    }
}
