//! Runs and scores a model on held-out rows.

use std::ops::Range;

use rayon::prelude::*;
use wattsplit_engine::InferenceSession;
use wattsplit_models::{Card, Decoder, NetworkSpec, convert_backend_error};
use wattsplit_signal::{Column, Result, Score, Table, score};

use crate::dataset::Dataset;
use crate::window::Window;

/// The maximum number of rows that are replayed before a block.
pub const MAX_CONTEXT_ROWS: usize = 512;

pub struct ValidationSet {
    /// Row ranges, each within one segment.
    pub blocks: Vec<Range<usize>>,
    /// The labels of `blocks`, in row-major order.
    pub labels: Vec<f32>,
}

/// A network's activated outputs on a [`ValidationSet`].
#[derive(Clone)]
pub struct NetworkOutputs {
    /// The number of values per row.
    pub width: usize,
    pub values: Vec<f32>,
    /// The reference signal in each row.
    pub references: Vec<f32>,
}

fn get_context_row_count(spec: &NetworkSpec) -> usize {
    spec.network.history_row_count().min(MAX_CONTEXT_ROWS)
}

impl ValidationSet {
    /// Counts the rows that have a label for at least one of the `appliance_count` appliances.
    pub fn count_labelled_rows(&self, appliance_count: usize) -> usize {
        self.labels
            .chunks_exact(appliance_count)
            .filter(|row| row.iter().any(|label| !label.is_nan()))
            .count()
    }

    /// Counts the rows in the forward pass of one validation, including context rows.
    pub fn count_forward_rows(&self, spec: &NetworkSpec) -> usize {
        self.blocks
            .iter()
            .map(|block| block.len() + get_context_row_count(spec))
            .sum()
    }

    pub fn compute_outputs(
        &self,
        data: &Dataset,
        card: &Card,
        spec: &NetworkSpec,
        session: &dyn InferenceSession,
    ) -> Result<NetworkOutputs> {
        let width = spec.network.output_shape().channel_count;
        let run_block = |block: &Range<usize>| {
            let window = Window::new(data, card, spec, block.clone(), get_context_row_count(spec));
            let mut input = Vec::new();
            window.append_features(data, &mut spec.encoder.create_state(), &mut input);
            let mut output = Vec::new();
            session
                .clone_session()
                .run(&input, &mut output)
                .map_err(convert_backend_error)?;
            output.drain(..window.first_loss_row() * width);
            spec.decoder.head.activate_outputs(&mut output);
            Ok((
                output,
                window
                    .iter_references(data, &spec.decoder.reference)
                    .collect(),
            ))
        };
        let (values, references): (Vec<Vec<f32>>, Vec<Vec<f32>>) = self
            .blocks
            .par_iter()
            .map(run_block)
            .collect::<Result<_>>()?;
        Ok(NetworkOutputs {
            width,
            values: values.concat(),
            references: references.concat(),
        })
    }

    pub fn score_outputs(
        &self,
        card: &Card,
        decoder: &Decoder,
        mut outputs: NetworkOutputs,
    ) -> Score {
        let mut estimates = vec![0.0; self.labels.len()];
        let rows = (
            outputs.values.par_chunks_mut(outputs.width),
            &outputs.references,
            estimates.par_chunks_mut(card.appliances.len()),
        );
        rows.into_par_iter()
            .for_each(|(output, reference, estimates)| {
                decoder.decode_row(card, output, *reference, estimates, &mut []);
            });
        self.score_estimates(card, &estimates)
    }

    /// `estimates` must have the layout of `self.labels`.
    pub fn score_estimates(&self, card: &Card, estimates: &[f32]) -> Score {
        let appliance_count = card.appliances.len();
        let build_table = |values: &[f32]| {
            let times = (0..values.len() / appliance_count)
                .map(|row| row as i64 * card.period.micros())
                .collect();
            let columns = card.appliance_names().enumerate().map(|(index, name)| {
                Column::new(
                    name,
                    values
                        .iter()
                        .skip(index)
                        .step_by(appliance_count)
                        .copied()
                        .collect(),
                )
            });
            Table::new(card.period, times, columns.collect()).expect("appliance names are distinct")
        };
        score(&build_table(estimates), &build_table(&self.labels))
            .expect("estimates and labels have the same rows and columns")
    }
}
