//! Splitting one meter or a fleet.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use wattsplit::Result;
use wattsplit::api::get_split_read_options;
use wattsplit::cli::waveform_options;
use wattsplit::fleet::{Estimator, Fleet, FleetMeter, Models, Sink, Summary};
use wattsplit::formats::ReadOptions;

use crate::error::Raising;
use crate::flags::{SplitFlags, parse};
use crate::job::{Job, Watch, own_pool, shared_pool};
use crate::model::Model;
use crate::source::{Meters, Source, frame_zone};
use crate::table::{Arrays, Table};

/// The rows between two looks at whether to stop.
const CHUNK_ROWS: usize = 1 << 14;

#[derive(FromPyObject)]
pub enum Given<'py> {
    One(Bound<'py, Model>),
    Each(BTreeMap<String, Bound<'py, Model>>),
    Path(PathBuf),
}

impl Given<'_> {
    fn models(self) -> Result<Models> {
        Ok(match self {
            Self::One(model) => Models::One(model.get().0.clone()),
            Self::Each(all) => Models::Each(
                all.into_iter()
                    .map(|(id, model)| (id, model.get().0.clone()))
                    .collect(),
            ),
            Self::Path(path) => Models::load(path)?,
        })
    }
}

#[derive(IntoPyObject)]
enum Estimate {
    Table(Table),
    /// For a data frame, with the zone in which times without one were read.
    Arrays(Arrays, String),
}

impl Estimate {
    fn new(table: wattsplit::Table, frame_zone: &Option<String>) -> Self {
        match frame_zone {
            Some(zone) => Self::Arrays(Arrays(table), zone.clone()),
            None => Self::Table(table.into()),
        }
    }
}

#[derive(IntoPyObject)]
enum Outcome {
    Rows(Estimate),
    Fault(String),
}

/// The columns that these models give a fleet.
#[pyfunction]
pub fn columns(py: Python<'_>, models: Given, flags: Vec<String>) -> Raising<Vec<String>> {
    let (models, options, pool) = (
        models.models()?,
        parse::<SplitFlags>(&flags)?.fleet_options()?,
        shared_pool(None)?,
    );
    let fleet = py.detach(|| pool.install(|| Fleet::new(models, options)))?;
    Ok(fleet.columns().iter().map(ToString::to_string).collect())
}

/// The job gives an estimate or, for a fleet, a list of each meter's id and outcome.
#[pyfunction]
pub fn split(py: Python<'_>, models: Given, source: Source, flags: Vec<String>) -> Raising<Job> {
    let (models, flags) = (models.models()?, parse::<SplitFlags>(&flags)?);
    let (global, options) = (&flags.reading.global, flags.fleet_options()?);
    let mut reading = ReadOptions {
        inputs_only: true,
        ..flags.reading.data.options(global)?
    };
    if let Models::One(model) = &models {
        reading = get_split_read_options(model.card(), reading)?;
    }
    let zone = frame_zone(&reading)?;
    let zone = zone
        .as_ref()
        .and_then(|zone| zone.iana_name())
        .unwrap_or("UTC");
    let zone = matches!(source, Source::Frame(..)).then(|| zone.to_owned());
    let pool = shared_pool(global.threads)?;
    match (source.meters(py, pool, &reading)?, &source, &models) {
        (_, Source::Files(paths), _)
            if flags.separate_homes
                || !matches!(models, Models::One(_))
                || source.is_fleet(&reading) =>
        {
            let paths = paths.clone();
            Ok(Job::start(&own_pool(global.threads)?, move |watch| {
                let fleet = Fleet::new(models, options)?;
                collect(
                    |sink| fleet.split_files(&paths, &reading, sink),
                    None,
                    &zone,
                    watch,
                )
            }))
        }
        (Some((meters, notes)), ..) => Ok(Job::start(&own_pool(global.threads)?, move |watch| {
            let (fleet, count) = (Fleet::new(models, options)?, Some(meters.len()));
            let (outcomes, later) =
                collect(|sink| fleet.split(lazy(meters), sink), count, &zone, watch)?;
            Ok((outcomes, [notes, later].concat()))
        })),
        (.., Models::One(model)) => {
            let recordings = waveform_options(model.card(), &flags.reading.waveforms, global)?;
            let (model, data) = (model.clone(), source.detach(py, pool, &reading)?);
            Ok(Job::start(pool, move |watch| {
                let mut estimator = Estimator::new(&model, &options)?;
                let (table, notes) = data.read(&reading, &recordings)?;
                let estimate = estimate(&mut estimator, &table, watch)?;
                Ok((
                    Estimate::new(estimate, &zone),
                    [notes, estimator.notes()].concat(),
                ))
            }))
        }
        _ => Err(wattsplit::Error::input(
            "the data has no column meter_id",
            "add it, or give one model",
        )
        .into()),
    }
}

fn estimate(
    estimator: &mut Estimator,
    table: &wattsplit::Table,
    watch: &Watch,
) -> Result<wattsplit::Table> {
    let mut estimate = estimator.push(&table.rows(0..0))?;
    for start in (0..table.len()).step_by(CHUNK_ROWS) {
        watch.report((start as f64 / table.len() as f64, 0, None))?;
        estimate
            .append(&estimator.push(&table.rows(start..table.len().min(start + CHUNK_ROWS)))?)?;
    }
    estimate.append(&estimator.finish()?)?;
    Ok(estimate)
}

fn lazy(meters: Meters) -> Vec<FleetMeter<'static>> {
    let meter = |(id, reading): (String, Result<wattsplit::formats::ReadResult>)| {
        FleetMeter::new(id, move |period, sink| {
            let reading = reading?;
            let period = period.unwrap_or(reading.table.period());
            sink(reading.table.resample(period)?).map(|()| reading.warnings)
        })
    };
    meters.into_iter().map(meter).collect()
}

type Outcomes = Vec<(String, Outcome)>;

fn collect(
    run: impl FnOnce(Sink) -> Result<Summary>,
    count: Option<usize>,
    zone: &Option<String>,
    watch: &Watch,
) -> Result<(Outcomes, Vec<String>)> {
    let mut meters: Vec<(String, Result<wattsplit::Table>)> = Vec::new();
    let summary = run(&mut |id, rows| {
        match (meters.last_mut(), rows) {
            (Some((last, Ok(earlier))), Ok(rows)) if last == id => earlier.append(&rows)?,
            (_, rows) => meters.push((id.to_owned(), rows)),
        }
        watch.report((
            count.map_or(0.0, |count| meters.len() as f64 / count as f64),
            0,
            None,
        ))
    })?;
    let outcome = |rows: Result<_>| match rows {
        Ok(rows) => Outcome::Rows(Estimate::new(rows, zone)),
        Err(error) => Outcome::Fault(error.to_string()),
    };
    Ok((
        meters
            .into_iter()
            .map(|(id, rows)| (id, outcome(rows)))
            .collect(),
        summary.notes,
    ))
}
