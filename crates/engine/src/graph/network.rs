//! The validated list of layers that training, inference and export share.

use serde::{Deserialize, Serialize};

use super::layer::{Layer, NodeId, Shape};
use super::limits::{
    FFT_TILE_LEN, MAX_BUFFERED_ELEMENTS, MAX_IMAGE_SIDE, MAX_LAYERS, MAX_PARAMETERS,
    MAX_ROW_ELEMENTS,
};
use super::tensor::{Tensor, TensorKind};

/// The reason that a list of layers is not a valid [`Network`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NetworkError {
    /// The number of layers is out of range.
    #[error("the network has {0} layers; the valid range is 1 to {MAX_LAYERS}")]
    LayerCount(usize),
    /// The input shape is empty or too large.
    #[error("the network input is empty or too large: {0:?}")]
    InputShape(Shape),
    /// The layer with this index has an invalid setting, or inputs of the wrong shape.
    #[error("layer {0} has an invalid setting or does not match the shapes of its inputs")]
    InvalidLayer(usize),
    /// No layer reads this node.
    #[error("node {0} is unused; every layer must lead to the output layer")]
    UnusedNode(NodeId),
    /// The last layer produces an image.
    #[error("the output layer must produce a vector, not an image")]
    ImageOutput,
    /// The parameters or the delayed activations exceed the memory limits.
    #[error(
        "the network is too large: the limits are {MAX_PARAMETERS} parameters and \
         {MAX_BUFFERED_ELEMENTS} buffered activations"
    )]
    TooLarge,
}

#[derive(Serialize, Deserialize)]
struct NetworkDescription {
    input: Shape,
    layers: Vec<Layer>,
    #[serde(
        rename = "rounds_ends",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    bf16_input_and_output: bool,
}

/// A validated list of layers, of which the last produces the output.
///
/// Image layers come first and form a chain, with no two consecutive batch norms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "NetworkDescription", into = "NetworkDescription")]
pub struct Network {
    layers: Vec<Layer>,
    shapes: Vec<Shape>,
    tensors: Vec<Tensor>,
    /// Whether bf16 and int8 precision round the input and the output layer to bf16. Both otherwise
    /// stay in `f32`, because a small change in a large input is below bfloat16's resolution.
    pub bf16_input_and_output: bool,
}

impl Network {
    /// Validates the layers' shapes and settings, that every layer is used, and the total size.
    pub fn new(input: Shape, layers: Vec<Layer>) -> Result<Self, NetworkError> {
        let is_within_limits = |shape: &Shape| {
            (1..=MAX_IMAGE_SIDE).contains(&shape.side)
                && (1..=MAX_ROW_ELEMENTS).contains(&shape.channel_count)
                && shape.element_count() <= MAX_ROW_ELEMENTS
        };
        if !(1..=MAX_LAYERS).contains(&layers.len()) {
            return Err(NetworkError::LayerCount(layers.len()));
        }
        if !is_within_limits(&input) {
            return Err(NetworkError::InputShape(input));
        }
        let mut shapes = vec![input];
        let mut tensors = Vec::<Tensor>::new();
        for (index, layer) in layers.iter().enumerate() {
            let shape = layer
                .infer_output_shape(&shapes, layers[..index].last())
                .filter(is_within_limits)
                .ok_or(NetworkError::InvalidLayer(index))?;
            for (kind, row_count) in layer.list_tensors(&shapes) {
                let start = tensors.last().map_or(0, |last| last.range().end);
                tensors.push(Tensor {
                    layer: index,
                    kind,
                    row_count,
                    column_count: shape.channel_count,
                    start,
                });
            }
            shapes.push(shape);
        }
        let network = Self {
            layers,
            shapes,
            tensors,
            bf16_input_and_output: false,
        };
        let delays: Vec<Vec<usize>> = (0..network.layers.len())
            .map(|node| network.list_delays(node))
            .collect();
        if let Some(node) = delays.iter().position(Vec::is_empty) {
            return Err(NetworkError::UnusedNode(node));
        }
        if network.output_shape().side > 1 {
            return Err(NetworkError::ImageOutput);
        }
        let buffered_counts = delays.iter().zip(&network.shapes).map(|(delays, shape)| {
            let row_count = delays[delays.len() - 1].saturating_add(1);
            row_count
                .saturating_mul(shape.side * shape.side * shape.channel_count.next_multiple_of(16))
        });
        // A convolution's weights are many times larger in the Fourier domain.
        let spectral_weight_counts =
            network
                .layers
                .iter()
                .enumerate()
                .map(|(index, layer)| match layer {
                    Layer::Conv2d { kernel, .. } => {
                        network.layer_tensors(index)[0].range().len() / kernel[1] * 2 * FFT_TILE_LEN
                    }
                    _ => 0,
                });
        if network.storage_len().max(spectral_weight_counts.sum()) > MAX_PARAMETERS
            || buffered_counts.fold(0, usize::saturating_add) > MAX_BUFFERED_ELEMENTS
        {
            return Err(NetworkError::TooLarge);
        }
        Ok(network)
    }

    /// Returns a network of `layers`, with the same input shape and precision settings.
    pub fn with_layers(&self, layers: Vec<Layer>) -> Result<Self, NetworkError> {
        Ok(Self {
            bf16_input_and_output: self.bf16_input_and_output,
            ..Self::new(self.shapes[0], layers)?
        })
    }

    /// The layers, in execution order.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The shape of each node, indexed by [`NodeId`].
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    /// The shape of the last layer's output.
    pub fn output_shape(&self) -> Shape {
        self.shapes[self.layers.len()]
    }

    /// The tensors of all layers, in storage order.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The tensors of one layer: weight and bias, or scale, bias, mean and variance.
    pub fn layer_tensors(&self, layer: usize) -> &[Tensor] {
        let find_start = |layer: usize| self.tensors.partition_point(|tensor| tensor.layer < layer);
        &self.tensors[find_start(layer)..find_start(layer + 1)]
    }

    /// The length of the parameter slice, padding included.
    pub fn storage_len(&self) -> usize {
        self.tensors.last().map_or(0, |last| last.range().end)
    }

    /// The number of learned parameters, excluding padding.
    pub fn parameter_count(&self) -> usize {
        self.tensors
            .iter()
            .filter(|tensor| tensor.kind.is_learned())
            .map(|tensor| tensor.row_count * tensor.column_count)
            .sum()
    }

    /// Divides the batch norm statistics in `gradient`, which are sums over examples, by
    /// `example_count`.
    pub fn average_statistics(&self, gradient: &mut [f32], example_count: usize) {
        for tensor in self
            .tensors
            .iter()
            .filter(|tensor| !tensor.kind.is_learned())
        {
            gradient[tensor.range()]
                .iter_mut()
                .for_each(|sum| *sum /= example_count as f32);
        }
    }

    /// Whether `node` is the network input or a batch norm of that input; see
    /// [`bf16_input_and_output`](Self::bf16_input_and_output).
    pub fn is_raw_input(&self, node: NodeId) -> bool {
        node == 0 || (node == 1 && matches!(self.layers[0], Layer::BatchNorm { .. }))
    }

    /// Whether int8 is faster than bf16. For small matrices, quantising the rows costs more than
    /// the GEMM.
    pub fn benefits_from_int8(&self) -> bool {
        let gemm_count = self
            .tensors
            .iter()
            .filter(|tensor| tensor.kind == TensorKind::Weight)
            .count();
        self.parameter_count() >= gemm_count * 64 * 64
    }

    /// Returns Glorot-uniform weights, zero biases and identity batch norms.
    pub fn initialise_parameters(&self, seed: u64) -> Vec<f32> {
        let mut parameters = vec![0.0; self.storage_len()];
        let mut rng = fastrand::Rng::with_seed(seed);
        for tensor in &self.tensors {
            let tap_count = match &self.layers[tensor.layer] {
                Layer::Dense { sources, .. } => sources[0].delays.len(),
                Layer::Conv2d { kernel, .. } => kernel[0] * kernel[1],
                _ => 1,
            };
            let limit = (6.0 / (tensor.row_count + tap_count * tensor.column_count) as f32).sqrt();
            for parameter in tensor.rows_mut(&mut parameters).flatten() {
                *parameter = match tensor.kind {
                    TensorKind::Weight => limit * (2.0 * rng.f32() - 1.0),
                    TensorKind::Bias | TensorKind::Mean => 0.0,
                    TensorKind::Scale | TensorKind::Variance => 1.0,
                };
            }
        }
        parameters
    }

    /// Returns the number of past rows that the output depends on. A recurrence counts until the
    /// weight of older rows has decayed to 1e-7.
    pub fn history_row_count(&self) -> usize {
        let mut history_by_node = vec![0];
        for layer in &self.layers {
            let layer_history = match layer {
                Layer::Recurrence {
                    min_update_rate, ..
                } => (16.0 / min_update_rate) as usize,
                _ => 0,
            };
            let inputs = layer.list_inputs();
            let input_histories = inputs
                .iter()
                .map(|(node, delay)| history_by_node[*node] + delay);
            history_by_node.push(layer_history + input_histories.max().unwrap_or(0));
        }
        history_by_node[self.layers.len()]
    }

    /// Returns the distinct delays at which layers read `node`, in ascending order.
    pub fn list_delays(&self, node: NodeId) -> Vec<usize> {
        let inputs = self.layers.iter().flat_map(Layer::list_inputs);
        let mut delays: Vec<usize> = inputs
            .filter(|(input, _)| *input == node)
            .map(|(_, delay)| delay)
            .collect();
        delays.sort_unstable();
        delays.dedup();
        delays
    }
}

impl TryFrom<NetworkDescription> for Network {
    type Error = NetworkError;

    fn try_from(description: NetworkDescription) -> Result<Self, NetworkError> {
        Ok(Self {
            bf16_input_and_output: description.bf16_input_and_output,
            ..Self::new(description.input, description.layers)?
        })
    }
}

impl From<Network> for NetworkDescription {
    fn from(network: Network) -> Self {
        Self {
            input: network.shapes[0],
            layers: network.layers,
            bf16_input_and_output: network.bf16_input_and_output,
        }
    }
}
