//! Layers, and the rules for their shapes and tensors.

use serde::{Deserialize, Serialize};

use super::limits::{MAX_IMAGE_SIDE, MAX_TAPS};
use super::tensor::TensorKind;

/// Identifies an activation: 0 is the network input, and `n` is the output of layer `n - 1`.
pub type NodeId = usize;

/// The shape of one row of a node: a vector, or a square image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The side length in pixels; 1 for a vector.
    pub side: usize,
    /// The number of channels.
    #[serde(rename = "width")]
    pub channel_count: usize,
}

impl Shape {
    /// Returns the shape of a vector.
    pub fn vector(width: usize) -> Self {
        Self {
            side: 1,
            channel_count: width,
        }
    }

    /// Returns the number of elements in one row.
    pub fn element_count(self) -> usize {
        self.side * self.side * self.channel_count
    }
}

/// An input of a [`Layer::Dense`], read at one or more delays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DelayedInput {
    /// The node to read.
    #[serde(rename = "value")]
    pub node: NodeId,
    /// The delay of each tap, in rows; 0 is the current row.
    pub delays: Vec<usize>,
}

impl DelayedInput {
    /// Reads only the current row of `node`.
    pub fn current(node: NodeId) -> Self {
        Self {
            node,
            delays: vec![0],
        }
    }
}

/// One operation of a [`Network`](crate::Network).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)] // Each variant's documentation explains the fields.
pub enum Layer {
    /// An affine map of the concatenated `sources` to `width` channels. With delays, this is a
    /// dilated causal convolution. Weight rows are ordered by source, then delay, then channel.
    Dense {
        sources: Vec<DelayedInput>,
        width: usize,
        relu: bool,
    },
    /// `relu(signal) * sigmoid(gate)`, with `dropout` in training.
    Gate {
        signal: NodeId,
        gate: NodeId,
        dropout: f32,
    },
    /// `input` plus `skip` delayed by `delay` rows.
    Add {
        input: NodeId,
        skip: NodeId,
        delay: usize,
    },
    /// `input / sqrt(mean(input²) + 1e-6)`, for each row.
    RmsNorm { input: NodeId },
    /// `state += rate * (input - state)`, where `rate = min_update_rate + (1 - min_update_rate) *
    /// sigmoid(gate)`. `min_update_rate` bounds the time constant. The initial state is the first
    /// input row.
    Recurrence {
        input: NodeId,
        gate: NodeId,
        #[serde(rename = "floor")]
        min_update_rate: f32,
    },
    /// A convolution with "same" padding and a `[rows, columns]` kernel. An even kernel extends
    /// further down and right. Weight rows are ordered by kernel row, then column, then channel.
    Conv2d {
        input: NodeId,
        kernel: [usize; 2],
        #[serde(rename = "width")]
        channel_count: usize,
        relu: bool,
    },
    /// Batch normalisation of an image's channels, with 1e-5 added to the variance.
    BatchNorm { input: NodeId },
    /// "Same" max pooling with a stride of `size`, flattened by row, then column, then channel.
    MaxPool { input: NodeId, size: usize },
}

impl Layer {
    /// Returns each `(node, delay)` pair that the layer reads.
    pub fn list_inputs(&self) -> Vec<(NodeId, usize)> {
        match *self {
            Self::Dense { ref sources, .. } => sources
                .iter()
                .flat_map(|source| source.delays.iter().map(|delay| (source.node, *delay)))
                .collect(),
            Self::Gate {
                signal: input,
                gate,
                ..
            }
            | Self::Recurrence { input, gate, .. } => {
                vec![(input, 0), (gate, 0)]
            }
            Self::Add { input, skip, delay } => vec![(input, 0), (skip, delay)],
            Self::RmsNorm { input }
            | Self::Conv2d { input, .. }
            | Self::BatchNorm { input }
            | Self::MaxPool { input, .. } => vec![(input, 0)],
        }
    }

    /// Returns the layer's references to input nodes, for renumbering.
    pub fn input_nodes_mut(&mut self) -> Vec<&mut NodeId> {
        match self {
            Self::Dense { sources, .. } => {
                sources.iter_mut().map(|source| &mut source.node).collect()
            }
            Self::Gate {
                signal: input,
                gate: other,
                ..
            }
            | Self::Add {
                input, skip: other, ..
            }
            | Self::Recurrence {
                input, gate: other, ..
            } => vec![input, other],
            Self::RmsNorm { input }
            | Self::Conv2d { input, .. }
            | Self::BatchNorm { input }
            | Self::MaxPool { input, .. } => vec![input],
        }
    }

    /// Returns the output shape, or `None` if the layer is invalid after `previous` or for the
    /// `shapes` of the preceding nodes.
    pub(super) fn infer_output_shape(
        &self,
        shapes: &[Shape],
        previous: Option<&Self>,
    ) -> Option<Shape> {
        let taps = self.list_inputs();
        let input_shapes: Vec<Shape> = taps
            .iter()
            .map(|(node, _)| shapes.get(*node).copied())
            .collect::<Option<_>>()?;
        let first_shape = *input_shapes.first()?;
        let takes_images = matches!(
            self,
            Self::Conv2d { .. } | Self::BatchNorm { .. } | Self::MaxPool { .. }
        );
        if taps.len() > MAX_TAPS
            || input_shapes
                .iter()
                .any(|shape| (shape.side > 1) != takes_images)
        {
            return None;
        }
        let is_consecutive_norm = matches!(
            (previous, self),
            (Some(Self::BatchNorm { .. }), Self::BatchNorm { .. })
        );
        if takes_images && (taps[0].0 + 1 != shapes.len() || is_consecutive_norm) {
            return None;
        }
        let has_matching_inputs = || input_shapes[0] == input_shapes[1] && taps[0].0 != taps[1].0;
        match *self {
            Self::Dense {
                ref sources, width, ..
            } => sources
                .iter()
                .all(|source| !source.delays.is_empty())
                .then_some(Shape::vector(width)),
            Self::Gate { dropout, .. } => {
                (has_matching_inputs() && (0.0..1.0).contains(&dropout)).then_some(first_shape)
            }
            Self::Add { .. } => has_matching_inputs().then_some(first_shape),
            Self::Recurrence {
                min_update_rate, ..
            } => (has_matching_inputs() && (1e-5..1.0).contains(&min_update_rate))
                .then_some(first_shape),
            Self::RmsNorm { .. } | Self::BatchNorm { .. } => Some(first_shape),
            Self::Conv2d {
                kernel,
                channel_count: width,
                ..
            } => kernel
                .iter()
                .all(|size| (1..=16).contains(size))
                .then_some(Shape {
                    channel_count: width,
                    ..first_shape
                }),
            Self::MaxPool { size, .. } => (1..=MAX_IMAGE_SIDE).contains(&size).then(|| {
                Shape::vector(first_shape.side.div_ceil(size).pow(2) * first_shape.channel_count)
            }),
        }
    }

    /// Returns the kind and row count of each of the layer's tensors.
    pub(super) fn list_tensors(&self, shapes: &[Shape]) -> Vec<(TensorKind, usize)> {
        let affine = |row_count| vec![(TensorKind::Weight, row_count), (TensorKind::Bias, 1)];
        match *self {
            Self::Dense { .. } => affine(
                self.list_inputs()
                    .iter()
                    .map(|(node, _)| shapes[*node].channel_count)
                    .sum(),
            ),
            Self::Conv2d { input, kernel, .. } => {
                affine(kernel[0] * kernel[1] * shapes[input].channel_count)
            }
            Self::BatchNorm { .. } => [
                TensorKind::Scale,
                TensorKind::Bias,
                TensorKind::Mean,
                TensorKind::Variance,
            ]
            .map(|kind| (kind, 1))
            .into(),
            _ => Vec::new(),
        }
    }
}
