//! Muon: a momentum update that is approximately orthogonalised.

use fearless_simd::dispatch;

use super::gemm::{
    Axis, GemmOutput, GemmScratch, IndexRun, Lhs, LhsBuffer, MatrixView, OperandFormat, PackedRhs,
    TapWindow, run_gemm,
};
use super::simd::{AlignedBuffer, SimdLevel};
use crate::graph::Tensor;
use crate::slice::{dot, flush_subnormal};

const MOMENTUM: f32 = 0.95;
/// The published coefficients of the odd quintic that each Newton-Schulz iteration applies to the
/// singular values.
const NEWTON_SCHULZ_COEFFICIENTS: [f32; 3] = [3.4445, -4.775, 2.0315];

/// The scalar factors of one update.
#[derive(Clone, Copy)]
pub struct UpdateFactors {
    /// Scales the gradient down to the maximum norm.
    pub clip_factor: f32,
    pub learning_rate: f32,
    /// Scales the weights, for decoupled weight decay.
    pub decay_factor: f32,
}

/// The working memory for one matrix.
#[derive(Default)]
pub struct Muon {
    direction: AlignedBuffer,
    next: AlignedBuffer,
    gram: AlignedBuffer,
    polynomial: AlignedBuffer,
    lhs: LhsBuffer,
    packed: PackedRhs,
    scratch: GemmScratch,
}

impl Muon {
    #[inline(always)]
    pub fn step(
        &mut self,
        tensor: &Tensor,
        format: OperandFormat,
        values: &mut [f32],
        mean: &mut [f32],
        gradient: &[f32],
        factors: UpdateFactors,
    ) {
        let UpdateFactors {
            clip_factor,
            learning_rate,
            decay_factor,
        } = factors;
        let direction = self.direction.ensure_len(values.len());
        for ((direction, mean), derivative) in direction.iter_mut().zip(mean).zip(gradient) {
            let derivative = derivative * clip_factor;
            *mean = flush_subnormal(derivative + MOMENTUM * (*mean - derivative));
            *direction = derivative + MOMENTUM * (*mean - derivative);
        }
        let inverse_norm = 1.0 / (dot(direction, direction).sqrt() + 1e-12);
        direction
            .iter_mut()
            .for_each(|value| *value *= inverse_norm);
        (0..5).for_each(|_| self.run_newton_schulz(tensor, format));
        // This scale matches the RMS of a typical Adam update, so both optimisers share one
        // learning rate.
        let step_size =
            learning_rate * 0.2 * (tensor.row_count.max(tensor.column_count) as f32).sqrt();
        values
            .iter_mut()
            .zip(self.direction.iter())
            .for_each(|(value, step)| *value = *value * decay_factor - step_size * step);
    }

    /// Computes `X = X (a + b G + c G²)`, where `G = Xᵀ X`.
    fn run_newton_schulz(&mut self, tensor: &Tensor, format: OperandFormat) {
        let simd_level = SimdLevel::detect();
        let row_stride = tensor.row_stride();
        let [a, b, c] = NEWTON_SCHULZ_COEFFICIENTS;
        let all_rows = IndexRun::from_len(tensor.row_count);
        let all_columns = IndexRun::from_len(tensor.column_count);
        let Self {
            direction,
            next,
            gram,
            polynomial,
            lhs,
            packed,
            scratch,
        } = self;
        let window = |data, positions| TapWindow {
            data,
            row_stride,
            channel_count: tensor.column_count,
            positions,
            taps: &[0],
        };
        let mut multiply_into =
            |lhs: Lhs, rhs: &PackedRhs, out: &mut AlignedBuffer, rows: &[IndexRun]| {
                let gemm_output = GemmOutput::new(
                    out.ensure_len(rows[0].len * row_stride),
                    Axis::new(rows, row_stride),
                    false,
                );
                run_gemm(simd_level, lhs, rhs, gemm_output, scratch);
            };
        packed.pack_for_transposed_lhs(
            simd_level,
            format,
            MatrixView::new(direction, Axis::new(&all_rows, row_stride), &all_columns),
        );
        multiply_into(
            lhs.prepare_transposed_lhs(simd_level, format, window(direction, &all_rows)),
            packed,
            gram,
            &all_columns,
        );
        packed.pack(
            simd_level,
            format,
            MatrixView::new(gram, Axis::new(&all_columns, row_stride), &all_columns),
        );
        multiply_into(
            lhs.prepare_lhs(simd_level, format, window(gram, &all_columns)),
            packed,
            polynomial,
            &all_columns,
        );
        dispatch!(simd_level.level, _ => {
            polynomial
                .iter_mut()
                .zip(gram.iter())
                .for_each(|(polynomial, gram)| *polynomial = b * gram + c * *polynomial);
        });
        polynomial
            .iter_mut()
            .step_by(row_stride + 1)
            .for_each(|diagonal| *diagonal += a);
        packed.pack(
            simd_level,
            format,
            MatrixView::new(
                polynomial,
                Axis::new(&all_columns, row_stride),
                &all_columns,
            ),
        );
        multiply_into(
            lhs.prepare_lhs(simd_level, format, window(direction, &all_rows)),
            packed,
            next,
            &all_rows,
        );
        std::mem::swap(direction, next);
    }
}
