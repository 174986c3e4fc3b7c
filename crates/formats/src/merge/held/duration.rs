//! Limits the duration for which a held value stays valid without a further row.
//!
//! An appliance can be in standby for weeks. A running appliance fluctuates or stops, so a silence
//! far longer than the series' typical hold means that the sensor is offline.

use indexmap::IndexMap;
use wattsplit_signal::{Quantity, Result, Time};

use crate::merge::SeriesInfo;
use crate::merge::group::MergedSeriesGroup;
use crate::merge::spans::{Span, Spans};
use crate::text::timestamp::{DAY, HOUR};

/// At any value, a longer silence means an outlier timestamp or an offline sensor.
const MAX_HOLD: Time = 60 * DAY;
/// The limit on a running hold, as a multiple of the series' typical hold.
const TYPICAL_HOLD_FACTOR: Time = 10;
/// The lower bounds of that limit, for a series with at least [`MIN_HOLD_COUNT`] running holds and
/// with fewer.
const MIN_RUNNING_LIMIT: Time = HOUR;
const DEFAULT_RUNNING_LIMIT: Time = DAY;
const MIN_HOLD_COUNT: usize = 4;
/// The maximum number of holds from which the limits are derived.
const MAX_EXAMINED_HOLDS: usize = 200_000;
const STANDBY_WATTS: f32 = 20.0;
const STANDBY_AMPERES: f32 = 0.15;

/// The maximum hold durations of one series.
#[derive(Clone, Copy)]
pub struct HoldLimits {
    /// The maximum magnitude that counts as standby.
    standby_level: f64,
    max_standby_hold: Time,
    max_running_hold: Time,
    /// A value above standby at which the load idles, and the limit for that value.
    idle: Option<(f64, Time)>,
    /// The duration to which an overlong running hold is truncated.
    median_running_hold: Time,
}

impl Default for HoldLimits {
    fn default() -> Self {
        Self {
            standby_level: 0.0,
            max_standby_hold: MAX_HOLD,
            max_running_hold: MAX_HOLD,
            idle: None,
            median_running_hold: 1,
        }
    }
}

impl HoldLimits {
    /// Returns how long `value` holds, given the `silence` until the next row.
    #[inline]
    pub fn get_hold(&self, value: f64, silence: Time) -> Time {
        match value.abs() <= self.standby_level {
            true if silence <= self.max_standby_hold => silence,
            false if silence <= self.max_running_hold => silence,
            false
                if self
                    .idle
                    .is_some_and(|(idle, limit)| is_similar(value, idle) && silence <= limit) =>
            {
                silence
            }
            false if silence <= MAX_HOLD => self.median_running_hold,
            _ => 1,
        }
    }
}

/// Totals over the holds of one group, within the requested range.
#[derive(Clone, Copy, Default)]
pub struct HoldSummary {
    pub duration: Time,
    /// The number of silences that were too long to hold, and the start of the first.
    pub silences: Option<(usize, Time)>,
}

/// Returns the value at `fraction` of the sorted `values`, rounding the index down.
pub fn get_quantile(mut values: Vec<Time>, fraction: f64) -> Option<Time> {
    let index = (values.len().checked_sub(1)? as f64 * fraction) as usize;
    Some(*values.select_nth_unstable(index).1)
}

/// Returns the maximum magnitude of the series `info` that counts as standby, in the table's unit.
pub fn get_standby_level(info: &SeriesInfo) -> f32 {
    match info.series.name.quantity() {
        Some(Quantity::P | Quantity::Q | Quantity::S) => STANDBY_WATTS,
        Some(Quantity::I) => STANDBY_AMPERES,
        Some(Quantity::V) | None => 0.0,
    }
}

/// A value, the duration of its hold, and the value that followed without a gap.
struct Hold {
    value: f64,
    duration: Time,
    next_value: Option<f64>,
}

impl Hold {
    /// Whether the next value is similar, which suggests that the load kept running.
    fn is_confirmed(&self) -> bool {
        self.next_value
            .is_some_and(|next| is_similar(next, self.value))
    }
}

fn is_similar(value: f64, reference: f64) -> bool {
    (value - reference).abs() <= 0.1 * reference.abs()
}

/// Returns the recurring value with the longest total duration in `running`, and that value's hold
/// limit.
fn find_idle_value(running: &[&Hold]) -> Option<(f64, Time)> {
    let mut durations_by_value = IndexMap::<u64, Vec<Time>>::new();
    running.iter().for_each(|hold| {
        durations_by_value
            .entry(hold.value.to_bits())
            .or_default()
            .push(hold.duration)
    });
    let recurring = durations_by_value
        .into_iter()
        .filter(|(_, durations)| durations.len() >= MIN_HOLD_COUNT);
    let medians = recurring.filter_map(|(bits, durations)| {
        Some((bits, durations.len(), get_quantile(durations, 0.5)?))
    });
    let (bits, _, median) = medians.max_by_key(|(_, count, median)| *count as Time * median)?;
    Some((
        f64::from_bits(bits),
        (TYPICAL_HOLD_FACTOR * median).min(MAX_HOLD),
    ))
}

fn list_holds(group: &MergedSeriesGroup) -> Result<Vec<Hold>> {
    let mut spans = Spans::new(group);
    let mut holds = Vec::<Hold>::new();
    let mut previous_end = Time::MIN;
    while holds.len() < MAX_EXAMINED_HOLDS
        && let Some(Span {
            start,
            end,
            value,
            resolution,
        }) = spans.next()?
    {
        if let Some(previous) = holds.last_mut().filter(|_| previous_end == start) {
            previous.next_value = Some(value);
        }
        // Skips hourly means and the one-microsecond span of a file's last row.
        if resolution == 0 && end - start > 1 {
            holds.push(Hold {
                value,
                duration: end - start,
                next_value: None,
            });
            previous_end = end;
        }
    }
    Ok(holds)
}

/// Returns the maximum hold of a running value. `running` is the subset of `holds` above standby.
fn compute_running_limit(
    holds: &[Hold],
    running: &[&Hold],
    is_standby: impl Fn(&Hold) -> bool,
) -> Time {
    // The longest hold is excluded from the evidence unless the next value confirms the hold.
    let suspect = running
        .iter()
        .max_by_key(|hold| hold.duration)
        .filter(|hold| !hold.is_confirmed());
    let is_evidence = |hold: &&Hold| {
        !is_standby(hold) && suspect.is_none_or(|excluded| !std::ptr::eq(*excluded, *hold))
    };
    let durations = holds
        .iter()
        .filter(is_evidence)
        .map(|hold| hold.duration)
        .collect();
    let mut typical_hold = get_quantile(durations, 0.75);
    // A load can fluctuate at start-up and then stay constant, so each run's longest hold also
    // counts.
    let runs = holds.split(&is_standby);
    let run_maxima: Vec<Time> = runs
        .filter_map(|run| {
            run.iter()
                .filter(is_evidence)
                .map(|hold| hold.duration)
                .max()
        })
        .collect();
    if run_maxima.len() >= 3 {
        typical_hold = typical_hold.max(get_quantile(run_maxima, 0.5));
    }
    // For a load that is always on at one level, recurring long holds also count.
    let levels = || {
        running
            .iter()
            .map(|hold| (1e3 * hold.value.abs()) as Time)
            .collect()
    };
    let [low, high] = [0.1, 0.9].map(|fraction| get_quantile(levels(), fraction).unwrap_or(0));
    let standby_duration: Time = holds
        .iter()
        .filter(|hold| is_standby(hold))
        .map(|hold| hold.duration)
        .sum();
    if high - low <= low / 4
        && standby_duration <= running.iter().map(|hold| hold.duration).sum::<Time>() / 100
    {
        let mut confirmed = Vec::from_iter(
            running
                .iter()
                .filter(|hold| hold.is_confirmed())
                .map(|hold| hold.duration),
        );
        confirmed.sort_unstable();
        typical_hold = typical_hold.max(confirmed.iter().nth_back(2).copied());
    }
    let min_limit = if running.len() < MIN_HOLD_COUNT {
        DEFAULT_RUNNING_LIMIT
    } else {
        MIN_RUNNING_LIMIT
    };
    (TYPICAL_HOLD_FACTOR * typical_hold.unwrap_or(0)).clamp(min_limit, MAX_HOLD)
}

/// Derives `group.hold_limits` from the group's holds, and extends `group.end` towards `data_end`.
///
/// After the end of the file, the last value holds no longer than earlier values in the same state.
pub fn set_hold_limits(
    group: &mut MergedSeriesGroup,
    info: &SeriesInfo,
    data_end: Time,
) -> Result<()> {
    let holds = list_holds(group)?;
    let standby_level = f64::from(get_standby_level(info));
    let is_standby = |hold: &Hold| hold.value.abs() <= standby_level;
    let (standby, running): (Vec<&Hold>, Vec<&Hold>) =
        holds.iter().partition(|hold| is_standby(hold));
    let collect_durations =
        |holds: &[&Hold]| Vec::from_iter(holds.iter().map(|hold| hold.duration));
    let mut limits = HoldLimits {
        standby_level,
        ..HoldLimits::default()
    };
    // A voltage or a temperature has no standby, and can be constant for long.
    if standby_level > 0.0 {
        limits.max_running_hold = compute_running_limit(&holds, &running, is_standby);
        limits.idle = find_idle_value(&running);
    }
    // A logger that sends periodic heartbeats is offline once a heartbeat is missing.
    let heartbeats: Vec<&Hold> = standby
        .iter()
        .copied()
        .filter(|hold| hold.next_value == Some(hold.value))
        .collect();
    if group.is_inferred && heartbeats.len() >= 10 && 2 * heartbeats.len() >= standby.len() {
        let interval = get_quantile(collect_durations(&heartbeats), 0.75).unwrap_or(MAX_HOLD);
        limits.max_standby_hold = (interval + interval / 2).min(MAX_HOLD);
        limits.max_running_hold = limits.max_running_hold.min(limits.max_standby_hold);
        limits.idle = None;
    }
    let collect_within = |holds: &[&Hold], limit: Time| {
        Vec::from_iter(
            holds
                .iter()
                .map(|hold| hold.duration)
                .filter(|duration| *duration <= limit),
        )
    };
    limits.median_running_hold =
        get_quantile(collect_within(&running, limits.max_running_hold), 0.5).unwrap_or(1);
    group.hold_limits = limits;
    if data_end > group.end
        && let Some(last) = find_last_span(group)?
    {
        let extension = match last.value.abs() <= standby_level {
            true => collect_within(&standby, limits.max_standby_hold)
                .into_iter()
                .max()
                .unwrap_or(0),
            false => limits.median_running_hold,
        };
        group.end = (last.start + extension - 1).clamp(group.end, data_end);
    }
    Ok(())
}

fn find_last_span(group: &MergedSeriesGroup) -> Result<Option<Span>> {
    let mut spans = Spans::new(group);
    let mut last = None;
    while let Some(span) = spans.next()? {
        last = Some(span);
    }
    Ok(last)
}
