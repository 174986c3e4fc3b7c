//! The resolution of an output path.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf, is_separator};

use wattsplit_signal::{Error, Result};

/// Linux's limit on the length of a chain of symbolic links.
const MAX_LINK_COUNT: usize = 40;

/// The target of an output path.
#[derive(PartialEq, Eq)]
pub(crate) enum Destination {
    Stdout,
    /// A device, a pipe or an inherited descriptor, which is appended to and never replaced.
    Device,
    /// The canonical path of a regular file, which need not exist.
    File(PathBuf),
}

impl Destination {
    /// Resolves `path`, and rejects a directory or a write-protected file.
    pub fn from_path(path: &Path) -> Result<Self> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Self::Stdout);
        }
        if path == Path::new("/dev/stderr") || path.starts_with("/dev/fd") {
            return Ok(Self::Device);
        }
        let resolved_path = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(metadata) if !metadata.is_file() => return Ok(Self::Device),
            // A rename needs only the directory's permission, so the file's permission is checked here.
            Ok(metadata) if metadata.permissions().readonly() || is_write_denied(path) => {
                let hint = "choose another output path, or make the file writable";
                return Err(
                    Error::input("the output file is write-protected", hint).at(path.display())
                );
            }
            Ok(_) => fs::canonicalize(path),
            Err(cause) if cause.kind() == ErrorKind::NotFound => resolve_new_file(path),
            Err(cause) => Err(cause),
        };
        resolved_path
            .map(Self::File)
            .map_err(|cause| Error::writing(path.display(), cause))
    }
}

fn is_write_denied(path: &Path) -> bool {
    File::options()
        .append(true)
        .open(path)
        .is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied)
}

/// Returns the canonical path of the file that opening `path` would create, through dangling links.
fn resolve_new_file(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINK_COUNT {
        let Ok(link_target) = fs::read_link(&path) else {
            break;
        };
        path = path.with_file_name(link_target);
    }
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if !path.to_string_lossy().ends_with(is_separator) => {
            Ok(fs::canonicalize(directory)?.join(name))
        }
        _ => Err(ErrorKind::NotFound.into()),
    }
}
