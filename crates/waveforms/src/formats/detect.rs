//! Discovery of recordings and detection of their format.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use wattsplit_signal::{Error, Result};

use super::ukdale::parse_start_timestamp;
use super::{mat, plaid, redd};

const AUDIO_EXTENSIONS: &[&str] = &["wav", "flac"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordingFormat {
    /// WAV or FLAC.
    Audio,
    /// Two columns of samples as text.
    Plaid,
    /// REDD's directory of run-length encoded cycles.
    Redd,
    /// One cycle per row, as the imaging paper's authors publish REDD.
    Mat,
}

/// Returns whether any of `paths` is a recording of voltage and current, or a directory of
/// recordings, rather than a table.
pub fn is_waveform(paths: &[PathBuf]) -> bool {
    paths
        .iter()
        .any(|path| detect_format(path).is_some() || !list_audio_files(path).is_empty())
}

/// Expands `paths` to recordings. `sort_by_timestamp` applies only if every file name has one.
pub fn find_recordings(
    paths: &[PathBuf],
    sort_by_timestamp: bool,
) -> Result<Vec<(PathBuf, RecordingFormat)>> {
    let mut recordings = Vec::new();
    for path in paths {
        path.metadata()
            .map_err(|cause| Error::reading(path.display(), cause))?;
        if let Some(format) = detect_format(path) {
            recordings.push((path.clone(), format));
            continue;
        }
        let files = list_audio_files(path);
        if files.is_empty() {
            let error = Error::input(
                "not a recording of voltage and current",
                "give WAV, FLAC, PLAID's CSV, REDD's high-frequency directory or an HF .mat file, \
                 and a table of appliances with --labels",
            );
            return Err(error.at(path.display()));
        }
        recordings.extend(files.into_iter().map(|file| (file, RecordingFormat::Audio)));
    }
    if sort_by_timestamp
        && recordings
            .iter()
            .all(|(path, _)| parse_start_timestamp(path).is_some())
    {
        recordings.sort_by_key(|(path, _)| parse_start_timestamp(path));
    }
    Ok(recordings)
}

fn detect_format(path: &Path) -> Option<RecordingFormat> {
    if path.is_dir() {
        return path
            .join(redd::VOLTAGE_FILE_NAME)
            .is_file()
            .then_some(RecordingFormat::Redd);
    }
    if has_extension(path, AUDIO_EXTENSIONS) {
        return Some(RecordingFormat::Audio);
    }
    // Inspecting a pipe would consume bytes that the next reader needs.
    if !path.is_file() {
        return None;
    }
    if has_audio_signature(path) {
        return Some(RecordingFormat::Audio);
    }
    if has_extension(path, &["mat"]) {
        return mat::contains_cycles(path).then_some(RecordingFormat::Mat);
    }
    let is_plaid = has_extension(path, &["csv", "tsv", "txt"]) && plaid::contains_samples(path);
    is_plaid.then_some(RecordingFormat::Plaid)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|actual| {
        extensions
            .iter()
            .any(|expected| actual.eq_ignore_ascii_case(expected))
    })
}

fn has_audio_signature(path: &Path) -> bool {
    let mut signature = [0; 4];
    File::open(path)
        .and_then(|mut file| file.read_exact(&mut signature))
        .is_ok()
        && [b"RIFF", b"fLaC"].contains(&&signature)
}

/// Returns the WAV and FLAC files in `directory`, sorted by path. Files with UK-DALE names are also
/// found up to two levels down, in the year and week directories.
fn list_audio_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = list_entries(directory);
    let nested: Vec<PathBuf> = files
        .iter()
        .flat_map(|year| list_entries(year))
        .flat_map(|week| list_entries(&week).into_iter().chain([week]))
        .filter(|path| parse_start_timestamp(path).is_some())
        .collect();
    files.extend(nested);
    files.retain(|path| has_extension(path, AUDIO_EXTENSIONS));
    files.sort();
    files
}

/// Returns the entries of `directory`, or none if it cannot be listed.
fn list_entries(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}
