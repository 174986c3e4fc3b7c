//! Converts gap-filled rows to estimates, in blocks of any size. Batch and streaming inference
//! share this code.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use wattsplit_engine::{BackendError, InferenceSession, Precision};
use wattsplit_signal::{Error, Name, Result, Time};

use super::options::SplitOptions;
use crate::device::Device;
use crate::features::EncoderState;
use crate::heads::sanitise_estimates;
use crate::model::{Model, ModelImplementation};
use crate::rows::Rows;

const SSHMM_BLOCK_ROWS: usize = 256;

#[derive(Default)]
struct BlockBuffers {
    features: Vec<f32>,
    outputs: Vec<f32>,
}

thread_local! {
    /// Per thread instead of per stream, so that a stream's memory is only the history.
    static BLOCK_BUFFERS: RefCell<BlockBuffers> = RefCell::default();
}

#[derive(Clone)]
enum StreamState {
    Network {
        session: Box<dyn InferenceSession>,
        encoder: EncoderState,
    },
    Sshmm(wattsplit_sshmm::DecoderState),
}

/// A row whose estimate is delayed by the look-ahead.
#[derive(Clone, Copy)]
struct PendingRow {
    /// `None` for a forward-filled row, which gets no estimate.
    time: Option<Time>,
    mains: f32,
    reference: f32,
}

#[derive(Clone)]
pub struct Runner {
    pub model: Model,
    pub columns: Arc<[Name]>,
    /// The number of readings per row.
    pub channel_count: usize,
    /// If set, the GPU failed and estimates are missing.
    pub backend_error: Option<BackendError>,
    /// The indices of the readings that add up to the mains in the target quantity.
    mains_indices: Vec<usize>,
    state: StreamState,
    pending_rows: VecDeque<PendingRow>,
    estimate: Vec<f32>,
}

impl Runner {
    /// If `has_extra_mains`, each row has the mains after the model's inputs, used only for
    /// `other`.
    pub fn new(model: &Model, options: &SplitOptions, has_extra_mains: bool) -> Result<Self> {
        let card = model.card();
        let input_count = card.inputs.len();
        options
            .device
            .validate_support(model.network().is_some(), options.precision)?;
        let has_uncertainty = model
            .network()
            .is_some_and(|(spec, _)| spec.decoder.head.has_uncertainty());
        if options.uncertainty && !has_uncertainty {
            let cause = format!("this {} model does not estimate uncertainty", card.kind);
            return Err(Error::input(
                cause,
                "leave --uncertainty out, or train the default model",
            ));
        }
        let mains_indices = if has_extra_mains {
            vec![input_count]
        } else {
            card.mains_inputs()
        };
        let mut columns: Vec<Name> = card.appliance_names().collect();
        columns.extend((!mains_indices.is_empty()).then(|| Name::new("other", card.target)));
        for name in card.appliance_names().filter(|_| options.uncertainty) {
            columns
                .extend(["on", "low", "high"].map(|suffix| Name::from(format!("{name}.{suffix}"))));
        }
        let state = match model.implementation() {
            ModelImplementation::Network { spec, .. } => {
                let precision = options.precision.unwrap_or(match options.device {
                    Device::Cpu => model.default_precision(),
                    Device::Gpu => Precision::F32,
                });
                StreamState::Network {
                    session: model.create_session(options.device, precision)?,
                    encoder: spec.encoder.create_state(),
                }
            }
            ModelImplementation::Sshmm(sshmm) => StreamState::Sshmm(sshmm.create_state()),
        };
        Ok(Self {
            model: model.clone(),
            channel_count: input_count + usize::from(has_extra_mains),
            backend_error: None,
            mains_indices,
            state,
            pending_rows: VecDeque::with_capacity(card.lookahead + 1),
            estimate: vec![0.0; columns.len()],
            columns: columns.into(),
        })
    }

    /// Clears the history and the pending rows.
    pub fn reset(&mut self) {
        self.pending_rows.clear();
        match &mut self.state {
            StreamState::Network { session, encoder } => {
                session.reset();
                encoder.reset();
            }
            StreamState::Sshmm(state) => state.reset(),
        }
    }

    /// Returns the most efficient number of rows per block.
    pub fn block_row_count(&self) -> usize {
        match &self.state {
            StreamState::Network { session, .. } => session.block_row_count(),
            StreamState::Sshmm(_) => SSHMM_BLOCK_ROWS,
        }
    }

    /// Processes `range` of `rows`, and calls `emit` with each completed estimate.
    pub fn run_rows(
        &mut self,
        rows: &Rows,
        mut range: Range<usize>,
        emit: &mut impl FnMut(Time, &[f32]),
    ) {
        while !range.is_empty() {
            if rows.infos[range.start].is_segment_start {
                self.reset();
            }
            let limit = range.end.min(range.start + self.block_row_count());
            let end = (range.start + 1..limit)
                .find(|row| rows.infos[*row].is_segment_start)
                .unwrap_or(limit);
            // Taken instead of borrowed, because `emit` may run another stream.
            let mut buffers = BLOCK_BUFFERS.take();
            match self.compute_outputs(rows, range.start..end, &mut buffers) {
                Ok(()) => self.emit_estimates(rows, range.start..end, &mut buffers.outputs, emit),
                Err(error) => self.backend_error = Some(error),
            }
            BLOCK_BUFFERS.set(buffers);
            range.start = end;
        }
    }

    fn compute_outputs(
        &mut self,
        rows: &Rows,
        range: Range<usize>,
        buffers: &mut BlockBuffers,
    ) -> std::result::Result<(), BackendError> {
        let BlockBuffers { features, outputs } = buffers;
        features.clear();
        outputs.clear();
        match (&mut self.state, self.model.implementation()) {
            (
                StreamState::Network { session, encoder },
                ModelImplementation::Network { spec, .. },
            ) => {
                for row in range {
                    encoder.encode_row(rows.get_row(row), rows.infos[row].second_of_day, features);
                }
                session.run(features, outputs)?;
                spec.decoder.head.activate_outputs(outputs);
            }
            (StreamState::Sshmm(state), ModelImplementation::Sshmm(sshmm)) => {
                let card = self.model.card();
                let appliance_count = card.appliances.len();
                outputs.resize(range.len() * appliance_count, 0.0);
                for (row, output) in range.zip(outputs.chunks_exact_mut(appliance_count)) {
                    let mains = rows.get_row(row)[..card.inputs.len()].iter().sum();
                    sshmm.decode_step(state, mains, output);
                }
            }
            _ => unreachable!("the state was created from this model"),
        }
        Ok(())
    }

    fn emit_estimates(
        &mut self,
        rows: &Rows,
        range: Range<usize>,
        outputs: &mut [f32],
        emit: &mut impl FnMut(Time, &[f32]),
    ) {
        let card = self.model.card();
        let decoder = self.model.network().map(|(spec, _)| &spec.decoder);
        let output_width = outputs.len() / range.len();
        for (row, output) in range.zip(outputs.chunks_exact_mut(output_width)) {
            let info = rows.infos[row];
            let readings = rows.get_row(row);
            self.pending_rows.push_back(PendingRow {
                time: info.is_measured.then_some(info.time),
                mains: self
                    .mains_indices
                    .iter()
                    .map(|index| readings[*index])
                    .sum(),
                reference: decoder.map_or(0.0, |decoder| decoder.reference.compute_value(readings)),
            });
            if self.pending_rows.len() <= card.lookahead {
                continue;
            }
            let Some(PendingRow {
                time: Some(time),
                mains,
                reference,
            }) = self.pending_rows.pop_front()
            else {
                continue;
            };
            let (estimates, rest) = self.estimate.split_at_mut(card.appliances.len());
            let (other, ranges) = rest.split_at_mut(usize::from(!self.mains_indices.is_empty()));
            match decoder {
                Some(decoder) => decoder.decode_row(card, output, reference, estimates, ranges),
                None => {
                    estimates.copy_from_slice(output);
                    sanitise_estimates(card, estimates);
                }
            }
            other.fill(compute_residual(mains, estimates));
            emit(time, &self.estimate);
        }
    }
}

/// Returns `mains` minus the sum of `estimates`, or 0 if the difference is only a rounding error.
fn compute_residual(mains: f32, estimates: &[f32]) -> f32 {
    let residual = mains - estimates.iter().sum::<f32>();
    if residual.abs() <= 1e-6 * mains.abs() {
        0.0
    } else {
        residual
    }
}
