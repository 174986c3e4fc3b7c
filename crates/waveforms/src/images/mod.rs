//! Frames of a signal, and the file formats of frames and images.

mod canvas;
mod frames;
mod npy;
mod sheet;

pub use frames::Frames;
pub use npy::{read_npy, write_npy};
pub use sheet::write_sheet;
