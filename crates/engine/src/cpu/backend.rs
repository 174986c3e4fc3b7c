//! The CPU implementation of the back end traits.

use std::sync::Arc;

use super::compiled::CompiledNetwork;
use super::simd::SimdLevel;
use super::stream::StreamState;
use super::trainer::Trainer;
use crate::backend::{Backend, BackendError, Batch, GradientComputer, InferenceSession};
use crate::graph::{Network, Precision};

impl Backend for SimdLevel {
    fn create_gradient_computer(
        &self,
        network: &Network,
        precision: Precision,
    ) -> Box<dyn GradientComputer> {
        Box::new(CpuGradientComputer {
            trainer: Trainer::new(network, precision, *self),
            member_gradients: Vec::new(),
        })
    }

    fn create_session(
        &self,
        network: &Network,
        parameters: &[f32],
        precision: Precision,
    ) -> Box<dyn InferenceSession> {
        let compiled = CompiledNetwork::new(network, parameters, precision, *self);
        Box::new(CpuSession {
            state: compiled.create_state(),
            compiled: Arc::new(compiled),
        })
    }
}

struct CpuGradientComputer {
    trainer: Trainer,
    member_gradients: Vec<f32>,
}

impl GradientComputer for CpuGradientComputer {
    fn compute_gradients(
        &mut self,
        parameters: &[f32],
        batch: &Batch,
    ) -> Result<(f64, &mut [f32]), BackendError> {
        let Batch {
            seeds,
            example_count,
            create_example,
            ..
        } = *batch;
        self.trainer.frozen_norms = batch.frozen_norms;
        if let [seed] = *seeds {
            return Ok(self
                .trainer
                .compute_gradient(parameters, seed, example_count, |index| {
                    create_example(seed, index)
                }));
        }
        self.member_gradients.clear();
        let mut loss = 0.0;
        for (&seed, member_parameters) in seeds
            .iter()
            .zip(parameters.chunks(parameters.len() / seeds.len()))
        {
            let (member_loss, gradient) =
                self.trainer
                    .compute_gradient(member_parameters, seed, example_count, |index| {
                        create_example(seed, index)
                    });
            self.member_gradients.extend_from_slice(gradient);
            loss += member_loss;
        }
        Ok((loss, &mut self.member_gradients))
    }
}

#[derive(Clone)]
struct CpuSession {
    compiled: Arc<CompiledNetwork>,
    state: StreamState,
}

impl InferenceSession for CpuSession {
    fn run(&mut self, input: &[f32], output: &mut Vec<f32>) -> Result<(), BackendError> {
        self.compiled.run(&mut self.state, input, output);
        Ok(())
    }

    fn reset(&mut self) {
        self.state.reset();
    }

    fn block_row_count(&self) -> usize {
        self.compiled.block_row_count()
    }

    fn clone_session(&self) -> Box<dyn InferenceSession> {
        Box::new(self.clone())
    }
}
