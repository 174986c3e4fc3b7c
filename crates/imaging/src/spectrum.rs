use std::f64::consts::TAU;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use crate::padded::{LANES, PaddedVec};

/// A direct Fourier transform that computes the lowest harmonics of real, fixed-length frames.
///
/// Frames are short and an image costs W² operations anyway, so an FFT would gain nothing.
#[derive(Clone, Debug)]
pub struct Spectrum {
    width: usize,
    harmonic_count: usize,
    /// The real and imaginary weights, indexed by block of harmonics and then by sample.
    weights: Vec<[[f32; LANES]; 2]>,
}

impl Spectrum {
    /// Creates a plan for harmonics `0..=max_harmonic` of frames of `width` samples.
    pub fn new(width: usize, max_harmonic: usize) -> Self {
        let twiddles = [f64::cos, f64::sin].map(|part| {
            let point =
                |step: usize| (part(-TAU * step as f64 / width as f64) / width as f64) as f32;
            (0..width).map(point).collect::<Vec<_>>()
        });
        let weights = |first_harmonic: usize, sample: usize| {
            let steps: [usize; LANES] =
                std::array::from_fn(|lane| (first_harmonic + lane) * sample % width);
            twiddles.each_ref().map(|part| steps.map(|step| part[step]))
        };
        let block =
            |first_harmonic: usize| (0..width).map(move |sample| weights(first_harmonic, sample));
        Self {
            width,
            harmonic_count: max_harmonic + 1,
            weights: (0..=max_harmonic).step_by(LANES).flat_map(block).collect(),
        }
    }

    /// Returns `[real, imaginary]` for each harmonic, divided by `width`.
    ///
    /// # Panics
    /// If the length of `frame` is not `width`.
    pub fn compute_harmonics(&self, frame: &[f32]) -> Vec<[f32; 2]> {
        let mut parts = [(); 2].map(|()| PaddedVec::zeros(self.harmonic_count));
        dispatch!(Level::new(), simd => self.transform_into(simd, frame, &mut parts));
        parts[0]
            .iter()
            .zip(&*parts[1])
            .map(|(real, imaginary)| [*real, *imaginary])
            .collect()
    }

    #[inline(always)]
    pub(crate) fn transform_into<S: Simd>(
        &self,
        simd: S,
        frame: &[f32],
        parts: &mut [PaddedVec; 2],
    ) {
        let [real, imaginary] = parts;
        assert_eq!(frame.len(), self.width);
        // Subtracting the offset preserves the precision of a small change on a large load.
        let offset = frame[0];
        for (block, weights) in self.weights.chunks_exact(self.width).enumerate() {
            // Two alternating accumulators hide the latency of the multiply-add.
            let mut sums = [[f32x16::splat(simd, 0.0); 2]; 2];
            for ([cosines, sines], sample) in weights.iter().zip(frame) {
                let difference = f32x16::splat(simd, sample - offset);
                let [re, im] = sums[0];
                let re = difference.mul_add(f32x16::load_array_ref(simd, cosines), re);
                let im = difference.mul_add(f32x16::load_array_ref(simd, sines), im);
                sums = [sums[1], [re, im]];
            }
            (sums[0][0] + sums[1][0]).store_array(&mut real.blocks[block]);
            (sums[0][1] + sums[1][1]).store_array(&mut imaginary.blocks[block]);
        }
        real[0] += offset;
    }
}
