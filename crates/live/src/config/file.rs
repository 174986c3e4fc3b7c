//! The TOML schema of the configuration file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use wattsplit_signal::{Error, Result, Time, parse_duration};

use super::peak::PeakConfig;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    pub state: Option<PathBuf>,
    pub timezone: Option<String>,
    pub mqtt: MqttSection,
    pub http: Option<HttpSection>,
    #[serde(default)]
    pub meter: Vec<MeterSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MqttSection {
    pub url: String,
    pub username: Option<String>,
    /// Always rejected. The key is declared so that the error can include a hint.
    pub password: Option<IgnoredAny>,
    pub password_env: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub client_id: Option<String>,
    pub prefix: Option<String>,
    pub discovery_prefix: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpSection {
    pub port: Option<u16>,
    pub listen: Option<String>,
    #[serde(default)]
    pub hosts: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeterSection {
    pub name: String,
    pub model: Option<PathBuf>,
    pub record: Option<PathBuf>,
    pub timeout: Option<PositiveDuration>,
    pub limit: Option<f64>,
    pub peak: Option<PeakConfig>,
    pub topic: Option<String>,
    pub preset: Option<String>,
    #[serde(default)]
    pub fields: Fields,
    pub partial: Option<bool>,
    pub scale: Option<f64>,
    #[serde(default)]
    pub input: Vec<InputSection>,
    #[serde(default)]
    pub plug: Vec<InputSection>,
}

/// An additional topic of a meter, or a smart plug. Only plugs have a `name`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputSection {
    pub name: Option<String>,
    pub topic: String,
    pub preset: Option<String>,
    #[serde(default)]
    pub fields: Fields,
    pub partial: Option<bool>,
    pub scale: Option<f64>,
    pub hold: Option<PositiveDuration>,
    pub when_silent: Option<f32>,
}

pub type Fields = BTreeMap<String, Field>;

#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a path such as \"ENERGY.Power\", { path = \"...\", scale = 1000 } or \
                 a list of either; a key with a dot needs quotes, as in \"l1.p\""
)]
pub enum Field {
    Path(String),
    Sum(Vec<Field>),
    Scaled { path: String, scale: Option<f64> },
}

impl Field {
    /// Returns the path and scale of each summand.
    pub fn list_scaled_paths(&self) -> Vec<(&str, f64)> {
        match self {
            Self::Path(path) => vec![(path, 1.0)],
            Self::Scaled { path, scale } => vec![(path, scale.unwrap_or(1.0))],
            Self::Sum(fields) => fields.iter().flat_map(Self::list_scaled_paths).collect(),
        }
    }
}

/// A positive duration, such as `"10m"`.
#[derive(Clone, Copy)]
pub struct PositiveDuration(pub Time);

impl<'de> Deserialize<'de> for PositiveDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        match parse_duration(&text) {
            Ok(duration) if duration > 0 => Ok(Self(duration)),
            _ => Err(D::Error::custom(format!(
                "{text:?} is not a positive duration such as \"90s\" or \"10m\""
            ))),
        }
    }
}

impl ConfigFile {
    pub fn parse(text: &str) -> Result<Self> {
        // The parser's `Display` output quotes the line, which may contain a password.
        toml::from_str(text).map_err(|cause| {
            let offset = cause.span().map_or(0, |span| span.start.min(text.len()));
            let line_number = text.as_bytes()[..offset]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count()
                + 1;
            Error::input(
                cause.message().trim(),
                "correct the line; docs/service.md lists every key",
            )
            .at(format!("line {line_number}"))
        })
    }
}
