//! The content of the report, independent of the output format.

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use wattsplit_signal::format_duration;

use super::chart::Chart;
use super::figures::{build_appliance_charts, build_convergence_charts, build_score_charts};
use super::tables::{
    build_appliance_tables, build_home_table, build_latency_table, build_score_tables,
};
use super::text_table::TextTable;
use crate::dataset_summary::DatasetSummary;
use crate::duration::format_approximate_duration;
use crate::experiment::{Experiment, View};
use crate::published::Published;
use crate::record::{RunRecord, VERSION};
use crate::summary::GroupSummary;

const MAX_SLUG_LENGTH: usize = 80;

/// The [`Template`] implementation renders the document as HTML.
#[derive(Template)]
#[template(path = "report.html")]
pub struct Document {
    pub title: String,
    pub paragraphs: Vec<String>,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub heading: String,
    pub tables: Vec<TextTable>,
    pub figures: Vec<Figure>,
    pub is_in_overview: bool,
}

/// A rendered chart.
pub struct Figure {
    pub title: String,
    pub file_name: String,
    pub svg: String,
}

impl Figure {
    fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.svg)
    }
}

/// A section of one case, before the charts are numbered and rendered.
struct SectionContent {
    heading: &'static str,
    tables: Vec<TextTable>,
    charts: Vec<Chart>,
    is_in_overview: bool,
}

impl Document {
    /// `groups` must be ordered by case.
    pub fn new(
        experiment: &Experiment,
        homes: &[DatasetSummary],
        runs: &[RunRecord],
        groups: &[GroupSummary],
    ) -> Self {
        let mut sections = Vec::new();
        let mut figure_number = 0;
        for case_groups in groups.chunk_by(|left, right| left.case == right.case) {
            let case = &case_groups[0].case;
            let append_case = |text: &str| {
                if case.is_empty() {
                    text.to_owned()
                } else {
                    format!("{text}: {case}")
                }
            };
            for content in build_case_sections(experiment, case_groups, runs) {
                let mut figures = Vec::new();
                for mut chart in content.charts {
                    figure_number += 1;
                    chart.title = append_case(&chart.title);
                    figures.push(Figure {
                        file_name: format!("{figure_number:02}-{}.svg", to_slug(&chart.title)),
                        svg: chart.render_svg(),
                        title: chart.title,
                    });
                }
                sections.push(Section {
                    heading: append_case(content.heading),
                    tables: content.tables,
                    figures,
                    is_in_overview: content.is_in_overview,
                });
            }
        }
        sections.push(Section {
            heading: "Data".to_owned(),
            tables: vec![build_home_table(homes, &experiment.published)],
            figures: Vec::new(),
            is_in_overview: runs.is_empty(),
        });

        let mut paragraphs = vec![
            experiment.about.trim().replace('\n', " "),
            format!(
                "{}Made by wattsplit {VERSION}.",
                describe_method(experiment, runs)
            ),
            describe_published_source(&experiment.published, homes),
        ];
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        Self {
            title: experiment.title.clone(),
            paragraphs,
            sections,
        }
    }
}

/// Returns the non-empty sections of the case that `groups` belong to.
fn build_case_sections(
    experiment: &Experiment,
    groups: &[GroupSummary],
    runs: &[RunRecord],
) -> Vec<SectionContent> {
    let mut sections = Vec::new();
    if experiment.has_view(View::Scores) {
        sections.push(SectionContent {
            heading: "Scores",
            tables: build_score_tables(groups),
            charts: build_score_charts(groups),
            is_in_overview: true,
        });
        sections.push(SectionContent {
            heading: "By appliance",
            tables: build_appliance_tables(groups),
            charts: build_appliance_charts(groups),
            is_in_overview: false,
        });
    }
    if experiment.has_view(View::Convergence) {
        sections.push(SectionContent {
            heading: "Convergence",
            tables: Vec::new(),
            charts: build_convergence_charts(groups, runs),
            is_in_overview: false,
        });
    }
    sections.push(SectionContent {
        heading: "Speed",
        tables: Vec::from_iter(build_latency_table(groups, runs)),
        charts: Vec::new(),
        is_in_overview: true,
    });
    sections.retain(|section| !(section.tables.is_empty() && section.charts.is_empty()));
    sections
}

/// Describes the holdout, seeds, filter and time limit. Every sentence ends with a space.
fn describe_method(experiment: &Experiment, runs: &[RunRecord]) -> String {
    if runs.is_empty() {
        return String::new();
    }
    let fold_names: IndexSet<&String> = runs.iter().map(|run| &run.fold).collect();
    let holdout = match (experiment.test.last, fold_names.len()) {
        _ if !experiment.test.homes.is_empty() => "homes that training did not see".to_owned(),
        (Some(fraction), _) => format!("the last {:.0} % of the rows", 100.0 * fraction),
        (None, 1) => "fixed dates".to_owned(),
        (None, fold_count) => format!("{fold_count} contiguous folds"),
    };
    let seeds: IndexSet<String> = runs.iter().map(|run| run.seed.to_string()).collect();
    let seed_noun = if seeds.len() == 1 { "seed" } else { "seeds" };
    let seeds = Vec::from_iter(seeds).join(", ");
    let duration = format_approximate_duration(runs.iter().map(|run| run.outcome.seconds).sum());

    let mut text =
        format!("Tested on {holdout}, with {seed_noun} {seeds}; the runs took {duration}. ");
    text += "Figures are means over folds and seeds, ± their standard deviation. ";
    if experiment.has_median_filter() {
        text += &format!(
            "A median filter of {} smoothed the readings and the truth. ",
            experiment.median
        );
    }
    if let Some(time_limit) = experiment.time_limit {
        text += &format!(
            "Training was cut to fit a time limit of {}. ",
            format_duration(time_limit)
        );
    }
    text
}

fn describe_published_source(published: &Published, homes: &[DatasetSummary]) -> String {
    let has_matching_home = homes.iter().any(|home| {
        published
            .filter_figures(home.data_set.as_deref())
            .next()
            .is_some()
    });
    match published.figures.first() {
        None => String::new(),
        Some(_) if has_matching_home => format!("Published figures are from {}.", published.source),
        Some(figure) => format!(
            "The data is not the paper's ({}), so its figures are not shown.",
            figure.data
        ),
    }
}

fn to_slug(title: &str) -> String {
    let words: Vec<&str> = title
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    words
        .join("-")
        .to_lowercase()
        .chars()
        .take(MAX_SLUG_LENGTH)
        .collect()
}
