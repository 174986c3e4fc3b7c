//! Inference with a trained model.

mod options;
mod runner;
mod split;
mod stream;

pub use options::SplitOptions;
pub use split::Splitter;
pub use stream::Stream;
