//! A meter's entry in the state log.

use serde::{Deserialize, Serialize};
use wattsplit_api::{ResamplerState, TimestampValidator};
use wattsplit_signal::{Name, PartialInterval, Period, Resampler, Time};

use super::energy::EnergyAccumulator;

#[derive(Serialize)]
pub struct MeterStateRef<'a> {
    #[serde(rename = "timeline")]
    pub validator: &'a TimestampValidator,
    pub resampler: Option<&'a ResamplerState>,
    #[serde(rename = "account")]
    pub energy: &'a EnergyAccumulator,
}

#[derive(Default, Deserialize)]
pub struct MeterState {
    #[serde(rename = "timeline")]
    pub validator: TimestampValidator,
    #[serde(rename = "account")]
    pub energy: EnergyAccumulator,
    resampler: Option<ResamplerState>,
    #[serde(rename = "pacer")]
    counted_interval: Option<CountedInterval>,
}

impl MeterState {
    /// Takes the open interval, migrating the format of release 0.3.0.
    pub fn take_resampler(&mut self) -> Option<ResamplerState> {
        self.resampler
            .take()
            .or_else(|| self.counted_interval.take()?.into_resampler_state())
    }
}

/// An open interval in the format of release 0.3.0: sums and counts of readings, without durations.
#[derive(Deserialize)]
struct CountedInterval {
    period: Period,
    columns: Vec<Name>,
    #[serde(rename = "gridder")]
    sums: CountedSums,
}

#[derive(Deserialize)]
struct CountedSums {
    sums: Vec<f64>,
    counts: Vec<u32>,
    last: Option<LastReading>,
}

#[derive(Deserialize)]
struct LastReading {
    time: Time,
    #[serde(rename = "step")]
    spacing: Time,
    start: Time,
    #[serde(rename = "readings")]
    reading_count: u32,
    is_open: bool,
}

impl CountedInterval {
    /// The stored mean is taken to hold from the interval's first reading until the next one to
    /// arrive.
    fn into_resampler_state(self) -> Option<ResamplerState> {
        let CountedSums { sums, counts, last } = self.sums;
        let last = last.filter(|last| last.is_open)?;
        let means: Vec<f32> = sums
            .iter()
            .zip(counts)
            .map(|(sum, count)| (sum / f64::from(count)) as f32)
            .collect();
        let elapsed = last
            .spacing
            .saturating_mul(last.reading_count.saturating_sub(1).into());
        let start = self.period.floor(last.start);
        let last_time = last
            .time
            .clamp(start, start.saturating_add(self.period.micros() - 1));
        let start = last_time.saturating_sub(elapsed).clamp(start, last_time);
        let partial = PartialInterval {
            start,
            last_time,
            last_values: means.clone(),
            means,
        };
        Some(ResamplerState {
            columns: self.columns,
            resampler: Resampler::from_partial(self.period, &partial, |_, _| {}),
        })
    }
}
