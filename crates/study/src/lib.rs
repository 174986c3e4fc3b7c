//! Cross-validation, sweeps and the papers' protocols.
//!
//! An [`Experiment`] names the data, the models and the holdout. [`Study::read`] loads the data and
//! builds the folds. [`Study::run`] executes the runs that are missing from an output directory and
//! writes the [`Results`] there.

mod budget;
mod cost;
mod csv;
mod data_sets;
mod dataset_summary;
mod duration;
mod experiment;
mod folds;
mod frames;
mod hash;
mod home;
mod job;
mod latency;
mod outputs;
mod preprocess;
mod protocols;
mod published;
mod record;
mod report;
mod results;
mod runner;
mod sampling;
mod shard;
mod statistics;
mod store;
mod study;
mod summary;
mod sweep;
mod variant;

pub use experiment::{DataKind, Experiment, Holdout, HomeSource, View};
pub use home::ReaderOptions;
pub use protocols::PROTOCOLS;
pub use published::{Published, PublishedFigure};
pub use results::Results;
pub use shard::{ParseShardError, Shard};
pub use study::{RunOptions, Study};
