//! Reports on the interpretation and the quality of input files.

mod draft;
mod energy;
mod statistics;
mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use draft::draft_mapping;
use energy::{EnergySum, sum_energy};
use indexmap::{IndexMap, IndexSet};
use serde::{Serialize, Serializer};
use statistics::TableStatistics;
use wattsplit_signal::{Name, Quantity, Result, Time, format_time};

use crate::describe::series::UnitSource;
use crate::fleet::select_meter_inputs;
use crate::merge::columns::Formula;
use crate::merge::period::{Resolution, is_coarse};
use crate::merge::{MergePlan, SeriesInfo};
use crate::parse::ReadMode;
use crate::read::{CHUNKED_MEMORY_BYTES, parse_inputs, plan_merge, take_single_meter};
use crate::{Kind, ReadOptions};

/// The result of [`inspect`]. Displays as text, and serialises as the output of `inspect --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    /// The number of rows in the table.
    pub rows: usize,
    /// The time of the first row.
    pub start: String,
    /// The latest timestamp in the file.
    pub end: String,
    /// The table's period.
    #[serde(serialize_with = "serialise_whole_as_integer")]
    pub period_seconds: f64,
    /// The columns, by name.
    pub columns: IndexMap<String, ColumnReport>,
    /// The missing rows.
    pub gaps: Gaps,
    /// Counts of rows with the same timestamp as an earlier row.
    pub duplicates: usize,
    /// The resolutions of the readings in the files.
    pub resolutions: Vec<ResolutionReport>,
    /// The fraction of the mains energy that the appliances account for.
    pub explained: Option<f64>,
    /// Whether the data is sufficient for training.
    pub training: Training,
    /// The interpretation of each file.
    pub files: Vec<FileReport>,
    /// Dropped data, assumptions and suspicious values.
    #[serde(rename = "notes")]
    pub warnings: Vec<String>,
}

fn serialise_whole_as_integer<S: Serializer>(
    number: &f64,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    if number.fract() == 0.0 {
        serializer.serialize_u64(*number as u64)
    } else {
        serializer.serialize_f64(*number)
    }
}

/// One column of the table.
#[derive(Clone, Debug, Serialize)]
pub struct ColumnReport {
    /// For active power, the energy of all readings, at any resolution.
    pub kwh: Option<f64>,
    /// The number of rows in which the column is unmeasured.
    pub missing: usize,
    /// The maximum magnitude.
    pub peak: f32,
    /// The sum of series that defines the column.
    pub from: String,
}

/// The gaps between rows that are more than one period apart.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Gaps {
    /// The number of gaps.
    pub count: usize,
    /// The total number of missing rows.
    pub missing_rows: usize,
    /// The duration of the longest gap.
    pub longest_seconds: f64,
}

/// A set of readings that each cover the same duration.
#[derive(Clone, Debug, Serialize)]
pub struct ResolutionReport {
    /// The duration of one reading, or `None` for held values.
    pub seconds: Option<f64>,
    /// The maximum number of distinct readings in any series.
    pub rows: usize,
    /// The start of the first reading.
    pub start: String,
    /// The end of the last reading.
    pub end: String,
    /// Whether the resolution is fine enough for the table's period.
    pub in_table: bool,
}

/// The suitability of the data for training.
#[derive(Clone, Debug, Serialize)]
pub struct Training {
    /// Whether at least one appliance has enough data.
    pub enough: bool,
    /// The explanation of `enough`.
    pub reason: String,
    /// The appliances with enough data.
    pub appliances: Vec<String>,
    /// The appliances with too few rows or too few activations.
    pub too_little: Vec<String>,
}

/// The interpretation of one file.
#[derive(Clone, Debug, Serialize)]
pub struct FileReport {
    /// The file's path.
    pub path: String,
    /// The name of the detected format.
    pub format: &'static str,
    /// The columns, or the series of a long table.
    pub series: Vec<SeriesReport>,
}

/// The interpretation of one column of a file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SeriesReport {
    /// The label in the file.
    pub label: String,
    /// The resolved series name.
    pub name: String,
    /// The unit symbol.
    pub unit: &'static str,
    /// Whether neither the file nor the user named the unit.
    pub unit_assumed: bool,
    /// The series kind.
    pub kind: Option<Kind>,
    /// The reason why no column of the table uses the series.
    pub unused: Option<&'static str>,
}

/// Reads files as [`read_chunks`](crate::read_chunks) does, and reports on them.
pub fn inspect(paths: &[PathBuf], options: &ReadOptions) -> Result<Inspection> {
    let (inputs, options) = select_meter_inputs(
        paths,
        &ReadOptions {
            denoised: None,
            ..options.clone()
        },
    )?;
    let mut parsed = parse_inputs(&inputs, &options, ReadMode::Table, CHUNKED_MEMORY_BYTES)?;
    let series_groups = take_single_meter(&mut parsed)?;
    let merge_plan = plan_merge(&parsed, series_groups, &inputs)?;
    let files = report_files(&merge_plan);
    let resolutions = report_resolutions(&merge_plan);
    let period = merge_plan.period;
    let range = merge_plan.range();
    let groups = merge_plan.groups.clone();
    let slots = merge_plan.slots.clone();
    let formulas = merge_plan.formulas.clone();
    let mut statistics = TableStatistics::default();
    let add = |chunk| {
        statistics.add(&chunk);
        Ok(())
    };
    let (result, energy_sums) = rayon::join(
        || merge_plan.run(&mut { add }),
        || sum_energy(&groups, &slots, period, range),
    );
    let (warnings, duplicates) = result?;
    let mut columns = report_columns(&formulas, &slots, &energy_sums?);
    for (report, column) in columns.values_mut().zip(&statistics.columns) {
        report.missing = column.missing;
        report.peak = column.peak;
    }
    let (start, end) = statistics.extent.unwrap_or_default();
    Ok(Inspection {
        rows: statistics.row_count,
        start: format_time(start),
        end: format_time(end),
        period_seconds: period.seconds(),
        columns,
        duplicates,
        resolutions,
        explained: statistics.explained_fraction(),
        training: statistics.assess_training(),
        files,
        warnings: [parsed.warnings, warnings, statistics.collect_warnings()].concat(),
        gaps: statistics.gaps,
    })
}

fn report_columns(
    formulas: &[Formula],
    slots: &IndexSet<Name>,
    energy_sums: &[EnergySum],
) -> IndexMap<String, ColumnReport> {
    let mut columns = IndexMap::new();
    for formula in formulas {
        let measured = |sum: &&Vec<(usize, f32)>| {
            sum.iter()
                .map(|(slot, _)| energy_sums[*slot].measured)
                .min()
        };
        let sum = formula
            .sums
            .iter()
            .rev()
            .max_by_key(measured)
            .map_or(&[][..], Vec::as_slice);
        let kwh = sum
            .iter()
            .map(|(slot, sign)| energy_sums[*slot].kwh * f64::from(*sign))
            .sum();
        let term = |(slot, sign): &(usize, f32)| {
            format!(" {} {}", if *sign < 0.0 { '-' } else { '+' }, slots[*slot])
        };
        let from = sum
            .iter()
            .map(term)
            .collect::<String>()
            .trim_start_matches([' ', '+'])
            .to_owned();
        let kwh = (formula.name.quantity() == Some(Quantity::P)).then_some(kwh);
        columns.insert(
            formula.name.to_string(),
            ColumnReport {
                kwh,
                missing: 0,
                peak: 0.0,
                from,
            },
        );
    }
    columns
}

fn report_files(merge_plan: &MergePlan) -> Vec<FileReport> {
    let report = |SeriesInfo { series, peak, .. }: &SeriesInfo| SeriesReport {
        label: series.label.clone(),
        name: series.name.to_string(),
        unit: if series.name.quantity().is_some() {
            series.unit.symbol
        } else {
            ""
        },
        unit_assumed: series.unit_source != UnitSource::Stated,
        kind: series.kind,
        unused: match series.is_read && merge_plan.slots.contains(&series.name) {
            true => None,
            false => series.ignored.or(Some(if series.is_read && peak.is_none() {
                "is empty"
            } else {
                "is not needed"
            })),
        },
    };
    let file = |infos: &[SeriesInfo]| FileReport {
        path: infos[0].source.location.clone(),
        format: infos[0].source.format.name(),
        series: infos.iter().map(report).collect(),
    };
    merge_plan
        .infos
        .chunk_by(|a, b| std::ptr::eq(a.source, b.source))
        .map(file)
        .collect()
}

fn report_resolutions(merge_plan: &MergePlan) -> Vec<ResolutionReport> {
    struct StepSummary {
        start: Time,
        end: Time,
        row_counts_by_slot: IndexMap<Option<usize>, usize>,
    }

    let mut steps = BTreeMap::<Time, StepSummary>::new();
    for group in &merge_plan.groups {
        let slots: IndexSet<_> = group
            .slots
            .iter()
            .copied()
            .filter(Option::is_some)
            .collect();
        // Occasional missed readings of a counter are not a separate resolution.
        let total: usize = group
            .resolutions
            .iter()
            .map(|resolution| resolution.row_count)
            .sum();
        let is_significant = |resolution: &&Resolution| {
            group.kind != Kind::Counter || resolution.row_count * 20 >= total
        };
        for resolution in group
            .resolutions
            .iter()
            .filter(is_significant)
            .filter(|resolution| resolution.step > 0 || group.kind == Kind::Held)
        {
            let summary = steps.entry(resolution.step).or_insert(StepSummary {
                start: resolution.start,
                end: resolution.end,
                row_counts_by_slot: IndexMap::new(),
            });
            summary.start = summary.start.min(resolution.start);
            summary.end = summary.end.max(resolution.end);
            slots.iter().for_each(|slot| {
                *summary.row_counts_by_slot.entry(*slot).or_default() += resolution.row_count
            });
        }
    }
    let report = |(step, summary): (Time, StepSummary)| ResolutionReport {
        seconds: (step > 0).then_some(step as f64 / 1e6),
        rows: summary.row_counts_by_slot.into_values().max().unwrap_or(0),
        start: format_time(summary.start),
        end: format_time(summary.end),
        in_table: !is_coarse(step, merge_plan.period),
    };
    steps.into_iter().map(report).collect()
}
