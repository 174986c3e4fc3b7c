//! Parses the messages on a meter's topics and combines the values into readings.

mod device;
mod json_path;
mod message;
mod meter_inputs;
mod rejection;
mod source;

pub use device::{
    AvailabilityKind, ShellyStatusRequest, find_availability_topics, parse_availability,
};
pub use json_path::JsonPath;
pub use message::{MessageLayout, Term};
pub use meter_inputs::{BURST_WINDOW, InputEvent, MeterInputs, Reading};
pub use rejection::RejectReason;
pub use source::Source;

#[cfg(test)]
mod tests;
