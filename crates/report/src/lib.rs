//! A self-contained HTML report of a home's energy use. The page needs no network access.
//!
//! ```
//! use wattsplit_report::{ReportOptions, render};
//! use wattsplit_signal::{Column, Period, Table};
//!
//! let estimate = Table::new(Period::HOUR, vec![0], vec![Column::new("oven", vec![2_000.0])])?;
//! let options = ReportOptions { tariff: Some("0.30".parse()?), ..ReportOptions::default() };
//! assert!(render(&estimate, None, &options)?.contains("0.60"));
//! # Ok::<(), wattsplit_signal::Error>(())
//! ```

mod charts;
mod encoding;
mod format;
mod loads;
mod options;
mod page;
mod runs;
mod summary;
mod tariff;
mod usage;

pub use options::ReportOptions;
pub use page::{STYLESHEET, render};
pub use tariff::Tariff;
