//! The backward pass of the image layers, one band at a time.

use std::ops::Range;

use fearless_simd::dispatch;

use super::{ImageStack, ImageWorkspace};
use crate::cpu::layers::affine::LayerScratch;
use crate::cpu::layers::matrix::MatrixRef;
use crate::cpu::simd::SimdLevel;

impl ImageStack {
    /// Accumulates into `parameter_gradient`, given the gradient of the last forward pass's output.
    pub fn backward(
        &self,
        output_gradient: MatrixRef,
        parameter_gradient: &mut [f32],
        workspace: &mut ImageWorkspace,
        scratch: &mut LayerScratch,
    ) {
        let last = self.convolutions.len();
        let image_count = workspace.image_count;
        let ImageWorkspace { cells, norms, .. } = workspace;
        dispatch!(self.simd_level.level, simd => {
            self.pool
                .backward(simd, output_gradient, image_count, cells, &mut norms[last])
        });
        for (index, activation) in self.activations.iter().enumerate().rev() {
            if index < last {
                workspace.gradient_buffers.swap(0, 1);
                for band in self.convolutions[index].iter_bands(image_count) {
                    self.backward_band(index, band, parameter_gradient, workspace, scratch);
                }
                self.convolutions[index]
                    .add_weight_gradient(&workspace.spectra, parameter_gradient);
            }
            if let Some(tensors) = &activation.norm {
                let measured_pixel_count = workspace
                    .uses_batch_statistics
                    .then_some(image_count * self.side * self.side);
                workspace.norms[index].prepare_backward(
                    measured_pixel_count,
                    &mut parameter_gradient[tensors.clone()],
                );
            }
        }
    }

    fn backward_band(
        &self,
        index: usize,
        band: Range<usize>,
        parameter_gradient: &mut [f32],
        workspace: &mut ImageWorkspace,
        scratch: &mut LayerScratch,
    ) {
        let ImageWorkspace {
            activation_buffers,
            norms,
            cells,
            gradient_buffers: [input_gradient, output_gradient],
            spectra,
            lines: [scattered, pre_norm_gradient],
            ..
        } = workspace;
        let convolution = &self.convolutions[index];
        let simd_level @ SimdLevel { level } = self.simd_level;
        let source = &activation_buffers[index];
        let output = &activation_buffers[index + 1];
        let is_last = index + 1 == self.convolutions.len();
        for (line_index, line) in convolution
            .backward
            .begin_band(&band, self.side, &mut spectra.filter_input)
            .enumerate()
        {
            let output = self.get_line(index + 1, line, output);
            let pre_norm_gradient = pre_norm_gradient.ensure_len(output.len());
            if let Some(line) = line {
                let output_gradient = if is_last {
                    let scattered = scattered.ensure_len(output.len());
                    dispatch!(level, simd => {
                        self.pool.scatter_gradient(simd, cells, line, scattered)
                    });
                    scattered
                } else {
                    self.get_line(index + 1, Some(line), output_gradient)
                };
                let bias_gradient = band
                    .contains(&line)
                    .then_some(&mut parameter_gradient[convolution.bias.range()]);
                let norm = &norms[index + 1];
                let relu = convolution.relu;
                dispatch!(level, simd => {
                    norm.backward(
                        simd,
                        output_gradient,
                        output,
                        relu,
                        pre_norm_gradient,
                        bias_gradient,
                    )
                });
            }
            spectra
                .filter_input
                .transform_line(simd_level, line_index, pre_norm_gradient, None);
        }
        convolution.reset_input(&band, spectra);
        for (line_index, line) in band.clone().enumerate() {
            spectra.input.transform_line(
                simd_level,
                line_index,
                self.get_line(index, Some(line), source),
                Some(&norms[index]),
            );
        }
        let input_gradient = input_gradient.ensure_len(
            self.get_range(index, 0..workspace.image_count * self.side)
                .end,
        );
        scratch.gemm_scratch.queue_prefetch([
            &input_gradient[self.get_range(index, band.clone())],
            self.get_next_band(index + 1, &band, output),
            if is_last {
                &[]
            } else {
                self.get_next_band(index + 1, &band, output_gradient)
            },
            self.get_next_band(index, &band, source),
        ]);
        convolution.accumulate_band(simd_level, band.start == 0, spectra, scratch);
        convolution
            .backward
            .filter_band(simd_level, spectra, scratch);
        for (line_index, line) in band.enumerate() {
            let range = self.get_range(index, line..line + 1);
            spectra.write_line(
                simd_level,
                line_index,
                None,
                false,
                &mut input_gradient[range.clone()],
            );
            if self.activations[index].norm.is_some() {
                dispatch!(level, simd => {
                    norms[index].accumulate_gradient(
                        simd,
                        &input_gradient[range.clone()],
                        &source[range],
                    )
                });
            }
        }
    }
}
