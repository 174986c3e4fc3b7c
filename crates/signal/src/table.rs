use std::ops::Range;

use crate::time::check_times;
use crate::{
    Error, Name, Period, Quantity, Resampler, Result, Role, Time, find_default_spacing, format_time,
};

/// One named series of a [`Table`].
#[derive(Clone, Debug)]
pub struct Column {
    /// What it measures.
    pub name: Name,
    /// A value for each row. NaN means "not measured".
    pub values: Vec<f32>,
}

impl Column {
    /// A column with this name and these values.
    pub fn new(name: impl Into<Name>, values: Vec<f32>) -> Self {
        Self {
            name: name.into(),
            values,
        }
    }
}

/// Two columns are equal also where both are unmeasured.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.values.len() == other.values.len()
            && self
                .values
                .iter()
                .zip(&other.values)
                .all(|(a, b)| a == b || (a.is_nan() && b.is_nan()))
    }
}

/// Readings or estimates on a regular grid. A missing row is a gap, so a gap costs no memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    period: Period,
    times: Vec<Time>,
    columns: Vec<Column>,
}

impl Table {
    /// A table from rows that are already on the grid of `period` and strictly in time order.
    pub fn new(period: Period, times: Vec<Time>, columns: Vec<Column>) -> Result<Self> {
        check_columns(&columns, times.len())?;
        check_times(&times)?;
        match first_off_grid(period, &times) {
            None => Ok(Self {
                period,
                times,
                columns,
            }),
            Some(time) => Err(Error::input(
                format!(
                    "the row at {} is out of order or off the grid of {period}",
                    format_time(time)
                ),
                "use Table::from_readings, which sorts and resamples",
            )),
        }
    }

    /// A table from readings in any order and rhythm, by default at their usual spacing.
    ///
    /// Readings are weighted by time. Of readings with one stamp, the first counts. Infinite values become unmeasured.
    pub fn from_readings(
        period: Option<Period>,
        mut times: Vec<Time>,
        mut columns: Vec<Column>,
    ) -> Result<Self> {
        check_columns(&columns, times.len())?;
        check_times(&times)?;
        for value in columns.iter_mut().flat_map(|column| &mut column.values) {
            *value = if value.is_finite() { *value } else { f32::NAN };
        }
        if !times.is_sorted() {
            let mut order: Vec<usize> = (0..times.len()).collect();
            order.sort_by_key(|row| times[*row]);
            times = order.iter().map(|row| times[*row]).collect();
            for column in &mut columns {
                column.values = order.iter().map(|row| column.values[*row]).collect();
            }
        }
        let period = match period {
            Some(period) => period,
            None => find_default_spacing(&times).map_or(Ok(Period::MINUTE), Period::new)?,
        };
        Ok(Self {
            period,
            times,
            columns,
        }
        .onto_grid(period))
    }

    /// A table with these columns and no rows.
    pub fn empty(period: Period, names: impl IntoIterator<Item = Name>) -> Self {
        let columns = names
            .into_iter()
            .map(|name| Column::new(name, Vec::new()))
            .collect();
        Self {
            period,
            times: Vec::new(),
            columns,
        }
    }

    /// The same readings averaged over a longer period. Averages are never stretched to a shorter one.
    pub fn resample(self, period: Period) -> Result<Self> {
        if self.len() > 1 {
            period.check_spacing(self.period.micros())?;
        }
        Ok(self.onto_grid(period))
    }

    fn onto_grid(self, period: Period) -> Self {
        if first_off_grid(period, &self.times).is_none() {
            return Self { period, ..self };
        }
        let mut table = Self::empty(period, self.names().cloned());
        let mut resampler = Resampler::new(period, self.columns.len());
        let mut values = vec![0.0; self.columns.len()];
        for (row, time) in self.times.iter().enumerate() {
            values
                .iter_mut()
                .zip(&self.columns)
                .for_each(|(value, column)| *value = column.values[row]);
            resampler.push(*time, &values, |start, means| table.push_row(start, means));
        }
        resampler.close(|start, means| table.push_row(start, means));
        table
    }

    /// The spacing of the rows.
    pub fn period(&self) -> Period {
        self.period
    }

    /// The start of each row's interval.
    pub fn times(&self) -> &[Time] {
        &self.times
    }

    /// Every column but the time.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The names of the columns.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.columns.iter().map(|column| &column.name)
    }

    /// The values of the column with this name.
    pub fn column(&self, name: &Name) -> Option<&[f32]> {
        self.columns
            .iter()
            .find(|column| column.name == *name)
            .map(|column| column.values.as_slice())
    }

    /// The appliance columns that measure `quantity`.
    pub fn appliances(&self, quantity: Quantity) -> impl Iterator<Item = &Column> {
        let wanted =
            move |name: &Name| name.role() == Role::Appliance && name.quantity() == Some(quantity);
        self.columns
            .iter()
            .filter(move |column| wanted(&column.name))
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Takes the table apart without copying.
    pub fn into_parts(self) -> (Period, Vec<Time>, Vec<Column>) {
        (self.period, self.times, self.columns)
    }

    /// A copy of these rows.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        let part = |column: &Column| {
            Column::new(column.name.clone(), column.values[rows.clone()].to_vec())
        };
        let columns = self.columns.iter().map(part).collect();
        Self {
            period: self.period,
            times: self.times[rows].to_vec(),
            columns,
        }
    }

    /// A copy of the rows from `from` up to, but not including, `until`.
    pub fn between(&self, from: Option<Time>, until: Option<Time>) -> Self {
        let row_at = |limit: Time| self.times.partition_point(|time| *time < limit);
        let start = from.map_or(0, row_at);
        self.rows(start..until.map_or(self.len(), row_at).max(start))
    }

    /// Adds a row at the end.
    ///
    /// # Panics
    /// If it is off the grid, not after the last row, or has the wrong number of values.
    pub fn push_row(&mut self, time: Time, values: &[f32]) {
        assert!(
            self.period.floor(time) == time && self.times.last().is_none_or(|last| *last < time)
        );
        assert_eq!(values.len(), self.columns.len());
        self.times.push(time);
        self.columns
            .iter_mut()
            .zip(values)
            .for_each(|(column, value)| column.values.push(*value));
    }

    /// Adds the rows of a later table with the same period and columns.
    pub fn append(&mut self, later: &Self) -> Result<()> {
        let in_order = self
            .times
            .last()
            .zip(later.times.first())
            .is_none_or(|(last, first)| last < first);
        if !in_order || self.period != later.period || !self.names().eq(later.names()) {
            return Err(Error::input(
                "the tables do not follow each other",
                "append only later rows with the same period and columns",
            ));
        }
        self.times.extend(&later.times);
        self.columns
            .iter_mut()
            .zip(&later.columns)
            .for_each(|(ours, theirs)| ours.values.extend(&theirs.values));
        Ok(())
    }

    /// Keeps only the columns whose name passes `keep`.
    pub fn retain_columns(&mut self, mut keep: impl FnMut(&Name) -> bool) {
        self.columns.retain(|column| keep(&column.name));
    }

    /// Adds a column, or replaces the one with its name.
    pub fn set_column(&mut self, column: Column) -> Result<()> {
        check_columns(std::slice::from_ref(&column), self.len())?;
        match self
            .columns
            .iter_mut()
            .find(|ours| ours.name == column.name)
        {
            Some(ours) => *ours = column,
            None => self.columns.push(column),
        }
        Ok(())
    }

    /// The papers' denoised case: the mains is replaced by the sum of `appliances` (all, if none is
    /// named), in each quantity that all of them have. Other mains columns are dropped.
    pub fn denoised(mut self, appliances: &[String]) -> Result<Self> {
        let mut subjects = appliances.to_vec();
        if subjects.is_empty() {
            let all = self.names().filter(|name| name.role() == Role::Appliance);
            subjects.extend(all.map(|name| name.subject().to_owned()));
        }
        subjects.sort();
        subjects.dedup();
        let sum = |quantity: Quantity| {
            let parts: Option<Vec<_>> = subjects
                .iter()
                .map(|name| self.column(&Name::new(name, quantity)))
                .collect();
            let parts = parts.filter(|parts| !parts.is_empty())?;
            let values = (0..self.len())
                .map(|row| parts.iter().map(|part| part[row]).sum())
                .collect();
            Some(Column::new(Name::mains(quantity), values))
        };
        let sums: Vec<Column> = Quantity::ALL
            .into_iter()
            .filter(|q| *q != Quantity::V)
            .filter_map(sum)
            .collect();
        if sums.is_empty() {
            return Err(Error::input(
                format!(
                    "the appliances to add up ({}) are not all in the data",
                    subjects.join(", ")
                ),
                "choose appliances that the data has, with --appliances",
            ));
        }
        self.retain_columns(|name| !matches!(name.role(), Role::Mains | Role::Phase));
        self.columns.splice(0..0, sums);
        Ok(self)
    }
}

fn first_off_grid(period: Period, times: &[Time]) -> Option<Time> {
    let first = times
        .first()
        .copied()
        .filter(|time| period.floor(*time) != *time);
    let follows = |before: Time, time: Time| {
        time.wrapping_sub(before) == period.micros()
            || (time > before && period.floor(time) == time)
    };
    first.or_else(|| {
        times
            .windows(2)
            .find(|pair| !follows(pair[0], pair[1]))
            .map(|pair| pair[1])
    })
}

fn check_columns(columns: &[Column], rows: usize) -> Result<()> {
    for (index, Column { name, values }) in columns.iter().enumerate() {
        if values.len() != rows {
            let cause = format!("column {name} has {} values for {rows} rows", values.len());
            return Err(Error::input(
                cause,
                "give every column one value a row, NaN where unmeasured",
            ));
        }
        if columns[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::input(
                format!("two columns are named {name}"),
                "rename or remove one of them",
            ));
        }
    }
    Ok(())
}
