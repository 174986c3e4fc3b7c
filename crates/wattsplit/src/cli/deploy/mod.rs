//! `export`.

use std::path::PathBuf;

use clap::Subcommand;
use wattsplit_formats::write_atomically;
use wattsplit_models::Model;
use wattsplit_onnx::{Form, export};
use wattsplit_signal::Result;

use super::Global;

#[derive(Subcommand)]
pub enum Command {
    /// Write a model as an ONNX graph, from raw readings to watts
    Export {
        /// What `train` wrote: a wattnet, wavenilm or cnn
        model: PathBuf,
        /// The .onnx file to write; - is standard output
        #[arg(long, short)]
        out: PathBuf,
        /// Take one row a call, with `state` in and `next_state` out, instead of any number of rows
        #[arg(long)]
        step: bool,
    },
}

impl Command {
    pub fn run(self, global: &Global) -> Result<()> {
        let Self::Export { model, out, step } = self;
        global.check_outputs(&[&out], [&model])?;
        let form = if step { Form::Step } else { Form::Batch };
        let bytes =
            export(&Model::load(&model)?, form).map_err(|error| error.at(model.display()))?;
        write_atomically(&out, |file| file.write_all(&bytes))
    }
}
