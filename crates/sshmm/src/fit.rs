//! Training, by counting transitions and emissions.

use std::collections::HashMap;

use wattsplit_signal::{Error, Result};

use crate::model::{MAX_SPARSE_ENTRIES, Parameters, Sshmm, SuperState, WeightedState};
use crate::quantise::{SqrtBins, collect_sorted_finite, find_nearest_state, find_state_powers};

/// Candidate numbers of mains bins. A noisy mains needs few bins, and an exact sum of loads many.
const BIN_COUNTS: [usize; 4] = [32, 128, 512, 2048];
/// Candidate exponents of the emission probabilities. An unmetered load that stays on repeats the
/// same misleading evidence in every row, and an exponent below one limits the accumulation.
const EMISSION_EXPONENTS: [f32; 4] = [1.0, 0.5, 0.25, 0.125];
/// The weights with which a reading counts towards its bin and the adjacent bins.
const SMOOTHING_KERNEL: [f32; 5] = [0.01, 0.14, 0.7, 0.14, 0.01];

/// Consecutive rows of training data.
#[derive(Clone, Copy, Debug)]
pub struct TrainingSegment<'a> {
    /// The mains reading of each row.
    pub mains: &'a [f32],
    /// The loads, `[rows, loads]` in row-major order. NaN means "not measured".
    pub loads: &'a [f32],
}

/// A row that has a mains reading and at least one measured load.
#[derive(Clone, Copy)]
struct Row<'a> {
    reading: f32,
    loads: &'a [f32],
    /// False after a gap and at the start of a segment.
    follows_previous: bool,
}

impl Sshmm {
    /// Trains on `segments`. The bin count and emission exponent are selected on the last fifth of
    /// the rows.
    ///
    /// An unmeasured load value is imputed by a model of that load alone.
    pub fn fit(segments: &[TrainingSegment<'_>]) -> Result<Self> {
        let load_count = segments
            .iter()
            .find_map(|segment| segment.loads.len().checked_div(segment.mains.len()))
            .unwrap_or(0);
        if load_count == 0
            || segments
                .iter()
                .any(|segment| segment.loads.len() != segment.mains.len() * load_count)
        {
            return Err(Error::input(
                "the SSHMM training data is empty, or its rows differ in load count",
                "give one value of every load for each mains reading",
            ));
        }
        let rows = segments.iter().flat_map(|segment| {
            let rows = segment
                .mains
                .iter()
                .zip(segment.loads.chunks(load_count))
                .enumerate();
            rows.map(|(index, (reading, loads))| Row {
                reading: *reading,
                loads,
                follows_previous: index > 0,
            })
        });
        Self::fit_rows(&collect_measured_rows(rows), load_count)
    }

    fn fit_rows(rows: &[Row<'_>], load_count: usize) -> Result<Self> {
        let mut all_state_powers = Vec::new();
        // The unmetered residual is an additional load, whose state is tracked but never reported.
        let mut states = vec![0; rows.len() * (load_count + 1)];
        let mut unmetered: Vec<f32> = rows.iter().map(|row| row.reading).collect();
        for load_index in 0..load_count {
            let sorted = collect_sorted_finite(rows.iter().map(|row| row.loads[load_index]));
            if sorted.is_empty() {
                return Err(Error::input(
                    format!(
                        "load {} is never measured together with the mains",
                        load_index + 1
                    ),
                    "exclude the load with --appliances",
                ));
            }
            let load_state_powers = find_state_powers(&sorted);
            let powers = match sorted.len() == rows.len() {
                true => rows.iter().map(|row| row.loads[load_index]).collect(),
                false => impute_load_powers(rows, load_index)?,
            };
            for ((row, residual), power) in states
                .chunks_mut(load_count + 1)
                .zip(&mut unmetered)
                .zip(powers)
            {
                *residual -= power;
                row[load_index] = find_nearest_state(&load_state_powers, power);
            }
            all_state_powers.push(load_state_powers);
        }
        let unmetered_state_powers = find_state_powers(&collect_sorted_finite(
            unmetered.iter().copied().chain([0.0]),
        ));
        for (row, residual) in states.chunks_mut(load_count + 1).zip(unmetered) {
            row[load_count] = find_nearest_state(&unmetered_state_powers, residual);
        }
        let readings = collect_sorted_finite(rows.iter().map(|row| row.reading));
        let (training_rows, validation_rows) = rows.split_at(rows.len() - rows.len() / 5);
        let (super_states, row_super_states) =
            count_transitions(training_rows, &states, load_count);
        let mut model = Self(Parameters {
            state_powers: all_state_powers,
            super_states,
            bins: SqrtBins::from_sorted(&readings, 1),
            emitters: Vec::new(),
        });
        let mut best_error = f64::INFINITY;
        let mut best_bin_count = BIN_COUNTS[0];
        let mut best_exponent = EMISSION_EXPONENTS[0];
        for bin_count in BIN_COUNTS {
            for exponent in EMISSION_EXPONENTS {
                let bins = SqrtBins::from_sorted(&readings, bin_count);
                model
                    .0
                    .count_emissions(training_rows, &row_super_states, bins, exponent);
                let error = model.compute_absolute_error(validation_rows);
                if error < best_error {
                    best_error = error;
                    best_bin_count = bin_count;
                    best_exponent = exponent;
                }
            }
        }
        let (super_states, row_super_states) = count_transitions(rows, &states, load_count);
        model.0.super_states = super_states;
        let bins = SqrtBins::from_sorted(&readings, best_bin_count);
        model
            .0
            .count_emissions(rows, &row_super_states, bins, best_exponent);
        Ok(model)
    }

    fn decode_rows(&self, rows: &[Row<'_>], mut on_estimate: impl FnMut(&Row<'_>, &[f32])) {
        let mut state = self.create_state();
        let mut estimate = vec![0.0; self.load_count()];
        for row in rows {
            if !row.follows_previous {
                state.reset();
            }
            self.decode_step(&mut state, row.reading, &mut estimate);
            on_estimate(row, &estimate);
        }
    }

    fn compute_absolute_error(&self, rows: &[Row<'_>]) -> f64 {
        let mut total = 0.0;
        self.decode_rows(rows, |row, estimate| {
            let errors = row
                .loads
                .iter()
                .zip(estimate)
                .map(|(actual, estimated)| f64::from((actual - estimated).abs()));
            total += errors.filter(|error| error.is_finite()).sum::<f64>();
        });
        total
    }
}

fn collect_measured_rows<'a>(rows: impl Iterator<Item = Row<'a>>) -> Vec<Row<'a>> {
    let mut is_last_kept = false;
    let rows = rows.filter_map(|row| {
        let follows_previous = row.follows_previous && is_last_kept;
        is_last_kept = row.reading.is_finite() && row.loads.iter().any(|value| value.is_finite());
        is_last_kept.then_some(Row {
            follows_previous,
            ..row
        })
    });
    rows.collect()
}

/// Returns the power of load `load_index` in every row: the measurement, or else an estimate.
fn impute_load_powers(rows: &[Row<'_>], load_index: usize) -> Result<Vec<f32>> {
    let single_load_rows = collect_measured_rows(rows.iter().map(|row| Row {
        loads: &row.loads[load_index..=load_index],
        ..*row
    }));
    let mut powers = Vec::with_capacity(rows.len());
    Sshmm::fit_rows(&single_load_rows, 1)?.decode_rows(rows, |row, estimate| {
        powers.push(if row.loads[load_index].is_finite() {
            row.loads[load_index]
        } else {
            estimate[0]
        });
    });
    Ok(powers)
}

/// The occurrences of one super-state in the training rows.
struct Occurrences<'a> {
    states: &'a [u8],
    row_count: usize,
    successor_indices: Vec<u32>,
}

/// Returns the super-states that occur in `rows`, and the super-state index of each row.
///
/// `states` has `load_count + 1` entries per row, the last for the unmetered residual.
fn count_transitions(
    rows: &[Row<'_>],
    states: &[u8],
    load_count: usize,
) -> (Vec<SuperState>, Vec<u32>) {
    let mut indices_by_states = HashMap::new();
    let mut occurrences: Vec<Occurrences<'_>> = Vec::new();
    let mut row_super_states: Vec<u32> = Vec::with_capacity(rows.len());
    for (row, states) in rows.iter().zip(states.chunks(load_count + 1)) {
        let index = *indices_by_states.entry(states).or_insert_with(|| {
            occurrences.push(Occurrences {
                states,
                row_count: 0,
                successor_indices: Vec::new(),
            });
            occurrences.len() as u32 - 1
        });
        occurrences[index as usize].row_count += 1;
        if row.follows_previous
            && let Some(previous_index) = row_super_states.last()
        {
            occurrences[*previous_index as usize]
                .successor_indices
                .push(index);
        }
        row_super_states.push(index);
    }
    let super_states = occurrences.into_iter().map(|observed| {
        // One pseudo-count covers all unseen transitions.
        let transition_count = observed.successor_indices.len() as f32 + 1.0;
        let mut successors = keep_most_probable(count_occurrences(observed.successor_indices));
        for successor in &mut successors {
            successor.probability /= transition_count;
        }
        SuperState {
            states: observed.states[..load_count].to_vec(),
            prior: observed.row_count as f32 / rows.len() as f32,
            unseen_transition_probability: 1.0 / transition_count,
            successors,
        }
    });
    (super_states.collect(), row_super_states)
}

impl Parameters {
    fn count_emissions(
        &mut self,
        rows: &[Row<'_>],
        row_super_states: &[u32],
        bins: SqrtBins,
        exponent: f32,
    ) {
        let mut super_states_by_bin = vec![Vec::new(); bins.bin_count];
        rows.iter()
            .zip(row_super_states)
            .for_each(|(row, super_state_index)| {
                super_states_by_bin[bins.find_bin(row.reading)].push(*super_state_index)
            });
        let counts: Vec<Vec<WeightedState>> = super_states_by_bin
            .into_iter()
            .map(count_occurrences)
            .collect();
        let non_empty_bins: Vec<usize> = (0..bins.bin_count)
            .filter(|bin| !counts[*bin].is_empty())
            .collect();
        let emitters = (0..bins.bin_count).map(|bin| {
            let centre = non_empty_bins
                .iter()
                .copied()
                .min_by_key(|other| other.abs_diff(bin))
                .unwrap_or(bin);
            let mut weighted = Vec::new();
            for (offset, weight) in SMOOTHING_KERNEL.into_iter().enumerate() {
                let neighbour = (centre + offset)
                    .checked_sub(SMOOTHING_KERNEL.len() / 2)
                    .and_then(|neighbour| counts.get(neighbour));
                weighted.extend(neighbour.into_iter().flatten().map(|entry| WeightedState {
                    probability: entry.probability * weight,
                    ..*entry
                }));
            }
            weighted.sort_by_key(|entry| entry.super_state_index);
            let sums = weighted.chunk_by(|a, b| a.super_state_index == b.super_state_index);
            let mut entries = keep_most_probable(
                sums.map(|group| WeightedState {
                    probability: group.iter().map(|entry| entry.probability).sum(),
                    ..group[0]
                })
                .collect(),
            );
            for entry in &mut entries {
                let occurrence_count =
                    self.super_states[entry.super_state_index as usize].prior * rows.len() as f32;
                entry.probability = (entry.probability / occurrence_count)
                    .min(1.0)
                    .powf(exponent);
            }
            entries
        });
        self.emitters = emitters.collect();
        self.bins = bins;
    }
}

/// Returns one entry per distinct index, with the unnormalised count in `probability`.
fn count_occurrences(mut super_states: Vec<u32>) -> Vec<WeightedState> {
    super_states.sort_unstable();
    let groups = super_states.chunk_by(|a, b| a == b);
    groups
        .map(|group| WeightedState {
            super_state_index: group[0],
            probability: group.len() as f32,
        })
        .collect()
}

fn keep_most_probable(mut entries: Vec<WeightedState>) -> Vec<WeightedState> {
    entries.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    entries.truncate(MAX_SPARSE_ENTRIES);
    entries
}
