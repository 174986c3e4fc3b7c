//! Stable identifiers of meters and sensors.

/// Encodes `name` as lower-case ASCII letters, digits and `_`, which are valid in an MQTT topic, a
/// Home Assistant template and a file name.
///
/// Stored totals and Home Assistant's entities are keyed by the result, so the encoding must never
/// change.
pub fn to_id(name: &str) -> String {
    let encode_character = |character: char| match character {
        'a'..='z' | '0'..='9' => character.to_string(),
        _ if character.is_ascii() => "_".to_owned(),
        _ => format!("u{:x}", u32::from(character)),
    };
    name.trim()
        .to_lowercase()
        .chars()
        .map(encode_character)
        .collect()
}
