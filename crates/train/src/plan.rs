//! A dry run of training.

use wattsplit_models::{Card, Model};
use wattsplit_signal::{Result, Table};

use crate::architectures::ModelFamily;
use crate::options::TrainOptions;
use crate::schedule::Schedule;
use crate::setup::{InitialNetwork, PreparedData, initialise_network, prepare_dataset};

/// The result of [`plan_training`].
pub struct Plan {
    /// The metadata that the model would have.
    pub card: Card,
    /// The cost of training, or `None` if the model takes no optimiser steps.
    pub work: Option<Work>,
}

/// The cost of training a network.
pub struct Work {
    /// The model with initial weights, whose inference speed equals that of the trained model.
    pub untrained: Model,
    /// The maximum number of steps, or `None` if only a time limit ends the run.
    pub steps: Option<u64>,
    /// The number of rows in the forward and backward pass of one step.
    pub rows_per_step: usize,
    /// The number of rows in the forward pass of one validation.
    pub validation_row_count: usize,
}

/// Validates `homes` and `options` as training would, and returns the cost of training.
pub fn plan_training(homes: &[Table], options: &TrainOptions) -> Result<Plan> {
    let family = ModelFamily::from_options(options)?;
    let PreparedData {
        card,
        data,
        holdout,
        ..
    } = prepare_dataset(family, homes, options)?;
    let ModelFamily::Network(architecture) = family else {
        return Ok(Plan { card, work: None });
    };
    let InitialNetwork {
        spec,
        parameters,
        config,
    } = initialise_network(architecture, &card, options, &data)?;
    let work = Work {
        steps: Schedule::new(options, &config, data.labelled_rows.len()).max_step_count,
        rows_per_step: config.rows_per_step(),
        validation_row_count: holdout.selection.count_forward_rows(&spec),
        untrained: Model::from_network(card.clone(), spec, parameters),
    };
    Ok(Plan {
        card,
        work: Some(work),
    })
}
