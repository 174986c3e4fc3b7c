//! The file formats of recordings.

mod audio;
mod common;
mod detect;
pub mod mat;
mod plaid;
pub mod redd;
mod text;
mod ukdale;
mod wav_writer;

pub use audio::AudioReader;
pub use detect::{RecordingFormat, find_recordings, is_waveform};
pub use plaid::PlaidReader;
pub use ukdale::{parse_start_timestamp, resolve_scale};
pub use wav_writer::WavWriter;
