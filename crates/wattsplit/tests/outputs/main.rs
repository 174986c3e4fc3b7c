//! Output files: no command loses an input, an earlier output or a meter, or leaves a temporary file.
#![cfg(unix)]

mod atomic;
mod exit_codes;
mod fixture;
mod protection;
mod signals;
