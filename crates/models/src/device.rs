//! The choice between the CPU and a GPU.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use wattsplit_engine::{Backend, BackendError, Precision, SimdLevel};
use wattsplit_signal::{Error, Result};

/// The device that trains or runs a neural model. The model file is the same for both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)] // A variant's text would be repeated in every command's help.
pub enum Device {
    #[default]
    Cpu,
    Gpu,
}

impl Device {
    /// Rejects a device that is unavailable, or that does not support the model or `precision`.
    pub fn validate_support(self, is_neural: bool, precision: Option<Precision>) -> Result<()> {
        match (self, precision) {
            (Self::Cpu, _) => Ok(()),
            _ if !is_neural => Err(Error::input(
                "sshmm runs only on the CPU",
                "leave --device out",
            )),
            (_, Some(Precision::Int8)) => Err(Error::input(
                "the GPU computes only in f32 and bf16",
                "leave --precision or --device out",
            )),
            _ => self.open_backend().map(drop),
        }
    }

    /// Returns the backend for this device, or an error if no GPU is available.
    pub fn open_backend(self) -> Result<Box<dyn Backend>> {
        match self {
            Self::Cpu => Ok(Box::new(SimdLevel::detect())),
            #[cfg(feature = "gpu")]
            Self::Gpu => match wattsplit_gpu::Gpu::open_shared() {
                Ok(gpu) => Ok(Box::new(gpu)),
                Err(cause) => Err(Error::input(
                    cause.to_string(),
                    "use --device cpu, or set the GPU up as docs/gpu.md says",
                )),
            },
            #[cfg(not(feature = "gpu"))]
            Self::Gpu => Err(Error::input(
                "this wattsplit was built without GPU support",
                "use --device cpu, or build it with `cargo build --release --features gpu`",
            )),
        }
    }
}

/// Adds a hint to a GPU `cause`, which is typically an allocation failure.
pub fn convert_backend_error(cause: BackendError) -> Error {
    Error::failure(cause.to_string())
        .with_remedy("free its memory, train with a smaller --batch, or use --device cpu")
}
