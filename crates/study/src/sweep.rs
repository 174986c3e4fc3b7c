//! Expansion of `[sweep]` into combinations of option values.

use serde::Serialize;
use toml::{Table, Value};
use wattsplit_signal::{Error, Result};

use crate::experiment::find_duplicate;

const MAX_COMBINATION_COUNT: usize = 10_000;

/// Identifies one value of a swept option in the results.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub key: String,
    pub label: String,
    /// The coordinate on a chart axis, if all values of the option are numbers.
    #[serde(skip)]
    pub numeric_value: Option<f64>,
}

/// One value of a swept option.
#[derive(Clone)]
pub struct SweepValue {
    pub setting: Setting,
    /// The training options to set. A value that is a TOML table sets several options.
    pub options: Table,
}

impl SweepValue {
    fn new(key: &str, label: String, numeric_value: Option<f64>, value: &Value) -> Self {
        let options = match value {
            Value::Table(options) => options.clone(),
            _ => Table::from_iter([(key.to_owned(), value.clone())]),
        };
        Self {
            setting: Setting {
                key: key.to_owned(),
                label,
                numeric_value,
            },
            options,
        }
    }
}

/// Returns the Cartesian product of the axes of `sweep`, with the last axis varying fastest.
/// An empty `sweep` has one empty combination.
pub fn expand_sweep(sweep: &Table) -> Result<Vec<Vec<SweepValue>>> {
    let mut combinations: Vec<Vec<SweepValue>> = vec![Vec::new()];
    for (key, values) in sweep {
        let axis = parse_axis(key, values)?;
        if combinations.len() * axis.len() > MAX_COMBINATION_COUNT {
            return Err(Error::input(
                format!("[sweep] has more than {MAX_COMBINATION_COUNT} combinations"),
                "sweep fewer options, or fewer values",
            ));
        }
        combinations = combinations
            .iter()
            .flat_map(|prefix| {
                axis.iter()
                    .map(move |value| [prefix, std::slice::from_ref(value)].concat())
            })
            .collect();
    }
    Ok(combinations)
}

/// Parses `values`, which is either a list, or a table that maps labels to values.
fn parse_axis(key: &str, values: &Value) -> Result<Vec<SweepValue>> {
    let axis: Vec<SweepValue> = match values {
        Value::Table(table) => table
            .iter()
            .map(|(label, value)| SweepValue::new(key, label.clone(), None, value))
            .collect(),
        Value::Array(list) => {
            let is_numeric = list.iter().all(|value| to_number(value).is_some());
            list.iter()
                .map(|value| {
                    let label = format!("{key} = {}", format_value(value));
                    SweepValue::new(key, label, to_number(value).filter(|_| is_numeric), value)
                })
                .collect()
        }
        _ => Vec::new(),
    };
    let settings: Vec<&Setting> = axis.iter().map(|value| &value.setting).collect();
    if settings.is_empty() || find_duplicate(&settings).is_some() {
        return Err(Error::input(
            format!("`sweep.{key}` is not a list of distinct values"),
            format!("write {key} = [first, second]"),
        ));
    }
    Ok(axis)
}

fn to_number(value: &Value) -> Option<f64> {
    value
        .as_float()
        .or(value.as_integer().map(|integer| integer as f64))
}

fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(list) if list.is_empty() => "default".to_owned(),
        Value::Array(list) => list.iter().map(format_value).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
