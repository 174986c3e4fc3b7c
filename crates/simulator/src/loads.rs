//! The four kinds of electrical load. Low-frequency readings and waveforms both derive from these
//! current shapes, so the two are consistent.

use std::f64::consts::{PI, SQRT_2, TAU};
use std::sync::LazyLock;

pub const SAMPLES_PER_CYCLE: usize = 128;
const MAX_HARMONIC: usize = 25;

#[derive(Clone, Copy)]
pub enum LoadKind {
    /// A heating element: the current follows the voltage.
    Resistive,
    /// An induction motor: the current lags, and the iron adds a third harmonic.
    Motor,
    /// A power supply, whose capacitor charges in a pulse just before each peak.
    Rectifier,
    /// A dimmer or a drum motor's triac, which conducts for the later part of each half cycle.
    PhaseCut,
}

/// The active power of each [`LoadKind`], in W, indexed by discriminant.
pub type LoadPowers = [f32; 4];

impl LoadKind {
    /// Returns the unnormalised current at `angle` radians into the positive half cycle.
    fn half_cycle_current(self, angle: f64) -> f64 {
        match self {
            Self::Resistive => angle.sin(),
            Self::Motor => (angle - 0.62).sin() + 0.07 * (3.0 * angle + 1.0).sin(),
            Self::Rectifier => ((angle + 0.15).sin() - 0.85).max(0.0),
            Self::PhaseCut => angle.sin() * f64::from(angle > 1.35),
        }
    }

    /// Returns one cycle of the current for 1 W at 1 V RMS, band-limited to `MAX_HARMONIC`.
    fn compute_unit_current(self) -> [f32; SAMPLES_PER_CYCLE] {
        const INTEGRATION_STEPS: usize = 512;
        let angles = || {
            (0..INTEGRATION_STEPS).map(|step| PI * (step as f64 + 0.5) / INTEGRATION_STEPS as f64)
        };
        let mut current = [0.0; SAMPLES_PER_CYCLE];
        for harmonic in (1..=MAX_HARMONIC)
            .step_by(2)
            .map(|harmonic| harmonic as f64)
        {
            let correlate = |basis: fn(f64) -> f64| {
                angles()
                    .map(|angle| self.half_cycle_current(angle) * basis(harmonic * angle))
                    .sum::<f64>()
            };
            let sine = correlate(f64::sin);
            let cosine = correlate(f64::cos);
            // A sensor-like roll-off suppresses ringing at the triac's edge.
            let gain = (PI / 2.0 * harmonic / (MAX_HARMONIC + 2) as f64).cos();
            for (sample_index, value) in current.iter_mut().enumerate() {
                let (sin, cos) = (harmonic * sample_angle(sample_index)).sin_cos();
                *value += gain * (sine * sin + cosine * cos);
            }
        }
        let watts = (0..SAMPLES_PER_CYCLE)
            .map(|n| current[n] * SQRT_2 * sample_angle(n).sin())
            .sum::<f64>()
            / SAMPLES_PER_CYCLE as f64;
        current.map(|value| (value / watts) as f32)
    }
}

fn sample_angle(sample_index: usize) -> f64 {
    TAU * sample_index as f64 / SAMPLES_PER_CYCLE as f64
}

/// The waveforms of 1 W of each [`LoadKind`].
pub struct LoadShapes {
    /// One cycle at 1 V RMS.
    pub voltage: [f32; SAMPLES_PER_CYCLE],
    currents: [[f32; SAMPLES_PER_CYCLE]; 4],
    reactive_per_watt: LoadPowers,
    /// The mean product of each pair of currents, which determines the RMS of any weighted sum.
    current_products: [LoadPowers; 4],
}

pub static LOAD_SHAPES: LazyLock<LoadShapes> = LazyLock::new(|| {
    let currents = [
        LoadKind::Resistive,
        LoadKind::Motor,
        LoadKind::Rectifier,
        LoadKind::PhaseCut,
    ]
    .map(LoadKind::compute_unit_current);
    let voltage =
        std::array::from_fn(|sample_index| (SQRT_2 * sample_angle(sample_index).sin()) as f32);
    let quadrature_voltage: [f32; SAMPLES_PER_CYCLE] =
        std::array::from_fn(|sample_index| (-SQRT_2 * sample_angle(sample_index).cos()) as f32);
    let mean_product = |a: &[f32], b: &[f32]| dot_product(a, b) / SAMPLES_PER_CYCLE as f32;
    let reactive_per_watt = currents.map(|current| mean_product(&current, &quadrature_voltage));
    let current_products = currents.map(|a| currents.map(|b| mean_product(&a, &b)));
    LoadShapes {
        voltage,
        currents,
        reactive_per_watt,
        current_products,
    }
});

fn dot_product(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl LoadShapes {
    /// The fundamental's reactive power, positive when the current lags.
    pub fn reactive_power(&self, powers: &LoadPowers) -> f32 {
        dot_product(powers, &self.reactive_per_watt)
    }

    /// RMS voltage times RMS current.
    pub fn apparent_power(&self, powers: &LoadPowers) -> f32 {
        dot_product(
            powers,
            &self.current_products.map(|row| dot_product(&row, powers)),
        )
        .max(0.0)
        .sqrt()
    }

    /// Returns the current at `sample_index` of a cycle whose RMS voltage is `volts`.
    pub fn instantaneous_current(
        &self,
        powers: &LoadPowers,
        volts: f32,
        sample_index: usize,
    ) -> f32 {
        powers
            .iter()
            .zip(&self.currents)
            .map(|(watts, shape)| watts * shape[sample_index])
            .sum::<f32>()
            / volts
    }
}
