//! `split`.

use std::path::{Path, PathBuf};

use clap::Args;
use wattsplit_api::get_split_read_options;
use wattsplit_formats::{Mapping, TableWriter, list_measurement_files, read_chunks};
use wattsplit_models::{Device, SplitOptions};
use wattsplit_signal::{Error, Result, Role, Table};
use wattsplit_waveforms::{is_waveform, list_input_files};

use super::fleet::FleetArgs;
use super::pipeline::{Sink, pipeline};
use super::waveform_options;
use crate::cli::Global;
use crate::cli::data::DataArgs;
use crate::cli::signals::WaveformArgs;
use crate::fleet::{Estimator, Models};

/// The chunks that are read while the last are estimated.
const READ_AHEAD: usize = 8;

#[derive(Args)]
pub struct Split {
    /// What `train` wrote, or a folder with a METER_ID.safetensors for each meter of a fleet
    model: PathBuf,
    /// Files, folders, archives or waveforms with the mains; - is standard input
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The estimate to write: .csv, .csv.gz, .parquet or .jsonl; - is standard output
    #[arg(long, short, default_value = "-")]
    out: PathBuf,
    /// Where to run the model. gpu needs a build with the gpu feature
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    device: Device,
    #[command(flatten)]
    options: SplitOptions,
    #[command(flatten)]
    reading: DataArgs,
    #[command(flatten)]
    waveforms: WaveformArgs,
    #[command(flatten)]
    fleet: FleetArgs,
}

impl Split {
    pub fn run(self, global: &Global) -> Result<()> {
        let reading = self.reading.options(global)?;
        self.check_outputs(&reading.mapping, global)?;
        let options = self.fleet.options(
            SplitOptions {
                device: self.device,
                ..self.options
            },
            &reading,
        );
        let model = match Models::load(&self.model)? {
            Models::One(model) if !self.fleet.is_fleet(&self.data, &reading) => model,
            models => {
                return self.fleet.split(
                    (models, options),
                    (&self.data, &reading),
                    &self.out,
                    global,
                );
            }
        };
        let card = model.card();
        let reading = get_split_read_options(card, reading)?;
        let (mut splitter, mut writer) = (
            Estimator::new(&model, &options)?,
            TableWriter::create(&self.out)?,
        );
        let place = self.data[0].display();
        let read = |sink: Sink| match is_waveform(&self.data) {
            true => {
                let options = waveform_options(card, &self.waveforms, global)?;
                wattsplit_waveforms::read_chunks(&self.data, &options, sink)
            }
            false => read_chunks(&self.data, &reading, sink),
        };
        let estimate = |write: Sink| {
            let push =
                |chunk: Table| write(splitter.push(&chunk).map_err(|error| error.at(&place))?);
            let notes = pipeline(READ_AHEAD, read, push)?;
            notes.iter().for_each(|note| global.note(note));
            write(splitter.finish().map_err(|error| error.at(&place))?)?;
            splitter.notes().iter().for_each(|note| global.note(note));
            Ok(())
        };
        let is_among_inputs =
            is_inside_directory(&self.out, &self.data) && options.totals.is_none();
        pipeline(1, estimate, |chunk| {
            if is_among_inputs && chunk.names().all(|name| name.role() == Role::Appliance) {
                let cause = "an estimate without `other` would be read as measurements in an input directory";
                return Err(
                    Error::input(cause, "write it to another directory").at(self.out.display())
                );
            }
            writer.write(&chunk)
        })?;
        writer.finish()
    }

    /// An earlier estimate in an input directory is not read, so a repeated run may replace it.
    fn check_outputs(&self, mapping: &Mapping, global: &Global) -> Result<()> {
        let outputs: Vec<&PathBuf> = self.fleet.failures.iter().chain([&self.out]).collect();
        let data_files =
            self.data
                .iter()
                .flat_map(|path| match is_waveform(std::slice::from_ref(path)) {
                    true => list_input_files(path),
                    false => list_measurement_files(path, mapping),
                });
        global
            .check_outputs_against_files(&outputs, data_files.chain(list_model_files(&self.model)))
    }
}

/// Returns the model files in the directory `path`, or else `path` itself. It reads no model.
fn list_model_files(path: &Path) -> Vec<PathBuf> {
    match path.is_dir().then(|| Models::load(path)) {
        Some(Ok(Models::Files(files))) => files.into_values().collect(),
        _ => vec![path.to_owned()],
    }
}

/// Whether the file `path`, which need not exist, is below one of `directories`.
fn is_inside_directory(path: &Path, directories: &[PathBuf]) -> bool {
    let parent = std::path::absolute(path)
        .ok()
        .and_then(|path| path.parent()?.canonicalize().ok());
    let is_ancestor = |directory: PathBuf| {
        parent
            .as_ref()
            .is_some_and(|parent| parent.starts_with(directory))
    };
    path != Path::new("-")
        && directories
            .iter()
            .filter_map(|directory| directory.canonicalize().ok())
            .any(is_ancestor)
}
