//! Splitting many meters, on all cores and in bounded memory.
//!
//! ```no_run
//! use wattsplit::fleet::{Fleet, FleetOptions, Models, Span};
//! use wattsplit::formats::{ReadOptions, TableWriter};
//!
//! let options = FleetOptions { totals: Some(Span::Month), ..FleetOptions::default() };
//! let fleet = Fleet::new(Models::load("models")?, options)?;
//! let mut writer = TableWriter::create("totals.csv")?;
//! fleet.split_files(&["meters".into()], &ReadOptions::default(), &mut |meter, rows| match rows {
//!     Ok(rows) => writer.write_meter(meter, &rows),
//!     Err(error) => Ok(eprintln!("left out {meter}: {error}")),
//! })?;
//! writer.finish()?;
//! # Ok::<(), wattsplit::Error>(())
//! ```

mod estimator;
mod models;
mod spool;
mod totals;
mod workers;

use std::path::PathBuf;

pub use estimator::Estimator;
use jiff::tz::TimeZone;
pub use models::Models;
use models::Survey;
use spool::Spool;
pub use totals::Span;
pub use wattsplit_formats::FleetMeter;
use wattsplit_formats::{FleetWarnings, ReadOptions, open_fleet};
use wattsplit_models::{Device, SplitOptions};
use wattsplit_signal::{Column, Error, ErrorKind, Name, Result, Table};
use workers::Stop;

/// Takes a meter's id, and its next rows or the reason why it is left out. An error ends the run.
pub type Sink<'a> = &'a mut dyn FnMut(&str, Result<Table>) -> Result<()>;

/// What to make of each meter.
#[derive(Clone, Debug, Default)]
pub struct FleetOptions {
    /// How to run the models.
    pub split: SplitOptions,
    /// Gives the energy of each day or month instead of samples.
    pub totals: Option<Span>,
    /// The zone of those days and months. By default, that of the meter's model.
    pub timezone: Option<TimeZone>,
}

impl FleetOptions {
    fn check(&self) -> Result<()> {
        if self.totals.is_some() && self.split.uncertainty {
            let cause = "the ranges of samples do not add up to the range of a total";
            return Err(Error::input(cause, "leave --uncertainty or --totals out"));
        }
        Ok(())
    }
}

/// How a run went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The meters that were split.
    pub split: usize,
    /// The meters that were left out.
    pub left_out: usize,
    /// What the user should know of the files and the meters.
    pub notes: Vec<String>,
}

/// Models that are ready to split any number of meters.
pub struct Fleet {
    models: Models,
    options: FleetOptions,
    survey: Survey,
}

impl Fleet {
    /// Looks at every model once, to learn the columns. It fails if none can do what `options` ask.
    pub fn new(models: Models, options: FleetOptions) -> Result<Self> {
        options.check()?;
        Ok(Self {
            survey: models.survey(&options)?,
            models,
            options,
        })
    }

    /// The columns of every meter's rows: those of all the models. What its own model lacks is unmeasured.
    pub fn columns(&self) -> &[Name] {
        &self.survey.columns
    }

    /// Splits the meters that [`open_fleet`] finds in `paths`, as [`Fleet::split`] does. Times without
    /// an offset are in the zone of `reading`, or else in the one that all the models were trained in.
    pub fn split_files(
        &self,
        paths: &[PathBuf],
        reading: &ReadOptions,
        sink: Sink,
    ) -> Result<Summary> {
        let inputs_only = !self.survey.has_denoised_model;
        let reading = ReadOptions {
            default_timezone: self.survey.zone.clone(),
            inputs_only,
            ..reading.clone()
        };
        let (meters, notes) = open_fleet(paths, &reading)?;
        let summary = self.split(meters, sink)?;
        Ok(Summary {
            notes: [notes, summary.notes].concat(),
            ..summary
        })
    }

    /// Splits `meters` side by side, on as many threads as the current Rayon pool has.
    ///
    /// `sink` runs on the calling thread. It gets the meters in their order, and of each either all
    /// rows, in chunks, or one error: bad data or a bad model spoils only its own meter.
    pub fn split(&self, meters: Vec<FleetMeter>, sink: Sink) -> Result<Summary> {
        let (mut summary, mut notes) = (Summary::default(), FleetWarnings::default());
        let side_by_side = if self.options.split.device == Device::Gpu {
            1
        } else {
            meters.len()
        };
        let work = |meter: FleetMeter, stop: &Stop| (meter.id.clone(), self.split_one(meter, stop));
        workers::in_order(meters, side_by_side, work, |(id, outcome)| match outcome {
            Ok((estimate, own)) => {
                summary.split += 1;
                notes.add(&id, own);
                estimate.drain(|rows| sink(&id, self.widened(rows)))
            }
            Err(error) if error.kind() == ErrorKind::Input => {
                summary.left_out += 1;
                sink(&id, Err(error))
            }
            Err(error) => Err(error),
        })?;
        Ok(Summary {
            notes: notes.finish(),
            ..summary
        })
    }

    fn split_one(&self, meter: FleetMeter, stop: &Stop) -> Result<(Spool, Vec<String>)> {
        stop.check()?;
        let model = self.models.of(&meter.id)?;
        let (mut estimator, mut spool) = (Estimator::new(&model, &self.options)?, Spool::default());
        let notes = meter.read(Some(model.card().period), &mut |chunk| {
            stop.check()?;
            spool.push(estimator.push(&chunk)?)
        })?;
        spool.push(estimator.finish()?)?;
        Ok((spool, [notes, estimator.notes()].concat()))
    }

    fn widened(&self, rows: Table) -> Result<Table> {
        let (period, times, mut own) = rows.into_parts();
        let column = |name: &Name| match own.iter().position(|column| column.name == *name) {
            Some(place) => own.swap_remove(place),
            None => Column::new(name.clone(), vec![f32::NAN; times.len()]),
        };
        let columns = self.columns().iter().map(column).collect();
        Table::new(period, times, columns)
    }
}
