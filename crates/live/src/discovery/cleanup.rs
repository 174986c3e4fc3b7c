//! Removes the Home Assistant devices of meters that were renamed or removed, or have no model.
//!
//! The candidates are the devices recorded in the state directory. A meter may have moved to
//! another service on the same broker, so ownership is checked against the status topic that the
//! retained discovery config names.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use log::{info, warn};
use serde_json::Value;
use wattsplit_signal::Result;

use crate::queue::Outbox;
use crate::store::{DeviceFile, DeviceRecord};
use crate::topics::{OFFLINE, ONLINE, Topics};

/// A topic that delivers no retained message this long after subscribing is assumed to have none.
const RETAINED_MESSAGE_TIMEOUT: Duration = Duration::from_secs(5);

struct StaleDevice {
    record: DeviceRecord,
    /// The status topic in the broker's copy of the discovery config, once that has arrived.
    owner_status_topic: Option<String>,
}

pub struct DeviceCleanup {
    file: DeviceFile,
    status_topic: String,
    /// One record for each meter that is configured with a model, whether or not the model is
    /// loaded.
    configured_records: Vec<DeviceRecord>,
    /// The discovery topics and availability topics of the meters that have a loaded model.
    active_topics: HashSet<String>,
    /// Keyed by discovery topic.
    stale_devices: BTreeMap<String, StaleDevice>,
    /// Whether each previous status topic is online, once the retained message has arrived.
    previous_statuses: HashMap<String, Option<bool>>,
    subscribed_at: Option<Instant>,
}

impl DeviceCleanup {
    /// `configured_meters` yields the id of each meter with a `model` key, and whether that model
    /// is loaded. `state_log_ids` are the candidates if the state directory has no device file yet.
    pub fn open<'a>(
        state_directory: &Path,
        topics: &Topics,
        configured_meters: impl Iterator<Item = (&'a str, bool)>,
        state_log_ids: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let build_record = |meter_id: &str| DeviceRecord {
            discovery_topic: topics.format_discovery(meter_id),
            availability_topic: topics.format_availability(meter_id),
            status_topic: topics.format_status(),
        };
        let mut cleanup = Self {
            file: DeviceFile::new(state_directory),
            status_topic: topics.format_status(),
            configured_records: Vec::new(),
            active_topics: HashSet::new(),
            stale_devices: BTreeMap::new(),
            previous_statuses: HashMap::new(),
            subscribed_at: None,
        };
        for record in cleanup
            .file
            .read_records()?
            .unwrap_or_else(|| state_log_ids.map(build_record).collect())
        {
            if record.status_topic != cleanup.status_topic {
                cleanup
                    .previous_statuses
                    .insert(record.status_topic.clone(), None);
            }
            // A discovery topic can be recorded twice, and the stale record comes first.
            let entry = cleanup.stale_devices.entry(record.discovery_topic.clone());
            entry.or_insert(StaleDevice {
                record,
                owner_status_topic: None,
            });
        }
        for (meter_id, has_model) in configured_meters {
            cleanup.configured_records.push(build_record(meter_id));
            if has_model {
                cleanup.mark_active(topics, meter_id);
            }
        }
        cleanup.save_records();
        Ok(cleanup)
    }

    /// Excludes a meter that has a loaded model from removal.
    pub fn mark_active(&mut self, topics: &Topics, meter_id: &str) {
        self.stale_devices
            .remove(&topics.format_discovery(meter_id));
        self.active_topics.extend([
            topics.format_discovery(meter_id),
            topics.format_availability(meter_id),
        ]);
    }

    /// Starts the timeout for retained messages, and returns the topics to subscribe to.
    pub fn begin_subscription(&mut self, now: Instant) -> BTreeSet<String> {
        self.subscribed_at = Some(now);
        self.stale_devices
            .values_mut()
            .for_each(|device| device.owner_status_topic = None);
        self.previous_statuses
            .values_mut()
            .for_each(|is_online| *is_online = None);
        let to_topics = |device: &StaleDevice| {
            [
                device.record.discovery_topic.clone(),
                device.record.status_topic.clone(),
            ]
        };
        self.stale_devices
            .values()
            .flat_map(to_topics)
            .filter(|topic| *topic != self.status_topic)
            .collect()
    }

    pub fn handle_message(&mut self, topic: &str, payload: &[u8]) {
        if let Some(is_online) = self.previous_statuses.get_mut(topic) {
            *is_online = Some(payload == ONLINE.as_bytes());
        } else if let Some(device) = self.stale_devices.get_mut(topic) {
            device.owner_status_topic = (!payload.is_empty()).then(|| {
                let config: Value = serde_json::from_slice(payload).unwrap_or_default();
                config["availability"][0]["topic"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned()
            });
        }
    }

    /// Removes the stale devices that this service owns, and drops the records of the others.
    /// Must be called only while connected.
    pub fn remove_stale_devices(&mut self, now: Instant, outbox: &mut Outbox) {
        let has_timed_out = self
            .subscribed_at
            .is_some_and(|start| now - start > RETAINED_MESSAGE_TIMEOUT);
        let device_count = self.stale_devices.len();
        let mut unused_status_topics = BTreeSet::new();
        for (discovery_topic, device) in std::mem::take(&mut self.stale_devices) {
            match self.check_ownership(&device, has_timed_out) {
                None => _ = self.stale_devices.insert(discovery_topic, device),
                Some(false) => {}
                Some(true) => {
                    self.publish_removal(&device.record, outbox);
                    if let Some(status_topic) = device.owner_status_topic {
                        info!("removed the device {discovery_topic}, whose meter or model is gone");
                        unused_status_topics.insert(status_topic);
                    }
                }
            }
        }
        for topic in unused_status_topics
            .into_iter()
            .filter(|topic| *topic != self.status_topic)
        {
            outbox.publish_retained(topic, "");
        }
        if self.stale_devices.len() < device_count {
            outbox.flush();
            self.save_records();
        }
    }

    /// Returns whether this service owns `device`, or `None` while retained messages are
    /// outstanding.
    fn check_ownership(&self, device: &StaleDevice, has_timed_out: bool) -> Option<bool> {
        match &device.owner_status_topic {
            // The broker may have lost the config while Home Assistant still has the device.
            None => has_timed_out.then_some(true),
            Some(topic) if *topic == self.status_topic => Some(true),
            Some(topic) if *topic != device.record.status_topic => Some(false),
            // Another service takes over this status topic if it starts with the same first meter.
            Some(topic) => match self.previous_statuses.get(topic).copied().flatten() {
                Some(is_online) => Some(!is_online),
                None => has_timed_out.then_some(true),
            },
        }
    }

    fn publish_removal(&self, record: &DeviceRecord, outbox: &mut Outbox) {
        // After a change of `discovery_prefix`, the new device uses the same availability topic.
        if self.active_topics.contains(&record.availability_topic) {
            return outbox.publish_retained(record.discovery_topic.clone(), "");
        }
        outbox.publish_retained(record.availability_topic.clone(), OFFLINE);
        outbox.publish_retained(record.discovery_topic.clone(), "");
        outbox.publish_retained(record.availability_topic.clone(), "");
    }

    fn save_records(&self) {
        let stale_records = self.stale_devices.values().map(|device| &device.record);
        // A full disk must not stop the service.
        if let Err(error) = self
            .file
            .write_records(stale_records.chain(&self.configured_records))
        {
            warn!("{error}");
        }
    }
}
