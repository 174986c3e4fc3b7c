//! Size limits on input, all far above the sizes of real data.

use wattsplit_signal::{Error, Result};

/// The maximum length of one line of text.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// The maximum number of columns of a wide table, or of series of a long table.
pub const MAX_COLUMNS: usize = 4_096;
/// The maximum number of meters in one fleet table.
pub const MAX_METERS: usize = 1_000_000;
/// The maximum number of files in the directories and archives of one command.
pub const MAX_FILES: usize = 1_000_000;
/// The maximum decompressed size of one archive.
pub const MAX_ARCHIVE_BYTES: u64 = 64 << 30;
/// The maximum decompressed size of a workbook or a MATLAB file, parts of which are held in memory.
pub const MAX_IN_MEMORY_BYTES: u64 = 4 << 30;

/// The maximum size of one chunk of an HDF5 table.
pub const MAX_HDF5_CHUNK_BYTES: usize = 64 << 20;

/// The maximum size of 1 MB of JSON Lines or of an InfluxDB export after conversion to CSV.
pub const MAX_CONVERTED_BLOCK_BYTES: usize = 64 << 20;

/// Meter data has a compression ratio of 5 to 50.
const MAX_COMPRESSION_RATIO: u64 = 300;
const MIN_DECOMPRESSION_LIMIT: u64 = 128 << 20;

/// Returns the decompression limit for a file of `compressed` bytes.
pub fn get_max_decompressed_bytes(compressed: u64) -> u64 {
    compressed
        .saturating_mul(MAX_COMPRESSION_RATIO)
        .max(MIN_DECOMPRESSION_LIMIT)
}

/// The number of cells, timestamps included, that held values may fill in any table, and the
/// increment per reading.
const HELD_CELLS: usize = 50_000_000;
const HELD_CELLS_PER_READING: usize = 1_000;

/// Returns the number of cells that held values may fill in a table made of `reading_count`
/// readings.
pub fn get_max_held_cells(reading_count: usize) -> usize {
    HELD_CELLS.saturating_add(reading_count.saturating_mul(HELD_CELLS_PER_READING))
}

pub fn size_limit_error(limit: u64) -> Error {
    Error::input(
        format!(
            "it unpacks to more than {} MB, the limit for a file of its size and kind",
            limit >> 20
        ),
        "if it really is meter data, decompress it or save it as CSV first",
    )
}

pub fn line_length_error() -> Error {
    Error::input(
        format!(
            "the line is longer than the limit of {} MB",
            MAX_LINE_BYTES >> 20
        ),
        "give a table with one row a line",
    )
}

pub fn sparse_keys_error() -> Error {
    Error::input(
        "its lines have few of very many keys, and would make a table over 64 times their size",
        "write a long table, with the keys `name` and `value` in each line",
    )
}

pub fn check_columns(count: usize) -> Result<()> {
    if count <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Error::input(
        format!("it has more than the limit of {MAX_COLUMNS} columns or series"),
        "give one row for each time, and for many meters a meter_id column",
    ))
}
