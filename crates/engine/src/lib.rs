//! A small neural network engine, independent of the application domain.
//!
//! A [`Network`] is a validated list of [`Layer`]s whose parameters are one flat slice. A
//! [`Backend`] trains and runs networks. On the CPU, a [`Trainer`] computes gradients, an
//! [`Optimiser`] updates the parameters, and a [`CompiledNetwork`] runs inference on a stream of
//! rows. Every sum has a fixed order, so the output is bit-identical for any chunking of a stream.
//!
//! Rows are time steps. Delayed reads before the start of a stream return the first row.

mod backend;
mod cpu;
mod graph;
mod slice;

pub use backend::{
    Backend, BackendError, Batch, Example, GradientComputer, InferenceSession, derive_dropout_seed,
};
pub use cpu::{CompiledNetwork, Optimiser, SimdLevel, StreamState, Trainer, math};
pub use graph::{
    DelayedInput, Layer, Network, NetworkError, NodeId, OptimiserSettings, ParsePrecisionError,
    Precision, Shape, Tensor, TensorKind, fold,
};
pub use slice::{PARALLEL_CHUNK_LEN, copy_in_parallel};
