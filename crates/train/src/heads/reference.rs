//! Selects the reference signal of a decoder.

use wattsplit_models::{Card, ReferenceSignal};
use wattsplit_signal::{Quantity, Role};

use crate::dataset::Dataset;
use crate::statistics::compute_power_of_two_bound;

/// Returns the mains in the target quantity, or else the most similar input, scaled to the labels.
pub fn fit_reference_signal(data: &Dataset, card: &Card) -> ReferenceSignal {
    let inputs = card.mains_inputs();
    if !inputs.is_empty() {
        return ReferenceSignal { inputs, gain: 1.0 };
    }
    let find_inputs = |quantity| {
        let indices: Vec<usize> = (0..card.inputs.len())
            .filter(|index| card.inputs[*index].quantity() == Some(quantity))
            .collect();
        match indices
            .iter()
            .find(|index| card.inputs[**index].role() == Role::Mains)
        {
            Some(whole_house) => Some(vec![*whole_house]),
            None => (!indices.is_empty()).then_some(indices),
        }
    };
    let inputs = [Quantity::S, Quantity::P, Quantity::I, Quantity::Q]
        .into_iter()
        .find_map(find_inputs)
        .unwrap_or(vec![0]);
    let mut reference = ReferenceSignal { inputs, gain: 1.0 };
    let (values, label_sums): (Vec<f32>, Vec<f32>) = data.sample_totals(&reference).unzip();
    reference.gain = 2.0 * compute_power_of_two_bound(label_sums.into_iter())
        / compute_power_of_two_bound(values.into_iter());
    reference
}
