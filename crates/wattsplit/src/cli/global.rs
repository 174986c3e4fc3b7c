//! The options that every command takes.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use jiff::tz::TimeZone;
use wattsplit_signal::{Error, Period, Result, Time, parse_time, parse_zone};
use wattsplit_waveforms::list_input_files;

use super::console::print_diagnostic;

/// The flags of every command.
#[derive(Args)]
#[command(next_help_heading = "General options")]
pub struct Global {
    /// Threads to use [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Seed of everything random
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Print no progress and no notes
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// Use only rows from this time on, such as 2024-03-01 or 2024-03-01T12:00:00Z
    #[arg(long, global = true, value_name = "TIME")]
    from: Option<String>,
    /// Use only rows before this time
    #[arg(long, global = true, value_name = "TIME")]
    until: Option<String>,
    /// Average the rows over this period, such as 60s [default: the rows' usual spacing]
    #[arg(long, global = true)]
    pub period: Option<Period>,
    /// The home's time zone, such as Europe/Amsterdam
    #[arg(long, global = true, value_name = "NAME", value_parser = parse_zone)]
    pub timezone: Option<TimeZone>,
    /// The files that the command's shared flags name, such as `--mapping`.
    #[arg(skip)]
    pub(super) option_files: Vec<PathBuf>,
    #[arg(skip)]
    is_output_partial: AtomicBool,
}

impl Global {
    pub(super) fn start_threads(&self) -> Result<()> {
        let Some(threads) = self.threads else {
            return Ok(());
        };
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads.into())
            .build_global()
            .map_err(|cause| Error::failure(format!("cannot start {threads} threads: {cause}")))
    }

    /// The time of `--from`.
    pub fn from(&self) -> Result<Option<Time>> {
        self.time("--from", self.from.as_deref())
    }

    /// The time of `--until`.
    pub fn until(&self) -> Result<Option<Time>> {
        self.time("--until", self.until.as_deref())
    }

    /// Parses `--from` and `--until`, in `zone` unless they have an offset.
    pub fn parse_range(&self, zone: Option<&TimeZone>) -> Result<[Option<Time>; 2]> {
        let from = parse_time_flag("--from", self.from.as_deref(), zone)?;
        Ok([
            from,
            parse_time_flag("--until", self.until.as_deref(), zone)?,
        ])
    }

    /// Reads the value of a flag as a time, in the home's zone unless it has an offset.
    pub fn time(&self, flag: &str, text: Option<&str>) -> Result<Option<Time>> {
        parse_time_flag(flag, text, self.timezone.as_ref())
    }

    /// Fails if one of `outputs` cannot be written, or would replace another output, a file that is
    /// read for one of `inputs`, or a file that a shared flag names.
    pub fn check_outputs<'a>(
        &self,
        outputs: &[impl AsRef<Path>],
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<()> {
        self.check_outputs_against_files(
            outputs,
            inputs.into_iter().flat_map(|path| list_input_files(path)),
        )
    }

    /// Like [`Global::check_outputs`], for inputs that are already expanded to files.
    pub(super) fn check_outputs_against_files(
        &self,
        outputs: &[impl AsRef<Path>],
        input_files: impl Iterator<Item = PathBuf>,
    ) -> Result<()> {
        wattsplit_files::check_outputs(
            outputs,
            input_files.chain(self.option_files.iter().cloned()),
        )
    }

    /// Records that the output lacks part of the input, which changes the exit code.
    pub(super) fn mark_output_partial(&self) {
        self.is_output_partial.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_output_partial(&self) -> bool {
        self.is_output_partial.load(Ordering::Relaxed)
    }

    /// Tells the user something on standard error, unless asked to be quiet.
    pub fn note(&self, text: impl Display) {
        if !self.quiet {
            print_diagnostic(format_args!("note: {text}"));
        }
    }
}

fn parse_time_flag(
    flag: &str,
    text: Option<&str>,
    zone: Option<&TimeZone>,
) -> Result<Option<Time>> {
    let zone = zone.cloned().unwrap_or(TimeZone::UTC);
    text.map(|text| parse_time(text, &zone).map_err(|error| error.at(flag)))
        .transpose()
}
