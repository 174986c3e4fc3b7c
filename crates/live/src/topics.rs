//! The names of the service's MQTT topics.

use crate::id::to_id;

pub const ONLINE: &str = "online";
pub const OFFLINE: &str = "offline";

/// Formats topics and ids. An id never contains a hyphen, so hyphen-joined ids cannot collide.
pub struct Topics {
    prefix: String,
    discovery_prefix: String,
    /// Derived from the first meter, so that several services can use one broker.
    service_id: String,
}

impl Topics {
    pub fn new(prefix: String, discovery_prefix: String, first_meter_id: &str) -> Self {
        let service_id = format!("{}-{first_meter_id}", to_id(&prefix));
        Self {
            prefix,
            discovery_prefix,
            service_id,
        }
    }

    pub fn client_id(&self) -> &str {
        &self.service_id
    }

    /// Returns the topic of the service's availability and last will.
    pub fn format_status(&self) -> String {
        format!("{}/{}/status", self.prefix, self.service_id)
    }

    pub fn format_availability(&self, meter_id: &str) -> String {
        format!("{}/{meter_id}/availability", self.prefix)
    }

    pub fn format_state(&self, meter_id: &str) -> String {
        format!("{}/{meter_id}/state", self.prefix)
    }

    pub fn format_event(&self, meter_id: &str) -> String {
        format!("{}/{meter_id}/event", self.prefix)
    }

    pub fn format_discovery(&self, meter_id: &str) -> String {
        format!(
            "{}/device/{}/config",
            self.discovery_prefix,
            self.format_device_id(meter_id)
        )
    }

    /// Returns the `src` of RPC requests to the device behind one of a meter's sources.
    pub fn format_reply_prefix(&self, meter_id: &str, source_index: usize) -> String {
        format!("{}/{meter_id}/{source_index}", self.prefix)
    }

    /// Returns the topic of Home Assistant's birth message, which is sent at start-up.
    pub fn format_birth(&self) -> String {
        format!("{}/status", self.discovery_prefix)
    }

    pub fn format_device_id(&self, meter_id: &str) -> String {
        format!("{}-{meter_id}", to_id(&self.prefix))
    }
}
