//! Statistics of a table, accumulated chunk by chunk.

use wattsplit_signal::{Name, Quantity, Role, Table, Time, find_plug_faults};

use super::{Gaps, Training};
use crate::describe::format_list;
use crate::parse::batch::find_peak;

const ON_THRESHOLD_WATTS: f32 = 20.0;
/// The minimum number of rows with both the mains and an appliance.
const MIN_TRAINING_ROWS: usize = 1_000;
const MIN_ACTIVATIONS: usize = 5;

/// Bounds the memory and the time of the plug check, which examines only the first rows.
const MAX_PLUG_CHECK_CELLS: usize = 1 << 21;

#[derive(Clone, Default)]
pub struct ColumnStatistics {
    pub missing: usize,
    pub peak: f32,
    pub negative: usize,
    /// The number of rows in which both this column and the mains are measured.
    labelled_count: usize,
    /// The number of increases by more than [`ON_THRESHOLD_WATTS`] between consecutive labelled
    /// rows.
    activation_count: usize,
}

#[derive(Default)]
pub struct TableStatistics {
    pub names: Vec<Name>,
    pub columns: Vec<ColumnStatistics>,
    pub row_count: usize,
    pub extent: Option<(Time, Time)>,
    pub gaps: Gaps,
    /// The sums of the appliances and of the mains, over rows in which the mains and some appliance
    /// are measured.
    explained: (f64, f64),
    /// The number of rows in which the apparent power is well below the active power.
    impossible_count: usize,
    /// The first rows, if there are appliances.
    head: Option<Table>,
}

impl TableStatistics {
    pub fn add(&mut self, chunk: &Table) {
        self.names = chunk.names().cloned().collect();
        self.columns
            .resize(self.names.len(), ColumnStatistics::default());
        if self.row_count * self.names.len() < MAX_PLUG_CHECK_CELLS
            && self.names.iter().any(|name| name.role() == Role::Appliance)
        {
            self.head
                .get_or_insert_with(|| chunk.rows(0..0))
                .append(chunk)
                .expect("the chunks are in order");
        }
        self.row_count += chunk.len();
        for time in chunk.times() {
            let (first, last) = self.extent.unwrap_or((*time, *time));
            let absent = time - last - chunk.period().micros();
            if absent > 0 {
                self.gaps.count += 1;
                self.gaps.missing_rows += chunk.period().count_in(absent);
                self.gaps.longest_seconds = self.gaps.longest_seconds.max(absent as f64 / 1e6);
            }
            self.extent = Some((first, *time));
        }
        let mains = chunk.columns().iter().find(|column| {
            column.name.role() == Role::Mains && column.name.quantity() != Some(Quantity::V)
        });
        for (statistics, column) in self.columns.iter_mut().zip(chunk.columns()) {
            statistics.add(&column.values, mains.map_or(&[], |mains| &mains.values));
        }
        let Some(active) = chunk.column(&Name::mains(Quantity::P)) else {
            return;
        };
        let mut sums = vec![f32::NAN; chunk.len()];
        for column in chunk.appliances(Quantity::P) {
            sums.iter_mut()
                .zip(&column.values)
                .for_each(|(sum, value)| {
                    *sum = if sum.is_nan() {
                        *value
                    } else if value.is_nan() {
                        *sum
                    } else {
                        *sum + value
                    }
                });
        }
        for (sum, mains) in sums
            .iter()
            .zip(active)
            .filter(|(sum, mains)| (*sum + *mains).is_finite())
        {
            self.explained = (
                self.explained.0 + f64::from(*sum),
                self.explained.1 + f64::from(*mains),
            );
        }
        let apparent = chunk.column(&Name::mains(Quantity::S)).unwrap_or_default();
        self.impossible_count += apparent
            .iter()
            .zip(active)
            .filter(|(apparent, active)| **apparent < 0.8 * active.abs() - ON_THRESHOLD_WATTS)
            .count();
    }

    pub fn explained_fraction(&self) -> Option<f64> {
        (self.explained.1 > 0.0).then(|| self.explained.0 / self.explained.1)
    }

    fn filter_names(&self, keep: impl Fn(&Name, &ColumnStatistics) -> bool) -> Vec<String> {
        self.names
            .iter()
            .zip(&self.columns)
            .filter(|(name, column)| keep(name, column))
            .map(|(name, _)| name.to_string())
            .collect()
    }

    pub fn assess_training(&self) -> Training {
        let is_load = |name: &Name| {
            name.role() == Role::Appliance
                && (name.quantity() == Some(Quantity::P)
                    || !self.names.contains(&Name::new(name.subject(), Quantity::P)))
        };
        let has_enough_data = |name: &Name, column: &ColumnStatistics| {
            column.labelled_count >= MIN_TRAINING_ROWS
                && (column.activation_count >= MIN_ACTIVATIONS
                    || name.quantity() == Some(Quantity::I))
        };
        let appliances =
            self.filter_names(|name, column| is_load(name) && has_enough_data(name, column));
        let too_little =
            self.filter_names(|name, column| is_load(name) && !has_enough_data(name, column));
        let rows = self
            .names
            .iter()
            .zip(&self.columns)
            .filter(|(name, _)| is_load(name))
            .map(|(_, column)| column.labelled_count)
            .max();
        let reason = match rows {
            _ if !self.names.iter().any(|name| name.role() == Role::Mains) => "no column is the mains; name it with --mains".to_owned(),
            None => "no appliance is metered; a model can split this data, but not learn from it".to_owned(),
            Some(0) => "the mains and the appliances are never measured at the same time; check their time zones and --period".to_owned(),
            Some(rows) if rows < MIN_TRAINING_ROWS => format!("only {rows} rows have both the mains and an appliance; record at least {MIN_TRAINING_ROWS}"),
            Some(_) if appliances.is_empty() => format!("no appliance switches on {MIN_ACTIVATIONS} times; record for longer"),
            Some(rows) => format!("{rows} rows have both the mains and an appliance"),
        };
        Training {
            enough: !appliances.is_empty(),
            reason,
            appliances,
            too_little,
        }
    }

    /// Returns warnings about implausible values.
    pub fn collect_warnings(&self) -> Vec<String> {
        let has = |quantity| self.names.contains(&Name::mains(quantity));
        let warn_for_columns = |message: &str, keep: &dyn Fn(&Name, &ColumnStatistics) -> bool| {
            let names = self.filter_names(keep);
            (!names.is_empty()).then(|| {
                format!(
                    "{}: {message}",
                    format_list(names.iter().map(String::as_str))
                )
            })
        };
        let is_power = |name: &Name| name.quantity() == Some(Quantity::P);
        let warn_if = |condition: bool, warning: &str| condition.then(|| warning.to_owned());
        [
            warn_for_columns("always zero", &|_, column| column.peak == 0.0 && column.missing < self.row_count),
            warn_for_columns("never measured at this period", &|_, column| column.missing == self.row_count),
            warn_for_columns("mostly negative; if a clamp is the wrong way round, turn it with --column NAME=-NAME", &|name, column| {
                is_power(name) && column.negative * 10 > (self.row_count - column.missing) * 9
            }),
            warn_for_columns("at times negative, as under solar; add the production, as in --mains \"mains + solar\"", &|name, column| {
                *name == Name::mains(Quantity::P) && column.negative * 100 > self.row_count
            }),
            warn_for_columns("above 1 MW at times, so corrupt or in another unit", &|name, column| name.quantity().is_some() && column.peak > 1e6),
            warn_if(has(Quantity::S) && !has(Quantity::P), "the mains has apparent power but no active power, so an estimate will have no column `other`"),
            warn_if(self.impossible_count * 20 > self.row_count, "mains.s is often below mains.p, which cannot be; leave it out with --drop mains.s"),
            warn_if(self.explained_fraction().is_some_and(|fraction| fraction > 1.1), "the appliances use more than the mains: check the units, and for a circuit metered twice"),
        ]
        .into_iter()
        .flatten()
        .chain(self.head.iter().flat_map(find_plug_faults).map(|finding| finding.to_string()))
        .collect()
    }
}

impl ColumnStatistics {
    fn add(&mut self, values: &[f32], mains: &[f32]) {
        // `u32` counts vectorise better than `usize` counts.
        let count = |sum: u32, condition: bool| sum + u32::from(condition);
        self.missing += values.iter().map(|value| value.is_nan()).fold(0, count) as usize;
        self.negative += values
            .iter()
            .map(|value| *value < -ON_THRESHOLD_WATTS)
            .fold(0, count) as usize;
        self.peak = self.peak.max(find_peak(values).unwrap_or(0.0));
        self.labelled_count += values
            .iter()
            .zip(mains)
            .map(|(value, mains)| !(value + mains).is_nan())
            .fold(0, count) as usize;
        let rises = values
            .iter()
            .zip(&values[1..])
            .zip(mains)
            .map(|((before, value), mains)| {
                (*value > before + ON_THRESHOLD_WATTS) & !mains.is_nan()
            });
        self.activation_count += rises.fold(0, count) as usize;
    }
}
