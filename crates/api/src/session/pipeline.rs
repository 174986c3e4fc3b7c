//! The stages after timestamp validation: spike filtering, resampling and inference.

use serde::{Deserialize, Serialize};
use wattsplit_models::{Card, Model, SplitOptions, Stream};
use wattsplit_signal::{Error, Name, PushOutcome, Resampler, Result, SpikeFilter, Time};

use super::event::Event;

/// The interval that a session has open, for storage across a restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResamplerState {
    /// The resampled columns.
    pub columns: Vec<Name>,
    /// The resampler, with the readings that it has not emitted.
    #[serde(rename = "state")]
    pub resampler: Resampler,
}

pub(super) struct Pipeline {
    pub state: ResamplerState,
    pub inference: Inference,
    spike_filters: Vec<SpikeFilter>,
    filtered: Vec<f32>,
}

/// Runs a model on resampled rows.
pub(super) struct Inference {
    pub model: Model,
    /// `None` until [`Inference::warm_up`].
    pub stream: Option<Stream>,
    pub missed_period_count: u64,
    pub restart_count: u64,
    options: SplitOptions,
    /// The column of each model input, optionally followed by that of the mains for `other`.
    column_indices: Vec<usize>,
    readings: Vec<f32>,
    last_time: Option<Time>,
}

/// Returns the index in `columns` of each model input, in input order.
pub fn find_input_indices(card: &Card, columns: &[Name]) -> Result<Vec<usize>> {
    let find_index = |input: &Name| {
        columns
            .iter()
            .position(|column| column == input)
            .ok_or_else(|| {
                Error::input(
                    format!("the model reads {input}, which the meter's fields do not give"),
                    "add the field, or train with --inputs that the meter has",
                )
            })
    };
    card.inputs.iter().map(find_index).collect()
}

impl Pipeline {
    /// Continues the open interval of `previous` if it has the same `columns`, at any period.
    pub fn new(
        mut inference: Inference,
        columns: &[Name],
        previous: Option<ResamplerState>,
        emit: &mut impl FnMut(Event),
    ) -> Self {
        let model = inference.model.clone();
        let card = model.card();
        let previous = previous
            .filter(|state| state.columns == columns)
            .map(|state| state.resampler);
        let resampler = match previous.filter(|resampler| resampler.column_count() == columns.len())
        {
            Some(resampler) if resampler.period() == card.period => resampler,
            other => match other.and_then(|resampler| resampler.to_partial()) {
                Some(partial) => Resampler::from_partial(card.period, &partial, |time, row| {
                    inference.push(time, row, emit)
                }),
                None => Resampler::new(card.period, columns.len()),
            },
        };
        let create_filter = |name: &Name| {
            let input = card.inputs.iter().position(|input| input == name);
            SpikeFilter::new(
                name,
                input.map_or(0.0, |index| card.imputation_values[index]),
            )
        };
        Self {
            state: ResamplerState {
                columns: columns.to_vec(),
                resampler,
            },
            spike_filters: columns.iter().map(create_filter).collect(),
            filtered: vec![f32::NAN; columns.len()],
            inference,
        }
    }

    pub fn push(
        &mut self,
        time: Time,
        values: &[f32],
        emit: &mut impl FnMut(Event),
    ) -> PushOutcome {
        for ((filtered, filter), value) in self
            .filtered
            .iter_mut()
            .zip(&mut self.spike_filters)
            .zip(values)
        {
            *filtered = filter.filter_value(*value);
        }
        self.state
            .resampler
            .push(time, &self.filtered, |time, row| {
                self.inference.push(time, row, emit)
            })
    }

    pub fn close_if_complete(&mut self, emit: &mut impl FnMut(Event)) {
        self.state
            .resampler
            .close_if_complete(|time, row| self.inference.push(time, row, emit));
    }

    pub fn close(&mut self, emit: &mut impl FnMut(Event)) {
        self.state
            .resampler
            .close(|time, row| self.inference.push(time, row, emit));
    }

    /// Discards every reading.
    pub fn reset(&mut self) {
        self.state.resampler =
            Resampler::new(self.state.resampler.period(), self.state.columns.len());
        self.inference.last_time = None;
        if self.inference.stream.is_some() {
            self.inference.stream = self.inference.create_stream().ok();
        }
    }

    pub fn count_spikes(&self) -> usize {
        self.spike_filters
            .iter()
            .map(SpikeFilter::spike_count)
            .sum()
    }
}

impl Inference {
    pub fn new(model: &Model, options: &SplitOptions, columns: &[Name]) -> Result<Self> {
        let card = model.card();
        let mut column_indices = find_input_indices(card, columns)?;
        if card.mains_inputs().is_empty() {
            column_indices.extend(
                columns
                    .iter()
                    .position(|column| *column == Name::mains(card.target)),
            );
        }
        Ok(Self {
            model: model.clone(),
            stream: None,
            missed_period_count: 0,
            restart_count: 0,
            options: options.clone(),
            readings: vec![f32::NAN; column_indices.len()],
            column_indices,
            last_time: None,
        })
    }

    /// Starts the stream, and replays the resampled `rows` through it.
    pub fn warm_up(
        &mut self,
        rows: &[(Time, Vec<f32>)],
        emit: &mut impl FnMut(Event),
    ) -> Result<()> {
        self.stream = Some(self.create_stream()?);
        rows.iter()
            .for_each(|(time, row)| self.queue_row(*time, row, emit));
        self.catch_up(emit);
        Ok(())
    }

    pub fn catch_up(&mut self, emit: &mut impl FnMut(Event)) {
        if let Some(stream) = &mut self.stream {
            stream.run_queued(|time, values| emit(Event::Estimate { time, values }));
        }
    }

    pub fn flush(&mut self, emit: &mut impl FnMut(Event)) {
        if let Some(stream) = &mut self.stream {
            stream.flush(|time, values| emit(Event::Estimate { time, values }));
        }
    }

    fn create_stream(&self) -> Result<Stream> {
        match self.column_indices.len() > self.model.card().inputs.len() {
            true => self.model.stream_with_mains(&self.options),
            false => self.model.stream(&self.options),
        }
    }

    fn push(&mut self, time: Time, row: &[f32], emit: &mut impl FnMut(Event)) {
        let card = self.model.card();
        match self.last_time.replace(time) {
            Some(last) if card.is_long_gap(last, time) => self.restart_count += 1,
            Some(last) => {
                self.missed_period_count +=
                    card.period.count_in(time - last).saturating_sub(1) as u64
            }
            None => {}
        }
        emit(Event::Resampled { time, values: row });
        self.queue_row(time, row, emit);
    }

    fn queue_row(&mut self, time: Time, row: &[f32], emit: &mut impl FnMut(Event)) {
        let Some(stream) = &mut self.stream else {
            return;
        };
        for (reading, index) in self.readings.iter_mut().zip(&self.column_indices) {
            *reading = row.get(*index).copied().unwrap_or(f32::NAN);
        }
        stream.enqueue(time, &self.readings, |time, values| {
            emit(Event::Estimate { time, values })
        });
    }
}
