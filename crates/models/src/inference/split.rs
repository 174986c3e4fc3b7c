//! Batch inference, on all threads and in bounded memory.

use std::borrow::Cow;

use rayon::prelude::*;
use wattsplit_signal::{Error, Name, Result, Table, Time};

use super::options::SplitOptions;
use super::runner::Runner;
use crate::input::InputGate;
use crate::rows::{RowInfo, Rows};
use crate::{Card, Model, convert_backend_error};

/// The approximate number of readings and estimates per thread in one batch.
const FLOATS_PER_THREAD: usize = 1 << 20;

/// Estimates one meter's table in chunks. For any chunking, the result equals that of a
/// [`Stream`](crate::Stream).
pub struct Splitter {
    model: Model,
    options: SplitOptions,
    /// Created for the first chunk, whose columns determine whether `other` is estimated.
    pipeline: Option<(InputGate, RowBatcher)>,
}

/// Buffers rows until there are enough for all threads.
struct RowBatcher {
    runner: Runner,
    rows: Rows,
    capacity: usize,
    estimate: Table,
}

impl Model {
    /// Estimates each appliance in every row of `table` that has a reading. Appliance columns never
    /// affect the estimate. A finer table is first averaged to the model's period. Fails if the
    /// mains differs from the training data in unit or sign.
    pub fn split(&self, table: &Table, options: &SplitOptions) -> Result<Table> {
        let period = self.card().period;
        let table = if table.period() == period {
            Cow::Borrowed(table)
        } else {
            Cow::Owned(table.clone().resample(period)?)
        };
        let mut splitter = self.splitter(options)?;
        let mut estimate = splitter.push(&table)?;
        estimate.append(&splitter.finish()?)?;
        Ok(estimate)
    }

    /// Creates a [`Splitter`] for a table that arrives in chunks.
    pub fn splitter(&self, options: &SplitOptions) -> Result<Splitter> {
        Runner::new(self, options, false)?;
        Ok(Splitter {
            model: self.clone(),
            options: options.clone(),
            pipeline: None,
        })
    }
}

impl Splitter {
    /// Takes the next rows, at the model's period, and returns the estimates that are ready, if
    /// any.
    pub fn push(&mut self, chunk: &Table) -> Result<Table> {
        let card = self.model.card();
        let mut columns: Vec<&[f32]> = card
            .inputs
            .iter()
            .map(|name| find_input_column(card, chunk, name))
            .collect::<Result<_>>()?;
        if chunk.period() != card.period {
            let cause = format!(
                "the rows are {} apart, and the model's {}",
                chunk.period(),
                card.period
            );
            return Err(Error::input(cause, "read the data at the model's period"));
        }
        let mains_column = chunk.column(&Name::mains(card.target));
        let (gate, batcher) = match &mut self.pipeline {
            Some(pipeline) => pipeline,
            slot => {
                let runner = Runner::new(
                    &self.model,
                    &self.options,
                    card.mains_inputs().is_empty() && mains_column.is_some(),
                )?;
                slot.insert((
                    InputGate::new(&self.model, runner.channel_count),
                    RowBatcher::new(runner),
                ))
            }
        };
        columns.extend(mains_column.filter(|_| batcher.rows.channel_count > card.inputs.len()));
        gate.compare_denoised(card, chunk);
        let mut readings = vec![f32::NAN; batcher.rows.channel_count];
        for (row, time) in chunk.times().iter().enumerate() {
            readings
                .iter_mut()
                .zip(&columns)
                .for_each(|(reading, column)| *reading = column[row]);
            gate.push(card, *time, &readings, &mut |info, readings| {
                batcher.push(info, readings)
            });
        }
        batcher.take_estimate()
    }

    /// Returns the remaining estimates. Fails if no row had a reading, or if the mains differs from
    /// the training data in unit or sign.
    pub fn finish(&mut self) -> Result<Table> {
        let card = self.model.card();
        if let Some((gate, batcher)) = &mut self.pipeline {
            gate.validate(true)?;
            gate.end(card, &mut |info, readings| batcher.push(info, readings));
            if gate.row_count() > 0 {
                batcher.run_batch();
                return batcher.take_estimate();
            }
        }
        let warnings: String = self
            .collect_warnings()
            .iter()
            .map(|warning| format!("; {warning}"))
            .collect();
        Err(Error::input(
            format!(
                "no row has a reading of {}{warnings}",
                format_names(&card.inputs)
            ),
            "check the data with `wattsplit inspect`, and any --from and --until",
        ))
    }

    /// Returns the warnings about the rows so far.
    pub fn collect_warnings(&self) -> Vec<String> {
        self.pipeline
            .as_ref()
            .map_or(Vec::new(), |(gate, _)| gate.collect_warnings())
    }
}

impl RowBatcher {
    fn new(runner: Runner) -> Self {
        let floats_per_row =
            runner.channel_count + runner.columns.len() + size_of::<RowInfo>() / size_of::<f32>();
        let rows_per_thread =
            (FLOATS_PER_THREAD / floats_per_row).max(8 * runner.model.history_row_count());
        Self {
            rows: Rows::new(runner.channel_count),
            capacity: rows_per_thread * rayon::current_num_threads(),
            estimate: create_empty_estimate(&runner),
            runner,
        }
    }

    fn push(&mut self, info: RowInfo, readings: &[f32]) {
        self.rows.push(info, readings);
        if self.rows.row_count() >= self.capacity {
            self.run_batch();
        }
    }

    fn take_estimate(&mut self) -> Result<Table> {
        let estimate = std::mem::replace(&mut self.estimate, create_empty_estimate(&self.runner));
        self.runner
            .backend_error
            .clone()
            .map(convert_backend_error)
            .map_or(Ok(estimate), Err)
    }

    /// The first chunk continues from the previous batch. Each other chunk warms up on the
    /// preceding rows.
    fn run_batch(&mut self) {
        let rows = &self.rows;
        let history_row_count = self.runner.model.history_row_count();
        // An SSHMM has unbounded history, so no warm-up would reproduce the stream's result.
        let thread_count = if self.runner.model.network().is_some() {
            rayon::current_num_threads()
        } else {
            1
        };
        let block_row_count = self.runner.block_row_count();
        // If the warm-up is cheap, smaller chunks allow work stealing between cores of unequal
        // speed.
        let chunks_per_thread = if thread_count > 1 {
            (rows.row_count() / thread_count / (64 * history_row_count + 2 * block_row_count))
                .clamp(1, 16)
        } else {
            1
        };
        let chunk_count = (rows.row_count() / (history_row_count + block_row_count))
            .clamp(1, thread_count * chunks_per_thread);
        let get_chunk_start = |chunk: usize| match chunk {
            0 => 0,
            _ if chunk == chunk_count => rows.row_count(),
            _ => history_row_count + (rows.row_count() - history_row_count) * chunk / chunk_count,
        };
        let run_chunk = |chunk: usize| {
            let mut runner = self.runner.clone();
            let mut estimate = create_empty_estimate(&self.runner);
            let start = get_chunk_start(chunk);
            if chunk > 0 {
                let first = (start - history_row_count..=start)
                    .rev()
                    .find(|row| rows.infos[*row].is_segment_start);
                runner.reset();
                runner.run_rows(
                    rows,
                    first.unwrap_or(start - history_row_count)..start,
                    &mut |_, _| {},
                );
            }
            let mut emit = |time: Time, values: &[f32]| estimate.push_row(time, values);
            runner.run_rows(rows, start..get_chunk_start(chunk + 1), &mut emit);
            (runner, estimate)
        };
        let results: Vec<_> = if chunk_count == 1 {
            vec![run_chunk(0)]
        } else {
            (0..chunk_count).into_par_iter().map(run_chunk).collect()
        };
        for (mut runner, estimate) in results {
            runner.backend_error = self.runner.backend_error.take().or(runner.backend_error);
            self.runner = runner;
            self.estimate
                .append(&estimate)
                .expect("the chunks are in time order");
        }
        self.rows.clear();
    }
}

fn create_empty_estimate(runner: &Runner) -> Table {
    Table::empty(runner.model.card().period, runner.columns.iter().cloned())
}

fn find_input_column<'a>(card: &Card, table: &'a Table, name: &Name) -> Result<&'a [f32]> {
    table.column(name).ok_or_else(|| {
        if card.frame_width().is_some() {
            return Error::input(
                "the model reads waveforms, and this is a table",
                "give it a recording of voltage and current",
            );
        }
        let present: Vec<Name> = table
            .names()
            .filter(|name| name.is_input())
            .cloned()
            .collect();
        Error::input(
            format!(
                "the model reads {name}, which the data lacks (it has {})",
                format_names(&present)
            ),
            "give data with that column, or train a model on what this meter has, with --inputs",
        )
    })
}

fn format_names(names: &[Name]) -> String {
    match names {
        [] => "no mains".to_owned(),
        _ => names
            .iter()
            .take(8)
            .map(Name::to_string)
            .collect::<Vec<_>>()
            .join(", "),
    }
}
