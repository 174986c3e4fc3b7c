//! Parses and validates the configuration.

mod broker;
mod file;
mod http;
mod inputs;
mod meter;
mod names;
mod peak;
mod presets;

use std::path::{Path, PathBuf};

pub use broker::BrokerConfig;
use file::ConfigFile;
pub use http::HttpConfig;
use jiff::tz::TimeZone;
pub use meter::MeterConfig;
pub use peak::PeakConfig;
use wattsplit_signal::{Error, Result, parse_zone};

use crate::topics::Topics;

/// The configuration of a service. Everything except the model files has been validated.
pub struct Config {
    pub(crate) state_directory: PathBuf,
    pub(crate) timezone: TimeZone,
    pub(crate) broker: BrokerConfig,
    pub(crate) topics: Topics,
    pub(crate) http: Option<HttpConfig>,
    pub(crate) meters: Vec<MeterConfig>,
}

impl Config {
    /// Reads the TOML file at `path`. Relative paths are resolved against the file's directory.
    /// `timezone` overrides the `timezone` key.
    pub fn load(path: &Path, timezone: Option<TimeZone>) -> Result<Self> {
        let text =
            std::fs::read_to_string(path).map_err(|cause| Error::reading(path.display(), cause))?;
        Self::parse(&text, path, timezone).map_err(|error| error.at(path.display()))
    }

    fn parse(text: &str, path: &Path, timezone: Option<TimeZone>) -> Result<Self> {
        let file = ConfigFile::parse(text)?;
        let base_directory = path.parent().unwrap_or(Path::new(""));
        let file_timezone = file.timezone.as_deref().map(parse_zone).transpose()?;
        let timezone = timezone.or(file_timezone).unwrap_or_else(TimeZone::system);
        let meters = meter::build_meters(file.meter, base_directory, &timezone)?;
        let first_meter = meters.first().ok_or_else(|| {
            Error::input(
                "no meter is configured",
                "add a [[meter]] with a name, a topic, and a model or record",
            )
        })?;
        let topics = Topics::new(
            parse_prefix(file.mqtt.prefix.as_deref().unwrap_or("wattsplit"))?,
            parse_prefix(
                file.mqtt
                    .discovery_prefix
                    .as_deref()
                    .unwrap_or("homeassistant"),
            )?,
            &first_meter.id,
        );
        let state_directory = match file.state {
            Some(directory) => base_directory.join(directory),
            None => path.with_extension("state"),
        };
        let broker = BrokerConfig::new(file.mqtt, base_directory, &topics)
            .map_err(|error| error.at("[mqtt]"))?;
        let http = file
            .http
            .map(HttpConfig::new)
            .transpose()
            .map_err(|error| error.at("[http]"))?;
        Ok(Self {
            state_directory,
            timezone,
            broker,
            topics,
            http,
            meters,
        })
    }
}

fn parse_prefix(text: &str) -> Result<String> {
    let prefix = text.trim_end_matches('/');
    names::validate_topic(prefix)?;
    Ok(prefix.to_owned())
}

#[cfg(test)]
pub(crate) mod tests;
