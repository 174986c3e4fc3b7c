//! Tests of gradients against finite differences, and of determinism.

use wattsplit_engine::{
    DelayedInput, Layer, Network, Precision, Shape, SimdLevel, TensorKind, Trainer,
};

use crate::reference;
use crate::samples::{
    self, NetworkSample, SquaredErrorExample, compute_relative_error, sample_uniform,
};
use crate::support::{compute_gradient, list_training_configs, to_bits};

fn compute_reference_loss(
    network: &Network,
    tensors: &[Vec<f64>],
    batch: &[SquaredErrorExample],
    frozen_norms: bool,
) -> f64 {
    let loss = |example: &SquaredErrorExample| {
        let output = reference::forward(network, tensors, &example.input, frozen_norms);
        let loss_terms = output[output.len() - example.target.len()..]
            .iter()
            .zip(&example.target);
        loss_terms
            .map(|(output, target)| (output - f64::from(*target)).powi(2) / 2.0)
            .sum::<f64>()
    };
    batch.iter().map(loss).sum()
}

fn dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter()
        .zip(right)
        .map(|(left, right)| f64::from(left * right))
        .sum()
}

fn check_random_network(seed: u64, lengths: &[usize]) {
    assert_matches_finite_differences(seed, samples::sample_network(seed, 0.0), lengths);
}

/// Compares each tensor's gradient, along a random direction, with a central difference of the
/// reference implementation.
fn assert_matches_finite_differences(seed: u64, sample: NetworkSample, lengths: &[usize]) {
    let (network, parameters, mut rng) = sample;
    let batch: Vec<SquaredErrorExample> = lengths
        .iter()
        .map(|row_count| SquaredErrorExample::new_random(&mut rng, &network, *row_count))
        .collect();
    let frozen_norms = seed % 2 == 1;
    let tensors = reference::read_tensors(&network, &parameters);
    let expected_loss = compute_reference_loss(&network, &tensors, &batch, frozen_norms);
    let mut gradients = Vec::new();
    for simd_level in SimdLevel::list_available() {
        let mut trainer = Trainer::new(&network, Precision::F32, simd_level);
        trainer.frozen_norms = frozen_norms;
        let (loss, actual) = compute_gradient(&mut trainer, &parameters, 0, &batch);
        assert!(
            (loss / expected_loss - 1.0).abs() < 1e-4,
            "seed {seed}, {}: loss {loss}",
            simd_level.name()
        );
        gradients.push((simd_level.name(), actual));
    }
    for (index, tensor) in network
        .tensors()
        .iter()
        .enumerate()
        .filter(|(_, tensor)| tensor.kind.is_learned())
    {
        const STEP: f64 = 1e-8;
        let direction = sample_uniform(&mut rng, tensors[index].len());
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut perturbed = tensors.clone();
            perturbed[index]
                .iter_mut()
                .zip(&direction)
                .for_each(|(value, component)| *value += step * f64::from(*component));
            compute_reference_loss(&network, &perturbed, &batch, frozen_norms)
        });
        let expected = (above - below) / (2.0 * STEP);
        for (name, actual) in &gradients {
            let actual = tensor.read_values(actual);
            let derivative = dot(&actual, &direction);
            let tolerance = 1e-3 * dot(&actual, &actual).sqrt() + 1e-4;
            assert!(
                (derivative - expected).abs() < tolerance,
                "seed {seed}, {name}, {}: {derivative} but expected {expected}",
                tensor.name()
            );
        }
    }
}

#[test]
fn gradients_equal_finite_differences() {
    (0..60).for_each(|seed| check_random_network(seed, &[9, 1, 14, 2]));
}

#[test]
fn gradients_equal_finite_differences_over_several_blocks() {
    (100..106)
        .for_each(|seed| check_random_network(seed, if seed % 3 == 2 { &[41] } else { &[540] }));
}

#[test]
fn gradients_equal_finite_differences_over_several_bands() {
    let convolution = |input, kernel| Layer::Conv2d {
        input,
        kernel,
        channel_count: 3,
        relu: true,
    };
    let layers = vec![
        convolution(0, [2, 3]),
        Layer::BatchNorm { input: 1 },
        convolution(2, [4, 2]),
        convolution(3, [3, 1]),
        Layer::MaxPool { input: 4, size: 8 },
    ];
    let network = Network::new(
        Shape {
            side: 27,
            channel_count: 2,
        },
        layers,
    )
    .unwrap();
    for seed in 0..2 {
        assert_matches_finite_differences(
            seed,
            samples::build_sample(network.clone(), seed, fastrand::Rng::with_seed(seed)),
            &[2],
        );
    }
}

#[test]
fn gradients_equal_finite_differences_over_several_tiles() {
    (0..2).for_each(|seed| {
        assert_matches_finite_differences(seed, samples::build_long_kernel_sample(seed), &[1])
    });
}

#[test]
fn bf16_convolution_gradients_align_with_f32() {
    let (network, parameters, mut rng) = samples::build_long_kernel_sample(0);
    let batch = [SquaredErrorExample::new_random(&mut rng, &network, 12)];
    let (_, exact) = compute_gradient(
        &mut Trainer::new(&network, Precision::F32, SimdLevel::detect()),
        &parameters,
        0,
        &batch,
    );
    for simd_level in SimdLevel::list_available() {
        let (_, actual) = compute_gradient(
            &mut Trainer::new(&network, Precision::Bf16, simd_level),
            &parameters,
            0,
            &batch,
        );
        for tensor in network
            .tensors()
            .iter()
            .filter(|tensor| tensor.kind == TensorKind::Weight)
        {
            let actual = tensor.read_values(&actual);
            let exact = tensor.read_values(&exact);
            let cosine =
                dot(&actual, &exact) / (dot(&actual, &actual) * dot(&exact, &exact)).sqrt();
            assert!(
                cosine > 0.99,
                "{}, {}: {cosine}",
                simd_level.name(),
                tensor.name()
            );
        }
    }
}

#[test]
fn padding_gets_no_gradient() {
    for (seed, (precision, simd_level)) in (0..48).zip(
        list_training_configs()
            .collect::<Vec<_>>()
            .into_iter()
            .cycle(),
    ) {
        let (network, parameters, mut rng) = samples::sample_network(seed, 0.2);
        let batch = [7, 20, 3]
            .map(|row_count| SquaredErrorExample::new_random(&mut rng, &network, row_count));
        let (_, mut actual) = compute_gradient(
            &mut Trainer::new(&network, precision, simd_level),
            &parameters,
            1,
            &batch,
        );
        network
            .tensors()
            .iter()
            .for_each(|tensor| tensor.write_values(&mut actual, std::iter::repeat(0.0)));
        assert!(
            actual.iter().all(|value| *value == 0.0),
            "seed {seed}, {} {precision}",
            simd_level.name()
        );
    }
}

/// Builds a gate with `dropout` whose signal (2) and gate (0) come from the biases alone.
fn build_gate_with_dropout(dropout: f32) -> (Network, Vec<f32>) {
    let dense = Layer::Dense {
        sources: vec![DelayedInput::current(0)],
        width: 21,
        relu: false,
    };
    let layers = vec![
        dense.clone(),
        dense,
        Layer::Gate {
            signal: 1,
            gate: 2,
            dropout,
        },
    ];
    let network = Network::new(Shape::vector(1), layers).unwrap();
    let mut parameters = vec![0.0; network.storage_len()];
    network.layer_tensors(0)[1].write_values(&mut parameters, std::iter::repeat(2.0));
    (network, parameters)
}

#[test]
fn dropout_matches_rate_and_preserves_mean() {
    let (network, parameters) = build_gate_with_dropout(0.25);
    let batch = [SquaredErrorExample {
        input: vec![0.0; 2_000],
        first_loss_row: 0,
        target: vec![0.0; 42_000],
    }];
    for simd_level in SimdLevel::list_available() {
        let mut trainer = Trainer::new(&network, Precision::F32, simd_level);
        let (loss, _) = compute_gradient(&mut trainer, &parameters, 5, &batch);
        // Each output is 1 without dropout, so each kept output is 4/3.
        let kept = 2.0 * loss / (4.0_f64 / 3.0).powi(2) / 42_000.0;
        assert!(
            (kept - 0.75).abs() < 0.01,
            "{}: kept {kept}",
            simd_level.name()
        );
    }
}

#[test]
fn gradients_through_dropout_equal_finite_differences() {
    let (network, parameters) = build_gate_with_dropout(0.4);
    let mut rng = fastrand::Rng::with_seed(1);
    let batch =
        [30, 11].map(|row_count| SquaredErrorExample::new_random(&mut rng, &network, row_count));
    for simd_level in SimdLevel::list_available() {
        let mut trainer = Trainer::new(&network, Precision::F32, simd_level);
        let (_, actual) = compute_gradient(&mut trainer, &parameters, 3, &batch);
        for tensor in network.tensors() {
            let difference = |column: usize| {
                let [above, below] = [0.01, -0.01].map(|step| {
                    let mut perturbed = parameters.clone();
                    tensor
                        .rows_mut(&mut perturbed)
                        .for_each(|row| row[column] += step);
                    compute_gradient(&mut trainer, &perturbed, 3, &batch).0
                });
                ((above - below) / 0.02) as f32
            };
            let expected: Vec<f32> = (0..tensor.column_count).map(difference).collect();
            assert!(
                compute_relative_error(&tensor.read_values(&actual), &expected) < 1e-3,
                "{}, {}",
                simd_level.name(),
                tensor.name()
            );
        }
    }
}

#[test]
fn gradient_is_deterministic_for_seed_and_thread_count() {
    let pools = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    });
    for seed in 0..6 {
        let (network, parameters, mut rng) = samples::sample_network(seed, 0.3);
        let batch = [20, 5, 31, 8, 1]
            .map(|row_count| SquaredErrorExample::new_random(&mut rng, &network, row_count));
        let other =
            [40, 2].map(|row_count| SquaredErrorExample::new_random(&mut rng, &network, row_count));
        for (precision, simd_level) in list_training_configs() {
            let [one, three] = pools.each_ref().map(|pool| {
                pool.install(|| {
                    let [mut fresh, mut reused] =
                        [(); 2].map(|_| Trainer::new(&network, precision, simd_level));
                    let (loss, first) = compute_gradient(&mut fresh, &parameters, 7, &batch);
                    compute_gradient(&mut reused, &network.initialise_parameters(9), 1, &other);
                    let (loss_again, again) = compute_gradient(&mut reused, &parameters, 7, &batch);
                    assert!(
                        loss == loss_again && to_bits(&first) == to_bits(&again),
                        "seed {seed}"
                    );
                    let has_dropout = network.shapes()[0].side == 1;
                    assert_eq!(
                        compute_gradient(&mut reused, &parameters, 99, &batch).0 != loss,
                        has_dropout
                    );
                    first
                })
            });
            assert!(
                compute_relative_error(&three, &one) < 1e-5,
                "seed {seed}: the thread count changes the gradient by more than rounding error"
            );
        }
    }
}

#[test]
fn batch_norm_resolves_small_variance_with_large_mean() {
    let layers = vec![
        Layer::BatchNorm { input: 0 },
        Layer::MaxPool { input: 1, size: 10 },
    ];
    let network = Network::new(
        Shape {
            side: 10,
            channel_count: 1,
        },
        layers,
    )
    .unwrap();
    let input = (0..5_000)
        .map(|index| 240.0 + (index % 2) as f32 * 0.5)
        .collect();
    let batch = [SquaredErrorExample {
        input,
        first_loss_row: 0,
        target: vec![0.0; 50],
    }];
    let mut trainer = Trainer::new(&network, Precision::F32, SimdLevel::detect());
    let (_, actual) = compute_gradient(&mut trainer, &network.initialise_parameters(0), 0, &batch);
    for (kind, expected) in [(TensorKind::Mean, 240.25), (TensorKind::Variance, 0.0625)] {
        let actual = network
            .tensors()
            .iter()
            .find(|tensor| tensor.kind == kind)
            .unwrap()
            .read_values(&actual);
        assert!(
            compute_relative_error(&actual, &[expected]) < 1e-2,
            "{kind:?} is {actual:?}"
        );
    }
}
