//! Computation of a table row from the cycles of one interval.

use std::f32::consts::SQRT_2;

use wattsplit_imaging::{CycleResampler, Spectrum, frame_column_names};
use wattsplit_signal::{Name, Quantity};

use crate::cycle::{Cycle, dot_product};

/// The number of current harmonics in the table: `extra.h1` onwards, in A RMS.
pub const HARMONIC_COUNT: usize = 15;

/// Returns a row's columns: the mains in the order of [`Quantity::ALL`], the harmonics, then the
/// frame.
pub fn list_column_names(frame_width: Option<usize>) -> Vec<Name> {
    let harmonics = (1..=HARMONIC_COUNT).map(|harmonic| format!("extra.h{harmonic}").into());
    let frame = frame_column_names(frame_width.unwrap_or(0)).concat();
    Quantity::ALL
        .map(Name::mains)
        .into_iter()
        .chain(harmonics)
        .chain(frame)
        .collect()
}

/// Weighted sums over cycles of equal length.
#[derive(Clone, Debug, Default)]
pub struct CycleSums {
    weight: f64,
    /// The sums of the means of v × i, v² and i².
    product_sums: [f64; 3],
    point_sums: [Vec<f64>; 2],
}

impl CycleSums {
    pub fn is_empty(&self) -> bool {
        self.weight == 0.0
    }

    pub fn clear(&mut self) {
        self.weight = 0.0;
        self.product_sums = [0.0; 3];
        self.point_sums.iter_mut().for_each(Vec::clear);
    }

    pub fn add_cycle(&mut self, cycle: &Cycle, weight: f64) {
        let [voltage, current] = cycle;
        self.weight += weight;
        for (sum, (a, b)) in self.product_sums.iter_mut().zip([
            (voltage, current),
            (voltage, voltage),
            (current, current),
        ]) {
            *sum += weight * f64::from(dot_product(a, b)) / a.len() as f64;
        }
        for (sums, points) in self.point_sums.iter_mut().zip(cycle) {
            sums.resize(points.len(), 0.0);
            sums.iter_mut()
                .zip(points)
                .for_each(|(sum, point)| *sum += weight * f64::from(*point));
        }
    }
}

/// Computes rows from the [`CycleSums`] of cycles of `cycle_len` points.
pub struct FeatureExtractor {
    pub cycle_len: usize,
    spectrum: Spectrum,
    frame: Option<(usize, CycleResampler)>,
}

impl FeatureExtractor {
    pub fn new(cycle_len: usize, frame_width: Option<usize>) -> Self {
        let frame = frame_width.map(|width| (width, CycleResampler::new(cycle_len, width)));
        Self {
            cycle_len,
            spectrum: Spectrum::new(cycle_len, HARMONIC_COUNT),
            frame,
        }
    }

    /// Returns one value for each column of [`list_column_names`].
    pub fn compute_row(&self, sums: &CycleSums) -> Vec<f32> {
        let mean_cycle: Cycle = sums.point_sums.each_ref().map(|points| {
            points
                .iter()
                .map(|sum| (sum / sums.weight) as f32)
                .collect()
        });
        let [voltage, current] = mean_cycle
            .each_ref()
            .map(|points| self.spectrum.compute_harmonics(points));
        let [active, volts_squared, amperes_squared] =
            sums.product_sums.map(|sum| (sum / sums.weight) as f32);
        let volts = volts_squared.sqrt();
        let amperes = amperes_squared.sqrt();
        let reactive = 2.0 * (voltage[1][1] * current[1][0] - voltage[1][0] * current[1][1]);
        let mut row = vec![active, reactive, volts * amperes, amperes, volts];
        row.extend(
            (1..=HARMONIC_COUNT).map(|harmonic| match current[harmonic] {
                // Harmonics at or above the Nyquist frequency would be aliases.
                _ if 2 * harmonic >= self.cycle_len => 0.0,
                [real, imaginary] => SQRT_2 * real.hypot(imaginary),
            }),
        );
        if let Some((width, resampler)) = &self.frame {
            for points in mean_cycle.iter().rev() {
                let first = row.len();
                row.resize(first + width, 0.0);
                resampler.apply(points, &mut row[first..]);
            }
        }
        row
    }
}
