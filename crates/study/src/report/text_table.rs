//! A table of formatted cells.

use std::iter::once;

use indexmap::{IndexMap, IndexSet};

pub const MISSING_VALUE: &str = "–";

pub struct TextTable {
    pub caption: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// A column heading, and a function that formats the column's cell for an item.
pub type ColumnSpec<'a, T> = (&'a str, &'a dyn Fn(&T) -> Option<String>);

pub struct PivotEntry {
    pub row_label: String,
    pub column_label: String,
    pub text: Option<String>,
}

impl TextTable {
    /// Builds one row per element of `items`. Omits the `columns` that have no value in any row.
    pub fn from_columns<T>(caption: &str, items: &[&T], columns: &[ColumnSpec<T>]) -> Self {
        let columns: Vec<_> = columns
            .iter()
            .filter(|(_, format_cell)| items.iter().any(|item| format_cell(item).is_some()))
            .collect();
        let rows = items.iter().map(|item| {
            columns
                .iter()
                .map(|(_, format_cell)| format_cell(item).unwrap_or(MISSING_VALUE.to_owned()))
                .collect()
        });
        Self {
            caption: caption.to_owned(),
            header: columns
                .iter()
                .map(|(heading, _)| (*heading).to_owned())
                .collect(),
            rows: rows.collect(),
        }
    }

    /// Builds a pivot table, with rows and columns in order of first occurrence in `entries`.
    pub fn from_pivot_entries(
        caption: &str,
        row_heading: &str,
        entries: impl IntoIterator<Item = PivotEntry>,
    ) -> Self {
        let mut column_labels = IndexSet::new();
        let mut cells_by_row: IndexMap<String, IndexMap<String, String>> = IndexMap::new();
        for entry in entries {
            column_labels.insert(entry.column_label.clone());
            let cells = cells_by_row.entry(entry.row_label).or_default();
            if let Some(text) = entry.text {
                cells.insert(entry.column_label, text);
            }
        }
        let rows = cells_by_row.into_iter().map(|(row_label, cells)| {
            let texts = column_labels.iter().map(|label| {
                cells
                    .get(label)
                    .map_or(MISSING_VALUE, String::as_str)
                    .to_owned()
            });
            once(row_label).chain(texts).collect()
        });
        Self {
            caption: caption.to_owned(),
            rows: rows.collect(),
            header: once(row_heading.to_owned()).chain(column_labels).collect(),
        }
    }
}
