//! Training, running and saving tiny models of synthetic homes.

mod files;
mod holdout;
mod inference;
mod learning;
mod plugs;
mod ranges;
mod support;
mod training;
