//! The service's files.
//!
//! A file is either appended to in complete lines or replaced atomically, so a killed process or a
//! full disk loses at most the line being written.

mod devices;
mod history;
mod lines;
mod recorder;
mod state_log;
mod version;
mod write_status;

pub use devices::{DeviceFile, DeviceRecord};
pub use history::History;
pub use recorder::Recorder;
pub use state_log::StateLog;
pub use write_status::WriteStatus;

#[cfg(test)]
mod tests;
