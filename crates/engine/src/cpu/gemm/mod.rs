//! Matrix multiplication (GEMM). The forward and backward passes of all weighted layers call
//! [`run_gemm`].
//!
//! The left-hand side (LHS) is read in place through a [`MatrixView`], so a convolution needs no
//! im2col copy. The right-hand side (RHS) is packed into panels; see [`PackedRhs`]. Each output is
//! summed in a fixed order.
//!
//! A *word* is the 32 bits of one `f32`. Depending on the [`OperandFormat`], a word holds one, two
//! or four operands.

mod bf16;
mod format;
mod int8;
mod lhs;
#[allow(unsafe_code)]
mod mac;
mod matrix;
mod packed_row;
mod prefetch;
mod rhs;
mod rows;
mod scratch;
mod sparse_row;
#[allow(unsafe_code)]
mod strided;
#[cfg(test)]
mod tests;
#[allow(unsafe_code)]
mod tile;
mod zeros;

pub use bf16::{pack_bf16_pair, round_to_bf16};
pub use format::OperandFormat;
pub use lhs::{Lhs, LhsBuffer, TapWindow};
pub use mac::{FloatMac, KernelDispatch, MultiplyAccumulate, dispatch_kernel};
pub use matrix::{Axis, GemmOutput, IndexRun, InitialValue, MatrixView};
pub use packed_row::pack_lhs_row;
pub use rhs::PackedRhs;
pub use scratch::GemmScratch;
pub use sparse_row::{UnpackedRhs, multiply_sparse_row};
pub use strided::StridedVectors;
pub use tile::{multiply_packed_row, run_gemm};
