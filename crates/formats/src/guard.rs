//! Converts the panics of the Parquet, HDF5 and workbook libraries on corrupt files into input
//! errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use wattsplit_signal::{Error, Result};

thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });

pub fn corrupt_file_error(cause: impl std::fmt::Display) -> Error {
    Error::input(
        format!("it is damaged or cut off ({cause})"),
        "download, export or save it again",
    )
}

/// Runs `call`, and converts an error or a panic into an input error. The panic message is
/// suppressed.
pub fn call_library<T, E: std::fmt::Display>(
    call: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    IS_GUARDED.set(was_guarded);
    result
        .map_err(|_| corrupt_file_error("the decoder rejected inconsistent data"))?
        .map_err(corrupt_file_error)
}
