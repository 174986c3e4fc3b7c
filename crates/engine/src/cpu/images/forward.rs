//! The forward pass of the image layers.

use std::ops::Range;

use fearless_simd::dispatch;

use super::convolution::{BAND_TILES, Spectra};
use super::norm::BatchNorm;
use super::pool::PoolOutput;
use super::{ImageBatch, ImageMode, ImageStack, ImageWorkspace};
use crate::cpu::layers::affine::LayerScratch;
use crate::cpu::layers::matrix::MatrixMut;
use crate::cpu::simd::AlignedBuffer;

impl ImageStack {
    /// Runs the images of `batch`, and writes the pooled vectors to `batch.rows` of `out`.
    pub fn forward(
        &self,
        parameters: &[f32],
        batch: ImageBatch,
        out: &mut MatrixMut,
        workspace: &mut ImageWorkspace,
        scratch: &mut LayerScratch,
    ) {
        let ImageBatch { input, rows, mode } = batch;
        if workspace.activation_buffers.len() < self.activations.len() {
            workspace
                .activation_buffers
                .resize_with(self.activations.len(), AlignedBuffer::default);
            workspace
                .norms
                .resize_with(self.activations.len(), BatchNorm::default);
        }
        workspace
            .norms
            .iter_mut()
            .zip(&self.activations)
            .for_each(|(norm, activation)| {
                norm.reset(activation.channel_count, activation.pixel_stride)
            });
        workspace.image_count = rows.len();
        workspace.uses_batch_statistics = mode == ImageMode::BatchStatistics;
        self.pool.reserve_cells(&mut workspace.cells, rows.len());
        let images = input.chunks_exact(input.len() / rows.len());
        if mode == ImageMode::Inference
            && self
                .convolutions
                .iter()
                .all(|layer| layer.has_single_row_kernel())
        {
            (0..self.activations.len())
                .for_each(|index| self.prepare_forward(index, parameters, &mut workspace.norms));
            for (image, row) in images.zip(rows) {
                self.forward_by_strips(parameters, image, out.get_row(row), workspace, scratch);
            }
            return;
        }
        for (index, image) in images.enumerate() {
            let buffer = workspace.activation_buffers[0]
                .ensure_len(self.get_range(0, 0..rows.len() * self.side).end);
            let pixels = &mut buffer[self.get_range(0, index * self.side..(index + 1) * self.side)];
            self.copy_image_lines(image, 0, pixels);
            self.accumulate_statistics(
                0,
                workspace.uses_batch_statistics,
                pixels,
                &mut workspace.norms,
            );
        }
        self.prepare_forward(0, parameters, &mut workspace.norms);
        for index in 1..self.activations.len() {
            self.compute_activation(index, parameters, workspace, scratch);
            self.prepare_forward(index, parameters, &mut workspace.norms);
        }
        let ImageWorkspace {
            activation_buffers,
            norms,
            cells,
            ..
        } = workspace;
        let last = self.convolutions.len();
        for (image, row) in rows.enumerate() {
            let pixels = &activation_buffers[last]
                [self.get_range(last, image * self.side..(image + 1) * self.side)];
            let destination = PoolOutput {
                cells,
                image,
                vector: out.get_row(row),
            };
            let norm = &norms[last];
            let cell_rows = 0..self.pool.cells_per_side();
            dispatch!(self.simd_level.level, simd => {
                self.pool
                    .forward::<_, true>(simd, pixels, norm, cell_rows, destination)
            });
        }
    }

    /// Computes stored activation `index` for all images from the preceding activation.
    fn compute_activation(
        &self,
        index: usize,
        parameters: &[f32],
        workspace: &mut ImageWorkspace,
        scratch: &mut LayerScratch,
    ) {
        let ImageWorkspace {
            activation_buffers,
            norms,
            spectra,
            image_count,
            uses_batch_statistics,
            ..
        } = workspace;
        let previous = index - 1;
        let layer = &self.convolutions[previous];
        let [.., source, output] = &mut activation_buffers[..=index] else {
            unreachable!("activation 0 is the input")
        };
        let output = output.ensure_len(self.get_range(index, 0..*image_count * self.side).end);
        for band in layer.iter_bands(*image_count) {
            self.transform_band(previous, &band, source, &norms[previous], spectra);
            let regions = [
                &output[self.get_range(index, band.clone())],
                self.get_next_band(previous, &band, source),
            ];
            scratch.gemm_scratch.queue_prefetch(regions);
            layer.forward.filter_band(self.simd_level, spectra, scratch);
            for (line_index, line) in band.enumerate() {
                let pixels = &mut output[self.get_range(index, line..line + 1)];
                spectra.write_line(
                    self.simd_level,
                    line_index,
                    Some(&parameters[layer.bias.range()]),
                    layer.relu,
                    pixels,
                );
                self.accumulate_statistics(index, *uses_batch_statistics, pixels, norms);
            }
        }
    }

    /// Runs a few lines at a time through all layers, so that activations stay in cache.
    fn forward_by_strips(
        &self,
        parameters: &[f32],
        image: &[f32],
        pooled: &mut [f32],
        workspace: &mut ImageWorkspace,
        scratch: &mut LayerScratch,
    ) {
        let ImageWorkspace {
            activation_buffers,
            norms,
            cells,
            spectra,
            ..
        } = workspace;
        let last = self.convolutions.len();
        let tiles_per_line = self
            .convolutions
            .last()
            .map_or(1, |layer| layer.tiles_per_line());
        let cells_per_side = self.pool.cells_per_side();
        let cell_rows_per_strip = BAND_TILES.div_ceil(tiles_per_line * self.pool.size);
        for first in (0..cells_per_side).step_by(cell_rows_per_strip) {
            let cell_rows = first..cells_per_side.min(first + cell_rows_per_strip);
            let lines = self.pool.get_cell_range(first).start
                ..self.pool.get_cell_range(cell_rows.end - 1).end;
            let strip = &mut activation_buffers[0];
            let strip_lines = 0..lines.len();
            self.copy_image_lines(
                image,
                lines.start,
                strip.ensure_len(self.get_range(0, strip_lines.clone()).end),
            );
            for (index, layer) in self.convolutions.iter().enumerate() {
                self.transform_band(index, &strip_lines, strip, &norms[index], spectra);
                layer.forward.filter_band(self.simd_level, spectra, scratch);
                let pixels = strip.ensure_len(self.get_range(index + 1, strip_lines.clone()).end);
                for (line_index, pixels) in pixels
                    .chunks_exact_mut(self.get_range(index + 1, 0..1).end)
                    .enumerate()
                {
                    spectra.write_line(
                        self.simd_level,
                        line_index,
                        Some(&parameters[layer.bias.range()]),
                        layer.relu,
                        pixels,
                    );
                }
            }
            let destination = PoolOutput {
                cells,
                image: 0,
                vector: pooled,
            };
            let norm = &norms[last];
            dispatch!(self.simd_level.level, simd => {
                self.pool
                    .forward::<_, false>(simd, strip, norm, cell_rows, destination)
            });
        }
    }

    /// Transforms the input lines that convolution `index` reads for `band`.
    fn transform_band(
        &self,
        index: usize,
        band: &Range<usize>,
        source: &[f32],
        norm: &BatchNorm,
        spectra: &mut Spectra,
    ) {
        let lines =
            self.convolutions[index]
                .forward
                .begin_band(band, self.side, &mut spectra.filter_input);
        for (line_index, line) in lines.enumerate() {
            spectra.filter_input.transform_line(
                self.simd_level,
                line_index,
                self.get_line(index, line, source),
                Some(norm),
            );
        }
    }

    /// Fills `pixels` with the lines of the channel-major `image` from `first_line` on.
    fn copy_image_lines(&self, image: &[f32], first_line: usize, pixels: &mut [f32]) {
        let pixel_stride = self.activations[0].pixel_stride;
        pixels.fill(0.0);
        for (channel, plane) in image.chunks_exact(self.side * self.side).enumerate() {
            let plane = &plane[first_line * self.side..];
            pixels
                .chunks_exact_mut(pixel_stride)
                .zip(plane)
                .for_each(|(pixel, element)| pixel[channel] = *element);
        }
    }

    fn accumulate_statistics(
        &self,
        activation_index: usize,
        uses_batch_statistics: bool,
        pixels: &[f32],
        norms: &mut [BatchNorm],
    ) {
        if uses_batch_statistics && self.activations[activation_index].norm.is_some() {
            dispatch!(self.simd_level.level, simd => {
                norms[activation_index].accumulate_statistics(simd, pixels)
            });
        }
    }

    fn prepare_forward(
        &self,
        activation_index: usize,
        parameters: &[f32],
        norms: &mut [BatchNorm],
    ) {
        if let Some(tensors) = &self.activations[activation_index].norm {
            norms[activation_index].prepare_forward(&parameters[tensors.clone()]);
        }
    }
}
