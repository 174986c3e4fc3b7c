//! The numeric precision of matrix multiplications.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The precision of the hidden layers' matrix multiplications. The first and the last layer use
/// `f32`, unless [`bf16_input_and_output`](crate::Network::bf16_input_and_output) is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Single precision.
    #[default]
    F32,
    /// Operands rounded to bfloat16 and accumulated in `f32`. Faster only with AVX-512 BF16.
    Bf16,
    /// Operands quantised to 8 bits, with a scale for each row and column. Inference only. Faster
    /// only with AVX-512 VNNI.
    Int8,
}

/// A string that is not the name of a [`Precision`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown precision {0:?}; use f32, bf16 or int8")]
pub struct ParsePrecisionError(String);

impl FromStr for Precision {
    type Err = ParsePrecisionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "f32" => Ok(Self::F32),
            "bf16" => Ok(Self::Bf16),
            "int8" => Ok(Self::Int8),
            _ => Err(ParsePrecisionError(text.to_owned())),
        }
    }
}

impl Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["f32", "bf16", "int8"][*self as usize])
    }
}
