//! Schedules the meter thread's work: network events, timer ticks and warm-ups.

use std::collections::BTreeSet;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use log::{info, warn};
use wattsplit_signal::{Result, SECOND, Time};

use super::metrics::format_metrics;
use super::state::Service;
use super::status::{build_status, list_problems};
use crate::clock::Now;
use crate::meter::Meter;
use crate::queue::{NetworkEvent, QueuedEvent, StatusRequest, StatusResponse};

const TICK_INTERVAL: Duration = Duration::from_millis(100);
/// Meters are ticked round-robin, which bounds the latency that one tick adds to a message.
const MAX_METERS_PER_TICK: usize = 200;
const TICKS_PER_MODEL_CHECK: u64 = 10;
/// A larger difference between the system clock and the monotonic clock in one tick is a jump.
const MAX_CLOCK_DRIFT: Time = 5 * SECOND;

pub struct EventLoop {
    service: Service,
    inbox_receiver: Receiver<QueuedEvent>,
    /// The indices of the meters that need a warm-up or have a new model. Warm-ups are interleaved
    /// with messages.
    warm_up_queue: BTreeSet<usize>,
    tick_count: u64,
    last_tick: Now,
}

impl EventLoop {
    pub fn new(service: Service, inbox_receiver: Receiver<QueuedEvent>) -> Self {
        Self {
            warm_up_queue: (0..service.meters.len()).collect(),
            service,
            inbox_receiver,
            tick_count: 0,
            last_tick: Now::read(),
        }
    }

    /// Handles at most one event, one warm-up and one tick. Waits no longer than [`TICK_INTERVAL`].
    pub fn run_once(&mut self) {
        // A warm-up can emit estimates, which would be lost while disconnected.
        let can_warm_up = self.service.is_connected() && !self.warm_up_queue.is_empty();
        let time_until_tick = TICK_INTERVAL.saturating_sub(self.last_tick.instant.elapsed());
        let timeout = if can_warm_up {
            Duration::ZERO
        } else {
            time_until_tick
        };
        let queued_event = self.inbox_receiver.recv_timeout(timeout).ok();
        if can_warm_up && (queued_event.is_none() || time_until_tick.is_zero()) {
            self.warm_up_next_meter();
        }
        if let Some(QueuedEvent {
            event,
            queue_permit,
        }) = queued_event
        {
            self.handle_event(event);
            drop(queue_permit);
        }
        self.service.commit_estimates();
        if self.last_tick.instant.elapsed() >= TICK_INTERVAL {
            self.handle_tick();
            self.service.commit_estimates();
        }
    }

    pub fn shut_down(self) -> Result<()> {
        self.service.shut_down()
    }

    fn handle_event(&mut self, event: NetworkEvent) {
        let service = &mut self.service;
        match event {
            NetworkEvent::Connected => {
                info!("connected to {}", service.broker_address);
                service.connection_error = None;
                service.connection_count += 1;
                service
                    .meters
                    .iter_mut()
                    .for_each(Meter::discard_held_values);
                service.subscribe_to_topics();
                service.request_statuses();
                service.publish_discovery();
            }
            NetworkEvent::Disconnected { cause } => {
                warn!(
                    "no connection to the broker at {}, retrying: {cause}",
                    service.broker_address
                );
                service.connection_error = Some(cause);
            }
            NetworkEvent::Packets {
                bytes,
                arrival_time,
            } => service.handle_packets(bytes, arrival_time),
            NetworkEvent::OversizedMessage { topic } => service.count_oversized_message(&topic),
            NetworkEvent::StatusRequest {
                request,
                response_sender,
            } => {
                let response = match request {
                    StatusRequest::Status { id_filter } => {
                        StatusResponse::Status(build_status(service, &id_filter).to_string())
                    }
                    StatusRequest::Health => StatusResponse::Health {
                        problems: list_problems(service),
                    },
                    StatusRequest::Metrics => StatusResponse::Metrics(format_metrics(service)),
                };
                // The HTTP request may have timed out.
                let _ = response_sender.send(response);
            }
        }
    }

    fn handle_tick(&mut self) {
        let service = &mut self.service;
        let now = Now::read();
        let expected_time =
            self.last_tick.wall + now.since(self.last_tick.instant).as_micros() as Time;
        let clock_drift = now.wall - expected_time;
        if clock_drift.abs() > MAX_CLOCK_DRIFT {
            warn!("the system clock jumped by {} s", clock_drift / SECOND);
            service.clock_step_count += 1;
        }
        self.last_tick = now;
        self.tick_count += 1;
        if self.tick_count.is_multiple_of(TICKS_PER_MODEL_CHECK) {
            self.warm_up_queue
                .extend(service.models.reload_changed_files());
            for index in std::mem::take(&mut service.outdated_discovery_meters) {
                service.meters[index].invalidate_discovery();
                service.dirty_meters.insert(index);
            }
        }
        if service.is_connected() {
            service
                .cleanup
                .remove_stale_devices(now.instant, &mut service.outbox);
        }
        let group_count = service.meters.len().div_ceil(MAX_METERS_PER_TICK);
        let first_index = self.tick_count as usize % group_count;
        for index in (first_index..service.meters.len()).step_by(group_count) {
            service.meters[index].handle_tick(now);
            service.dirty_meters.insert(index);
            if service.meters[index].needs_warm_up() {
                self.warm_up_queue.insert(index);
            }
        }
        service.commit_meters(|meter| meter.needs_saving(now));
    }

    fn warm_up_next_meter(&mut self) {
        let service = &mut self.service;
        let Some(index) = self.warm_up_queue.pop_first() else {
            return;
        };
        let Some(file) = service.models.get_file_mut(index) else {
            return;
        };
        let meter = &mut service.meters[index];
        if let Some(model) = &file.model
            && !meter.uses_model(model)
            && let Err(error) = meter.set_model(model)
        {
            warn!(
                "{}: ignoring the model {}: {error}",
                meter.id,
                file.path.display()
            );
            file.error = Some(error);
        }
        if meter.model().is_some() {
            service.cleanup.mark_active(&service.topics, &meter.id);
        }
        if meter.needs_warm_up()
            && let Err(error) = meter.warm_up()
        {
            file.error = Some(error);
        }
        service.dirty_meters.insert(index);
    }
}
