//! The results as CSV in long format. A row with an empty `appliance` holds the overall scores.

use std::io::{Result, Write};

use wattsplit_formats::csv_cell;

use crate::record::RunRecord;
use crate::summary::{GroupSummary, ScoreStatistics};

const RUNS_HEADER: &str = "model,settings,home,fold,seed,version,data_hash,steps,seconds,unit,\
                           noise,appliance,accuracy,mae,sae,rmse,f1";
const SUMMARY_HEADER: &str = "case,model,swept,value,runs,unit,\
                              appliance,accuracy,accuracy_sd,mae,mae_sd,sae,sae_sd,f1,f1_sd";

/// Joins `values` with commas. `None` becomes an empty cell.
fn format_numbers(values: &[Option<f64>]) -> String {
    let cells: Vec<String> = values
        .iter()
        .map(|value| value.map_or(String::new(), |value| value.to_string()))
        .collect();
    cells.join(",")
}

fn format_statistics(scores: &ScoreStatistics) -> String {
    let pairs = [scores.accuracy, scores.mae, scores.sae, scores.f1].map(|metric| match metric {
        Some(statistics) => [Some(statistics.mean), statistics.standard_deviation],
        None => [None, None],
    });
    format_numbers(pairs.as_flattened())
}

pub fn write_runs_csv(runs: &[RunRecord], writer: &mut dyn Write) -> Result<()> {
    writeln!(writer, "{RUNS_HEADER}")?;
    for run in runs {
        let outcome = &run.outcome;
        let labels: Vec<&str> = run
            .settings
            .iter()
            .map(|setting| setting.label.as_str())
            .collect();
        let names = [&run.model, &labels.join(", "), &run.home, &run.fold]
            .map(|name| csv_cell(name))
            .join(",");
        let prefix = format!(
            "{names},{},{},{},{},{:.3},{}",
            run.seed,
            csv_cell(&outcome.version),
            run.data_hash,
            outcome.step_count,
            outcome.seconds,
            outcome.target.unit(),
        );
        for test in &outcome.tests {
            let noise = test.noise_percent;
            let overall = &test.score;
            let metrics = format_numbers(&[overall.accuracy, overall.mae, overall.sae, None, None]);
            writeln!(writer, "{prefix},{noise},,{metrics}")?;
            for (appliance, score) in &overall.appliances {
                let metrics =
                    format_numbers(&[score.accuracy, score.mae, score.sae, score.rmse, score.f1]);
                writeln!(writer, "{prefix},{noise},{},{metrics}", csv_cell(appliance))?;
            }
        }
    }
    Ok(())
}

pub fn write_summary_csv(groups: &[GroupSummary], writer: &mut dyn Write) -> Result<()> {
    writeln!(writer, "{SUMMARY_HEADER}")?;
    for group in groups {
        let axis_point = group.axis_point.as_ref();
        let axis_key = axis_point.map_or("", |point| &point.key);
        let axis_value = format_numbers(&[axis_point.map(|point| point.value)]);
        let names = [&group.case, &group.model, axis_key]
            .map(csv_cell)
            .join(",");
        let prefix = format!("{names},{axis_value},{},{}", group.run_count, group.unit);
        writeln!(writer, "{prefix},,{}", format_statistics(&group.overall))?;
        for (appliance, scores) in &group.appliances {
            writeln!(
                writer,
                "{prefix},{},{}",
                csv_cell(appliance),
                format_statistics(scores)
            )?;
        }
    }
    Ok(())
}
