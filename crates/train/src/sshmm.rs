//! Fits the hidden Markov model, in one pass over the data.

use wattsplit_models::{Card, Model};
use wattsplit_signal::Result;
use wattsplit_sshmm::{Sshmm, TrainingSegment};

use crate::dataset::Dataset;
use crate::outcome::Trained;
use crate::validation::ValidationSet;

/// The number of rows that are decoded before each test block.
const CONTEXT_ROW_COUNT: usize = 128;

pub fn fit_sshmm(data: &Dataset, test: &ValidationSet, mut card: Card) -> Result<Trained> {
    let mains: Vec<f32> = (0..data.rows.row_count())
        .map(|row| data.rows.get_row(row).iter().sum())
        .collect();
    let segments: Vec<_> = data
        .split_segments(0..mains.len())
        .map(|rows| TrainingSegment {
            mains: &mains[rows.clone()],
            loads: data.get_labels(rows),
        })
        .collect();
    let sshmm = Sshmm::fit(&segments)?;

    let mut state = sshmm.create_state();
    let mut row_estimates = vec![0.0; data.appliance_count];
    let mut estimates = Vec::new();
    for block in &test.blocks {
        state.reset();
        let start = block
            .start
            .saturating_sub(CONTEXT_ROW_COUNT)
            .max(data.find_segment(block.start).start);
        for (row, reading) in (start..).zip(&mains[start..block.end]) {
            sshmm.decode_step(&mut state, *reading, &mut row_estimates);
            if row >= block.start {
                estimates.extend_from_slice(&row_estimates);
            }
        }
    }
    card.validation = Some(test.score_estimates(&card, &estimates));
    Ok(Trained {
        model: Model::from_sshmm(card, sshmm),
        warnings: Vec::new(),
        plug_faults: Vec::new(),
        skipped_step_count: 0,
        history: Vec::new(),
        interrupted: false,
    })
}
