//! Content hashes. Stored runs are looked up by these, so a change here invalidates every results
//! directory.

use std::hash::Hasher;

use twox_hash::XxHash64;
use wattsplit_signal::Table;

/// Returns the XXH64 hash of `bytes` as 16 hexadecimal digits.
pub fn hash_bytes(bytes: &[u8]) -> String {
    format!("{:016x}", XxHash64::oneshot(0, bytes))
}

/// Hashes the timestamps, column names and values of `table`. All NaN bit patterns hash equally.
pub fn hash_table(table: &Table) -> String {
    let mut hasher = XxHash64::with_seed(0);
    let time_bytes: Vec<u8> = table
        .times()
        .iter()
        .flat_map(|time| time.to_le_bytes())
        .collect();
    hasher.write(&time_bytes);
    for column in table.columns() {
        let value_bytes: Vec<u8> = column
            .values
            .iter()
            .map(|value| if value.is_nan() { f32::NAN } else { *value })
            .flat_map(f32::to_le_bytes)
            .collect();
        hasher.write(column.name.to_string().as_bytes());
        hasher.write(&value_bytes);
    }
    format!("{:016x}", hasher.finish())
}
