//! Time series augmentation: shifts the base load, swaps appliance traces, and adds unmetered loads
//! from other times.

use fastrand::Rng;
use wattsplit_models::{Card, Decoder, ReferenceSignal, SumConstraint};
use wattsplit_signal::Quantity;

use super::coefficients::fit_input_coefficients;
use super::events::EventSampler;
use super::random::sample_normal;
use crate::dataset::Dataset;
use crate::statistics::{collect_sorted_sample, compute_mean, get_quantile};
use crate::window::Window;

const SECONDS_PER_DAY: f32 = 86_400.0;
/// The fraction of windows that are positioned around an event.
const EVENT_FRACTION: f32 = 0.3;
/// The standard deviation of a swapped trace's gain.
const SWAP_GAIN_DEVIATION: f32 = 0.03;
/// The standard deviation of a swapped trace's time of day, in seconds.
const SWAP_TIME_DEVIATION: f32 = 7_200.0;
/// The standard deviation of the clock shift, in seconds.
const CLOCK_DEVIATION: f32 = 1_800.0;
/// The standard deviation of the base load, as a fraction of each input's range. Real base loads
/// drift over weeks.
const BASE_LOAD_DEVIATION: f32 = 0.03;
/// A trace with a larger fraction of unlabelled rows is neither removed nor inserted.
const MAX_UNLABELLED_FRACTION: f32 = 0.25;

pub struct MixingAugmenter<'a> {
    data: &'a Dataset,
    reference: &'a ReferenceSignal,
    events: EventSampler,
    /// Indexed by appliance, then by input.
    input_coefficients: Vec<Vec<f32>>,
    /// A sample of each appliance's labelled rows.
    source_rows: Vec<Vec<u32>>,
    /// The indices of the inputs in which loads add up.
    additive_inputs: Vec<usize>,
    /// The standard deviation of the base load per additive input. Empty if the whole mains is
    /// metered.
    base_load_deviations: Vec<f32>,
    /// The unmetered fraction of the mains, which scales the probability of adding unmetered loads.
    unmetered_fraction: f32,
    /// Smaller unmetered loads are not added, because small appliances would be masked.
    min_added_load: f32,
    period_seconds: f32,
}

/// Returns the difference between the 99th and the 1st percentile of `values`.
fn compute_range(values: impl Iterator<Item = f32> + Clone) -> f32 {
    let sample = collect_sorted_sample(values);
    get_quantile(&sample, 0.99) - get_quantile(&sample, 0.01)
}

impl<'a> MixingAugmenter<'a> {
    pub fn new(data: &'a Dataset, card: &Card, decoder: &'a Decoder) -> Self {
        let reference = &decoder.reference;
        let sample_source_rows = |appliance: usize| {
            let is_labelled = |row: &&u32| !data.get_label(**row as usize, appliance).is_nan();
            data.labelled_rows
                .iter()
                .filter(is_labelled)
                .step_by(7)
                .copied()
                .collect()
        };
        let is_additive =
            |input: &usize| !matches!(card.inputs[*input].quantity(), None | Some(Quantity::V));
        let additive_inputs: Vec<usize> = (0..card.inputs.len()).filter(is_additive).collect();
        let is_fully_metered = decoder.head.sum_constraint() == Some(SumConstraint::EqualToMains);
        let base_load_deviations = additive_inputs
            .iter()
            .filter(|_| !is_fully_metered)
            .map(|input| BASE_LOAD_DEVIATION * compute_range(data.rows.iter_channel(*input)))
            .collect();
        let totals = data.sample_totals(reference);
        let unmetered = compute_mean(
            totals
                .clone()
                .map(|(mains, label_sum)| (mains - label_sum).abs()),
        );
        let metered = compute_mean(totals.clone().map(|(_, label_sum)| label_sum.abs()));
        Self {
            data,
            reference,
            events: EventSampler::new(data, reference),
            input_coefficients: fit_input_coefficients(data, card),
            source_rows: (0..data.appliance_count).map(sample_source_rows).collect(),
            additive_inputs,
            base_load_deviations,
            unmetered_fraction: unmetered / (unmetered + metered).max(card.units_per_watt()),
            min_added_load: 0.1 * compute_range(totals.map(|(mains, _)| mains)),
            period_seconds: card.period.seconds() as f32,
        }
    }

    /// With probability [`EVENT_FRACTION`], returns a row that the next window should contain.
    pub fn sample_event_row(&self, random: &mut Rng) -> Option<usize> {
        self.events
            .sample_row(random)
            .filter(|_| random.f32() < EVENT_FRACTION)
    }

    /// The probability of mixing grows with `epoch`, as does the risk of overfitting.
    pub fn augment_window(&self, window: &mut Window, epoch: f64, random: &mut Rng) {
        let probability = (0.1 * (epoch as f32 / 2.0).log2()).clamp(0.0, 0.5);
        window.clock_shift = CLOCK_DEVIATION * sample_normal(random);
        for appliance in 0..self.data.appliance_count {
            if random.f32() < probability {
                self.swap_trace(window, appliance, random);
            }
        }
        if random.f32() < 2.0 * self.unmetered_fraction * probability {
            self.add_unmetered_loads(window, random);
        }
        let base_load_shift = sample_normal(random);
        for (input, deviation) in self.additive_inputs.iter().zip(&self.base_load_deviations) {
            let readings = window
                .readings
                .iter_mut()
                .skip(*input)
                .step_by(self.data.rows.channel_count);
            readings.for_each(|reading| *reading += base_load_shift * deviation);
        }
    }

    /// Adds the scaled large unmetered loads of another time, so that the network learns not to
    /// attribute unknown loads to an appliance.
    fn add_unmetered_loads(&self, window: &mut Window, random: &mut Rng) {
        let data = self.data;
        let row_count = window.rows.len();
        let Some(event_row) = self.events.sample_row(random) else {
            return;
        };
        let source_start = event_row
            .saturating_sub(random.usize(row_count / 3..row_count))
            .min(data.rows.row_count() - row_count);
        let gain = 0.4 + random.f32();
        let get_mains = |readings: &[f32]| self.reference.compute_value(readings);
        let mut residual = vec![0.0; data.rows.channel_count];
        let mut min_residual = Vec::new();
        let rows = window
            .readings
            .chunks_exact_mut(data.rows.channel_count)
            .zip(window.labels.chunks_exact(data.appliance_count));
        for (source_row, (readings, labels)) in (source_start..).zip(rows) {
            let source_labels = data.get_labels(source_row..source_row + 1);
            // An appliance that is labelled in the window must be subtractable from the source row.
            if source_labels
                .iter()
                .zip(labels)
                .all(|(source_label, label)| label.is_nan() || !source_label.is_nan())
            {
                residual.copy_from_slice(data.rows.get_row(source_row));
                for (label, coefficients) in source_labels
                    .iter()
                    .zip(&self.input_coefficients)
                    .filter(|(label, _)| !label.is_nan())
                {
                    for (value, coefficient) in residual.iter_mut().zip(coefficients) {
                        *value -= label * coefficient;
                    }
                }
                if min_residual.is_empty() || get_mains(&residual) < get_mains(&min_residual) {
                    min_residual.clone_from(&residual);
                }
            }
            if !min_residual.is_empty()
                && get_mains(&residual) - get_mains(&min_residual) > self.min_added_load
            {
                for &input in &self.additive_inputs {
                    readings[input] += gain * (residual[input] - min_residual[input]);
                }
            }
        }
    }

    /// Replaces the trace of `appliance` by a trace from another time, in the labels and the
    /// readings.
    fn swap_trace(&self, window: &mut Window, appliance: usize, random: &mut Rng) {
        let data = self.data;
        let row_count = window.rows.len();
        let iter_trace = |start: usize| {
            (start..start + row_count).map(move |row| data.get_label(row, appliance))
        };
        let is_usable = |start: usize| {
            let unlabelled_count = iter_trace(start).filter(|label| label.is_nan()).count();
            unlabelled_count as f32 <= MAX_UNLABELLED_FRACTION * row_count as f32
        };
        if !is_usable(window.rows.start) {
            return;
        }
        let mut candidates =
            (0..4).filter_map(|_| self.sample_source_start(window, appliance, random));
        let Some(source_start) = candidates.find(|start| is_usable(*start)) else {
            return;
        };
        let gain = 1.0 + SWAP_GAIN_DEVIATION * sample_normal(random);
        let find_first_label = |start: usize| {
            iter_trace(start)
                .find(|label| !label.is_nan())
                .unwrap_or(0.0)
        };
        // Both powers are forward-filled across unlabelled rows.
        let mut old_power = find_first_label(window.rows.start);
        let mut new_power = find_first_label(source_start);
        let rows = window
            .readings
            .chunks_exact_mut(data.rows.channel_count)
            .zip(window.labels.chunks_exact_mut(data.appliance_count));
        for ((readings, labels), source_label) in rows.zip(iter_trace(source_start)) {
            let label = &mut labels[appliance];
            if !label.is_nan() {
                old_power = *label;
                *label = gain * source_label;
            }
            if !source_label.is_nan() {
                new_power = source_label;
            }
            for (reading, coefficient) in
                readings.iter_mut().zip(&self.input_coefficients[appliance])
            {
                *reading += (gain * new_power - old_power) * coefficient;
            }
        }
    }

    /// Samples a start row on any day, near the window's time of day so that usage habits are
    /// preserved.
    fn sample_source_start(
        &self,
        window: &Window,
        appliance: usize,
        random: &mut Rng,
    ) -> Option<usize> {
        const HALF_DAY: f32 = SECONDS_PER_DAY / 2.0;
        let rows = &self.data.rows;
        let row = *random.choice(&self.source_rows[appliance])? as usize;
        let target_second = rows.infos[window.rows.start].second_of_day
            + SWAP_TIME_DEVIATION * sample_normal(random);
        let offset_seconds = (target_second - rows.infos[row].second_of_day + HALF_DAY)
            .rem_euclid(SECONDS_PER_DAY)
            - HALF_DAY;
        let is_in_bounds = |start: &usize| start + window.rows.len() <= rows.row_count();
        row.checked_add_signed((offset_seconds / self.period_seconds) as isize)
            .filter(is_in_bounds)
            .or(Some(row).filter(is_in_bounds))
    }
}
