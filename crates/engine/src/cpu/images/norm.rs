//! Batch normalisation. The output is never stored: each consumer normalises the input as it reads.

use fearless_simd::prelude::*;

use crate::cpu::simd::{load, splat, store, store_or_add, vector_offsets};

const EPSILON: f32 = 1e-5;

/// The state of one batch norm. Each `Vec` has one element per channel, padded to the pixel stride.
#[derive(Default)]
pub struct BatchNorm {
    mean: Vec<f32>,
    variance: Vec<f32>,
    /// The output is `gain * input + offset`.
    gain: Vec<f32>,
    offset: Vec<f32>,
    /// The input gradient is `gain * output_gradient + input_coefficient * input +
    /// gradient_offset`.
    input_coefficient: Vec<f32>,
    gradient_offset: Vec<f32>,
    sums: Vec<f32>,
    products: Vec<f32>,
    pixel_count: usize,
    channel_count: usize,
}

impl BatchNorm {
    /// Resets to the identity transform.
    pub fn reset(&mut self, channel_count: usize, pixel_stride: usize) {
        let Self {
            mean,
            variance,
            gain,
            offset,
            input_coefficient,
            gradient_offset,
            sums,
            products,
            ..
        } = self;
        for field in [
            mean,
            variance,
            gain,
            offset,
            input_coefficient,
            gradient_offset,
            sums,
            products,
        ] {
            field.clear();
            field.resize(pixel_stride, 0.0);
        }
        self.gain.fill(1.0);
        self.pixel_count = 0;
        self.channel_count = channel_count;
    }

    /// Adds `pixels` to the batch statistics.
    #[inline(always)]
    pub fn accumulate_statistics<S: Simd>(&mut self, simd: S, pixels: &[f32]) {
        if self.pixel_count == 0 {
            // Centring on the first pixel avoids cancellation when the variance is small relative
            // to the mean.
            self.mean[..self.channel_count].copy_from_slice(&pixels[..self.channel_count]);
        }
        self.accumulate_sums::<S, true>(simd, pixels, pixels);
    }

    /// Accumulates the sums of the backward pass for pixels with this `output_gradient` and
    /// `input`.
    #[inline(always)]
    pub fn accumulate_gradient<S: Simd>(
        &mut self,
        simd: S,
        output_gradient: &[f32],
        input: &[f32],
    ) {
        self.accumulate_sums::<S, false>(simd, output_gradient, input);
    }

    /// Accumulates `lhs` and `lhs * (rhs - mean)`. With `SQUARE`, `rhs - mean` replaces `lhs`.
    #[inline(always)]
    fn accumulate_sums<S: Simd, const SQUARE: bool>(&mut self, simd: S, lhs: &[f32], rhs: &[f32]) {
        let pixel_stride = self.mean.len();
        self.pixel_count += lhs.len() / pixel_stride;
        for channel in vector_offsets(simd, self.channel_count) {
            let mut sum = splat(simd, 0.0);
            let mut product = splat(simd, 0.0);
            let mean = load(simd, &self.mean, channel);
            for (lhs, rhs) in lhs
                .chunks_exact(pixel_stride)
                .zip(rhs.chunks_exact(pixel_stride))
            {
                let rhs = load(simd, rhs, channel) - mean;
                let lhs = if SQUARE {
                    rhs
                } else {
                    load(simd, lhs, channel)
                };
                sum += lhs;
                product = lhs.mul_add(rhs, product);
            }
            store_or_add(simd, &mut self.sums, channel, sum, true);
            store_or_add(simd, &mut self.products, channel, product, true);
        }
    }

    /// Computes `gain` and `offset` from `tensors`, the concatenated scale, bias, mean and
    /// variance. Accumulated batch statistics, if any, replace the last two.
    pub fn prepare_forward(&mut self, tensors: &[f32]) {
        let pixel_stride = self.mean.len();
        let pixel_count = self.pixel_count as f32;
        for channel in 0..self.channel_count {
            let [scale, bias, mut mean, mut variance] =
                [0, 1, 2, 3].map(|row| tensors[row * pixel_stride + channel]);
            if self.pixel_count > 0 {
                let mean_shift = self.sums[channel] / pixel_count;
                mean = self.mean[channel] + mean_shift;
                variance = self.products[channel] / pixel_count - mean_shift * mean_shift;
            }
            self.mean[channel] = mean;
            self.variance[channel] = variance.max(0.0);
            self.gain[channel] = scale * self.inverse_std_dev(channel);
            self.offset[channel] = bias - self.gain[channel] * mean;
        }
        self.sums.fill(0.0);
        self.products.fill(0.0);
    }

    fn inverse_std_dev(&self, channel: usize) -> f32 {
        1.0 / (self.variance[channel] + EPSILON).sqrt()
    }

    /// Accumulates the gradient of the layer's tensors, after all calls of `accumulate_gradient`.
    /// With batch statistics over `measured_pixel_count` pixels, also adds those statistics and
    /// computes their terms of the input gradient.
    pub fn prepare_backward(
        &mut self,
        measured_pixel_count: Option<usize>,
        parameter_gradient: &mut [f32],
    ) {
        let pixel_stride = self.mean.len();
        for channel in 0..self.channel_count {
            let inverse = self.inverse_std_dev(channel);
            let gain = self.gain[channel];
            parameter_gradient[channel] += self.products[channel] * inverse;
            parameter_gradient[pixel_stride + channel] += self.sums[channel];
            let Some(pixel_count) = measured_pixel_count else {
                continue;
            };
            parameter_gradient[2 * pixel_stride + channel] += self.mean[channel];
            parameter_gradient[3 * pixel_stride + channel] += self.variance[channel];
            self.input_coefficient[channel] =
                -self.products[channel] / pixel_count as f32 * inverse * inverse * gain;
            self.gradient_offset[channel] = -self.sums[channel] / pixel_count as f32 * gain
                - self.input_coefficient[channel] * self.mean[channel];
        }
    }

    /// Returns the gain and the offset of the vector of channels at `channel`.
    #[inline(always)]
    pub fn load_scale_and_bias<S: Simd>(&self, simd: S, channel: usize) -> [S::f32s; 2] {
        [
            load(simd, &self.gain, channel),
            load(simd, &self.offset, channel),
        ]
    }

    /// Propagates `output_gradient` through the batch norm and, with `relu`, through the ReLU that
    /// produced `input`. Writes the result to `out`, and accumulates the channel sums into `sums`.
    #[inline(always)]
    pub fn backward<S: Simd>(
        &self,
        simd: S,
        output_gradient: &[f32],
        input: &[f32],
        relu: bool,
        out: &mut [f32],
        mut sums: Option<&mut [f32]>,
    ) {
        let pixel_stride = self.mean.len();
        let zero = splat(simd, 0.0);
        let lower_bound = splat(simd, if relu { 0.0 } else { f32::NEG_INFINITY });
        for channel in vector_offsets(simd, self.channel_count) {
            let gain = load(simd, &self.gain, channel);
            let input_coefficient = load(simd, &self.input_coefficient, channel);
            let gradient_offset = load(simd, &self.gradient_offset, channel);
            let mut sum = zero;
            let pixels = output_gradient
                .chunks_exact(pixel_stride)
                .zip(input.chunks_exact(pixel_stride));
            for ((output_gradient, input), out) in pixels.zip(out.chunks_exact_mut(pixel_stride)) {
                let input = load(simd, input, channel);
                let output_gradient = load(simd, output_gradient, channel)
                    .mul_add(gain, input.mul_add(input_coefficient, gradient_offset));
                let masked = input.simd_gt(lower_bound).select(output_gradient, zero);
                store(simd, out, channel, masked);
                sum += masked;
            }
            if let Some(sums) = &mut sums {
                store_or_add(simd, sums, channel, sum, true);
            }
        }
    }
}
