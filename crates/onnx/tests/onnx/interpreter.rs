//! A reference interpreter for the opset 17 operators that wattnet and WaveNILM graphs use.

use std::collections::HashMap;

use crate::proto::{Graph, Initializer, Node};
use crate::tensor::{Tensor, map_elements};

const FLOAT: i32 = 1;
const INT64: i32 = 7;

/// Runs `graph` on those of `inputs` that it declares, and returns its declared outputs.
pub fn run_graph(graph: &Graph, mut inputs: HashMap<String, Tensor>) -> HashMap<String, Tensor> {
    inputs.retain(|name, _| graph.input.iter().any(|input| input.name == *name));
    let mut tensors = inputs;
    tensors.extend(
        graph
            .initializer
            .iter()
            .map(|constant| (constant.name.clone(), decode_initializer(constant))),
    );
    for node in &graph.node {
        let output = run_node(
            node,
            &node
                .input
                .iter()
                .map(|name| &tensors[name])
                .collect::<Vec<_>>(),
        );
        assert!(
            tensors.insert(node.output.clone(), output).is_none(),
            "{} is assigned twice",
            node.output
        );
    }
    tensors.retain(|name, _| graph.output.iter().any(|output| output.name == *name));
    tensors
}

fn decode_initializer(
    Initializer {
        dims,
        data_type,
        raw_data,
        ..
    }: &Initializer,
) -> Tensor {
    let values: Vec<f64> = match *data_type {
        FLOAT => raw_data
            .as_chunks()
            .0
            .iter()
            .map(|bytes| f32::from_le_bytes(*bytes).into())
            .collect(),
        INT64 => raw_data
            .as_chunks()
            .0
            .iter()
            .map(|bytes| i64::from_le_bytes(*bytes) as f64)
            .collect(),
        _ => panic!("unsupported data type {data_type}"),
    };
    assert_eq!(values.len() as i64, dims.iter().product::<i64>());
    Tensor {
        shape: dims.iter().map(|size| *size as usize).collect(),
        values,
    }
}

fn run_node(node: &Node, inputs: &[&Tensor]) -> Tensor {
    let data = inputs[0];
    let get_attribute = |name: &str| node.get_attribute(name).unwrap();
    let get_scalar = |input: usize| inputs[input].values[0];
    match node.op_type.as_str() {
        "Identity" => data.clone(),
        "Cast" if get_attribute("to") == [FLOAT as usize] => data.clone(),
        "Cast" => map_elements(inputs, |[x]| x.trunc()),
        "Asinh" => map_elements(inputs, |[x]| x.asinh()),
        "Exp" => map_elements(inputs, |[x]| x.exp()),
        "Relu" => map_elements(inputs, |[x]| x.max(0.0)),
        "Sigmoid" => map_elements(inputs, |[x]| 1.0 / (1.0 + (-x).exp())),
        "Sin" => map_elements(inputs, |[x]| x.sin()),
        "Sqrt" => map_elements(inputs, |[x]| x.sqrt()),
        "Tanh" => map_elements(inputs, |[x]| x.tanh()),
        "Add" => map_elements(inputs, |[a, b]| a + b),
        "Sub" => map_elements(inputs, |[a, b]| a - b),
        "Mul" | "And" => map_elements(inputs, |[a, b]| a * b),
        "Div" => map_elements(inputs, |[a, b]| a / b),
        "Pow" => map_elements(inputs, |[a, b]| a.powf(b)),
        "Mod" if node.get_attribute("fmod") == Some(vec![1]) => {
            map_elements(inputs, |[a, b]| a % b)
        }
        "Mod" => map_elements(inputs, |[a, b]| a.rem_euclid(b)),
        "Max" => map_elements(inputs, |[a, b]| a.max(b)),
        "Min" => map_elements(inputs, |[a, b]| a.min(b)),
        "Less" => map_elements(inputs, |[a, b]| f64::from(a < b)),
        "Greater" => map_elements(inputs, |[a, b]| f64::from(a > b)),
        "GreaterOrEqual" => map_elements(inputs, |[a, b]| f64::from(a >= b)),
        "Clip" => map_elements(inputs, |[x, low, high]| x.clamp(low, high)),
        "Where" => map_elements(
            inputs,
            |[condition, a, b]| if condition == 1.0 { a } else { b },
        ),
        "ReduceMax" => reduce_axis(data, get_attribute("axes")[0], f64::max),
        "ReduceMin" => reduce_axis(data, get_attribute("axes")[0], f64::min),
        "ReduceSum" => reduce_axis(data, get_scalar(1) as usize, |a, b| a + b),
        "ReduceMean" => {
            let axis = get_attribute("axes")[0];
            map_elements(&[&reduce_axis(data, axis, |a, b| a + b)], |[sum]| {
                sum / data.shape[axis] as f64
            })
        }
        "CumSum" => Tensor::from_fn(data.shape.clone(), |index| {
            let axis = get_scalar(1) as usize;
            (0..=index[axis])
                .map(|position| data.get_along(index, axis, position))
                .sum()
        }),
        "Gemm" => multiply_and_add(data, inputs[1], inputs[2]),
        "Shape" => Tensor::from_fn(vec![data.shape.len()], |index| data.shape[index[0]] as f64),
        "Range" => {
            let [start, limit, delta] = [0, 1, 2].map(get_scalar);
            Tensor::from_fn(vec![((limit - start) / delta).ceil() as usize], |index| {
                start + delta * index[0] as f64
            })
        }
        "Reshape" => reshape_tensor(data, &inputs[1].values),
        "Transpose" => transpose_tensor(data, &get_attribute("perm")),
        "Concat" => concatenate_tensors(inputs, get_attribute("axis")[0]),
        "Gather" => gather_slices(data, inputs[1], get_attribute("axis")[0]),
        "ScatterND" => scatter_rows(data, inputs[1], inputs[2]),
        "Pad" => pad_with_zeros(data, &inputs[1].values),
        "Slice" => slice_axis(
            data,
            inputs.get(3).map_or(0, |axes| axes.values[0] as usize),
            [1, 2].map(get_scalar),
        ),
        operator => panic!("unsupported operator {operator}"),
    }
}

fn reduce_axis(data: &Tensor, axis: usize, combine: fn(f64, f64) -> f64) -> Tensor {
    Tensor::from_fn(data.resize_axis(axis, 1), |index| {
        (0..data.shape[axis])
            .map(|position| data.get_along(index, axis, position))
            .reduce(combine)
            .unwrap()
    })
}

fn multiply_and_add(left: &Tensor, right: &Tensor, bias: &Tensor) -> Tensor {
    let depth = right.shape[0];
    let width = right.shape[1];
    assert_eq!(left.shape[1], depth);
    Tensor::from_fn(vec![left.shape[0], width], |index| {
        let products = (0..depth)
            .map(|k| left.values[index[0] * depth + k] * right.values[k * width + index[1]]);
        bias.get(index) + products.sum::<f64>()
    })
}

fn reshape_tensor(data: &Tensor, sizes: &[f64]) -> Tensor {
    let known_count = sizes.iter().product::<f64>().abs() as usize;
    let resolve_size = |size: &f64| {
        if *size < 0.0 {
            data.values.len() / known_count
        } else {
            *size as usize
        }
    };
    let shape: Vec<usize> = sizes.iter().map(resolve_size).collect();
    assert_eq!(shape.iter().product::<usize>(), data.values.len());
    Tensor {
        shape,
        values: data.values.clone(),
    }
}

fn transpose_tensor(data: &Tensor, permutation: &[usize]) -> Tensor {
    Tensor::from_fn(
        permutation.iter().map(|axis| data.shape[*axis]).collect(),
        |index| {
            let mut source_index = vec![0; index.len()];
            permutation
                .iter()
                .zip(index)
                .for_each(|(axis, position)| source_index[*axis] = *position);
            data.get(&source_index)
        },
    )
}

fn concatenate_tensors(inputs: &[&Tensor], axis: usize) -> Tensor {
    let shape = inputs[0].resize_axis(axis, inputs.iter().map(|input| input.shape[axis]).sum());
    let mut values = Vec::new();
    for outer_index in 0..shape[..axis].iter().product() {
        for input in inputs {
            assert_eq!(input.resize_axis(axis, shape[axis]), shape);
            let length: usize = input.shape[axis..].iter().product();
            values.extend_from_slice(&input.values[outer_index * length..][..length]);
        }
    }
    Tensor { shape, values }
}

fn gather_slices(data: &Tensor, indices: &Tensor, axis: usize) -> Tensor {
    let slice_length: usize = data.shape[axis + 1..].iter().product();
    let mut values = Vec::new();
    for block in data.values.chunks(data.shape[axis] * slice_length) {
        for index in &indices.values {
            let position = if *index < 0.0 {
                index + data.shape[axis] as f64
            } else {
                *index
            } as usize;
            values.extend_from_slice(&block[position * slice_length..][..slice_length]);
        }
    }
    Tensor {
        shape: [&data.shape[..axis], &indices.shape, &data.shape[axis + 1..]].concat(),
        values,
    }
}

fn scatter_rows(data: &Tensor, indices: &Tensor, updates: &Tensor) -> Tensor {
    let mut output = data.clone();
    let width = data.shape[1];
    assert_eq!(
        (&indices.shape[1..], &updates.shape[..]),
        (&[1][..], &[indices.shape[0], width][..])
    );
    for (row, update) in indices.values.iter().zip(updates.values.chunks(width)) {
        output.values[*row as usize * width..][..width].copy_from_slice(update);
    }
    output
}

fn pad_with_zeros(data: &Tensor, pads: &[f64]) -> Tensor {
    let rank = data.shape.len();
    let shape = (0..rank)
        .map(|axis| data.shape[axis] + (pads[axis] + pads[rank + axis]) as usize)
        .collect();
    Tensor::from_fn(shape, |index| {
        let unpad_position = |axis: usize| {
            index[axis]
                .checked_sub(pads[axis] as usize)
                .filter(|position| *position < data.shape[axis])
        };
        (0..rank)
            .map(unpad_position)
            .collect::<Option<Vec<_>>>()
            .map_or(0.0, |source_index| data.get(&source_index))
    })
}

fn slice_axis(data: &Tensor, axis: usize, bounds: [f64; 2]) -> Tensor {
    let size = data.shape[axis] as f64;
    let [start, end] = bounds
        .map(|bound| if bound < 0.0 { bound + size } else { bound }.clamp(0.0, size) as usize);
    gather_slices(
        data,
        &Tensor::from_fn(vec![end - start], |index| (start + index[0]) as f64),
        axis,
    )
}
