//! Home Assistant's MQTT discovery.

mod cleanup;
mod device;

pub use cleanup::DeviceCleanup;
pub use device::{
    Device, PEAK_START, Platforms, format_state_key, get_device_class, parse_platforms,
};
