//! The options of inference.

use clap::Args;
use serde::{Deserialize, Serialize};
use wattsplit_engine::Precision;

use crate::device::Device;

/// The options of inference.
#[derive(Clone, Debug, Default, PartialEq, Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SplitOptions {
    /// The precision: f32, bf16 or int8 [default: the fastest that kept the model's validation
    /// score]
    #[arg(long)]
    pub precision: Option<Precision>,
    /// Add each appliance's probability of being on and its 10 % to 90 % range, as NAME.on, .low
    /// and .high
    #[arg(long, visible_alias = "intervals")]
    pub uncertainty: bool,
    /// The device for splitting. A stream requires the CPU
    #[arg(skip)]
    pub device: Device,
}
