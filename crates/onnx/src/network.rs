//! Translates the engine's layers. A vector is `[rows, width]`, and an image is `[rows, width,
//! side, side]`.

use std::iter::repeat;

use wattsplit_engine::{DelayedInput, Layer, Network, Shape};

use crate::graph::TensorRef;
use crate::history::HistoryAccess;
use crate::proto::{int_attribute, ints_attribute};

/// Channels are zero-padded to a multiple of this, which ONNX Runtime's fast convolution requires.
const CHANNEL_ALIGNMENT: usize = 4;

/// Adds the layers of `network` to the graph of `input`, and returns the output.
pub fn add_network<'g>(
    network: &Network,
    parameters: &[f32],
    input: TensorRef<'g>,
    history: &mut dyn HistoryAccess<'g>,
) -> TensorRef<'g> {
    let graph = input.graph;
    let shapes = network.shapes();
    let mut values = vec![input];
    let mut channels = vec![shapes[0].channel_count];
    for (index, layer) in network.layers().iter().enumerate() {
        let tensors: Vec<Vec<f32>> = network
            .layer_tensors(index)
            .iter()
            .map(|tensor| tensor.read_values(parameters))
            .collect();
        let width = shapes[index + 1].channel_count;
        let padded = match *layer {
            Layer::Conv2d { .. } => width.next_multiple_of(CHANNEL_ALIGNMENT),
            Layer::BatchNorm { input } => channels[input],
            _ => width,
        };
        let vector = |index: usize| {
            graph.add_vector(
                tensors[index]
                    .iter()
                    .copied()
                    .chain(repeat(0.0))
                    .take(padded),
            )
        };
        let rectified = |value: TensorRef<'g>, relu: bool| {
            if relu {
                value.apply_unary("Relu")
            } else {
                value
            }
        };
        let value = match *layer {
            Layer::Dense {
                ref sources, relu, ..
            } => {
                let mut sum = vector(1);
                let mut weights = &tensors[0][..];
                for DelayedInput {
                    node: value,
                    delays,
                } in sources
                {
                    let source_width = shapes[*value].channel_count;
                    let rows = shapes[*value].channel_count * delays.len();
                    let (part, rest) = weights.split_at(rows * width);
                    let part = graph.add_floats(&[rows, width], part.iter().copied());
                    sum = history
                        .delay_rows(values[*value], source_width, delays)
                        .apply("Gemm", &[part, sum], &[]);
                    weights = rest;
                }
                rectified(sum, relu)
            }
            Layer::Gate { signal, gate, .. } => {
                values[signal].apply_unary("Relu") * values[gate].apply_unary("Sigmoid")
            }
            Layer::Add { input, skip, delay } => {
                values[input] + history.delay_rows(values[skip], width, &[delay])
            }
            Layer::RmsNorm { input } => {
                let size = (values[input]
                    .apply_binary("Pow", 2.0)
                    .reduce("ReduceMean", 1)
                    + 1e-6)
                    .apply_unary("Sqrt");
                // Runtimes fuse the pattern into one operator only with a final gain.
                values[input] / size * graph.add_vector(vec![1.0; width])
            }
            Layer::Recurrence {
                input,
                gate,
                min_update_rate,
            } => {
                let rate =
                    values[gate].apply_unary("Sigmoid") * (1.0 - min_update_rate) + min_update_rate;
                history.compute_moving_average(values[input], width, rate, min_update_rate)
            }
            Layer::Conv2d {
                input,
                kernel,
                relu,
                ..
            } => {
                let source_channel_count = shapes[input].channel_count;
                let padded_source_count = channels[input];
                let tap_count = kernel[0] * kernel[1];
                let weight = |index: usize| {
                    let filter = index / tap_count / padded_source_count;
                    let channel = index / tap_count % padded_source_count;
                    let tap = index % tap_count;
                    let is_weight = filter < width && channel < source_channel_count;
                    if is_weight {
                        tensors[0][(tap * source_channel_count + channel) * width + filter]
                    } else {
                        0.0
                    }
                };
                let sizes = [padded, padded_source_count, kernel[0], kernel[1]];
                let weights = graph.add_floats(
                    &sizes,
                    (0..padded * padded_source_count * tap_count).map(weight),
                );
                let pads = [
                    kernel.map(|size| (size - 1) / 2),
                    kernel.map(|size| size / 2),
                ]
                .concat();
                let attributes = [
                    ints_attribute("kernel_shape", &kernel),
                    ints_attribute("pads", &pads),
                ];
                rectified(
                    values[input].apply("Conv", &[weights, vector(1)], &attributes),
                    relu,
                )
            }
            Layer::BatchNorm { input } => {
                values[input].apply("BatchNormalization", &[0, 1, 2, 3].map(vector), &[])
            }
            Layer::MaxPool { input, size } => add_max_pool(values[input], shapes[input], size),
        };
        values.push(value);
        channels.push(padded);
    }
    values[network.layers().len()]
}

fn add_max_pool(
    image: TensorRef,
    Shape {
        side,
        channel_count: width,
    }: Shape,
    size: usize,
) -> TensorRef {
    let padding = side.next_multiple_of(size) - side;
    let pads = [
        padding / 2,
        padding / 2,
        padding.div_ceil(2),
        padding.div_ceil(2),
    ];
    let attributes = [
        ints_attribute("kernel_shape", &[size; 2]),
        ints_attribute("strides", &[size; 2]),
        ints_attribute("pads", &pads),
    ];
    let pooled = image
        .apply("MaxPool", &[], &attributes)
        .slice(1, 0, width as i64);
    pooled
        .transpose(&[0, 2, 3, 1])
        .apply("Flatten", &[], &[int_attribute("axis", 1)])
}
