//! Means and standard deviations.

use serde::Serialize;

#[derive(Clone, Copy, Default)]
pub struct RunningMean {
    sum: f64,
    count: usize,
}

impl RunningMean {
    pub fn add_value(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
    }

    /// Returns `None` if no value was added.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Statistics {
    pub mean: f64,
    /// The sample standard deviation; `None` for a single value.
    #[serde(rename = "deviation")]
    pub standard_deviation: Option<f64>,
}

impl Statistics {
    /// Ignores the `None` elements of `values`, and returns `None` if no other element remains.
    pub fn from_values(values: impl Iterator<Item = Option<f64>>) -> Option<Self> {
        let values: Vec<f64> = values.flatten().collect();
        if values.is_empty() {
            return None;
        }
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let sum_of_squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let standard_deviation =
            (values.len() > 1).then(|| (sum_of_squares / (count - 1.0)).sqrt());
        Some(Self {
            mean,
            standard_deviation,
        })
    }

    pub fn to_percent(self) -> Self {
        Self {
            mean: 100.0 * self.mean,
            standard_deviation: self.standard_deviation.map(|deviation| 100.0 * deviation),
        }
    }

    /// Returns the values one standard deviation below and above the mean.
    pub fn to_interval(self) -> [f64; 2] {
        let deviation = self.standard_deviation.unwrap_or(0.0);
        [self.mean - deviation, self.mean + deviation]
    }
}
