//! `simulate` and `image`, and the flags with which every command reads waveforms.

mod image;
mod simulate;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::{Args, Subcommand};
use wattsplit_signal::Result;
use wattsplit_waveforms::WaveformOptions;

use super::Global;

#[derive(Subcommand)]
pub enum Command {
    /// Write a simulated home, as a table or as waveforms
    Simulate(simulate::Simulate),
    /// Draw the six signal images, as .npy arrays or as a labelled .png sheet
    Image(Box<image::Image>),
}

impl Command {
    pub fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Simulate(command) => command.run(global),
            Self::Image(command) => command.run(global),
        }
    }
}

/// How to understand recordings of voltage and current.
#[derive(Args)]
pub struct WaveformArgs {
    /// The time of the recording's first sample [default: the time in a UK-DALE file's name]
    #[arg(long, value_name = "TIME", help_heading = "Waveforms")]
    start: Option<String>,
    /// What a full-scale sample, or a float of 1, stands for; negative AMPS turns a clamp round
    #[arg(long, value_name = "VOLTS,AMPS", value_parser = pair::<f32>, allow_hyphen_values = true)]
    #[arg(help_heading = "Waveforms")]
    scale: Option<[f32; 2]>,
    /// UK-DALE's calibration file [default: calibration.cfg beside the recording]
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "scale",
        help_heading = "Waveforms"
    )]
    calibration: Option<PathBuf>,
    /// The channels of the voltage and of the current [default: 1,2, or 2,1 in a CSV]
    #[arg(long, value_name = "V,I", value_parser = channels, help_heading = "Waveforms")]
    channels: Option<[usize; 2]>,
    /// The samples a second of a CSV recording [default: 30000]
    #[arg(long, value_name = "HZ", help_heading = "Waveforms")]
    sample_rate: Option<u32>,
}

impl WaveformArgs {
    /// What the flags say.
    pub fn options(&self, global: &Global) -> Result<WaveformOptions> {
        Ok(WaveformOptions {
            start: global.time("--start", self.start.as_deref())?,
            scale: self.scale,
            calibration: self.calibration.clone(),
            channels: self.channels,
            sample_rate: self.sample_rate,
            period: global.period,
            from: global.from()?,
            until: global.until()?,
            frame_width: None,
        })
    }
}

fn pair<T: FromStr>(text: &str) -> std::result::Result<[T; 2], &'static str> {
    let parsed = text
        .split_once(',')
        .and_then(|(a, b)| Some([a.trim().parse().ok()?, b.trim().parse().ok()?]));
    parsed.ok_or("give two numbers with a comma between them")
}

fn channels(text: &str) -> std::result::Result<[usize; 2], &'static str> {
    match pair::<usize>(text)? {
        [voltage @ (1..), current @ (1..)] if voltage != current => Ok([voltage - 1, current - 1]),
        _ => Err("give two different channels, counted from 1"),
    }
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension()
        .is_some_and(|own| own.eq_ignore_ascii_case(ending))
}
