//! The sparse super-state hidden Markov model (SSHMM) of Makonin et al., the baseline of both
//! papers.
//!
//! Each load is quantised to at most four states, and a super-state is one state of every load.
//! Only the super-states, transitions and readings observed in training are stored, so memory grows
//! with the data rather than with the 4^loads combinations.
//!
//! ```
//! use wattsplit_sshmm::{Sshmm, TrainingSegment};
//!
//! let kettle = [0.0, 0.0, 2000.0, 2000.0].repeat(10);
//! let mains: Vec<f32> = kettle.iter().map(|power| power + 90.0).collect();
//! let model = Sshmm::fit(&[TrainingSegment { mains: &mains, loads: &kettle }])?;
//! let mut state = model.create_state();
//! let mut estimate = [0.0];
//! model.decode_step(&mut state, 2150.0, &mut estimate);
//! assert_eq!(estimate, [2000.0]);
//! # Ok::<(), wattsplit_signal::Error>(())
//! ```

mod decode;
mod fit;
mod model;
mod quantise;
mod serialise;

pub use decode::DecoderState;
pub use fit::TrainingSegment;
pub use model::Sshmm;
