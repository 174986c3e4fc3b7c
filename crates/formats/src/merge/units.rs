//! Infers units and kinds from the values. An ambiguous unit is an error.

use indexmap::{IndexMap, IndexSet};
use wattsplit_signal::{Error, Result, Role, Time};

use super::counter::MAX_PLAUSIBLE_WATTS;
use super::group::MergedSeriesGroup;
use super::spans::{Points, Spans};
use super::{SeriesInfo, format_count};
use crate::Kind;
use crate::describe::series::UnitSource;
use crate::describe::unit::Unit;
use crate::describe::{Format, format_list};
use crate::text::timestamp::HOUR;

/// A home's peak power is below this number in kW, and above it in W.
const MAX_HOUSEHOLD_KILOWATTS: f32 = 40.0;

/// Statistics of the differences between consecutive values.
#[derive(Default)]
struct Trend {
    increase_count: usize,
    decrease_count: usize,
    /// The sum of the increases that did not directly follow a decrease.
    total_increase: f64,
    duration: Time,
    steps: usize,
}

impl Trend {
    fn from_group(group: &MergedSeriesGroup, buffer_index: Option<usize>) -> Result<Self> {
        let mut points = Points::new(group, buffer_index);
        let mut trend = Self::default();
        let mut has_dropped = false;
        let Some(mut last) = points.next_measured()? else {
            return Ok(trend);
        };
        while let Some(point) = points.next_measured()?.filter(|_| trend.steps < 100_000) {
            let change = point.1 - last.1;
            trend.increase_count += usize::from(change > 0.0);
            trend.decrease_count += usize::from(change < 0.0);
            trend.total_increase += if has_dropped { 0.0 } else { change.max(0.0) };
            has_dropped = change < 0.0 || has_dropped && change == 0.0;
            trend.duration = trend.duration + point.0 - last.0;
            trend.steps += 1;
            last = point;
        }
        Ok(trend)
    }

    fn is_increasing(&self, min_increase_count: usize) -> bool {
        self.increase_count >= min_increase_count && self.decrease_count * 8 <= self.increase_count
    }
}

/// Sets the unit and kind of every series. With `allows_guesses`, an ambiguous unit is guessed.
pub fn infer_units(
    infos: &mut [SeriesInfo],
    groups: &mut [MergedSeriesGroup],
    allows_guesses: bool,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut labels_by_warning = IndexMap::<String, IndexSet<String>>::new();
    for group in groups {
        let file_peak = group
            .info_indices
            .iter()
            .map(|info| &infos[*info])
            .filter(|info| info.series.is_power())
            .filter_map(|info| info.peak)
            .fold(0.0, f32::max);
        for (buffer_index, info_index) in group.info_indices.iter().enumerate() {
            let info = &mut infos[*info_index];
            let messages = [
                ignore_corrupt_series(info),
                infer_unit(info, group, buffer_index, file_peak, allows_guesses)?,
                infer_kind(info, group)?,
            ];
            for message in messages.into_iter().flatten() {
                labels_by_warning
                    .entry(message)
                    .or_default()
                    .insert(info.series.label.clone());
            }
        }
        let series = &infos[group.info_indices[0]].series;
        group.kind = series.kind.unwrap_or(Kind::Interval);
        if group.kind != Kind::Sample {
            group.scale = series.unit.scale;
        }
        if group.kind == Kind::Counter {
            warnings.extend(
                count_counter_anomalies(group)?
                    .map(|anomalies| format!("the counter {} {anomalies}", series.label)),
            );
        }
    }
    warnings.extend(labels_by_warning.iter().map(|(message, labels)| {
        format!(
            "{}: {message}",
            format_list(labels.iter().map(String::as_str))
        )
    }));
    Ok(())
}

/// Ignores a column other than active power that has impossible values, because a model reads every
/// mains column.
fn ignore_corrupt_series(info: &mut SeriesInfo) -> Option<String> {
    let is_electrical =
        info.series.name.quantity().is_some() && info.source.format != Format::Plain;
    (is_electrical && !info.series.is_power() && info.peak? > 1e12).then(|| {
        info.series.ignored = Some("holds impossible values");
        "holds impossible values, and was left out".to_owned()
    })
}

fn infer_unit(
    info: &mut SeriesInfo,
    group: &MergedSeriesGroup,
    buffer_index: usize,
    file_peak: f32,
    allows_guesses: bool,
) -> Result<Option<String>> {
    let series = &mut info.series;
    let format = info.source.format;
    let Some(peak) = info
        .peak
        .filter(|peak| *peak > 0.0 && series.unit_source != UnitSource::Stated)
    else {
        return Ok(None);
    };
    let is_mains =
        matches!(series.name.role(), Role::Mains | Role::Phase) || series.part_of.is_some();
    let could_be_kilo =
        series.is_power() && if is_mains { peak } else { file_peak } <= MAX_HOUSEHOLD_KILOWATTS;
    if format == Format::Plain || series.ignored.is_some() {
        let is_ambiguous = could_be_kilo && is_mains && format == Format::Plain;
        return Ok(is_ambiguous.then(|| {
            format!("read in W, but never above {peak}; if it is in kW, give --unit COLUMN=kW")
        }));
    }
    let mut ambiguity =
        (series.unit_source == UnitSource::Unknown).then(|| "its name does not tell".to_owned());
    if matches!(format, Format::History | Format::Unlabelled) && series.is_power() {
        let trend = Trend::from_group(group, series.is_sample().then_some(buffer_index))?;
        if series.unit.is_energy || trend.is_increasing(12) {
            // An hourly increase of 10 to 30 is equally implausible in kWh and in Wh.
            let hourly = trend.total_increase * HOUR as f64 / trend.duration.max(1) as f64;
            let is_ambiguous = series.is_sample() || (10.0..30.0).contains(&hourly);
            ambiguity = is_ambiguous.then(|| "it climbs like a counter of Wh or kWh".to_owned());
            series.unit = if hourly < 30.0 { Unit::KWH } else { Unit::WH };
            series.kind = series
                .kind
                .filter(|kind| *kind == Kind::Sample)
                .or(Some(Kind::Counter));
        }
    }
    if could_be_kilo && !series.unit.is_energy {
        ambiguity = Some(format!(
            "it is never above {peak}, so it could be in W or in kW"
        ));
        series.unit = Unit::KW;
    }
    match ambiguity {
        Some(_) if allows_guesses => series.unit_source = UnitSource::Unknown,
        Some(ambiguity) => {
            let label = &series.label;
            let unit = series.unit.symbol;
            return Err(Error::input(
                format!("{label:?} has no unit, and {ambiguity}"),
                format!("give it, as in --unit \"{label}={unit}\", or for all columns without one, as in --unit {unit}"),
            )
            .at(&info.source.location));
        }
        None => series.unit_source = UnitSource::Assumed,
    }
    Ok(Some(format!(
        "no unit is named, so read in {}; --unit says otherwise",
        series.unit.symbol
    )))
}

/// Distinguishes a counter from energy per interval.
fn infer_kind(info: &mut SeriesInfo, group: &MergedSeriesGroup) -> Result<Option<String>> {
    if info.series.kind.is_some() {
        return Ok(None);
    }
    let trend = Trend::from_group(group, None)?;
    let per_row = f64::from(info.peak.unwrap_or(0.0)) * info.series.unit.scale;
    let is_implausible =
        per_row * (HOUR as f64) * trend.steps as f64 > MAX_PLAUSIBLE_WATTS * trend.duration as f64;
    let is_counter = trend.is_increasing(2)
        || (is_implausible && trend.decrease_count * 2 <= trend.increase_count);
    info.series.kind = Some(if is_counter {
        Kind::Counter
    } else {
        Kind::Interval
    });
    let reading = if is_counter {
        "a running counter"
    } else {
        "the energy of each interval"
    };
    Ok(Some(format!("read as {reading}; --kind says otherwise")))
}

fn count_counter_anomalies(group: &MergedSeriesGroup) -> Result<Option<String>> {
    let mut spans = Spans::new(group);
    while spans.next()?.is_some() {}
    let (glitches, resets) = spans.count_counter_anomalies();
    let glitches = (glitches > 0).then(|| {
        format!(
            "fell back {}, and those readings were skipped",
            format_count(glitches, "time")
        )
    });
    let resets = (resets > 0).then(|| format!("started again {}", format_count(resets, "time")));
    Ok([resets, glitches]
        .into_iter()
        .flatten()
        .reduce(|first, second| format!("{first}; it also {second}")))
}
