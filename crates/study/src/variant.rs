//! Resolution of the training options for each model and each combination of swept values.

use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use toml::{Table, Value};
use wattsplit_imaging::MAX_WIDTH;
use wattsplit_signal::{Error, Result};
use wattsplit_train::{ModelKind, TrainOptions};

use crate::experiment::Experiment;
use crate::sweep::{Setting, expand_sweep};

const MIN_FRAME_WIDTH: usize = 3;
/// In Hz. The lowest mains frequency gives the widest frames.
const MIN_MAINS_FREQUENCY: f64 = 50.0;
const TRAINING_LENGTH_KEYS: [&str; 3] = ["steps", "epochs", "time_limit"];
/// These also accept a single value, or a comma-separated string.
const LIST_KEYS: [&str; 4] = ["appliances", "inputs", "images", "widths"];

/// One model with one combination of swept values.
#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub settings: Vec<Setting>,
    pub options: TrainOptions,
    /// The waveform sample rate in Hz, which determines the frame width.
    pub sample_rate: Option<f64>,
    /// If true, the model reads only the power columns of a recording, and no waveforms.
    pub is_low_frequency: bool,
}

impl Variant {
    fn from_options(mut table: Table, mut settings: Vec<Setting>) -> Result<Self> {
        if let Some(key) = ["seed", "timezone"]
            .into_iter()
            .find(|key| table.contains_key(*key))
        {
            return Err(Error::input(
                format!("`{key}` is not a per-model option"),
                "set `seeds` and `timezone` at the top level of the file",
            ));
        }
        for key in LIST_KEYS {
            if let Some(value) = table.get_mut(key).filter(|value| !value.is_array()) {
                *value = match value.as_str() {
                    Some(text) => text.split(',').map(str::trim).collect::<Vec<_>>().into(),
                    None => vec![value.clone()].into(),
                };
            }
        }
        if table.contains_key("images") {
            table.entry("model").or_insert(ModelKind::Cnn.name().into());
        }
        let name: Option<String> = take_option(&mut table, "name")?;
        let sample_rate = take_option(&mut table, "rate")?;
        let is_low_frequency = take_option(&mut table, "slow")?.unwrap_or(false);
        let options: TrainOptions = table.try_into().map_err(convert_option_error)?;
        if name.is_none() {
            // The default name already shows these settings.
            settings
                .retain(|setting| !["model", "image", "images"].contains(&setting.key.as_str()));
        }
        let name = name.unwrap_or_else(|| match &options.images[..] {
            [] => options.model.to_string(),
            images => images
                .iter()
                .map(|image| image.name())
                .collect::<Vec<_>>()
                .join("+"),
        });
        options.validate().map_err(|error| error.at(&name))?;
        Ok(Self {
            name,
            settings,
            options,
            sample_rate,
            is_low_frequency,
        })
    }

    /// Joins the name and the labels of the swept values.
    pub fn format_title(&self) -> String {
        let mut parts = vec![self.name.as_str()];
        parts.extend(self.settings.iter().map(|setting| setting.label.as_str()));
        parts.join(", ")
    }

    /// Returns the samples per cycle at `mains_frequency`, or `None` if no waveforms are read.
    pub fn resolve_frame_width(&self, mains_frequency: f64) -> Result<Option<usize>> {
        let Some(configured_width) = self
            .options
            .waveform_width()
            .filter(|_| !self.is_low_frequency)
        else {
            return Ok(None);
        };
        let width = self.sample_rate.map_or(configured_width, |rate| {
            (rate / mains_frequency).round() as usize
        });
        if !(MIN_FRAME_WIDTH..=MAX_WIDTH).contains(&width) {
            return Err(Error::input(
                format!(
                    "{} would read {width} samples per mains cycle",
                    self.format_title()
                ),
                format!(
                    "choose a `rate` or `frame_width` that gives {MIN_FRAME_WIDTH} to {MAX_WIDTH}"
                ),
            ));
        }
        Ok(Some(width))
    }
}

/// Returns a frame width that is sufficient for all `variants`, so a recording is read only once.
pub fn find_max_frame_width(variants: &[Variant]) -> Result<Option<usize>> {
    variants.iter().try_fold(None, |max_width, variant| {
        Ok(variant
            .resolve_frame_width(MIN_MAINS_FREQUENCY)?
            .max(max_width))
    })
}

/// Builds the variants of the selected models. In ascending order of precedence, the options come
/// from `[train]`, `[[model]]`, `[sweep]` and `experiment.overrides`.
pub fn build_variants(experiment: &Experiment) -> Result<Vec<Variant>> {
    let combinations = expand_sweep(&experiment.sweep)?;
    let has_training_options = !(experiment.train.is_empty() && experiment.sweep.is_empty());
    let implicit_model = [Table::new()];
    let models = if experiment.models.is_empty() && has_training_options {
        &implicit_model[..]
    } else {
        &experiment.models
    };

    let mut variants: Vec<Variant> = Vec::new();
    for model in models {
        for combination in &combinations {
            let mut options = Table::new();
            merge_options(&mut options, experiment.train.clone());
            merge_options(&mut options, model.clone());
            for value in combination {
                merge_options(&mut options, value.options.clone());
            }
            let overrides = select_overrides(experiment, &options);
            merge_options(&mut options, overrides);

            let settings = combination
                .iter()
                .map(|value| value.setting.clone())
                .collect();
            let variant = Variant::from_options(options, settings)?;
            if variants
                .iter()
                .any(|other| other.name == variant.name && other.settings == variant.settings)
            {
                return Err(Error::input(
                    format!("two models are named {:?}", variant.name),
                    "give each [[model]] a unique `name`",
                ));
            }
            variants.push(variant);
        }
    }

    let selected = &experiment.selected_models;
    let names: IndexSet<&String> = variants.iter().map(|variant| &variant.name).collect();
    if let Some(unknown) = selected.iter().find(|name| !names.contains(name)) {
        return Err(Error::input(
            format!("the experiment has no model {unknown:?}"),
            format!("choose among {names:?}"),
        ));
    }
    variants.retain(|variant| selected.is_empty() || selected.contains(&variant.name));
    Ok(variants)
}

/// Merges `overlay` into `base`. A training length in `overlay` replaces one in `base` of any unit.
fn merge_options(base: &mut Table, mut overlay: Table) {
    if let Some(image) = overlay.remove("image") {
        overlay.insert("images".to_owned(), image);
    }
    if TRAINING_LENGTH_KEYS
        .iter()
        .any(|key| overlay.contains_key(*key))
    {
        base.retain(|key, _| !TRAINING_LENGTH_KEYS.contains(&key));
    }
    base.extend(overlay);
}

/// Returns the entries of `experiment.overrides` that apply to the model configured by `options`.
fn select_overrides(experiment: &Experiment, options: &Table) -> Table {
    let mut overrides = experiment.overrides.clone();
    // In a sweep that compares all appliances with a subset, an override replaces only the subset.
    let uses_all_appliances = options
        .get("appliances")
        .and_then(Value::as_array)
        .is_some_and(Vec::is_empty);
    if uses_all_appliances && !experiment.sweep.is_empty() {
        overrides.remove("appliances");
    }
    let default_kind = if options.contains_key("images") {
        ModelKind::Cnn
    } else {
        ModelKind::default()
    };
    let kind = options
        .get("model")
        .and_then(|kind| kind.as_str()?.parse().ok())
        .unwrap_or(default_kind);
    let unsupported_keys: &[&str] = match kind {
        ModelKind::Cnn => &["widths", "depth", "members"],
        ModelKind::Sshmm => &["widths", "depth", "members", "frame_width"],
        ModelKind::Wavenilm => &["members", "frame_width"],
        ModelKind::Wattnet => &["frame_width"],
    };
    overrides.retain(|key, _| !unsupported_keys.contains(&key));
    overrides
}

/// Removes `key` from `table` and deserialises the value.
fn take_option<T: DeserializeOwned>(table: &mut Table, key: &str) -> Result<Option<T>> {
    table
        .remove(key)
        .map(Value::try_into)
        .transpose()
        .map_err(convert_option_error)
}

fn convert_option_error(cause: toml::de::Error) -> Error {
    Error::input(
        cause.to_string().trim_end().replace('\n', " "),
        "a model accepts `name`, `rate`, `slow` and the options of `wattsplit train`, with _ for -",
    )
}
