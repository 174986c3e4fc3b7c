//! CSV in every dialect, JSON Lines, InfluxDB, REDD, the row reader and the mapping. Form groups
//! divide an input into a mapping and up to two files.
#![no_main]

mod common;

use wattsplit_formats::{ReadOptions, RowReader, draft_mapping};
use wattsplit_signal::parse_zone;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(3, |byte| *byte == 0x0c);
    let mapping = toml::from_slice(parts.next().unwrap_or_default()).unwrap_or_default();
    let options = ReadOptions {
        mapping,
        timezone: parse_zone("Europe/Berlin").ok(),
        ..ReadOptions::default()
    };
    let directory = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    let names = if options.mapping.house.is_some() {
        ["labels.dat", "channel_1.dat"]
    } else {
        ["house.csv", "plug.csv"]
    };
    for (name, text) in names.into_iter().zip(parts) {
        paths.push(directory.path().join(name));
        std::fs::write(directory.path().join(name), text).unwrap();
        if let Ok(mut rows) = RowReader::with_options(text, &[], &["mains.p".into()], &options) {
            while !matches!(rows.next_row(), Ok(None)) {}
        }
    }
    common::read(&paths, &options);
    if let Ok(text) = draft_mapping(&paths, &options) {
        toml::from_str::<wattsplit_formats::Mapping>(&text).unwrap();
    }
});
