//! Energy by day or month.

use std::str::FromStr;

use clap::ValueEnum;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use wattsplit_signal::{Error, Name, Period, Quantity, Result, SECOND, Table, Time, format_time};

/// What totals are taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[allow(missing_docs)] // A variant's text would be repeated in the command's help.
pub enum Span {
    Day,
    Month,
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ValueEnum::from_str(text, true).map_err(|_| {
            Error::input(
                format!("there are no totals by {text:?}"),
                "use day or month",
            )
        })
    }
}

impl Span {
    /// The start and the end of the one that holds `time`.
    fn around(self, time: Time, zone: &TimeZone) -> std::result::Result<[Time; 2], jiff::Error> {
        let date = zone.to_datetime(Timestamp::from_microsecond(time)?).date();
        let (first, length) = match self {
            Self::Day => (date, 1.day()),
            Self::Month => (date.first_of_month(), 1.month()),
        };
        let start = |date: jiff::civil::Date| {
            zone.to_timestamp(date.into())
                .map(Timestamp::as_microsecond)
        };
        Ok([start(first)?, start(first.checked_add(length)?)?])
    }
}

/// Adds up one meter's estimate. A row counts towards the day in which it starts.
pub struct Totals {
    span: Span,
    zone: TimeZone,
    /// The start and the end of the span being added up.
    bounds: [Time; 2],
    /// Its hours with a reading, and then each column's energy.
    sums: Vec<f64>,
}

impl Totals {
    pub fn new(span: Span, zone: TimeZone) -> Self {
        Self {
            span,
            zone,
            bounds: [Time::MIN; 2],
            sums: Vec::new(),
        }
    }

    /// Takes the next rows, and returns the totals that they complete. The last rows complete all.
    pub fn push(&mut self, estimate: &Table, is_last: bool) -> Result<Table> {
        // Every zone's midnight is a whole second.
        let mut totals = Table::empty(Period::new(SECOND)?, total_names(estimate.names()));
        self.sums.resize(totals.columns().len(), 0.0);
        let (times, hours, mut row) = (estimate.times(), estimate.period().seconds() / 3_600.0, 0);
        while let Some(time) = times.get(row).copied() {
            if time >= self.bounds[1] {
                self.close(&mut totals);
                self.bounds = self.span.around(time, &self.zone).map_err(|cause| {
                    Error::input(
                        format!("{} has no date: {cause}", format_time(time)),
                        "correct that row",
                    )
                })?;
            }
            let end = times
                .partition_point(|time| *time < self.bounds[1])
                .max(row + 1);
            self.sums[0] += hours * (end - row) as f64;
            for (sum, column) in self.sums[1..].iter_mut().zip(estimate.columns()) {
                let values = column.values[row..end].iter().copied().map(f64::from);
                *sum += values.sum::<f64>() * hours / unit(&column.name).1;
            }
            row = end;
        }
        if is_last {
            self.close(&mut totals);
        }
        Ok(totals)
    }

    fn close(&mut self, totals: &mut Table) {
        if self.sums[0] > 0.0 {
            totals.push_row(
                self.bounds[0],
                &Vec::from_iter(self.sums.iter().map(|sum| *sum as f32)),
            );
        }
        self.sums.fill(0.0);
    }
}

/// The unit of a column's total, and how many of the column's own, held for an hour, make one.
fn unit(name: &Name) -> (&'static str, f64) {
    match name.quantity() {
        Some(Quantity::Q) => ("kvarh", 1e3),
        Some(Quantity::S) => ("kvah", 1e3),
        Some(Quantity::I) => ("ah", 1.0),
        _ => ("kwh", 1e3),
    }
}

/// The columns of the totals, given those of the estimate.
pub fn total_names<'a>(names: impl IntoIterator<Item = &'a Name>) -> Vec<Name> {
    let energy =
        |name: &Name| Name::new(format!("{}_{}", name.subject(), unit(name).0), Quantity::P);
    [Name::from("hours")]
        .into_iter()
        .chain(names.into_iter().map(energy))
        .collect()
}
