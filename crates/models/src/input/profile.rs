//! Statistics of the mains in training, against which later readings are checked.

use wattsplit_signal::{Quantity, Table};

use crate::{Card, InputProfile};

/// Smaller steps of active power, in W, and of reactive power, in var, are noise.
const MIN_STEPS: [f32; 2] = [30.0, 10.0];
const MIN_STEP_COUNT: f64 = 30.0;
const MAX_SAMPLE_COUNT: usize = 100_000;

/// The sign correlation between steps of the mains and steps of reactive power.
#[derive(Clone, Debug, Default)]
pub(super) struct StepCorrelation {
    previous: Option<[f32; 2]>,
    sum: f64,
    count: f64,
}

impl StepCorrelation {
    /// `watts` is the mains, converted to W.
    pub fn push(&mut self, watts: f32, reactive: f32) {
        let Some(previous) = self.previous.replace([watts, reactive]) else {
            return;
        };
        let steps = [watts - previous[0], reactive - previous[1]];
        if steps[0].abs() > MIN_STEPS[0] && steps[1].abs() > MIN_STEPS[1] {
            self.sum += f64::from((steps[0] * steps[1]).signum());
            self.count += 1.0;
        }
    }

    pub fn compute_correlation(&self) -> Option<f32> {
        (self.count >= MIN_STEP_COUNT).then(|| (self.sum / self.count) as f32)
    }
}

/// The quantity that the profile describes, and the indices of the inputs that add up to it.
pub(super) fn find_mains_inputs(card: &Card) -> Option<(Quantity, Vec<usize>)> {
    let quantities = [card.target, Quantity::P, Quantity::S, Quantity::I];
    let quantities = quantities
        .into_iter()
        .filter(|quantity| *quantity != Quantity::Q);
    quantities
        .map(|quantity| (quantity, card.find_mains_inputs(quantity)))
        .find(|(_, inputs)| !inputs.is_empty())
}

impl InputProfile {
    /// Computes the profile of `homes`, which have the inputs of `card`.
    pub fn from_tables(card: &Card, homes: &[Table]) -> Option<Self> {
        let (quantity, mains_inputs) = find_mains_inputs(card)?;
        let mut mains = Vec::new();
        let mut reactive = Vec::new();
        let mut correlation = StepCorrelation::default();
        let stride = (homes.iter().map(Table::len).sum::<usize>() / MAX_SAMPLE_COUNT) | 1;
        for home in homes {
            let get_columns = |inputs: &[usize]| -> Vec<&[f32]> {
                inputs
                    .iter()
                    .filter_map(|index| home.column(&card.inputs[*index]))
                    .collect()
            };
            let columns = [
                get_columns(&mains_inputs),
                get_columns(&card.find_mains_inputs(Quantity::Q)),
            ];
            for row in 0..home.len() {
                let sums = columns
                    .each_ref()
                    .map(|parts| parts.iter().map(|part| part[row]).sum::<f32>());
                if sums.iter().all(|sum| sum.abs() < 1e8) {
                    correlation.push(sums[0] / quantity.units_per_watt(), sums[1]);
                    if row % stride == 0 {
                        mains.push(sums[0]);
                        reactive.push(sums[1]);
                    }
                }
            }
        }
        mains.sort_unstable_by(f32::total_cmp);
        let get_quantile =
            |fraction: f64| mains.get((fraction * mains.len() as f64) as usize).copied();
        let compute_mean = |sum: f64| (sum / mains.len() as f64) as f32;
        Some(Self {
            lower_quartile: get_quantile(0.25)?,
            has_export: get_quantile(0.001)? < -20.0 * quantity.units_per_watt(),
            mean: compute_mean(mains.iter().map(|value| f64::from(value.abs())).sum()),
            reactive_mean: compute_mean(reactive.iter().copied().map(f64::from).sum()),
            reactive_correlation: correlation.compute_correlation(),
        })
    }

    /// Approximates the profile of a model file that stores none, from the means of its inputs.
    pub(super) fn from_means(card: &Card, has_export: bool) -> Option<Self> {
        let sum_means = |inputs: Vec<usize>| {
            inputs
                .iter()
                .map(|index| card.imputation_values[*index])
                .sum::<f32>()
        };
        let mean = sum_means(find_mains_inputs(card)?.1);
        Some(Self {
            mean: mean.abs(),
            lower_quartile: mean,
            has_export: has_export || mean < 0.0,
            reactive_mean: sum_means(card.find_mains_inputs(Quantity::Q)),
            reactive_correlation: None,
        })
    }
}
