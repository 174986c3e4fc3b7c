//! Standard output and standard error, without the panics of `println!` and `eprintln!`.

use std::fmt::Display;
use std::io::{self, Write};

use wattsplit_signal::{Error, Result};

/// Writes a result and a newline to standard output.
pub fn print(result: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{result}").map_err(|cause| Error::writing("standard output", cause))
}

/// Writes a diagnostic and a newline to standard error. A failure is ignored, so the command continues.
pub fn print_diagnostic(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
