//! Readers and writers of meter data.
//!
//! Reading has three stages. `describe` determines the name, kind and unit of each series in a
//! file. `parse` stores the rows in time order, on disk if necessary. `merge` resamples the series
//! to one period and sums them into the table's columns. A new format implements only the first
//! two.

mod columnar;
mod datasets;
mod describe;
mod estimates;
mod fleet;
mod guard;
mod header;
mod input;
mod inspect;
mod limits;
mod mapping;
mod merge;
mod options;
mod parse;
mod read;
mod rows;
mod text;
mod timezone;
mod write;

pub use columnar::frame::{Values, open_frame_fleet, read_frame};
pub use datasets::mat::read_mat_array;
pub use describe::column_name;
pub use fleet::{FleetMeter, FleetWarnings, is_fleet, open_fleet, read_fleet_chunks};
pub use header::find_header_timezone;
pub use inspect::{
    ColumnReport, FileReport, Gaps, Inspection, ResolutionReport, SeriesReport, Training,
    draft_mapping, inspect,
};
pub use mapping::{DateOrder, Decimal, Kind, Mapping, TimestampPosition};
pub use options::ReadOptions;
pub use parse::store::temporary_file_error;
pub use read::{ReadResult, read, read_chunks};
pub use rows::{ParsedRow, RowReader};
pub use write::{
    RowFormat, RowWriter, TableWriter, csv_cell, list_data_files, list_measurement_files, write,
    write_atomically,
};
