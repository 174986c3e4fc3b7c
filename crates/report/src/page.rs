//! Rendering of the page. The template escapes every value except the static assets.

use askama::Template;
use jiff::tz::TimeZone;
use rayon::prelude::*;
use wattsplit_signal::{Clock, Error, Quantity, Result, Table, score};

use crate::charts::ChartData;
use crate::format::{Units, format_date, format_duration, format_percent};
use crate::loads::{Load, collect_loads};
use crate::options::ReportOptions;
use crate::runs::{Run, find_runs};
use crate::summary::{LoadRow, Summary, SummaryCard};
use crate::usage::{HOUR, Usage};

/// The base stylesheet, shared with other pages. Defines light and dark colours as CSS variables,
/// typography, `section`, `table`, `.cards` and `.scroll`.
pub const STYLESHEET: &str = include_str!("../assets/base.css");

const STYLESHEETS: [&str; 2] = [STYLESHEET, include_str!("../assets/report.css")];
/// Concatenated into one module, in dependency order.
const SCRIPTS: [&str; 6] = [
    include_str!("../assets/data.js"),
    include_str!("../assets/plot.js"),
    include_str!("../assets/timeline.js"),
    include_str!("../assets/bars.js"),
    include_str!("../assets/runs.js"),
    include_str!("../assets/main.js"),
];

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    title: &'a str,
    dates: String,
    timezone: &'a str,
    /// The duration without readings, if over 0.5 % of the time range.
    missing_duration: Option<String>,
    tariff: Option<String>,
    units: &'a Units,
    cards: Vec<SummaryCard>,
    loads: Vec<LoadRow<'a>>,
    has_other: bool,
    days: Vec<Vec<String>>,
    accuracy: Option<String>,
    chart_json: String,
}

/// Renders the report on `estimate`, which may be any table with appliance columns.
///
/// Each appliance that is also in `truth` is plotted and scored against the measurement.
pub fn render(estimate: &Table, truth: Option<&Table>, options: &ReportOptions) -> Result<String> {
    let (quantity, loads) = collect_loads(estimate)?;
    let tariff = options.tariff.as_ref();
    if tariff.is_some() && quantity != Quantity::P {
        let cause = format!(
            "a tariff prices kWh, and the estimate is in {}",
            quantity.unit()
        );
        return Err(Error::input(
            cause,
            "omit the tariff, or train with --target p",
        ));
    }
    let scores = truth.map(|truth| score(estimate, truth)).transpose()?;
    let timezone = options.timezone.clone().unwrap_or(TimeZone::UTC);
    let mut clock = Clock::new(timezone.clone());
    let find_appliance_runs = |load: &Load| {
        if load.is_other() {
            Vec::new()
        } else {
            find_runs(estimate, load, quantity, clock.clone(), tariff)
        }
    };
    let (usage, runs): (Usage, Vec<Vec<Run>>) = rayon::join(
        || Usage::compute(estimate, &loads, clock.clone(), tariff),
        || loads.par_iter().map(find_appliance_runs).collect(),
    );

    let max_energy = usage
        .total
        .loads
        .iter()
        .map(|load| load.energy.abs())
        .fold(0.0, f64::max);
    let units = Units::new(
        quantity,
        max_energy,
        tariff.map(|_| options.currency.as_str()),
    );
    let chart_data = ChartData::new(estimate, truth, &loads, &usage, &runs, &units);
    let start = estimate.times()[0];
    let end = estimate.times()[estimate.len() - 1] + estimate.period().micros();
    let mut dates = [start, end - 1]
        .map(|timestamp| format_date(clock.local(timestamp), "%-d %B %Y"))
        .to_vec();
    dates.dedup();
    let total_duration = end - start;
    let missing_duration = total_duration - (usage.total.measured_hours * HOUR as f64) as i64;
    let summary = Summary {
        loads: &loads,
        usage: &usage,
        units: &units,
        scores: scores.as_ref(),
        tariff,
    };
    let page = Page {
        title: &options.title,
        dates: dates.join(" to "),
        timezone: timezone.iana_name().unwrap_or("local"),
        missing_duration: (missing_duration > total_duration / 200)
            .then(|| format_duration(missing_duration)),
        tariff: tariff.map(ToString::to_string),
        units: &units,
        cards: summary.build_cards(),
        loads: runs
            .iter()
            .enumerate()
            .map(|(index, runs)| summary.build_load_row(index, runs))
            .collect(),
        has_other: loads.iter().any(Load::is_other),
        days: summary.build_daily_rows(),
        accuracy: scores
            .as_ref()
            .map(|scores| format_percent(scores.accuracy, 1)),
        chart_json: serde_json::to_string(&chart_data).map_err(Error::failure)?,
    };
    page.render().map_err(Error::failure)
}
