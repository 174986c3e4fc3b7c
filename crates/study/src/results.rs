//! The results of an experiment, and the files in the output directory.

use std::fs;
use std::path::Path;

use askama::Template;
use serde::Serialize;
use wattsplit_formats::write_atomically;
use wattsplit_signal::{Error, Result};

use crate::csv::{write_runs_csv, write_summary_csv};
use crate::dataset_summary::DatasetSummary;
use crate::experiment::Experiment;
use crate::record::{RunRecord, VERSION};
use crate::report::{Document, render_markdown, render_markdown_overview};
use crate::summary::{GroupSummary, summarise_runs};

pub const RESULT_FILES: [&str; 5] = [
    "results.json",
    "runs.csv",
    "summary.csv",
    "results.md",
    "report.html",
];
pub const FIGURE_DIRECTORY: &str = "figures";

/// Every run of an experiment, with statistics over folds and seeds. Serialises as `results.json`.
#[derive(Serialize)]
pub struct Results {
    title: String,
    version: &'static str,
    homes: Vec<DatasetSummary>,
    summary: Vec<GroupSummary>,
    runs: Vec<RunRecord>,
    #[serde(skip)]
    document: Document,
}

impl Results {
    pub(crate) fn new(
        experiment: &Experiment,
        homes: Vec<DatasetSummary>,
        runs: Vec<RunRecord>,
    ) -> Self {
        let summary = summarise_runs(experiment, &homes, &runs);
        let document = Document::new(experiment, &homes, &runs, &summary);
        Self {
            title: experiment.title.clone(),
            version: VERSION,
            homes,
            summary,
            runs,
            document,
        }
    }

    /// Formats the main tables as Markdown.
    pub fn format_overview(&self) -> String {
        render_markdown_overview(&self.document)
    }

    pub(crate) fn write_files(&self, output_directory: &Path) -> Result<()> {
        let figure_directory = output_directory.join(FIGURE_DIRECTORY);
        fs::create_dir_all(&figure_directory)
            .map_err(|cause| Error::writing(figure_directory.display(), cause))?;
        for figure in self
            .document
            .sections
            .iter()
            .flat_map(|section| &section.figures)
        {
            write_atomically(figure_directory.join(&figure.file_name), |file| {
                file.write_all(figure.svg.as_bytes())
            })?;
        }
        let markdown = render_markdown(&self.document, FIGURE_DIRECTORY);
        let [
            json_path,
            runs_path,
            summary_path,
            markdown_path,
            report_path,
        ] = RESULT_FILES.map(|name| output_directory.join(name));
        write_atomically(json_path, |file| {
            Ok(serde_json::to_writer_pretty(file, self)?)
        })?;
        write_atomically(runs_path, |file| write_runs_csv(&self.runs, file))?;
        write_atomically(summary_path, |file| write_summary_csv(&self.summary, file))?;
        write_atomically(markdown_path, |file| file.write_all(markdown.as_bytes()))?;
        write_atomically(report_path, |file| self.document.write_into(file))
    }
}
