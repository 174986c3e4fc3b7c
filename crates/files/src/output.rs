//! The atomic writer: an output file is complete or unchanged, also after a power failure.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use atomic_write_file::AtomicWriteFile;
use wattsplit_signal::{Error, Result};

use crate::destination::Destination;
use crate::termination::{StagedFile, handle_pending_signal, lock_process_state};

/// An output in progress. Dropping it without [`Output::commit`] leaves an existing file unchanged.
pub struct Output(Sink);

enum Sink {
    Stdout,
    Device(File),
    Staged(Arc<StagedFile>),
}

impl Output {
    /// Opens `path` for writing. `-` is standard output, and a symbolic link is followed.
    pub fn create(path: &Path) -> Result<Self> {
        let sink = match Destination::from_path(path)? {
            Destination::Stdout => Ok(Sink::Stdout),
            Destination::Device => File::options().append(true).open(path).map(Sink::Device),
            Destination::File(resolved_path) => {
                create_staged_file(&resolved_path).map(Sink::Staged)
            }
        };
        sink.map(Self)
            .map_err(|cause| Error::writing(path.display(), cause))
    }

    /// Syncs the file, renames it to its destination and syncs the directory.
    pub fn commit(mut self) -> io::Result<()> {
        self.flush()?;
        let Sink::Staged(staged_file) = self.0 else {
            return Ok(());
        };
        // Ctrl-C also ends the writer of an input pipe. The result of that truncated input must not be kept.
        handle_pending_signal();
        let mut file = staged_file.lock().unwrap_or_else(PoisonError::into_inner);
        file.take().ok_or_else(create_discarded_error)?.commit()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Sink::Stdout => io::stdout().write(bytes),
            Sink::Device(file) => file.write(bytes),
            Sink::Staged(staged_file) => {
                let mut file = staged_file.lock().unwrap_or_else(PoisonError::into_inner);
                file.as_mut()
                    .ok_or_else(create_discarded_error)?
                    .write(bytes)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if matches!(self.0, Sink::Stdout) {
            io::stdout().flush()
        } else {
            Ok(())
        }
    }
}

fn create_staged_file(path: &Path) -> io::Result<Arc<StagedFile>> {
    // Locked first, so that the process cannot terminate between the creation and the registration.
    let process_state = lock_process_state();
    let staged_file = Arc::new(Mutex::new(Some(AtomicWriteFile::open(path)?)));
    if let Some(mut process_state) = process_state {
        process_state.register_staged_file(&staged_file);
    }
    Ok(staged_file)
}

fn create_discarded_error() -> io::Error {
    io::Error::other("the output was discarded on a signal")
}

/// Writes the bytes of `write_content` to `path` through an [`Output`].
pub fn write_atomically(
    path: impl AsRef<Path>,
    write_content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    let mut writer = BufWriter::with_capacity(1 << 16, Output::create(path)?);
    write_content(&mut writer)
        .and_then(|()| writer.into_inner()?.commit())
        .map_err(|cause| Error::writing(path.display(), cause))
}
