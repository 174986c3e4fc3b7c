//! Data augmentation.

mod coefficients;
mod events;
mod jitter;
mod mixing;
mod random;

pub use jitter::JitterAugmenter;
pub use mixing::MixingAugmenter;
