//! The online, sparse Viterbi step.

use crate::model::{MAX_SPARSE_ENTRIES, Sshmm, WeightedState};

/// The maximum number of paths kept between readings.
const BEAM_WIDTH: usize = 8;

/// The decoder's state for one stream of readings.
#[derive(Clone, Debug)]
pub struct DecoderState {
    /// The final super-states of the most probable paths, best first. Probabilities are relative to
    /// the best path.
    paths: Vec<WeightedState>,
    /// The maximum probability of a transition into each super-state. All zero between steps.
    arrival_probabilities: Vec<f32>,
    candidates: Vec<WeightedState>,
}

impl DecoderState {
    /// Restores the state before the first reading.
    pub fn reset(&mut self) {
        self.paths.clear();
    }
}

impl Sshmm {
    /// Creates the state before the first reading.
    pub fn create_state(&self) -> DecoderState {
        DecoderState {
            paths: Vec::with_capacity(BEAM_WIDTH),
            arrival_probabilities: vec![0.0; self.super_state_count()],
            candidates: Vec::with_capacity(MAX_SPARSE_ENTRIES),
        }
    }

    /// Decodes the next mains `reading` and writes one value per load to `estimates`, without
    /// allocating.
    ///
    /// A reading outside the training data is treated as the nearest observed one. NaN repeats the
    /// previous estimates.
    pub fn decode_step(&self, state: &mut DecoderState, reading: f32, estimates: &mut [f32]) {
        if !reading.is_nan() {
            self.advance_beam(state, reading);
        }
        let best = state
            .paths
            .first()
            .map(|path| &self.0.super_states[path.super_state_index as usize]);
        for (load_index, (estimate, state_powers)) in
            estimates.iter_mut().zip(&self.0.state_powers).enumerate()
        {
            *estimate = state_powers[best.map_or(0, |best| usize::from(best.states[load_index]))];
        }
    }

    fn advance_beam(&self, state: &mut DecoderState, reading: f32) {
        let DecoderState {
            paths,
            arrival_probabilities,
            candidates,
        } = state;
        let get_super_state =
            |entry: &WeightedState| &self.0.super_states[entry.super_state_index as usize];
        let mut unseen_probability = if paths.is_empty() { 1.0 } else { 0.0_f32 };
        for path in paths.iter() {
            unseen_probability = unseen_probability
                .max(path.probability * get_super_state(path).unseen_transition_probability);
            for successor in &get_super_state(path).successors {
                let arrival = &mut arrival_probabilities[successor.super_state_index as usize];
                *arrival = arrival.max(path.probability * successor.probability);
            }
        }
        candidates.clear();
        let emitters = &self.0.emitters[self.0.bins.find_bin(reading)];
        candidates.extend(emitters.iter().map(|emitter| {
            let arrival = arrival_probabilities[emitter.super_state_index as usize]
                .max(unseen_probability * get_super_state(emitter).prior);
            WeightedState {
                probability: (arrival * emitter.probability).max(f32::MIN_POSITIVE),
                ..*emitter
            }
        }));
        for successor in paths
            .iter()
            .flat_map(|path| &get_super_state(path).successors)
        {
            arrival_probabilities[successor.super_state_index as usize] = 0.0;
        }

        paths.clear();
        for candidate in candidates.iter() {
            if paths.len() == BEAM_WIDTH
                && paths
                    .pop_if(|worst| worst.probability < candidate.probability)
                    .is_none()
            {
                continue;
            }
            paths.insert(
                paths.partition_point(|path| path.probability >= candidate.probability),
                *candidate,
            );
        }
        let best = paths[0].probability;
        paths.iter_mut().for_each(|path| path.probability /= best);
    }
}
