//! Keyword arguments arrive as the command line's flags, so that both have one parser.

use std::any::type_name;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Mutex;

use clap::{ArgAction, Args, Command};
use pyo3::prelude::*;
use wattsplit::cli::{DataArgs, Global, TrainArgs, WaveformArgs};
use wattsplit::fleet::{FleetOptions, Span};
use wattsplit::models::{Device, SplitOptions};
use wattsplit::{Error, Result};

#[derive(Args)]
pub struct ReadFlags {
    #[command(flatten)]
    pub global: Global,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    pub waveforms: WaveformArgs,
}

#[derive(Args)]
pub struct TrainFlags {
    #[command(flatten)]
    pub global: Global,
    #[command(flatten)]
    pub training: TrainArgs,
}

#[derive(Args)]
pub struct SplitFlags {
    #[command(flatten)]
    pub reading: ReadFlags,
    #[command(flatten)]
    pub options: SplitOptions,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    device: Device,
    #[arg(long, ignore_case = true)]
    totals: Option<Span>,
    #[arg(long)]
    pub separate_homes: bool,
}

impl SplitFlags {
    pub fn fleet_options(&self) -> Result<FleetOptions> {
        let split = SplitOptions {
            device: self.device,
            ..self.options.clone()
        };
        let timezone = self.reading.data.options(&self.reading.global)?.timezone;
        Ok(FleetOptions {
            split,
            totals: self.totals,
            timezone,
        })
    }
}

fn command<T: Args>() -> Command {
    T::augment_args(
        Command::new("wattsplit")
            .no_binary_name(true)
            .disable_help_flag(true),
    )
}

pub fn parse<T: Args>(flags: &[String]) -> Result<T> {
    // Building a parser takes longer than splitting an hour of readings.
    static PARSERS: Mutex<BTreeMap<&str, Command>> = Mutex::new(BTreeMap::new());
    let mut parsers = PARSERS.lock().expect("parsing does not panic");
    let matches = parsers
        .entry(type_name::<T>())
        .or_insert_with(command::<T>)
        .try_get_matches_from_mut(flags);
    matches
        .and_then(|mut matches| T::from_arg_matches_mut(&mut matches))
        .map_err(|usage| {
            let text = usage.to_string();
            let cause = text
                .trim_start_matches("error: ")
                .split("\n\nUsage")
                .next()
                .unwrap_or_default();
            Error::input(
                cause.trim_end(),
                "`wattsplit help COMMAND` describes every option",
            )
        })
}

/// The flags of `read`, `train` or `split`, and for each whether it can be repeated.
#[pyfunction]
pub fn flags(of: &str) -> BTreeMap<String, bool> {
    let command = match of {
        "train" => command::<TrainFlags>(),
        "split" => command::<SplitFlags>(),
        _ => command::<ReadFlags>(),
    };
    let described = command.get_arguments().filter_map(|flag| {
        Some((
            flag.get_long()?.to_owned(),
            matches!(flag.get_action(), ArgAction::Append),
        ))
    });
    described.collect()
}

#[pyfunction]
pub fn run_cli(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| wattsplit::cli::run(arguments))
}
