//! Chooses the table's period from the resolutions in the data.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use wattsplit_signal::{
    Error, Name, Period, Result, Role, SECOND, Time, format_duration, format_time,
};

use super::columns::Formula;
use super::format_count;
use super::group::MergedSeriesGroup;
use crate::Kind;
use crate::describe::format_list;
use crate::text::timestamp::{DAY, HOUR};

/// A column whose step exceeds the mains' step by more than this factor does not affect the period.
const MAX_COMPANION_STEP_RATIO: Time = 30;

/// A set of readings that each cover the same duration.
#[derive(Clone, Copy, Debug)]
pub struct Resolution {
    /// 0 for held values, which fit any period.
    pub step: Time,
    pub row_count: usize,
    pub start: Time,
    pub end: Time,
}

/// Rounds `step` up to a conventional interval, with a tolerance of 10 %.
pub fn round_up_interval(step: Time) -> Time {
    let millis = [1, 2, 5, 10, 20, 50, 100, 200, 250, 500].map(|count| count * 1_000);
    let seconds = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30].map(|count| count * SECOND);
    let minutes = [1, 2, 3, 4, 5, 6, 10, 15, 20, 30, 60, 120, 360].map(|count| count * 60 * SECOND);
    let mut intervals = millis.into_iter().chain(seconds).chain(minutes);
    intervals
        .find(|interval| step <= interval + interval / 10)
        .unwrap_or(DAY)
}

/// Whether readings that cover `step` would have to be upsampled to fill `period`.
pub fn is_coarse(step: Time, period: Period) -> bool {
    step > period.micros() + period.micros() / 4
}

/// Returns the step of the median reading, or a step under twice that long which at least 5 % of
/// the rows have.
pub fn find_median_step<'a>(resolutions: impl Iterator<Item = &'a Resolution>) -> Time {
    let mut rows = BTreeMap::<Time, usize>::new();
    resolutions
        .for_each(|resolution| *rows.entry(resolution.step).or_default() += resolution.row_count);
    let total = rows.values().sum::<usize>();
    let mut seen = 0;
    let median = rows.iter().find(|(_, rows)| {
        seen += **rows;
        seen * 2 >= total
    });
    let median = median.map_or(0, |(step, _)| *step);
    rows.range(median..2 * median)
        .rfind(|(_, rows)| **rows * 20 >= total)
        .map_or(median, |(step, _)| *step)
}

/// Returns the preferred period of the groups of one series, and whether the series is held and so
/// fits any period.
fn get_preferred_period(groups: &[&MergedSeriesGroup]) -> Option<(Time, bool)> {
    let changes = groups
        .iter()
        .filter(|group| group.kind == Kind::Held)
        .filter_map(|group| group.spacing)
        .min();
    let stepped = groups
        .iter()
        .flat_map(|group| &group.resolutions)
        .filter(|resolution| resolution.step > 0);
    match (changes, find_median_step(stepped)) {
        (Some(changes), _) => Some((round_up_interval(changes).clamp(SECOND, 60 * SECOND), true)),
        (None, 0) => None,
        (None, step) => Some((step, false)),
    }
}

/// Returns the `requested` period, or else the shortest period that all columns can fill.
pub fn choose_period(
    groups: &[MergedSeriesGroup],
    slots: &IndexSet<Name>,
    formulas: &[Formula],
    requested: Option<Period>,
    warnings: &mut Vec<String>,
) -> Result<Period> {
    let mut by_slot = vec![Vec::new(); slots.len()];
    for group in groups {
        group
            .slots
            .iter()
            .flatten()
            .for_each(|slot| by_slot[*slot].push(group));
    }
    let slots_of = |keep: fn(Role) -> bool| -> IndexSet<usize> {
        formulas
            .iter()
            .filter(|formula| keep(formula.name.role()))
            .flat_map(Formula::iter_slots)
            .collect()
    };
    let mains = slots_of(|role| role == Role::Mains);
    let loads = slots_of(|role| role != Role::Extra);
    let preferred_periods = |slots: &IndexSet<usize>| {
        Vec::from_iter(
            slots
                .iter()
                .filter_map(|slot| get_preferred_period(&by_slot[*slot])),
        )
    };
    let mains_periods = preferred_periods(&mains);
    let load_periods = preferred_periods(&loads);
    let base = match mains_periods.iter().map(|(step, _)| *step).max() {
        Some(step) => step,
        None => load_periods
            .iter()
            .map(|(step, _)| *step)
            .min()
            .unwrap_or(Period::MINUTE.micros()),
    };
    let companions = load_periods
        .iter()
        .filter(|(step, is_held)| !is_held && *step <= HOUR.min(base * MAX_COMPANION_STEP_RATIO));
    let step = companions.map(|(step, _)| *step).fold(base, Time::max);
    let period = match requested {
        Some(period) => period,
        None if step > HOUR => return Err(too_coarse_error(step, Period::HOUR)),
        None => Period::new(step.max(1_000))?,
    };
    let needed = if mains.is_empty() { &loads } else { &mains };
    let finest = needed
        .iter()
        .flat_map(|slot| &by_slot[*slot])
        .flat_map(|group| &group.resolutions)
        .map(|resolution| resolution.step)
        .min();
    if let Some(finest) = finest.filter(|finest| is_coarse(*finest, period)) {
        return Err(too_coarse_error(finest, period));
    }
    if requested.is_none() && is_coarse(step, Period::new(base.max(1_000))?) {
        warnings.push(format!(
            "the period is {period}, that of the coarsest column; --period {} keeps the mains finer",
            format_duration(base)
        ));
    }
    warn_about_coarse_rows(groups, formulas, period, warnings);
    Ok(period)
}

fn too_coarse_error(step: Time, period: Period) -> Error {
    let hint = match step > HOUR {
        true => "export the data with a row every hour or, better, every minute".to_owned(),
        false => format!(
            "use data with a row every {period} or oftener, or train and read with --period {}",
            format_duration(step)
        ),
    };
    Error::input(
        format!(
            "the rows are {} apart, too coarse for a period of {period}",
            format_duration(step)
        ),
        hint,
    )
}

fn warn_about_coarse_rows(
    groups: &[MergedSeriesGroup],
    formulas: &[Formula],
    period: Period,
    warnings: &mut Vec<String>,
) {
    let mut coarse = Vec::<&Resolution>::new();
    let mut names = IndexSet::new();
    for group in groups {
        let before = coarse.len();
        coarse.extend(
            group
                .resolutions
                .iter()
                .filter(|resolution| is_coarse(resolution.step, period)),
        );
        let uses_group = |formula: &&Formula| {
            formula
                .iter_slots()
                .any(|slot| group.slots.contains(&Some(slot)))
        };
        if coarse.len() > before {
            names.extend(
                formulas
                    .iter()
                    .filter(uses_group)
                    .map(|formula| formula.name.to_string()),
            );
        }
    }
    let Some((start, end)) = coarse
        .iter()
        .map(|resolution| resolution.start)
        .min()
        .zip(coarse.iter().map(|resolution| resolution.end).max())
    else {
        return;
    };
    let step = find_median_step(coarse.iter().copied());
    let hint = match names.iter().any(|name| name.starts_with("extra.")) {
        true => "; --kind COLUMN=held fills in an extra input".to_owned(),
        false if step <= HOUR => format!("; --period {} would use them", format_duration(step)),
        false => String::new(),
    };
    warnings.push(format!(
        "{} of {}, mostly {} long, are too coarse for a period of {period} and became gaps ({} to {}){hint}",
        format_count(coarse.iter().map(|resolution| resolution.row_count).sum(), "reading"),
        format_list(names.iter().map(String::as_str)),
        format_duration(step),
        format_time(start),
        format_time(end),
    ));
}
