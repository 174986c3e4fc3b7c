//! Selects the rows that are held out of training, and divides them between model selection and the
//! reported score.

use std::ops::Range;

use wattsplit_models::Card;

use crate::architectures::ModelFamily;
use crate::dataset::Dataset;
use crate::validation::{MAX_CONTEXT_ROWS, ValidationSet};

const HELD_OUT_FRACTION: f32 = 0.08;
/// Blocks are spread over the data, so that every season, and every week of a plug that moves, has
/// some.
const BLOCK_COUNT: usize = 16;
/// One block for each half of a [`Holdout`].
const MIN_BLOCK_COUNT: usize = 2;

/// Two disjoint sets of rows whose labels the optimiser never reads. Blocks alternate between the
/// sets.
pub struct Holdout {
    /// Selects the checkpoint, the decoder's calibration, the sum constraint and the precision.
    /// Empty for the SSHMM, which selects nothing.
    pub selection: ValidationSet,
    /// Gives the reported score, and must influence nothing else.
    pub test: ValidationSet,
}

impl Holdout {
    /// Moves the labels of the held-out rows out of `data`.
    pub fn take_from(data: &mut Dataset, card: &Card, family: ModelFamily) -> Self {
        let mut selection = Vec::new();
        let mut test = Vec::new();
        for (index, segments) in select_blocks(data, card, family).into_iter().enumerate() {
            let is_selection = matches!(family, ModelFamily::Network(_)) && index % 2 == 0;
            if is_selection {
                &mut selection
            } else {
                &mut test
            }
            .extend(segments);
        }
        let [selection, test] = [selection, test].map(|blocks| ValidationSet {
            labels: data.take_labels(&blocks),
            blocks,
        });
        Self { selection, test }
    }
}

/// Returns at least [`MIN_BLOCK_COUNT`] blocks in row order, each as a list of gap-free row ranges.
fn select_blocks(data: &Dataset, card: &Card, family: ModelFamily) -> Vec<Vec<Range<usize>>> {
    let labelled_count = data.labelled_rows.len();
    let held_out_count = ((labelled_count as f32 * HELD_OUT_FRACTION) as usize)
        .min(family.properties().max_held_out_row_count);
    let stride = labelled_count / BLOCK_COUNT;
    let length = held_out_count.div_ceil(BLOCK_COUNT);
    // No appliance loses more than a third of its labels, unless too few blocks would remain.
    let mut label_budgets: Vec<usize> = (0..data.appliance_count)
        .map(|appliance| data.iter_labels(appliance).count() / 3)
        .collect();
    let mut blocks = Vec::new();
    for index in 0..BLOCK_COUNT {
        // The golden ratio keeps the blocks from all falling on one time of day.
        let first = index * stride
            + ((0.5 + index as f64 * 0.618).fract() * (stride - length) as f64) as usize;
        let rows = &data.labelled_rows[first..first + length];
        let subtract_labels = |(appliance, budget): (usize, &usize)| {
            budget.checked_sub(
                rows.iter()
                    .filter(|row| !data.get_label(**row as usize, appliance).is_nan())
                    .count(),
            )
        };
        match label_budgets
            .iter()
            .enumerate()
            .map(subtract_labels)
            .collect()
        {
            Some(remaining_budgets) => label_budgets = remaining_budgets,
            None if blocks.len() + BLOCK_COUNT - index > MIN_BLOCK_COUNT => continue,
            None => {}
        }
        let segments = rows
            .chunk_by(|before, after| (after - before) as usize <= MAX_CONTEXT_ROWS)
            .flat_map(|run| data.split_segments(run[0] as usize..run[run.len() - 1] as usize + 1))
            .map(|rows| {
                rows.start
                    ..rows
                        .end
                        .min(data.find_segment(rows.start).end - card.lookahead)
            });
        blocks.push(segments.collect());
    }
    blocks
}
