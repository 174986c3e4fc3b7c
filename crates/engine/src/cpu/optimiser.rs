//! AdamW, with Muon for selected weight matrices.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::gemm::OperandFormat;
use super::muon::{Muon, UpdateFactors};
use super::simd::SimdLevel;
use crate::graph::{Network, OptimiserSettings, Precision, Tensor, TensorKind, split_by_tensor};
use crate::slice::{PARALLEL_CHUNK_LEN, dot, flush_subnormal};

/// The weight of each batch in a batch norm's running statistics.
const NORM_MOMENTUM: f32 = 0.1;

/// Updates parameters from their gradient.
pub struct Optimiser {
    settings: OptimiserSettings,
    tensors: Vec<Tensor>,
    muons: Vec<Option<Muon>>,
    /// The first and second moments of the gradient. A checkpoint needs these and `step_count`.
    pub moments: [Vec<f32>; 2],
    /// The number of updates applied.
    pub step_count: u64,
    /// The precision of Muon's matrix multiplications.
    pub precision: Precision,
}

impl Optimiser {
    /// Creates an optimiser for the parameters of `network`.
    pub fn new(network: &Network, settings: OptimiserSettings) -> Self {
        let create_muon = |tensor: &Tensor| {
            (tensor.kind == TensorKind::Weight && settings.muon_layers.contains(&tensor.layer))
                .then(Muon::default)
        };
        let tensors = network.tensors().to_vec();
        let zeros = vec![0.0; network.storage_len()];
        Self {
            muons: tensors.iter().map(create_muon).collect(),
            tensors,
            settings,
            moments: [zeros.clone(), zeros],
            step_count: 0,
            precision: Precision::F32,
        }
    }

    /// Applies one update, or none if `gradient` is not finite. Unless `frozen_norms` is set, also
    /// updates the batch norms' running statistics.
    pub fn step(
        &mut self,
        parameters: &mut [f32],
        gradient: &[f32],
        learning_rate: f32,
        frozen_norms: bool,
    ) {
        let learned = self
            .tensors
            .iter()
            .filter(|tensor| tensor.kind.is_learned());
        let chunks: Vec<&[f32]> = learned
            .flat_map(|tensor| gradient[tensor.range()].chunks(PARALLEL_CHUNK_LEN))
            .collect();
        let squares: Vec<f32> = chunks.par_iter().map(|chunk| dot(chunk, chunk)).collect();
        let norm = squares.iter().sum::<f32>().sqrt();
        if !norm.is_finite() {
            return;
        }
        self.step_count += 1;
        let simd_level = SimdLevel::detect();
        let format = OperandFormat::from_precision(self.precision, simd_level);
        let settings = &self.settings;
        let step_count = self.step_count as f32;
        let last_layer = self.tensors.last().map_or(0, |tensor| tensor.layer);
        let clip_factor = (settings.max_gradient_norm / norm).min(1.0);
        let [means, squares] = self
            .moments
            .each_mut()
            .map(|moment| split_by_tensor(&self.tensors, moment));
        let tensor_states = (
            &self.tensors,
            &mut self.muons,
            split_by_tensor(&self.tensors, parameters),
            means,
            squares,
        );
        tensor_states.into_par_iter().for_each(|state| {
            let (tensor, muon, values, means, squares) = state;
            let gradient = &gradient[tensor.range()];
            let decay_factor = if tensor.kind == TensorKind::Weight {
                1.0 - learning_rate * settings.weight_decay
            } else {
                1.0
            };
            if let Some(muon) = muon {
                let factors = UpdateFactors {
                    clip_factor,
                    learning_rate,
                    decay_factor,
                };
                dispatch!(simd_level.level, _ => {
                    muon.step(tensor, format, values, means, gradient, factors)
                });
            } else if tensor.kind.is_learned() {
                let [mean_correction, square_correction] =
                    settings.betas.map(|beta| 1.0 - beta.powf(step_count));
                let learning_rate = if tensor.layer == last_layer {
                    learning_rate * settings.last_layer_lr_multiplier
                } else {
                    learning_rate
                };
                let adam = Adam {
                    betas: settings.betas,
                    clip_factor,
                    decay_factor,
                    learning_rate: learning_rate / mean_correction,
                    square_correction,
                };
                let chunks = (
                    values.par_chunks_mut(PARALLEL_CHUNK_LEN),
                    means.par_chunks_mut(PARALLEL_CHUNK_LEN),
                    squares.par_chunks_mut(PARALLEL_CHUNK_LEN),
                    gradient.par_chunks(PARALLEL_CHUNK_LEN),
                );
                chunks.into_par_iter().for_each(|chunk| {
                    let (values, means, squares, gradient) = chunk;
                    dispatch!(simd_level.level, _ => {
                        adam.step(values, means, squares, gradient)
                    });
                });
            } else if !frozen_norms {
                let momentum = NORM_MOMENTUM.max(1.0 / step_count);
                values
                    .iter_mut()
                    .zip(gradient)
                    .for_each(|(running, batch)| *running += momentum * (batch - *running));
            }
        });
    }
}

struct Adam {
    betas: [f32; 2],
    clip_factor: f32,
    decay_factor: f32,
    learning_rate: f32,
    square_correction: f32,
}

impl Adam {
    #[inline(always)]
    fn step(&self, values: &mut [f32], means: &mut [f32], squares: &mut [f32], gradient: &[f32]) {
        let inverse_correction = 1.0 / self.square_correction;
        for (((value, mean), square), derivative) in
            values.iter_mut().zip(means).zip(squares).zip(gradient)
        {
            let derivative = derivative * self.clip_factor;
            *mean = flush_subnormal(derivative + self.betas[0] * (*mean - derivative));
            *square = flush_subnormal(
                derivative * derivative + self.betas[1] * (*square - derivative * derivative),
            );
            *value = *value * self.decay_factor
                - self.learning_rate * *mean / ((*square * inverse_correction).sqrt() + 1e-8);
        }
    }
}
