//! Differences between each reading and baselines on several time scales.

use serde::{Deserialize, Serialize};
use wattsplit_engine::math;

use super::ring_buffer::RingBuffer;
use super::scales::are_valid_scales;

/// The maximum number of lags, of rolling minimum windows, and of frequencies.
const MAX_LIST_LENGTH: usize = 16;
const MAX_HISTORY_ROWS: usize = 8_192;

/// Multi-scale differences and their Fourier features.
///
/// The differences of an input are the reading minus each baseline: the reading at each lag, the
/// minimum over each window, and the mean. Each is divided by the input's standard deviation and
/// clamped to ±[`Self::MAX_DIFFERENCE`].
///
/// With `log = asinh(LOG_GAIN * difference)`, a row of features holds, in order: the differences,
/// grouped by input; `log / 2`; and for each frequency `sin(frequency * log) / 2` and
/// `cos(frequency * log) / 2`. The Fourier features let a small network separate 1,900 W from 2,100
/// W.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DifferenceFeatures {
    /// The constant baseline of each input.
    #[serde(rename = "centres")]
    pub means: Vec<f32>,
    /// The divisor of each input's differences.
    #[serde(rename = "spreads")]
    pub standard_deviations: Vec<f32>,
    /// The lags, in rows.
    pub lags: Vec<usize>,
    /// The window lengths of the rolling minima, in rows including the current row.
    #[serde(rename = "floors")]
    pub rolling_minimum_windows: Vec<usize>,
    /// The frequencies of the Fourier features.
    #[serde(rename = "pitches")]
    pub frequencies: Vec<f32>,
    /// Whether the sine and cosine of the time of day follow.
    #[serde(rename = "clock")]
    pub uses_clock: bool,
}

impl DifferenceFeatures {
    /// The limit of a difference in standard deviations, so that an outlier cannot saturate the
    /// network.
    pub const MAX_DIFFERENCE: f32 = 32.0;
    /// The logarithm is nearly linear for differences below `1 / LOG_GAIN` standard deviations.
    pub const LOG_GAIN: f32 = 50.0;

    fn baseline_count(&self) -> usize {
        self.lags.len() + self.rolling_minimum_windows.len() + 1
    }

    fn difference_count(&self) -> usize {
        self.standard_deviations.len() * self.baseline_count()
    }

    pub(super) fn feature_count(&self) -> usize {
        self.difference_count() * (2 + 2 * self.frequencies.len())
    }

    pub(super) fn history_row_count(&self) -> usize {
        self.lags
            .iter()
            .chain(&self.rolling_minimum_windows)
            .copied()
            .max()
            .unwrap_or(0)
    }

    pub(super) fn is_valid(&self, input_count: usize) -> bool {
        let windows = &self.rolling_minimum_windows;
        are_valid_scales(&self.standard_deviations, input_count)
            && self.means.len() == input_count
            && self
                .lags
                .len()
                .max(windows.len())
                .max(self.frequencies.len())
                <= MAX_LIST_LENGTH
            && self
                .lags
                .iter()
                .chain(windows)
                .all(|row_count| (1..=MAX_HISTORY_ROWS).contains(row_count))
    }
}

/// The minimum reading in a window, and that reading's age in rows.
#[derive(Clone, Copy)]
struct RollingMinimum {
    value: f32,
    age: usize,
}

impl RollingMinimum {
    const EMPTY: Self = Self {
        value: f32::INFINITY,
        age: 0,
    };
}

#[derive(Clone)]
pub struct DifferenceState {
    features: DifferenceFeatures,
    history: RingBuffer,
    /// Indexed by input, then by window.
    minima: Vec<RollingMinimum>,
}

impl DifferenceState {
    pub fn new(features: &DifferenceFeatures) -> Self {
        let input_count = features.standard_deviations.len();
        let window_count = features.rolling_minimum_windows.len();
        Self {
            features: features.clone(),
            history: RingBuffer::new(input_count, features.history_row_count()),
            minima: vec![RollingMinimum::EMPTY; input_count * window_count],
        }
    }

    pub fn reset(&mut self) {
        self.history.reset();
        self.minima.fill(RollingMinimum::EMPTY);
    }

    pub fn push_history(&mut self, readings: &[f32]) {
        self.history.push(readings);
        let windows = &self.features.rolling_minimum_windows;
        let inputs = self
            .minima
            .chunks_exact_mut(windows.len().max(1))
            .zip(readings);
        for (input, (minima, &value)) in inputs.enumerate() {
            for (minimum, &window) in minima.iter_mut().zip(windows) {
                *minimum = if value <= minimum.value {
                    RollingMinimum { value, age: 0 }
                } else {
                    RollingMinimum {
                        age: minimum.age + 1,
                        ..*minimum
                    }
                };
                if minimum.age == window {
                    let candidates = (0..window).map(|age| RollingMinimum {
                        value: self.history.get_reading(input, age),
                        age,
                    });
                    *minimum = candidates.fold(RollingMinimum::EMPTY, |lowest, next| {
                        if next.value < lowest.value {
                            next
                        } else {
                            lowest
                        }
                    });
                }
            }
        }
    }

    /// Appends the features of the newest row, without the time of day, to `output`.
    pub fn append_features(&self, output: &mut Vec<f32>) {
        const LIMIT: f32 = DifferenceFeatures::MAX_DIFFERENCE;
        let features = &self.features;
        let window_count = features.rolling_minimum_windows.len();
        let difference_count = features.difference_count();
        let start = output.len();
        output.resize(start + difference_count, 0.0);
        let inputs = output[start..].chunks_exact_mut(features.baseline_count());
        for (input, differences) in inputs.enumerate() {
            let reading = self.history.get_reading(input, 0);
            let scale = 1.0 / features.standard_deviations[input];
            let subtract = |baseline: f32| ((reading - baseline) * scale).clamp(-LIMIT, LIMIT);
            let (lag_slots, other_slots) = differences.split_at_mut(features.lags.len());
            for (slot, lag) in lag_slots.iter_mut().zip(&features.lags) {
                *slot = subtract(self.history.get_reading(input, *lag));
            }
            let minima = &self.minima[input * window_count..][..window_count];
            for (slot, minimum) in other_slots.iter_mut().zip(minima) {
                *slot = subtract(minimum.value);
            }
            other_slots[window_count] = subtract(features.means[input]);
        }
        math::append_fourier_features(
            output,
            difference_count,
            DifferenceFeatures::LOG_GAIN,
            &features.frequencies,
        );
    }
}
