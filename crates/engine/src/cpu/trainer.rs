//! Computes the gradient of a batch on the thread pool.

use rayon::prelude::*;

use super::compiled::CompiledNetwork;
use super::pass::{Pass, is_needed_for_backward};
use super::simd::{AlignedBuffer, SimdLevel};
use crate::backend::Example;
use crate::graph::{Network, Precision, fold};
use crate::slice::PARALLEL_CHUNK_LEN;

struct Worker {
    pass: Pass,
    gradient: AlignedBuffer,
    output: Vec<f32>,
    output_gradient: Vec<f32>,
}

/// Computes gradients on the CPU. Examples are assigned to threads statically, so results are
/// bit-identical for the same thread count.
pub struct Trainer {
    original: Network,
    compiled: CompiledNetwork,
    workers: Vec<Worker>,
    unfolded_gradient: Vec<f32>,
    /// Whether batch norms use the running statistics, as in inference, instead of each example's.
    pub frozen_norms: bool,
}

impl Trainer {
    /// Creates a trainer for `network`.
    ///
    /// # Panics
    /// If `precision` is int8, which has no gradients.
    pub fn new(network: &Network, precision: Precision, simd_level: SimdLevel) -> Self {
        assert_ne!(
            precision,
            Precision::Int8,
            "training precision must be f32 or bf16, got {precision}"
        );
        let compiled = CompiledNetwork::compile_without_weights(
            network,
            precision,
            simd_level,
            is_needed_for_backward,
        );
        let unfolded_gradient = vec![
            0.0;
            if compiled.is_folded(network) {
                network.storage_len()
            } else {
                0
            }
        ];
        Self {
            original: network.clone(),
            compiled,
            workers: Vec::new(),
            unfolded_gradient,
            frozen_norms: false,
        }
    }

    /// Returns the summed loss of `example_count` examples, and the gradient of that sum.
    ///
    /// Unless `frozen_norms` is set, the gradient's slots for a batch norm's mean and variance hold
    /// those statistics averaged over the examples.
    pub fn compute_gradient<E: Example>(
        &mut self,
        parameters: &[f32],
        seed: u64,
        example_count: usize,
        create_example: impl Fn(usize) -> E + Sync,
    ) -> (f64, &mut [f32]) {
        self.compiled.load_weights(&self.original, parameters, true);
        let compiled = &self.compiled;
        let thread_count = rayon::current_num_threads().clamp(1, example_count.max(1));
        self.workers.resize_with(thread_count, || Worker {
            pass: Pass::new(compiled),
            gradient: AlignedBuffer::zeros(compiled.network.storage_len()),
            output: Vec::new(),
            output_gradient: Vec::new(),
        });
        let run_worker = |(
            thread_index,
            Worker {
                pass,
                gradient,
                output,
                output_gradient,
            },
        ): (usize, &mut Worker)| {
            gradient.fill(0.0);
            let losses = (thread_index..example_count)
                .step_by(thread_count)
                .map(|index| {
                    let example = create_example(index);
                    let seed = seed.wrapping_add(index as u64);
                    pass.forward(
                        compiled,
                        example.input(),
                        example.first_loss_row(),
                        seed,
                        self.frozen_norms,
                        output,
                    );
                    output_gradient.clear();
                    output_gradient.resize(output.len(), 0.0);
                    let loss = example.compute_loss(output, output_gradient);
                    pass.backward(compiled, output_gradient, gradient);
                    loss
                });
            losses.sum()
        };
        let losses: Vec<f64> = self
            .workers
            .par_iter_mut()
            .enumerate()
            .map(run_worker)
            .collect();
        let (first, others) = self
            .workers
            .split_first_mut()
            .expect("there is at least one thread");
        sum_gradients(&mut first.gradient, others);
        compiled
            .network
            .average_statistics(&mut first.gradient, example_count);
        if self.unfolded_gradient.is_empty() {
            return (losses.iter().sum(), &mut first.gradient);
        }
        fold::unfold_gradient(
            &self.original,
            &compiled.network,
            parameters,
            &first.gradient,
            &mut self.unfolded_gradient,
        );
        (losses.iter().sum(), &mut self.unfolded_gradient)
    }
}

fn sum_gradients(sum: &mut [f32], others: &[Worker]) {
    sum.par_chunks_mut(PARALLEL_CHUNK_LEN)
        .enumerate()
        .for_each(|(chunk, sum)| {
            for other in others {
                sum.iter_mut()
                    .zip(&other.gradient[chunk * PARALLEL_CHUNK_LEN..])
                    .for_each(|(sum, term)| *sum += term);
            }
        });
}
