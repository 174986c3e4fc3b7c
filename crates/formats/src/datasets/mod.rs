//! Readers of research data sets that are not a single table.

mod blosc;
pub mod channels;
pub mod mat;
pub mod matlab;
pub mod nilmtk;
mod pickle;
