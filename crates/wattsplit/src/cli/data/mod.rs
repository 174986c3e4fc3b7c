//! `inspect` and `convert`, and the flags with which every command reads data.

mod args;

use std::path::PathBuf;

pub use args::{DataArgs, estimate_options};
use clap::{Args, Subcommand};
use wattsplit_formats::{
    ReadOptions, TableWriter, column_name, draft_mapping, inspect, is_fleet, read_chunks,
    read_fleet_chunks,
};
use wattsplit_signal::{Error, Result, Role, Table};
use wattsplit_waveforms::is_waveform;

use super::Global;
use super::console::print;
use super::signals::WaveformArgs;

#[derive(Subcommand)]
pub enum Command {
    /// Say how data files are understood, and what is wrong with them
    Inspect(Box<Inspect>),
    /// Write data files as one table
    Convert(Box<Convert>),
}

impl Command {
    pub fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Inspect(command) => command.run(global),
            Self::Convert(command) => command.run(global),
        }
    }
}

#[derive(Args)]
pub struct Inspect {
    /// Files, folders or archives, which are read as one table; - is standard input
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a mapping file to edit, with a guess for whatever the files leave open
    #[arg(long, conflicts_with = "json")]
    draft: bool,
    #[command(flatten)]
    reading: DataArgs,
}

impl Inspect {
    fn run(self, global: &Global) -> Result<()> {
        if is_waveform(&self.data) {
            let remedy =
                "inspect its table: wattsplit convert RECORDING -o - | wattsplit inspect -";
            return Err(Error::input(
                "this is a recording of voltage and current",
                remedy,
            ));
        }
        let options = self.reading.options(global)?;
        if self.draft {
            return print(draft_mapping(&self.data, &options)?);
        }
        let inspection = inspect(&self.data, &options)?;
        match self.json {
            true => print(serde_json::to_string_pretty(&inspection).map_err(Error::failure)?),
            false => print(inspection),
        }
    }
}

#[derive(Args)]
pub struct Convert {
    /// Files, folders, archives or waveforms; - is standard input
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The table to write: .csv, .csv.gz, .parquet or .jsonl; - is standard output
    #[arg(long, short)]
    out: PathBuf,
    /// Keep only these appliances [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = |name: &str| Ok::<_, Error>(column_name(name)))]
    appliances: Vec<String>,
    /// Replace the mains by the sum of the appliances
    #[arg(long)]
    denoised: bool,
    #[command(flatten)]
    reading: DataArgs,
    #[command(flatten)]
    waveforms: WaveformArgs,
}

impl Convert {
    fn run(self, global: &Global) -> Result<()> {
        global.check_outputs(&[&self.out], &self.data)?;
        let denoised = self.denoised.then(|| self.appliances.clone());
        let options = ReadOptions {
            denoised,
            ..self.reading.options(global)?
        };
        let mut writer = TableWriter::create(&self.out)?;
        let notes = if is_waveform(&self.data) {
            if self.denoised {
                return Err(Error::input(
                    "a recording has no appliances to add up",
                    "leave --denoised out",
                ));
            }
            let options = self.waveforms.options(global)?;
            wattsplit_waveforms::read_chunks(&self.data, &options, &mut |chunk| {
                writer.write(&self.chosen(chunk)?)
            })?
        } else if is_fleet(&self.data, &options) {
            read_fleet_chunks(&self.data, &options, &mut |meter, chunk| {
                let chunk = chunk.and_then(|chunk| self.chosen(chunk));
                chunk
                    .and_then(|chunk| writer.write_meter(meter, &chunk))
                    .map_err(|error| error.at(format!("meter {meter}")))
            })?
        } else {
            read_chunks(&self.data, &options, &mut |chunk| {
                writer.write(&self.chosen(chunk)?)
            })?
        };
        notes.into_iter().for_each(|note| global.note(note));
        writer.finish()
    }

    fn chosen(&self, mut table: Table) -> Result<Table> {
        let all: Vec<&str> = table
            .names()
            .filter(|name| name.role() == Role::Appliance)
            .map(|name| name.subject())
            .collect();
        if let Some(absent) = self
            .appliances
            .iter()
            .find(|name| !all.contains(&name.as_str()))
        {
            return Err(Error::input(
                format!("there is no appliance {absent:?}"),
                format!("choose among {}", all.join(", ")),
            ));
        }
        if !self.appliances.is_empty() {
            table.retain_columns(|name| {
                name.is_input()
                    || self
                        .appliances
                        .iter()
                        .any(|chosen| chosen == name.subject())
            });
        }
        Ok(table)
    }
}
