//! Detection of an appliance's runs.

use std::ops::Range;

use wattsplit_signal::{Clock, Quantity, SECOND, Table, Time, on_threshold};

use crate::loads::{Load, select_quantile};
use crate::tariff::Tariff;
use crate::usage::Amount;

/// A run continues across a pause that exceeds neither this nor [`MAX_PAUSE_ROWS`] rows.
const MAX_PAUSE_DURATION: Time = 300 * SECOND;
const MAX_PAUSE_ROWS: Time = 300;

pub struct Run {
    pub time_range: Range<Time>,
    pub peak: f32,
    pub amount: Amount,
}

/// Returns the runs of `load`. A run lasts while the power exceeds standby, which includes a
/// dishwasher's low-power phases, and is kept only if the peak exceeds the on-threshold.
pub fn find_runs(
    table: &Table,
    load: &Load,
    quantity: Quantity,
    mut clock: Clock,
    tariff: Option<&Tariff>,
) -> Vec<Run> {
    let period = table.period();
    let min_excess = on_threshold([], quantity) as f32;
    let standby = select_quantile(
        &mut load.finite_values().map(f32::abs).collect::<Vec<_>>(),
        0.02,
    )
    .unwrap_or(0.0);
    let max_pause = MAX_PAUSE_DURATION.min(MAX_PAUSE_ROWS * period.micros());
    let mut runs: Vec<Run> = Vec::new();
    let rows = table.times().iter().zip(load.values.iter());
    for (timestamp, watts) in
        rows.filter(|(_, watts)| watts.is_finite() && watts.abs() > standby + min_excess)
    {
        let energy = period.kwh(f64::from(*watts));
        let price = tariff.map_or(0.0, |tariff| {
            tariff.mean_price_over(clock.local(*timestamp), period.micros())
        });
        let end = timestamp + period.micros();
        let amount = Amount {
            energy,
            cost: energy * price,
        };
        match runs
            .last_mut()
            .filter(|run| timestamp - run.time_range.end <= max_pause)
        {
            Some(run) => {
                run.time_range.end = end;
                run.peak = run.peak.max(watts.abs());
                run.amount += amount;
            }
            None => runs.push(Run {
                time_range: *timestamp..end,
                peak: watts.abs(),
                amount,
            }),
        }
    }
    let threshold = on_threshold(load.finite_values(), quantity) as f32;
    runs.retain(|run| run.peak > threshold);
    runs
}
