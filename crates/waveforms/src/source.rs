//! The interface of formats that store a continuous stream of samples.

use wattsplit_signal::Result;

/// A recording that is read block by block.
pub trait SampleSource {
    /// Returns the sample rate, in Hz.
    fn sample_rate(&self) -> u32;

    /// Returns the quantisation step of the samples, or zero for floating point.
    fn resolution(&self) -> f32;

    /// Appends a block of samples to `[voltage, current]`. Returns false at the end of the input.
    fn read_block(&mut self, channels: &mut [Vec<f32>; 2]) -> Result<bool>;
}
