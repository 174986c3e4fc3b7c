//! Device-independent descriptions: networks, layers, the parameter layout and optimiser settings.

pub mod fold;
mod layer;
mod limits;
mod network;
mod optimiser;
mod precision;
mod tensor;

pub use layer::{DelayedInput, Layer, NodeId, Shape};
pub use limits::{FFT_TILE_LEN, MAX_TAPS};
pub use network::{Network, NetworkError};
pub use optimiser::OptimiserSettings;
pub use precision::{ParsePrecisionError, Precision};
pub use tensor::{Tensor, TensorKind, split_by_tensor};
