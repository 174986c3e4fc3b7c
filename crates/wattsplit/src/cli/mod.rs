//! The command line: a thin shell over the library. Its groups of flags are also Python's keywords.

mod console;
mod data;
mod deploy;
mod global;
mod model;
mod report;
mod serve;
mod signals;
mod study;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use console::print_diagnostic;
pub use data::DataArgs;
pub use global::Global;
pub use model::{TrainArgs, waveform_options};
pub use signals::WaveformArgs;
use wattsplit_signal::{ErrorKind, Result};

/// The flags of [`DataArgs`] and [`WaveformArgs`] that name an input file.
const FILE_FLAGS: [&str; 2] = ["mapping", "calibration"];

/// Tells what each appliance draws from one mains meter.
#[derive(Parser)]
#[command(
    name = "wattsplit",
    version,
    after_help = "New here? Try `wattsplit demo`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Model(model::Command),
    #[command(flatten)]
    Data(data::Command),
    #[command(flatten)]
    Signals(signals::Command),
    #[command(flatten)]
    Report(report::Command),
    #[command(flatten)]
    Study(study::Command),
    #[command(flatten)]
    Serve(serve::Command),
    #[command(flatten)]
    Deploy(deploy::Command),
}

impl Command {
    fn run(self, global: &Global) -> Result<()> {
        // The service handles signals itself, to save its state.
        let is_service = matches!(self, Self::Serve(_));
        let _cleanup_guard = (!is_service)
            .then(wattsplit_files::install_signal_handlers)
            .transpose()?;
        match self {
            Self::Model(command) => command.run(global),
            Self::Data(command) => command.run(global),
            Self::Signals(command) => command.run(global),
            Self::Report(command) => command.run(global),
            Self::Study(command) => command.run(global),
            Self::Serve(command) => command.run(global),
            Self::Deploy(command) => command.run(global),
        }
    }
}

fn parse_arguments(arguments: impl IntoIterator<Item = OsString>) -> clap::error::Result<Cli> {
    let matches = Cli::command().try_get_matches_from(arguments)?;
    let mut cli = Cli::from_arg_matches(&matches)?;
    if let Some((_, flags)) = matches.subcommand() {
        let paths = FILE_FLAGS
            .iter()
            .filter_map(|flag| flags.try_get_one::<PathBuf>(flag).ok().flatten());
        cli.global.option_files = paths.cloned().collect();
    }
    Ok(cli)
}

/// Runs a command line, program name first, and returns its exit code: 2 for bad input or usage, 3 if
/// the output lacks some meters of a fleet, 130 for interrupted training and 1 for any other failure.
///
/// It takes over the process's signal handlers and temporary directory, so exit when it returns.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match parse_arguments(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            // Nothing more can be said if the terminal is gone.
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let result = cli
        .global
        .start_threads()
        .and_then(|()| cli.command.run(&cli.global));
    let completion_code = if cli.global.is_output_partial() { 3 } else { 0 };
    let Err(error) = result else {
        return completion_code;
    };
    let code = match error.kind() {
        // The reader, such as `head`, has all it wants.
        ErrorKind::ClosedPipe => return completion_code,
        ErrorKind::Input => 2,
        ErrorKind::Interrupted => 130,
        ErrorKind::Failure => 1,
    };
    print_diagnostic(format_args!("error: {error}"));
    code
}
