//! Streaming inference.

use wattsplit_signal::{Error, Name, Result, Time};

use super::options::SplitOptions;
use super::runner::Runner;
use crate::input::InputGate;
use crate::rows::{RowInfo, Rows};
use crate::{Device, Model};

/// The streaming state of one meter. A stream shares the model's weights, and allocates nothing per
/// row.
#[derive(Clone)]
pub struct Stream {
    runner: Runner,
    gate: InputGate,
    rows: Rows,
}

impl Model {
    /// Starts a stream whose rows hold the card's inputs.
    pub fn stream(&self, options: &SplitOptions) -> Result<Stream> {
        Stream::new(self, options, false)
    }

    /// Starts a stream whose rows hold the card's inputs and then the mains in the target quantity.
    /// This provides `other` for a model that does not read that mains.
    pub fn stream_with_mains(&self, options: &SplitOptions) -> Result<Stream> {
        Stream::new(self, options, true)
    }
}

impl Stream {
    fn new(model: &Model, options: &SplitOptions, has_extra_mains: bool) -> Result<Self> {
        if options.device == Device::Gpu {
            return Err(Error::input(
                "a stream runs only on the CPU",
                "leave the device out, or split",
            ));
        }
        let runner = Runner::new(model, options, has_extra_mains)?;
        let gate = InputGate::new(model, runner.channel_count);
        Ok(Self {
            rows: Rows::new(runner.channel_count),
            gate,
            runner,
        })
    }

    /// Returns the columns of an estimate: the appliances, then `other` and the uncertainty
    /// columns, if any.
    pub fn columns(&self) -> &[Name] {
        &self.runner.columns
    }

    /// Takes the row at `time`, on the model's grid, with NaN for what is unmeasured, and gives
    /// `emit` each estimate that is now known. Returns false for a row that will get no estimate;
    /// [`describe_outage`](Self::describe_outage) gives any persistent cause.
    ///
    /// # Panics
    /// If `readings` does not have one value for each input.
    pub fn push(
        &mut self,
        time: Time,
        readings: &[f32],
        mut emit: impl FnMut(Time, &[f32]),
    ) -> bool {
        let is_accepted = self.enqueue(time, readings, &mut emit);
        self.run_queued(emit);
        is_accepted
    }

    /// Like [`push`](Self::push), but may buffer rows to run as one block, which is several times
    /// faster and gives the same estimates. Call [`run_queued`](Self::run_queued) afterwards.
    pub fn enqueue(
        &mut self,
        time: Time,
        readings: &[f32],
        mut emit: impl FnMut(Time, &[f32]),
    ) -> bool {
        assert_eq!(
            readings.len(),
            self.rows.channel_count,
            "a row has one value for each input"
        );
        let model = self.runner.model.clone();
        self.gate.push(
            model.card(),
            time,
            readings,
            &mut create_sink(&mut self.runner, &mut self.rows, &mut emit),
        )
    }

    /// Runs the rows that [`enqueue`](Self::enqueue) buffered.
    pub fn run_queued(&mut self, mut emit: impl FnMut(Time, &[f32])) {
        self.runner
            .run_rows(&self.rows, 0..self.rows.row_count(), &mut emit);
        self.rows.clear();
    }

    /// Emits the estimates that the look-ahead has delayed. A later row starts a new segment.
    pub fn flush(&mut self, mut emit: impl FnMut(Time, &[f32])) {
        let model = self.runner.model.clone();
        self.gate.end(
            model.card(),
            &mut create_sink(&mut self.runner, &mut self.rows, &mut emit),
        );
        self.run_queued(emit);
    }

    /// Fails if the rows so far differ from the training data in unit or sign, and so get no
    /// estimates. `is_complete` says that no more rows will come, in which case fewer rows are
    /// conclusive.
    pub fn validate_inputs(&self, is_complete: bool) -> Result<()> {
        self.gate.validate(is_complete)
    }

    /// Returns whether the first rows are withheld because of a suspected difference. Withheld rows
    /// are estimated as soon as a row refutes the difference.
    pub fn is_withholding(&self) -> bool {
        self.gate.is_withholding()
    }

    /// Describes why the last row has no estimate, if an input is stuck, expired or mismatched.
    pub fn describe_outage(&self) -> Option<String> {
        self.gate.describe_outage()
    }

    /// Describes the readings that were not used, and any export to the grid.
    pub fn collect_warnings(&self) -> Vec<String> {
        self.gate.collect_warnings()
    }
}

/// Returns a sink that appends to `rows`, and runs each full block.
fn create_sink(
    runner: &mut Runner,
    rows: &mut Rows,
    emit: &mut impl FnMut(Time, &[f32]),
) -> impl FnMut(RowInfo, &[f32]) {
    move |info, readings| {
        rows.push(info, readings);
        if rows.row_count() >= runner.block_row_count() {
            runner.run_rows(rows, 0..rows.row_count(), emit);
            rows.clear();
        }
    }
}
