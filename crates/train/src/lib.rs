//! Training of disaggregation models.
//!
//! [`train`] fits one of the built-in [`ModelKind`]s to tables of mains and appliance readings.
//! [`train_architecture`] does the same for any implementation of [`architectures::Architecture`].

pub mod architectures;
mod augmentation;
mod calibration;
mod checkpoint;
mod config;
mod dataset;
mod ensemble;
mod fine_tuning;
mod heads;
mod holdout;
mod inputs;
mod loss;
mod metadata;
mod option_checks;
mod options;
mod outcome;
mod plan;
mod plugs;
mod sampling;
mod schedule;
mod setup;
mod sshmm;
mod statistics;
mod summary;
#[cfg(test)]
mod tests;
mod trainer;
mod validation;
mod window;

use std::ops::ControlFlow;
use std::time::Instant;

use architectures::{Architecture, ModelFamily};
pub use options::{ModelKind, TrainOptions};
pub use outcome::{Trained, ValidationResult};
pub use plan::{Plan, Work, plan_training};
use setup::{InitialNetwork, PreparedData, initialise_network, prepare_dataset};
pub use trainer::Progress;
use trainer::Trainer;
use wattsplit_signal::{Result, Table};

/// Trains a model on the appliances of one or more `homes`. Validation rows are held out of the
/// same data.
///
/// `on_progress` is called after every step. On [`ControlFlow::Break`], the best model so far is
/// returned. Without a time limit, the same data, options, thread count and CPU give the same
/// model.
pub fn train(
    homes: &[Table],
    options: &TrainOptions,
    on_progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Trained> {
    train_family(
        ModelFamily::from_options(options)?,
        homes,
        options,
        on_progress,
    )
}

/// Like [`train`], with `architecture` instead of [`TrainOptions::model`].
pub fn train_architecture(
    architecture: &dyn Architecture,
    homes: &[Table],
    options: &TrainOptions,
    on_progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Trained> {
    train_family(
        ModelFamily::Network(architecture),
        homes,
        options,
        on_progress,
    )
}

fn train_family(
    family: ModelFamily,
    homes: &[Table],
    options: &TrainOptions,
    on_progress: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Trained> {
    let start_time = Instant::now();
    let PreparedData {
        mut card,
        data,
        holdout,
        warnings,
        plug_faults,
    } = prepare_dataset(family, homes, options)?;
    let mut trained = match family {
        ModelFamily::Sshmm => sshmm::fit_sshmm(&data, &holdout.test, card)?,
        ModelFamily::Network(architecture) => {
            let InitialNetwork {
                spec,
                parameters,
                config,
            } = initialise_network(architecture, &card, options, &data)?;
            card.training.batch_size = config.batch_size;
            let trainer = Trainer {
                data: &data,
                holdout: &holdout,
                options,
                card,
                spec,
                config,
            };
            let backend = options.device.open_backend()?;
            trainer.fit_model(&*backend, parameters, start_time, on_progress)?
        }
    };
    trained.warnings.splice(0..0, warnings);
    trained.plug_faults = plug_faults;
    Ok(trained)
}
