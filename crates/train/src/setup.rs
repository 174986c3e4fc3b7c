//! Prepares the dataset and the initial network of a training run.

use std::borrow::Cow;

use wattsplit_engine::{Precision, SimdLevel};
use wattsplit_models::{Card, Device, InputProfile, NetworkSpec, Training};
use wattsplit_signal::{Error, PlugFault, Result, Table, on_threshold};

use crate::architectures::{Architecture, ModelFamily};
use crate::config::TrainingConfig;
use crate::dataset::Dataset;
use crate::fine_tuning::{add_pseudo_labels, find_unmeasured_appliances, initialise_from_model};
use crate::heads::initialise_parameters;
use crate::holdout::Holdout;
use crate::metadata::{Targets, resolve_metadata, resolve_targets};
use crate::options::TrainOptions;
use crate::plugs::correct_plugs;
use crate::statistics::compute_mean;

/// The inputs of a training run, derived from the tables and the options.
pub struct PreparedData {
    pub card: Card,
    pub data: Dataset,
    pub holdout: Holdout,
    pub warnings: Vec<String>,
    pub plug_faults: Vec<PlugFault>,
}

/// A network before the first optimiser step.
pub struct InitialNetwork {
    pub spec: NetworkSpec,
    pub parameters: Vec<f32>,
    pub config: TrainingConfig,
}

pub fn initialise_network(
    architecture: &dyn Architecture,
    card: &Card,
    options: &TrainOptions,
    data: &Dataset,
) -> Result<InitialNetwork> {
    let (spec, parameters) = match &options.continue_from {
        Some(base_model) => initialise_from_model(base_model, card, data)?,
        None => {
            let spec = architecture.build_network(card, options, data)?;
            let parameters = initialise_parameters(&spec, data, options.seed);
            (spec, parameters)
        }
    };
    let mut config = architecture.get_training_config(card, &spec, options, data);
    config.learning_rate = options.learning_rate.unwrap_or(config.learning_rate);
    config.uses_augmentation &= !options.no_augmentation;
    Ok(InitialNetwork {
        spec,
        parameters,
        config,
    })
}

pub fn prepare_dataset(
    family: ModelFamily,
    homes: &[Table],
    options: &TrainOptions,
) -> Result<PreparedData> {
    options.validate_for(family)?;
    let targets = resolve_targets(homes, options)?;
    let mut homes = Cow::Borrowed(homes);
    let (plug_faults, mut warnings) = correct_plugs(&mut homes, &targets.appliance_names, options);
    if options.denoised {
        homes = homes
            .iter()
            .map(|home| denoise_home(home, &targets))
            .collect::<Result<_>>()?;
    }
    let mut card = resolve_metadata(family, &homes, options, targets)?;
    if homes.iter().any(|home| home.period() != card.period) {
        homes = homes
            .iter()
            .map(|home| home.clone().resample(card.period))
            .collect::<Result<_>>()?;
    }
    let pseudo_labelled_indices = find_unmeasured_appliances(&card, &homes);
    match &options.continue_from {
        Some(_) if pseudo_labelled_indices.is_empty() => {}
        Some(base_model) => {
            for home in homes.to_mut() {
                add_pseudo_labels(base_model, &card, &pseudo_labelled_indices, home)?;
            }
        }
        None => card.imputation_values = compute_input_means(&card, &homes),
    }

    let mut data = Dataset::new(&card, &homes)?;
    validate_dataset_size(family, &card, &data)?;
    let mut holdout = Holdout::take_from(&mut data, &card, family);
    let fitted_row_count =
        data.labelled_rows.len() + holdout.selection.count_labelled_rows(data.appliance_count);
    for validation_set in [&mut holdout.selection, &mut holdout.test] {
        for labels in validation_set.labels.chunks_exact_mut(data.appliance_count) {
            pseudo_labelled_indices
                .iter()
                .for_each(|index| labels[*index] = f32::NAN);
        }
    }
    for (index, appliance) in card.appliances.iter_mut().enumerate() {
        appliance.threshold = on_threshold(data.iter_labels(index), card.target) as f32;
    }
    card.training = Training {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        seed: options.seed,
        precision: options
            .precision
            .unwrap_or_else(|| get_default_precision(options.device)),
        home_count: homes.len(),
        row_count: fitted_row_count,
        denoised: options.denoised,
        profile: InputProfile::from_tables(&card, &homes),
        ..Training::default()
    };
    drop(homes);
    warnings.extend(collect_data_warnings(
        &card,
        &data,
        &pseudo_labelled_indices,
    ));
    Ok(PreparedData {
        card,
        data,
        holdout,
        warnings,
        plug_faults,
    })
}

/// Replaces the mains of `home` by the sum of the target appliances that `home` has.
fn denoise_home(home: &Table, targets: &Targets) -> Result<Table> {
    let is_present = |name: &&String| {
        home.appliances(targets.quantity)
            .any(|column| column.name.subject() == *name)
    };
    let names: Vec<String> = targets
        .appliance_names
        .iter()
        .filter(is_present)
        .cloned()
        .collect();
    home.clone().denoised(&names)
}

fn compute_input_means(card: &Card, homes: &[Table]) -> Vec<f32> {
    let compute_input_mean = |name| {
        let readings = homes.iter().filter_map(|home| home.column(name)).flatten();
        compute_mean(readings.copied().filter(|reading| reading.abs() < 1e9))
    };
    card.inputs.iter().map(compute_input_mean).collect()
}

fn get_default_precision(device: Device) -> Precision {
    if device == Device::Cpu && SimdLevel::detect().supports_precision(Precision::Bf16) {
        Precision::Bf16
    } else {
        Precision::F32
    }
}

fn validate_dataset_size(family: ModelFamily, card: &Card, data: &Dataset) -> Result<()> {
    let row_count = data.labelled_rows.len();
    let min_row_count = family.get_min_row_count(card);
    if row_count >= min_row_count {
        return Ok(());
    }
    let cause = format!(
        "too little data to train on: {row_count} rows have both the mains and an appliance, \
         and {} needs {min_row_count}",
        card.kind
    );
    Err(Error::input(
        cause,
        "record for longer (a week or two gives a good model), \
         and check with `wattsplit inspect` that the meters overlap in time",
    ))
}

fn collect_data_warnings(
    card: &Card,
    data: &Dataset,
    pseudo_labelled_indices: &[usize],
) -> Vec<String> {
    let mains_indices = card.mains_inputs();
    let is_export = |row: &usize| {
        let readings = data.rows.get_row(*row);
        card.is_export(mains_indices.iter().map(|input| readings[*input]).sum())
    };
    let row_count = data.rows.row_count();
    let export_warning = Card::describe_export((0..row_count).filter(is_export).count(), row_count);
    let label_warnings = pseudo_labelled_indices.iter().map(|index| {
        format!(
            "the data does not measure {}, so the base model's estimates are used as labels; \
             leave it out of --appliances to drop it",
            card.appliances[*index].name
        )
    });
    export_warning.into_iter().chain(label_warnings).collect()
}
