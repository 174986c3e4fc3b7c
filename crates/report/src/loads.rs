//! Selection of the table columns to report on.

use std::borrow::Cow;

use wattsplit_signal::{Error, Name, Quantity, Result, Table};

/// More than the circuits of any home, and the most that a chart can distinguish.
const MAX_APPLIANCES: usize = 200;

/// An appliance, or `other`: the mains minus all appliances.
pub struct Load<'a> {
    pub name: Name,
    pub values: Cow<'a, [f32]>,
}

impl Load<'_> {
    pub fn is_other(&self) -> bool {
        self.name.subject() == "other"
    }

    pub fn finite_values(&self) -> impl Iterator<Item = f32> {
        self.values
            .iter()
            .copied()
            .filter(|value| value.is_finite())
    }
}

/// Returns the quantity of the table's appliance columns, preferring active power, and the loads in
/// descending order of energy. `other` is appended if `table` has an `other` or a mains column.
pub fn collect_loads(table: &Table) -> Result<(Quantity, Vec<Load<'_>>)> {
    let mut quantities = [Quantity::P, Quantity::S, Quantity::I, Quantity::Q].into_iter();
    let quantity = quantities
        .find(|quantity| table.appliances(*quantity).next().is_some())
        .ok_or_else(|| {
            Error::input(
                "the estimate has no appliance columns",
                "give the table that `wattsplit split` writes",
            )
        })?;
    let appliances = table.appliances(quantity);
    let mut loads: Vec<Load> = appliances
        .map(|column| Load {
            name: column.name.clone(),
            values: Cow::from(&column.values),
        })
        .collect();
    if loads.len() > MAX_APPLIANCES {
        let cause = format!("the estimate has {} appliances", loads.len());
        return Err(Error::input(
            cause,
            format!("report on at most {MAX_APPLIANCES} at a time"),
        ));
    }
    if loads
        .iter()
        .all(|load| load.finite_values().next().is_none())
    {
        return Err(Error::input(
            "the estimate has no readings",
            "check the file, and --from and --until",
        ));
    }
    loads.sort_by_cached_key(|load| {
        (-1e3 * load.finite_values().map(f64::from).sum::<f64>()) as i64
    });

    let compute_remainder = |mains: &[f32]| {
        let sum_appliances = |row: usize| {
            loads
                .iter()
                .map(|load| load.values[row])
                .filter(|value| value.is_finite())
                .sum::<f32>()
        };
        mains
            .iter()
            .enumerate()
            .map(|(row, total)| total - sum_appliances(row))
            .collect()
    };
    let name = Name::new("other", quantity);
    let other = table
        .column(&name)
        .map(Cow::from)
        .or_else(|| table.column(&Name::mains(quantity)).map(compute_remainder));
    loads.extend(other.map(|values| Load { name, values }));
    Ok((quantity, loads))
}

/// Returns the `fraction` quantile of `values`, or `None` if empty. Reorders `values`.
pub fn select_quantile(values: &mut [f32], fraction: f64) -> Option<f32> {
    let rank = (values.len().checked_sub(1)? as f64 * fraction) as usize;
    Some(*values.select_nth_unstable_by(rank, f32::total_cmp).1)
}
