//! The options of training.

use std::fmt::{self, Display};
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use wattsplit_engine::Precision;
use wattsplit_imaging::Method;
use wattsplit_models::{Device, Model};
use wattsplit_signal::{Error, Quantity, Result, Time, parse_duration};

/// A built-in model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ModelKind {
    /// The most accurate, and quick to train
    #[default]
    Wattnet,
    /// The causal network of Harell, Makonin and Bajić (2019)
    Wavenilm,
    /// The network on signal images of Schirmer and Mporas (2022)
    Cnn,
    /// The sparse super-state hidden Markov model that both papers compare against
    Sshmm,
}

impl ModelKind {
    /// Returns the name used on the command line and in a model's metadata.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wattnet => "wattnet",
            Self::Wavenilm => "wavenilm",
            Self::Cnn => "cnn",
            Self::Sshmm => "sshmm",
        }
    }
}

impl Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ModelKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ValueEnum::from_str(text, true).map_err(|_| {
            Error::input(
                format!("{text:?} is not a model"),
                "use wattnet, wavenilm, cnn or sshmm",
            )
        })
    }
}

/// The options of training. The defaults suit any home. The field names match the flags of
/// `wattsplit train`, and durations are serialised in the same syntax, such as `"30m"`.
#[derive(Clone, Debug, Default, Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainOptions {
    /// The kind of model
    #[arg(skip)]
    pub model: ModelKind,
    /// The appliances to learn [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub appliances: Vec<String>,
    /// The input channels: p, q, s, i, v, phases, time, extra, or columns by name [default: every
    /// mains quantity but v]
    #[arg(long, value_name = "P,Q", value_delimiter = ',')]
    pub inputs: Vec<String>,
    /// The quantity to estimate: p, q, s or i [default: p]
    #[arg(long, value_name = "QUANTITY")]
    pub target: Option<Quantity>,
    /// Forward-fill readings across gaps up to this long [default: ten periods, and at least 5m]
    #[arg(long, value_name = "10m", value_parser = parse_duration)]
    #[serde(with = "duration")]
    pub max_gap: Option<Time>,
    /// Estimate each row this much later, which is more accurate
    #[arg(long, value_name = "30m", value_parser = parse_duration)]
    #[serde(with = "duration")]
    pub lookahead: Option<Time>,
    /// Replace the mains by the sum of the chosen appliances
    #[arg(long)]
    pub denoised: bool,
    /// Train for this long
    #[arg(long, value_name = "60s", value_parser = parse_duration, help_heading = "Training")]
    #[serde(with = "duration")]
    pub time_limit: Option<Time>,
    /// Take exactly this many optimiser steps
    #[arg(
        long,
        value_name = "N",
        conflicts_with = "epochs",
        help_heading = "Training"
    )]
    pub steps: Option<u64>,
    /// Pass over the data at most this often. wavenilm and cnn then follow their papers, and stop
    /// early
    #[arg(long, value_name = "N", help_heading = "Training")]
    pub epochs: Option<u64>,
    /// The windows or images in a step
    #[arg(long, value_name = "N", help_heading = "Training")]
    pub batch: Option<usize>,
    /// The peak learning rate
    #[arg(long, value_name = "RATE", help_heading = "Training")]
    pub learning_rate: Option<f32>,
    /// Disable data augmentation: no mixing of traces, and no jitter of mains cycles
    #[arg(long, help_heading = "Training")]
    pub no_augmentation: bool,
    /// The precision of training: f32 or bf16 [default: bf16 where the CPU has it]
    #[arg(long, help_heading = "Training")]
    pub precision: Option<Precision>,
    /// The device to train on. gpu needs a build with the gpu feature
    #[arg(
        long,
        value_enum,
        default_value_t,
        ignore_case = true,
        help_heading = "Training"
    )]
    pub device: Device,
    /// wattnet's width, or wavenilm's first layer and then each block
    #[arg(
        long,
        value_name = "N,N",
        value_delimiter = ',',
        help_heading = "Network"
    )]
    pub widths: Vec<usize>,
    /// The number of blocks in wattnet or wavenilm [default: 8 and 9]
    #[arg(long, value_name = "N", help_heading = "Network")]
    pub depth: Option<usize>,
    /// The members of wattnet's ensemble. One is three times as fast, and a little less accurate
    /// [default: 3]
    #[arg(long, value_name = "N", help_heading = "Network")]
    pub members: Option<usize>,
    /// The paper's cnn on these images, stacked: vi, pq, dfia, rec, gaf, mtf [default: a lighter
    /// cnn on two images]
    #[arg(
        long = "image",
        value_name = "METHOD",
        value_delimiter = ',',
        help_heading = "Images"
    )]
    pub images: Vec<Method>,
    /// The samples in a frame, from 3 to 128 [default: 30 rows, or 20 of a mains cycle and 55 with
    /// --image]
    #[arg(long, value_name = "W", help_heading = "Images")]
    pub frame_width: Option<usize>,
    /// rec: mark the samples closer than this, in the readings' unit, instead of using their
    /// distance
    #[arg(long, value_name = "DISTANCE", help_heading = "Images")]
    pub threshold: Option<f32>,
    /// dfia: add the phase as a channel
    #[arg(long, help_heading = "Images")]
    pub phase: bool,
    /// mtf: the number of quantile bins [default: 8]
    #[arg(long, value_name = "N", help_heading = "Images")]
    pub bins: Option<usize>,
    /// gaf, mtf: scale by the training data instead of by each frame, which keeps the amplitude
    #[arg(long, help_heading = "Images")]
    pub fitted_scale: bool,
    /// Convolve with square kernels instead of rows
    #[arg(long, help_heading = "Images")]
    pub square_kernels: bool,
    /// The random seed
    #[arg(skip)]
    pub seed: u64,
    /// The zone of the model's clock; UTC by default
    #[arg(skip)]
    pub timezone: Option<String>,
    /// The base model for fine-tuning. The result has the base model's appliances and any new ones
    /// in the data.
    #[arg(skip)]
    #[serde(skip)]
    pub continue_from: Option<Model>,
    /// A [checkpoint](crate::Progress::checkpoint) from a run with the same data, options and
    /// `continue_from`.
    #[arg(skip)]
    #[serde(skip)]
    pub resume: Option<Vec<u8>>,
}

mod duration {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use wattsplit_signal::{Time, format_duration, parse_duration};

    pub fn serialize<S: Serializer>(
        value: &Option<Time>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        value.map(format_duration).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Time>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| parse_duration(&text).map_err(D::Error::custom))
            .transpose()
    }
}
