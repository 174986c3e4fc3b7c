//! Maps each subscribed topic to the consuming meters.

use std::collections::HashMap;

use crate::input::{AvailabilityKind, ShellyStatusRequest};
use crate::meter::Meter;
use crate::topics::Topics;

/// The meaning of a topic for one meter.
#[derive(Clone, Copy)]
pub enum Route {
    Reading {
        source_index: usize,
    },
    Availability {
        source_index: usize,
        kind: AvailabilityKind,
    },
    ShellyStatusReply {
        source_index: usize,
    },
    /// The meter's discovery config.
    Discovery,
}

/// The meter indices and routes of each topic.
#[derive(Default)]
pub struct Routes(HashMap<String, Vec<(usize, Route)>>);

impl Routes {
    /// `can_have_model` is whether the meter is configured with a model, loaded or not.
    pub fn add_meter(
        &mut self,
        meter_index: usize,
        meter: &Meter,
        can_have_model: bool,
        topics: &Topics,
    ) {
        let mut add_route =
            |topic: String, route| self.0.entry(topic).or_default().push((meter_index, route));
        for (source_index, source) in meter.inputs.sources.iter().enumerate() {
            add_route(source.topic.clone(), Route::Reading { source_index });
            for (topic, kind) in &source.availability_topics {
                add_route(
                    topic.clone(),
                    Route::Availability {
                        source_index,
                        kind: *kind,
                    },
                );
            }
            if let Some(request) = build_status_request(meter, source_index, topics) {
                add_route(
                    request.reply_topic,
                    Route::ShellyStatusReply { source_index },
                );
            }
        }
        if can_have_model {
            add_route(topics.format_discovery(&meter.id), Route::Discovery);
        }
    }

    pub fn get(&self, topic: &str) -> &[(usize, Route)] {
        self.0.get(topic).map_or(&[], Vec::as_slice)
    }

    pub fn iter_topics(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

/// Returns the status request of a source, if the source is a Shelly's notification topic.
pub fn build_status_request(
    meter: &Meter,
    source_index: usize,
    topics: &Topics,
) -> Option<ShellyStatusRequest> {
    let reply_prefix = topics.format_reply_prefix(&meter.id, source_index);
    ShellyStatusRequest::new(&meter.inputs.sources[source_index].topic, &reply_prefix)
}
