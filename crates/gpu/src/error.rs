//! The errors of opening and using a GPU.

use wattsplit_engine::BackendError;

/// A failure to open or use a GPU.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)] // Each variant's message explains the fields.
pub enum GpuError {
    #[error("found no GPU with a Vulkan, Metal or Direct3D 12 driver")]
    NoAdapter,
    #[error("found no GPU, only the software adapters {available:?}; set WATTSPLIT_GPU to use one")]
    OnlySoftwareAdapters { available: Vec<String> },
    #[error("WATTSPLIT_GPU is {requested:?}, but must be a substring of one of {available:?}")]
    UnknownAdapter {
        requested: String,
        available: Vec<String>,
    },
    #[error("cannot open the GPU {name:?}: {source}")]
    Open {
        name: String,
        source: wgpu::RequestDeviceError,
    },
    #[error("the GPU {name:?} failed: {}", collapse_whitespace(&.source.to_string()))]
    Failed {
        name: String,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

/// Joins the lines of a driver message.
fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl From<GpuError> for BackendError {
    fn from(error: GpuError) -> Self {
        Self::new(error)
    }
}
