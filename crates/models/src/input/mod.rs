//! Validation of a model's input rows against its training data.

mod check;
mod gate;
mod profile;

pub(crate) use gate::InputGate;
