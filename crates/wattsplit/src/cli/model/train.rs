//! `train`.

mod outputs;

use std::path::PathBuf;

use clap::Args;
use outputs::TrainOutputs;
use wattsplit_api::{check_period, get_model_timezone};
use wattsplit_formats::{ReadOptions, find_header_timezone, read};
use wattsplit_models::Model;
use wattsplit_signal::{Error, Result, Table};
use wattsplit_train::{ModelKind, TrainOptions};
use wattsplit_waveforms::{WaveformOptions, is_waveform, read_labelled};

use super::homes::read_homes;
use super::monitor::train_watched;
use crate::cli::Global;
use crate::cli::console::print;
use crate::cli::data::DataArgs;
use crate::cli::signals::WaveformArgs;

#[derive(Args)]
pub struct Train {
    /// Files, folders, archives or waveforms with the mains and the appliances' own meters
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The model file to write, such as home.safetensors
    #[arg(long, short)]
    out: PathBuf,
    /// Go on from this model, which keeps its appliances and gains the data's
    #[arg(
        long,
        value_name = "MODEL",
        visible_alias = "init",
        conflicts_with = "model"
    )]
    continue_from: Option<PathBuf>,
    /// Take up the same command where it was interrupted, from OUT.checkpoint
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    training: TrainArgs,
}

/// What to train, and how to read the data for it.
#[derive(Args)]
pub struct TrainArgs {
    /// The kind of model [default: wattnet, or cnn for waveforms]
    #[arg(long, ignore_case = true)]
    model: Option<ModelKind>,
    /// The table of the appliances' power during a recording of waveforms
    #[arg(long, value_name = "TABLE")]
    labels: Option<PathBuf>,
    /// Take each DATA for a home of its own [default: if they cannot be one home]
    #[arg(long)]
    separate_homes: bool,
    #[command(flatten)]
    options: TrainOptions,
    #[command(flatten)]
    reading: DataArgs,
    #[command(flatten)]
    waveforms: WaveformArgs,
}

impl Train {
    pub fn run(self, global: &Global) -> Result<()> {
        let outputs = TrainOutputs::new(&self.out, self.continue_from.as_deref());
        outputs.check(
            &[&self.data, self.training.labels.as_slice()].concat(),
            global,
        )?;
        let earlier = self.continue_from.as_ref().map(Model::load).transpose()?;
        let options = TrainOptions {
            resume: self.resume.then(|| outputs.read_checkpoint()).transpose()?,
            ..self.training.options(&self.data, earlier, global)?
        };
        let (homes, notes) = self.training.read(&self.data, &options, global)?;
        notes.iter().for_each(|note| global.note(note));
        let trained = train_watched(&homes, &options, outputs.get_checkpoint_path(), global);
        let trained = trained.map_err(|error| error.at(self.data[0].display()))?;
        let model_path = if trained.interrupted {
            outputs.get_interrupted_model_path()
        } else {
            &self.out
        };
        trained.model.save(model_path)?;
        trained.warnings.iter().for_each(|note| global.note(note));
        let print_result = if self.out.as_os_str() == "-" {
            Ok(())
        } else {
            print(trained.summary())
        };
        if trained.interrupted {
            let step = trained.history.last().map_or(0, |last| last.step);
            let mut outcome = format!(
                "interrupted at step {step}; the best model so far is in {}",
                model_path.display()
            );
            if model_path != self.out {
                outcome += &format!(", and {} is unchanged", self.out.display());
            }
            return Err(Error::interrupted(outcome)
                .with_remedy("to go on, repeat the command with --resume"));
        }
        outputs.remove_superseded_files(self.resume);
        print_result?;
        let card = trained.model.card();
        let steps = trained.history.last().map_or(String::new(), |last| {
            format!(", after {} steps in {:.1} s", last.step, last.seconds)
        });
        let inputs = card.frame_width().map_or_else(
            || {
                card.inputs
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            },
            |width| format!("mains cycles of {width} samples"),
        );
        let size = trained
            .model
            .network()
            .map_or(String::new(), |(neural, _)| {
                format!(" with {} parameters", neural.network.parameter_count())
            });
        global.note(format!(
            "wrote {}: {}{size}, which reads {inputs} every {}{steps}",
            self.out.display(),
            card.kind,
            card.period
        ));
        Ok(())
    }
}

impl TrainArgs {
    /// The checked options for training on `data`, afresh or from an `earlier` model.
    pub fn options(
        &self,
        data: &[PathBuf],
        earlier: Option<Model>,
        global: &Global,
    ) -> Result<TrainOptions> {
        let reading = self.reading.options(global)?;
        let find_in_header = || find_header_timezone(data, &reading.mapping);
        let timezone = reading
            .timezone
            .clone()
            .or_else(|| (!is_waveform(data)).then(find_in_header)?);
        let draws = is_waveform(data) || !self.options.images.is_empty();
        let options = TrainOptions {
            model: self.model.unwrap_or(if draws {
                ModelKind::Cnn
            } else {
                ModelKind::Wattnet
            }),
            seed: global.seed,
            timezone: timezone
                .as_ref()
                .and_then(|zone| zone.iana_name())
                .map(str::to_owned),
            continue_from: earlier,
            ..self.options.clone()
        };
        options.validate().map(|()| options)
    }

    /// How to read the tables to train on.
    pub fn read_options(&self, options: &TrainOptions, global: &Global) -> Result<ReadOptions> {
        let mut reading = self.reading.options(global)?;
        if let Some(earlier) = &options.continue_from {
            check_period(earlier.card(), reading.period)?;
            reading.period = Some(earlier.card().period);
            reading.default_timezone = get_model_timezone(earlier.card());
        }
        Ok(reading)
    }

    /// The homes in `data`, and the readers' notes.
    pub fn read(
        &self,
        data: &[PathBuf],
        options: &TrainOptions,
        global: &Global,
    ) -> Result<(Vec<Table>, Vec<String>)> {
        let reading = self.read_options(options, global)?;
        match (is_waveform(data), &self.labels) {
            (true, Some(labels)) => {
                let labels = read(std::slice::from_ref(labels), &reading)?;
                let frame_width = options.waveform_width();
                let waveforms = WaveformOptions {
                    frame_width,
                    period: reading.period,
                    ..self.waveforms.options(global)?
                };
                let recording = read_labelled(data, &waveforms, &labels.table)?;
                Ok((
                    vec![recording.table],
                    [labels.warnings, recording.warnings].concat(),
                ))
            }
            (true, None) => Err(Error::input(
                "a recording of voltage and current does not say what the appliances drew",
                "give their power as a table, with --labels",
            )),
            (false, Some(labels)) => read_homes(
                &[data, std::slice::from_ref(labels)].concat(),
                &reading,
                false,
            ),
            (false, None) => read_homes(data, &reading, self.separate_homes),
        }
    }
}
