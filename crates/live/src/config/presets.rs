//! The message layouts of known products, from `presets.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use wattsplit_signal::{Error, Result};

use super::file::{Field, Fields};

/// One topic of a product.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TopicPreset {
    /// Appended to the configured topic.
    #[serde(rename = "topic")]
    pub topic_suffix: String,
    pub partial: bool,
    pub fields: Fields,
    plug: Option<Field>,
    /// The path of an optional timestamp.
    pub time: Option<String>,
    pub variants: Vec<Variant>,
}

/// The message layout of another model of the same product.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    pub fields: Fields,
    plug: Option<Field>,
}

static PRESETS: LazyLock<BTreeMap<String, Vec<TopicPreset>>> =
    LazyLock::new(|| toml::from_str(include_str!("presets.toml")).expect("presets.toml is valid"));

/// Returns the topics of an input. `user_fields` override the fields of the preset.
pub fn resolve_preset(
    preset_name: Option<&str>,
    is_plug: bool,
    user_fields: Fields,
) -> Result<Vec<TopicPreset>> {
    let Some(preset_name) = preset_name else {
        let fields = if user_fields.is_empty() {
            to_power_fields(Some(Field::Path(String::new())))
        } else {
            user_fields
        };
        return Ok(vec![TopicPreset {
            fields,
            ..TopicPreset::default()
        }]);
    };
    let mut presets = PRESETS.get(preset_name).cloned().ok_or_else(|| {
        let known_names: Vec<&str> = PRESETS.keys().map(String::as_str).collect();
        Error::input(
            format!("unknown preset {preset_name:?}"),
            format!("use one of {}", known_names.join(", ")),
        )
    })?;
    for preset in &mut presets {
        if is_plug {
            preset.fields = to_power_fields(preset.plug.take());
        }
        preset
            .fields
            .retain(|key, _| !user_fields.contains_key(key));
        for variant in &mut preset.variants {
            if is_plug {
                variant.fields = to_power_fields(variant.plug.take());
            }
            variant
                .fields
                .retain(|key, _| !user_fields.contains_key(key));
        }
        // A user's `p` selects channels, which the variants' other quantities would not match.
        if user_fields.contains_key("p") {
            preset.variants.clear();
        }
    }
    presets[0].fields.extend(user_fields);
    presets.retain(|preset| !preset.fields.is_empty());
    if presets.is_empty() {
        return Err(Error::input(
            format!("preset {preset_name} does not support plugs"),
            "set the plug's fields instead",
        ));
    }
    Ok(presets)
}

fn to_power_fields(power_field: Option<Field>) -> Fields {
    power_field
        .map(|field| ("p".to_owned(), field))
        .into_iter()
        .collect()
}
