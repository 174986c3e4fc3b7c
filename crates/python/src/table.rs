//! Tables, and their columns as NumPy arrays without a copy.

use std::sync::Arc;

use numpy::ndarray::ArrayView1;
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wattsplit::signal::{Column, Time};

use crate::error::Raising;

/// The times, and a dict of the columns.
type Parts<'py> = (Bound<'py, PyArray1<Time>>, Bound<'py, PyDict>);

#[pyclass(frozen, module = "wattsplit._native")]
pub struct Table(pub Arc<wattsplit::Table>);

impl From<wattsplit::Table> for Table {
    fn from(table: wattsplit::Table) -> Self {
        Self(Arc::new(table))
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(
        times: PyReadonlyArray1<Time>,
        columns: Vec<(String, PyReadonlyArray1<f32>)>,
        period: Option<&str>,
    ) -> Raising<Self> {
        let columns = columns
            .into_iter()
            .map(|(name, values)| Column::new(name, values.as_array().to_vec()));
        let period = period.map(str::parse).transpose()?;
        Ok(
            wattsplit::Table::from_readings(period, times.as_array().to_vec(), columns.collect())?
                .into(),
        )
    }

    #[getter]
    fn period(&self) -> Time {
        self.0.period().micros()
    }

    fn views<'py>(this: &Bound<'py, Self>) -> PyResult<Parts<'py>> {
        let (table, columns) = (&this.get().0, PyDict::new(this.py()));
        for Column { name, values } in table.columns() {
            columns.set_item(name.to_string(), view(this, values))?;
        }
        Ok((view(this, table.times()), columns))
    }
}

#[allow(unsafe_code)]
fn view<'py, T: Element>(owner: &Bound<'py, Table>, values: &[T]) -> Bound<'py, PyArray1<T>> {
    // SAFETY: `values` lie in `owner`, which never changes and which the array keeps alive.
    let array =
        unsafe { PyArray1::borrow_from_array(&ArrayView1::from(values), owner.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    array
}

/// A table that hands its memory over to writable arrays, as a data frame wants.
pub struct Arrays(pub wattsplit::Table);

impl<'py> IntoPyObject<'py> for Arrays {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let ((_, times, all), columns) = (self.0.into_parts(), PyDict::new(py));
        for Column { name, values } in all {
            columns.set_item(name.to_string(), values.into_pyarray(py))?;
        }
        Ok((times.into_pyarray(py), columns)
            .into_pyobject(py)?
            .into_any())
    }
}
