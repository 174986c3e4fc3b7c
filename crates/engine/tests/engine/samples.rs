//! Seeded random networks, with parameters and examples.

use fastrand::Rng;
use wattsplit_engine::{DelayedInput, Example, Layer, Network, NodeId, Shape, TensorKind};

/// Widths on both sides of each SIMD vector size, and one whose row stride gets an extra cache
/// line.
const WIDTHS: [usize; 9] = [2, 3, 5, 8, 9, 16, 17, 33, 113];

pub fn sample_uniform(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| 2.0 * rng.f32() - 1.0).collect()
}

/// Appends `layer`, and returns the layer's output node.
fn push_layer(layers: &mut Vec<Layer>, layer: Layer) -> NodeId {
    layers.push(layer);
    layers.len()
}

fn sample_delayed_input(rng: &mut Rng, node: NodeId) -> DelayedInput {
    DelayedInput {
        node,
        delays: (0..rng.usize(1..4)).map(|_| rng.usize(0..6)).collect(),
    }
}

/// Appends dense layers and one of each other vector layer, in random order.
fn push_vector_layers(rng: &mut Rng, layers: &mut Vec<Layer>, dropout: f32) {
    let first = layers.len();
    let width = rng.choice(WIDTHS).unwrap();
    let dense = |rng: &mut Rng, layers: &mut Vec<Layer>, width| {
        let latest = layers.len();
        let mut sources = vec![sample_delayed_input(rng, latest)];
        if rng.bool() {
            let earlier = rng.usize(first..=latest);
            sources.push(sample_delayed_input(rng, earlier));
        }
        push_layer(
            layers,
            Layer::Dense {
                sources,
                width,
                relu: rng.bool(),
            },
        )
    };
    let start = match rng.bool() {
        true => dense(rng, layers, width),
        // A candidate for first-layer folding.
        false => push_layer(
            layers,
            Layer::Dense {
                sources: vec![DelayedInput::current(first)],
                width,
                relu: false,
            },
        ),
    };
    let mut kinds = [0, 1, 2, 3];
    rng.shuffle(&mut kinds);
    for kind in kinds {
        let input = dense(rng, layers, width);
        let other = rng.usize(start..input);
        let (input, other) = if rng.bool() {
            (input, other)
        } else {
            (other, input)
        };
        layers.push(match kind {
            0 => Layer::Gate {
                signal: input,
                gate: other,
                dropout,
            },
            1 => Layer::Add {
                input,
                skip: other,
                delay: rng.usize(0..4),
            },
            2 => Layer::Recurrence {
                input,
                gate: other,
                min_update_rate: 0.05,
            },
            _ => Layer::RmsNorm {
                input: input.max(other),
            },
        });
    }
    let outputs = rng.usize(1..20);
    dense(rng, layers, outputs);
}

/// Returns a random sequence network whose gates use `dropout`.
pub fn sample_sequence_network(rng: &mut Rng, dropout: f32) -> Network {
    let mut layers = Vec::new();
    push_vector_layers(rng, &mut layers, dropout);
    Network::new(Shape::vector(rng.usize(1..5)), layers).unwrap()
}

pub fn sample_image_network(rng: &mut Rng) -> Network {
    let mut layers = Vec::new();
    for _ in 0..rng.usize(1..4) {
        if rng.bool() {
            layers.push(Layer::BatchNorm {
                input: layers.len(),
            });
        }
        let kernel = [(); 2].map(|_| rng.usize(1..5));
        let width = rng.choice(&WIDTHS[..7]).unwrap();
        layers.push(Layer::Conv2d {
            input: layers.len(),
            kernel,
            channel_count: *width,
            relu: rng.bool(),
        });
    }
    if rng.bool() {
        layers.push(Layer::BatchNorm {
            input: layers.len(),
        });
    }
    let pooled = layers.len() + 1;
    layers.push(Layer::MaxPool {
        input: pooled - 1,
        size: rng.usize(1..6),
    });
    layers.push(Layer::Dense {
        sources: vec![sample_delayed_input(rng, pooled)],
        width: 6,
        relu: true,
    });
    layers.push(Layer::Dense {
        sources: vec![DelayedInput::current(pooled + 1)],
        width: 3,
        relu: false,
    });
    Network::new(
        Shape {
            side: rng.usize(2..8),
            channel_count: rng.usize(1..4),
        },
        layers,
    )
    .unwrap()
}

/// Returns a network whose kernels split a line into several tiles, with more channels than a SIMD
/// vector. For an even `seed`, every kernel has one row.
pub fn build_long_kernel_sample(seed: u64) -> NetworkSample {
    let convolution = |input, kernel, width| Layer::Conv2d {
        input,
        kernel,
        channel_count: width,
        relu: true,
    };
    let layers = vec![
        Layer::BatchNorm { input: 0 },
        convolution(1, [1, 16], 29),
        Layer::BatchNorm { input: 2 },
        convolution(3, [1, 5], 3),
        convolution(4, [1 + seed as usize % 2, 10], 2),
        Layer::MaxPool { input: 5, size: 4 },
    ];
    build_sample(
        Network::new(
            Shape {
                side: 21,
                channel_count: 1,
            },
            layers,
        )
        .unwrap(),
        seed,
        Rng::with_seed(seed),
    )
}

/// A network, its parameters, and the generator that produced both.
pub type NetworkSample = (Network, Vec<f32>, Rng);

/// Returns a random sample. Every third `seed` gives an image network.
pub fn sample_network(seed: u64, dropout: f32) -> NetworkSample {
    let mut rng = Rng::with_seed(seed);
    let mut network = if seed % 3 == 2 {
        sample_image_network(&mut rng)
    } else {
        sample_sequence_network(&mut rng, dropout)
    };
    network.bf16_input_and_output = seed % 5 == 1;
    build_sample(network, seed, rng)
}

pub fn build_sample(network: Network, seed: u64, mut rng: Rng) -> NetworkSample {
    let mut parameters = network.initialise_parameters(seed);
    // Zero biases and unit scales would hide bugs.
    for tensor in network
        .tensors()
        .iter()
        .filter(|tensor| tensor.kind != TensorKind::Weight)
    {
        tensor
            .rows_mut(&mut parameters)
            .flatten()
            .for_each(|value| *value += rng.f32() - 0.3);
    }
    (network, parameters, rng)
}

/// An example whose loss is half the squared distance from `target` of the outputs from
/// `first_loss_row` on.
pub struct SquaredErrorExample {
    pub input: Vec<f32>,
    pub first_loss_row: usize,
    pub target: Vec<f32>,
}

impl SquaredErrorExample {
    pub fn new_random(rng: &mut Rng, network: &Network, row_count: usize) -> Self {
        let first_loss_row = if rng.bool() {
            0
        } else {
            rng.usize(0..row_count)
        };
        Self {
            input: sample_uniform(rng, row_count * network.shapes()[0].element_count()),
            first_loss_row,
            target: sample_uniform(
                rng,
                (row_count - first_loss_row) * network.output_shape().channel_count,
            ),
        }
    }
}

impl Example for &SquaredErrorExample {
    fn input(&self) -> &[f32] {
        &self.input
    }

    fn first_loss_row(&self) -> usize {
        self.first_loss_row
    }

    fn compute_loss(&self, output: &mut [f32], output_gradient: &mut [f32]) -> f64 {
        assert_eq!(output.len(), self.target.len());
        for ((derivative, output), target) in
            output_gradient.iter_mut().zip(output).zip(&self.target)
        {
            *derivative = *output - target;
        }
        output_gradient
            .iter()
            .map(|derivative| f64::from(*derivative).powi(2) / 2.0)
            .sum()
    }
}

/// Returns the maximum absolute difference relative to the maximum expected magnitude. NaN
/// propagates.
pub fn compute_relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    let differences = actual
        .iter()
        .zip(expected)
        .map(|(actual, expected)| (actual - expected).abs());
    let scale = expected
        .iter()
        .fold(1e-3, |max, value| value.abs().max(max));
    differences.max_by(f32::total_cmp).unwrap() / scale
}
