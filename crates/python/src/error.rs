//! The library's errors as Python's exceptions.

use pyo3::{PyErr, import_exception};
use serde::Serialize;
use wattsplit::signal::ErrorKind;

import_exception!(wattsplit.errors, Error);
import_exception!(wattsplit.errors, InputError);

/// An error of either side, so that `?` works on both.
pub struct Raised(PyErr);

pub type Raising<T> = Result<T, Raised>;

impl From<wattsplit::Error> for Raised {
    fn from(error: wattsplit::Error) -> Self {
        Self(match error.kind() {
            ErrorKind::Input => InputError::new_err(error.to_string()),
            _ => Error::new_err(error.to_string()),
        })
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> Self {
        error
    }
}

/// Structured results cross to Python as the JSON that the command line prints.
pub fn json(value: &impl Serialize) -> wattsplit::Result<String> {
    serde_json::to_string(value).map_err(wattsplit::Error::failure)
}
