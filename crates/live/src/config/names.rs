//! Validates topics, plug names and field keys.

use wattsplit_signal::{Error, Name, Quantity, Result, Role};

const MAX_TOPIC_LENGTH: usize = 1_000;
const MAX_NAME_LENGTH: usize = 200;

pub fn validate_topic(topic: &str) -> Result<()> {
    if topic.is_empty() || topic.len() > MAX_TOPIC_LENGTH || topic.contains(char::is_control) {
        return Err(Error::input(
            format!("{topic:?} is not a valid topic"),
            "copy the topic from your broker",
        ));
    }
    if rumqttc::has_wildcards(topic) {
        return Err(Error::input(
            format!("{topic:?} has a wildcard"),
            "use the full topic, so that only one device's readings arrive",
        ));
    }
    Ok(())
}

/// Returns the trimmed `name`, if that is usable as an appliance's column name.
pub fn parse_plug_name(name: &str) -> Result<&str> {
    let name = name.trim();
    let lowercase_name = Name::from(name.to_lowercase());
    let is_reserved = ["time", "meter_id"].contains(&lowercase_name.subject())
        || lowercase_name.role() != Role::Appliance;
    if !is_valid_csv_header(name) || is_reserved || Name::from(name).subject() != name {
        return Err(Error::input(
            format!("{name:?} is not a valid appliance name"),
            "use a plain name such as \"fridge\", other than time, mains, other and meter_id",
        ));
    }
    Ok(name)
}

/// Returns the column that `field_key` denotes, for the plug `plug_name` or else for the mains.
pub fn parse_column_name(field_key: &str, plug_name: Option<&str>) -> Result<Name> {
    if let Ok(quantity) = field_key.parse::<Quantity>() {
        return Ok(Name::new(plug_name.unwrap_or("mains"), quantity));
    }
    if plug_name.is_none() && is_valid_csv_header(field_key) {
        if field_key.starts_with("extra.") {
            return Ok(field_key.into());
        }
        let is_phase = field_key
            .rsplit_once('.')
            .is_some_and(|(_, suffix)| suffix.parse::<Quantity>().is_ok());
        if is_phase {
            return Ok(format!("mains.{}", field_key.trim_start_matches("mains.")).into());
        }
    }
    Err(Error::input(
        format!("{field_key:?} is not a field"),
        "use time, p, q, s, i or v; a meter may also have \"l1.p\" or \"extra.temperature\"",
    ))
}

/// Names are written to CSV headers unquoted, so delimiters and spreadsheet formulas are invalid.
fn is_valid_csv_header(name: &str) -> bool {
    let is_special = |character: char| character.is_control() || ",;\"|".contains(character);
    name.starts_with(char::is_alphanumeric)
        && !name.contains(is_special)
        && name.len() <= MAX_NAME_LENGTH
}
