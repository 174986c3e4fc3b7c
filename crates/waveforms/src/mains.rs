//! Detection of the mains frequency and the voltage channel from the first samples.

use wattsplit_signal::{Error, Result};

use crate::cycle::SineFit;

/// The plausible RMS of a mains voltage, in V.
pub const MAINS_VOLTAGE_RANGE: std::ops::Range<f64> = 60.0..1_000.0;

/// The mains-frequency component of one channel.
#[derive(Clone, Copy, Debug)]
pub struct MainsEstimate {
    /// 50 or 60 Hz.
    pub frequency: f64,
    /// The fundamental's RMS.
    pub rms: f64,
    /// The RMS of harmonics 3, 5 and 7, relative to the fundamental.
    distortion: f64,
}

impl MainsEstimate {
    /// Detects 50 or 60 Hz in blocks of 0.1 s. A block holds a whole number of cycles of both, so
    /// the two are orthogonal, and is short enough to tolerate frequency drift.
    pub fn detect(samples: &[f32], sample_rate: f64) -> Option<Self> {
        let block_len = ((sample_rate / 10.0).round() as usize).min(samples.len());
        if (block_len as f64) < sample_rate / 60.0 {
            return None;
        }
        let samples: Vec<f32> = samples
            .iter()
            .map(|sample| if sample.is_finite() { *sample } else { 0.0 })
            .collect();
        let find_median_fit = |frequency: f64| {
            let mut fits: Vec<SineFit> = samples
                .chunks_exact(block_len)
                .filter_map(|block| SineFit::fit(block, sample_rate / frequency))
                .collect();
            fits.sort_by(|a, b| a.explained_variance.total_cmp(&b.explained_variance));
            fits.get(fits.len() / 2).copied()
        };
        let candidates = [50.0, 60.0]
            .into_iter()
            .filter_map(|frequency| Some((frequency, find_median_fit(frequency)?)));
        let (frequency, fit) =
            candidates.max_by(|a, b| a.1.explained_variance.total_cmp(&b.1.explained_variance))?;
        let harmonics = [3.0, 5.0, 7.0]
            .map(|harmonic| harmonic * frequency)
            .into_iter()
            .filter(|frequency| 2.0 * frequency < sample_rate);
        let distortion = harmonics
            .filter_map(find_median_fit)
            .map(|harmonic| harmonic.explained_variance)
            .sum::<f64>()
            / fit.explained_variance;
        (fit.explained_variance > 0.5).then(|| Self {
            frequency,
            rms: fit.rms,
            distortion: distortion.sqrt(),
        })
    }
}

/// Returns whether only the second channel has the RMS of a mains voltage.
pub fn are_channels_swapped([first, second]: [Option<MainsEstimate>; 2]) -> bool {
    second.is_some_and(|second| {
        MAINS_VOLTAGE_RANGE.contains(&second.rms)
            && first.is_none_or(|first| first.rms < MAINS_VOLTAGE_RANGE.start)
    })
}

/// Rejects channels that appear swapped: after applying `scale`, only the second could be a mains
/// voltage, or only the second is nearly sinusoidal, which is rare for a home's current.
pub fn validate_channel_order(
    [first, second]: [Option<MainsEstimate>; 2],
    scale: [f32; 2],
) -> Result<()> {
    let Some(second) = second.filter(|second| second.distortion < 0.08) else {
        return Ok(());
    };
    let is_mains = |channel: MainsEstimate, scale: f32| {
        MAINS_VOLTAGE_RANGE.contains(&(channel.rms * f64::from(scale.abs())))
    };
    let cause = match first {
        None => "the first channel has no mains frequency but the second has",
        Some(first) if is_mains(first, 1.0) => return Ok(()),
        Some(first)
            if !is_mains(first, scale[0]) && scale.iter().any(|scale| is_mains(second, *scale)) =>
        {
            "the first channel is outside the range of a mains voltage and the second is within it"
        }
        Some(first) if first.distortion > (2.0 * second.distortion).max(0.1) => {
            "the first channel is distorted like a current and the second is as clean as a voltage"
        }
        Some(_) => return Ok(()),
    };
    Err(Error::input(
        format!("{cause}, so the channels look swapped"),
        "give --channels 2,1 if the voltage is second, or --channels 1,2 if it is first",
    ))
}
