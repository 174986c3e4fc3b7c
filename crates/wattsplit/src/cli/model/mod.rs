//! `demo`, `train`, `split`, `stream` and `score`.

mod demo;
mod fleet;
mod homes;
mod monitor;
mod pipeline;
mod score;
mod split;
mod stream;
mod train;

use clap::Subcommand;
pub use train::TrainArgs;
use wattsplit_models::Card;
use wattsplit_signal::Result;
use wattsplit_waveforms::WaveformOptions;

use super::Global;
use super::signals::WaveformArgs;

#[derive(Subcommand)]
pub enum Command {
    /// Simulate a home, learn it, split it and score the result
    Demo(demo::Demo),
    /// Learn the appliances from the mains and their own meters
    Train(Box<train::Train>),
    /// Estimate each appliance from the mains alone
    Split(Box<split::Split>),
    /// The same from standard input to standard output, each row as soon as it is known
    Stream(Box<stream::Stream>),
    /// Compare an estimate with the appliances' own meters
    Score(Box<score::Score>),
}

impl Command {
    pub fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Demo(command) => command.run(global),
            Self::Train(command) => command.run(global),
            Self::Split(command) => command.run(global),
            Self::Stream(command) => command.run(global),
            Self::Score(command) => command.run(global),
        }
    }
}

/// How to read the recordings that a model is to split.
pub fn waveform_options(
    card: &Card,
    arguments: &WaveformArgs,
    global: &Global,
) -> Result<WaveformOptions> {
    Ok(WaveformOptions {
        period: Some(card.period),
        frame_width: card.frame_width(),
        ..arguments.options(global)?
    })
}
