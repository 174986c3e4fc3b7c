use std::f64::consts::{PI, TAU};

/// Resamples one cycle of a periodic signal. Exactly the harmonics that both lengths can represent
/// are kept, so there is no aliasing.
#[derive(Clone, Debug)]
pub struct CycleResampler {
    output_len: usize,
    /// Row-major `[input_len, output_len]`.
    weights: Vec<f32>,
}

impl CycleResampler {
    /// Creates a resampler from cycles of `input_len` samples to cycles of `output_len`.
    pub fn new(input_len: usize, output_len: usize) -> Self {
        Self::with_delay(input_len, output_len, 0.0)
    }

    /// Like [`Self::new`], but also delays the signal by `delay_cycles`.
    pub fn with_delay(input_len: usize, output_len: usize, delay_cycles: f64) -> Self {
        let max_harmonic = (input_len.min(output_len) / 2) as f64;
        let weight = |input_index: usize, output_index: usize| {
            let angle = TAU
                * (output_index as f64 / output_len as f64
                    - input_index as f64 / input_len as f64
                    - delay_cycles);
            // The Dirichlet kernel: the sum of the cosines of all harmonics within ±`max_harmonic`.
            let half_angle_sine = (angle / 2.0).sin();
            let sum = if half_angle_sine.abs() < 1e-9 {
                2.0 * max_harmonic + 1.0
            } else {
                ((max_harmonic + 0.5) * angle).sin() / half_angle_sine
            };
            let nyquist_term = if input_len <= output_len && input_len.is_multiple_of(2) {
                (max_harmonic * angle).cos()
            } else {
                0.0
            };
            ((sum - nyquist_term) / input_len as f64) as f32
        };
        let weights = (0..input_len)
            .flat_map(|input_index| {
                (0..output_len).map(move |output_index| weight(input_index, output_index))
            })
            .collect();
        Self {
            output_len,
            weights,
        }
    }

    /// Resamples one cycle.
    ///
    /// # Panics
    /// If the length of `cycle` is not `input_len`, or that of `output` is not `output_len`.
    pub fn apply(&self, cycle: &[f32], output: &mut [f32]) {
        assert!(
            output.len() == self.output_len && cycle.len() * self.output_len == self.weights.len()
        );
        output.fill(0.0);
        for (sample, weights) in cycle.iter().zip(self.weights.chunks_exact(self.output_len)) {
            output
                .iter_mut()
                .zip(weights)
                .for_each(|(sum, weight)| *sum += sample * weight);
        }
    }
}

/// Decimates `signal` by `factor`, after a zero-phase low-pass filter: a Hamming-windowed sinc with
/// a radius of ten output samples. The edges are padded by repetition.
///
/// # Panics
/// If `factor` is zero.
pub fn downsample(signal: &[f32], factor: usize) -> Vec<f32> {
    let radius = 10 * factor;
    let tap = |index: usize| {
        let angle = PI * (index as f64 - radius as f64) / factor as f64;
        let sinc = if index == radius {
            1.0
        } else {
            angle.sin() / angle
        };
        sinc * (0.54 + 0.46 * (angle / 10.0).cos())
    };
    let taps: Vec<f64> = (0..=2 * radius).map(tap).collect();
    let gain: f64 = taps.iter().sum();
    let filter_at = |centre: usize| {
        let sample = |index: usize| {
            signal[(centre + index)
                .saturating_sub(radius)
                .min(signal.len() - 1)]
        };
        taps.iter()
            .enumerate()
            .map(|(index, tap)| tap * f64::from(sample(index)))
            .sum::<f64>()
            / gain
    };
    (0..signal.len())
        .step_by(factor)
        .map(|centre| filter_at(centre) as f32)
        .collect()
}
