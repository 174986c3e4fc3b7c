//! The interface between models and devices. The GPU implementation is a separate crate.

use std::sync::Arc;

use crate::graph::{Network, Precision};

/// A failure of the device behind a [`Backend`], such as running out of memory.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct BackendError(Arc<dyn std::error::Error + Send + Sync>);

impl BackendError {
    /// Wraps a back end's error type.
    pub fn new(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(Arc::new(error))
    }
}

/// A device that trains and runs networks.
pub trait Backend: Send + Sync {
    /// Prepares `network` for training.
    fn create_gradient_computer(
        &self,
        network: &Network,
        precision: Precision,
    ) -> Box<dyn GradientComputer>;

    /// Prepares `network` for inference on a new stream.
    fn create_session(
        &self,
        network: &Network,
        parameters: &[f32],
        precision: Precision,
    ) -> Box<dyn InferenceSession>;
}

/// Rows that pass through the network together: a time window, or a group of images.
pub trait Example {
    /// Returns the concatenated input rows.
    fn input(&self) -> &[f32];

    /// Returns the first row that contributes to the loss. Earlier rows are warm-up.
    fn first_loss_row(&self) -> usize;

    /// Returns the loss of `output`, which starts at [`first_loss_row`](Self::first_loss_row), and
    /// writes d(loss)/d(output) to the zero-initialised `output_gradient`.
    fn compute_loss(&self, output: &mut [f32], output_gradient: &mut [f32]) -> f64;
}

impl<E: Example + ?Sized> Example for Box<E> {
    fn input(&self) -> &[f32] {
        (**self).input()
    }

    fn first_loss_row(&self) -> usize {
        (**self).first_loss_row()
    }

    fn compute_loss(&self, output: &mut [f32], output_gradient: &mut [f32]) -> f64 {
        (**self).compute_loss(output, output_gradient)
    }
}

/// The examples of one training step, for one or more ensemble members. Members share a network and
/// have independent parameters.
pub struct Batch<'a> {
    /// One seed per member, which determines the member's examples and dropout.
    pub seeds: &'a [u64],
    /// Whether batch norms use the running statistics instead of each example's.
    pub frozen_norms: bool,
    /// The number of examples per member.
    pub example_count: usize,
    /// Creates an example from a member's seed and the example's index.
    pub create_example: &'a (dyn Fn(u64, usize) -> Box<dyn Example + Send + 'a> + Sync),
}

/// Computes the gradients of one network on a device.
pub trait GradientComputer: Send {
    /// Returns the loss summed over all members and examples, and the members' gradients.
    /// `parameters` and the result concatenate the members. Each member's gradient is as in
    /// [`Trainer::compute_gradient`](crate::Trainer::compute_gradient).
    fn compute_gradients(
        &mut self,
        parameters: &[f32],
        batch: &Batch,
    ) -> Result<(f64, &mut [f32]), BackendError>;
}

/// Stateful inference on one stream of rows.
pub trait InferenceSession: Send + Sync {
    /// Runs the concatenated rows of `input`, and appends the results to `output`, as in
    /// [`CompiledNetwork::run`](crate::CompiledNetwork::run).
    fn run(&mut self, input: &[f32], output: &mut Vec<f32>) -> Result<(), BackendError>;

    /// Clears the history, so that the next row starts a new stream.
    fn reset(&mut self);

    /// Returns the most efficient number of rows per call of [`run`](Self::run).
    fn block_row_count(&self) -> usize;

    /// Returns a session with a copy of the history and shared weights.
    fn clone_session(&self) -> Box<dyn InferenceSession>;
}

impl Clone for Box<dyn InferenceSession> {
    fn clone(&self) -> Self {
        self.clone_session()
    }
}

/// Derives the dropout seed of `layer` from an example's `seed`. Every back end drops the same
/// outputs.
pub fn derive_dropout_seed(seed: u64, network: &Network, layer: usize) -> u32 {
    // Counting from the end keeps the seed unchanged when the first layer is folded.
    fastrand::Rng::with_seed(seed ^ ((network.layers().len() - layer) as u64) << 48).u32(..)
}
