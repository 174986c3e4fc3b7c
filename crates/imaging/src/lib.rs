//! The six signal images of Schirmer and Mporas (2022), with the filters and framing that precede
//! them. This crate does no I/O.
//!
//! A frame is W samples of `x` and, for `vi`, `pq` and `dfia`, of `y`: current and voltage for
//! waveforms, or P and Q for low-frequency data.
//!
//! ```
//! use wattsplit_imaging::{FrameKind, ImageSpec, Imager, Method};
//!
//! let imager = Imager::new(&[ImageSpec::new(Method::Rec, 3, FrameKind::LowFrequency)])?;
//! let mut image = vec![0.0; imager.image_len()];
//! imager.compute_image(&[10.0, 12.0, 15.0], &[], &mut image, &mut imager.create_scratch());
//! assert_eq!(image, [0.0, 2.0, 5.0, 2.0, 0.0, 3.0, 5.0, 3.0, 0.0]);
//! # Ok::<(), wattsplit_signal::Error>(())
//! ```

mod fields;
mod filter;
mod frames;
mod imager;
mod padded;
mod resample;
mod spec;
mod spectrum;
mod statistics;

pub use filter::{Standardiser, add_noise, median_filter};
pub use frames::{copy_frame_ending_at, frame_column_names, split_frames};
pub use imager::{Imager, Scratch};
pub use resample::{CycleResampler, downsample};
pub use spec::{FrameKind, ImageSpec, MAX_WIDTH, Method};
pub use spectrum::Spectrum;
