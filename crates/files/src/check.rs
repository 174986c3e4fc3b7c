//! The check of a command's outputs against its inputs and against each other.

use std::path::{Path, PathBuf};

use same_file::Handle;
use wattsplit_signal::{Error, Result};

use crate::Output;
use crate::destination::Destination;

struct ResolvedOutput<'a> {
    path: &'a Path,
    destination: Destination,
    /// The existing regular file that the output would replace or append to.
    handle: Option<Handle>,
}

impl<'a> ResolvedOutput<'a> {
    fn from_path(path: &'a Path) -> Result<Self> {
        let destination = Destination::from_path(path)?;
        let handle = match destination {
            Destination::Stdout => Handle::stdout().ok().filter(is_regular_file),
            _ => open_regular_file(path),
        };
        Ok(Self {
            path,
            destination,
            handle,
        })
    }

    fn is_staged(&self) -> bool {
        matches!(self.destination, Destination::File(_))
    }

    /// Two outputs may share a device such as `/dev/null`, and `2>&1` may join the standard streams.
    fn conflicts_with(&self, other: &Self) -> bool {
        let is_same_file = self.handle.is_some() && self.handle == other.handle;
        (self.destination == other.destination && self.destination != Destination::Device)
            || (is_same_file && (self.is_staged() || other.is_staged()))
    }

    /// An empty file has no data to lose. `> FILE` creates one, possibly in an input directory.
    fn has_content(&self) -> bool {
        let metadata = self
            .handle
            .as_ref()
            .and_then(|handle| handle.as_file().metadata().ok());
        metadata.is_some_and(|metadata| metadata.len() > 0)
    }
}

/// Fails, and changes no file, if one of `outputs` cannot be written, is write-protected, or is the
/// same file as another output or as one of `input_files`.
///
/// Files are compared by identity, so links and other spellings of a path are detected. `-` is standard
/// output or standard input, which may be redirected to a file. `input_files` is iterated only if an
/// output already exists.
pub fn check_outputs(
    outputs: &[impl AsRef<Path>],
    input_files: impl IntoIterator<Item = PathBuf>,
) -> Result<()> {
    let mut resolved_outputs: Vec<ResolvedOutput> = Vec::new();
    for path in outputs.iter().map(AsRef::as_ref) {
        let output = ResolvedOutput::from_path(path)?;
        if let Some(other) = resolved_outputs
            .iter()
            .find(|other| other.conflicts_with(&output))
        {
            let cause = format!(
                "the output is the same file as the output {}",
                other.path.display()
            );
            return Err(
                Error::input(cause, "choose a different path for each output").at(path.display()),
            );
        }
        // A device is not opened, because closing a pipe would end its reader.
        if output.is_staged() {
            drop(Output::create(path)?);
        }
        resolved_outputs.push(output);
    }
    resolved_outputs.retain(ResolvedOutput::has_content);
    if resolved_outputs.is_empty() {
        return Ok(());
    }
    for input in input_files {
        let is_stdin = input == Path::new("-");
        let handle = if is_stdin {
            Handle::stdin().ok()
        } else {
            open_regular_file(&input)
        };
        if let Some(output) = resolved_outputs
            .iter()
            .find(|output| output.handle == handle)
        {
            let name = if is_stdin {
                "on standard input".into()
            } else {
                input.to_string_lossy()
            };
            let cause = format!("the output would replace the input file {name}");
            let hint = "choose an output path that is not an input and not in an input directory";
            return Err(Error::input(cause, hint).at(output.path.display()));
        }
    }
    Ok(())
}

/// Returns whether both paths name one existing regular file.
pub fn is_same_file(first: &Path, second: &Path) -> bool {
    open_regular_file(first).is_some_and(|handle| Some(handle) == open_regular_file(second))
}

/// Opening a pipe would block, so the file type is checked first.
fn open_regular_file(path: &Path) -> Option<Handle> {
    path.is_file()
        .then(|| Handle::from_path(path).ok())
        .flatten()
}

fn is_regular_file(handle: &Handle) -> bool {
    handle
        .as_file()
        .metadata()
        .is_ok_and(|metadata| metadata.is_file())
}
