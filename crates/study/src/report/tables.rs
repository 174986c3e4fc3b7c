//! The report's tables. Every `groups` parameter holds the summaries of one case, and is not empty.

use super::labels::{ACCURACY_LABEL, MAE_LABEL, get_axis_label};
use super::text_table::{ColumnSpec, MISSING_VALUE, PivotEntry, TextTable};
use crate::dataset_summary::DatasetSummary;
use crate::published::{Published, PublishedFigure};
use crate::record::{RunOutcome, RunRecord};
use crate::statistics::Statistics;
use crate::summary::{GroupSummary, ScoreStatistics};

fn format_statistics(statistics: Statistics, decimals: usize) -> String {
    let mean = statistics.mean;
    match statistics.standard_deviation {
        Some(deviation) => format!("{mean:.decimals$} ± {deviation:.decimals$}"),
        None => format!("{mean:.decimals$}"),
    }
}

fn format_percent(statistics: Option<Statistics>) -> Option<String> {
    Some(format_statistics(statistics?.to_percent(), 1))
}

/// Formats `statistics` with about three significant digits.
fn format_with_unit(statistics: Option<Statistics>, unit: &str) -> Option<String> {
    let statistics = statistics?;
    let magnitude = statistics.mean.abs();
    let decimals = if magnitude == 0.0 {
        0
    } else {
        (2.0 - magnitude.log10().floor()).clamp(0.0, 3.0) as usize
    };
    Some(format!(
        "{} {unit}",
        format_statistics(statistics, decimals)
    ))
}

fn format_published(
    group: &GroupSummary,
    get_metric: fn(&PublishedFigure) -> Option<f64>,
) -> Option<String> {
    Some(get_metric(group.published.as_ref()?)?.to_string())
}

fn append_axis_point(name: &str, group: &GroupSummary) -> String {
    match &group.axis_point {
        Some(point) => format!("{name}, {}", point.format_label()),
        None => name.to_owned(),
    }
}

/// Builds a table with one row per swept value and one column per model.
fn build_sweep_table(
    caption: &str,
    groups: &[GroupSummary],
    format_cell: impl Fn(&GroupSummary) -> Option<String>,
) -> TextTable {
    let row_heading = groups[0]
        .axis_point
        .as_ref()
        .map_or("", |point| get_axis_label(&point.key));
    let entries = groups.iter().filter_map(|group| {
        Some(PivotEntry {
            row_label: group.axis_point.as_ref()?.value.to_string(),
            column_label: group.model.clone(),
            text: format_cell(group),
        })
    });
    TextTable::from_pivot_entries(caption, row_heading, entries)
}

pub fn build_score_tables(groups: &[GroupSummary]) -> Vec<TextTable> {
    if groups[0].axis_point.is_some() {
        let mut tables = vec![
            build_sweep_table(ACCURACY_LABEL, groups, |group| {
                format_percent(group.overall.accuracy)
            }),
            build_sweep_table(MAE_LABEL, groups, |group| {
                format_with_unit(group.overall.mae, group.unit)
            }),
        ];
        if groups[0].unfiltered_accuracy.is_some() {
            let caption = "Estimation accuracy against the unfiltered truth, %";
            tables.push(build_sweep_table(caption, groups, |group| {
                format_percent(group.unfiltered_accuracy)
            }));
        }
        return tables;
    }
    let columns: [ColumnSpec<GroupSummary>; _] = [
        ("Model", &|group| Some(group.model.clone())),
        ("Accuracy, %", &|group| {
            format_percent(group.overall.accuracy)
        }),
        ("Published, %", &|group| {
            format_published(group, |figure| figure.accuracy)
        }),
        ("On unfiltered truth, %", &|group| {
            format_percent(group.unfiltered_accuracy)
        }),
        ("MAE", &|group| {
            format_with_unit(group.overall.mae, group.unit)
        }),
        ("Published MAE", &|group| {
            format_published(group, |figure| figure.mae)
        }),
        ("SAE", &|group| {
            Some(format_statistics(group.overall.sae?, 3))
        }),
        ("Published SAE", &|group| {
            format_published(group, |figure| figure.sae)
        }),
        ("Runs", &|group| Some(group.run_count.to_string())),
    ];
    vec![TextTable::from_columns(
        "",
        &Vec::from_iter(groups),
        &columns,
    )]
}

pub fn build_appliance_tables(groups: &[GroupSummary]) -> Vec<TextTable> {
    vec![
        build_appliance_table(ACCURACY_LABEL, groups, |scores, _| {
            format_percent(scores.accuracy)
        }),
        build_appliance_table(MAE_LABEL, groups, |scores, unit| {
            format_with_unit(scores.mae, unit)
        }),
    ]
}

/// Builds a table with one row per appliance and swept value, and one column per model.
fn build_appliance_table(
    caption: &str,
    groups: &[GroupSummary],
    format_cell: fn(&ScoreStatistics, &str) -> Option<String>,
) -> TextTable {
    let mut entries = Vec::new();
    for group in groups {
        for (appliance_index, (appliance, scores)) in group.appliances.iter().enumerate() {
            let entry = PivotEntry {
                row_label: append_axis_point(appliance, group),
                column_label: group.model.clone(),
                text: format_cell(scores, group.unit),
            };
            entries.push((appliance_index, entry));
        }
    }
    entries.sort_by_key(|(appliance_index, _)| *appliance_index);
    TextTable::from_pivot_entries(
        caption,
        "Appliance",
        entries.into_iter().map(|(_, entry)| entry),
    )
}

/// Returns `None` if no run in `groups` has a latency measurement.
pub fn build_latency_table(groups: &[GroupSummary], runs: &[RunRecord]) -> Option<TextTable> {
    let format_latency = |group: &GroupSummary, get_latency: fn(&RunOutcome) -> Option<f64>| {
        let latencies = group
            .run_indices
            .iter()
            .map(|index| get_latency(&runs[*index].outcome));
        format_with_unit(Statistics::from_values(latencies), "µs")
    };
    let format_sample_latency =
        |group: &GroupSummary| format_latency(group, |outcome| outcome.microseconds_per_sample);
    let format_image_latency =
        |group: &GroupSummary| format_latency(group, |outcome| outcome.microseconds_per_image);
    let columns: [ColumnSpec<GroupSummary>; _] = [
        ("Model", &|group| {
            Some(append_axis_point(&group.model, group))
        }),
        ("A sample", &format_sample_latency),
        ("An image", &format_image_latency),
        ("Published, µs", &|group| {
            format_published(group, |figure| figure.microseconds)
        }),
    ];
    let models: Vec<&GroupSummary> = groups.iter().filter(|group| !group.is_baseline).collect();
    let has_latency = models.iter().any(|group| {
        format_sample_latency(group)
            .or(format_image_latency(group))
            .is_some()
    });
    let caption = "One at a time, on one thread: each run's median.";
    has_latency.then(|| TextTable::from_columns(caption, &models, &columns))
}

pub fn build_home_table(homes: &[DatasetSummary], published: &Published) -> TextTable {
    let format_ratio = |home: &DatasetSummary| match home.noise_to_aggregate {
        Some(ratio) => Some(format!("{:.1}", 100.0 * ratio)),
        // The column is shown even if no home has a ratio.
        None => Some(MISSING_VALUE.to_owned()),
    };
    let format_published_ratio = |home: &DatasetSummary| {
        published
            .filter_figures(home.data_set.as_deref())
            .find_map(|figure| figure.noise_to_aggregate)
            .map(|ratio| ratio.to_string())
    };
    let columns: [ColumnSpec<DatasetSummary>; _] = [
        ("Home", &|home| Some(home.name.clone())),
        ("Data set", &|home| home.data_set.clone()),
        ("From", &|home| Some(home.start.clone())),
        ("Until", &|home| Some(home.end.clone())),
        ("Rows", &|home| {
            Some(format!("{} of {}", home.row_count, home.period))
        }),
        ("Appliances", &|home| {
            Some(home.appliances.len().to_string())
        }),
        ("Noise to aggregate, %", &format_ratio),
        ("Published, %", &format_published_ratio),
        ("Hash", &|home| Some(home.hash.clone())),
    ];
    TextTable::from_columns("", &Vec::from_iter(homes), &columns)
}
