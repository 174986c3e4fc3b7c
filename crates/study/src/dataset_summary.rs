//! Descriptive statistics of one home's data.

use indexmap::IndexSet;
use serde::Serialize;
use wattsplit_signal::{Name, Period, Quantity, Role, Table, format_time};

use crate::experiment::DataKind;
use crate::hash::hash_table;

/// An element of `homes` in `results.json`.
#[derive(Clone, Debug, Serialize)]
pub struct DatasetSummary {
    pub name: String,
    pub kind: DataKind,
    /// The hash of the parsed table, which is independent of the file format.
    pub hash: String,
    #[serde(rename = "rows")]
    pub row_count: usize,
    pub period: Period,
    pub start: String,
    pub end: String,
    pub appliances: Vec<String>,
    pub noise_to_aggregate: Option<f64>,
    /// The name of the public data set that the data matches.
    pub data_set: Option<String>,
}

impl DatasetSummary {
    /// Returns `None` if `table` has no rows or no appliance columns. Leaves `data_set` unset.
    pub fn from_table(name: String, kind: DataKind, table: &Table) -> Option<Self> {
        let appliances: IndexSet<String> = table
            .names()
            .filter(|name| name.role() == Role::Appliance)
            .map(|name| name.subject().to_owned())
            .collect();
        if appliances.is_empty() {
            return None;
        }
        Some(Self {
            name,
            kind,
            hash: hash_table(table),
            row_count: table.len(),
            period: table.period(),
            start: format_time(*table.times().first()?),
            end: format_time(table.times().last()? + table.period().micros()),
            appliances: appliances.into_iter().collect(),
            noise_to_aggregate: compute_noise_to_aggregate(table),
            data_set: None,
        })
    }
}

/// Returns `sum(abs(mains - all appliances)) / sum(mains)` over the rows without missing values.
fn compute_noise_to_aggregate(table: &Table) -> Option<f64> {
    [Quantity::P, Quantity::S, Quantity::I]
        .into_iter()
        .find_map(|quantity| {
            let mains = table.column(&Name::mains(quantity))?;
            table.appliances(quantity).next()?;
            let mut residuals = mains.to_vec();
            for column in table.appliances(quantity) {
                for (residual, value) in residuals.iter_mut().zip(&column.values) {
                    *residual -= value;
                }
            }
            let mut residual_sum = 0.0;
            let mut mains_sum = 0.0;
            for (residual, mains_value) in residuals.iter().zip(mains) {
                if !residual.is_nan() {
                    residual_sum += f64::from(residual.abs());
                    mains_sum += f64::from(*mains_value);
                }
            }
            (mains_sum > 0.0).then(|| residual_sum / mains_sum)
        })
}
