//! The engine's back end for GPUs, through Vulkan, Metal or Direct3D 12.
//!
//! Networks, parameters and examples are the same as on the CPU, where losses and optimisers still
//! run. Activations are stored as `f32`, and every sum has a fixed order.

mod commands;
mod device;
mod error;
mod gemm;
mod job;
mod kernel;
mod layout;
mod pass;
mod plan;
mod session;
mod trainer;

pub use device::Gpu;
pub use error::GpuError;
use wattsplit_engine::{Backend, GradientComputer, InferenceSession, Network, Precision};

/// Any precision other than `f32` selects IEEE half precision on the matrix units, if the GPU has
/// any.
impl Backend for Gpu {
    fn create_gradient_computer(
        &self,
        network: &Network,
        precision: Precision,
    ) -> Box<dyn GradientComputer> {
        Box::new(trainer::GpuTrainer::new(self, network, precision))
    }

    fn create_session(
        &self,
        network: &Network,
        parameters: &[f32],
        precision: Precision,
    ) -> Box<dyn InferenceSession> {
        Box::new(session::GpuSession::new(
            self, network, parameters, precision,
        ))
    }
}
