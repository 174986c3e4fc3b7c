//! End-to-end tests from experiment files to results, on small simulated data.

mod fixture;
mod layouts;
mod leakage;
mod protocols;
mod results;
mod resuming;
mod validation;
