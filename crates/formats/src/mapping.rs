//! User-supplied descriptions of input files, from flags or a TOML file.

use std::path::Path;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use wattsplit_signal::{Error, Result};

use crate::describe::words::{is_meter_id, to_key};

/// Settings that cannot be detected from the files. Columns are named as in the file or as in the
/// table, in any letter case, and as `FILE:COLUMN` if several files have the same label.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// The version of the mapping file's format, which is 1.
    pub version: Option<u32>,
    /// The zone of times without an offset, unless the options have one.
    pub timezone: Option<String>,
    /// Names for the columns of a file that has no header.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub header: Vec<String>,
    /// The time column, or the date column and the time column.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub time: Vec<String>,
    /// The column of a long table that names each row's series.
    pub series: Option<String>,
    /// The order of day and month in dates such as 01/02/2024.
    pub dates: Option<DateOrder>,
    /// The decimal mark in numbers such as 1,234.
    pub decimal: Option<Decimal>,
    /// The position of a row's timestamp in the row's interval. The key in a mapping file is
    /// `stamp`.
    #[serde(rename = "stamp")]
    pub timestamp_position: Option<TimestampPosition>,
    /// The house to read, of a data set that has several.
    pub house: Option<u32>,
    /// The meter to read, of a fleet.
    pub meter: Option<String>,
    /// Whether to leave out every column that `columns` does not define.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only: bool,
    /// Columns to leave out. `*` matches any text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop: Vec<String>,
    /// Columns of the table, each a column of the files or a sum such as `import - export + solar`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub columns: IndexMap<String, String>,
    /// Units by column. `*` matches any text. The pattern `*` alone applies to every column without
    /// a unit, and accepts a list such as `kW,kvar`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub units: IndexMap<String, String>,
    /// Kinds by column. `*` matches any text.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub kinds: IndexMap<String, Kind>,
}

impl Mapping {
    /// Returns the index in `labels` of the column of meter ids: the one that `columns` gives as
    /// `meter_id`, or else the one with that name.
    pub fn find_meter_column(&self, labels: &[String]) -> Option<usize> {
        let find = |name: &str| {
            labels
                .iter()
                .position(|label| to_key(label) == to_key(name))
        };
        self.get_meter_label()
            .and_then(find)
            .or_else(|| find("meter_id"))
    }

    /// Returns the label that `columns` gives as `meter_id`.
    pub(crate) fn get_meter_label(&self) -> Option<&str> {
        self.columns
            .iter()
            .rfind(|(target, _)| is_meter_id(target))
            .map(|(_, label)| label.as_str())
    }

    /// Reads a TOML file. An unknown key is an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let location = path.as_ref().display();
        let text =
            std::fs::read_to_string(&path).map_err(|cause| Error::reading(&location, cause))?;
        let hint = "correct it, or draft a new one with `wattsplit inspect DATA --draft`";
        let mapping: Self = toml::from_str(&text)
            .map_err(|cause| Error::input(cause.to_string().trim_end(), hint).at(&location))?;
        match mapping.version {
            None | Some(1) => Ok(mapping),
            Some(other) => Err(Error::input(
                format!("mapping version {other} is unknown"),
                "use a later wattsplit",
            )
            .at(location)),
        }
    }
}

/// The relation of a series' values to time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A reading that represents one sampling interval.
    Sample,
    /// A value that holds until the next row.
    Held,
    /// The energy of each interval.
    Interval,
    /// A running total of energy.
    Counter,
}

/// The order of day and month in a date that ends with the year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    /// 01/02/2024 is in February.
    DayFirst,
    /// 01/02/2024 is in January.
    MonthFirst,
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// The position of a timestamp in its interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimestampPosition {
    /// The start, as in the table.
    Start,
    /// The end.
    End,
}

/// Implements `FromStr` with the same values as in the TOML file.
macro_rules! parse_as_in_toml {
    ($($choice:ty),*) => {$(
        impl FromStr for $choice {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
                Self::deserialize(text.to_lowercase().into_deserializer())
            }
        }
    )*};
}

parse_as_in_toml!(Kind, Decimal, TimestampPosition);
