//! The `runs` directory, which several processes or machines can use concurrently.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wattsplit_formats::write_atomically;
use wattsplit_signal::{Error, Result};

pub struct RunStore {
    directory: PathBuf,
}

/// An exclusive lock on one key. Released on drop, or by the operating system if the process dies.
pub struct KeyLock {
    _file: File,
}

impl RunStore {
    pub fn new(output_directory: &Path) -> Self {
        Self {
            directory: output_directory.join("runs"),
        }
    }

    pub fn get_path(&self, key: &str, extension: &str) -> PathBuf {
        self.directory.join(format!("{key}.{extension}"))
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get_path(key, "json").exists()
    }

    /// Returns `None` if nothing is stored under `key`.
    pub fn load_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let path = self.get_path(key, "json");
        match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map(Some).map_err(|cause| {
                Error::reading(path.display(), cause)
                    .with_remedy("delete the file, and repeat the command to regenerate it")
            }),
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(cause) => Err(Error::reading(path.display(), cause)),
        }
    }

    pub fn save_json(&self, key: &str, value: &impl Serialize) -> Result<()> {
        write_atomically(self.get_path(key, "json"), |file| {
            Ok(serde_json::to_writer(file, value)?)
        })
    }

    /// Blocks until the lock on `key` is available.
    pub fn acquire_lock(&self, key: &str) -> Result<KeyLock> {
        let file = self.open_lock_file(key)?;
        file.lock()
            .map_err(|cause| self.convert_write_error(cause))?;
        Ok(KeyLock { _file: file })
    }

    /// Returns `None` if another process holds the lock on `key`.
    pub fn try_acquire_lock(&self, key: &str) -> Result<Option<KeyLock>> {
        let file = self.open_lock_file(key)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(KeyLock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(self.convert_write_error(cause)),
        }
    }

    fn open_lock_file(&self, key: &str) -> Result<File> {
        let lock_directory = self.directory.join("locks");
        fs::create_dir_all(&lock_directory)
            .and_then(|()| {
                File::options()
                    .create(true)
                    .append(true)
                    .open(lock_directory.join(key))
            })
            .map_err(|cause| self.convert_write_error(cause))
    }

    fn convert_write_error(&self, cause: io::Error) -> Error {
        Error::writing(self.directory.display(), cause)
    }
}
