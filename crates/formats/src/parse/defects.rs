//! Counts unreadable cells and malformed rows, and distinguishes isolated defects from systematic
//! ones.

use indexmap::IndexMap;
use wattsplit_signal::{Error, Result};

use super::{ParsedSources, ReadMode};
use crate::merge::format_count;

/// `(min_count, percentage)` pairs. Malformed rows are systematic if both bounds of any pair are
/// met.
const SYSTEMATIC_THRESHOLDS: [(usize, usize); 3] = [(1, 50), (3, 25), (10, 10)];

/// The occurrences of one kind of defect.
pub struct DefectCount {
    count: usize,
    first: Error,
}

/// Defect counts by key, in order of first occurrence.
pub struct DefectCounts<K>(IndexMap<K, DefectCount>);

impl<K> Default for DefectCounts<K> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<K: std::hash::Hash + Eq> DefectCounts<K> {
    /// Counts one defect. `make_error` is called only for the first of `key`.
    pub fn record(&mut self, key: K, make_error: impl FnOnce() -> Error) {
        self.0
            .entry(key)
            .or_insert_with(|| DefectCount {
                count: 0,
                first: make_error(),
            })
            .count += 1;
    }

    pub fn merge(&mut self, key: K, later: DefectCount) {
        self.0
            .entry(key)
            .or_insert(DefectCount {
                count: 0,
                first: later.first,
            })
            .count += later.count;
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (K, DefectCount)> {
        self.0.drain(..)
    }
}

/// Identifies one series of one meter in [`ParsedSources::meters`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BufferId {
    pub meter_index: usize,
    pub group_index: usize,
    pub buffer_index: usize,
}

/// The defects of one table of one file.
#[derive(Default)]
pub struct TableDefects {
    pub unreadable_cells: DefectCounts<BufferId>,
    /// By meter id, which is empty if the row's meter is unknown.
    pub malformed_rows: DefectCounts<String>,
    /// The number of rows that were kept.
    pub row_count: usize,
}

fn is_systematic(malformed_count: usize, kept_count: usize) -> bool {
    SYSTEMATIC_THRESHOLDS.iter().any(|(min_count, percentage)| {
        malformed_count >= *min_count
            && 100 * malformed_count > percentage * (malformed_count + kept_count)
    })
}

/// Returns the total count of `defects` and the error of the first defect.
fn sum_defects<'a>(
    defects: impl IntoIterator<Item = &'a DefectCount>,
) -> Option<(usize, &'a Error)> {
    let counts = defects
        .into_iter()
        .map(|defect| (defect.count, &defect.first));
    counts.reduce(|(total, first), (count, _)| (total + count, first))
}

/// Returns the location and cause of `error`, without the hint.
fn format_cause(error: &Error) -> String {
    error
        .to_string()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// Returns the input error `error` with `context` appended to the cause.
fn append_context(error: &Error, context: &str) -> Error {
    let text = error.to_string();
    let (cause, hint) = text
        .split_once("\n  help: ")
        .unwrap_or((&text, "correct the file"));
    Error::input(format!("{cause} ({context})"), hint)
}

fn add_row_counts(error: &Error, malformed_count: usize, kept_count: usize) -> Error {
    append_context(
        error,
        &format!(
            "{malformed_count} of {} rows are malformed",
            malformed_count + kept_count
        ),
    )
}

fn format_row_warning(malformed_count: usize, first: &Error) -> String {
    format!(
        "dropped {}, the first at {}",
        format_count(malformed_count, "malformed row"),
        format_cause(first)
    )
}

impl DefectCounts<()> {
    /// Returns a warning on isolated malformed rows among `row_count`, or the error of systematic
    /// ones.
    pub fn check_rows(&self, row_count: usize) -> Result<Option<String>> {
        let Some((total, first)) = sum_defects(self.0.values()) else {
            return Ok(None);
        };
        match is_systematic(total, row_count - total) {
            true => Err(add_row_counts(first, total, row_count - total)),
            false => Ok(Some(format_row_warning(total, first))),
        }
    }
}

impl TableDefects {
    /// Adds a warning for isolated defects. Systematic ones are an error: of the file, or of one
    /// meter of a fleet.
    pub fn report(self, parsed: &mut ParsedSources) -> Result<()> {
        let path = parsed
            .sources
            .last()
            .expect("a file was begun")
            .location
            .clone();
        self.report_rows(parsed, &path)?;
        self.report_cells(parsed, &path)
    }

    fn report_rows(&self, parsed: &mut ParsedSources, path: &str) -> Result<()> {
        let Some((total, first)) = sum_defects(self.malformed_rows.0.values()) else {
            return Ok(());
        };
        let is_fleet = parsed.mode == ReadMode::Fleet;
        if self.row_count == 0 || (!is_fleet && is_systematic(total, self.row_count)) {
            return Err(add_row_counts(first, total, self.row_count));
        }
        let source_index = parsed.sources.len() - 1;
        // A meter id that occurs in one malformed row only may itself be corrupt.
        let repeated = self
            .malformed_rows
            .0
            .iter()
            .filter(|(id, defect)| !id.is_empty() && defect.count > 1);
        for (id, defect) in repeated.filter(|_| is_fleet) {
            let meter = parsed.meters.entry(id.clone()).or_default();
            let series_groups = meter
                .series_groups
                .iter()
                .filter(|series_group| series_group.source == source_index);
            let kept_count = series_groups
                .map(|series_group| series_group.row_count)
                .max()
                .unwrap_or(0);
            if is_systematic(defect.count, kept_count) {
                meter.error.get_or_insert(
                    add_row_counts(&defect.first, defect.count, kept_count).at(path),
                );
            }
        }
        parsed
            .warnings
            .push(format!("{path}: {}", format_row_warning(total, first)));
        Ok(())
    }

    fn report_cells(&self, parsed: &mut ParsedSources, path: &str) -> Result<()> {
        let is_fleet = parsed.mode == ReadMode::Fleet;
        let mut isolated = Vec::new();
        for (buffer_id, defect) in &self.unreadable_cells.0 {
            let meter = &mut parsed.meters[buffer_id.meter_index];
            let readable_count =
                meter.series_groups[buffer_id.group_index].measured_counts[buffer_id.buffer_index];
            // A fleet's file can hold a single row of each meter.
            if defect.count <= readable_count || (is_fleet && defect.count == 1) {
                isolated.push(defect);
                continue;
            }
            let context = format!(
                "{} of {} cells are unreadable",
                defect.count,
                defect.count + readable_count
            );
            let error = append_context(&defect.first, &context);
            if !is_fleet {
                return Err(error);
            }
            meter.error.get_or_insert(error.at(path));
        }
        if let Some((total, first)) = sum_defects(isolated) {
            let cells = format_count(total, "unreadable cell");
            let cause = format_cause(first);
            parsed.warnings.push(format!(
                "{path}: left {cells} unmeasured, the first at {cause}"
            ));
        }
        Ok(())
    }
}
