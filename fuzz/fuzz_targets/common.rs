use std::path::PathBuf;

use wattsplit_formats::{ReadOptions, inspect, is_fleet, read_chunks, read_fleet_chunks};
use wattsplit_signal::{Error, ErrorKind, Table};

/// Reads `paths` as the commands do, and asserts that every error is an input error.
pub fn read(paths: &[PathBuf], options: &ReadOptions) {
    let mut rows = 0;
    // A held value can legitimately fill millions of rows.
    let mut check = |chunk: Table| {
        assert!(
            chunk
                .columns()
                .iter()
                .flat_map(|column| &column.values)
                .all(|value| !value.is_infinite())
        );
        rows += chunk.len();
        if rows > 5_000 {
            Err(Error::input("enough", ""))
        } else {
            Ok(())
        }
    };
    let outcome = match is_fleet(paths, options) {
        true => read_fleet_chunks(paths, options, &mut |_, chunk| {
            chunk.map_or(Ok(()), &mut check)
        })
        .map(drop),
        false => read_chunks(paths, options, &mut check)
            .map(|_| drop(inspect(paths, options).unwrap().to_string())),
    };
    if let Err(error) = outcome {
        assert_eq!(error.kind(), ErrorKind::Input, "{error}");
    }
}
