//! The image layers at the start of a network: a chain of convolutions and batch norms, then max
//! pooling.
//!
//! Images exceed the caches. Training therefore stores only the convolutions' outputs, and does all
//! other work one *band* of pixel lines at a time, while each band's GEMMs prefetch the next band.

mod backward;
mod convolution;
mod forward;
mod fourier;
mod norm;
mod pool;
mod spectrum;

use std::ops::Range;

use self::convolution::{Convolution, Spectra};
use self::norm::BatchNorm;
use self::pool::{MaxPool, PoolCells};
use super::layers::affine::GemmFormats;
use super::simd::{AlignedBuffer, SimdLevel};
use crate::graph::{Layer, Network, NodeId, Shape};
use crate::slice::CACHE_LINE_FLOATS;

/// An image activation that is stored: the input, or the output of a convolution.
struct StoredActivation {
    channel_count: usize,
    pixel_stride: usize,
    /// The parameter range of the batch norm that follows, if any.
    norm: Option<Range<usize>>,
}

/// Convolution `n` reads `activations[n]` and writes `activations[n + 1]`.
pub struct ImageStack {
    simd_level: SimdLevel,
    side: usize,
    activations: Vec<StoredActivation>,
    pub convolutions: Vec<Convolution>,
    pool: MaxPool,
    /// The vector node that the pooling layer produces.
    pub output: NodeId,
}

/// The purpose of a forward pass over images.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImageMode {
    /// Processes images one at a time with the running statistics, which needs less memory.
    Inference,
    /// Stores activations for the backward pass, and normalises with the running statistics.
    FrozenStatistics,
    /// Stores activations for the backward pass, and normalises with the batch's statistics.
    BatchStatistics,
}

/// The images of one forward pass.
pub struct ImageBatch<'a> {
    /// The concatenated images, each in channel-major order.
    pub input: &'a [f32],
    /// The output rows, one per image.
    pub rows: Range<usize>,
    pub mode: ImageMode,
}

/// One thread's working memory for image layers.
#[derive(Default)]
pub struct ImageWorkspace {
    activation_buffers: Vec<AlignedBuffer>,
    norms: Vec<BatchNorm>,
    cells: PoolCells,
    /// The gradients of a convolution's normalised input and normalised output.
    gradient_buffers: [AlignedBuffer; 2],
    spectra: Spectra,
    /// One line of the output gradient, with respect to the batch norm's output and input.
    lines: [AlignedBuffer; 2],
    /// The number of images in the last forward pass.
    image_count: usize,
    /// Whether the last forward pass normalised with the batch's statistics.
    uses_batch_statistics: bool,
}

impl ImageStack {
    /// Returns `None` if `network` has no image layers. `formats` maps a layer index and the
    /// layer's input node to operand formats.
    pub fn new(
        network: &Network,
        simd_level: SimdLevel,
        formats: impl Fn(usize, NodeId) -> GemmFormats,
    ) -> Option<Self> {
        let Shape {
            side,
            channel_count,
        } = network.shapes()[0];
        let new_activation = |channel_count: usize| StoredActivation {
            channel_count,
            pixel_stride: channel_count.next_multiple_of(CACHE_LINE_FLOATS),
            norm: None,
        };
        let mut activations = vec![new_activation(channel_count)];
        let mut convolutions = Vec::new();
        for (index, layer) in network.layers().iter().enumerate() {
            let tensors = network.layer_tensors(index);
            let last = activations.last_mut()?;
            match *layer {
                Layer::BatchNorm { .. } => {
                    last.norm = Some(tensors[0].start..tensors[3].range().end)
                }
                Layer::Conv2d {
                    input,
                    kernel,
                    channel_count,
                    relu,
                } => {
                    convolutions.push(Convolution::new(
                        tensors,
                        side,
                        kernel,
                        relu,
                        formats(index, input),
                    ));
                    activations.push(new_activation(channel_count));
                }
                Layer::MaxPool { size, .. } => {
                    let pool = MaxPool {
                        side,
                        size,
                        channel_count: last.channel_count,
                        pixel_stride: last.pixel_stride,
                    };
                    return Some(Self {
                        simd_level,
                        side,
                        activations,
                        convolutions,
                        pool,
                        output: index + 1,
                    });
                }
                _ => break,
            }
        }
        None
    }

    /// Returns the element range of `lines` in a stored activation.
    fn get_range(&self, activation_index: usize, lines: Range<usize>) -> Range<usize> {
        let line_len = self.side * self.activations[activation_index].pixel_stride;
        lines.start * line_len..lines.end * line_len
    }

    /// Returns one line of a stored activation, or an empty slice if `line` is `None`.
    fn get_line<'a>(
        &self,
        activation_index: usize,
        line: Option<usize>,
        data: &'a [f32],
    ) -> &'a [f32] {
        line.map_or(&[], |line| {
            &data[self.get_range(activation_index, line..line + 1)]
        })
    }

    /// Returns as many lines as `band` has from the end of `band` on, truncated to `data`.
    fn get_next_band<'a>(
        &self,
        activation_index: usize,
        band: &Range<usize>,
        data: &'a [f32],
    ) -> &'a [f32] {
        let range = self.get_range(activation_index, band.clone());
        data.get(range.end..data.len().min(range.end + range.len()))
            .unwrap_or_default()
    }
}
