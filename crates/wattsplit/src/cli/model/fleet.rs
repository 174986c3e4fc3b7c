//! `split` for many meters.

use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use wattsplit_api::check_period;
use wattsplit_formats::{ReadOptions, TableWriter, csv_cell, is_fleet, write_atomically};
use wattsplit_models::SplitOptions;
use wattsplit_signal::{Error, Result};

use crate::cli::Global;
use crate::cli::console::print_diagnostic;
use crate::fleet::{Fleet, FleetOptions, Models, Span};

/// The bad meters that are named on standard error.
const MOST_WARNINGS: usize = 20;

#[derive(Args)]
#[command(next_help_heading = "Fleets")]
pub struct FleetArgs {
    /// Write the energy of each day or month instead of samples
    #[arg(long, value_name = "SPAN", ignore_case = true)]
    totals: Option<Span>,
    /// Take each file for a meter of its own [default: in a folder of Parquet files, or with a folder of models]
    #[arg(long)]
    separate_homes: bool,
    /// List the meters that were left out, and why, in this CSV file
    #[arg(long, value_name = "FILE")]
    pub failures: Option<PathBuf>,
}

impl FleetArgs {
    pub fn options(&self, split: SplitOptions, reading: &ReadOptions) -> FleetOptions {
        FleetOptions {
            split,
            totals: self.totals,
            timezone: reading.timezone.clone(),
        }
    }

    pub fn is_fleet(&self, data: &[PathBuf], reading: &ReadOptions) -> bool {
        self.separate_homes || self.failures.is_some() || is_fleet(data, reading)
    }

    pub fn split(
        &self,
        (models, options): (Models, FleetOptions),
        (data, reading): (&[PathBuf], &ReadOptions),
        out: &Path,
        global: &Global,
    ) -> Result<()> {
        match &models {
            Models::One(model) => check_period(model.card(), global.period)?,
            _ if global.period.is_some() => {
                return Err(Error::input(
                    "each model works at its own period",
                    "leave --period out",
                ));
            }
            _ => {}
        }
        let (mut writer, fleet) = (TableWriter::create(out)?, Fleet::new(models, options)?);
        let style = ProgressStyle::with_template("{pos} meters in {elapsed}")
            .expect("the template is valid");
        let is_hidden = global.quiet || out.as_os_str() == "-";
        let bar = if is_hidden {
            ProgressBar::hidden()
        } else {
            ProgressBar::no_length().with_style(style)
        };
        let (mut last, mut failures) = (String::new(), Vec::new());
        let summary = fleet.split_files(data, reading, &mut |meter, rows| {
            if meter != last {
                meter.clone_into(&mut last);
                bar.inc(1);
            }
            let error = match rows {
                Ok(rows) => return writer.write_meter(meter, &rows),
                Err(error) => error,
            };
            global.mark_output_partial();
            // Rows are missing from the result, so this is said in spite of --quiet.
            if failures.len() < MOST_WARNINGS {
                bar.suspend(|| {
                    print_diagnostic(format_args!("warning: left out meter {meter:?}: {error}"))
                });
            }
            failures.push(
                [meter, &error.to_string().replace("\n  ", "; ")]
                    .map(csv_cell)
                    .join(",")
                    + "\n",
            );
            Ok(())
        });
        bar.finish_and_clear();
        let summary = summary?;
        summary.notes.iter().for_each(|note| global.note(note));
        if let Some(path) = &self.failures {
            write_atomically(path, |file| {
                write!(file, "meter_id,reason\n{}", failures.concat())
            })?;
        }
        match (summary.split, summary.left_out) {
            (0, _) => {
                return Err(Error::input(
                    "no meter could be split",
                    "see the warnings above",
                ));
            }
            (split, 0) => global.note(format!("meters split: {split}")),
            (split, left_out) => {
                let list = self
                    .failures
                    .as_ref()
                    .map_or("--failures FILE".into(), |path| path.to_string_lossy());
                let meter_count = split + left_out;
                print_diagnostic(format_args!(
                    "warning: left out {left_out} of {meter_count} meters; {list} lists them"
                ));
            }
        }
        writer.finish()
    }
}
