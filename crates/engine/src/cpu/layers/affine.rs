//! The GEMMs of a dense layer: one per input, for a block of rows.

use super::matrix::{InputGradient, MatrixMut, MatrixRef};
use crate::cpu::gemm;
use crate::cpu::gemm::{
    Axis, GemmOutput, GemmScratch, IndexRun, InitialValue, LhsBuffer, MatrixView, OperandFormat,
    PackedRhs, TapWindow, UnpackedRhs, multiply_sparse_row, run_gemm,
};
use crate::cpu::simd::SimdLevel;
use crate::graph::{NodeId, Tensor};

/// Buffers that dense and convolution layers reuse.
#[derive(Default)]
pub struct LayerScratch {
    pub gemm_scratch: GemmScratch,
    pub lhs: LhsBuffer,
    pub output_gradient: PackedRhs,
}

/// The operand formats of the three GEMMs of one input.
#[derive(Clone, Copy)]
pub struct GemmFormats {
    pub forward: OperandFormat,
    pub weight_gradient: OperandFormat,
    pub input_gradient: OperandFormat,
}

/// One input of a dense layer, with the corresponding rows of the weight.
pub struct AffineInput {
    pub node: NodeId,
    channel_count: usize,
    /// The row offset of each tap from the start of the input's buffer.
    pub taps: Vec<usize>,
    pub formats: GemmFormats,
    /// The weight's rows for each tap.
    weight_rows: Vec<IndexRun>,
    pub weights: PackedRhs,
    /// The transposed weights of each tap.
    transposed: Vec<PackedRhs>,
}

impl AffineInput {
    pub fn new(node: NodeId, channel_count: usize, taps: Vec<usize>, formats: GemmFormats) -> Self {
        Self {
            node,
            channel_count,
            taps,
            formats,
            weight_rows: Vec::new(),
            weights: PackedRhs::default(),
            transposed: Vec::new(),
        }
    }

    fn weight_row_range(&self) -> [IndexRun; 1] {
        [IndexRun {
            start: self.weight_rows[0].start,
            len: self.taps.len() * self.channel_count,
        }]
    }

    /// Writes the input's gradient to `gemm_output`, once per tap. Does nothing for the network
    /// input.
    pub fn backward_to_input(
        &self,
        simd_level: SimdLevel,
        output_gradient: MatrixRef,
        positions: &[IndexRun],
        gemm_output: GemmOutput,
        scratch: &mut LayerScratch,
    ) {
        if self.node == 0 {
            return;
        }
        let current_row_tap = [output_gradient.layout.history_row_count];
        let output_gradient = scratch.lhs.prepare_lhs(
            simd_level,
            self.formats.input_gradient,
            output_gradient.to_window(positions, &current_row_tap),
        );
        for (tap, transposed) in self.taps.iter().zip(&self.transposed) {
            let gemm_output = GemmOutput {
                data: &mut gemm_output.data[tap * gemm_output.rows.stride..],
                ..gemm_output
            };
            run_gemm(
                simd_level,
                output_gradient,
                transposed,
                gemm_output,
                &mut scratch.gemm_scratch,
            );
        }
    }
}

/// A [`Layer::Dense`](crate::Layer::Dense) with packed weights.
pub struct Affine {
    pub inputs: Vec<AffineInput>,
    weight: Tensor,
    pub bias: Tensor,
    pub relu: bool,
    /// Whether the preceding GEMM always leaves this layer's LHS in the scratch buffer.
    pub reuses_lhs: bool,
}

impl Affine {
    pub fn new(tensors: &[Tensor], mut inputs: Vec<AffineInput>, relu: bool) -> Self {
        let mut start = 0;
        for AffineInput {
            taps,
            channel_count,
            weight_rows,
            ..
        } in &mut inputs
        {
            *weight_rows = (0..taps.len())
                .map(|tap| IndexRun {
                    start: start + tap * *channel_count,
                    len: *channel_count,
                })
                .collect();
            start += taps.len() * *channel_count;
        }
        Self {
            inputs,
            weight: tensors[0],
            bias: tensors[1],
            relu,
            reuses_lhs: false,
        }
    }

    /// Rounds the weights of emulated bf16 GEMMs in place, because the single-row kernel reads
    /// unpacked weights.
    pub fn round_weights(&self, parameters: &mut [f32]) {
        for input in self
            .inputs
            .iter()
            .filter(|input| input.formats.forward == OperandFormat::Bf16Emulated)
        {
            let [IndexRun { start, len }] = input.weight_row_range();
            let rows = self.weight.rows_mut(parameters).skip(start).take(len);
            rows.flatten()
                .for_each(|weight| *weight = gemm::round_to_bf16(*weight));
        }
    }

    /// Packs the weights for the forward pass and, if `is_training`, the backward pass.
    pub fn pack_weights(&mut self, simd_level: SimdLevel, parameters: &[f32], is_training: bool) {
        let weights = &parameters[self.weight.range()];
        let row_stride = self.weight.row_stride();
        let columns = IndexRun::from_len(self.weight.column_count);
        for input in &mut self.inputs {
            let matrix =
                MatrixView::new(weights, Axis::new(&input.weight_rows, row_stride), &columns);
            input
                .weights
                .pack(simd_level, input.formats.forward, matrix);
            if !is_training || input.node == 0 {
                continue;
            }
            let channels = IndexRun::from_len(input.channel_count);
            input
                .transposed
                .resize_with(input.taps.len(), PackedRhs::default);
            for (packed, tap) in input.transposed.iter_mut().zip(&input.weight_rows) {
                let outputs = [IndexRun {
                    start: tap.start * row_stride,
                    len: self.weight.column_count,
                }];
                let matrix = MatrixView::new(weights, Axis::new(&channels, row_stride), &outputs)
                    .transposed();
                packed.pack(simd_level, input.formats.input_gradient, matrix);
            }
        }
    }

    /// Describes the output of the GEMM of input `input_index`. The first input starts from the
    /// bias, and the last applies the ReLU.
    #[inline(always)]
    pub fn build_output<'a>(
        &self,
        parameters: &'a [f32],
        input_index: usize,
        data: &'a mut [f32],
        rows: Axis<'a>,
    ) -> GemmOutput<'a> {
        let start = if input_index == 0 {
            InitialValue::Bias(&parameters[self.bias.range()])
        } else {
            InitialValue::Existing
        };
        GemmOutput {
            data,
            rows,
            start,
            relu: self.relu && input_index + 1 == self.inputs.len(),
        }
    }

    /// Accumulates the gradient of the weights of one input.
    pub fn backward_to_weights(
        &self,
        simd_level: SimdLevel,
        input: &AffineInput,
        operands: &BackwardOperands,
        positions: &[IndexRun],
        parameter_gradient: &mut [f32],
        scratch: &mut LayerScratch,
    ) {
        let format = input.formats.weight_gradient;
        let rows = input.weight_row_range();
        let columns = IndexRun::from_len(self.weight.column_count);
        let output_gradient = &*operands.output_gradient;
        let output_gradient = MatrixView::new(
            &output_gradient.data[output_gradient.layout.row_offset(0)..],
            Axis::new(positions, output_gradient.layout.row_stride),
            &columns,
        );
        scratch
            .output_gradient
            .pack_for_transposed_lhs(simd_level, format, output_gradient);
        let lhs = scratch.lhs.prepare_transposed_lhs(
            simd_level,
            format,
            operands.input.to_window(positions, &input.taps),
        );
        let gemm_output = GemmOutput::new(
            &mut parameter_gradient[self.weight.range()],
            Axis::new(&rows, self.weight.row_stride()),
            true,
        );
        run_gemm(
            simd_level,
            lhs,
            &scratch.output_gradient,
            gemm_output,
            &mut scratch.gemm_scratch,
        );
    }
}

/// The matrices of the backward pass through one input of a dense layer.
pub struct BackwardOperands<'a, 'b> {
    pub input: MatrixRef<'a>,
    pub output: MatrixRef<'a>,
    /// Masked in place by the ReLU.
    pub output_gradient: &'a mut MatrixMut<'b>,
    pub input_gradient: InputGradient<'a>,
}

/// An [`Affine`] with the parameters and the SIMD level of a forward pass.
#[derive(Clone, Copy)]
pub struct BoundAffine<'a> {
    pub affine: &'a Affine,
    pub simd_level: SimdLevel,
    pub parameters: &'a [f32],
}

impl BoundAffine<'_> {
    /// Computes the rows at `positions` into `rows` of `out`. `read` returns the activations of a
    /// node.
    #[inline(always)]
    pub fn forward<'b>(
        self,
        read: impl Fn(NodeId) -> MatrixRef<'b>,
        positions: &[IndexRun],
        out: &mut [f32],
        rows: Axis,
        scratch: &mut LayerScratch,
    ) {
        let Self {
            affine,
            simd_level,
            parameters,
        } = self;
        for (index, input) in affine.inputs.iter().enumerate() {
            let window = read(input.node).to_window(positions, &input.taps);
            let format = input.formats.forward;
            let gemm_output = affine.build_output(parameters, index, out, rows);
            if affine.reuses_lhs
                && matches!(
                    format,
                    OperandFormat::Bf16Packed | OperandFormat::Int8Packed
                )
            {
                run_gemm(
                    simd_level,
                    scratch.lhs.reuse_lhs(format, window),
                    &input.weights,
                    gemm_output,
                    &mut scratch.gemm_scratch,
                );
            } else {
                self.multiply_input(input, window, gemm_output, scratch);
            }
        }
    }

    /// Runs the GEMM of one input, without reusing a packed LHS.
    pub fn multiply_input(
        self,
        input: &AffineInput,
        window: TapWindow,
        gemm_output: GemmOutput,
        scratch: &mut LayerScratch,
    ) {
        let Self {
            affine: Affine { weight, .. },
            simd_level,
            parameters,
        } = self;
        let LayerScratch {
            gemm_scratch, lhs, ..
        } = scratch;
        let format = input.formats.forward;
        if matches!(
            (window.positions, format),
            (
                [IndexRun { len: 1, .. }],
                OperandFormat::F32 | OperandFormat::Bf16Emulated
            )
        ) && input.weights.has_sequential_sums()
        {
            let data =
                &parameters[weight.start + input.weight_rows[0].start * weight.row_stride()..];
            let weights = UnpackedRhs {
                data,
                column_count: weight.column_count,
                format,
            };
            multiply_sparse_row(simd_level, window, weights, gemm_output, gemm_scratch);
        } else {
            run_gemm(
                simd_level,
                lhs.prepare_lhs(simd_level, format, window),
                &input.weights,
                gemm_output,
                gemm_scratch,
            );
        }
    }
}
