//! The forward and backward kernels of the vector layers, each over a range of rows.

pub mod affine;
pub mod dense;
pub mod matrix;
pub mod pointwise;
pub mod recurrence;
