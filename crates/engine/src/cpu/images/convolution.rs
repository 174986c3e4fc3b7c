//! Convolution in the Fourier domain. Along a line, a kernel of any length costs four
//! multiplications for each of a tile's twelve frequencies. For 5 to 8 taps, that is a half to a
//! third of the direct sum. The transform preserves norms, so unlike Winograd's it does not amplify
//! bf16 and int8 rounding errors.

use std::ops::{Neg, Range};

use fearless_simd::dispatch;

use super::fourier::{FREQUENCY_COUNT, compute_phase};
use super::spectrum::{Spectrum, SpectrumRole, Tiling, complex_column_indices};
use crate::cpu::gemm::{
    Axis, GemmOutput, IndexRun, MatrixView, OperandFormat, PackedRhs, TapWindow, run_gemm,
};
use crate::cpu::layers::affine::{GemmFormats, LayerScratch};
use crate::cpu::simd::{AlignedBuffer, SimdLevel, pad_row_stride};
use crate::graph::{FFT_TILE_LEN, Tensor};
use crate::slice::{CACHE_LINE_FLOATS, add_scaled};

/// The approximate number of tiles per band, whose spectra fit in the L2 cache together with the
/// weights.
pub const BAND_TILES: usize = 24;

/// One direction of a convolution: forward or, mirrored, backward to the input gradient.
pub struct Filter {
    is_mirrored: bool,
    input_channels: usize,
    output_channels: usize,
    kernel: [usize; 2],
    tiling: Tiling,
    format: OperandFormat,
    weights: [PackedRhs; FREQUENCY_COUNT],
}

pub struct Convolution {
    pub forward: Filter,
    pub backward: Filter,
    weight: Tensor,
    pub bias: Tensor,
    pub relu: bool,
    side: usize,
}

/// One thread's spectra of a band.
#[derive(Default)]
pub struct Spectra {
    /// The spectrum of a filter's input.
    pub filter_input: Spectrum,
    /// In the backward pass, the spectrum of the convolution's forward input.
    pub input: Spectrum,
    product: Spectrum,
    /// The gradient of the backward filter's weights at each frequency.
    gradient_sums: AlignedBuffer,
    taps: Vec<usize>,
}

impl Convolution {
    pub fn new(
        tensors: &[Tensor],
        side: usize,
        kernel: [usize; 2],
        relu: bool,
        formats: GemmFormats,
    ) -> Self {
        let weight = tensors[0];
        let bias = tensors[1];
        let hop = FFT_TILE_LEN + 1 - kernel[1];
        let input_channel_count = weight.row_count / (kernel[0] * kernel[1]);
        let tiling = Tiling {
            tile_count: side.div_ceil(hop),
            hop,
        };
        let new_filter = |is_mirrored, input_channels, output_channels, format| Filter {
            is_mirrored,
            input_channels,
            output_channels,
            kernel,
            tiling,
            format,
            weights: Default::default(),
        };
        Self {
            forward: new_filter(
                false,
                input_channel_count,
                weight.column_count,
                formats.forward,
            ),
            backward: new_filter(
                true,
                weight.column_count,
                input_channel_count,
                formats.input_gradient,
            ),
            weight,
            bias,
            relu,
            side,
        }
    }

    pub fn has_single_row_kernel(&self) -> bool {
        self.forward.kernel[0] == 1
    }

    pub fn tiles_per_line(&self) -> usize {
        self.forward.tiling.tile_count
    }

    /// Iterates over the line ranges of the bands of `image_count` images. Lines are numbered
    /// across images, and band boundaries do not depend on `image_count`.
    pub fn iter_bands(&self, image_count: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let side = self.side;
        let height = (BAND_TILES / self.tiles_per_line()).max(self.forward.kernel[0]);
        (0..image_count).flat_map(move |image| {
            let end = (image + 1) * side;
            (image * side..end)
                .step_by(height)
                .map(move |line| line..end.min(line + height))
        })
    }

    /// Packs the weights for the forward pass and, if `is_training`, the backward pass.
    pub fn pack_weights(&mut self, simd_level: SimdLevel, parameters: &[f32], is_training: bool) {
        let weights = &parameters[self.weight.range()];
        self.forward
            .pack_weights(simd_level, weights, self.weight.row_stride());
        if is_training {
            self.backward
                .pack_weights(simd_level, weights, self.weight.row_stride());
        }
    }

    /// Resets `spectra.input` for the lines of `band`.
    pub fn reset_input(&self, band: &Range<usize>, spectra: &mut Spectra) {
        let Filter {
            format,
            tiling,
            output_channels: input_channel_count,
            ..
        } = self.backward;
        spectra.input.reset(
            SpectrumRole::Rhs,
            format,
            tiling,
            band.len(),
            input_channel_count,
        );
    }

    /// Accumulates a band's weight gradient in the Fourier domain. `spectra.filter_input` must hold
    /// the band's output gradient, and `spectra.input` the band's input.
    pub fn accumulate_band(
        &self,
        simd_level: SimdLevel,
        is_first: bool,
        spectra: &mut Spectra,
        scratch: &mut LayerScratch,
    ) {
        let Spectra {
            filter_input,
            input,
            gradient_sums,
            taps,
            ..
        } = spectra;
        let filter = &self.backward;
        let output_channel_count = filter.input_channels;
        let input_channel_count = filter.output_channels;
        let row_stride = pad_row_stride(2 * input_channel_count);
        let tiles = IndexRun::from_len(input.row_count());
        let columns = IndexRun::from_len(2 * input_channel_count);
        let rows = IndexRun::from_len(filter.kernel[0] * output_channel_count);
        let halves = [0, filter_input.tile_count].map(|start| IndexRun {
            start,
            len: input.tile_count,
        });
        taps.clear();
        taps.extend((0..filter.kernel[0]).map(|line| line * filter.tiling.tile_count));
        let sums_len = rows[0].len * row_stride;
        for (frequency, gradient_sums) in gradient_sums
            .ensure_len(FREQUENCY_COUNT * sums_len)
            .chunks_exact_mut(sums_len)
            .enumerate()
        {
            let rhs = MatrixView::new(
                input.get_frequency(frequency),
                Axis::new(&tiles, input.row_stride),
                &columns,
            );
            scratch
                .output_gradient
                .pack_words(simd_level, filter.format, rhs);
            let positions = &halves[..filter_input.rows_per_tile()];
            let window = TapWindow {
                data: filter_input.get_frequency(frequency),
                row_stride: filter_input.row_stride,
                channel_count: output_channel_count,
                positions,
                taps,
            };
            let lhs = scratch
                .lhs
                .prepare_transposed_lhs(simd_level, OperandFormat::F32, window);
            let gemm_output =
                GemmOutput::new(gradient_sums, Axis::new(&rows, row_stride), !is_first);
            run_gemm(
                simd_level,
                lhs,
                &scratch.output_gradient,
                gemm_output,
                &mut scratch.gemm_scratch,
            );
        }
    }

    /// Transforms the accumulated weight gradient back, and adds the result to
    /// `parameter_gradient`.
    pub fn add_weight_gradient(&self, spectra: &Spectra, parameter_gradient: &mut [f32]) {
        let filter = &self.backward;
        let parameter_gradient = &mut parameter_gradient[self.weight.range()];
        let output_channel_count = filter.input_channels;
        let input_channel_count = filter.output_channels;
        let [line_count, kernel_width] = filter.kernel;
        let row_stride = pad_row_stride(2 * input_channel_count);
        let mut sum =
            vec![[0.0; CACHE_LINE_FLOATS]; input_channel_count.div_ceil(CACHE_LINE_FLOATS)];
        for tap in 0..kernel_width {
            let phases: [_; FREQUENCY_COUNT] =
                std::array::from_fn(|frequency| compute_phase(frequency, tap));
            for row in 0..line_count * output_channel_count {
                sum.fill([0.0; CACHE_LINE_FLOATS]);
                for (frequency, [cosine, sine]) in phases.iter().enumerate() {
                    let parts = &spectra.gradient_sums
                        [(frequency * line_count * output_channel_count + row) * row_stride..];
                    for (sum, first) in sum.iter_mut().zip((0..).step_by(CACHE_LINE_FLOATS)) {
                        let [real, imaginary] = complex_column_indices(first, input_channel_count);
                        add_scaled(sum, *cosine, &parts[real..]);
                        add_scaled(sum, *sine, &parts[imaginary..]);
                    }
                }
                for (input, sum) in sum.as_flattened()[..input_channel_count].iter().enumerate() {
                    let offset = filter.get_weight_offset(
                        row / output_channel_count,
                        tap,
                        row % output_channel_count,
                        input,
                        self.weight.row_stride(),
                    );
                    parameter_gradient[offset] += sum;
                }
            }
        }
    }
}

impl Filter {
    /// Returns the offset of the weight at kernel position (`line`, `tap`) from channel `from` to
    /// channel `to`.
    fn get_weight_offset(
        &self,
        line: usize,
        tap: usize,
        from: usize,
        to: usize,
        row_stride: usize,
    ) -> usize {
        let [line_count, kernel_width] = self.kernel;
        let tap = line * self.kernel[1] + tap;
        match self.is_mirrored {
            false => (tap * self.input_channels + from) * row_stride + to,
            true => {
                ((line_count * kernel_width - 1 - tap) * self.output_channels + to) * row_stride
                    + from
            }
        }
    }

    /// Packs each frequency's complex weights as a real matrix with twice the rows and twice the
    /// columns.
    fn pack_weights(&mut self, simd_level: SimdLevel, weights: &[f32], weight_row_stride: usize) {
        let input_channels = self.input_channels;
        let output_channels = self.output_channels;
        let [line_count, kernel_width] = self.kernel;
        let rows = line_count * input_channels;
        let row_stride = (2 * output_channels).next_multiple_of(CACHE_LINE_FLOATS);
        let mut taps = Vec::new();
        let padded_len = output_channels.next_multiple_of(CACHE_LINE_FLOATS);
        for (row, tap) in (0..rows).flat_map(|row| (0..kernel_width).map(move |tap| (row, tap))) {
            let line = row / input_channels;
            let from = row % input_channels;
            taps.extend(
                (0..output_channels).map(|to| {
                    weights[self.get_weight_offset(line, tap, from, to, weight_row_stride)]
                }),
            );
            taps.resize(taps.len() + padded_len - output_channels, 0.0);
        }
        let len = if matches!(
            self.format,
            OperandFormat::Bf16Packed | OperandFormat::Int8Packed
        ) {
            2 * input_channels
        } else {
            input_channels
        };
        let runs: Vec<IndexRun> = (0..2 * rows)
            .step_by(len)
            .map(|start| IndexRun { start, len })
            .collect();
        let mut matrix = vec![0.0; 2 * rows * row_stride];
        let columns = IndexRun::from_len(2 * output_channels);
        for (frequency, packed) in self.weights.iter_mut().enumerate() {
            let phases: Vec<[f32; 2]> = (0..kernel_width)
                .map(|tap| compute_phase(frequency, tap))
                .collect();
            for (row, taps) in taps.chunks_exact(kernel_width * padded_len).enumerate() {
                let [first, second] = match self.format {
                    OperandFormat::Bf16Packed => [2 * row, 2 * row + 1],
                    OperandFormat::Int8Packed => {
                        complex_column_indices(row % input_channels, input_channels)
                            .map(|column| row / input_channels * len + column)
                    }
                    OperandFormat::F32 | OperandFormat::Bf16Emulated => [row, rows + row],
                };
                for to in (0..output_channels).step_by(CACHE_LINE_FLOATS) {
                    let [mut real, mut imaginary] = [[0.0; CACHE_LINE_FLOATS]; 2];
                    let len = CACHE_LINE_FLOATS.min(output_channels - to);
                    for (tap, [cosine, sine]) in taps.chunks_exact(padded_len).zip(&phases) {
                        add_scaled(&mut real, *cosine, &tap[to..][..CACHE_LINE_FLOATS]);
                        add_scaled(&mut imaginary, -sine, &tap[to..][..CACHE_LINE_FLOATS]);
                    }
                    for (row, parts) in [
                        (first, [real, imaginary]),
                        (second, [imaginary.map(f32::neg), real]),
                    ] {
                        for (column, part) in complex_column_indices(to, output_channels)
                            .into_iter()
                            .zip(parts)
                        {
                            matrix[row * row_stride + column..][..len]
                                .copy_from_slice(&part[..len]);
                        }
                    }
                }
            }
            packed.pack(
                simd_level,
                self.format,
                MatrixView::new(&matrix, Axis::new(&runs, row_stride), &columns),
            );
        }
    }

    /// Returns the padding above and to the left, in pixels.
    fn leading_padding(&self) -> [usize; 2] {
        self.kernel.map(|size| {
            if self.is_mirrored {
                size / 2
            } else {
                (size - 1) / 2
            }
        })
    }

    /// Resets `spectrum` for `band`, and yields each input line to transform, or `None` for padding
    /// outside the image.
    pub fn begin_band(
        &self,
        band: &Range<usize>,
        side: usize,
        spectrum: &mut Spectrum,
    ) -> impl Iterator<Item = Option<usize>> + use<> {
        let [top_padding, left_padding] = self.leading_padding();
        let line_count = band.len() + self.kernel[0] - 1;
        spectrum.reset(
            SpectrumRole::Lhs { left_padding },
            self.format,
            self.tiling,
            line_count,
            self.input_channels,
        );
        let top = band.start / side * side;
        (band.start..band.start + line_count).map(move |line| {
            line.checked_sub(top_padding)
                .filter(|line| (top..top + side).contains(line))
        })
    }

    /// Filters the band in `spectra.filter_input`. [`Spectra::write_line`] retrieves the result.
    pub fn filter_band(
        &self,
        simd_level: SimdLevel,
        spectra: &mut Spectra,
        scratch: &mut LayerScratch,
    ) {
        let Spectra {
            filter_input,
            product,
            taps,
            ..
        } = spectra;
        let channel_count = filter_input.lhs_word_count();
        let output_channels = self.output_channels;
        let line_count = filter_input.tile_count / self.tiling.tile_count + 1 - self.kernel[0];
        product.reset(
            SpectrumRole::Product,
            OperandFormat::F32,
            self.tiling,
            line_count,
            output_channels,
        );
        taps.clear();
        for half in 0..filter_input.rows_per_tile() {
            taps.extend(
                (0..self.kernel[0])
                    .map(|line| half * filter_input.tile_count + line * self.tiling.tile_count),
            );
        }
        // Only int8 still needs conversion; the spectrum already holds the words of the other
        // formats.
        let lhs_format = if self.format == OperandFormat::Int8Packed {
            OperandFormat::Int8Packed
        } else {
            OperandFormat::F32
        };
        let positions = &IndexRun::from_len(product.tile_count);
        let row_stride = product.row_stride;
        for (frequency, weights) in self.weights.iter().enumerate() {
            let window = TapWindow {
                data: filter_input.get_frequency(frequency),
                row_stride: filter_input.row_stride,
                channel_count,
                positions,
                taps,
            };
            let gemm_output = GemmOutput::new(
                product.get_frequency_mut(frequency),
                Axis::new(positions, row_stride),
                false,
            );
            run_gemm(
                simd_level,
                scratch.lhs.prepare_lhs(simd_level, lhs_format, window),
                weights,
                gemm_output,
                &mut scratch.gemm_scratch,
            );
        }
    }
}

impl Spectra {
    /// Writes one line of the filtered band to `out`, adding `bias` and applying `relu`.
    pub fn write_line(
        &self,
        simd_level: SimdLevel,
        line: usize,
        bias: Option<&[f32]>,
        relu: bool,
        out: &mut [f32],
    ) {
        let lower_bound = if relu { 0.0 } else { f32::NEG_INFINITY };
        dispatch!(simd_level.level, simd => {
            self.product
                .inverse_transform_line(simd, line, bias, lower_bound, out)
        });
    }
}
