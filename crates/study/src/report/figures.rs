//! The report's charts. Every `groups` parameter holds the summaries of one case, and is not empty.

use indexmap::{IndexMap, IndexSet};

use super::chart::{Chart, DataPoint, Series};
use super::labels::{ACCURACY_LABEL, MAE_LABEL, get_axis_label};
use crate::record::{HistoryPoint, RunRecord};
use crate::statistics::Statistics;
use crate::summary::GroupSummary;

/// Builds a chart with one line per model. Returns `None` if there is no numeric sweep.
fn build_sweep_chart(
    title: &str,
    value_label: &str,
    groups: &[GroupSummary],
    get_value: impl Fn(&GroupSummary) -> Option<Statistics>,
) -> Option<Chart> {
    let key = &groups[0].axis_point.as_ref()?.key;
    let mut points_by_model: IndexMap<&String, Vec<DataPoint>> = IndexMap::new();
    for group in groups.iter().filter(|group| !group.is_baseline) {
        let points = points_by_model.entry(&group.model).or_default();
        if let Some((axis_point, value)) = group.axis_point.as_ref().zip(get_value(group)) {
            points.push(DataPoint {
                x: axis_point.value,
                value,
            });
        }
    }
    let series = points_by_model
        .into_iter()
        .map(|(name, points)| Series {
            name: name.clone(),
            points,
        })
        .collect();
    Chart::new(
        format!("{title} by {key}"),
        Some(get_axis_label(key)),
        value_label,
        series,
    )
}

fn format_mae_label(groups: &[GroupSummary]) -> String {
    let units: IndexSet<&str> = groups.iter().map(|group| group.unit).collect();
    format!("{MAE_LABEL}, {}", Vec::from_iter(units).join(" or "))
}

pub fn build_score_charts(groups: &[GroupSummary]) -> Vec<Chart> {
    let get_accuracy = |group: &GroupSummary| group.overall.accuracy.map(Statistics::to_percent);
    if groups[0].axis_point.is_some() {
        let accuracy_chart = build_sweep_chart("Accuracy", ACCURACY_LABEL, groups, get_accuracy);
        let error_chart = build_sweep_chart("Error", &format_mae_label(groups), groups, |group| {
            group.overall.mae
        });
        return accuracy_chart.into_iter().chain(error_chart).collect();
    }
    let series = groups.iter().filter_map(|group| {
        let point = DataPoint {
            x: 0.0,
            value: get_accuracy(group)?,
        };
        Some(Series {
            name: group.model.clone(),
            points: vec![point],
        })
    });
    Vec::from_iter(Chart::new(
        "Accuracy".to_owned(),
        None,
        ACCURACY_LABEL,
        series.collect(),
    ))
}

pub fn build_appliance_charts(groups: &[GroupSummary]) -> Vec<Chart> {
    let appliances: IndexSet<&String> = groups
        .iter()
        .flat_map(|group| group.appliances.keys())
        .collect();
    let value_label = format_mae_label(groups);
    appliances
        .into_iter()
        .filter_map(|appliance| {
            let title = format!("{appliance}: error");
            build_sweep_chart(&title, &value_label, groups, |group| {
                group.appliances.get(appliance)?.mae
            })
        })
        .collect()
}

/// Builds the validation accuracy and training loss charts. Of a numeric sweep, only the last value
/// is shown.
pub fn build_convergence_charts(groups: &[GroupSummary], runs: &[RunRecord]) -> Vec<Chart> {
    let last_group_by_model: IndexMap<&String, &GroupSummary> = groups
        .iter()
        .filter(|group| !group.is_baseline)
        .map(|group| (&group.model, group))
        .collect();
    let uses_epochs = last_group_by_model
        .values()
        .map(|group| &runs[group.run_indices[0]].outcome)
        .filter(|outcome| outcome.step_count > 0)
        .all(|outcome| outcome.options.epochs.is_some());
    let x_label = if uses_epochs { "Epochs" } else { "Steps" };
    let get_x = |point: &HistoryPoint| {
        if uses_epochs {
            point.validation.epoch
        } else {
            point.validation.step as f64
        }
    };
    // Noise is added only at test time, so the training curves are equal at all noise levels.
    let has_training_sweep = groups[0]
        .axis_point
        .as_ref()
        .is_some_and(|point| point.key != "noise");
    let title_suffix = match &last_group_by_model[0].axis_point {
        Some(point) if has_training_sweep => format!(" at {}", point.format_label()),
        _ => String::new(),
    };

    let build_chart = |title: &str, value_label: &str, get_y: fn(&HistoryPoint) -> Option<f64>| {
        let extract_curve = |run_index: &usize| -> Curve {
            let history = &runs[*run_index].outcome.history;
            history
                .iter()
                .filter_map(|point| Some((get_x(point), get_y(point)?)))
                .collect()
        };
        let mut series = Vec::new();
        for group in last_group_by_model.values() {
            let curves: Vec<Curve> = group.run_indices.iter().map(extract_curve).collect();
            series.push(Series {
                name: group.model.clone(),
                points: average_curves(&curves),
            });
        }
        if series.iter().all(|series| series.points.len() < 2) {
            return None;
        }
        Chart::new(
            format!("{title}{title_suffix}"),
            Some(x_label),
            value_label,
            series,
        )
    };
    let accuracy_chart = build_chart("Validation accuracy", ACCURACY_LABEL, |point| {
        Some(100.0 * point.validation.accuracy?)
    });
    let loss_chart = build_chart("Training loss", "Each model's own loss", |point| point.loss);
    accuracy_chart.into_iter().chain(loss_chart).collect()
}

/// Points `(x, y)` in ascending order of `x`.
type Curve = Vec<(f64, f64)>;

/// Averages `curves` at the x coordinates of the curve that ends first.
fn average_curves(curves: &[Curve]) -> Vec<DataPoint> {
    let get_end = |curve: &Curve| curve.last().map_or(f64::INFINITY, |(x, _)| *x);
    let shortest_curve = curves
        .iter()
        .min_by(|left, right| get_end(left).total_cmp(&get_end(right)));
    shortest_curve
        .into_iter()
        .flatten()
        .filter_map(|&(x, _)| {
            let value =
                Statistics::from_values(curves.iter().map(|curve| interpolate_curve(curve, x)))?;
            Some(DataPoint { x, value })
        })
        .collect()
}

/// Interpolates linearly. Returns the first value before the start of `curve`, and `None` after the
/// end.
fn interpolate_curve(curve: &Curve, x: f64) -> Option<f64> {
    let next_index = curve.partition_point(|point| point.0 < x);
    let (next_x, next_y) = *curve.get(next_index)?;
    if next_index == 0 {
        return Some(next_y);
    }
    let (previous_x, previous_y) = curve[next_index - 1];
    Some(previous_y + (next_y - previous_y) * (x - previous_x) / (next_x - previous_x))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn curves_with_different_steps_are_interpolated() {
        let points = average_curves(&[vec![(1.0, 0.0), (5.0, 8.0)], vec![(2.0, 4.0), (4.0, 10.0)]]);
        let means: Vec<_> = points
            .iter()
            .map(|point| (point.x, point.value.mean))
            .collect();
        assert_eq!(means, [(2.0, 3.0), (4.0, 8.0)]);
    }
}
