//! The subcommands that run experiments.

mod experiment;

use clap::Subcommand;
use wattsplit_signal::Result;

use super::Global;

#[derive(Subcommand)]
pub enum Command {
    /// Run a paper's protocol or an experiment file: cross-validation, sweeps and a report
    Experiment(Box<experiment::Arguments>),
}

impl Command {
    pub fn run(self, global: &Global) -> Result<()> {
        let Self::Experiment(arguments) = self;
        arguments.run(global)
    }
}
