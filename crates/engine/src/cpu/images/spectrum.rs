//! The spectrum of a band of lines: one matrix per frequency, with one row per tile.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::fourier::{self, ComplexTile, FREQUENCY_COUNT, for_each_bin, for_each_tile_pixel};
use super::norm::BatchNorm;
use crate::cpu::gemm::{OperandFormat, StridedVectors, pack_bf16_pair};
use crate::cpu::simd::{AlignedBuffer, SimdLevel, align_stack, load, pad_row_stride, splat};
use crate::graph::FFT_TILE_LEN;
use crate::slice::CACHE_LINE_FLOATS;

/// The division of a line into tiles.
#[derive(Clone, Copy, Default)]
pub struct Tiling {
    pub tile_count: usize,
    /// The distance between tiles, which equals the number of valid output pixels per tile.
    pub hop: usize,
}

/// The role of a spectrum in a GEMM, which determines the row layout.
#[derive(Clone, Copy, Default)]
pub enum SpectrumRole {
    /// Overlapping tiles that start `left_padding` pixels early. An imaginary part shares a word
    /// with the real part in packed bf16, has a separate column in int8 (see
    /// [`complex_column_indices`]), and has a separate row in the formats with one operand per
    /// word.
    Lhs { left_padding: usize },
    /// Like `Lhs`, but the tiles do not overlap, and each channel has a second column that is
    /// multiplied by `i`.
    Rhs,
    /// `f32` results, with separate columns for the real and imaginary parts.
    #[default]
    Product,
}

/// Returns the two columns of `channel` in a row with two columns per channel. The two kinds
/// alternate by cache lines, so all but the last few columns are aligned and none is wasted.
#[inline(always)]
pub fn complex_column_indices(channel: usize, channel_count: usize) -> [usize; 2] {
    let line_start = channel / CACHE_LINE_FLOATS * CACHE_LINE_FLOATS;
    [
        line_start + channel,
        line_start + channel + CACHE_LINE_FLOATS.min(channel_count - line_start),
    ]
}

#[derive(Default)]
pub struct Spectrum {
    data: AlignedBuffer,
    role: SpectrumRole,
    format: OperandFormat,
    tiling: Tiling,
    channel_count: usize,
    /// The total over all lines.
    pub tile_count: usize,
    pub row_stride: usize,
    /// The distance between frequencies, in elements.
    frequency_stride: usize,
}

impl Spectrum {
    /// Sets the layout for `line_count` lines, and grows the buffer.
    pub fn reset(
        &mut self,
        role: SpectrumRole,
        format: OperandFormat,
        tiling: Tiling,
        line_count: usize,
        channel_count: usize,
    ) {
        self.role = role;
        self.format = format;
        self.tiling = tiling;
        self.channel_count = channel_count;
        self.tile_count = line_count * tiling.tile_count;
        self.row_stride = pad_row_stride(match role {
            SpectrumRole::Lhs { .. } => self.lhs_word_count(),
            SpectrumRole::Rhs => 2 * channel_count.next_multiple_of(CACHE_LINE_FLOATS),
            SpectrumRole::Product => 2 * channel_count,
        });
        // The extra cache line absorbs the last vector's overrun, and an odd line count spreads the
        // frequencies over the cache sets.
        self.frequency_stride =
            ((self.row_count() * self.row_stride / CACHE_LINE_FLOATS + 1) | 1) * CACHE_LINE_FLOATS;
        self.data
            .ensure_len(FREQUENCY_COUNT * self.frequency_stride);
    }

    /// Returns the number of words in an LHS row.
    pub fn lhs_word_count(&self) -> usize {
        if self.format == OperandFormat::Int8Packed {
            2 * self.channel_count
        } else {
            self.channel_count
        }
    }

    pub fn rows_per_tile(&self) -> usize {
        let is_single_row = matches!(
            (self.role, self.format),
            (SpectrumRole::Product, _) | (_, OperandFormat::Bf16Packed | OperandFormat::Int8Packed)
        );
        if is_single_row { 1 } else { 2 }
    }

    pub fn row_count(&self) -> usize {
        self.rows_per_tile() * self.tile_count
    }

    pub fn get_frequency(&self, frequency: usize) -> &[f32] {
        &self.data[frequency * self.frequency_stride..][..self.frequency_stride]
    }

    pub fn get_frequency_mut(&mut self, frequency: usize) -> &mut [f32] {
        &mut self.data[frequency * self.frequency_stride..][..self.frequency_stride]
    }

    /// Returns the pixels of a line that `tile` reads, and the number of leading zeros.
    fn get_tile_range(&self, tile: usize) -> (Range<usize>, usize) {
        let first = tile * self.tiling.hop;
        match self.role {
            SpectrumRole::Lhs { left_padding } => (
                first.saturating_sub(left_padding)..first + FFT_TILE_LEN - left_padding,
                left_padding.saturating_sub(first),
            ),
            _ => (first..first + self.tiling.hop, 0),
        }
    }

    /// Transforms one line, applying `norm` first. Empty `pixels` represent a line of zeros.
    pub fn transform_line(
        &mut self,
        simd_level: SimdLevel,
        line: usize,
        pixels: &[f32],
        norm: Option<&BatchNorm>,
    ) {
        dispatch!(simd_level.level, simd => {
            self.transform_tiles(simd, line, pixels, norm)
        });
    }

    #[inline(always)]
    fn transform_tiles<S: Simd>(
        &mut self,
        simd: S,
        line: usize,
        pixels: &[f32],
        norm: Option<&BatchNorm>,
    ) {
        align_stack();
        let lane_count = S::f32s::LEN;
        let zero = splat(simd, 0.0);
        let pixel_stride = self.channel_count.next_multiple_of(CACHE_LINE_FLOATS);
        let side = pixels.len() / pixel_stride;
        for tile in 0..self.tiling.tile_count {
            let (pixel_range, leading_zeros) = self.get_tile_range(tile);
            let pixel_count = pixel_range.end.min(side).saturating_sub(pixel_range.start);
            let row = (line * self.tiling.tile_count + tile) * self.row_stride;
            // In reverse order, because the last vector's padding overlaps the start of the second
            // columns.
            for vector in (0..self.channel_count.div_ceil(lane_count)).rev() {
                let offset = vector * lane_count;
                let mut parts = [[zero; FREQUENCY_COUNT]; 2];
                let [gain, bias] = match norm {
                    Some(norm) => norm.load_scale_and_bias(simd, offset),
                    None => [splat(simd, 1.0), zero],
                };
                let pixels = pixels
                    .get(pixel_range.start * pixel_stride + offset..)
                    .unwrap_or_default();
                let mut pixels =
                    StridedVectors::new_reader(simd, pixels, pixel_count, pixel_stride);
                'tile: {
                    for_each_tile_pixel!(half, n => {
                        // The left padding never exceeds half a tile.
                        if half == 1 || n >= leading_zeros {
                            let Some(pixel) = pixels.read_next() else { break 'tile };
                            parts[half][n] = pixel.mul_add(gain, bias);
                        }
                    });
                }
                fourier::transform_forward::<S>(&mut parts);
                let [first_column, second_column] =
                    complex_column_indices(offset, self.channel_count);
                if self.format == OperandFormat::Int8Packed {
                    self.store_component(simd, row + first_column, &parts[0]);
                    self.store_component(simd, row + second_column, &parts[1]);
                    // The last imaginary columns may end within a vector, and the whole vector
                    // affects the int8 scale.
                    if offset + lane_count >= self.channel_count
                        && second_column + lane_count
                            < self.lhs_word_count().next_multiple_of(lane_count)
                    {
                        self.store_component(
                            simd,
                            row + second_column + lane_count,
                            &[zero; FREQUENCY_COUNT],
                        );
                    }
                } else if matches!(self.role, SpectrumRole::Rhs) {
                    self.store_complex::<S, false>(simd, row + first_column, &parts);
                    self.store_complex::<S, true>(simd, row + second_column, &parts);
                } else {
                    self.store_complex::<S, false>(simd, row + offset, &parts);
                }
            }
        }
    }

    #[inline(always)]
    fn store_complex<S: Simd, const TIMES_I: bool>(
        &mut self,
        simd: S,
        offset: usize,
        tile: &ComplexTile<S>,
    ) {
        let [x, y] = tile;
        let mut parts = [*x, *y];
        if TIMES_I {
            for_each_bin!(n => { (parts[0][n], parts[1][n]) = (-y[n], x[n]) });
        }
        if self.format == OperandFormat::Bf16Packed {
            let mut words = StridedVectors::new_writer(
                simd,
                &mut self.data[offset..],
                FREQUENCY_COUNT,
                self.frequency_stride,
            );
            for_each_bin!(n => {
                words.write_next(pack_bf16_pair::<S>(parts[0][n], parts[1][n]));
            });
        } else {
            self.store_component(simd, offset, &parts[0]);
            self.store_component(simd, offset + self.tile_count * self.row_stride, &parts[1]);
        }
    }

    #[inline(always)]
    fn store_component<S: Simd>(
        &mut self,
        simd: S,
        offset: usize,
        parts: &[S::f32s; FREQUENCY_COUNT],
    ) {
        let mut floats = StridedVectors::new_writer(
            simd,
            &mut self.data[offset..],
            FREQUENCY_COUNT,
            self.frequency_stride,
        );
        for_each_bin!(n => { floats.write_next(self.format.round_if_emulated::<S>(parts[n])); });
    }

    /// Inverse-transforms one line into `pixels`, adding `bias` and clamping to `lower_bound`.
    #[inline(always)]
    pub fn inverse_transform_line<S: Simd>(
        &self,
        simd: S,
        line: usize,
        bias: Option<&[f32]>,
        lower_bound: f32,
        pixels: &mut [f32],
    ) {
        align_stack();
        let lane_count = S::f32s::LEN;
        let zero = splat(simd, 0.0);
        let pixel_stride = self.channel_count.next_multiple_of(CACHE_LINE_FLOATS);
        let lane = S::u32s::from_fn(simd, |lane| lane as u32);
        let lower_bound = splat(simd, lower_bound);
        let Tiling { tile_count, hop } = self.tiling;
        let side = pixels.len() / pixel_stride;
        for (tile, first) in (0..side).step_by(hop).enumerate() {
            let row = &self.data[(line * tile_count + tile) * self.row_stride..];
            for offset in (0..self.channel_count).step_by(lane_count) {
                let [real, imaginary] = complex_column_indices(offset, self.channel_count);
                let mut parts = [[zero; FREQUENCY_COUNT]; 2];
                let mut halves = [
                    StridedVectors::new_reader(
                        simd,
                        &row[real..],
                        FREQUENCY_COUNT,
                        self.frequency_stride,
                    ),
                    StridedVectors::new_reader(
                        simd,
                        &row[imaginary..],
                        FREQUENCY_COUNT,
                        self.frequency_stride,
                    ),
                ];
                for_each_tile_pixel!(half, n => {
                    parts[half][n] = halves[half].read_next().unwrap_or(zero);
                });
                fourier::transform_inverse::<S>(&mut parts);
                let is_channel = lane.simd_lt((self.channel_count - offset) as u32);
                let bias = match bias {
                    Some(bias) => load(simd, bias, offset),
                    None => zero,
                };
                let mut out = StridedVectors::new_writer(
                    simd,
                    &mut pixels[first * pixel_stride + offset..],
                    hop.min(side - first),
                    pixel_stride,
                );
                for_each_tile_pixel!(half, n => {
                    let pixel = (parts[half][n] + bias).max(lower_bound);
                    if !out.write_next(is_channel.select(pixel, zero)) {
                        continue;
                    }
                });
            }
        }
    }
}
