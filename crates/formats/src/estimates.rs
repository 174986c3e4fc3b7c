//! Keeps the output of `split` from being read as measurements.

use rayon::prelude::*;
use wattsplit_signal::{Name, Role};

use crate::describe::series::{list_possible_terms, matches_label};
use crate::describe::words::infer_series;
use crate::header::read_labels;
use crate::input::Input;
use crate::{Mapping, column_name};

/// The warning for an input with [`Input::is_excluded`] set.
pub const EXCLUSION_WARNING: &str =
    "it is an estimate written by `split`, not a measurement, and was left out";

/// The suffixes of the columns of `split --totals`.
const TOTAL_SUFFIXES: [&str; 4] = ["_kwh", "_kvarh", "_kvah", "_ah"];

/// Returns the inputs to read and the excluded estimates. If all inputs are estimates, none is
/// excluded.
pub fn partition_estimates(inputs: Vec<Input>, mapping: &Mapping) -> (Vec<Input>, Vec<Input>) {
    if inputs.len() < 2 {
        return (inputs, Vec::new());
    }
    let is_estimate = |input: &Input| {
        read_labels(input).is_some_and(|labels| is_estimate_header(&labels, mapping))
    };
    let estimate_flags: Vec<bool> = inputs.par_iter().map(is_estimate).collect();
    if inputs
        .iter()
        .zip(&estimate_flags)
        .all(|(input, is_estimate)| *is_estimate || input.size() == 0)
    {
        return (inputs, Vec::new());
    }
    let flagged = inputs.into_iter().zip(estimate_flags);
    flagged
        .map(|(input, is_excluded)| input.with_exclusion(is_excluded))
        .partition(|input| !input.is_excluded)
}

/// An estimate has no mains, and has `other`, an uncertainty column or the columns of totals.
fn is_estimate_header(labels: &[String], mapping: &Mapping) -> bool {
    if labels == ["meter_id", "reason"] {
        // The list that `--failures` writes.
        return true;
    }
    let value_labels: Vec<&String> = labels
        .iter()
        .filter(|label| !["time", "meter_id"].contains(&label.as_str()))
        .collect();
    let is_total = |label: &&String| TOTAL_SUFFIXES.iter().any(|suffix| label.ends_with(suffix));
    let is_totals = matches!(value_labels.split_first(),
        Some((first, rest)) if *first == "hours" && !rest.is_empty() && rest.iter().all(is_total));
    let has_estimate_role = |label: &&String| {
        matches!(
            Name::from(label.as_str()).role(),
            Role::Other | Role::Uncertainty
        )
    };
    let is_mains = |label: &&String| {
        let series = infer_series(label);
        let is_term_of_input = |(target, sum): (&String, &String)| {
            Name::from(column_name(target)).is_input()
                && list_possible_terms(sum)
                    .any(|term| !term.contains('*') && matches_label(term, label))
        };
        series.name.is_input()
            || series.part_of.is_some()
            || mapping.columns.iter().any(is_term_of_input)
    };
    labels.iter().any(|label| label == "time")
        && (is_totals || value_labels.iter().any(has_estimate_role))
        && !value_labels.iter().any(is_mains)
}
