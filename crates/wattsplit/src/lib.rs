//! Energy disaggregation: what each appliance draws, from one mains meter.
//!
//! [`read`] turns files into a [`Table`], [`train`] turns tables into a [`Model`], and the model
//! [splits](Model::split) a table or [streams](Model::stream) a row at a time. [`score`] compares an
//! estimate with the appliances' own meters.
//!
//! ```
//! use wattsplit::simulator::{Household, simulate};
//! use wattsplit::{Model, SplitOptions, TrainOptions};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # std::env::set_current_dir(&folder).unwrap();
//! wattsplit::write("home.csv", &simulate(&Household { days: 3.0, ..Default::default() })?)?;
//!
//! let home = wattsplit::read("home.csv")?;
//! let (seen, unseen) = (home.rows(0..2_880), home.rows(2_880..home.len()));
//!
//! // A few steps keep the example quick. The default options give a good model.
//! let trained = wattsplit::train(&[seen], &TrainOptions { steps: Some(5), ..Default::default() })?;
//! println!("{}", trained.summary());
//! trained.model.save("home.safetensors")?;
//!
//! let model = Model::load("home.safetensors")?;
//! let estimate = model.split(&unseen, &SplitOptions::default())?;
//! println!("{}", wattsplit::score(&estimate, &unseen)?);
//!
//! // A stream takes one reading for each of the model's inputs, with NaN for what is unmeasured.
//! let mut stream = model.stream(&SplitOptions::default())?;
//! let first: Vec<f32> = model.card().inputs.iter().map(|name| unseen.column(name).unwrap()[0]).collect();
//! let mut fridge = None;
//! stream.push(unseen.times()[0], &first, |_time, watts| fridge = Some(watts[0]));
//! assert_eq!(fridge, Some(estimate.column(&"fridge".into()).unwrap()[0]));
//! # Ok::<(), wattsplit::Error>(())
//! ```
//!
//! The modules hold the rest: [`formats::read`] takes several files and options and returns its
//! notes, [`models::train`] reports progress and can be stopped, and [`Model::splitter`] takes a table
//! too large for memory in chunks. [`StreamSession`] takes a live meter's raw readings, at any spacing.
//! Work runs on the current `rayon` thread pool.

// `println!` and `eprintln!` panic when their stream cannot be written.
#![deny(clippy::print_stdout, clippy::print_stderr)]

use std::ops::ControlFlow;
use std::path::Path;

pub mod cli;
pub mod fleet;

pub use api::StreamSession;
pub use formats::{ReadOptions, write};
pub use models::{
    Card, Device, Model, ModelKind, Precision, SplitOptions, Stream, TrainOptions, Trained,
};
pub use signal::{
    Column, Error, ErrorKind, Name, Period, Quantity, Result, SECOND, Score, Table, Time, score,
};
pub use wattsplit_api as api;
pub use wattsplit_files as files;
pub use wattsplit_formats as formats;
pub use wattsplit_imaging as imaging;
pub use wattsplit_live as live;
pub use wattsplit_onnx as onnx;
pub use wattsplit_report as report;
pub use wattsplit_signal as signal;
pub use wattsplit_simulator as simulator;
pub use wattsplit_study as study;
pub use wattsplit_waveforms as waveforms;

/// Disaggregation models: training, the model file and inference.
pub mod models {
    pub use wattsplit_models::*;
    pub use wattsplit_train::*;
}

/// Reads a file, folder or archive of meter data, at its rows' usual spacing.
pub fn read(path: impl AsRef<Path>) -> Result<Table> {
    formats::read(&[path.as_ref().to_owned()], &ReadOptions::default()).map(|reading| reading.table)
}

/// Learns the appliances of one or more homes, each a table with the mains and their own meters.
pub fn train(homes: &[Table], options: &TrainOptions) -> Result<Trained> {
    models::train(homes, options, &mut |_| ControlFlow::Continue(()))
}
