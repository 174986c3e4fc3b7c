//! Energy and cost by local day and hour, and the always-on load.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;

use wattsplit_signal::{Clock, SECOND, Table, Time};

use crate::loads::{Load, select_quantile};
use crate::tariff::Tariff;

pub const HOUR: Time = 3_600 * SECOND;
pub const DAY: Time = 24 * HOUR;
/// Solar generation is assumed to be zero before this local hour.
const DAWN_HOUR: usize = 5;

#[derive(Clone, Copy, Default)]
pub struct Amount {
    /// In kWh, for active power.
    pub energy: f64,
    pub cost: f64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.energy += other.energy;
        self.cost += other.cost;
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |mut total, amount| {
            total += amount;
            total
        })
    }
}

/// Each load's totals over a subset of the rows.
#[derive(Clone)]
pub struct UsageBucket {
    /// The duration of the rows that have readings.
    pub measured_hours: f64,
    pub loads: Vec<Amount>,
}

pub struct Usage {
    pub total: UsageBucket,
    /// Keyed by local days since the epoch.
    pub days: BTreeMap<i64, UsageBucket>,
    pub hours: Vec<UsageBucket>,
    /// The base load of a median day.
    pub always_on_power: Option<f64>,
    /// `(timestamp, offset)` pairs: the time zone's UTC offset from each timestamp onwards.
    pub utc_offsets: Vec<(Time, Time)>,
}

impl Usage {
    pub fn compute(
        table: &Table,
        loads: &[Load],
        mut clock: Clock,
        tariff: Option<&Tariff>,
    ) -> Self {
        let period = table.period();
        let empty = UsageBucket {
            measured_hours: 0.0,
            loads: vec![Amount::default(); loads.len()],
        };
        let mut total = empty.clone();
        let mut days = BTreeMap::new();
        let mut hours = vec![empty.clone(); 24];
        let mut utc_offsets: Vec<(Time, Time)> = Vec::new();
        let mut total_power_samples = Vec::with_capacity(table.len());
        for (row, timestamp) in table.times().iter().enumerate() {
            let local_timestamp = clock.local(*timestamp);
            if utc_offsets
                .last()
                .is_none_or(|(_, offset)| *offset != local_timestamp - timestamp)
            {
                utc_offsets.push((*timestamp, local_timestamp - timestamp));
            }
            let measured_loads = || {
                loads
                    .iter()
                    .map(|load| load.values[row])
                    .enumerate()
                    .filter(|(_, value)| value.is_finite())
            };
            if measured_loads().next().is_none() {
                continue;
            }
            let day = local_timestamp.div_euclid(DAY);
            let hour = (local_timestamp.rem_euclid(DAY) / HOUR) as usize;
            let price = tariff.map_or(0.0, |tariff| {
                tariff.mean_price_over(local_timestamp, period.micros())
            });
            let mut buckets = [
                &mut total,
                days.entry(day).or_insert_with(|| empty.clone()),
                &mut hours[hour],
            ];
            buckets
                .iter_mut()
                .for_each(|bucket| bucket.measured_hours += period.seconds() / 3_600.0);
            for (load_index, watts) in measured_loads() {
                let energy = period.kwh(watts.into());
                buckets.iter_mut().for_each(|bucket| {
                    bucket.loads[load_index] += Amount {
                        energy,
                        cost: energy * price,
                    }
                });
            }
            if loads
                .last()
                .is_some_and(|last| last.is_other() && last.values[row].is_finite())
            {
                total_power_samples.push(TotalPowerSample {
                    day: day as i32,
                    is_before_dawn: hour < DAWN_HOUR,
                    watts: measured_loads().map(|(_, watts)| watts).sum(),
                });
            }
        }
        Self {
            total,
            days,
            hours,
            always_on_power: estimate_always_on_power(total_power_samples),
            utc_offsets,
        }
    }
}

/// The total power of all loads in one row.
struct TotalPowerSample {
    day: i32,
    is_before_dawn: bool,
    watts: f32,
}

/// Returns the median of the daily fifth percentiles of the chronological `samples`.
fn estimate_always_on_power(mut samples: Vec<TotalPowerSample>) -> Option<f64> {
    // If over 1 % of the rows export, solar generation hides the base load except at night.
    if 100 * samples.iter().filter(|sample| sample.watts < 0.0).count() > samples.len() {
        samples.retain(|sample| sample.is_before_dawn);
    }
    let mut daily_base_loads: Vec<f32> = samples
        .chunk_by(|a, b| a.day == b.day)
        .filter_map(|day| {
            let mut powers: Vec<f32> = day.iter().map(|sample| sample.watts).collect();
            select_quantile(&mut powers, 0.05)
        })
        .collect();
    select_quantile(&mut daily_base_loads, 0.5)
        .filter(|watts| *watts >= 0.0)
        .map(f64::from)
}
