use std::ops::Range;

use wattsplit_signal::{Column, Error, Name, Period, Quantity, Result, SECOND, Table, Time};

use crate::appliances::SCHEDULERS;
use crate::loads::{LOAD_SHAPES, LoadKind, LoadPowers};
use crate::random::ValueNoise;
use crate::schedule::{DAY, DaySchedule};

/// The names of the sub-metered appliances.
pub const APPLIANCES: [&str; 6] = [
    "fridge",
    "kettle",
    "oven",
    "dishwasher",
    "washing_machine",
    "heat_pump",
];

const NOMINAL_VOLTS: f32 = 230.0;
const MAX_DAYS: f64 = 36_600.0;
const CHUNK_ROWS: usize = 16_384;

/// The parameters of a simulation. A seed gives the same home and the same days for any `period`
/// and `start`.
#[derive(Clone, Debug)]
pub struct Household {
    /// The duration in days. The default is 30.
    pub days: f64,
    /// The random seed, which selects the home.
    pub seed: u64,
    /// The row period. The default is one minute.
    pub period: Period,
    /// The first timestamp. The default is Monday, 2024-03-04. Daily schedules are in UTC.
    pub start: Time,
    /// The quantities of the appliance columns, P by default. The mains always has P, Q, S and I.
    pub quantities: Vec<Quantity>,
}

impl Default for Household {
    fn default() -> Self {
        Self {
            days: 30.0,
            seed: 0,
            period: Period::MINUTE,
            start: 19_786 * DAY,
            quantities: vec![Quantity::P],
        }
    }
}

/// Simulates `household` as one table. Use [`Household::chunks`] to bound memory use.
pub fn simulate(household: &Household) -> Result<Table> {
    let mut table = Table::empty(household.period, household.column_names());
    household
        .chunks()?
        .try_for_each(|chunk| table.append(&chunk))?;
    Ok(table)
}

/// The mean voltage and powers of consecutive rows.
pub(crate) struct Readings {
    pub volts: Vec<f32>,
    pub mains: Vec<LoadPowers>,
    appliances: Vec<Vec<LoadPowers>>,
}

impl Household {
    /// Returns the simulation as consecutive tables.
    pub fn chunks(&self) -> Result<impl Iterator<Item = Table>> {
        let row_ranges = self.split_rows(self.period.micros(), CHUNK_ROWS)?;
        Ok(row_ranges.map(|rows| {
            self.build_table(
                rows.clone(),
                &self.simulate_readings(self.period.micros(), rows),
            )
        }))
    }

    /// Returns the column names of the simulated tables.
    pub fn column_names(&self) -> Vec<Name> {
        self.column_sources().map(|(_, name)| name).collect()
    }

    /// Returns each column's appliance index (`None` for the mains) and name.
    fn column_sources(&self) -> impl Iterator<Item = (Option<usize>, Name)> {
        let requested = || {
            Quantity::ALL
                .into_iter()
                .filter(|quantity| self.quantities.contains(quantity))
        };
        let mains = Quantity::ALL
            .into_iter()
            .filter(|q| *q != Quantity::V || self.quantities.contains(q));
        let appliances = APPLIANCES
            .into_iter()
            .enumerate()
            .flat_map(move |(index, appliance)| {
                requested().map(move |quantity| (Some(index), Name::new(appliance, quantity)))
            });
        mains
            .map(|quantity| (None, Name::mains(quantity)))
            .chain(appliances)
    }

    /// Splits the row indices into ranges of at most `chunk_row_count`. Each row covers
    /// `row_duration` of simulated time.
    pub(crate) fn split_rows(
        &self,
        row_duration: Time,
        chunk_row_count: usize,
    ) -> Result<impl Iterator<Item = Range<usize>> + use<>> {
        if !(self.days > 0.0 && self.days <= MAX_DAYS) {
            let cause = format!("cannot simulate {} days", self.days);
            return Err(Error::input(
                cause,
                format!("use more than 0 and at most {MAX_DAYS} days"),
            ));
        }
        let row_count = ((self.days * DAY as f64 / row_duration as f64).round() as usize).max(1);
        Ok((0..row_count)
            .step_by(chunk_row_count)
            .map(move |first_row| first_row..row_count.min(first_row + chunk_row_count)))
    }

    pub(crate) fn simulate_readings(&self, row_duration: Time, rows: Range<usize>) -> Readings {
        let start_timestamp = self.period.floor(self.start) + rows.start as Time * row_duration;
        let midpoint_timestamps = || {
            (0..rows.len() as Time)
                .map(|row| start_timestamp + row * row_duration + row_duration / 2)
        };
        let [mut grid_noise, mut local_noise] = [3 * 3_600, 240]
            .map(|interval_seconds| ValueNoise::new(self.seed, 0, interval_seconds * SECOND));
        let volts: Vec<f32> = midpoint_timestamps()
            .map(|timestamp| {
                NOMINAL_VOLTS
                    + 3.5 * grid_noise.value_at(timestamp)
                    + local_noise.value_at(timestamp)
            })
            .collect();
        let mut mains = vec![LoadPowers::default(); rows.len()];
        let mut appliances = Vec::new();
        for appliance in 0..SCHEDULERS.len() {
            let mut row_powers =
                self.compute_mean_powers(appliance, start_timestamp, row_duration, rows.len());
            let mut power_noise = ValueNoise::new(self.seed, appliance, 90 * SECOND);
            let noise_amplitude = if appliance < APPLIANCES.len() {
                0.02
            } else {
                0.08
            };
            let rows = row_powers
                .iter_mut()
                .zip(&mut mains)
                .zip(volts.iter().zip(midpoint_timestamps()));
            for ((powers, total), (volts, timestamp)) in
                rows.filter(|((powers, _), _)| **powers != LoadPowers::default())
            {
                // Resistive power follows the voltage. The other kinds vary with their workload.
                let mut factors = [1.0 + noise_amplitude * power_noise.value_at(timestamp); 4];
                factors[LoadKind::Resistive as usize] = (volts / NOMINAL_VOLTS).powi(2);
                for ((watts, total), factor) in powers.iter_mut().zip(total).zip(factors) {
                    *watts *= factor;
                    *total += *watts;
                }
            }
            appliances.push(row_powers);
        }
        Readings {
            volts,
            mains,
            appliances,
        }
    }

    fn compute_mean_powers(
        &self,
        appliance: usize,
        start_timestamp: Time,
        row_duration: Time,
        row_count: usize,
    ) -> Vec<LoadPowers> {
        let mut row_powers = vec![LoadPowers::default(); row_count];
        let total_duration = row_count as Time * row_duration;
        // The previous day's last run may cross midnight.
        for day_index in
            start_timestamp.div_euclid(DAY) - 1..=(start_timestamp + total_duration).div_euclid(DAY)
        {
            let mut day = DaySchedule::new(self.seed, appliance, day_index);
            SCHEDULERS[appliance](&mut day);
            for segment in day.segments {
                let to_offset =
                    |timestamp: Time| (timestamp - start_timestamp).clamp(0, total_duration);
                let start_offset = to_offset(segment.time_range.start);
                let end_offset = to_offset(segment.time_range.end);
                let first_row = start_offset / row_duration;
                let end_row = (end_offset + row_duration - 1) / row_duration;
                for row in first_row..end_row {
                    let overlap_start = start_offset.max(row * row_duration);
                    let overlap_end = end_offset.min((row + 1) * row_duration);
                    let fraction =
                        (overlap_end - overlap_start).max(0) as f32 / row_duration as f32;
                    row_powers[row as usize][segment.kind as usize] += segment.watts * fraction;
                }
            }
        }
        row_powers
    }

    pub(crate) fn build_table(&self, rows: Range<usize>, readings: &Readings) -> Table {
        let shapes = &*LOAD_SHAPES;
        let build_column = |(appliance, name): (Option<usize>, Name)| {
            let row_powers = appliance.map_or(&readings.mains, |index| &readings.appliances[index]);
            let quantity = name.quantity();
            let compute_value = |(powers, volts): (&LoadPowers, &f32)| match quantity {
                Some(Quantity::Q) => round_to_resolution(shapes.reactive_power(powers), 10.0),
                Some(Quantity::S) => round_to_resolution(shapes.apparent_power(powers), 10.0),
                Some(Quantity::I) => {
                    round_to_resolution(shapes.apparent_power(powers) / volts, 1_000.0)
                }
                Some(Quantity::V) => round_to_resolution(*volts, 10.0),
                _ => round_to_resolution(powers.iter().sum(), 10.0),
            };
            Column::new(
                name,
                row_powers
                    .iter()
                    .zip(&readings.volts)
                    .map(compute_value)
                    .collect(),
            )
        };
        let timestamps = rows
            .map(|row| self.period.floor(self.start) + row as Time * self.period.micros())
            .collect();
        Table::new(
            self.period,
            timestamps,
            self.column_sources().map(build_column).collect(),
        )
        .expect("the rows are on the grid")
    }
}

/// Rounds `value` to a multiple of `1 / steps_per_unit`. Adding zero turns -0 into 0.
fn round_to_resolution(value: f32, steps_per_unit: f32) -> f32 {
    (value * steps_per_unit).round() / steps_per_unit + 0.0
}
