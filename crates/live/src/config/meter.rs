//! The `[[meter]]` sections.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use wattsplit_signal::{Error, Result, Time};

use super::file::MeterSection;
use super::inputs::build_inputs;
use super::peak::PeakConfig;
use crate::id::to_id;
use crate::input::MeterInputs;

const MAX_ID_LENGTH: usize = 128;

pub struct MeterConfig {
    pub name: String,
    pub id: String,
    pub model_path: Option<PathBuf>,
    pub recording_directory: Option<PathBuf>,
    pub timeout: Option<Time>,
    pub peak: Option<PeakConfig>,
    pub inputs: MeterInputs,
}

/// Validates each section, and checks that ids and recording directories are unique.
pub fn build_meters(
    sections: Vec<MeterSection>,
    base_directory: &Path,
    timezone: &TimeZone,
) -> Result<Vec<MeterConfig>> {
    let mut names_by_id = HashMap::new();
    let mut names_by_directory = HashMap::new();
    let mut meters = Vec::with_capacity(sections.len());
    for section in sections {
        let location = format!("meter {:?}", section.name);
        let meter =
            build_meter(section, base_directory, timezone).map_err(|error| error.at(&location))?;
        if let Some(other_name) = names_by_id.insert(meter.id.clone(), meter.name.clone()) {
            let cause = format!(
                "the name gives the same id, {}, as meter {other_name:?}",
                meter.id
            );
            return Err(
                Error::input(cause, "use names that differ in letters or digits").at(location),
            );
        }
        if let Some(directory) = &meter.recording_directory
            && let Some(other_name) =
                names_by_directory.insert(directory.clone(), meter.name.clone())
        {
            let cause = format!("record is the same directory as for meter {other_name:?}");
            return Err(
                Error::input(cause, "use a separate directory for each meter").at(location),
            );
        }
        meters.push(meter);
    }
    Ok(meters)
}

fn build_meter(
    section: MeterSection,
    base_directory: &Path,
    timezone: &TimeZone,
) -> Result<MeterConfig> {
    let id = to_id(&section.name);
    if id.is_empty() || id.len() > MAX_ID_LENGTH {
        return Err(Error::input(
            format!(
                "the name must give an id of 1 to {MAX_ID_LENGTH} characters, got {}",
                id.len()
            ),
            "use a short name, such as \"home\"",
        ));
    }
    if section.model.is_none() && section.record.is_none() {
        return Err(Error::input(
            "neither model nor record is set",
            "add model = \"home.safetensors\", record = \"recordings\", or both",
        ));
    }
    if section.record.is_none() && !section.plug.is_empty() {
        return Err(Error::input(
            "plugs are only recorded, but record is not set",
            "add record = \"recordings\", or remove the plugs",
        ));
    }
    Ok(MeterConfig {
        inputs: build_inputs(&section, timezone)?,
        name: section.name,
        id,
        model_path: section.model.map(|path| base_directory.join(path)),
        recording_directory: section.record.map(|path| base_directory.join(path)),
        timeout: section.timeout.map(|timeout| timeout.0),
        peak: section.peak,
    })
}
