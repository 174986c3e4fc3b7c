//! Builds [`MeterInputs`] from a meter's topics, presets and fields.

use jiff::tz::TimeZone;
use wattsplit_signal::{Error, Name, Quantity, Result, Role, SECOND, Time};

use super::file::{Field, Fields, InputSection, MeterSection};
use super::names::{parse_column_name, parse_plug_name, validate_topic};
use super::presets::{TopicPreset, resolve_preset};
use crate::clock::to_std_duration;
use crate::input::{JsonPath, MessageLayout, MeterInputs, Source, Term, find_availability_topics};

/// Just over two of Tasmota's default reporting intervals.
const DEFAULT_MAINS_HOLD: Time = 11 * 60 * SECOND;
/// Zigbee plugs under a steady load may report only once an hour.
const DEFAULT_PLUG_HOLD: Time = 70 * 60 * SECOND;
/// No home consumes a megawatt, and one such outlier would stay in an energy total permanently.
const DEFAULT_LIMIT: f64 = 1e6;

pub fn build_inputs(meter: &MeterSection, timezone: &TimeZone) -> Result<MeterInputs> {
    let inline_input = extract_inline_input(meter)?;
    let limit = meter.limit.unwrap_or(DEFAULT_LIMIT);
    if !(1.0..=1e12).contains(&limit) {
        return Err(Error::input(
            format!("limit {limit} is out of range"),
            "use 1 to 1e12",
        ));
    }
    let mut builder = InputsBuilder {
        columns: Vec::new(),
        sources: Vec::new(),
        timezone,
        limit,
    };
    let inputs = inline_input
        .iter()
        .chain(&meter.input)
        .map(|input| (input, false));
    let plugs = meter.plug.iter().map(|plug| (plug, true));
    for (input, is_plug) in inputs.chain(plugs) {
        builder
            .add_input(input, is_plug)
            .map_err(|error| error.at(format!("topic {:?}", input.topic)))?;
    }
    if builder.sources.iter().all(|source| source.is_passive) {
        return Err(Error::input(
            "no field reads the mains",
            "add a field such as p = \"power\"",
        ));
    }
    Ok(MeterInputs::new(builder.columns, builder.sources))
}

/// Returns the input that the keys directly under `[[meter]]` describe.
fn extract_inline_input(meter: &MeterSection) -> Result<Option<InputSection>> {
    let has_inline_keys = meter.preset.is_some()
        || !meter.fields.is_empty()
        || meter.partial.is_some()
        || meter.scale.is_some();
    match &meter.topic {
        Some(topic) => Ok(Some(InputSection {
            topic: topic.clone(),
            preset: meter.preset.clone(),
            fields: meter.fields.clone(),
            partial: meter.partial,
            scale: meter.scale,
            ..InputSection::default()
        })),
        None if has_inline_keys || meter.input.is_empty() => Err(Error::input(
            "topic is not set",
            "add topic = \"...\" with the topic of the readings",
        )),
        None => Ok(None),
    }
}

struct InputsBuilder<'a> {
    columns: Vec<Name>,
    sources: Vec<Source>,
    timezone: &'a TimeZone,
    limit: f64,
}

impl InputsBuilder<'_> {
    /// Adds one source for each topic of `input`.
    fn add_input(&mut self, input: &InputSection, is_plug: bool) -> Result<()> {
        validate_topic(&input.topic)?;
        let plug_name = match (&input.name, is_plug) {
            (Some(name), true) => Some(parse_plug_name(name)?),
            (None, false) => None,
            (None, true) => {
                return Err(Error::input(
                    "the plug has no name",
                    "add name = \"fridge\"",
                ));
            }
            (Some(_), false) => {
                return Err(Error::input("only plugs have names", "use [[meter.plug]]"));
            }
        };
        let mut user_fields: Fields = input
            .fields
            .iter()
            .map(|(key, field)| (key.to_lowercase(), field.clone()))
            .collect();
        let user_time_path = match user_fields.remove("time") {
            Some(Field::Path(path)) => Some(JsonPath::parse(&path)?),
            Some(_) => {
                return Err(Error::input(
                    "time must be one path",
                    "write time = \"timestamp\"",
                ));
            }
            None => None,
        };
        let preset_name = input
            .preset
            .as_ref()
            .map(|name| name.to_lowercase().replace(['_', ' '], "-"));
        for preset in resolve_preset(preset_name.as_deref(), is_plug, user_fields.clone())? {
            let terms =
                self.build_terms(&preset, &user_fields, plug_name, input.scale.unwrap_or(1.0))?;
            let is_passive = !terms.iter().any(|term| {
                matches!(
                    self.columns[term.column_index].role(),
                    Role::Mains | Role::Phase
                )
            });
            let default_hold = if is_passive {
                DEFAULT_PLUG_HOLD
            } else {
                DEFAULT_MAINS_HOLD
            };
            let hold = to_std_duration(input.hold.map_or(default_hold, |hold| hold.0));
            let preset_time_path = preset.time.as_deref().map(JsonPath::parse).transpose()?;
            let layout = MessageLayout {
                time_path: user_time_path.clone().or(preset_time_path),
                is_time_optional: user_time_path.is_none(),
                terms,
                is_partial: input.partial.unwrap_or(preset.partial),
                timezone: self.timezone.clone(),
                limit: self.limit,
            };
            let mut source = Source::new(
                format!("{}{}", input.topic, preset.topic_suffix),
                layout,
                hold,
            );
            source.is_passive = is_passive;
            source.availability_topics =
                find_availability_topics(&source.topic, preset_name.as_deref());
            source.plug_name = plug_name.map(str::to_owned);
            source.fallback_value = input.when_silent.unwrap_or(f32::NAN);
            self.sources.push(source);
        }
        Ok(())
    }

    fn build_terms(
        &mut self,
        preset: &TopicPreset,
        user_fields: &Fields,
        plug_name: Option<&str>,
        input_scale: f64,
    ) -> Result<Vec<Term>> {
        let mut terms = Vec::new();
        let variant_fields = preset.variants.iter().map(|variant| &variant.fields);
        for (variant_index, fields) in [&preset.fields]
            .into_iter()
            .chain(variant_fields)
            .enumerate()
        {
            for (key, field) in fields {
                let column_index = self.find_or_add_column(parse_column_name(key, plug_name)?);
                for (path, field_scale) in field.list_scaled_paths() {
                    let scale = field_scale * input_scale;
                    if !scale.is_normal() {
                        return Err(Error::input(
                            format!("scale must be finite and non-zero, got {scale}"),
                            "use 1000 for kW, or -1 to change the sign",
                        ));
                    }
                    terms.push(Term {
                        column_index,
                        path: JsonPath::parse(path)?,
                        scale,
                        variant_index: (!user_fields.contains_key(key)).then_some(variant_index),
                        is_voltage: self.columns[column_index].quantity() == Some(Quantity::V),
                    });
                }
            }
        }
        Ok(terms)
    }

    fn find_or_add_column(&mut self, name: Name) -> usize {
        self.columns
            .iter()
            .position(|column| *column == name)
            .unwrap_or_else(|| {
                self.columns.push(name);
                self.columns.len() - 1
            })
    }
}
