//! A naive `f64` implementation of each layer's documented definition.

use wattsplit_engine::{Layer, Network, Shape};

/// Indexed by row, then by pixel and channel.
type Rows = Vec<Vec<f64>>;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn apply_affine(input: &[f64], tensors: &[Vec<f64>], relu: bool) -> Vec<f64> {
    let mut sums = tensors[1].clone();
    for (factor, weights) in input.iter().zip(tensors[0].chunks(sums.len())) {
        sums.iter_mut()
            .zip(weights)
            .for_each(|(sum, weight)| *sum += factor * weight);
    }
    sums.into_iter()
        .map(|sum| if relu { sum.max(0.0) } else { sum })
        .collect()
}

/// Returns the pixels of a patch, with `None` for each pixel outside the image.
fn extract_patch(
    image: &[f64],
    shape: Shape,
    corner: [isize; 2],
    size: [usize; 2],
) -> Vec<Option<&[f64]>> {
    let pixel = |tap: usize| {
        let inside = |start: isize, step| {
            usize::try_from(start + step as isize)
                .ok()
                .filter(|index| *index < shape.side)
        };
        let y = inside(corner[0], tap / size[1])?;
        let x = inside(corner[1], tap % size[1])?;
        image.chunks(shape.channel_count).nth(y * shape.side + x)
    };
    (0..size[0] * size[1]).map(pixel).collect()
}

fn convolve(
    image: &[f64],
    shape: Shape,
    kernel: [usize; 2],
    tensors: &[Vec<f64>],
    relu: bool,
) -> Vec<f64> {
    let zeros = vec![0.0; shape.channel_count];
    let pixel = |pixel: usize| {
        let index = [pixel / shape.side, pixel % shape.side];
        let corner = [0, 1].map(|axis| index[axis] as isize - (kernel[axis] as isize - 1) / 2);
        let taps = extract_patch(image, shape, corner, kernel)
            .into_iter()
            .flat_map(|tap| tap.unwrap_or(&zeros));
        apply_affine(&taps.copied().collect::<Vec<_>>(), tensors, relu)
    };
    (0..shape.side * shape.side).flat_map(pixel).collect()
}

fn apply_max_pool(image: &[f64], shape: Shape, size: usize) -> Vec<f64> {
    let cells = shape.side.div_ceil(size);
    let cell = |cell: usize| {
        let padding = (cells * size - shape.side) as isize / 2;
        let corner = [cell / cells, cell % cells].map(|index| (index * size) as isize - padding);
        let pixels = extract_patch(image, shape, corner, [size; 2]);
        (0..shape.channel_count).map(move |index| {
            pixels
                .iter()
                .flatten()
                .map(|pixel| pixel[index])
                .fold(f64::MIN, f64::max)
        })
    };
    (0..cells * cells).flat_map(cell).collect()
}

fn apply_batch_norm(images: &Rows, tensors: &[Vec<f64>], frozen: bool) -> Rows {
    let width = tensors[0].len();
    let mut out = images.clone();
    for (channel, scale) in tensors[0].iter().enumerate() {
        let values: Vec<f64> = images
            .iter()
            .flatten()
            .skip(channel)
            .step_by(width)
            .copied()
            .collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let variance = values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / values.len() as f64;
        let (mean, variance) = if frozen {
            (tensors[2][channel], tensors[3][channel])
        } else {
            (mean, variance)
        };
        for value in out.iter_mut().flatten().skip(channel).step_by(width) {
            *value = (*value - mean) / (variance + 1e-5).sqrt() * scale + tensors[1][channel];
        }
    }
    out
}

fn combine_pairwise(left: &[f64], right: &[f64], combine: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    left.iter()
        .zip(right)
        .map(|(left, right)| combine(*left, *right))
        .collect()
}

fn apply_layer(
    layer: &Layer,
    values: &[Rows],
    shapes: &[Shape],
    tensors: &[Vec<f64>],
    frozen: bool,
) -> Rows {
    if let Layer::BatchNorm { input } = *layer {
        return apply_batch_norm(&values[input], tensors, frozen);
    }
    let mut out = Rows::new();
    for row in 0..values[0].len() {
        let read_delayed =
            |(value, delay): (usize, usize)| values[value][row.saturating_sub(delay)].as_slice();
        let inputs: Vec<&[f64]> = layer.list_inputs().into_iter().map(read_delayed).collect();
        out.push(match *layer {
            Layer::Dense { relu, .. } => apply_affine(&inputs.concat(), tensors, relu),
            Layer::Gate { .. } => combine_pairwise(inputs[0], inputs[1], |signal, gate| {
                signal.max(0.0) * sigmoid(gate)
            }),
            Layer::Add { .. } => combine_pairwise(inputs[0], inputs[1], |input, skip| input + skip),
            Layer::RmsNorm { .. } => {
                let square = inputs[0].iter().map(|value| value * value).sum::<f64>()
                    / inputs[0].len() as f64;
                inputs[0]
                    .iter()
                    .map(|value| value / (square + 1e-6).sqrt())
                    .collect()
            }
            Layer::Recurrence {
                min_update_rate, ..
            } => {
                let state = out.last().map_or(inputs[0], Vec::as_slice);
                let min_update_rate = f64::from(min_update_rate);
                let rate = |index: usize| {
                    min_update_rate + (1.0 - min_update_rate) * sigmoid(inputs[1][index])
                };
                (0..state.len())
                    .map(|index| state[index] + rate(index) * (inputs[0][index] - state[index]))
                    .collect()
            }
            Layer::Conv2d {
                input,
                kernel,
                relu,
                ..
            } => convolve(inputs[0], shapes[input], kernel, tensors, relu),
            Layer::MaxPool { input, size } => apply_max_pool(inputs[0], shapes[input], size),
            Layer::BatchNorm { .. } => unreachable!(),
        });
    }
    out
}

/// Returns the values of each tensor of `network`.
pub fn read_tensors(network: &Network, parameters: &[f32]) -> Vec<Vec<f64>> {
    network
        .tensors()
        .iter()
        .map(|tensor| {
            tensor
                .read_values(parameters)
                .into_iter()
                .map(f64::from)
                .collect()
        })
        .collect()
}

/// Returns the concatenated output rows.
pub fn forward(
    network: &Network,
    mut tensors: &[Vec<f64>],
    input: &[f32],
    frozen_norms: bool,
) -> Vec<f64> {
    let shape = network.shapes()[0];
    let by_pixel = |row: &[f32]| {
        let value = |index: usize| {
            f64::from(
                row[index % shape.channel_count * shape.side * shape.side
                    + index / shape.channel_count],
            )
        };
        (0..row.len()).map(value).collect()
    };
    let mut values: Vec<Rows> = vec![input.chunks(shape.element_count()).map(by_pixel).collect()];
    for (index, description) in network.layers().iter().enumerate() {
        let layer_tensors = tensors
            .split_off(..network.layer_tensors(index).len())
            .unwrap();
        values.push(apply_layer(
            description,
            &values,
            network.shapes(),
            layer_tensors,
            frozen_norms,
        ));
    }
    values.pop().unwrap().concat()
}
