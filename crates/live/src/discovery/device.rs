//! The discovery config that makes Home Assistant create a meter's entities.

use std::collections::BTreeMap;

use deunicode::deunicode;
use serde_json::{Map, Value, json};
use wattsplit_signal::Quantity;

use crate::model::{LoadedModel, Sensor};
use crate::topics::Topics;

pub const PEAK_START: &str = "peak_start";

/// The platform of each entity of a device, by component key.
pub type Platforms = BTreeMap<String, String>;

/// The Home Assistant device of one meter.
pub struct Device {
    pub meter_name: String,
    pub meter_id: String,
    pub has_peak_event: bool,
}

impl Device {
    pub fn list_platforms(&self, model: &LoadedModel, topics: &Topics) -> Platforms {
        extract_platforms(&self.build_components(model, topics))
    }

    /// Returns the discovery messages to send, in order. The entities of `previous_platforms` that
    /// `model` lacks are first listed with only a platform, which is Home Assistant's removal
    /// request.
    pub fn build_configs(
        &self,
        model: &LoadedModel,
        previous_platforms: Platforms,
        topics: &Topics,
    ) -> Vec<Value> {
        let components = self.build_components(model, topics);
        let mut with_removals = components.clone();
        for (key, platform) in previous_platforms {
            with_removals
                .entry(key)
                .or_insert_with(|| json!({ "platform": platform }));
        }
        let removals = (with_removals.len() > components.len()).then_some(with_removals);
        let version = env!("CARGO_PKG_VERSION");
        let build_config = |components| {
            json!({
                "device": {
                    "identifiers": [topics.format_device_id(&self.meter_id)],
                    "name": self.meter_name,
                    "manufacturer": "wattsplit",
                    "sw_version": version,
                },
                "origin": { "name": "wattsplit", "sw_version": version },
                "availability": [
                    { "topic": topics.format_status() },
                    { "topic": topics.format_availability(&self.meter_id) },
                ],
                "availability_mode": "all",
                "components": components,
            })
        };
        removals
            .into_iter()
            .chain([components])
            .map(build_config)
            .collect()
    }

    fn build_components(&self, model: &LoadedModel, topics: &Topics) -> Map<String, Value> {
        let mut components = Map::new();
        let mut add_component =
            |key: String, platform: &str, name: String, mut component: Value| {
                component["platform"] = platform.into();
                component["default_entity_id"] =
                    format_entity_id(platform, &self.meter_name, &name).into();
                component["name"] = name.into();
                component["unique_id"] =
                    format!("{}-{key}", topics.format_device_id(&self.meter_id)).into();
                components.insert(key, component);
            };
        let quantity = model.card().target;
        let device_class = get_device_class(quantity);
        let precision = if quantity == Quantity::I { 2 } else { 0 };
        for sensor in &model.sensors {
            let mut add_entity = |kind: &str, platform: &str, mut component: Value| {
                let key = format_state_key(sensor, kind);
                component["state_topic"] = topics.format_state(&self.meter_id).into();
                component["value_template"] = format_value_template(&key).into();
                let name = format!("{} {kind}", sensor.name).replace('_', " ");
                add_component(key, platform, name, component);
            };
            add_entity(
                device_class,
                "sensor",
                build_numeric_component(device_class, "measurement", quantity.unit(), precision),
            );
            if model.has_energy() {
                add_entity(
                    "energy",
                    "sensor",
                    build_numeric_component("energy", "total_increasing", "kWh", 2),
                );
            }
            if sensor.threshold.is_some() {
                add_entity("on", "binary_sensor", json!({ "device_class": "running" }));
            }
        }
        if self.has_peak_event {
            let component = json!({
                "state_topic": topics.format_event(&self.meter_id),
                "event_types": [PEAK_START],
            });
            add_component(
                PEAK_START.to_owned(),
                "event",
                "peak start".to_owned(),
                component,
            );
        }
        components
    }
}

pub fn get_device_class(quantity: Quantity) -> &'static str {
    match quantity {
        Quantity::P => "power",
        Quantity::Q => "reactive_power",
        Quantity::S => "apparent_power",
        Quantity::I => "current",
        Quantity::V => "voltage",
    }
}

/// Returns the key of one of a sensor's values in the state message.
pub fn format_state_key(sensor: &Sensor, kind: &str) -> String {
    format!("{}_{kind}", sensor.id)
}

/// Returns the entities that a discovery config defines. An empty or malformed `payload` has none.
pub fn parse_platforms(payload: &[u8]) -> Platforms {
    let config: Value = serde_json::from_slice(payload).unwrap_or_default();
    config["components"]
        .as_object()
        .map(extract_platforms)
        .unwrap_or_default()
}

fn extract_platforms(components: &Map<String, Value>) -> Platforms {
    let to_entry = |(key, component): (&String, &Value)| {
        Some((key.clone(), component["platform"].as_str()?.to_owned()))
    };
    components.iter().filter_map(to_entry).collect()
}

fn build_numeric_component(
    device_class: &str,
    state_class: &str,
    unit: &str,
    precision: u8,
) -> Value {
    json!({
        "device_class": device_class,
        "state_class": state_class,
        "unit_of_measurement": unit,
        "suggested_display_precision": precision,
    })
}

fn format_value_template(key: &str) -> String {
    if key.starts_with(|character: char| character.is_ascii_lowercase()) {
        format!("{{{{ value_json.{key} }}}}")
    } else {
        format!("{{{{ value_json['{key}'] }}}}")
    }
}

/// Transliterates the names as Home Assistant does, which rejects leading and doubled underscores.
///
/// Home Assistant reads this id only when creating the entity. Topics, unique ids and the state log
/// use `to_id` instead.
fn format_entity_id(platform: &str, meter_name: &str, entity_name: &str) -> String {
    let text = deunicode(&format!("{meter_name} {entity_name}")).to_ascii_lowercase();
    let words: Vec<&str> = text
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    format!("{platform}.{}", words.join("_"))
}
