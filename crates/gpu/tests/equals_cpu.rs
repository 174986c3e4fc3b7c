//! Tests of the GPU against the CPU, on the engine's random networks. `WATTSPLIT_GPU` selects the
//! GPU.

#[path = "../../engine/tests/engine/samples.rs"]
mod samples;

use std::sync::LazyLock;

use fastrand::Rng;
use samples::{NetworkSample, SquaredErrorExample, compute_relative_error, sample_uniform};
use wattsplit_engine::{
    Backend, BackendError, Batch, DelayedInput, GradientComputer, Layer, Network, Precision, Shape,
    SimdLevel,
};
use wattsplit_gpu::Gpu;

/// Opens an unshared GPU handle, which a test may put into the failed state.
fn open() -> Gpu {
    Gpu::open(&std::env::var("WATTSPLIT_GPU").unwrap_or_default()).unwrap()
}

static GPU: LazyLock<Gpu> = LazyLock::new(open);

fn list_precisions() -> impl Iterator<Item = Precision> {
    let is_required = std::env::var_os("WATTSPLIT_TEST_MATRIX_UNITS").is_some();
    assert!(
        GPU.has_matrix_units() || !is_required,
        "the GPU has no matrix units"
    );
    [Precision::F32]
        .into_iter()
        .chain(GPU.has_matrix_units().then_some(Precision::Bf16))
}

/// Divides `examples` evenly among the `member_count` members in `parameters`.
fn compute_gradient(
    trainer: &mut dyn GradientComputer,
    parameters: &[f32],
    member_count: usize,
    examples: &[SquaredErrorExample],
    frozen_norms: bool,
) -> Result<(f64, Vec<f32>), BackendError> {
    let seeds = Vec::from_iter(0..member_count as u64);
    let count = examples.len() / member_count;
    let example = &|seed, index| Box::new(&examples[seed as usize * count + index]) as _;
    let batch = Batch {
        seeds: &seeds,
        frozen_norms,
        example_count: count,
        create_example: example,
    };
    trainer
        .compute_gradients(parameters, &batch)
        .map(|(loss, gradient)| (loss, gradient.to_vec()))
}

fn max_magnitude(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |max, value| value.abs().max(max))
}

/// Runs all `batches` on one trainer, which also checks that no state carries over between batches.
/// Returns each gradient's error in half precision, where rounding can flip a ReLU or an argmax.
fn check_gradients(sample: NetworkSample, member_count: usize, batches: &[&[usize]]) -> Vec<f32> {
    let (network, mut parameters, mut rng) = sample;
    for member in 1..member_count as u64 {
        parameters.extend(samples::build_sample(network.clone(), member, rng.fork()).1);
    }
    let mut cpu = SimdLevel::detect().create_gradient_computer(&network, Precision::F32);
    let mut half_precision_errors = Vec::new();
    let mut gpus: Vec<_> = list_precisions()
        .map(|precision| GPU.create_gradient_computer(&network, precision))
        .collect();
    for (step, lengths) in batches.iter().enumerate() {
        let examples: Vec<_> = lengths
            .iter()
            .map(|row_count| SquaredErrorExample::new_random(&mut rng, &network, *row_count))
            .collect();
        let compute = |trainer: &mut Box<dyn GradientComputer>| {
            compute_gradient(
                &mut **trainer,
                &parameters,
                member_count,
                &examples,
                step == 1,
            )
            .unwrap()
        };
        let (loss, mut actual) = compute(&mut gpus[0]);
        let (expected_loss, expected) = compute(&mut cpu);
        half_precision_errors.extend(
            gpus.get_mut(1)
                .map(|half| compute_relative_error(&compute(half).1, &expected)),
        );
        let layers = network.layers();
        let error = compute_relative_error(&actual, &expected);
        assert!(
            (loss / expected_loss - 1.0).abs() < 1e-5,
            "loss {loss}, not {expected_loss}: {layers:?}"
        );
        assert!(
            error < 1e-4,
            "the gradient has relative error {error}: {layers:?}"
        );
        for (actual, expected) in actual
            .chunks_mut(network.storage_len())
            .zip(expected.chunks(network.storage_len()))
        {
            // Also compares each tensor at the tensor's scale, unless the gradient is only rounding
            // error, as before a batch norm.
            for tensor in network.tensors() {
                let [actual, expected_tensor] =
                    [&*actual, expected].map(|gradient| tensor.read_values(gradient));
                let error = compute_relative_error(&actual, &expected_tensor);
                let is_negligible =
                    max_magnitude(&expected_tensor) < 1e-3 * max_magnitude(expected);
                assert!(
                    error < 1e-3 || is_negligible,
                    "{} has relative error {error}: {layers:?}",
                    tensor.name()
                );
            }
            network
                .tensors()
                .iter()
                .for_each(|tensor| tensor.write_values(actual, std::iter::repeat(0.0)));
            assert!(
                actual.iter().all(|value| *value == 0.0),
                "the padding has a gradient: {layers:?}"
            );
        }
    }
    half_precision_errors
}

/// Builds a network that covers every tile size, first-layer folding and a long history.
fn build_wide_sample() -> NetworkSample {
    let dense = |value, delays: &[usize], width| Layer::Dense {
        sources: vec![DelayedInput {
            node: value,
            delays: delays.to_vec(),
        }],
        width,
        relu: false,
    };
    let layers = vec![
        dense(0, &[0], 24),
        dense(1, &[1, 0], 150),
        dense(1, &[1, 0], 150),
        Layer::Gate {
            signal: 2,
            gate: 3,
            dropout: 0.1,
        },
        dense(4, &[140, 0], 61),
        dense(5, &[0], 20),
        Layer::Dense {
            sources: [1, 4, 6].map(DelayedInput::current).into(),
            width: 7,
            relu: false,
        },
    ];
    samples::build_sample(
        Network::new(Shape::vector(3), layers).unwrap(),
        0,
        Rng::with_seed(0),
    )
}

#[test]
#[ignore = "needs a GPU"]
fn gradients_match_cpu() {
    let check = |seed| {
        check_gradients(
            samples::sample_network(seed, 0.2),
            1,
            &[&[9, 1, 14], &[2, 5], &[20]],
        )
    };
    let half_precision_errors: Vec<f32> = (0..24).flat_map(check).collect();
    let flipped = half_precision_errors
        .iter()
        .filter(|error| **error > 2e-3)
        .count();
    assert!(
        flipped <= half_precision_errors.len() / 10
            && half_precision_errors.iter().all(|error| *error < 0.2),
        "{half_precision_errors:?}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn gradients_match_cpu_over_many_members_tiles_and_passes() {
    let half_precision_errors = [
        check_gradients(samples::sample_network(1, 0.2), 3, &[&[9, 1, 14, 5, 5, 2]]),
        check_gradients(samples::sample_network(2, 0.2), 3, &[&[9, 1, 14, 5, 5, 2]]),
        check_gradients(samples::sample_network(100, 0.2), 1, &[&[300, 131]]),
        check_gradients(samples::sample_network(101, 0.2), 1, &[&[40, 23]]),
        // The first batch sizes the pass for two examples per member, so the second batch needs
        // three passes.
        check_gradients(samples::sample_network(102, 0.2), 2, &[&[9; 4], &[7; 10]]),
        check_gradients(samples::build_long_kernel_sample(1), 1, &[&[3, 2]]),
        check_gradients(build_wide_sample(), 2, &[&[130; 66]]),
    ];
    assert!(
        half_precision_errors
            .iter()
            .flatten()
            .all(|error| *error < 2e-2),
        "{half_precision_errors:?}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn gradients_are_deterministic() {
    for (seed, precision) in
        (1..3).flat_map(|seed| list_precisions().map(move |precision| (seed, precision)))
    {
        let (network, parameters, mut rng) = samples::sample_network(seed, 0.2);
        let examples = [150, 30]
            .map(|row_count| SquaredErrorExample::new_random(&mut rng, &network, row_count));
        let mut trainer = GPU.create_gradient_computer(&network, precision);
        let [first, second] = [(); 2]
            .map(|_| compute_gradient(&mut *trainer, &parameters, 1, &examples, false).unwrap());
        assert!(first == second, "seed {seed} in {precision}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn inference_matches_cpu_for_any_chunking() {
    let random_samples = (0..24).map(|seed| samples::sample_network(seed, 0.2));
    let all = random_samples.chain([
        samples::build_long_kernel_sample(24),
        samples::build_long_kernel_sample(25),
        build_wide_sample(),
    ]);
    for (case, (network, parameters, mut rng)) in all.enumerate() {
        let element_count = network.shapes()[0].element_count();
        let input = sample_uniform(&mut rng, 310 * element_count);
        let mut expected = Vec::new();
        SimdLevel::detect()
            .create_session(&network, &parameters, Precision::F32)
            .run(&input, &mut expected)
            .unwrap();
        for precision in list_precisions() {
            let mut session = GPU.create_session(&network, &parameters, precision);
            let mut actual = Vec::new();
            let mut rest = &input[..];
            session
                .run(&vec![f32::NAN; 4 * element_count], &mut Vec::new())
                .unwrap();
            session.reset();
            for row_count in [2, 1, 0, 300, 7] {
                session
                    .clone_session()
                    .run(&input[..3 * element_count], &mut Vec::new())
                    .unwrap();
                session
                    .run(
                        rest.split_off(..row_count * element_count).unwrap(),
                        &mut actual,
                    )
                    .unwrap();
            }
            let error = compute_relative_error(&actual, &expected);
            let tolerance = if precision == Precision::F32 {
                2e-5
            } else {
                5e-3
            };
            assert!(
                error < tolerance,
                "network {case} in {precision}: relative error {error}"
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn an_example_too_large_for_the_gpu_is_an_error() {
    let layers = vec![Layer::Dense {
        sources: vec![DelayedInput::current(0)],
        width: 1 << 20,
        relu: false,
    }];
    let network = Network::new(Shape::vector(1), layers).unwrap();
    // The output would need a terabyte.
    let examples = [SquaredErrorExample {
        input: vec![0.0; 1 << 18],
        first_loss_row: 0,
        target: Vec::new(),
    }];
    let mut trainer = open().create_gradient_computer(&network, Precision::F32);
    let parameters = vec![0.0; network.storage_len()];
    let message = compute_gradient(&mut *trainer, &parameters, 1, &examples, false)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("failed: ") && message.contains("buffer"),
        "{message}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn an_unknown_name_is_an_error() {
    assert!(
        Gpu::open("abacus")
            .err()
            .unwrap()
            .to_string()
            .contains("\"abacus\"")
    );
}
