//! Fitting, initialisation and loss of the state mixture head.

use std::array::from_fn;

use wattsplit_engine::Network;
use wattsplit_imaging::Standardiser;
use wattsplit_models::{
    ApplianceStates, Card, Distribution, RangeCalibration, ReferenceSignal, STATE_COUNT, State,
    StateMixtureHead, SumConstraint,
};
use wattsplit_signal::Quantity;

use super::l1_loss::L1Loss;
use crate::dataset::Dataset;
use crate::statistics::{collect_sorted_sample, compute_mean, get_quantile};

const K_MEANS_ITERATION_COUNT: usize = 30;
/// In fine-tuning, an appliance keeps the base model's states unless the highest level changes by
/// more than this factor.
const MAX_LEVEL_RATIO: f32 = 1.5;
/// The weight of the ranked probability score relative to the absolute error, both in watts.
const RANK_WEIGHT: f32 = 3.0;

/// The powers that separate adjacent states.
pub type StateBoundaries = [f32; STATE_COUNT - 1];

/// States are clustered on a square-root scale, which resolves both a fridge and a kettle.
fn signed_sqrt(power: f32) -> f32 {
    power.abs().sqrt().copysign(power)
}

fn signed_square(root: f32) -> f32 {
    root * root.abs()
}

pub fn compute_state_boundaries(appliance: &ApplianceStates) -> StateBoundaries {
    let roots = appliance.states.map(|state| signed_sqrt(state.level));
    from_fn(|index| signed_square(roots[index].midpoint(roots[index + 1])))
}

/// Returns the index of the state that `label` belongs to.
pub fn find_state(boundaries: &StateBoundaries, label: f32) -> usize {
    boundaries
        .iter()
        .filter(|boundary| **boundary < label)
        .count()
}

/// Clusters each appliance's labels into power states, and infers the sum constraint.
pub fn fit_state_mixture_head(
    data: &Dataset,
    card: &Card,
    reference: &ReferenceSignal,
) -> StateMixtureHead {
    let watt = card.units_per_watt();
    let samples: Vec<Vec<f32>> = (0..data.appliance_count)
        .map(|appliance| collect_sorted_sample(data.iter_labels(appliance)))
        .collect();
    let levels: Vec<[f32; STATE_COUNT]> = samples
        .iter()
        .map(|sample| cluster_levels(sample, watt))
        .collect();
    let max_level = levels
        .iter()
        .flatten()
        .fold(watt, |maximum, level| level.abs().max(maximum));
    let build_state = |level: f32| {
        let offset_scale = 0.2 * (level.abs() + 10.0 * watt);
        State {
            level,
            offset_scale,
            mains_scale: 0.1 * (level.abs() / max_level).max(0.02),
            laplace_scale: 0.25 * offset_scale,
        }
    };
    let sum_constraint = infer_sum_constraint(data, card, reference);
    // A quantile above the median compensates for uncertain activations, unless the mains fixes the
    // total.
    let quantile = if sum_constraint == SumConstraint::EqualToMains {
        0.5
    } else {
        0.575
    };
    let appliances = levels
        .iter()
        .zip(&samples)
        .map(|(levels, sample)| ApplianceStates {
            states: levels.map(build_state),
            quantile,
            max_power: 1.25
                * get_quantile(sample, 0.0)
                    .abs()
                    .max(get_quantile(sample, 1.0).abs()),
            logit_bias: 0.0,
            range: RangeCalibration::default(),
        });
    StateMixtureHead {
        appliances: appliances.collect(),
        sum_constraint,
    }
}

/// One-dimensional k-means on the square roots of `sorted_labels`. `watt` is 1 W in the labels'
/// unit.
fn cluster_levels(sorted_labels: &[f32], watt: f32) -> [f32; STATE_COUNT] {
    let roots: Vec<f32> = sorted_labels.iter().copied().map(signed_sqrt).collect();
    let running_sums = roots.iter().scan(0.0, |sum, root| {
        *sum += f64::from(*root);
        Some(*sum)
    });
    let prefix_sums: Vec<f64> = std::iter::once(0.0).chain(running_sums).collect();
    // The highest centroid starts from the rows in which the appliance is on, however few.
    let on_roots = &roots[roots.partition_point(|root| *root <= signed_sqrt(20.0 * watt))..];
    let low = get_quantile(&roots, 0.001).min(0.0);
    let high = get_quantile(on_roots, 0.995).max(get_quantile(&roots, 0.999)) + signed_sqrt(watt);
    let mut centroids: [f32; STATE_COUNT] =
        from_fn(|state| low + (high - low) * state as f32 / (STATE_COUNT - 1) as f32);
    for _ in 0..K_MEANS_ITERATION_COUNT {
        let find_cluster_start = |state: usize| match state {
            0 => 0,
            STATE_COUNT => roots.len(),
            _ => roots
                .partition_point(|root| *root <= centroids[state - 1].midpoint(centroids[state])),
        };
        centroids = from_fn(|state| {
            let start = find_cluster_start(state);
            let end = find_cluster_start(state + 1);
            if start < end {
                ((prefix_sums[end] - prefix_sums[start]) / (end - start) as f64) as f32
            } else {
                centroids[state]
            }
        });
    }
    centroids.map(signed_square)
}

fn infer_sum_constraint(data: &Dataset, card: &Card, reference: &ReferenceSignal) -> SumConstraint {
    // The labels of waveforms may be nominal powers, which need not add up to the mains.
    if card.mains_inputs().is_empty() || card.target == Quantity::Q || card.frame_width().is_some()
    {
        return SumConstraint::None;
    }
    let totals = data.sample_totals(reference);
    let compute_relative_excess = |transform: fn(f32) -> f32| {
        compute_mean(
            totals
                .clone()
                .map(|(mains, label_sum)| transform(label_sum - mains)),
        ) / compute_mean(totals.clone().map(|(_, label_sum)| label_sum))
    };
    let export_fraction = compute_mean(
        totals
            .clone()
            .map(|(mains, _)| f32::from(card.is_export(mains))),
    );
    if export_fraction > 0.002 || compute_relative_excess(|excess| excess.max(0.0)) > 0.15 {
        SumConstraint::None
    } else if compute_relative_excess(f32::abs) < 1e-3 {
        SumConstraint::EqualToMains
    } else {
        SumConstraint::AtMostMains
    }
}

/// Adapts a newly fitted `head` for fine-tuning. `base_indices` has each appliance's index in
/// `base_head`, if any, and is cleared for appliances whose levels have changed too much.
pub fn reuse_base_states(
    head: &mut StateMixtureHead,
    base_head: &StateMixtureHead,
    base_indices: &mut [Option<usize>],
) {
    for (appliance, base_index) in head.appliances.iter_mut().zip(base_indices) {
        let Some(base) = base_index.map(|index| &base_head.appliances[index]) else {
            continue;
        };
        let level_ratio = appliance.max_level() / base.max_level();
        if (1.0 / MAX_LEVEL_RATIO..MAX_LEVEL_RATIO).contains(&level_ratio) {
            appliance.states = base.states;
            appliance.max_power = appliance.max_power.max(base.max_power);
        } else {
            *base_index = None;
        }
    }
}

/// Scales the output weights down, and sets the logit biases to the states' log frequencies.
pub fn initialise_output_layer(
    head: &StateMixtureHead,
    network: &Network,
    data: &Dataset,
    parameters: &mut [f32],
) {
    let biases = head
        .appliances
        .iter()
        .enumerate()
        .flat_map(|(index, appliance)| {
            let boundaries = compute_state_boundaries(appliance);
            let mut counts = [1.0_f32; STATE_COUNT];
            for label in data.iter_labels(index) {
                counts[boundaries.partition_point(|boundary| *boundary < label)] += 1.0;
            }
            let mean_log_count = compute_mean(counts.iter().map(|count| count.ln()));
            let logits = counts.map(|count| count.ln() - mean_log_count);
            logits.into_iter().chain([0.0; 2 * STATE_COUNT])
        });
    let tensors = network.layer_tensors(network.layers().len() - 1);
    tensors[0]
        .rows_mut(parameters)
        .flatten()
        .for_each(|weight| *weight *= 0.1);
    tensors[1].write_values(parameters, biases);
}

/// The sum of three terms: the negative log-likelihood of the true state, the absolute error of
/// that state's power, and the ranked probability score, which accounts for the distance between
/// states.
pub struct StateMixtureLoss<'a> {
    pub head: &'a StateMixtureHead,
    pub l1: L1Loss,
    pub rank_weight: f32,
    /// The weight of the negative log-likelihood, per appliance.
    pub likelihood_weights: Vec<f32>,
    /// Per appliance.
    pub boundaries: Vec<StateBoundaries>,
}

impl<'a> StateMixtureLoss<'a> {
    pub fn new(head: &'a StateMixtureHead, data: &Dataset, card: &Card, row_weight: f32) -> Self {
        let iter_columns =
            || (0..data.appliance_count).map(|appliance| data.iter_labels(appliance));
        let deviations: Vec<f32> = iter_columns()
            .map(|labels| Standardiser::fit(labels).deviation + card.units_per_watt())
            .collect();
        let mean_deviation = compute_mean(deviations.iter().copied());
        // An appliance's weight grows sublinearly with the standard deviation.
        let likelihood_weights = deviations
            .iter()
            .map(|deviation| {
                (deviation / mean_deviation).sqrt() * row_weight / data.appliance_count as f32
            })
            .collect();
        let total_power: f32 = iter_columns()
            .map(|labels| compute_mean(labels.map(f32::abs)))
            .sum();
        let scale = total_power.max(card.units_per_watt());
        Self {
            head,
            l1: L1Loss {
                weight: row_weight / scale,
            },
            rank_weight: RANK_WEIGHT * row_weight / scale,
            likelihood_weights,
            boundaries: head
                .appliances
                .iter()
                .map(compute_state_boundaries)
                .collect(),
        }
    }

    /// Returns the loss of the activated `output` of appliance `index`, and writes the gradient
    /// with respect to the output before activation to the zero-initialised `gradient`.
    pub fn compute_loss(
        &self,
        index: usize,
        output: &[f32],
        label: f32,
        reference: f32,
        gradient: &mut [f32],
    ) -> f32 {
        let appliance = &self.head.appliances[index];
        let states = &appliance.states;
        let likelihood_weight = self.likelihood_weights[index];
        let Distribution {
            probabilities,
            powers,
        } = appliance.compute_distribution(output, reference);
        let true_state = find_state(&self.boundaries[index], label);

        let mut rank_loss = 0.0;
        let mut cumulative = 0.0;
        // Up to a constant, which the softmax cancels.
        let mut probability_gradients = [0.0; STATE_COUNT];
        for state in 0..STATE_COUNT - 1 {
            cumulative += probabilities[state];
            let cdf_error = cumulative - f32::from(true_state <= state);
            let weighted_error =
                self.rank_weight * (states[state + 1].level - states[state].level) * cdf_error;
            rank_loss += weighted_error * cdf_error;
            probability_gradients[state + 1] = probability_gradients[state] - 2.0 * weighted_error;
        }
        let pairs = probabilities.iter().zip(probability_gradients);
        let mean_gradient: f32 = pairs
            .clone()
            .map(|(probability, gradient)| probability * gradient)
            .sum();
        for (logit_gradient, (probability, probability_gradient)) in gradient.iter_mut().zip(pairs)
        {
            *logit_gradient =
                probability * (likelihood_weight + probability_gradient - mean_gradient);
        }
        gradient[true_state] -= likelihood_weight;

        let error = powers[true_state] - label;
        let power_gradient = self.l1.compute_gradient(error);
        gradient[STATE_COUNT + true_state] = power_gradient * states[true_state].offset_scale;
        gradient[2 * STATE_COUNT + true_state] =
            power_gradient * states[true_state].mains_scale * reference;
        rank_loss + self.l1.compute_value(error)
            - likelihood_weight * probabilities[true_state].ln()
    }
}
