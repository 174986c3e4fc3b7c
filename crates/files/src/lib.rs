//! Atomic output files, the protection of inputs, and cleanup on a signal.
//!
//! A command calls [`check_outputs`] before its work, and writes every file through [`Output`] or
//! [`write_atomically`]. Only a program that owns its process calls [`install_signal_handlers`].

mod check;
mod destination;
mod output;
mod termination;

pub use check::{check_outputs, is_same_file};
pub use output::{Output, write_atomically};
pub use termination::{
    CleanupGuard, defer_next_signal, install_signal_handlers, is_stop_requested,
};
