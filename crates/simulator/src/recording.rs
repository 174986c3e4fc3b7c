use wattsplit_signal::{Error, Result, SECOND, Table, Time};

use crate::household::Household;
use crate::loads::{LOAD_SHAPES, SAMPLES_PER_CYCLE};
use crate::random::create_keyed_rng;
use crate::schedule::DAY;

/// The sample rate of a simulated recording, in Hz. The mains frequency is 50 Hz.
pub const SAMPLE_RATE: u32 = 50 * SAMPLES_PER_CYCLE as u32;

const CYCLE_DURATION: Time = SECOND / 50;
const CHUNK_CYCLES: usize = 4_096;
/// The sensor noise of the voltage, in V, and of the current, in A.
const NOISE_PEAK_TO_PEAK: [f32; 2] = [1.0, 0.02];

/// Simulated voltage and current waveforms at a [`Household`]'s meter, with labels.
#[derive(Clone, Debug)]
pub struct Recording {
    /// The home. `household.period` is the label period, and must be a multiple of the 20 ms cycle.
    pub household: Household,
    /// The ratio of simulated time to recording time. At 600, 0.1 s of the recording covers one
    /// simulated minute, so a short recording contains every appliance.
    pub speed: u32,
}

impl Recording {
    /// Returns the number of samples per channel.
    pub fn sample_count(&self) -> u64 {
        let row_count = (self.household.days * DAY as f64 / self.row_duration() as f64)
            .round()
            .max(1.0) as u64;
        row_count.saturating_mul((self.cycles_per_row() * SAMPLES_PER_CYCLE) as u64)
    }

    /// Returns consecutive chunks: a table of labels, and the `[volts, amperes]` samples of the
    /// same rows.
    pub fn chunks(&self) -> Result<impl Iterator<Item = (Table, Vec<[f32; 2]>)>> {
        let household = &self.household;
        let cycles_per_row = self.cycles_per_row();
        if household.period.micros() % CYCLE_DURATION != 0
            || !(1..=DAY).contains(&self.row_duration())
        {
            return Err(Error::input(
                format!(
                    "cannot record rows of {} at {} times the speed",
                    household.period, self.speed
                ),
                "use a period that is a multiple of 20ms, and a speed from 1 up to one day per row",
            ));
        }
        let row_ranges =
            household.split_rows(self.row_duration(), CHUNK_CYCLES.div_ceil(cycles_per_row))?;
        Ok(row_ranges.map(move |rows| {
            let readings = household.simulate_readings(self.row_duration(), rows.clone());
            let shapes = &*LOAD_SHAPES;
            let mut rng = create_keyed_rng(household.seed, usize::MAX - 1, rows.start as i64);
            let mut samples = Vec::with_capacity(rows.len() * cycles_per_row * SAMPLES_PER_CYCLE);
            for (powers, volts) in readings.mains.iter().zip(&readings.volts) {
                let cycle: [[f32; 2]; SAMPLES_PER_CYCLE] = std::array::from_fn(|index| {
                    [
                        volts * shapes.voltage[index],
                        shapes.instantaneous_current(powers, *volts, index),
                    ]
                });
                let add_noise = |clean: &[f32; 2]| {
                    [0, 1].map(|channel| {
                        clean[channel] + NOISE_PEAK_TO_PEAK[channel] * (rng.f32() - 0.5)
                    })
                };
                samples.extend(
                    cycle
                        .iter()
                        .cycle()
                        .take(cycles_per_row * SAMPLES_PER_CYCLE)
                        .map(add_noise),
                );
            }
            (household.build_table(rows, &readings), samples)
        }))
    }

    fn cycles_per_row(&self) -> usize {
        (self.household.period.micros() / CYCLE_DURATION) as usize
    }

    /// Returns the simulated duration of one row.
    fn row_duration(&self) -> Time {
        self.household
            .period
            .micros()
            .saturating_mul(self.speed.into())
    }
}
