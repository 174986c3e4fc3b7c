//! Aggregation of scores over folds and seeds.

use indexmap::IndexMap;
use serde::Serialize;
use wattsplit_signal::{ApplianceScore, Score};

use crate::dataset_summary::DatasetSummary;
use crate::experiment::Experiment;
use crate::published::PublishedFigure;
use crate::record::{RunOutcome, RunRecord};
use crate::statistics::Statistics;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ScoreStatistics {
    pub accuracy: Option<Statistics>,
    pub mae: Option<Statistics>,
    pub sae: Option<Statistics>,
    /// Defined only for a single appliance.
    pub f1: Option<Statistics>,
}

impl ScoreStatistics {
    fn from_overall_scores(scores: &[&Score]) -> Self {
        let aggregate = |get_metric: fn(&Score) -> Option<f64>| {
            Statistics::from_values(scores.iter().copied().map(get_metric))
        };
        Self {
            accuracy: aggregate(|score| score.accuracy),
            mae: aggregate(|score| score.mae),
            sae: aggregate(|score| score.sae),
            f1: None,
        }
    }

    fn from_appliance_scores(scores: &[&Score], appliance: &str) -> Self {
        let aggregate = |get_metric: fn(&ApplianceScore) -> Option<f64>| {
            Statistics::from_values(
                scores
                    .iter()
                    .map(|score| get_metric(score.appliances.get(appliance)?)),
            )
        };
        Self {
            accuracy: aggregate(|score| score.accuracy),
            mae: aggregate(|score| score.mae),
            sae: aggregate(|score| score.sae),
            f1: aggregate(|score| score.f1),
        }
    }
}

/// A coordinate on the axis of a numeric sweep.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AxisPoint {
    pub key: String,
    pub value: f64,
}

impl AxisPoint {
    pub fn format_label(&self) -> String {
        format!("{} = {}", self.key, self.value)
    }
}

/// An element of `summary` in `results.json`: the statistics of runs that differ only in fold and
/// seed.
#[derive(Serialize)]
pub struct GroupSummary {
    /// The home and the swept values, except for `axis_point`.
    pub case: String,
    pub model: String,
    #[serde(rename = "at")]
    pub axis_point: Option<AxisPoint>,
    pub is_baseline: bool,
    pub unit: &'static str,
    #[serde(rename = "count")]
    pub run_count: usize,
    #[serde(flatten)]
    pub overall: ScoreStatistics,
    pub unfiltered_accuracy: Option<Statistics>,
    pub appliances: IndexMap<String, ScoreStatistics>,
    pub published: Option<PublishedFigure>,
    /// Indices into the list of runs. Never empty.
    #[serde(skip)]
    pub run_indices: Vec<usize>,
}

/// The runs of one model in one case, at one axis point.
struct RunGroup<'a> {
    all_runs: &'a [RunRecord],
    run_indices: Vec<usize>,
    /// The index into `RunOutcome::tests`.
    noise_index: usize,
    axis_point: Option<AxisPoint>,
}

impl RunGroup<'_> {
    fn first_run(&self) -> &RunRecord {
        &self.all_runs[self.run_indices[0]]
    }

    fn iter_outcomes(&self) -> impl Iterator<Item = &RunOutcome> {
        self.run_indices
            .iter()
            .map(|index| &self.all_runs[*index].outcome)
    }

    /// An equal zero baseline implies the same target, appliances and test rows.
    fn has_same_task(&self, other: &Self) -> bool {
        self.axis_point == other.axis_point
            && self.first_run().outcome.zero_baseline == other.first_run().outcome.zero_baseline
    }

    fn summarise_model(&self, case: &str, published: Option<PublishedFigure>) -> GroupSummary {
        let unfiltered_accuracies = self.iter_outcomes().map(|outcome| {
            outcome.tests[self.noise_index]
                .unfiltered_score
                .as_ref()?
                .accuracy
        });
        let model = self.first_run().model.clone();
        GroupSummary {
            is_baseline: false,
            unfiltered_accuracy: Statistics::from_values(unfiltered_accuracies),
            published,
            ..self.summarise_scores(case, model, |outcome| {
                &outcome.tests[self.noise_index].score
            })
        }
    }

    /// Summarises the scores that `get_score` selects, as a baseline named `model`.
    fn summarise_scores(
        &self,
        case: &str,
        model: String,
        get_score: impl Fn(&RunOutcome) -> &Score,
    ) -> GroupSummary {
        let scores: Vec<&Score> = self.iter_outcomes().map(get_score).collect();
        let mut appliances = IndexMap::new();
        for name in scores.iter().flat_map(|score| score.appliances.keys()) {
            appliances
                .entry(name.clone())
                .or_insert_with(|| ScoreStatistics::from_appliance_scores(&scores, name));
        }
        GroupSummary {
            case: case.to_owned(),
            model,
            axis_point: self.axis_point.clone(),
            is_baseline: true,
            unit: self.first_run().outcome.target.unit(),
            run_count: self.run_indices.len(),
            overall: ScoreStatistics::from_overall_scores(&scores),
            unfiltered_accuracy: None,
            appliances,
            published: None,
            run_indices: self.run_indices.clone(),
        }
    }
}

/// Returns the summaries ordered by case. Within a case, the models precede the baselines.
pub fn summarise_runs(
    experiment: &Experiment,
    homes: &[DatasetSummary],
    runs: &[RunRecord],
) -> Vec<GroupSummary> {
    let mut summaries = Vec::new();
    for (case, groups) in group_runs(experiment, runs) {
        for group in &groups {
            let published = find_published_figure(experiment, homes, group.first_run());
            summaries.push(group.summarise_model(&case, published));
        }
        summaries.extend(summarise_baselines(&case, &groups));
    }
    summaries
}

/// Returns the groups of each case, in order of first occurrence in `runs`.
fn group_runs<'a>(
    experiment: &Experiment,
    runs: &'a [RunRecord],
) -> IndexMap<String, Vec<RunGroup<'a>>> {
    let mut cases: IndexMap<String, IndexMap<_, RunGroup>> = IndexMap::new();
    for (run_index, run) in runs.iter().enumerate() {
        for (noise_index, test) in run.outcome.tests.iter().enumerate() {
            let (case, axis_point) = classify_run(experiment, run, test.noise_percent);
            let axis_bits = axis_point.as_ref().map(|point| point.value.to_bits());
            cases
                .entry(case)
                .or_default()
                .entry((&run.model, noise_index, axis_bits))
                .or_insert(RunGroup {
                    all_runs: runs,
                    run_indices: Vec::new(),
                    noise_index,
                    axis_point,
                })
                .run_indices
                .push(run_index);
        }
    }
    cases
        .into_iter()
        .map(|(case, groups)| (case, groups.into_values().collect()))
        .collect()
}

/// Returns the case and the axis point of `run` at `noise_percent`. The axis is the noise level if
/// the experiment adds noise, and otherwise the last option with a numeric sweep.
fn classify_run(
    experiment: &Experiment,
    run: &RunRecord,
    noise_percent: f32,
) -> (String, Option<AxisPoint>) {
    let mut settings: Vec<_> = run.settings.iter().collect();
    let axis_point = if experiment.noise_levels() == [0.0] {
        let axis_index = settings
            .iter()
            .rposition(|setting| setting.numeric_value.is_some());
        axis_index.and_then(|index| {
            let setting = settings.remove(index);
            Some(AxisPoint {
                key: setting.key.clone(),
                value: setting.numeric_value?,
            })
        })
    } else {
        // Rounding removes the digits that widening an f32 adds.
        Some(AxisPoint {
            key: "noise".to_owned(),
            value: (f64::from(noise_percent) * 1e4).round() / 1e4,
        })
    };
    let mut labels = Vec::new();
    if experiment.has_independent_homes() {
        labels.push(run.home.as_str());
    }
    labels.extend(settings.iter().map(|setting| setting.label.as_str()));
    (labels.join(", "), axis_point)
}

/// Summarises the zero and the mean baseline, once for each distinct task in `groups`.
fn summarise_baselines(case: &str, groups: &[RunGroup]) -> Vec<GroupSummary> {
    let mut distinct_groups: Vec<&RunGroup> = Vec::new();
    for group in groups {
        if !distinct_groups
            .iter()
            .any(|other| other.has_same_task(group))
        {
            distinct_groups.push(group);
        }
    }
    let mut summaries = Vec::new();
    for group in &distinct_groups {
        let RunRecord { model, outcome, .. } = group.first_run();
        let is_unambiguous = distinct_groups
            .iter()
            .all(|other| other.first_run().model == *model);
        let suffix = if is_unambiguous {
            String::new()
        } else {
            format!(" (as for {model})")
        };
        let zero_name = format!("always 0 {}{suffix}", outcome.target.unit());
        let mean_name = format!("always the mean{suffix}");
        summaries.push(group.summarise_scores(case, zero_name, |outcome| &outcome.zero_baseline));
        summaries.push(group.summarise_scores(case, mean_name, |outcome| &outcome.mean_baseline));
    }
    summaries
}

fn find_published_figure(
    experiment: &Experiment,
    homes: &[DatasetSummary],
    run: &RunRecord,
) -> Option<PublishedFigure> {
    let home = homes.iter().find(|home| home.name == run.home)?;
    let has_label = |label: &String| run.settings.iter().any(|setting| setting.label == *label);
    experiment
        .published
        .filter_figures(home.data_set.as_deref())
        .find(|figure| figure.model == run.model && figure.case.as_ref().is_none_or(has_label))
        .cloned()
}
