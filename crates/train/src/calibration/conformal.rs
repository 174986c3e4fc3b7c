//! Conformal calibration of an appliance's uncertainty range, on the held-out rows above the
//! on-threshold.

use wattsplit_models::{ApplianceStates, Distribution, RangeCalibration};

/// Above the nominal 80 %, because held-out blocks are easier than later weeks.
const TARGET_COVERAGE: f64 = 0.82;
/// The search interval of [`RangeCalibration::widening`].
const MIN_WIDENING: f32 = -2.0;
const MAX_WIDENING: f32 = 4.0;
const BISECTION_COUNT: usize = 7;
/// The widening without held-out runs. A few runs from the training weeks rarely include the missed
/// runs and changed habits of later weeks, so the prior is well above what such runs suggest.
const PRIOR_WIDENING: f32 = 3.0;
/// The effective number of runs at which the conformal widening and the prior have equal weight.
const PRIOR_RUN_COUNT: f32 = 6.0;
/// An appliance's power drifts with the voltage and the season, which held-out blocks do not show.
const DRIFT_MARGIN: f32 = 0.02;

/// A held-out row in which the appliance is on.
pub struct OnRow {
    pub distribution: Distribution,
    pub label: f32,
}

/// Calibrates the range of `appliance`. Each of `runs` holds consecutive rows above the
/// on-`threshold`.
pub fn calibrate_range(
    appliance: &ApplianceStates,
    threshold: f32,
    runs: &[Vec<OnRow>],
) -> RangeCalibration {
    let row_count = runs.iter().map(Vec::len).sum::<usize>() as f64;
    let reaches_target = |widening: f32| {
        let calibration = RangeCalibration {
            widening,
            margin: DRIFT_MARGIN,
        };
        let is_covered = |OnRow {
                              distribution,
                              label,
                          }: &&OnRow| {
            let estimate = distribution.compute_estimate(appliance.quantile);
            let quantiles = calibration.compute_quantiles(
                &appliance.states,
                distribution,
                estimate.abs() > threshold,
            );
            let [low, high] = calibration.extend_range(quantiles, estimate);
            (low..=high).contains(label)
        };
        runs.iter().flatten().filter(is_covered).count() as f64 >= TARGET_COVERAGE * row_count
    };
    let mut too_narrow = MIN_WIDENING;
    let mut wide_enough = MAX_WIDENING;
    for _ in 0..BISECTION_COUNT {
        let middle = too_narrow.midpoint(wide_enough);
        if reaches_target(middle) {
            wide_enough = middle
        } else {
            too_narrow = middle
        }
    }
    // The rows of a run are correlated, so the sample size is Kish's effective number of runs.
    let squared_lengths = runs
        .iter()
        .map(|run| (run.len() as f64).powi(2))
        .sum::<f64>();
    let run_count = (row_count * row_count / squared_lengths.max(1.0)) as f32;
    let weight = run_count.powi(2) / (run_count.powi(2) + PRIOR_RUN_COUNT.powi(2));
    RangeCalibration {
        widening: weight * wide_enough + (1.0 - weight) * PRIOR_WIDENING,
        margin: DRIFT_MARGIN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wattsplit_models::{STATE_COUNT, State};

    const POWER: f32 = 1_000.0;
    const LAPLACE_SCALE: f32 = 100.0;

    fn build_appliance() -> ApplianceStates {
        let state = State {
            level: POWER,
            laplace_scale: LAPLACE_SCALE,
            ..State::default()
        };
        ApplianceStates {
            states: [state; STATE_COUNT],
            quantile: 0.5,
            max_power: 1e4,
            logit_bias: 0.0,
            range: RangeCalibration::default(),
        }
    }

    /// Returns a row that is predicted to be in the first state, with a Laplace error of scale
    /// `error_scale`.
    fn sample_row(random: &mut fastrand::Rng, error_scale: f32) -> OnRow {
        let error =
            error_scale * (1.0 - random.f32()).ln() * if random.bool() { 1.0 } else { -1.0 };
        let probabilities = std::array::from_fn(|state| f32::from(state == 0));
        OnRow {
            distribution: Distribution {
                probabilities,
                powers: [POWER; STATE_COUNT],
            },
            label: POWER + error,
        }
    }

    #[test]
    fn many_runs_give_the_target_coverage_whether_the_model_is_overconfident_or_not() {
        let appliance = build_appliance();
        let mut random = fastrand::Rng::with_seed(1);
        for error_scale in [0.5 * LAPLACE_SCALE, LAPLACE_SCALE, 3.0 * LAPLACE_SCALE] {
            let runs: Vec<_> = (0..4_000)
                .map(|_| vec![sample_row(&mut random, error_scale)])
                .collect();
            let calibration = calibrate_range(&appliance, 15.0, &runs);
            let quantiles =
                calibration.compute_quantiles(&appliance.states, &runs[0][0].distribution, true);
            let [low, high] = calibration.extend_range(quantiles, POWER);
            let coverage = 1.0
                - 0.5
                    * (((low - POWER) / error_scale).exp() + ((POWER - high) / error_scale).exp());
            assert!(
                (coverage - 0.82).abs() < 0.02,
                "{coverage} at scale {error_scale}"
            );
        }
    }

    #[test]
    fn one_long_run_is_weak_evidence() {
        let appliance = build_appliance();
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(
            calibrate_range(&appliance, 15.0, &[]).widening,
            PRIOR_WIDENING
        );
        let run = (0..4_000)
            .map(|_| sample_row(&mut random, LAPLACE_SCALE))
            .collect();
        assert!((calibrate_range(&appliance, 15.0, &[run]).widening - PRIOR_WIDENING).abs() < 0.1);
    }
}
