//! Integrates estimates into energy totals.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use wattsplit_signal::{SECOND, Time};

use crate::clock::to_local_time;
use crate::model::{LoadedModel, Sensor};

/// Switching on counts as a start only after this long off, since a dishwasher pauses within a run.
const MIN_OFF_DURATION: Time = 20 * 60 * SECOND;

#[derive(Default, Serialize, Deserialize)]
pub struct EnergyAccumulator {
    /// The end of the last counted interval. No interval is counted twice.
    #[serde(rename = "until")]
    pub counted_until: Option<Time>,
    /// The local date of the last counted interval.
    #[serde(rename = "day")]
    pub date: String,
    /// Keyed by sensor id. An appliance that the model lacks is kept, and continues in a later
    /// model.
    #[serde(rename = "tallies")]
    pub totals: BTreeMap<String, EnergyTotal>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EnergyTotal {
    #[serde(rename = "total")]
    pub total_kwh: f64,
    #[serde(rename = "today")]
    pub day_kwh: f64,
    #[serde(rename = "last_on")]
    last_on_time: Option<Time>,
    /// The value of `total_kwh` in the state log.
    #[serde(skip)]
    pub stored_kwh: f64,
}

/// The result for the interval that starts at `time`.
pub struct Estimate {
    pub time: Time,
    pub model: Arc<LoadedModel>,
    /// In the order of `model.sensors`.
    pub sensors: Vec<SensorEstimate>,
}

pub struct SensorEstimate {
    pub value: f32,
    pub is_on: bool,
    pub has_started: bool,
    pub total_kwh: f64,
}

impl Estimate {
    pub fn iter_sensors(&self) -> impl Iterator<Item = (&Sensor, &SensorEstimate)> {
        self.model.sensors.iter().zip(&self.sensors)
    }
}

impl EnergyAccumulator {
    /// Counts the part of the interval at `time` that follows `counted_until`, and returns `None`
    /// if that part is empty. An interval is partly counted only after a change of period.
    pub fn add_interval(
        &mut self,
        time: Time,
        values: &[f32],
        model: &Arc<LoadedModel>,
        timezone: &TimeZone,
    ) -> Option<Estimate> {
        let period = model.period();
        let end_time = time + period.micros();
        let new_duration = end_time
            - self
                .counted_until
                .map_or(time, |counted_until| counted_until.max(time));
        if new_duration <= 0 {
            return None;
        }
        let has_previous_interval = self.counted_until.replace(end_time).is_some();
        let date = to_local_time(time, timezone).date().to_string();
        if date != self.date {
            self.date = date;
            for total in self.totals.values_mut() {
                total.day_kwh = 0.0;
            }
        }
        let min_off_duration = MIN_OFF_DURATION.max(period.micros());
        let sensors = model.sensors.iter().zip(values).map(|(sensor, &value)| {
            let total = self.totals.entry(sensor.id.clone()).or_default();
            // `other` can be negative, and Home Assistant interprets a decrease as a meter reset.
            if model.has_energy() && value > 0.0 && value.is_finite() {
                let kwh = period.kwh(value.into()) * (new_duration as f64 / period.micros() as f64);
                total.total_kwh += kwh;
                total.day_kwh += kwh;
            }
            let is_on = sensor.threshold.is_some_and(|threshold| value > threshold);
            let has_started = is_on
                && has_previous_interval
                && total
                    .last_on_time
                    .is_none_or(|last_on_time| time - last_on_time > min_off_duration);
            if is_on {
                total.last_on_time = Some(time);
            }
            SensorEstimate {
                value,
                is_on,
                has_started,
                total_kwh: total.total_kwh,
            }
        });
        Some(Estimate {
            time,
            model: model.clone(),
            sensors: sensors.collect(),
        })
    }

    pub fn mark_stored(&mut self) {
        for total in self.totals.values_mut() {
            total.stored_kwh = total.total_kwh;
        }
    }

    /// Replaces the totals of `estimate` with the totals in the state log.
    pub fn apply_stored_totals(&self, estimate: &mut Estimate) {
        for (sensor_estimate, sensor) in estimate.sensors.iter_mut().zip(&estimate.model.sensors) {
            sensor_estimate.total_kwh = self
                .totals
                .get(&sensor.id)
                .map_or(0.0, |total| total.stored_kwh);
        }
    }
}
