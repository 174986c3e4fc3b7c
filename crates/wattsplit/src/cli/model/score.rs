//! `score`.

use std::path::PathBuf;

use clap::Args;
use wattsplit_formats::read;
use wattsplit_signal::{Error, Result, score};

use crate::cli::Global;
use crate::cli::console::print;
use crate::cli::data::{DataArgs, estimate_options};

#[derive(Args)]
pub struct Score {
    /// What `split` wrote
    estimate: PathBuf,
    /// The appliances' own meters. The flags for reading apply to these.
    #[arg(required = true)]
    truth: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: DataArgs,
}

impl Score {
    pub fn run(self, global: &Global) -> Result<()> {
        let options = self.reading.options(global)?;
        let plain = estimate_options(&self.estimate, &options);
        let (estimate, truth) = rayon::join(
            || read(std::slice::from_ref(&self.estimate), &plain),
            || read(&self.truth, &options),
        );
        let (estimate, truth) = (estimate?, truth?);
        estimate
            .warnings
            .iter()
            .chain(&truth.warnings)
            .for_each(|note| global.note(note));
        let score = score(&estimate.table, &truth.table)
            .map_err(|error| error.at(self.estimate.display()))?;
        if self.json {
            print(serde_json::to_string_pretty(&score).map_err(Error::failure)?)
        } else {
            print(score)
        }
    }
}
