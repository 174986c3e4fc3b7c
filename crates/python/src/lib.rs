//! `wattsplit._native`: conversions between Python and the library. The public API is in `python/`.

mod error;
mod flags;
mod image;
mod job;
mod model;
mod source;
mod split;
mod stream;
mod table;
mod tools;
mod train;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        flags::{flags, run_cli},
        image::{draw, fit_image},
        job::Job,
        model::Model,
        split::{columns, split},
        stream::Stream,
        table::Table,
        tools::{check_output, find_meter_column, inspect, read, report, score, simulate, write},
        train::{check_training, train},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
