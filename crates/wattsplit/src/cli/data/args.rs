//! The flags with which every command reads data.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::Args;
use wattsplit_formats::{
    DateOrder, Decimal, Kind, Mapping, ReadOptions, TimestampPosition, is_fleet,
};
use wattsplit_signal::Result;

use crate::cli::Global;

const HEADING: &str = "Reading data";

/// How to understand data files.
#[derive(Args)]
#[group(id = "reading-data")]
pub struct DataArgs {
    /// The column that is the mains, or a sum such as "import - export + solar"
    #[arg(long, value_name = "SUM", allow_hyphen_values = true, help_heading = HEADING)]
    mains: Option<String>,
    /// Name a column, or define it as a sum: fridge=plug_3
    #[arg(long, value_name = "NAME=SUM", value_parser = definition, help_heading = HEADING)]
    column: Vec<(String, String)>,
    /// The unit of one column, or of all that name none: kW, or meter=kWh
    #[arg(long, value_name = "[COLUMN=]UNIT", value_parser = setting::<String>, help_heading = HEADING)]
    unit: Vec<(String, String)>,
    /// How values relate to time: sample, held, interval or counter
    #[arg(long, value_name = "[COLUMN=]KIND", value_parser = setting::<Kind>, help_heading = HEADING)]
    kind: Vec<(String, Kind)>,
    /// Leave these columns out; * matches any text
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = HEADING)]
    drop: Vec<String>,
    /// Keep only the mains and the columns that --column names
    #[arg(long, help_heading = HEADING)]
    only: bool,
    /// The column of the time, or those of the date and the time
    #[arg(long, value_name = "COLUMN[,COLUMN]", value_delimiter = ',', help_heading = HEADING)]
    time_column: Vec<String>,
    /// The column of a long table that names each row's series
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    series_column: Option<String>,
    /// Names for the columns of a file without a header: time,mains,fridge
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = HEADING)]
    header: Vec<String>,
    /// Read 01/02/2024 as 1 February
    #[arg(long, conflicts_with = "month_first", help_heading = HEADING)]
    day_first: bool,
    /// Read 01/02/2024 as 2 January
    #[arg(long, help_heading = HEADING)]
    month_first: bool,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK", help_heading = HEADING)]
    decimal: Option<Decimal>,
    /// Which end of its interval a row's time marks: start or end
    #[arg(long, value_name = "END", help_heading = HEADING)]
    stamp: Option<TimestampPosition>,
    /// The house to read, of a data set that has several
    #[arg(long, value_name = "N", help_heading = HEADING)]
    house: Option<u32>,
    /// The meter to read, of a fleet
    #[arg(long, value_name = "ID", help_heading = HEADING)]
    meter: Option<String>,
    /// A TOML file that says all this; `inspect --draft` writes one
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    mapping: Option<PathBuf>,
}

impl DataArgs {
    /// What the flags and the mapping file say.
    pub fn options(&self, global: &Global) -> Result<ReadOptions> {
        let mut options = ReadOptions {
            period: global.period,
            timezone: global.timezone.clone(),
            mapping: self.mapping()?,
            ..ReadOptions::default()
        };
        options.timezone = options.get_given_timezone()?;
        [options.from, options.until] = global.parse_range(options.timezone.as_ref())?;
        Ok(options)
    }

    /// The mapping file, overruled by the flags.
    fn mapping(&self) -> Result<Mapping> {
        let mut mapping = self
            .mapping
            .as_ref()
            .map(Mapping::load)
            .transpose()?
            .unwrap_or_default();
        mapping.columns.extend(
            self.mains
                .iter()
                .map(|sum| ("mains".to_owned(), sum.clone())),
        );
        mapping.columns.extend(self.column.iter().cloned());
        mapping.units.extend(self.unit.iter().cloned());
        let for_all = self
            .unit
            .iter()
            .filter(|(column, _)| column == "*")
            .map(|(_, unit)| unit.clone());
        mapping.units.extend(
            for_all
                .reduce(|list, unit| format!("{list},{unit}"))
                .map(|list| ("*".to_owned(), list)),
        );
        mapping.kinds.extend(self.kind.iter().cloned());
        mapping.drop.extend(self.drop.iter().cloned());
        let list = |given: &[String], mapped| {
            if given.is_empty() {
                mapped
            } else {
                given.to_vec()
            }
        };
        let dates = self
            .day_first
            .then_some(DateOrder::DayFirst)
            .or(self.month_first.then_some(DateOrder::MonthFirst));
        Ok(Mapping {
            only: self.only || mapping.only,
            time: list(&self.time_column, mapping.time),
            header: list(&self.header, mapping.header),
            series: self.series_column.clone().or(mapping.series),
            dates: dates.or(mapping.dates),
            decimal: self.decimal.or(mapping.decimal),
            timestamp_position: self.stamp.or(mapping.timestamp_position),
            house: self.house.or(mapping.house),
            meter: self.meter.clone().or(mapping.meter),
            ..mapping
        })
    }
}

/// How to read what `split` wrote, beside a truth that is read with `options`.
pub fn estimate_options(estimate: &Path, options: &ReadOptions) -> ReadOptions {
    let mut plain = ReadOptions {
        mapping: Mapping::default(),
        ..options.clone()
    };
    plain.mapping.meter = options
        .mapping
        .meter
        .clone()
        .filter(|_| is_fleet(&[estimate.into()], &plain));
    plain
}

fn definition(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, sum) = text
        .split_once('=')
        .ok_or("write NAME=COLUMN, as in fridge=plug_3")?;
    Ok((name.trim().to_owned(), sum.trim().to_owned()))
}

/// `COLUMN=VALUE`, or a value for all columns.
fn setting<T: FromStr>(text: &str) -> std::result::Result<(String, T), T::Err> {
    let (column, value) = text.rsplit_once('=').unwrap_or(("*", text));
    Ok((column.trim().to_owned(), value.trim().parse()?))
}
