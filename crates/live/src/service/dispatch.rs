//! Subscribes to the service's topics, and dispatches incoming messages by route.

use bytes::BytesMut;
use log::warn;
use rumqttc::{Packet, Publish, QoS, Subscribe, SubscribeFilter, SubscribeReasonCode};
use wattsplit_signal::{SECOND, Time};

use super::routes::{Route, build_status_request};
use super::state::Service;
use crate::clock::Now;
use crate::input::{RejectReason, ShellyStatusRequest, parse_availability};
use crate::meter::Meter;
use crate::queue::Outbox;
use crate::topics::{ONLINE, Topics};

const TOPICS_PER_SUBSCRIPTION: usize = 100;
/// Bounds the batch of estimates in one write to the state log.
const MESSAGES_PER_COMMIT: usize = 64;

impl Service {
    pub(super) fn handle_packets(&mut self, mut bytes: BytesMut, arrival_time: Time) {
        let mut message_count = 0_usize;
        while !bytes.is_empty() {
            match Packet::read(&mut bytes, usize::MAX) {
                Ok(Packet::Publish(message)) => {
                    // Messages from one read get strictly increasing arrival times.
                    let is_tied = (0..SECOND).contains(&(self.last_arrival_time - arrival_time));
                    self.last_arrival_time = if is_tied {
                        self.last_arrival_time + 1
                    } else {
                        arrival_time
                    };
                    self.dispatch_message(
                        &message,
                        Now {
                            wall: self.last_arrival_time,
                            ..Now::read()
                        },
                    );
                    message_count += 1;
                    if message_count.is_multiple_of(MESSAGES_PER_COMMIT) {
                        self.commit_estimates();
                    }
                }
                Ok(Packet::SubAck(reply))
                    if reply.return_codes.contains(&SubscribeReasonCode::Failure) =>
                {
                    warn!("the broker rejected a subscription; check the user's read permissions");
                }
                Ok(_) => {}
                Err(cause) => warn!("the broker sent a malformed packet: {cause}"),
            }
        }
    }

    fn dispatch_message(&mut self, message: &Publish, now: Now) {
        let Publish {
            topic,
            payload,
            retain: is_retained,
            ..
        } = message;
        self.cleanup.handle_message(topic, payload);
        let routes = self.routes.get(topic);
        if routes.is_empty()
            && *topic == self.topics.format_birth()
            && payload == ONLINE
            && !is_retained
        {
            return self.publish_discovery();
        }
        for &(meter_index, route) in routes {
            let meter = &mut self.meters[meter_index];
            self.dirty_meters.insert(meter_index);
            match route {
                Route::Reading { source_index } => {
                    meter.inputs.sources[source_index].message_count += 1;
                    if *is_retained {
                        meter.inputs.sources[source_index].record_rejection(RejectReason::Retained);
                    } else {
                        meter.handle_message(source_index, payload, now);
                    }
                }
                Route::Availability { source_index, kind } => {
                    let Some(is_online) = parse_availability(payload) else {
                        continue;
                    };
                    meter.set_availability(source_index, kind, is_online, now);
                    if is_online && !is_retained {
                        request_status(meter, source_index, &self.topics, &mut self.outbox);
                    }
                }
                Route::ShellyStatusReply { source_index } => {
                    if !is_retained
                        && let Some(notification) = ShellyStatusRequest::convert_reply(payload)
                    {
                        meter.inputs.sources[source_index].message_count += 1;
                        meter.handle_message(source_index, notification.as_bytes(), now);
                    }
                }
                Route::Discovery => {
                    if meter.check_discovery_config(payload, *is_retained, &self.topics) {
                        self.outdated_discovery_meters.insert(meter_index);
                    }
                }
            }
        }
    }

    pub(super) fn subscribe_to_topics(&mut self) {
        // The cleanup's topics come first, so that a busy broker does not drop the retained
        // messages.
        let cleanup_topics = self.cleanup.begin_subscription(Now::read().instant);
        let topics: Vec<String> = cleanup_topics
            .into_iter()
            .chain([self.topics.format_birth()])
            .chain(self.routes.iter_topics().cloned())
            .collect();
        for (chunk_index, chunk) in topics.chunks(TOPICS_PER_SUBSCRIPTION).enumerate() {
            // QoS 0, because readings queued by the broker would get a wrong arrival time.
            let filters = chunk
                .iter()
                .map(|topic| SubscribeFilter::new(topic.clone(), QoS::AtMostOnce));
            let pkid = (chunk_index % usize::from(u16::MAX)) as u16 + 1;
            self.outbox.send_packet(&Packet::Subscribe(Subscribe {
                pkid,
                filters: filters.collect(),
            }));
        }
    }

    pub(super) fn request_statuses(&mut self) {
        for meter in &self.meters {
            for source_index in 0..meter.inputs.sources.len() {
                request_status(meter, source_index, &self.topics, &mut self.outbox);
            }
        }
    }

    pub(super) fn count_oversized_message(&mut self, topic: &str) {
        for &(meter_index, route) in self.routes.get(topic) {
            let Route::Reading { source_index } = route else {
                continue;
            };
            let source = &mut self.meters[meter_index].inputs.sources[source_index];
            source.message_count += 1;
            source.record_rejection(RejectReason::Oversized);
        }
    }
}

fn request_status(meter: &Meter, source_index: usize, topics: &Topics, outbox: &mut Outbox) {
    if let Some(request) = build_status_request(meter, source_index, topics) {
        outbox.publish(request.topic, request.payload);
    }
}
