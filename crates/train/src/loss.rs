//! The training loss and gradient. Missing labels contribute nothing.

use wattsplit_models::{Card, Decoder, Head, OUTPUTS_PER_APPLIANCE};

use crate::dataset::Dataset;
use crate::heads::linear::LinearLoss;
use crate::heads::mask::MaskLoss;
use crate::heads::state_mixture::StateMixtureLoss;

pub enum Loss<'a> {
    Mask(MaskLoss),
    Linear(LinearLoss<'a>),
    StateMixture(StateMixtureLoss<'a>),
}

impl<'a> Loss<'a> {
    /// The loss is averaged over `rows_per_step`.
    pub fn new(data: &Dataset, card: &Card, decoder: &'a Decoder, rows_per_step: usize) -> Self {
        let row_weight = 1.0 / rows_per_step as f32;
        match &decoder.head {
            Head::Mask => Self::Mask(MaskLoss::new(data, &decoder.reference, row_weight)),
            Head::Linear(head) => Self::Linear(LinearLoss::new(head, row_weight)),
            Head::StateMixture(head) => {
                Self::StateMixture(StateMixtureLoss::new(head, data, card, row_weight))
            }
        }
    }

    /// Returns the loss of one activated `output` row, and writes the gradient with respect to the
    /// output before activation to the zero-initialised `gradient`.
    pub fn compute_row_loss(
        &self,
        output: &[f32],
        labels: &[f32],
        reference: f32,
        gradient: &mut [f32],
    ) -> f32 {
        let mut sum = 0.0;
        for (index, &label) in labels
            .iter()
            .enumerate()
            .filter(|(_, label)| !label.is_nan())
        {
            sum += match self {
                Self::Mask(loss) => {
                    loss.compute_loss(output[index], label, reference, &mut gradient[index])
                }
                Self::Linear(loss) => {
                    loss.compute_loss(index, output[index], label, &mut gradient[index])
                }
                Self::StateMixture(loss) => {
                    let range = index * OUTPUTS_PER_APPLIANCE..(index + 1) * OUTPUTS_PER_APPLIANCE;
                    loss.compute_loss(
                        index,
                        &output[range.clone()],
                        label,
                        reference,
                        &mut gradient[range],
                    )
                }
            };
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heads::l1_loss::L1Loss;
    use crate::heads::state_mixture::compute_state_boundaries;
    use wattsplit_imaging::Standardiser;
    use wattsplit_models::{
        ApplianceStates, LinearHead, RangeCalibration, STATE_COUNT, State, StateMixtureHead,
        SumConstraint,
    };

    const REFERENCE: f32 = 1_800.0;
    const LABEL_ROWS: [[f32; 2]; 3] = [[0.0, 700.0], [1_400.0, f32::NAN], [130.0, 35.0]];
    const DELTA: f32 = 0.01;
    const RELATIVE_TOLERANCE: f32 = 0.01;

    /// Returns each head with the output width, for two appliances.
    fn build_heads() -> [(Head, usize); 3] {
        [
            (Head::Mask, 2),
            (
                Head::Linear(LinearHead {
                    standardisers: vec![
                        Standardiser {
                            mean: 200.0,
                            deviation: 300.0
                        };
                        2
                    ],
                }),
                2,
            ),
            (
                Head::StateMixture(StateMixtureHead {
                    appliances: vec![build_appliance(); 2],
                    sum_constraint: SumConstraint::None,
                }),
                6 * STATE_COUNT,
            ),
        ]
    }

    fn build_appliance() -> ApplianceStates {
        let build_state = |index: usize| {
            let level = 30.0 * (index * index) as f32;
            State {
                level,
                offset_scale: 0.2 * level + 2.0,
                mains_scale: 0.05,
                laplace_scale: 1.0,
            }
        };
        ApplianceStates {
            states: std::array::from_fn(build_state),
            quantile: 0.5,
            max_power: 2e3,
            logit_bias: 0.0,
            range: RangeCalibration::default(),
        }
    }

    /// One output's analytic derivative, and the central difference.
    struct Derivative {
        analytic: f32,
        numeric: f32,
        /// A bound on the error of `numeric` that comes from rounding the loss to f32.
        rounding_error: f32,
    }

    impl Derivative {
        fn is_accurate(&self) -> bool {
            (self.analytic - self.numeric).abs()
                <= RELATIVE_TOLERANCE * self.numeric.abs() + self.rounding_error
        }
    }

    /// Differentiates each term of the loss alone, so that a large term cannot mask an error in a
    /// small one.
    fn compute_derivatives(head: &Head, width: usize) -> Vec<Derivative> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut derivatives = Vec::new();
        for [l1_weight, likelihood_weight, rank_weight] in
            [[0.002, 0.0, 0.0], [0.0, 0.7, 0.0], [0.0, 0.0, 0.006]]
        {
            let l1 = L1Loss { weight: l1_weight };
            let loss = match head {
                Head::Mask => Loss::Mask(MaskLoss { l1 }),
                Head::Linear(head) => Loss::Linear(LinearLoss { head, l1 }),
                Head::StateMixture(head) => Loss::StateMixture(StateMixtureLoss {
                    head,
                    l1,
                    rank_weight,
                    likelihood_weights: vec![likelihood_weight; 2],
                    boundaries: vec![compute_state_boundaries(&build_appliance()); 2],
                }),
            };
            for label in LABEL_ROWS {
                let output: Vec<f32> = (0..width).map(|_| 2.0 * random.f32() - 1.0).collect();
                let evaluate_loss = |index: usize, delta: f32| {
                    let mut output = output.clone();
                    let mut gradient = vec![0.0; width];
                    output[index] += delta;
                    head.activate_outputs(&mut output);
                    (
                        loss.compute_row_loss(&output, &label, REFERENCE, &mut gradient),
                        gradient,
                    )
                };
                let (value, gradient) = evaluate_loss(0, 0.0);
                derivatives.extend(gradient.into_iter().enumerate().map(|(index, analytic)| {
                    Derivative {
                        analytic,
                        numeric: (evaluate_loss(index, DELTA).0 - evaluate_loss(index, -DELTA).0)
                            / (2.0 * DELTA),
                        rounding_error: 4.0 * f32::EPSILON * value / DELTA,
                    }
                }));
            }
        }
        derivatives
    }

    #[test]
    fn gradient_of_every_head_matches_finite_differences() {
        for (head, width) in build_heads() {
            for derivative @ Derivative {
                analytic, numeric, ..
            } in compute_derivatives(&head, width)
            {
                assert!(
                    derivative.is_accurate(),
                    "{head:?}: analytic {analytic}, numeric {numeric}"
                );
            }
        }
    }

    #[test]
    fn finite_difference_check_rejects_any_derivative_that_is_5_percent_off() {
        for (head, width) in build_heads() {
            let mut derivatives = compute_derivatives(&head, width);
            derivatives.retain(|derivative| derivative.analytic != 0.0);
            assert!(derivatives.len() >= 5, "{head:?}");
            for derivative in derivatives {
                let wrong = Derivative {
                    analytic: 1.05 * derivative.analytic,
                    ..derivative
                };
                assert!(
                    !wrong.is_accurate(),
                    "{head:?}: accepted {} for {}",
                    wrong.analytic,
                    wrong.numeric
                );
            }
        }
    }
}
