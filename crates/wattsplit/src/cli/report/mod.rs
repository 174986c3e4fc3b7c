//! `report`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use wattsplit_formats::{read, write_atomically};
use wattsplit_report::{ReportOptions, Tariff, render};
use wattsplit_signal::{Result, Table};

use super::Global;
use super::data::{DataArgs, estimate_options};

#[derive(Subcommand)]
pub enum Command {
    /// Write a page that shows where the energy went
    Report(Box<Report>),
}

#[derive(Args)]
pub struct Report {
    /// What `split` wrote, or any table with appliance columns
    estimate: PathBuf,
    /// The appliances' own meters, to compare and score against
    truth: Option<PathBuf>,
    /// The HTML file to write
    #[arg(long, short)]
    out: PathBuf,
    /// The price of a kWh, as 0.30, or by local time, as "0.30, 23:00-07:00=0.18, sat-sun=0.20"
    #[arg(long, visible_alias = "price", value_name = "RULES")]
    tariff: Option<Tariff>,
    /// A sign or code to put before costs, such as € or CHF
    #[arg(long, value_name = "SIGN", requires = "tariff")]
    currency: Option<String>,
    /// The page's heading
    #[arg(long, default_value_t = ReportOptions::default().title)]
    title: String,
    #[command(flatten)]
    reading: DataArgs,
}

impl Command {
    pub fn run(self, global: &Global) -> Result<()> {
        let Self::Report(report) = self;
        let Report {
            estimate,
            truth,
            out,
            tariff,
            currency,
            title,
            reading,
        } = *report;
        global.check_outputs(&[&out], truth.iter().chain([&estimate]))?;
        let read_options = reading.options(global)?;
        let plain = truth
            .as_ref()
            .map(|_| estimate_options(&estimate, &read_options));
        let table_of = |path: &PathBuf, options| -> Result<Table> {
            let reading = read(std::slice::from_ref(path), options)?;
            reading.warnings.iter().for_each(|note| global.note(note));
            Ok(reading.table)
        };
        let truth_name = truth
            .as_ref()
            .map(|truth| format!(" and {}", truth.display()));
        let place = format!("{}{}", estimate.display(), truth_name.unwrap_or_default());
        let table = table_of(&estimate, plain.as_ref().unwrap_or(&read_options))?;
        let truth = truth
            .as_ref()
            .map(|truth| table_of(truth, &read_options))
            .transpose()?;
        let currency = currency.unwrap_or_default();
        let options = ReportOptions {
            title,
            timezone: read_options.timezone.clone(),
            tariff,
            currency,
        };
        let page = render(&table, truth.as_ref(), &options).map_err(|error| error.at(place))?;
        write_atomically(&out, |file| file.write_all(page.as_bytes()))?;
        if read_options.timezone.is_none() {
            global.note("days and hours are in UTC; give the home's zone with --timezone");
        }
        Ok(())
    }
}
