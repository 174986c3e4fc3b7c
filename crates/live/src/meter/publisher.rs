//! Publishes one meter's discovery config, availability, states and events.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};
use wattsplit_signal::format_time;

use super::energy::Estimate;
use crate::clock::to_local_time;
use crate::config::PeakConfig;
use crate::discovery::{
    Device, PEAK_START, Platforms, format_state_key, get_device_class, parse_platforms,
};
use crate::id::to_id;
use crate::model::LoadedModel;
use crate::queue::Outbox;
use crate::topics::{OFFLINE, ONLINE, Topics};

pub struct Publisher {
    device: Device,
    peak: Option<PeakConfig>,
    timezone: TimeZone,
    published_model: Option<Arc<LoadedModel>>,
    /// `None` makes the next [`Self::publish_changes`] send the discovery config and the
    /// availability.
    published_is_online: Option<bool>,
    /// The hash of the discovery config, which identifies the broker's echo without parsing.
    config_hash: u64,
    /// Entities that Home Assistant may still have from a previous model.
    previous_platforms: Platforms,
}

impl Publisher {
    pub fn new(
        meter_name: String,
        meter_id: String,
        peak: Option<PeakConfig>,
        timezone: TimeZone,
    ) -> Self {
        Self {
            device: Device {
                meter_name,
                meter_id,
                has_peak_event: peak.is_some(),
            },
            peak,
            timezone,
            published_model: None,
            published_is_online: None,
            config_hash: 0,
            previous_platforms: Platforms::new(),
        }
    }

    pub fn peak(&self) -> Option<&PeakConfig> {
        self.peak.as_ref()
    }

    pub fn invalidate_discovery(&mut self) {
        self.published_is_online = None;
    }

    /// Compares a message on the meter's discovery topic with `model`, and returns whether the
    /// config must be published again: an entity is missing, or a retained config has a surplus
    /// one.
    pub fn check_discovery_config(
        &mut self,
        model: &LoadedModel,
        payload: &[u8],
        is_retained: bool,
        topics: &Topics,
    ) -> bool {
        if hash_payload(payload) == self.config_hash {
            return false;
        }
        let expected = self.device.list_platforms(model, topics);
        let mut actual = parse_platforms(payload);
        if !is_retained {
            return expected.keys().any(|key| !actual.contains_key(key));
        }
        // The retained config has already been overwritten, so only the surplus entities matter.
        actual.retain(|key, _| !expected.contains_key(key));
        self.previous_platforms.append(&mut actual);
        !self.previous_platforms.is_empty()
    }

    /// Publishes `estimates`, and the discovery config and the availability if changed.
    pub fn publish_changes(
        &mut self,
        model: &Arc<LoadedModel>,
        is_online: bool,
        estimates: &[Estimate],
        topics: &Topics,
        outbox: &mut Outbox,
    ) {
        self.publish_discovery(model, topics, outbox);
        let meter_id = &self.device.meter_id;
        let has_changed = self.published_is_online.replace(is_online) != Some(is_online);
        if has_changed && is_online {
            outbox.publish_retained(topics.format_availability(meter_id), ONLINE);
        }
        for estimate in estimates {
            // Not retained, because a broker that restores an old copy would make the totals
            // decrease.
            outbox.publish(
                topics.format_state(meter_id),
                build_state(estimate).to_string(),
            );
            for event in self.build_peak_events(estimate) {
                outbox.publish(topics.format_event(meter_id), event.to_string());
            }
        }
        if has_changed && !is_online {
            outbox.publish_retained(topics.format_availability(meter_id), OFFLINE);
        }
    }

    fn publish_discovery(
        &mut self,
        model: &Arc<LoadedModel>,
        topics: &Topics,
        outbox: &mut Outbox,
    ) {
        let previous_model = self.published_model.replace(model.clone());
        let replaced_model = previous_model.filter(|previous| !Arc::ptr_eq(previous, model));
        if self.published_is_online.is_some() && replaced_model.is_none() {
            return;
        }
        let mut previous_platforms = std::mem::take(&mut self.previous_platforms);
        if let Some(replaced_model) = replaced_model {
            previous_platforms.extend(self.device.list_platforms(&replaced_model, topics));
        }
        for config in self.device.build_configs(model, previous_platforms, topics) {
            let payload = config.to_string();
            self.config_hash = hash_payload(payload.as_bytes());
            outbox.publish_retained(topics.format_discovery(&self.device.meter_id), payload);
        }
    }

    fn build_peak_events(&self, estimate: &Estimate) -> Vec<Value> {
        let Some(peak) = &self.peak else {
            return Vec::new();
        };
        estimate
            .iter_sensors()
            .filter(|(sensor, sensor_estimate)| {
                sensor_estimate.has_started
                    && peak.appliances.iter().any(|name| to_id(name) == sensor.id)
                    && peak.contains(to_local_time(estimate.time, &self.timezone))
            })
            .map(|(sensor, _)| {
                json!({
                    "event_type": PEAK_START,
                    "appliance": sensor.name,
                    "time": format_time(estimate.time),
                })
            })
            .collect()
    }
}

fn hash_payload(payload: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(payload);
    hasher.finish()
}

fn build_state(estimate: &Estimate) -> Value {
    // Rounding is monotonic, so a rounded total never decreases.
    let round_value = |value: f64, scale: f64| Value::from((value * scale).round() / scale);
    let device_class = get_device_class(estimate.model.card().target);
    let mut state = Map::from_iter([("time".to_owned(), format_time(estimate.time).into())]);
    for (sensor, sensor_estimate) in estimate.iter_sensors() {
        let mut insert_value =
            |kind: &str, value: Value| state.insert(format_state_key(sensor, kind), value);
        insert_value(device_class, round_value(sensor_estimate.value.into(), 1e3));
        if sensor.threshold.is_some() {
            insert_value(
                "on",
                if sensor_estimate.is_on { "ON" } else { "OFF" }.into(),
            );
        }
        if estimate.model.has_energy() {
            insert_value("energy", round_value(sensor_estimate.total_kwh, 1e6));
        }
    }
    state.into()
}
