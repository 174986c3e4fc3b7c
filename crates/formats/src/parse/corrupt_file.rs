//! Finds the meters of a fleet whose rows may be in the unread part of a corrupt file.

use std::path::Path;

use indexmap::IndexSet;
use wattsplit_signal::Error;

use super::{MeterData, ParsedSources};
use crate::describe::words::{get_file_family, is_partition_name};
use crate::input::Input;

/// A file of a fleet that could not be read completely.
pub struct CorruptFile<'a> {
    pub input: &'a Input,
    /// The indices in [`ParsedSources::sources`] of the tables that were begun before the error.
    pub source_indices: std::ops::Range<usize>,
    pub error: Error,
}

fn collect_source_indices(meter: &MeterData) -> IndexSet<usize> {
    meter
        .series_groups
        .iter()
        .map(|series_group| series_group.source)
        .collect()
}

/// Whether two file names are those of one meter's files, given that each file holds one meter.
fn is_same_meter_file(first: &Input, second: &Input) -> bool {
    match is_partition_name(&first.stem()) {
        true => {
            first.display_path.parent() == second.display_path.parent()
                && get_file_family(&first.stem()) == get_file_family(&second.stem())
        }
        false => first.stem() == second.stem(),
    }
}

/// Fails every meter that may lack rows because of one of `corrupt_files`. Returns the files that
/// are known to hold none of the meters that were read.
pub fn fail_affected_meters<'a>(
    parsed: &mut ParsedSources,
    corrupt_files: Vec<CorruptFile<'a>>,
) -> Vec<CorruptFile<'a>> {
    if corrupt_files.is_empty() {
        return corrupt_files;
    }
    let meter_sources: Vec<IndexSet<usize>> =
        parsed.meters.values().map(collect_source_indices).collect();
    let mut meter_counts = vec![0; parsed.sources.len()];
    meter_sources
        .iter()
        .flatten()
        .for_each(|source_index| meter_counts[*source_index] += 1);
    let has_file_per_meter = meter_counts.iter().all(|meter_count| *meter_count <= 1);
    let is_partitioned_by_meter = meter_sources.iter().all(|indices| indices.len() <= 1)
        && meter_counts
            .iter()
            .filter(|meter_count| **meter_count > 0)
            .count()
            > 1;
    let source_inputs: Vec<Input> = parsed
        .sources
        .iter()
        .map(|source| Input::from_path(Path::new(&source.location)))
        .collect();
    let mut unattributed = Vec::new();
    for file in corrupt_files {
        let may_share_meters = |source_index: &usize| {
            let other = &source_inputs[*source_index];
            let is_sibling = match has_file_per_meter {
                true => is_same_meter_file(file.input, other),
                false => !is_partitioned_by_meter,
            };
            file.source_indices.contains(source_index)
                || (is_sibling
                    && file.input.display_path.extension() == other.display_path.extension())
        };
        let mut is_attributed = false;
        for (meter, source_indices) in parsed.meters.values_mut().zip(&meter_sources) {
            if source_indices.iter().any(may_share_meters) {
                meter.error.get_or_insert_with(|| file.error.clone());
                is_attributed = true;
            }
        }
        if !is_attributed {
            unattributed.push(file);
        }
    }
    unattributed
}
