//! The input files that an output must not replace.

use std::path::{Path, PathBuf};

use wattsplit_formats::list_data_files;

use crate::formats::{RecordingFormat, find_recordings};

/// Returns the files that are opened when reading `path`, whether as waveforms or as tables.
pub fn list_input_files(path: &Path) -> Vec<PathBuf> {
    let Ok(recordings) = find_recordings(&[path.to_owned()], false) else {
        return list_data_files(path);
    };
    let mut files = Vec::new();
    for (recording, format) in recordings {
        match format {
            RecordingFormat::Redd => files.extend(list_redd_files(&recording)),
            RecordingFormat::Audio => files.extend(list_calibration_files(&recording)),
            RecordingFormat::Plaid | RecordingFormat::Mat => {}
        }
        files.push(recording);
    }
    files
}

fn list_redd_files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    list_data_files(directory)
        .into_iter()
        .filter(|file| file.extension() == Some("dat".as_ref()))
}

/// UK-DALE stores a calibration file in the recording's directory or an ancestor.
fn list_calibration_files(recording: &Path) -> Vec<PathBuf> {
    let recording = std::path::absolute(recording).unwrap_or_default();
    recording
        .ancestors()
        .skip(1)
        .map(|directory| directory.join("calibration.cfg"))
        .collect()
}
