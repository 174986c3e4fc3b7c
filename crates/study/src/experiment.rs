//! The schema, parsing and validation of an experiment file.

use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use toml::Value;
use wattsplit_signal::{Error, Period, Result, Time, parse_duration};
use wattsplit_train::TrainOptions;

use crate::published::Published;

const MAX_NOISE_PERCENT: f32 = 1_000.0;
const MAX_MEDIAN_LENGTH: usize = 1_001;
/// Overriding one of these training options makes the results incomparable with a paper's.
const TASK_KEYS: [&str; 6] = [
    "appliances",
    "inputs",
    "target",
    "denoised",
    "lookahead",
    "images",
];

/// The data, models and holdout of an experiment. docs/experiments.md explains each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    /// The report's heading.
    pub title: String,
    /// The report's first paragraph.
    pub about: String,
    /// The input files, if there is only one home.
    #[serde(deserialize_with = "deserialize_paths")]
    pub data: Vec<PathBuf>,
    /// Tables of appliance power, if `data` is a waveform recording.
    #[serde(deserialize_with = "deserialize_paths")]
    pub labels: Vec<PathBuf>,
    /// The input files of several homes. Mutually exclusive with `data` and `labels`.
    #[serde(rename = "home")]
    pub homes: Vec<HomeSource>,
    /// A mapping file for the input files.
    pub mapping: Option<PathBuf>,
    /// The required kind of data. By default, both kinds are accepted.
    pub needs: Option<DataKind>,
    /// The period to resample the rows to.
    pub period: Option<Period>,
    /// The time zone of dates, and of the models' time-of-day features.
    pub timezone: Option<String>,
    /// Truncates each home to this duration, counted from the first row.
    #[serde(deserialize_with = "deserialize_duration")]
    pub first: Option<Time>,
    /// The window length of a median filter over the inputs and the ground truth, in rows.
    pub median: usize,
    /// The noise levels to add to the test inputs, in percent.
    pub noise: Vec<f32>,
    /// Each run is repeated once per seed.
    pub seeds: Vec<u64>,
    /// The total time limit of all runs.
    #[serde(deserialize_with = "deserialize_duration")]
    pub time_limit: Option<Time>,
    /// The rows to hold out for testing.
    pub test: Holdout,
    /// The training options common to all models.
    pub train: toml::Table,
    /// Each model's `name` and training options.
    #[serde(rename = "model")]
    pub models: Vec<toml::Table>,
    /// Maps training options to lists of values. Every model is run with every combination.
    pub sweep: toml::Table,
    /// The report sections to include. By default, the scores and the convergence.
    pub show: Vec<View>,
    /// A paper's figures, shown only if the data is the paper's data set.
    pub published: Published,
    /// The names of the models to run. If empty, all models are run.
    #[serde(skip)]
    pub selected_models: Vec<String>,
    /// Training options with the highest precedence; see [`Experiment::apply_overrides`].
    #[serde(skip)]
    pub overrides: toml::Table,
}

/// The input files of one home.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HomeSource {
    /// Defaults to the name of the first file in `data`.
    pub name: String,
    /// Tables, or waveform recordings.
    #[serde(deserialize_with = "deserialize_paths")]
    pub data: Vec<PathBuf>,
    /// Tables of appliance power during the recordings.
    #[serde(deserialize_with = "deserialize_paths")]
    pub labels: Vec<PathBuf>,
    /// The house to read, if the data set has several.
    pub house: Option<u32>,
}

/// The selection of test rows. The default is five contiguous folds.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Holdout {
    /// The number of contiguous folds to cross-validate on.
    pub folds: Option<usize>,
    /// Tests on this final fraction of the rows.
    pub last: Option<f64>,
    /// Tests on each of these homes in turn, after training on all other homes.
    pub homes: Vec<String>,
    /// The inclusive start of the test rows.
    #[serde(deserialize_with = "deserialize_date")]
    pub from: Option<String>,
    /// The exclusive end of the test rows.
    #[serde(deserialize_with = "deserialize_date")]
    pub until: Option<String>,
    /// The inclusive start of the training rows.
    #[serde(deserialize_with = "deserialize_date")]
    pub train_from: Option<String>,
    /// The exclusive end of the training rows.
    #[serde(deserialize_with = "deserialize_date")]
    pub train_until: Option<String>,
    /// Scores only about this many rows of each fold, in evenly spaced blocks.
    pub rows: Option<usize>,
}

/// The content of a home's input files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DataKind {
    /// Readings of power or current.
    Table,
    /// Recordings of voltage and current.
    Waveforms,
}

/// A section of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum View {
    /// The scores on the test folds.
    Scores,
    /// Validation accuracy and loss during training.
    Convergence,
    /// The inference latency per sample.
    Speed,
    /// The time to compute one image.
    ImageSpeed,
}

impl Experiment {
    /// Parses the TOML `text` of an experiment file.
    pub fn parse(text: &str) -> Result<Self> {
        toml::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
            Error::input(
                cause.to_string().trim_end(),
                "docs/experiments.md lists the keys of an experiment",
            )
        })
    }

    /// Reads the experiment file at `path`, and resolves input paths against the file's directory.
    pub fn load(path: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(path).map_err(|cause| Error::reading(path.display(), cause))?;
        let mut experiment = Self::parse(&text).map_err(|error| error.at(path.display()))?;
        let Self {
            title,
            data,
            labels,
            homes,
            mapping,
            ..
        } = &mut experiment;
        let home_paths = homes
            .iter_mut()
            .flat_map(|home| home.data.iter_mut().chain(&mut home.labels));
        for input_path in data
            .iter_mut()
            .chain(labels)
            .chain(mapping)
            .chain(home_paths)
        {
            *input_path = path.with_file_name(&input_path);
        }
        if title.is_empty() {
            *title = get_file_prefix(path);
        }
        Ok(experiment)
    }

    /// Applies the non-default fields of `options` to every model. Clears `published` if an
    /// override changes the task, such as the inputs or the appliances.
    pub fn apply_overrides(&mut self, options: &TrainOptions) {
        let defaults = toml::Table::try_from(TrainOptions::default()).unwrap_or_default();
        let mut overrides = toml::Table::try_from(options).unwrap_or_default();
        overrides.retain(|key, value| defaults.get(key) != Some(value));
        self.overrides.extend(overrides);
        if TASK_KEYS
            .iter()
            .any(|key| self.overrides.contains_key(*key))
        {
            self.published = Published::default();
        }
    }

    pub(crate) fn has_view(&self, view: View) -> bool {
        if self.show.is_empty() {
            matches!(view, View::Scores | View::Convergence)
        } else {
            self.show.contains(&view)
        }
    }

    pub(crate) fn has_median_filter(&self) -> bool {
        self.median > 1
    }

    /// Returns true if there are several homes and each is trained and tested separately.
    pub(crate) fn has_independent_homes(&self) -> bool {
        self.homes.len() > 1 && self.test.homes.is_empty()
    }

    pub(crate) fn noise_levels(&self) -> &[f32] {
        if self.noise.is_empty() {
            &[0.0]
        } else {
            &self.noise
        }
    }

    pub(crate) fn seeds_or_default(&self) -> &[u64] {
        if self.seeds.is_empty() {
            &[0]
        } else {
            &self.seeds
        }
    }

    /// Checks the keys that can be validated without reading the data.
    pub(crate) fn validate_keys(&self) -> Result<()> {
        if let Some(level) = self
            .noise
            .iter()
            .find(|level| !(0.0..=MAX_NOISE_PERCENT).contains(*level))
        {
            return Err(Error::input(
                format!("`noise` level {level} is out of range"),
                format!("use percentages from 0 to {MAX_NOISE_PERCENT}"),
            ));
        }
        if !self.noise.is_sorted_by(|previous, next| previous < next) {
            return Err(Error::input(
                format!("`noise` is not strictly increasing: {:?}", self.noise),
                "list each level once, in ascending order",
            ));
        }
        if let Some(seed) = find_duplicate(&self.seeds) {
            return Err(Error::input(
                format!("seed {seed} is repeated, which would understate the standard deviation"),
                "list each seed once",
            ));
        }
        if self.median > MAX_MEDIAN_LENGTH || self.median > 0 && self.median.is_multiple_of(2) {
            return Err(Error::input(
                format!(
                    "`median` is {}, which is not a valid filter length",
                    self.median
                ),
                format!("use an odd number up to {MAX_MEDIAN_LENGTH}, or 0 for no filter"),
            ));
        }
        if self.time_limit == Some(0) {
            return Err(Error::input(
                "`time_limit` is zero",
                "use a positive duration such as 10m",
            ));
        }
        if self.test.rows == Some(0) {
            return Err(Error::input("`test.rows` is 0", "use a positive row count"));
        }
        if !self.homes.is_empty() && self.data.len() + self.labels.len() > 0 {
            return Err(Error::input(
                "[[home]] cannot be combined with top-level `data` or `labels`",
                "define every home in a separate [[home]] table",
            ));
        }
        Ok(())
    }
}

/// Returns the first element of `items` that equals an earlier element.
pub fn find_duplicate<T: PartialEq>(items: &[T]) -> Option<&T> {
    items
        .iter()
        .enumerate()
        .find_map(|(index, item)| items[..index].contains(item).then_some(item))
}

/// Returns the file name of `path` up to the first dot.
pub fn get_file_prefix(path: &Path) -> String {
    path.file_prefix()
        .unwrap_or(path.as_os_str())
        .to_string_lossy()
        .into_owned()
}

/// Accepts one path or a list of paths.
fn deserialize_paths<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Vec<PathBuf>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(path) => Ok(vec![path.into()]),
        list => list.try_into().map_err(D::Error::custom),
    }
}

fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<Time>, D::Error> {
    parse_duration(&String::deserialize(deserializer)?)
        .map(Some)
        .map_err(D::Error::custom)
}

/// Accepts a TOML date-time or a string.
fn deserialize_date<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Datetime(datetime) => Ok(Some(datetime.to_string())),
        text => text.try_into().map(Some).map_err(D::Error::custom),
    }
}
