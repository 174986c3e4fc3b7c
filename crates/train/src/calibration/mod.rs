//! Calibrates a trained model's decoder and precision on validation data.

mod conformal;

use conformal::{OnRow, calibrate_range};
use rayon::prelude::*;
use wattsplit_models::{
    ApplianceStates, Card, Distribution, Head, NetworkSpec, OUTPUTS_PER_APPLIANCE,
    StateMixtureHead, SumConstraint, scale_odds,
};
use wattsplit_signal::Score;

use crate::heads::state_mixture::{compute_state_boundaries, find_state};
use crate::validation::{NetworkOutputs, ValidationSet};

/// The weight of a state's initial Laplace scale, in rows.
const PRIOR_ROW_COUNT: f32 = 3.0;
/// The penalty of an energy error is this weight times the error times the relative error. Small
/// errors are then nearly free, so that noise does not move the quantile.
const ENERGY_WEIGHT: f64 = 3.0;
/// The maximum penalty of 1 Wh of error in the total, relative to 1 Wh of error in one row.
const MAX_ENERGY_PENALTY: f64 = 0.5;
/// The L2 penalty on the logit bias, in nats. Rows are correlated, so a few rows are weak evidence.
const LOGIT_BIAS_PENALTY: f32 = 15.0;

/// Fits the Laplace scales, quantiles, logit biases and ranges of `head` to the `outputs` on
/// `selection`.
pub fn calibrate_head(
    head: &mut StateMixtureHead,
    card: &Card,
    outputs: &NetworkOutputs,
    selection: &ValidationSet,
) {
    head.appliances
        .par_iter_mut()
        .enumerate()
        .for_each(|(index, appliance)| {
            let predictions = Predictions {
                card,
                outputs,
                selection,
                appliance_index: index,
            };
            let threshold = card.appliances[index].threshold;
            *appliance = fit_quantile_and_scales(appliance, &predictions);
            let on_probabilities = predictions
                .iter_rows(appliance)
                .map(|(distribution, label)| {
                    (
                        appliance.compute_on_probability(&distribution, threshold),
                        label.abs() > threshold,
                    )
                });
            appliance.logit_bias = fit_logit_bias(on_probabilities);
            let on_runs = predictions.collect_on_runs(appliance, threshold);
            appliance.range = calibrate_range(appliance, threshold, &on_runs);
        });
}

/// One appliance's network outputs and labels on the selection rows.
struct Predictions<'a> {
    card: &'a Card,
    outputs: &'a NetworkOutputs,
    selection: &'a ValidationSet,
    appliance_index: usize,
}

impl Predictions<'_> {
    fn get_label(&self, row: usize) -> f32 {
        self.selection.labels[row * self.card.appliances.len() + self.appliance_index]
    }

    fn compute_distribution(&self, appliance: &ApplianceStates, row: usize) -> Distribution {
        let offset = row * self.outputs.width + self.appliance_index * OUTPUTS_PER_APPLIANCE;
        appliance.compute_clamped_distribution(
            self.card,
            &self.outputs.values[offset..],
            self.outputs.references[row],
        )
    }

    /// Iterates over the distribution and the label of each labelled row.
    fn iter_rows(&self, appliance: &ApplianceStates) -> impl Iterator<Item = (Distribution, f32)> {
        let row_count = self.outputs.references.len();
        (0..row_count)
            .filter(|row| !self.get_label(*row).is_nan())
            .map(|row| {
                (
                    self.compute_distribution(appliance, row),
                    self.get_label(row),
                )
            })
    }

    /// Returns the runs of rows above `threshold`. A run ends at an off row or at the end of a
    /// block.
    fn collect_on_runs(&self, appliance: &ApplianceStates, threshold: f32) -> Vec<Vec<OnRow>> {
        let build_row = |row: &usize| OnRow {
            distribution: self.compute_distribution(appliance, *row),
            label: self.get_label(*row),
        };
        let mut runs = Vec::new();
        let mut first_row = 0;
        for block in &self.selection.blocks {
            let rows: Vec<usize> = (first_row..first_row + block.len())
                .filter(|row| !self.get_label(*row).is_nan())
                .collect();
            let block_runs = rows.split(|row| self.get_label(*row).abs() <= threshold);
            runs.extend(
                block_runs
                    .filter(|run| !run.is_empty())
                    .map(|run| run.iter().map(build_row).collect()),
            );
            first_row += block.len();
        }
        runs
    }
}

/// Returns the maximum a posteriori logit bias for `rows` of `(on-probability, is_on)`.
fn fit_logit_bias(rows: impl Iterator<Item = (f32, bool)>) -> f32 {
    let uncertain_rows: Vec<_> = rows
        .filter(|(probability, _)| (0.02..0.98).contains(probability))
        .collect();
    let compute_cost = |bias: f32| {
        let factor = bias.exp();
        let negative_log_likelihoods = uncertain_rows.iter().map(|(probability, is_on)| {
            -(scale_odds(*probability, factor) - f32::from(!is_on))
                .abs()
                .ln()
        });
        negative_log_likelihoods.sum::<f32>() + LOGIT_BIAS_PENALTY * bias * bias
    };
    let candidates = (-12..=12)
        .map(|index| index as f32 / 8.0)
        .map(|bias| (bias, compute_cost(bias)));
    candidates
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map_or(0.0, |(bias, _)| bias)
}

#[derive(Clone, Copy, Default)]
struct ErrorSums {
    absolute: f64,
    signed: f64,
}

fn fit_quantile_and_scales(
    appliance: &ApplianceStates,
    predictions: &Predictions,
) -> ApplianceStates {
    let quantiles: [f32; 9] = std::array::from_fn(|index| 0.5 + 0.025 * index as f32);
    let boundaries = compute_state_boundaries(appliance);
    let mut quantile_errors = quantiles.map(|_| ErrorSums::default());
    let mut state_errors = appliance
        .states
        .map(|state| PRIOR_ROW_COUNT * state.laplace_scale);
    let mut state_row_counts = appliance.states.map(|_| PRIOR_ROW_COUNT);
    let mut energy = 0.0;
    for (distribution, label) in predictions.iter_rows(appliance) {
        energy += f64::from(label.abs());
        let state = find_state(&boundaries, label);
        state_errors[state] += (distribution.powers[state] - label).abs();
        state_row_counts[state] += 1.0;
        for (sums, quantile) in quantile_errors.iter_mut().zip(quantiles) {
            let error = f64::from(distribution.compute_estimate(quantile) - label);
            sums.absolute += error.abs();
            sums.signed += error;
        }
    }
    let costs = quantiles
        .into_iter()
        .zip(quantile_errors)
        .map(|(quantile, sums)| {
            let energy_error = sums.signed.abs();
            let energy_penalty =
                (ENERGY_WEIGHT * energy_error / energy).min(MAX_ENERGY_PENALTY) * energy_error;
            // Validation has few activations per appliance, so only a clear gain changes the default
            // quantile.
            let prior_penalty = (8.0 * energy + 400.0 * f64::from(appliance.max_power))
                * f64::from(quantile - appliance.quantile).powi(2);
            (quantile, sums.absolute + energy_penalty + prior_penalty)
        });
    let mut calibrated = appliance.clone();
    if let Some((quantile, _)) = costs.min_by(|a, b| a.1.total_cmp(&b.1)) {
        calibrated.quantile = quantile;
    }
    for (index, state) in calibrated.states.iter_mut().enumerate() {
        state.laplace_scale = state_errors[index] / state_row_counts[index];
    }
    calibrated
}

/// Returns `spec` with `EqualToMains` relaxed to `AtMostMains`, or `None` for any other constraint.
pub fn relax_sum_constraint(spec: &NetworkSpec) -> Option<NetworkSpec> {
    let mut spec = spec.clone();
    match &mut spec.decoder.head {
        Head::StateMixture(head) if head.sum_constraint == SumConstraint::EqualToMains => {
            head.sum_constraint = SumConstraint::AtMostMains;
            Some(spec)
        }
        _ => None,
    }
}

/// Returns whether `candidate` is within 0.1 points of the accuracy of `baseline`, and within 0.5 %
/// of each appliance's energy.
pub fn is_score_preserved(baseline: &Score, candidate: &Score) -> bool {
    let mut appliances = baseline
        .appliances
        .values()
        .zip(candidate.appliances.values());
    baseline
        .accuracy
        .zip(candidate.accuracy)
        .is_some_and(|(baseline, candidate)| baseline - candidate < 0.001)
        && appliances.all(|(baseline, candidate)| {
            // The absolute tolerance of 1 Wh is for appliances that were hardly used.
            let energy = baseline.estimated_energy.max(baseline.true_energy);
            (candidate.estimated_energy - baseline.estimated_energy).abs() <= 0.005 * energy + 1e-3
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logit_bias_is_recovered_from_many_rows_and_shrunk_with_few() {
        let mut random = fastrand::Rng::with_seed(0);
        let sigmoid = |logit: f32| 1.0 / (1.0 + (-logit).exp());
        for true_bias in [-0.75_f32, 0.0, 1.0] {
            let sample_row = |_| {
                let logit = 6.0 * random.f32() - 3.0;
                (sigmoid(logit), random.f32() < sigmoid(logit + true_bias))
            };
            let rows: Vec<_> = (0..20_000).map(sample_row).collect();
            assert!((fit_logit_bias(rows.iter().copied()) - true_bias).abs() < 0.13);
            assert!(fit_logit_bias(rows[..10].iter().copied()).abs() < 0.2);
        }
    }
}
