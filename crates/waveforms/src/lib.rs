//! Streaming readers of voltage and current recordings, and the file formats of signal images.
//!
//! Samples are segmented into mains cycles. The complete cycles of each interval give one table
//! row: P, Q, S, I and V, the current's harmonics and, optionally, the mean cycle.

mod aggregator;
mod clipping;
mod cycle;
mod features;
mod formats;
mod images;
mod inputs;
mod mains;
mod options;
mod pipeline;
mod read;
mod segmenter;
mod source;
mod wiring;

pub use features::HARMONIC_COUNT;
pub use formats::{WavWriter, is_waveform};
pub use images::{Frames, read_npy, write_npy, write_sheet};
pub use inputs::list_input_files;
pub use options::WaveformOptions;
pub use read::{Recording, read, read_chunks, read_labelled, read_stream};
