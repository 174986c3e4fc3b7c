//! Waveform augmentation. An appliance's current varies with the supply voltage and with other
//! loads. Without such variation in training, a network memorises each recording's harmonics.

use fastrand::Rng;
use wattsplit_imaging::{CycleResampler, add_noise};

use super::random::sample_normal;

/// The standard deviation of the current's gain.
const GAIN_DEVIATION: f32 = 0.02;
/// The standard deviation of the current's delay, in degrees.
const DELAY_DEVIATION: f32 = 4.0;
/// The noise on each sample, in percent of the current's RMS.
const NOISE_PERCENT: f32 = 4.0;
const DELAY_COUNT: usize = 64;

pub struct JitterAugmenter {
    frame_width: usize,
    resamplers: Vec<CycleResampler>,
}

impl JitterAugmenter {
    pub fn new(frame_width: usize) -> Self {
        let mut random = Rng::with_seed(0);
        let resamplers = (0..DELAY_COUNT / 2)
            .map(|_| f64::from(DELAY_DEVIATION * sample_normal(&mut random)) / 360.0)
            .flat_map(|delay| [delay, -delay])
            .map(|delay| CycleResampler::with_delay(frame_width, frame_width, delay))
            .collect();
        Self {
            frame_width,
            resamplers,
        }
    }

    /// `row` holds the current samples, the voltage samples, and then the mains.
    pub fn augment_row(&self, row: &mut [f32], random: &mut Rng) {
        let (current, rest) = row.split_at_mut(self.frame_width);
        let mains = &mut rest[self.frame_width..];
        let recorded_current = current.to_vec();
        let gain = 1.0 + GAIN_DEVIATION * sample_normal(random);
        self.resamplers[random.usize(..DELAY_COUNT)].apply(&recorded_current, current);
        add_noise(current, NOISE_PERCENT, random.u64(..));
        current
            .iter_mut()
            .chain(mains)
            .for_each(|value| *value *= gain);
    }
}
