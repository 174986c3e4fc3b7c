//! Importance sampling of rows in which the mains changes. The weights ignore the labels, so that
//! sampling does not bias any appliance's probability.

use fastrand::Rng;
use wattsplit_models::ReferenceSignal;

use crate::dataset::Dataset;
use crate::statistics::{collect_sorted_sample, get_quantile};

const TABLE_LENGTH: usize = 65_536;

pub struct EventSampler {
    /// Labelled rows, each repeated in proportion to the row's weight.
    rows: Vec<u32>,
}

impl EventSampler {
    pub fn new(data: &Dataset, reference: &ReferenceSignal) -> Self {
        let get_mains = |row: u32| reference.compute_value(data.rows.get_row(row as usize));
        let differences = data
            .labelled_rows
            .iter()
            .map(|row| (get_mains(*row) - get_mains(row.saturating_sub(1))).abs());
        // The cap prevents one outlier from attracting every window.
        let max_difference = get_quantile(&collect_sorted_sample(differences.clone()), 0.999);
        let weights =
            differences.map(|difference| f64::from(difference.min(max_difference)).powf(1.5));
        let total_weight = weights.clone().sum::<f64>();
        let mut cumulative_weight = 0.0;
        let mut rows = Vec::new();
        for (row, weight) in data.labelled_rows.iter().zip(weights) {
            cumulative_weight += weight;
            rows.resize(
                (cumulative_weight / total_weight * TABLE_LENGTH as f64) as usize,
                *row,
            );
        }
        Self { rows }
    }

    /// Returns `None` if the mains is almost constant.
    pub fn sample_row(&self, random: &mut Rng) -> Option<usize> {
        random.choice(&self.rows).map(|row| *row as usize)
    }
}
