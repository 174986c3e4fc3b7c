//! UK-DALE's metadata: the timestamp in the file name, and the calibration file.

use std::path::{Path, PathBuf};

use wattsplit_signal::{Error, Result, Time};

use super::common::parse_unix_seconds;
use super::text::LineReader;
use crate::options::WaveformOptions;

/// The number of ADC steps at full scale, unless the calibration file specifies another.
const DEFAULT_ADC_STEP_COUNT: f64 = (1u64 << 31) as f64;

/// Parses the timestamp in a file name such as `vi-1421784000_730452.flac`.
pub fn parse_start_timestamp(path: &Path) -> Option<Time> {
    let (seconds, micros) = path
        .file_stem()?
        .to_str()?
        .strip_prefix("vi-")?
        .split_once('_')?;
    Some(parse_unix_seconds(seconds.parse().ok()?)? + Time::from(micros.parse::<u32>().ok()?))
}

/// Returns the `[volts, amperes]` scale from `options.scale`, `options.calibration` or a
/// calibration file found near `recording`, in that order of precedence.
pub fn resolve_scale(
    recording: Option<&Path>,
    options: &WaveformOptions,
) -> Result<Option<[f32; 2]>> {
    let scale = match (
        options.scale,
        options
            .calibration
            .clone()
            .or_else(|| find_calibration_file(recording?)),
    ) {
        (Some(scale), _) => scale,
        (None, Some(path)) => {
            read_calibration_file(&path).map_err(|error| error.at(path.display()))?
        }
        (None, None) => return Ok(None),
    };
    if scale.iter().all(|factor| factor.is_normal()) {
        return Ok(Some(scale));
    }
    Err(Error::input(
        format!("the scale is {},{}", scale[0], scale[1]),
        "give two numbers other than zero",
    ))
}

/// UK-DALE stores a house's calibration above the year and week directories. These ancestors are
/// searched only for a recording with a UK-DALE file name.
fn find_calibration_file(recording: &Path) -> Option<PathBuf> {
    let ancestor_count = if parse_start_timestamp(recording).is_some() {
        3
    } else {
        1
    };
    let recording = std::path::absolute(recording).ok()?;
    let mut candidates = recording
        .ancestors()
        .skip(1)
        .take(ancestor_count)
        .map(|directory| directory.join("calibration.cfg"));
    candidates.find(|candidate| candidate.is_file())
}

fn read_calibration_file(path: &Path) -> Result<[f32; 2]> {
    let keys = [
        "volts_per_adc_step",
        "amps_per_adc_step",
        "number_of_adc_steps",
    ];
    let mut values = [None, None, Some(DEFAULT_ADC_STEP_COUNT)];
    let mut lines = LineReader::open(path)?;
    while let Some(line) = lines.next_line()? {
        let Some((key, value)) = line.split_once(['=', ':']) else {
            continue;
        };
        if let Some(index) = keys
            .iter()
            .position(|known| key.trim().eq_ignore_ascii_case(known))
        {
            values[index] = value.trim().parse::<f64>().ok();
        }
    }
    match values {
        [Some(volts), Some(amperes), Some(steps)] => {
            Ok([volts, amperes].map(|step| (step * steps) as f32))
        }
        _ => Err(Error::input(
            "volts_per_adc_step or amps_per_adc_step is missing or not a number",
            "use UK-DALE's calibration.cfg, or give --scale VOLTS,AMPS",
        )),
    }
}
