//! Detection of clipped waveforms.

/// Counts the cycles whose peaks are flattened at the channel's maximum level.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClippingDetector {
    max_peak: f32,
    pub clipped_cycle_count: usize,
}

impl ClippingDetector {
    /// Examines one cycle. `resolution` is the quantisation step of `samples`, or zero for floats.
    pub fn add_cycle(&mut self, samples: &[f32], resolution: f32) {
        // Non-negative floats order like their bit patterns, and an integer maximum is vectorised.
        let peak = f32::from_bits(
            samples
                .iter()
                .fold(0, |peak, sample| peak.max(sample.abs().to_bits())),
        );
        let peak_threshold = peak - resolution;
        if !peak.is_finite() || peak < self.max_peak - resolution {
            return;
        }
        if peak_threshold > self.max_peak {
            // A higher peak shows that the earlier flat peaks were not clipped.
            *self = Self {
                max_peak: peak,
                clipped_cycle_count: 0,
            };
        }
        let peak_sample_count = samples
            .iter()
            .filter(|sample| sample.abs() >= peak_threshold)
            .count();
        // Quantisation alone flattens the peak of a low-amplitude wave.
        let is_flat =
            peak_sample_count >= (samples.len() / 16).max(5) && peak > 2_000.0 * resolution;
        let is_at_full_scale =
            resolution > 0.0 && (1.0 - resolution..=1.0).contains(&peak) && peak_sample_count > 3;
        self.clipped_cycle_count +=
            usize::from((is_flat || is_at_full_scale) && peak_sample_count < samples.len());
    }
}
