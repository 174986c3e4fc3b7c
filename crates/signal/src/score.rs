use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Error, Quantity, Result, Role, Table};

/// How well one appliance was estimated. A score that is undefined is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplianceScore {
    /// Estimation accuracy: one minus the absolute error over twice the true total.
    pub accuracy: Option<f64>,
    /// Mean absolute error.
    pub mae: Option<f64>,
    /// The energy error as a share of the true energy.
    pub sae: Option<f64>,
    /// Root mean square error.
    pub rmse: Option<f64>,
    /// F1 of being on.
    pub f1: Option<f64>,
    /// The level above which the appliance counts as on.
    pub threshold: f64,
    /// The rows on which both tables have a value.
    pub rows: usize,
    /// The true energy, in kWh for active power.
    pub true_energy: f64,
    /// The estimated energy over the same rows.
    pub estimated_energy: f64,
}

/// How well an estimate matches the truth, on the times and appliances that they share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// Estimation accuracy over all appliances. Always saying 0 W scores 0.5.
    pub accuracy: Option<f64>,
    /// The mean of the appliances' mean absolute errors.
    pub mae: Option<f64>,
    /// The sum of the appliances' absolute energy errors over their total energy.
    pub sae: Option<f64>,
    /// The rows that the tables share.
    pub rows: usize,
    /// Each appliance's scores, in the estimate's order.
    pub appliances: IndexMap<String, ApplianceScore>,
}

/// The level above which an appliance is on: a quarter of its mean power while over 20 W, and at
/// least 15 W. For current, those watts are taken at 230 V.
pub fn on_threshold(values: impl IntoIterator<Item = f32>, quantity: Quantity) -> f64 {
    let watt = if quantity == Quantity::I {
        1.0 / 230.0
    } else {
        1.0
    };
    let running = values
        .into_iter()
        .map(|value| f64::from(value.abs()))
        .filter(|value| *value > 20.0 * watt);
    let (sum, count) = running.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    ratio(sum, count)
        .map_or(0.0, |mean| mean / 4.0)
        .max(15.0 * watt)
}

/// Scores `estimate` against `truth`. The finer table is first averaged to the other's period.
pub fn score(estimate: &Table, truth: &Table) -> Result<Score> {
    if estimate.period() != truth.period() {
        let period = estimate.period().max(truth.period());
        return score(
            &estimate.clone().resample(period)?,
            &truth.clone().resample(period)?,
        );
    }
    let shared = shared_rows(estimate, truth);
    let (mut appliances, mut totals) = (IndexMap::new(), Vec::new());
    for column in estimate
        .columns()
        .iter()
        .filter(|column| column.name.role() == Role::Appliance)
    {
        let (Some(actual), Some(quantity)) = (truth.column(&column.name), column.name.quantity())
        else {
            continue;
        };
        let pairs = shared
            .iter()
            .map(|(ours, theirs)| (column.values[*ours], actual[*theirs]));
        let pairs = pairs.filter(|(guess, real)| !guess.is_nan() && !real.is_nan());
        let threshold = on_threshold(pairs.clone().map(|(_, real)| real), quantity);
        let sums = Sums::of(pairs, threshold);
        appliances.insert(
            column.name.to_string(),
            sums.score(threshold, estimate.period().kwh(1.0)),
        );
        totals.push(sums);
    }
    if appliances.is_empty() {
        return Err(Error::input(
            "the estimate and the truth have no appliance in common",
            "give the estimate first and then a table with the same appliance columns",
        ));
    }
    if shared.is_empty() {
        return Err(Error::input(
            "the estimate and the truth have no time in common",
            "check that they cover the same days, in the same time zone",
        ));
    }
    let total = |part: fn(&Sums) -> f64| totals.iter().map(part).sum::<f64>();
    let maes: Vec<f64> = appliances
        .values()
        .filter_map(|appliance| appliance.mae)
        .collect();
    Ok(Score {
        accuracy: accuracy(total(|sums| sums.error), total(|sums| sums.truth)),
        mae: ratio(maes.iter().sum(), maes.len() as f64),
        sae: ratio(
            total(|sums| (sums.estimate - sums.truth).abs()),
            total(|sums| sums.truth),
        ),
        rows: shared.len(),
        appliances,
    })
}

fn shared_rows(estimate: &Table, truth: &Table) -> Vec<(usize, usize)> {
    let mut theirs = truth.times().iter().enumerate().peekable();
    let matching = estimate
        .times()
        .iter()
        .enumerate()
        .filter_map(|(ours, time)| {
            while theirs.next_if(|(_, other)| *other < time).is_some() {}
            theirs
                .next_if(|(_, other)| *other == time)
                .map(|(row, _)| (ours, row))
        });
    matching.collect()
}

fn ratio(above: f64, below: f64) -> Option<f64> {
    (below > 0.0).then(|| above / below)
}

fn accuracy(error: f64, truth: f64) -> Option<f64> {
    ratio(error, 2.0 * truth).map(|share| 1.0 - share)
}

#[derive(Default)]
struct Sums {
    rows: usize,
    error: f64,
    squared_error: f64,
    estimate: f64,
    truth: f64,
    both_on: f64,
    one_on: f64,
}

impl Sums {
    fn of(pairs: impl Iterator<Item = (f32, f32)>, threshold: f64) -> Self {
        let mut sums = Self::default();
        for (guess, real) in pairs.map(|(guess, real)| (f64::from(guess), f64::from(real))) {
            sums.rows += 1;
            sums.error += (guess - real).abs();
            sums.squared_error += (guess - real).powi(2);
            sums.estimate += guess.abs();
            sums.truth += real.abs();
            let (said_on, was_on) = (guess.abs() > threshold, real.abs() > threshold);
            sums.both_on += f64::from(said_on && was_on);
            sums.one_on += f64::from(said_on != was_on);
        }
        sums
    }

    fn score(&self, threshold: f64, energy_per_row: f64) -> ApplianceScore {
        ApplianceScore {
            accuracy: accuracy(self.error, self.truth),
            mae: ratio(self.error, self.rows as f64),
            sae: ratio((self.estimate - self.truth).abs(), self.truth),
            rmse: ratio(self.squared_error, self.rows as f64).map(f64::sqrt),
            f1: ratio(2.0 * self.both_on, 2.0 * self.both_on + self.one_on),
            threshold,
            rows: self.rows,
            true_energy: self.truth * energy_per_row,
            estimated_energy: self.estimate * energy_per_row,
        }
    }
}

/// A table for the terminal.
impl Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |share: Option<f64>| {
            share.map_or("-".to_owned(), |share| format!("{:.1} %", 100.0 * share))
        };
        let number =
            |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.2}"));
        let width = self
            .appliances
            .keys()
            .map(|name| name.chars().count())
            .fold(9, usize::max);
        write!(
            f,
            "Over {} rows, where always saying 0 scores an accuracy of 50 %:",
            self.rows
        )?;
        let mut line = |name: &str, cells: [String; 5]| {
            let cells = cells.map(|cell| format!("{cell:>14}")).concat();
            write!(f, "\n{name:width$}{}", cells.trim_end())
        };
        line(
            "appliance",
            ["accuracy", "MAE", "energy error", "RMSE", "F1"].map(String::from),
        )?;
        for (name, own) in &self.appliances {
            line(
                name,
                [
                    percent(own.accuracy),
                    number(own.mae),
                    percent(own.sae),
                    number(own.rmse),
                    number(own.f1),
                ],
            )?;
        }
        line(
            "overall",
            [
                percent(self.accuracy),
                number(self.mae),
                percent(self.sae),
                String::new(),
                String::new(),
            ],
        )
    }
}
