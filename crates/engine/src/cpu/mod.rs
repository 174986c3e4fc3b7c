//! The CPU back end.

mod backend;
mod compiled;
mod gemm;
mod images;
mod layers;
mod layout;
pub mod math;
mod muon;
mod optimiser;
mod pass;
mod ring;
mod simd;
mod single_row;
mod stream;
mod trainer;

pub use compiled::CompiledNetwork;
pub use optimiser::Optimiser;
pub use simd::SimdLevel;
pub use stream::StreamState;
pub use trainer::Trainer;
