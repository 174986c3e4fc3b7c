//! Tests of outputs, gradients and optimiser steps against fixtures from `pytorch/make.py`.

use std::collections::HashMap;

use serde::Deserialize;
use wattsplit_engine::{
    CompiledNetwork, Network, Optimiser, OptimiserSettings, Precision, Trainer,
};

use crate::samples::{SquaredErrorExample, compute_relative_error};
use crate::support::{compute_gradient, list_inference_configs, run_new_stream};

type Tensors = HashMap<String, Vec<f32>>;

fn load_fixture<T: for<'a> Deserialize<'a>>(name: &str) -> T {
    let path = format!("{}/tests/pytorch/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn flatten_tensors(network: &Network, tensors: &Tensors) -> Vec<f32> {
    let mut flat = vec![0.0; network.storage_len()];
    network
        .tensors()
        .iter()
        .for_each(|tensor| tensor.write_values(&mut flat, tensors[&tensor.name()].clone()));
    flat
}

#[derive(Deserialize)]
struct PassFixture {
    network: Network,
    parameters: Tensors,
    input: Vec<f32>,
    #[serde(rename = "scored_from")]
    first_loss_row: usize,
    target: Vec<f32>,
    output: Vec<f32>,
    loss: f64,
    gradient: Tensors,
}

fn check_pass(name: &str) {
    let pass: PassFixture = load_fixture(name);
    let network = &pass.network;
    let parameters = flatten_tensors(&pass.network, &pass.parameters);
    let batch = [SquaredErrorExample {
        input: pass.input,
        first_loss_row: pass.first_loss_row,
        target: pass.target,
    }];
    for (precision, simd_level) in list_inference_configs() {
        let is_exact = precision == Precision::F32;
        let context = format!("{} {precision}", simd_level.name());
        let tolerance = if is_exact { 2e-5 } else { 0.02 };
        let output = run_new_stream(
            &CompiledNetwork::new(network, &parameters, precision, simd_level),
            &batch[0].input,
        );
        let error = compute_relative_error(&output, &pass.output);
        assert!(
            error < tolerance && (is_exact || error > 2e-5),
            "{context}: the output has relative error {error}"
        );
        if precision == Precision::Int8 {
            continue;
        }
        let (loss, actual) = compute_gradient(
            &mut Trainer::new(network, precision, simd_level),
            &parameters,
            0,
            &batch,
        );
        assert!(
            (loss / pass.loss - 1.0).abs() < f64::from(tolerance),
            "{context}: the loss is {loss}"
        );
        for tensor in network.tensors() {
            // Rounding can flip a ReLU or an argmax, which affects the gradient more than the
            // output.
            let error = compute_relative_error(
                &tensor.read_values(&actual),
                &pass.gradient[&tensor.name()],
            );
            assert!(
                error < 5.0 * tolerance,
                "{context}: {} has relative error {error}",
                tensor.name()
            );
        }
    }
}

#[test]
fn gated_dilated_convolutions_equal_pytorch() {
    check_pass("dilated");
}

#[test]
fn a_residual_network_with_a_recurrence_equals_pytorch() {
    check_pass("residual");
}

#[test]
fn an_image_network_equals_pytorch() {
    check_pass("images");
}

#[derive(Deserialize)]
struct OptimiserFixture {
    network: Network,
    parameters: Tensors,
    rates: Vec<f32>,
    gradients: Vec<Tensors>,
    results: HashMap<String, Tensors>,
}

fn check_steps(name: &str, settings: OptimiserSettings, tolerance: f32) {
    let OptimiserFixture {
        network,
        parameters,
        rates,
        gradients,
        results,
    } = load_fixture("optimisers");
    let start = flatten_tensors(&network, &parameters);
    let expected = flatten_tensors(&network, &results[name]);
    let mut optimiser = Optimiser::new(&network, settings);
    let mut actual = start.clone();
    for (gradient, learning_rate) in gradients.iter().zip(rates) {
        optimiser.step(
            &mut actual,
            &flatten_tensors(&network, gradient),
            learning_rate,
            false,
        );
        optimiser.step(
            &mut actual,
            &vec![f32::NAN; start.len()],
            learning_rate,
            false,
        );
    }
    let [actual, expected] = [actual, expected].map(|end| {
        end.iter()
            .zip(&start)
            .map(|(end, start)| end - start)
            .collect::<Vec<_>>()
    });
    for tensor in network.tensors() {
        let error =
            compute_relative_error(&tensor.read_values(&actual), &tensor.read_values(&expected));
        assert!(
            error < tolerance,
            "the change of {} has relative error {error}",
            tensor.name()
        );
    }
}

fn build_adamw_settings(muon_layers: Vec<usize>) -> OptimiserSettings {
    OptimiserSettings {
        betas: [0.8, 0.95],
        weight_decay: 0.1,
        max_gradient_norm: 15.0,
        muon_layers,
        last_layer_lr_multiplier: 1.0,
    }
}

#[test]
fn adam_equals_pytorch() {
    check_steps("adam", OptimiserSettings::default(), 1e-4);
    check_steps("adamw", build_adamw_settings(Vec::new()), 1e-4);
}

/// PyTorch orthogonalises in bfloat16, which limits the agreement.
#[test]
fn muon_equals_pytorch() {
    check_steps("muon", build_adamw_settings(vec![0, 1]), 0.05);
}
