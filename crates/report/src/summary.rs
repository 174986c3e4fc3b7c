//! The formatted values of the page's cards and tables.

use wattsplit_signal::{ApplianceScore, Score, Time};

use crate::charts::get_load_colour;
use crate::format::{
    Units, format_date, format_duration, format_percent, format_significant, format_thousands,
};
use crate::loads::Load;
use crate::runs::Run;
use crate::tariff::Tariff;
use crate::usage::{Amount, DAY, HOUR, Usage};

const HOURS_PER_YEAR: f64 = 8_766.0;

pub struct SummaryCard {
    pub label: &'static str,
    pub value: String,
    pub detail: String,
}

/// One row of the appliance table.
pub struct LoadRow<'a> {
    pub name: &'a str,
    pub colour: String,
    pub energy: String,
    pub percentage: String,
    /// In percent of the widest bar.
    pub bar_width: f64,
    pub cost: String,
    pub daily_energy: String,
    pub run_count: String,
    pub median_run_duration: String,
    /// `(label, value)` pairs. Empty if the load has no ground truth.
    pub scores: Vec<(&'static str, String)>,
}

pub struct Summary<'a> {
    pub loads: &'a [Load<'a>],
    pub usage: &'a Usage,
    pub units: &'a Units,
    pub scores: Option<&'a Score>,
    pub tariff: Option<&'a Tariff>,
}

impl<'a> Summary<'a> {
    /// Returns the measured duration in days, or `None` if too short for a daily average.
    fn measured_days(&self) -> Option<f64> {
        Some(self.usage.total.measured_hours / 24.0).filter(|days| *days > 0.95)
    }

    /// Returns `energy` as a fraction of the consumption, which excludes exporting loads.
    fn compute_energy_fraction(&self, energy: f64) -> Option<f64> {
        let consumed: f64 = self
            .usage
            .total
            .loads
            .iter()
            .map(|load| load.energy.max(0.0))
            .sum();
        (energy >= 0.0).then(|| energy / consumed)
    }

    fn format_daily_average(&self, total: f64, format_value: fn(&Units, f64) -> String) -> String {
        match self.measured_days() {
            Some(days) => format!("{} a day", format_value(self.units, total / days)),
            None => {
                let duration = (self.usage.total.measured_hours * HOUR as f64).round() as Time;
                format!("in {}", format_duration(duration))
            }
        }
    }

    pub fn build_cards(&self) -> Vec<SummaryCard> {
        let units = self.units;
        let amounts = &self.usage.total.loads;
        let total: Amount = amounts.iter().copied().sum();
        let mut cards = vec![SummaryCard {
            label: "Used",
            value: units.format_energy(total.energy),
            detail: self.format_daily_average(total.energy, Units::format_energy),
        }];
        if self.tariff.is_some() {
            cards.push(SummaryCard {
                label: "Cost",
                value: units.format_cost(total.cost),
                detail: self.format_daily_average(total.cost, Units::format_cost),
            });
        }
        if amounts[0].energy > 0.0 {
            let fraction = self.compute_energy_fraction(amounts[0].energy);
            cards.push(SummaryCard {
                label: "Largest appliance",
                value: self.loads[0].name.subject().to_owned(),
                detail: format!("{} of the energy", format_percent(fraction, 0)),
            });
        }
        if let Some(watts) = self.measured_days().and(self.usage.always_on_power) {
            let annual_energy = watts * HOURS_PER_YEAR / 1e3;
            let annual_cost = self.tariff.map_or(String::new(), |tariff| {
                format!(
                    " or {}",
                    units.format_cost(annual_energy * tariff.mean_price())
                )
            });
            cards.push(SummaryCard {
                label: "Always on",
                value: units.format_power(watts),
                detail: format!("{}{annual_cost} a year", units.format_energy(annual_energy)),
            });
        }
        cards
    }

    pub fn build_load_row(&self, load_index: usize, runs: &[Run]) -> LoadRow<'a> {
        let load = &self.loads[load_index];
        let units = self.units;
        let amounts = &self.usage.total.loads;
        let Amount { energy, cost } = amounts[load_index];
        let max_energy = amounts
            .iter()
            .map(|amount| amount.energy)
            .fold(f64::MIN_POSITIVE, f64::max);
        let mut run_durations: Vec<Time> = runs
            .iter()
            .map(|run| run.time_range.end - run.time_range.start)
            .collect();
        run_durations.sort_unstable();
        // A partly metered appliance is averaged over the measured rows only.
        let row_count = load.finite_values().count();
        let daily_energy =
            24.0 * load.finite_values().map(f64::from).sum::<f64>() / row_count as f64 / 1e3;
        let score = self
            .scores
            .and_then(|scores| scores.appliances.get(&load.name.to_string()));
        let dash = || "–".to_owned();
        LoadRow {
            name: load.name.subject(),
            colour: get_load_colour(load, load_index),
            energy: if row_count > 0 {
                units.format_energy(energy)
            } else {
                "not measured".to_owned()
            },
            percentage: format_percent(self.compute_energy_fraction(energy), 0),
            bar_width: (100.0 * energy / max_energy).max(0.0).round(),
            cost: units.format_cost(cost),
            daily_energy: self
                .measured_days()
                .filter(|_| row_count > 0)
                .map_or_else(dash, |_| units.format_energy(daily_energy)),
            run_count: if load.is_other() {
                dash()
            } else {
                format_thousands(runs.len() as f64, 0)
            },
            median_run_duration: run_durations
                .get(run_durations.len() / 2)
                .map_or_else(dash, |duration| format_duration(*duration)),
            scores: score.map_or(Vec::new(), |score| self.format_scores(score)),
        }
    }

    fn format_scores(&self, score: &ApplianceScore) -> Vec<(&'static str, String)> {
        let format_power = |value: Option<f64>| {
            value.map_or("–".to_owned(), |value| self.units.format_power(value))
        };
        vec![
            ("Accuracy", format_percent(score.accuracy, 1)),
            (
                "Estimated",
                self.units.format_energy(score.estimated_energy),
            ),
            ("Measured", self.units.format_energy(score.true_energy)),
            ("Energy error", format_percent(score.sae, 1)),
            ("MAE", format_power(score.mae)),
            ("RMSE", format_power(score.rmse)),
            (
                "F1",
                score
                    .f1
                    .map_or("–".to_owned(), |f1| format_thousands(f1, 2)),
            ),
        ]
    }

    /// Returns one row per day: the date, each load's energy, the total and the optional cost.
    pub fn build_daily_rows(&self) -> Vec<Vec<String>> {
        let rows = self.usage.days.iter().map(|(day, bucket)| {
            let total: Amount = bucket.loads.iter().copied().sum();
            let energies = bucket
                .loads
                .iter()
                .chain([&total])
                .map(|load| format_significant(load.energy * self.units.energy_factor));
            let cost = self.tariff.map(|_| self.units.format_cost(total.cost));
            [format_date(day * DAY, "%Y-%m-%d")]
                .into_iter()
                .chain(energies)
                .chain(cost)
                .collect()
        });
        rows.collect()
    }
}
