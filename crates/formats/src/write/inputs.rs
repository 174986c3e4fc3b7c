//! The data files that an output must not replace.

use std::path::{Path, PathBuf};

use crate::Mapping;
use crate::estimates::partition_estimates;
use crate::input::{Input, expand_paths};

/// Returns the files that the readers open for `path`: the data files of a directory, or `path`
/// itself.
///
/// Archives are not extracted and pipes are not read. A directory that cannot be read as data has
/// no files.
pub fn list_data_files(path: &Path) -> Vec<PathBuf> {
    list_inputs(path)
        .iter()
        .map(|input| input.path().to_owned())
        .collect()
}

/// Like [`list_data_files`], without the estimates in a directory that reading with `mapping`
/// excludes.
pub fn list_measurement_files(path: &Path, mapping: &Mapping) -> Vec<PathBuf> {
    let (inputs, _estimates) = partition_estimates(list_inputs(path), mapping);
    inputs.iter().map(|input| input.path().to_owned()).collect()
}

fn list_inputs(path: &Path) -> Vec<Input> {
    if path.is_dir() {
        expand_paths(&[path.to_owned()], &Mapping::default()).unwrap_or_default()
    } else {
        vec![Input::from_path(path)]
    }
}
