//! Line-oriented files whose last line may be incomplete.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::Serialize;

pub struct AppendedFile {
    pub file: File,
    pub byte_count: u64,
}

pub fn to_json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored maps have only string keys") + "\n"
}

/// Returns the content of `path` up to the last newline. A missing file counts as empty.
pub fn read_complete_lines(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        result => result?,
    };
    let last_newline_offset = bytes.iter().rposition(|byte| *byte == b'\n');
    bytes.truncate(last_newline_offset.map_or(0, |offset| offset + 1));
    Ok(bytes)
}

/// Skips empty lines.
pub fn split_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty())
}

/// Appends all of `lines` or nothing, preceded by `header` if the file is empty. An incomplete last
/// line is truncated first.
pub fn append_lines(path: &Path, header: &str, lines: &str) -> io::Result<AppendedFile> {
    let open_file = || {
        File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
    };
    let mut file = open_file().or_else(|_| {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        open_file()
    })?;
    let mut byte_count = file.seek(SeekFrom::End(0))?;
    if byte_count > 0 {
        let mut last_byte = [0];
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last_byte)?;
        if last_byte != *b"\n" {
            byte_count = file.seek(SeekFrom::Start(read_complete_lines(path)?.len() as u64))?;
            file.set_len(byte_count)?;
        }
    }
    let text = [if byte_count == 0 { header } else { "" }, lines].concat();
    if let Err(cause) = file.write_all(text.as_bytes()) {
        // If the rollback fails too, the next call truncates the incomplete line.
        let _ = if byte_count == 0 {
            fs::remove_file(path)
        } else {
            file.set_len(byte_count)
        };
        return Err(cause);
    }
    Ok(AppendedFile {
        file,
        byte_count: byte_count + text.len() as u64,
    })
}
