use wattsplit_engine::{
    Backend, Batch, DelayedInput, Example, Layer, Network, Precision, Shape, SimdLevel,
};

use crate::ensemble::{Ensemble, build_ensemble};

const MEMBER_COUNT: usize = 3;
const INPUT_WIDTH: usize = 4;

/// An example whose loss is linear in the output: the dot product with `coefficients`.
#[derive(Clone)]
struct LinearLoss {
    input: Vec<f32>,
    coefficients: Vec<f32>,
}

impl LinearLoss {
    fn from_seed(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sample_values =
            |count: usize| (0..count).map(|_| 2.0 * random.f32() - 1.0).collect();
        Self {
            input: sample_values(10 * INPUT_WIDTH),
            coefficients: sample_values(10 * 2),
        }
    }
}

impl Example for LinearLoss {
    fn input(&self) -> &[f32] {
        &self.input
    }

    fn first_loss_row(&self) -> usize {
        0
    }

    fn compute_loss(&self, output: &mut [f32], output_gradient: &mut [f32]) -> f64 {
        output_gradient.copy_from_slice(&self.coefficients);
        output
            .iter()
            .zip(&self.coefficients)
            .map(|(value, coefficient)| f64::from(value * coefficient))
            .sum()
    }
}

/// Returns an ensemble and random parameters, including non-zero biases.
fn build_random_ensemble() -> (Network, Vec<f32>) {
    let layers = vec![
        Layer::Dense {
            sources: vec![DelayedInput {
                node: 0,
                delays: vec![1, 0],
            }],
            width: 5,
            relu: true,
        },
        Layer::Dense {
            sources: vec![DelayedInput::current(1)],
            width: 2,
            relu: false,
        },
    ];
    let member = Network::new(
        Shape {
            side: 1,
            channel_count: INPUT_WIDTH,
        },
        layers,
    )
    .unwrap();
    let network = build_ensemble(&member, MEMBER_COUNT).unwrap();
    let mut parameters = vec![0.0; network.storage_len()];
    let mut random = fastrand::Rng::with_seed(1);
    for tensor in network.tensors() {
        tensor.write_values(
            &mut parameters,
            (0..tensor.row_count * tensor.column_count).map(|_| random.f32() - 0.5),
        );
    }
    (network, parameters)
}

/// Returns the loss and the gradient of the whole `network`, treated as a single model.
fn compute_joint_gradient(network: &Network, parameters: &[f32], seed: u64) -> (f64, Vec<f32>) {
    let batch = Batch {
        seeds: &[seed],
        frozen_norms: false,
        example_count: 1,
        create_example: &|seed, _| Box::new(LinearLoss::from_seed(seed)),
    };
    let mut trainer = SimdLevel::detect().create_gradient_computer(network, Precision::F32);
    let (loss, gradient) = trainer.compute_gradients(parameters, &batch).unwrap();
    (loss, gradient.to_vec())
}

fn compute_ensemble_gradient(
    network: &Network,
    parameters: &[f32],
    seeds: &[u64],
) -> (f64, Vec<f32>) {
    let batch = Batch {
        seeds,
        frozen_norms: false,
        example_count: 1,
        create_example: &|seed, _| Box::new(LinearLoss::from_seed(seed)),
    };
    let mut ensemble = Ensemble::from_network(network);
    assert_eq!(ensemble.member_count, MEMBER_COUNT);
    let mut trainer =
        SimdLevel::detect().create_gradient_computer(&ensemble.member, Precision::F32);
    let (loss, gradient) = ensemble
        .compute_gradients(parameters, &mut *trainer, &batch)
        .unwrap();
    (loss, gradient.to_vec())
}

#[test]
fn ensemble_output_is_the_mean_of_its_members() {
    let (network, parameters) = build_random_ensemble();
    let (mean_loss, _) = compute_ensemble_gradient(&network, &parameters, &[7; MEMBER_COUNT]);
    let (joint_loss, _) = compute_joint_gradient(&network, &parameters, 7);
    assert!(
        joint_loss.abs() > 0.1 && (mean_loss - joint_loss).abs() < 1e-5,
        "{mean_loss} for {joint_loss}"
    );
}

/// Under a linear loss, a member's gradient follows from the joint network's on that member's
/// example. The joint output layer holds the members' weights divided by `MEMBER_COUNT`, which
/// scales the hidden layers' gradients down by that factor.
#[test]
fn each_member_gets_the_gradient_of_its_own_example() {
    let (network, parameters) = build_random_ensemble();
    let seeds = [7, 8, 9];
    let (_, gradient) = compute_ensemble_gradient(&network, &parameters, &seeds);
    let joint_gradients = seeds.map(|seed| compute_joint_gradient(&network, &parameters, seed).1);
    let assert_equal = |actual: Vec<f32>, expected: Vec<f32>| {
        assert!(actual.len() == expected.len() && expected.iter().any(|value| value.abs() > 0.1));
        assert!(
            actual
                .iter()
                .zip(&expected)
                .all(|(a, b)| (a - b).abs() < 1e-4),
            "{actual:?} for {expected:?}"
        );
    };
    let [output_weight, output_bias] = network.layer_tensors(MEMBER_COUNT) else {
        panic!("expected a weight and a bias")
    };
    let mut expected_bias = vec![0.0; output_bias.column_count];
    for (member, joint_gradient) in joint_gradients.iter().enumerate() {
        for tensor in network.layer_tensors(member) {
            let expected = tensor
                .read_values(joint_gradient)
                .iter()
                .map(|value| value * MEMBER_COUNT as f32)
                .collect();
            assert_equal(tensor.read_values(&gradient), expected);
        }
        let read_member_rows = |gradient: &[f32]| {
            let weights = output_weight.read_values(gradient);
            weights
                .chunks(weights.len() / MEMBER_COUNT)
                .nth(member)
                .unwrap()
                .to_vec()
        };
        assert_equal(
            read_member_rows(&gradient),
            read_member_rows(joint_gradient),
        );
        expected_bias
            .iter_mut()
            .zip(output_bias.read_values(joint_gradient))
            .for_each(|(sum, value)| *sum += value);
    }
    assert_equal(output_bias.read_values(&gradient), expected_bias);
}
