//! The use cases that the command line, Python and the service share.

mod clock;
mod reading;
mod session;

pub use clock::Now;
pub use reading::{check_period, get_model_timezone, get_split_read_options};
pub use session::{
    DropReason, Event, ResamplerState, StreamSession, TimestampValidator, find_input_indices,
};
