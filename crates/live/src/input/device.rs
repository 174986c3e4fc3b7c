//! The topics that a device offers besides readings: availability, and Shelly's status request.

use serde_json::{Value, json};

const SHELLY_EVENTS_SUFFIX: &str = "/events/rpc";

/// The subject of an availability topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AvailabilityKind {
    /// A device that publishes directly, so any reading proves that the device is online.
    Device,
    /// A device behind a bridge, which republishes the cached state of offline devices at start-up.
    BridgedDevice,
    /// The bridge itself.
    Bridge,
}

/// Returns the availability topics of the device that publishes readings on `topic`.
///
/// The product is recognised by `preset` or by the default topic layout, so inputs with only
/// `fields` are covered too.
pub fn find_availability_topics(
    topic: &str,
    preset: Option<&str>,
) -> Vec<(String, AvailabilityKind)> {
    let find_prefix = |separator: &str| topic.rsplit_once(separator).map(|(prefix, _)| prefix);
    let first_level = topic.split('/').next().unwrap_or_default();
    let is_product =
        |name: &str, default_level: &str| preset == Some(name) || first_level == default_level;
    if is_product("zigbee2mqtt", "zigbee2mqtt") {
        return vec![
            (
                format!("{topic}/availability"),
                AvailabilityKind::BridgedDevice,
            ),
            (
                format!("{first_level}/bridge/state"),
                AvailabilityKind::Bridge,
            ),
        ];
    }
    let shelly_prefix = topic.strip_suffix(SHELLY_EVENTS_SUFFIX).or_else(|| {
        let gen1_prefix = find_prefix("/emeter/").or_else(|| find_prefix("/relay/"));
        let gen1_prefix = gen1_prefix.filter(|_| is_product("shelly-gen1", "shellies"));
        // `ID/status/switch:0` holds the full status of one component.
        gen1_prefix.or_else(|| {
            topic
                .rsplit_once("/status/")
                .filter(|(_, component)| component.contains(':'))
                .map(|(prefix, _)| prefix)
        })
    });
    let tasmota_topic = topic
        .strip_suffix("/SENSOR")
        .map(|prefix| format!("{prefix}/LWT"));
    let availability_topic = shelly_prefix
        .map(|prefix| format!("{prefix}/online"))
        .or(tasmota_topic);
    availability_topic
        .map(|topic| (topic, AvailabilityKind::Device))
        .into_iter()
        .collect()
}

/// Returns whether `payload` means online, or `None` for an unknown payload.
pub fn parse_availability(payload: &[u8]) -> Option<bool> {
    let json: Value = serde_json::from_slice(payload).unwrap_or_default();
    let text = json["state"]
        .as_str()
        .or_else(|| str::from_utf8(payload).ok())?;
    match text.trim().to_ascii_lowercase().as_str() {
        "online" | "true" => Some(true),
        "offline" | "false" => Some(false),
        _ => None,
    }
}

/// A `Shelly.GetStatus` call. Notifications hold only changes, so a steady load is otherwise
/// unknown.
pub struct ShellyStatusRequest {
    pub topic: String,
    pub payload: String,
    pub reply_topic: String,
}

impl ShellyStatusRequest {
    /// Returns `None` unless `events_topic` is a Shelly's. The device replies on
    /// `reply_prefix/rpc`.
    pub fn new(events_topic: &str, reply_prefix: &str) -> Option<Self> {
        Some(Self {
            topic: format!("{}/rpc", events_topic.strip_suffix(SHELLY_EVENTS_SUFFIX)?),
            payload: json!({ "id": 1, "src": reply_prefix, "method": "Shelly.GetStatus" })
                .to_string(),
            reply_topic: format!("{reply_prefix}/rpc"),
        })
    }

    /// Converts a reply to the equivalent notification. Returns `None` for an error reply.
    pub fn convert_reply(payload: &[u8]) -> Option<String> {
        let mut reply: Value = serde_json::from_slice(payload).ok()?;
        let status = reply.get_mut("result")?.as_object_mut()?;
        let timestamp = status.get("sys").map(|system| system["unixtime"].clone());
        status.insert("ts".to_owned(), timestamp.unwrap_or_default());
        Some(json!({ "params": status }).to_string())
    }
}
