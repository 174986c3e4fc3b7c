//! Tests of the engine against PyTorch, against a naive reference, and of the streaming guarantees.

mod allocation;
mod descriptions;
mod gradients;
mod pytorch;
mod reference;
mod samples;
mod streaming;
mod support;
