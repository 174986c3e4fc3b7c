//! A file from which several columns are read concurrently.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// Gives each reader an independent position. The `parquet` crate's readers of a `File` share one.
#[derive(Clone)]
pub struct SharedFile {
    file: Arc<Mutex<File>>,
    size: u64,
    position: u64,
}

impl SharedFile {
    pub fn new(file: File, size: u64) -> Self {
        Self {
            file: Arc::new(Mutex::new(file)),
            size,
            position: 0,
        }
    }

    fn with_position(&self, position: u64) -> Self {
        Self {
            position,
            ..self.clone()
        }
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self
            .file
            .lock()
            .expect("no thread panics while holding the file lock");
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer)
            .inspect(|count| self.position += *count as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::new(self.with_position(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF("a part lies past its end".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.with_position(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_reader_has_an_independent_position() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"abcdef").unwrap();
        let file = SharedFile::new(file, 6);
        let reader = file.get_read(3).unwrap();
        assert_eq!(file.get_bytes(0, 2).unwrap(), "ab");
        assert_eq!(io::read_to_string(reader).unwrap(), "def");
        assert!(file.get_bytes(1, usize::MAX).is_err());
    }
}
