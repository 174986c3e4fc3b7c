//! Formats an inspection as text.

use std::fmt::{self, Display, Formatter};

use wattsplit_signal::format_duration;

use super::{ColumnReport, FileReport, Inspection, SeriesReport};
use crate::Kind;
use crate::describe::format_list;
use crate::merge::format_count;

/// Writes `rows` as an aligned table, with the columns in `numbers` right-aligned.
fn write_aligned(
    f: &mut Formatter,
    rows: &[Vec<String>],
    numbers: std::ops::Range<usize>,
) -> fmt::Result {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(row.get(column)?.chars().count()))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cell =
            |(column, (text, width)): (usize, (&String, &usize))| match numbers.contains(&column) {
                true => format!("  {text:>width$}"),
                false => format!("  {text:width$}"),
            };
        let line: String = row.iter().zip(&widths).enumerate().map(cell).collect();
        writeln!(f, "{}", line.trim_end().replace(char::is_control, " "))?;
    }
    Ok(())
}

fn format_seconds(seconds: f64) -> String {
    format_duration((seconds * 1e6).round() as i64)
}

/// Formats `length` seconds with two units, as in `3d 4h`.
fn format_approximate(length: f64) -> String {
    let whole = length as u64;
    match whole {
        86_400.. => format!("{}d {}h", whole / 86_400, whole % 86_400 / 3_600),
        3_600.. => format!("{}h {}m", whole / 3_600, whole % 3_600 / 60),
        _ => format_seconds(length),
    }
}

fn format_series_row(series: &SeriesReport) -> Vec<String> {
    let kind = match series.kind {
        Some(Kind::Held) => ", held until it changes",
        Some(Kind::Interval) => " per interval",
        Some(Kind::Counter) => ", a counter",
        Some(Kind::Sample) | None => "",
    };
    match series.unused {
        Some(reason) => vec![
            series.label.clone(),
            "-".to_owned(),
            format!("left out: {reason}"),
        ],
        None => vec![
            series.label.clone(),
            series.name.clone(),
            format!("{}{kind}", series.unit),
        ],
    }
}

fn format_column_row(name: &str, column: &ColumnReport) -> Vec<String> {
    let kwh = column
        .kwh
        .map(|kwh| format!("{kwh:.*}", if kwh.abs() < 10.0 { 3 } else { 2 }));
    let from = if column.from == name {
        String::new()
    } else {
        format!("= {}", column.from)
    };
    vec![
        name.to_owned(),
        kwh.unwrap_or_default(),
        format!("{:.0}", column.peak),
        column.missing.to_string(),
        from,
    ]
}

/// Lists files of one format together, and each common column once.
fn write_files(f: &mut Formatter, files: &[FileReport]) -> fmt::Result {
    for same_format in files.chunk_by(|a, b| a.format == b.format) {
        let more = if same_format.len() > 1 {
            format!(" and {}", format_count(same_format.len() - 1, "more file"))
        } else {
            String::new()
        };
        writeln!(
            f,
            "{}{more}: {}",
            same_format[0].path, same_format[0].format
        )?;
        let rows: indexmap::IndexSet<_> = same_format
            .iter()
            .flat_map(|file| &file.series)
            .map(format_series_row)
            .collect();
        write_aligned(f, &Vec::from_iter(rows), 0..0)?;
        writeln!(f)?;
    }
    Ok(())
}

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_files(f, &self.files)?;
        writeln!(
            f,
            "Table: {} of {}, {} to {}",
            format_count(self.rows, "row"),
            format_seconds(self.period_seconds),
            self.start,
            self.end
        )?;
        let header = ["column", "kWh", "peak", "missing", ""]
            .map(String::from)
            .to_vec();
        write_aligned(
            f,
            &[header]
                .into_iter()
                .chain(
                    self.columns
                        .iter()
                        .map(|(name, column)| format_column_row(name, column)),
                )
                .collect::<Vec<_>>(),
            1..4,
        )?;
        writeln!(f, "\nResolutions in the files:")?;
        let resolutions = self.resolutions.iter().map(|resolution| {
            let usage = if resolution.in_table {
                ""
            } else {
                "too coarse for the table, but counted in kWh"
            };
            let step = resolution
                .seconds
                .map_or("on change".to_owned(), format_seconds);
            vec![
                step,
                format_count(resolution.rows, "row"),
                format!("{} to {}", resolution.start, resolution.end),
                usage.to_owned(),
            ]
        });
        write_aligned(f, &resolutions.collect::<Vec<_>>(), 1..2)?;
        match self.gaps.count {
            0 => writeln!(f, "\nGaps: none")?,
            gaps => writeln!(
                f,
                "\nGaps: {gaps}, of {} in all; the longest is {}",
                format_count(self.gaps.missing_rows, "row"),
                format_approximate(self.gaps.longest_seconds)
            )?,
        }
        writeln!(
            f,
            "Duplicate rows: {}",
            if self.duplicates == 0 {
                "none".to_owned()
            } else {
                self.duplicates.to_string()
            }
        )?;
        if let Some(fraction) = self.explained {
            writeln!(
                f,
                "The appliances explain {:.0} % of the mains.",
                100.0 * fraction
            )?;
        }
        let training = &self.training;
        write!(
            f,
            "Enough to train on: {}, {}.",
            if training.enough { "yes" } else { "no" },
            training.reason
        )?;
        if training.enough && !training.too_little.is_empty() {
            write!(
                f,
                "\nToo seldom on or metered to learn: {}.",
                format_list(training.too_little.iter().map(String::as_str))
            )?;
        }
        self.warnings
            .iter()
            .enumerate()
            .try_for_each(|(index, warning)| {
                write!(f, "{}\nnote: {warning}", if index == 0 { "\n" } else { "" })
            })
    }
}
