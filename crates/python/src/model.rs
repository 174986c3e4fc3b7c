//! A trained model and its file.

use std::borrow::Cow;
use std::path::PathBuf;

use pyo3::prelude::*;
use wattsplit::files::write_atomically;
use wattsplit::onnx::{Form, export};

use crate::error::{Raising, json};

#[pyclass(frozen, module = "wattsplit._native")]
pub struct Model(pub wattsplit::models::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Raising<Self> {
        Ok(Self(py.detach(|| wattsplit::models::Model::load(path))?))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> Raising<Self> {
        Ok(Self(
            py.detach(|| wattsplit::models::Model::from_bytes(bytes))?,
        ))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Raising<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    fn export(&self, py: Python<'_>, path: PathBuf, step: bool) -> Raising<()> {
        let form = if step { Form::Step } else { Form::Batch };
        Ok(py.detach(|| {
            export(&self.0, form)
                .and_then(|bytes| write_atomically(&path, |file| file.write_all(&bytes)))
        })?)
    }

    fn serialise(&self) -> Cow<'_, [u8]> {
        self.0.to_bytes().into()
    }

    fn card(&self) -> Raising<String> {
        Ok(json(self.0.card())?)
    }

    #[getter]
    fn period(&self) -> i64 {
        self.0.card().period.micros()
    }

    #[getter]
    fn uses_clock(&self) -> bool {
        self.0
            .network()
            .is_some_and(|(neural, _)| neural.encoder.uses_clock())
    }
}
