//! Translates the decoder.

use wattsplit_models::{
    ApplianceStates, Card, Decoder, Distribution, Head, LinearHead, ReferenceSignal, STATE_COUNT,
    State, StateMixtureHead, SumConstraint,
};
use wattsplit_signal::Quantity;

use crate::graph::TensorRef;
use crate::history::HistoryAccess;

/// `mains` must be present if [`Head::uses_reference`].
pub fn add_decoder<'g>(
    card: &Card,
    Decoder { head, reference }: &Decoder,
    output: TensorRef<'g>,
    mains: Option<TensorRef<'g>>,
    history: &mut dyn HistoryAccess<'g>,
) -> TensorRef<'g> {
    let graph = output.graph;
    let ReferenceSignal { inputs, gain } = reference;
    let mut compute_reference = || {
        let newest = mains
            .expect("this head reads the mains")
            .gather(1, graph.add_indices(inputs))
            .sum(1)
            * *gain;
        history.delay_rows(newest, 1, &[card.lookahead])
    };
    let is_signed = card.target == Quantity::Q;
    let estimates = match head {
        Head::Mask => output.apply_unary("Tanh") * compute_reference(),
        Head::Linear(LinearHead { standardisers }) => {
            output
                * graph.add_vector(
                    standardisers
                        .iter()
                        .map(|standardiser| standardiser.deviation),
                )
                + graph.add_vector(standardisers.iter().map(|standardiser| standardiser.mean))
        }
        Head::StateMixture(states) => {
            decode_state_mixture(states, is_signed, output, compute_reference())
        }
    };
    if is_signed {
        estimates
    } else {
        estimates.apply_unary("Relu")
    }
}

/// Uses the layout `[appliances, states, rows]`, because runtimes vectorise along the last axis.
fn decode_state_mixture<'g>(
    states: &StateMixtureHead,
    is_signed: bool,
    output: TensorRef<'g>,
    reference: TensorRef<'g>,
) -> TensorRef<'g> {
    let graph = output.graph;
    let StateMixtureHead {
        appliances,
        sum_constraint,
    } = states;
    let add_appliance_constant = |get_value: &dyn Fn(&ApplianceStates) -> f32| {
        graph.add_floats(&[appliances.len(), 1, 1], appliances.iter().map(get_value))
    };
    let add_state_constant = |get_value: fn(&State) -> f32| {
        graph.add_floats(
            &[appliances.len(), STATE_COUNT, 1],
            appliances
                .iter()
                .flat_map(|appliance| &appliance.states)
                .map(get_value),
        )
    };
    let output =
        output
            .transpose(&[1, 0])
            .reshape(&[appliances.len() as i64, 3, STATE_COUNT as i64, -1]);
    let [logits, offsets, fractions] = [0, 1, 2].map(|index| output.gather(1, index));
    let reference = reference.reshape(&[-1]);

    let weights = (logits - logits.reduce("ReduceMax", 1)).apply_unary("Exp");
    let probabilities = weights / weights.sum(1);
    let powers = add_state_constant(|state| state.level)
        + add_state_constant(|state| state.offset_scale) * offsets
        + add_state_constant(|state| state.mains_scale) * fractions * reference;
    let powers = powers
        .apply_binary(
            "Max",
            add_appliance_constant(&|appliance| if is_signed { -appliance.max_power } else { 0.0 }),
        )
        .apply_binary(
            "Min",
            add_appliance_constant(&|appliance| appliance.max_power),
        );

    let cumulative = probabilities.apply_binary("CumSum", 1);
    let coverage = ((cumulative - add_appliance_constant(&|appliance| appliance.quantile))
        * (0.5 / Distribution::QUANTILE_BAND)
        + 0.5)
        .clamp(0.0, 1.0);
    let previous_coverage = coverage
        .slice(1, 0, -1)
        .apply_binary("Pad", graph.add_integers(&[0, 1, 0, 0, 0, 0]));
    let mut estimates = ((coverage - previous_coverage) * powers).sum(1);
    if *sum_constraint != SumConstraint::None {
        let distances = powers - estimates;
        let squares =
            distances * distances + add_state_constant(|state| state.laplace_scale.powi(2));
        estimates = apply_sum_constraint(
            *sum_constraint,
            estimates,
            (probabilities * squares).sum(1) + 1e-6,
            reference,
        );
    }
    estimates
        .reshape(&[appliances.len() as i64, -1])
        .transpose(&[1, 0])
}

fn apply_sum_constraint<'g>(
    sum_constraint: SumConstraint,
    estimates: TensorRef<'g>,
    variances: TensorRef<'g>,
    mains: TensorRef<'g>,
) -> TensorRef<'g> {
    let excess = estimates.sum(0) - mains;
    let adjusted = (estimates - excess / variances.sum(0) * variances).apply_unary("Relu");
    let adjusted = adjusted
        * adjusted
            .sum(0)
            .apply_binary("Greater", mains)
            .select_where(mains / adjusted.sum(0), 1.0);
    let mut is_bound = mains.apply_binary("GreaterOrEqual", 0.0);
    if sum_constraint == SumConstraint::AtMostMains {
        is_bound = is_bound.apply_binary("And", excess.apply_binary("Greater", 0.0));
    }
    is_bound.select_where(adjusted, estimates)
}
