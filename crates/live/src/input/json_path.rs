//! Paths into a JSON message.

use serde_json::Value;
use wattsplit_signal::{Error, Result};

/// Keys and indices, as in `ENERGY.Power[0]` or `params."em:0".power`. Empty means the whole
/// message.
#[derive(Clone, Debug)]
pub struct JsonPath(Vec<String>);

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self> {
        let parts: Vec<&str> = text.trim().trim_start_matches('$').split('"').collect();
        if parts.len().is_multiple_of(2) {
            return Err(Error::input(
                format!("the path {text} has an unmatched quote"),
                "close or remove the quote",
            ));
        }
        // The parts at odd indices are quoted.
        let mut segments = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            match index % 2 {
                0 => segments.extend(
                    part.split(['.', '[', ']'])
                        .filter(|segment| !segment.is_empty()),
                ),
                _ => segments.push(part),
            }
        }
        Ok(Self(segments.into_iter().map(str::to_owned).collect()))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the value at this path. The segment `*` matches the one key under which the rest
    /// exists.
    pub fn find_in<'a>(&self, message: &'a Value) -> Option<&'a Value> {
        find_value(&self.0, message)
    }
}

fn find_value<'a>(segments: &[String], value: &'a Value) -> Option<&'a Value> {
    let Some((segment, remaining_segments)) = segments.split_first() else {
        return Some(value);
    };
    match value {
        Value::Array(items) => find_value(
            remaining_segments,
            items.get(segment.parse::<usize>().ok()?)?,
        ),
        Value::Object(entries) if segment == "*" && !entries.contains_key(segment) => {
            let mut matches = entries
                .values()
                .filter_map(|entry| find_value(remaining_segments, entry));
            matches.next().filter(|_| matches.next().is_none())
        }
        _ => find_value(remaining_segments, value.get(segment)?),
    }
}

impl std::fmt::Display for JsonPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_root() {
            f.write_str("the message")
        } else {
            f.write_str(&self.0.join("."))
        }
    }
}
