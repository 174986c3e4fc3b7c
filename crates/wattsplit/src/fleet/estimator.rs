//! One meter's samples or totals.

use wattsplit_models::{Model, Splitter};
use wattsplit_signal::{Result, Table, parse_zone};

use super::FleetOptions;
use super::totals::Totals;

/// A [`Splitter`] that gives totals instead of samples if it is asked to.
pub struct Estimator {
    splitter: Splitter,
    totals: Option<Totals>,
}

impl Estimator {
    /// Starts on one meter.
    pub fn new(model: &Model, options: &FleetOptions) -> Result<Self> {
        options.check()?;
        let zone = options
            .timezone
            .clone()
            .map_or_else(|| parse_zone(&model.card().timezone), Ok)?;
        let totals = options.totals.map(|span| Totals::new(span, zone));
        Ok(Self {
            splitter: model.splitter(&options.split)?,
            totals,
        })
    }

    /// Takes the next rows, at the model's period, and returns what is ready, if anything.
    pub fn push(&mut self, chunk: &Table) -> Result<Table> {
        let estimate = self.splitter.push(chunk)?;
        self.added_up(estimate, false)
    }

    /// Returns the last rows. It fails if no row had a reading.
    pub fn finish(&mut self) -> Result<Table> {
        let estimate = self.splitter.finish()?;
        self.added_up(estimate, true)
    }

    /// What the user should know of the rows so far.
    pub fn notes(&self) -> Vec<String> {
        self.splitter.collect_warnings()
    }

    fn added_up(&mut self, estimate: Table, is_last: bool) -> Result<Table> {
        match &mut self.totals {
            Some(totals) => totals.push(&estimate, is_last),
            None => Ok(estimate),
        }
    }
}
