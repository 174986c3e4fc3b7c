//! The `experiment` command.

use std::path::{Path, PathBuf};

use clap::Args;
use wattsplit_signal::{Error, Result};
use wattsplit_study::{Experiment, Holdout, PROTOCOLS, ReaderOptions, RunOptions, Shard, Study};
use wattsplit_train::TrainOptions;

use crate::cli::Global;
use crate::cli::console::print;
use crate::cli::data::DataArgs;
use crate::cli::signals::WaveformArgs;

#[derive(Args)]
#[command(after_help = format!("Protocols:\n{}\n\nThe training options override those of every model.", format_protocol_list()))]
#[command(mut_arg("time_limit", |flag| flag.help("Fit all runs together into about this time")))]
pub struct Arguments {
    /// A protocol from the list below, or an experiment file
    #[arg(value_name = "NAME_OR_FILE")]
    experiment: PathBuf,
    /// The files, directory or recording of one home, instead of the experiment file's
    #[arg(long, value_name = "PATH", num_args = 1..)]
    data: Vec<PathBuf>,
    /// The appliances' power during a recording of waveforms
    #[arg(long, value_name = "TABLE", num_args = 1.., requires = "data")]
    labels: Vec<PathBuf>,
    /// The output directory. Runs that are already stored there are not repeated
    #[arg(
        long = "out",
        short = 'o',
        value_name = "DIR",
        required_unless_present = "print"
    )]
    output_directory: Option<PathBuf>,
    /// Print the experiment file, as a template to edit
    #[arg(long)]
    print: bool,
    /// Only validate the data and estimate the run time
    #[arg(long)]
    dry_run: bool,
    /// Run only the models with these names
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    models: Vec<String>,
    /// Cross-validate on this many contiguous folds
    #[arg(long, value_name = "K")]
    folds: Option<usize>,
    /// Repeat each run with each of these seeds
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    seeds: Vec<u64>,
    /// Score only about this many rows of each test fold
    #[arg(long, value_name = "N")]
    test_rows: Option<usize>,
    /// The length of the median filter; 0 for none
    #[arg(long, value_name = "N")]
    median: Option<usize>,
    /// Execute only this shard of the runs, for machines without a common directory
    #[arg(long, value_name = "1/3")]
    shard: Option<Shard>,
    /// Keep each run's model in DIR/runs
    #[arg(long)]
    keep_models: bool,
    #[command(flatten)]
    training: TrainOptions,
    #[command(flatten)]
    reading: DataArgs,
    #[command(flatten)]
    waveforms: WaveformArgs,
}

impl Arguments {
    pub fn run(self, global: &Global) -> Result<()> {
        let path = &self.experiment;
        let protocol = PROTOCOLS
            .iter()
            .find(|(name, _)| Path::new(name) == path)
            .map(|(_, text)| *text);
        if protocol.is_none() && (self.print || !path.is_file()) {
            let cause = if self.print {
                "is not a protocol"
            } else {
                "is neither a protocol nor a file"
            };
            return Err(Error::input(
                format!("{} {cause}", path.display()),
                format!("the protocols are\n{}", format_protocol_list()),
            ));
        }
        let Some(output_directory) = self.output_directory.as_ref().filter(|_| !self.print) else {
            return print(protocol.unwrap_or_default().trim_end());
        };
        let mut experiment = protocol.map_or_else(|| Experiment::load(path), Experiment::parse)?;
        self.apply_overrides(&mut experiment, global);
        if !self.dry_run {
            let experiment_file = protocol.is_none().then(|| path.clone());
            let other_inputs: Vec<_> = global
                .option_files
                .iter()
                .cloned()
                .chain(experiment_file)
                .collect();
            experiment.check_outputs(output_directory, &other_inputs)?;
        }

        let reader_options = ReaderOptions {
            tables: self.reading.options(global)?,
            waveforms: self.waveforms.options(global)?,
        };
        let run_options = RunOptions {
            dry_run: self.dry_run,
            shard: self.shard.unwrap_or_default(),
            keep_models: self.keep_models,
        };
        // The time estimate is the only output of a dry run, so it goes to stdout.
        let mut log_message = |message: String| {
            if self.dry_run {
                _ = print(message)
            } else {
                global.note(message)
            }
        };
        let results = Study::read(experiment, reader_options, &mut |warning| {
            global.note(warning)
        })
        .and_then(|study| study.run(output_directory, run_options, &mut log_message))
        .map_err(|error| error.at(path.display()))?;
        let Some(results) = results else {
            return Ok(());
        };
        print(results.format_overview())?;
        global.note(format!(
            "wrote {}, with JSON, CSV, Markdown and SVG in the same directory",
            output_directory.join("report.html").display()
        ));
        Ok(())
    }

    /// Overrides the keys of `experiment` with the command-line flags.
    fn apply_overrides(&self, experiment: &mut Experiment, global: &Global) {
        if !self.data.is_empty() {
            experiment.data = self.data.clone();
            experiment.labels = self.labels.clone();
            experiment.homes.clear();
        }
        if self.folds.is_some() {
            experiment.test = Holdout {
                folds: self.folds,
                rows: experiment.test.rows,
                ..Holdout::default()
            };
        }
        if !self.seeds.is_empty() {
            experiment.seeds = self.seeds.clone();
        } else if experiment.seeds.is_empty() {
            experiment.seeds = vec![global.seed];
        }
        experiment.selected_models = self.models.clone();
        experiment.test.rows = self.test_rows.or(experiment.test.rows);
        experiment.median = self.median.unwrap_or(experiment.median);
        experiment.time_limit = self.training.time_limit.or(experiment.time_limit);
        experiment.apply_overrides(&TrainOptions {
            time_limit: None,
            ..self.training.clone()
        });
    }
}

/// Formats one line per protocol, with the name and the title.
fn format_protocol_list() -> String {
    // Every command builds this help text, so the title is extracted without parsing the TOML.
    let lines = PROTOCOLS.iter().map(|(name, text)| {
        let title = text.split('"').nth(1).unwrap_or_default();
        format!("  {name:22}{title}")
    });
    lines.collect::<Vec<_>>().join("\n")
}
