//! Helpers for calling the engine.

use wattsplit_engine::{CompiledNetwork, Precision, SimdLevel, Trainer};

use crate::samples::SquaredErrorExample;

/// Returns every combination of a precision and a SIMD level that this CPU supports.
pub fn list_inference_configs() -> impl Iterator<Item = (Precision, SimdLevel)> {
    let precisions = |simd_level| {
        [Precision::F32, Precision::Bf16, Precision::Int8].map(|precision| (precision, simd_level))
    };
    SimdLevel::list_available().into_iter().flat_map(precisions)
}

/// Returns the combinations that support training.
pub fn list_training_configs() -> impl Iterator<Item = (Precision, SimdLevel)> {
    list_inference_configs().filter(|(precision, _)| *precision != Precision::Int8)
}

/// Runs `input` as a new stream, and returns the output.
pub fn run_new_stream(compiled: &CompiledNetwork, input: &[f32]) -> Vec<f32> {
    let mut output = Vec::new();
    compiled.run(&mut compiled.create_state(), input, &mut output);
    output
}

pub fn compute_gradient(
    trainer: &mut Trainer,
    parameters: &[f32],
    seed: u64,
    batch: &[SquaredErrorExample],
) -> (f64, Vec<f32>) {
    let (loss, gradient) =
        trainer.compute_gradient(parameters, seed, batch.len(), |index| &batch[index]);
    (loss, gradient.to_vec())
}

pub fn to_bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}
