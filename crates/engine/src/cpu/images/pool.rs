//! Max pooling of images into a flat vector.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::norm::BatchNorm;
use crate::cpu::gemm::StridedVectors;
use crate::cpu::layers::matrix::MatrixRef;
use crate::cpu::simd::{AlignedBuffer, load, splat, store, vector_offsets};

pub struct MaxPool {
    pub side: usize,
    pub size: usize,
    pub channel_count: usize,
    pub pixel_stride: usize,
}

/// Per-cell results. Each buffer has one pixel stride of elements for each cell of each image.
#[derive(Default)]
pub struct PoolCells {
    /// The index of the first maximal pixel, as `f32`.
    argmax_indices: AlignedBuffer,
    /// The maximal pixel before normalisation.
    max_inputs: AlignedBuffer,
    /// The outputs in the forward pass, and their gradient in the backward pass.
    results: AlignedBuffer,
}

/// The destination of pooling one image.
pub struct PoolOutput<'a> {
    pub cells: &'a mut PoolCells,
    /// The index of the image in `cells`.
    pub image: usize,
    pub vector: &'a mut [f32],
}

impl MaxPool {
    pub fn cells_per_side(&self) -> usize {
        self.side.div_ceil(self.size)
    }

    /// Returns the number of pixels by which the first cell extends outside the image.
    fn leading_padding(&self) -> usize {
        (self.cells_per_side() * self.size - self.side) / 2
    }

    /// Returns the image lines, or columns, that `cell` covers.
    pub fn get_cell_range(&self, cell: usize) -> Range<usize> {
        let end = (cell + 1) * self.size - self.leading_padding();
        end.saturating_sub(self.size)..end.min(self.side)
    }

    pub fn reserve_cells(&self, cells: &mut PoolCells, image_count: usize) {
        for buffer in [
            &mut cells.argmax_indices,
            &mut cells.max_inputs,
            &mut cells.results,
        ] {
            buffer.ensure_len(image_count * self.cells_per_side().pow(2) * self.pixel_stride);
        }
    }

    /// Pools the cell `rows` of one image. `pixels` starts at the first line of those cells.
    /// `STORE_ARGMAX` keeps the values that the backward pass needs.
    #[inline(always)]
    pub fn forward<S: Simd, const STORE_ARGMAX: bool>(
        &self,
        simd: S,
        pixels: &[f32],
        norm: &BatchNorm,
        rows: Range<usize>,
        destination: PoolOutput,
    ) {
        let PoolOutput {
            cells:
                PoolCells {
                    argmax_indices,
                    max_inputs,
                    results,
                },
            image,
            vector: pooled,
        } = destination;
        let &Self {
            side,
            channel_count,
            pixel_stride,
            ..
        } = self;
        let cells_per_side = self.cells_per_side();
        let top = self.get_cell_range(rows.start).start * side;
        pooled[cells_per_side * cells_per_side * channel_count..].fill(0.0);
        for cell_index in rows.start * cells_per_side..rows.end * cells_per_side {
            let lines = self.get_cell_range(cell_index / cells_per_side);
            let columns = self.get_cell_range(cell_index % cells_per_side);
            let cell = (image * cells_per_side * cells_per_side + cell_index) * pixel_stride;
            for channel in vector_offsets(simd, channel_count) {
                let [gain, offset] = norm.load_scale_and_bias(simd, channel);
                let mut max_value = splat(simd, f32::MIN);
                let mut argmax = splat(simd, -1.0);
                let mut input = splat(simd, 0.0);
                for line in lines.clone() {
                    let first = line * side + columns.start;
                    let mut candidates = StridedVectors::new_reader(
                        simd,
                        &pixels[(first - top) * pixel_stride + channel..],
                        columns.len(),
                        pixel_stride,
                    );
                    let mut pixel = splat(simd, first as i32 as f32);
                    while let Some(candidate) = candidates.read_next() {
                        let normalised = candidate.mul_add(gain, offset);
                        let is_greater = normalised.simd_gt(max_value);
                        argmax = is_greater.select(pixel, argmax);
                        input = is_greater.select(candidate, input);
                        max_value = normalised.max(max_value);
                        pixel += 1.0;
                    }
                }
                if STORE_ARGMAX {
                    store(simd, argmax_indices, cell + channel, argmax);
                    store(simd, max_inputs, cell + channel, input);
                }
                store(simd, results, cell + channel, max_value);
            }
            pooled[cell_index * channel_count..][..channel_count]
                .copy_from_slice(&results[cell..][..channel_count]);
        }
    }

    /// Stores the gradient of `image_count` pooled vectors in `cells`, and accumulates the sums of
    /// `norm`.
    #[inline(always)]
    pub fn backward<S: Simd>(
        &self,
        simd: S,
        output_gradient: MatrixRef,
        image_count: usize,
        cells: &mut PoolCells,
        norm: &mut BatchNorm,
    ) {
        let image_len = self.cells_per_side().pow(2) * self.pixel_stride;
        for row in 0..image_count {
            let results = &mut cells.results[row * image_len..][..image_len];
            for (cell, pooled) in results
                .chunks_exact_mut(self.pixel_stride)
                .zip(output_gradient.get_row(row).chunks(self.channel_count))
            {
                cell[..self.channel_count].copy_from_slice(pooled);
            }
            norm.accumulate_gradient(
                simd,
                results,
                &cells.max_inputs[row * image_len..][..image_len],
            );
        }
    }

    /// Writes the gradient of one `line` of the normalised images. Lines are numbered across
    /// images.
    #[inline(always)]
    pub fn scatter_gradient<S: Simd>(
        &self,
        simd: S,
        cells: &PoolCells,
        line: usize,
        out: &mut [f32],
    ) {
        let &Self {
            side, pixel_stride, ..
        } = self;
        let cells_per_side = self.cells_per_side();
        let zero = splat(simd, 0.0);
        let image = line / side;
        let line = line % side;
        let first =
            (image * cells_per_side + (line + self.leading_padding()) / self.size) * cells_per_side;
        for cell in 0..cells_per_side {
            for channel in vector_offsets(simd, self.channel_count) {
                let argmax = load(
                    simd,
                    &cells.argmax_indices,
                    (first + cell) * pixel_stride + channel,
                );
                let output_gradient = load(
                    simd,
                    &cells.results,
                    (first + cell) * pixel_stride + channel,
                );
                for column in self.get_cell_range(cell) {
                    let is_argmax = argmax.simd_eq((line * side + column) as i32 as f32);
                    store(
                        simd,
                        out,
                        column * pixel_stride + channel,
                        is_argmax.select(output_gradient, zero),
                    );
                }
            }
        }
    }
}
