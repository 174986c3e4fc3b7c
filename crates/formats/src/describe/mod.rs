//! Detects a table's layout and series from the header and the first rows.

mod products;
pub mod series;
pub mod unit;
pub mod words;

use jiff::tz::TimeZone;
use series::{Series, UnitSource, matches_label};
use wattsplit_signal::{Error, Result};
pub use words::column_name;
use words::{
    describe_plain_series, infer_series, is_meter_id, is_plain_table_label, is_time_label,
    split_words, to_key,
};

use crate::text::number::{is_unmeasured, parse_number};
use crate::text::timestamp::{DAY, ParsedTimestamp};
use crate::{DateOrder, Decimal, Mapping, limits};

/// The header and the first rows of a table.
pub struct TableHead<'a> {
    pub labels: &'a [String],
    /// The first rows, as text.
    pub rows: &'a [Vec<&'a [u8]>],
    /// The file name without extensions.
    pub stem: &'a str,
    /// Whether the labels were generated because the table has no header.
    pub is_unlabelled: bool,
}

/// The indices of the columns that hold a row's timestamp.
#[derive(Clone, Copy)]
pub struct TimeColumns {
    /// The whole timestamp, or the date if `clock` is set.
    pub primary: usize,
    /// The time of day, if stored separately.
    pub clock: Option<usize>,
}

/// The role of each column of a table.
pub struct Layout {
    pub format: Format,
    pub time: TimeColumns,
    pub meter: Option<usize>,
    pub shape: Shape,
    /// The zone that the header names.
    pub zone: Option<TimeZone>,
    /// The product's default date order.
    pub dates: Option<DateOrder>,
    /// Whether the header says that times mark the ends of intervals.
    pub is_end_aligned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Plain,
    /// Home Assistant's history: a row on each change, after a run of hourly means.
    History,
    /// A generic table whose series are inferred from the labels.
    Labelled,
    Unlabelled,
    Product(&'static str),
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "wattsplit table",
            Self::History => "Home Assistant history",
            Self::Labelled => "table, read by its column names",
            Self::Unlabelled => "table without a header",
            Self::Product(name) => name,
        }
    }
}

pub enum Shape {
    /// A column for each series.
    Wide(Vec<Series>),
    LongLayout(LongLayout),
}

/// A row for each reading of each series.
#[derive(Clone)]
pub struct LongLayout {
    pub series: usize,
    pub unit: Option<usize>,
    pub value: usize,
    /// The unit and kind implied by the value column's label, which apply to every series.
    pub value_series: Series,
}

impl LongLayout {
    /// Describes the series named `label`, given the text of the row's `unit` cell.
    pub fn describe(&self, label: &str, unit: &str, format: Format) -> Series {
        let name = if format == Format::History {
            label.split_once('.').map_or(label, |(_, name)| name)
        } else {
            label
        };
        let unit = if unit.is_empty() && self.value_series.unit_source == UnitSource::Stated {
            self.value_series.unit.symbol
        } else {
            unit
        };
        let mut series = infer_series(&if unit.is_empty() {
            name.to_owned()
        } else {
            format!("{name} ({unit})")
        });
        if !unit.is_empty() && series.unit_source != UnitSource::Stated {
            series = Series::ignored(name, "is not power");
        }
        Series {
            label: label.to_owned(),
            column: self.value,
            ..series
        }
    }
}

/// The type of a column's cells in the first rows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Nothing,
    Numbers,
    Instants,
    LocalTimes,
    Dates,
    Clocks,
    Text,
}

impl TableHead<'_> {
    fn iter_cells(&self, column: usize) -> impl Iterator<Item = &[u8]> {
        self.rows
            .iter()
            .filter_map(move |row| row.get(column).copied())
            .filter(|cell| !is_unmeasured(cell))
    }

    fn classify_column(&self, column: usize) -> Content {
        let classify_cell = |cell: &[u8]| match ParsedTimestamp::parse(cell) {
            Some(ParsedTimestamp::Dated(_, None)) => Content::Dates,
            Some(ParsedTimestamp::Dated(_, Some(clock))) if clock.offset.is_some() => {
                Content::Instants
            }
            Some(ParsedTimestamp::Dated(..)) => Content::LocalTimes,
            Some(ParsedTimestamp::Clock(_)) => Content::Clocks,
            _ if [Decimal::Point, Decimal::Comma]
                .iter()
                .any(|mark| parse_number(cell, Some(*mark)).is_ok()) =>
            {
                Content::Numbers
            }
            _ => Content::Text,
        };
        // Spreadsheets omit the time at midnight, so a date alone is not conclusive.
        let mut seen = Content::Nothing;
        for content in self.iter_cells(column).map(classify_cell) {
            match content {
                Content::Text if seen == Content::Dates => {}
                Content::Text | Content::Dates => seen = content,
                _ => return content,
            }
        }
        seen
    }

    fn find(&self, keys: &[&str]) -> Option<usize> {
        self.labels
            .iter()
            .position(|label| keys.contains(&to_key(label).as_str()))
    }

    fn find_column(&self, pattern: &str) -> Result<usize> {
        let found = self
            .labels
            .iter()
            .position(|label| matches_label(pattern, label));
        found.ok_or_else(|| unknown_column_error(pattern, self.labels.iter().map(String::as_str)))
    }

    fn find_time_columns(&self, contents: &[Content], mapping: &Mapping) -> Result<TimeColumns> {
        if let Some(first) = mapping.time.first() {
            return Ok(TimeColumns {
                primary: self.find_column(first)?,
                clock: mapping
                    .time
                    .get(1)
                    .map(|second| self.find_column(second))
                    .transpose()?,
            });
        }
        let clock = contents
            .iter()
            .position(|content| *content == Content::Clocks);
        let is_unix = |column| matches!(self.iter_cells(column).next().and_then(ParsedTimestamp::parse), Some(ParsedTimestamp::Unix(time)) if time > 3_650 * DAY);
        let rank = |column: usize| {
            let label = &self.labels[column];
            let content = contents[column];
            let certainty = match content {
                Content::Instants => 0,
                Content::Numbers if is_time_label(label) && is_unix(column) => 0,
                Content::Dates if clock.is_some() => 1,
                Content::LocalTimes => 1,
                Content::Dates => 2,
                Content::Numbers if column == 0 && is_unix(column) => 2,
                Content::Numbers | Content::Nothing | Content::Text if is_time_label(label) => 3,
                _ => return None,
            };
            Some((
                certainty,
                is_end_time_label(label),
                !["time", "timestamp"].contains(&to_key(label).as_str()),
                !is_time_label(label),
            ))
        };
        let best = (0..contents.len())
            .filter_map(|column| Some((rank(column)?, column)))
            .min();
        let (_, column) = best.ok_or_else(|| {
            Error::input(
                format!(
                    "none of its columns ({}) holds dates and times",
                    format_list(self.labels.iter().map(String::as_str))
                ),
                "add a column `time`, or name the right one with --time-column",
            )
        })?;
        let serial =
            |cell| parse_number(cell, None).is_ok_and(|days| (30_000.0..60_000.0).contains(&days));
        if self.iter_cells(column).all(serial) && self.iter_cells(column).any(|cell| cell.len() > 9)
        {
            let cause = format!(
                "column {:?} holds a spreadsheet's day numbers",
                self.labels[column]
            );
            return Err(Error::input(
                cause,
                "format it as dates and times, and save it again",
            ));
        }
        // A spreadsheet's date cell can include the time 00:00.
        let is_date = |cell| matches!(ParsedTimestamp::parse(cell), Some(ParsedTimestamp::Dated(_, time)) if time.unwrap_or_default().since_midnight == 0);
        Ok(TimeColumns {
            primary: column,
            clock: clock.filter(|_| self.iter_cells(column).all(is_date)),
        })
    }

    fn detect_long_layout(
        &self,
        others: &[usize],
        contents: &[Content],
        mapping: &Mapping,
    ) -> Result<Option<LongLayout>> {
        const NAMES: [&str; 14] = [
            "entityid",
            "entity",
            "series",
            "name",
            "sensor",
            "sensorid",
            "channel",
            "appliance",
            "device",
            "variable",
            "metric",
            "circuit",
            "field",
            "statisticid",
        ];
        let series = match &mapping.series {
            Some(pattern) => Some(self.find_column(pattern)?),
            None => others
                .iter()
                .copied()
                .find(|column| NAMES.contains(&to_key(&self.labels[*column]).as_str()))
                .filter(|column| contents[*column] == Content::Text),
        };
        let Some(series) = series else {
            return Ok(None);
        };
        let is_value = |column: &&usize| {
            **column != series
                && contents[**column] == Content::Numbers
                && infer_series(&self.labels[**column]).ignored.is_none()
        };
        let numeric: Vec<usize> = others.iter().filter(is_value).copied().collect();
        let value = match (self.find(&["state", "value"]), &numeric[..]) {
            (Some(value), _) | (None, &[value]) => value,
            _ if mapping.series.is_none()
                && self
                    .iter_cells(series)
                    .all(|cell| Some(cell) == self.iter_cells(series).next()) =>
            {
                return Ok(None);
            }
            _ => {
                let cause = format!(
                    "column {:?} names a series in each row, but no one column holds its value",
                    self.labels[series]
                );
                return Err(Error::input(
                    cause,
                    "call that column `value`, or for several homes call the first `meter_id`",
                ));
            }
        };
        let unit = self.find(&["unit", "units", "unitofmeasurement"]);
        Ok(Some(LongLayout {
            series,
            unit,
            value,
            value_series: infer_series(&self.labels[value]),
        }))
    }

    pub fn detect_layout(&self, mapping: &Mapping) -> Result<Layout> {
        limits::check_columns(self.labels.len())?;
        let contents: Vec<Content> = (0..self.labels.len())
            .map(|column| self.classify_column(column))
            .collect();
        let time = self.find_time_columns(&contents, mapping)?;
        let meter = mapping.find_meter_column(self.labels);
        if let Some(label) = mapping.get_meter_label().filter(|_| meter.is_none()) {
            return Err(unknown_column_error(
                label,
                self.labels.iter().map(String::as_str),
            ));
        }
        let others: Vec<usize> = (0..contents.len())
            .filter(|column| ![Some(time.primary), time.clock, meter].contains(&Some(*column)))
            .filter(|column| !is_meter_id(&self.labels[*column]))
            .collect();
        let labels: Vec<&str> = others
            .iter()
            .map(|column| self.labels[*column].as_str())
            .collect();
        let is_plain = labels.iter().any(|label| is_plain_table_label(label));
        let product = products::detect_product(self.labels).filter(|_| !is_plain);
        let long = if is_plain || product.is_some() {
            None
        } else {
            self.detect_long_layout(&others, &contents, mapping)?
        };
        // A table of appliances without the mains, such as an estimate, is also a plain table.
        let is_load = |series: Series| {
            !series.name.is_input()
                && series.part_of.is_none()
                && series.unit_source != UnitSource::Unknown
        };
        let is_plain = is_plain
            || (product.is_none()
                && long.is_none()
                && to_key(&self.labels[time.primary]) == "time"
                && labels.iter().all(|label| is_load(infer_series(label))));
        let format = match product {
            Some(product) => Format::Product(product.name),
            None if is_plain => Format::Plain,
            None if long.is_some() && self.find(&["lastchanged", "lastupdated"]).is_some() => {
                Format::History
            }
            None if self.is_unlabelled => Format::Unlabelled,
            None => Format::Labelled,
        };
        let shape = long.map(Shape::LongLayout).unwrap_or_else(|| {
            let mut all = match product {
                Some(product) => (product.describe)(&labels, self.stem),
                None => labels
                    .iter()
                    .map(|label| {
                        if is_plain {
                            describe_plain_series(label)
                        } else {
                            infer_series(label)
                        }
                    })
                    .collect(),
            };
            for (series, column) in all.iter_mut().zip(&others) {
                series.column = *column;
                self.check_content(series, contents[*column], format);
            }
            Shape::Wide(all)
        });
        let time_label = &self.labels[time.clock.unwrap_or(time.primary)];
        let zone = parse_label_timezone(time_label);
        let dates = product.and_then(|product| product.dates);
        Ok(Layout {
            format,
            time,
            meter,
            shape,
            zone,
            dates,
            is_end_aligned: is_end_time_label(time_label),
        })
    }

    fn check_content(&self, series: &mut Series, content: Content, format: Format) {
        let is_corrupt =
            |cell: &[u8]| cell.first().is_some_and(u8::is_ascii_digit) && series.ignored.is_none();
        match content {
            // An unreadable value must be reported, so the column is kept.
            Content::Text
                if series.name.is_input() || self.iter_cells(series.column).all(is_corrupt) => {}
            Content::Text => series.ignored = Some("holds text"),
            Content::Numbers | Content::Nothing
                if format == Format::Plain || !is_time_label(&series.label) => {}
            _ => series.ignored = Some("holds times"),
        }
        if self.is_unlabelled && self.labels.len() == 2 {
            series.rename("mains");
            series.is_generic_label = true;
        }
    }
}

fn is_end_time_label(label: &str) -> bool {
    split_words(label)
        .iter()
        .any(|word| ["end", "ending", "stop"].contains(&word.as_str()))
}

/// Parses the zone in a label such as `Time Bucket (America/New_York)` or `Date/time UTC`.
pub fn parse_label_timezone(label: &str) -> Option<TimeZone> {
    match label
        .split(['(', ')', '[', ']'])
        .nth(1)
        .map(|inside| TimeZone::get(&inside.trim().replace(' ', "_")))
    {
        Some(Ok(zone)) => Some(zone),
        _ => split_words(label)
            .last()
            .filter(|word| *word == "utc" || *word == "gmt")
            .map(|_| TimeZone::UTC),
    }
}

/// Formats the first 24 `names`, followed by the number of omitted names.
pub fn format_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    let excerpts: Vec<String> = names
        .iter()
        .take(24)
        .map(|name| crate::text::format_excerpt(name.as_bytes()))
        .collect();
    match names.len() - excerpts.len() {
        0 => excerpts.join(", "),
        more => format!("{} and {more} more", excerpts.join(", ")),
    }
}

pub fn unknown_column_error<'a>(pattern: &str, labels: impl IntoIterator<Item = &'a str>) -> Error {
    Error::input(
        format!("there is no column {:?}", pattern.trim()),
        format!("choose among {}", format_list(labels)),
    )
}
