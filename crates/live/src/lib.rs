//! The live service, which reads meters over MQTT and publishes Home Assistant sensors.
//!
//! The meter thread owns every meter and every file, and receives events from a bounded queue. The
//! network thread runs MQTT and HTTP, so a slow disk never delays reading from the broker.
//!
//! ```text
//! mqtt -> input -> stream session -+-> recorder
//!                                  +-> history
//!                                  +-> energy accumulator -> state log -> mqtt
//! ```

mod clock;
mod config;
mod discovery;
mod id;
mod input;
mod meter;
mod model;
mod model_file;
mod mqtt;
mod process;
mod queue;
mod service;
mod store;
mod topics;
mod web;

pub use config::Config;
pub use process::{log_to_stderr, stop_on_signals};
pub use service::{check_config, serve};
