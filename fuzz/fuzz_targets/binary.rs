//! Fuzzes Parquet, NILMTK's HDF5, MATLAB, workbooks, zip and gzip, and the Blosc and pickle
//! decoders directly.
#![no_main]

#[path = "../../crates/formats/src/datasets/blosc.rs"]
#[allow(dead_code)]
mod blosc;
mod common;
#[path = "../../crates/formats/src/datasets/pickle.rs"]
#[allow(dead_code)]
mod pickle;

use wattsplit_formats::{Mapping, ReadOptions};
use wattsplit_signal::parse_zone;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    blosc::decompress(bytes, 1 << 20);
    pickle::Pickle::parse(bytes).map(|pickle| pickle.root().get("appliances").is_some());
    if [&b"PAR1"[..], b"PK", b"\x89HDF", b"MATLAB", b"\x1f\x8b"]
        .iter()
        .any(|magic| bytes.starts_with(magic))
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let mapping = Mapping {
            house: Some(1),
            ..Mapping::default()
        };
        let options = ReadOptions {
            mapping,
            timezone: parse_zone("UTC").ok(),
            ..ReadOptions::default()
        };
        common::read(&[file.path().to_owned()], &options);
    }
});
