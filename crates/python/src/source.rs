//! The three things that Python can give as data: files, a data frame's columns or a table.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use numpy::PyReadonlyArray1 as Array;
use pyo3::prelude::*;
use rayon::ThreadPool;
use rayon::prelude::*;
use wattsplit::Result;
use wattsplit::formats::{
    Mapping, ReadOptions, ReadResult, Values, is_fleet, open_frame_fleet, read, read_frame,
};
use wattsplit::waveforms::{self, WaveformOptions, is_waveform};

use crate::error::{Raising, json};
use crate::table::Table;

#[derive(FromPyObject)]
pub enum Source<'py> {
    Table(Bound<'py, Table>),
    Frame(Vec<String>, Vec<FrameColumn<'py>>),
    Files(Vec<PathBuf>),
}

#[derive(FromPyObject)]
pub enum FrameColumn<'py> {
    Singles(Array<'py, f32>),
    Floats(Array<'py, f64>),
    Integers(Array<'py, i64>),
    /// With whether they are instants, rather than times on a wall clock.
    Times(Array<'py, i64>, bool),
    Texts(Array<'py, i64>, Vec<String>),
}

impl FrameColumn<'_> {
    fn values(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::Singles(values) => Values::Singles(values.as_slice()?),
            Self::Floats(values) => Values::Floats(values.as_slice()?),
            Self::Integers(values) => Values::Integers(values.as_slice()?),
            Self::Times(times, true) => Values::Instants(times.as_slice()?),
            Self::Times(times, false) => Values::ClockTimes(times.as_slice()?),
            Self::Texts(codes, texts) => Values::Texts(codes.as_slice()?, texts),
        })
    }
}

/// Data that borrows nothing from Python.
pub enum Data {
    Table(Arc<wattsplit::Table>, Vec<String>),
    Files(Vec<PathBuf>),
}

/// The zone of a data frame's times that have none. Unlike a file's, they may well be UTC.
pub fn frame_zone(options: &ReadOptions) -> Result<Option<TimeZone>> {
    options.resolve_timezone(None)
}

fn borrowed<'a>(
    columns: &'a [FrameColumn],
    options: &ReadOptions,
) -> Raising<(Vec<Values<'a>>, ReadOptions)> {
    let values = columns
        .iter()
        .map(FrameColumn::values)
        .collect::<PyResult<Vec<_>>>()?;
    let is_naive = values
        .iter()
        .any(|values| matches!(values, Values::ClockTimes(_)));
    let default_timezone = options
        .default_timezone
        .clone()
        .or(is_naive.then_some(TimeZone::UTC));
    Ok((
        values,
        ReadOptions {
            default_timezone,
            ..options.clone()
        },
    ))
}

/// Each meter's id, and its table or what is wrong with it.
pub type Meters = Vec<(String, Result<ReadResult>)>;

impl Source<'_> {
    pub fn is_fleet(&self, options: &ReadOptions) -> bool {
        match self {
            Self::Table(_) => false,
            Self::Frame(labels, _) => {
                options.mapping.meter.is_none()
                    && options.mapping.find_meter_column(labels).is_some()
            }
            Self::Files(paths) => is_fleet(paths, options),
        }
    }

    /// The meters and the notes, if it is a data frame of a fleet.
    pub fn meters(
        &self,
        py: Python<'_>,
        pool: &ThreadPool,
        options: &ReadOptions,
    ) -> Raising<Option<(Meters, Vec<String>)>> {
        let Self::Frame(labels, columns) = self else {
            return Ok(None);
        };
        if !self.is_fleet(options) {
            return Ok(None);
        }
        let (values, options) = borrowed(columns, options)?;
        let read = || -> Result<_> {
            let (meters, notes) = open_frame_fleet(labels, &values, &options)?;
            let meters = meters
                .into_par_iter()
                .map(|meter| (meter.id.clone(), meter.read_whole(options.period)));
            Ok((meters.collect(), notes))
        };
        Ok(Some(py.detach(|| pool.install(read))?))
    }

    /// Reads what is in memory, and leaves files for later.
    pub fn detach(
        &self,
        py: Python<'_>,
        pool: &ThreadPool,
        options: &ReadOptions,
    ) -> Raising<Data> {
        let from_frame =
            |labels: &[String], values: &[Values], options: &ReadOptions| -> Raising<Data> {
                let ReadResult {
                    table,
                    warnings: notes,
                } = py.detach(|| pool.install(|| read_frame(labels, values, options)))?;
                Ok(Data::Table(Arc::new(table), notes))
            };
        match self {
            Self::Files(paths) => Ok(Data::Files(paths.clone())),
            Self::Frame(labels, columns) => {
                let (values, options) = borrowed(columns, options)?;
                from_frame(labels, &values, &options)
            }
            Self::Table(table) if json(&options.mapping) == json(&Mapping::default()) => Ok(
                Data::Table(narrowed(table.get().0.clone(), options)?, Vec::new()),
            ),
            Self::Table(table) => {
                let table = &table.get().0;
                let labels = ["time".to_owned()]
                    .into_iter()
                    .chain(table.names().map(ToString::to_string));
                let columns = table
                    .columns()
                    .iter()
                    .map(|column| Values::Singles(&column.values));
                let values: Vec<_> = [Values::Instants(table.times())]
                    .into_iter()
                    .chain(columns)
                    .collect();
                let period = options.period.or(Some(table.period()));
                from_frame(
                    &labels.collect::<Vec<_>>(),
                    &values,
                    &ReadOptions {
                        period,
                        ..options.clone()
                    },
                )
            }
        }
    }
}

fn narrowed(
    mut table: Arc<wattsplit::Table>,
    options: &ReadOptions,
) -> Result<Arc<wattsplit::Table>> {
    if options.from.or(options.until).is_some() {
        table = Arc::new(table.between(options.from, options.until));
    }
    if let Some(period) = options.period.filter(|period| *period != table.period()) {
        table = Arc::new(Arc::unwrap_or_clone(table).resample(period)?);
    }
    Ok(table)
}

impl Data {
    pub fn read(
        self,
        options: &ReadOptions,
        recordings: &WaveformOptions,
    ) -> Result<(Arc<wattsplit::Table>, Vec<String>)> {
        match self {
            Self::Table(table, notes) => Ok((table, notes)),
            Self::Files(paths) if is_waveform(&paths) => waveforms::read(&paths, recordings)
                .map(|read| (Arc::new(read.table), read.warnings)),
            Self::Files(paths) => {
                read(&paths, options).map(|read| (Arc::new(read.table), read.warnings))
            }
        }
    }
}
