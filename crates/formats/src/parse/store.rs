//! An external merge sort of batches, stored in memory up to a budget and in a temporary file
//! beyond that.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use wattsplit_signal::{Error, Result, Time};

use super::batch::{Batch, DuplicateCounts};

/// The target size of a batch.
pub const CHUNK_CELLS: usize = 1 << 18;

pub struct Store {
    /// The remaining memory budget, in bytes.
    budget: usize,
    file: Option<Arc<Mutex<File>>>,
    scratch: Vec<u8>,
}

/// A sorted, non-empty batch.
#[derive(Clone)]
pub struct StoredBatch {
    pub first: Time,
    pub last: Time,
    pub row_count: usize,
    /// The step between consecutive rows, if at least 90 % of the steps are equal.
    pub step: Option<Time>,
    /// The greatest common divisor of all timestamps.
    pub time_gcd: Time,
    storage: Storage,
    /// The only buffer to load, if there is one.
    selected_buffer: Option<usize>,
}

#[derive(Clone)]
enum Storage {
    Memory(Arc<Batch>),
    Disk {
        file: Arc<Mutex<File>>,
        offset: u64,
        buffer_count: usize,
    },
}

/// Returns the error for a temporary file that could not be written or read.
pub fn temporary_file_error(cause: io::Error) -> Error {
    Error::failure(format!(
        "cannot use a temporary file in {}: {cause}",
        std::env::temp_dir().display()
    ))
    .with_remedy("free some space, or set TMPDIR to a directory with enough space")
}

pub fn compute_gcd(a: Time, b: Time) -> Time {
    if b == 0 {
        a.abs()
    } else {
        compute_gcd(b, a % b)
    }
}

impl Store {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            file: None,
            scratch: Vec::new(),
        }
    }

    /// Stores the sorted `batch` and appends the handles to `batches`.
    pub fn add_batch(&mut self, batch: Batch, batches: &mut Vec<StoredBatch>) -> Result<()> {
        let times = &batch.times;
        let row_count = batch.len();
        if row_count == 0 {
            return Ok(());
        }
        // A few very early rows would make the merge load the whole batch too soon, so these are
        // stored separately.
        let early = times[row_count / 8];
        let late = times[row_count - 1 - row_count / 8];
        let outlier_count = times.partition_point(|time| *time < early - 2 * (late - early));
        if outlier_count > 0 {
            batches.push(self.store_batch(batch.slice(0..outlier_count))?);
            batches.push(self.store_batch(batch.slice(outlier_count..row_count))?);
        } else {
            batches.push(self.store_batch(batch)?);
        }
        Ok(())
    }

    fn store_batch(&mut self, batch: Batch) -> Result<StoredBatch> {
        let times = &batch.times;
        let row_count = batch.len();
        let middle = times[row_count / 2] - times[(row_count / 2).saturating_sub(1)];
        let mut regular = 0;
        let mut time_gcd = compute_gcd(times[0], middle);
        for step in times.windows(2).map(|pair| pair[1] - pair[0]) {
            if step == middle {
                regular += 1
            } else {
                time_gcd = compute_gcd(step, time_gcd)
            }
        }
        let step = (middle > 0 && regular * 10 >= (row_count - 1) * 9).then_some(middle);
        let first = times[0];
        let last = times[row_count - 1];
        let storage = match self.budget.checked_sub(batch.byte_size()) {
            Some(remaining) => {
                self.budget = remaining;
                Storage::Memory(Arc::new(batch))
            }
            None => self.spill_to_disk(&batch).map_err(temporary_file_error)?,
        };
        Ok(StoredBatch {
            first,
            last,
            row_count,
            step,
            time_gcd,
            storage,
            selected_buffer: None,
        })
    }

    fn spill_to_disk(&mut self, batch: &Batch) -> io::Result<Storage> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self
                .file
                .insert(Arc::new(Mutex::new(tempfile::tempfile()?)))
                .clone(),
        };
        self.scratch.clear();
        self.scratch
            .extend(batch.times.iter().flat_map(|time| time.to_le_bytes()));
        for buffer in &batch.buffers {
            self.scratch
                .extend(buffer.iter().flat_map(|value| value.to_le_bytes()));
        }
        let mut locked_file = file
            .lock()
            .expect("no thread panics while holding the file lock");
        let offset = locked_file.seek(SeekFrom::End(0))?;
        locked_file.write_all(&self.scratch)?;
        drop(locked_file);
        Ok(Storage::Disk {
            file,
            offset,
            buffer_count: batch.buffers.len(),
        })
    }
}

impl StoredBatch {
    /// Returns a view of sample buffer `buffer_index` in the two-buffer layout of the other kinds.
    pub fn select_buffer(self, buffer_index: usize) -> Self {
        Self {
            selected_buffer: Some(buffer_index),
            ..self
        }
    }

    fn load_buffer(&self, buffer_index: usize) -> io::Result<Batch> {
        let (times, values) = match &self.storage {
            Storage::Memory(batch) => (batch.times.clone(), batch.buffers[buffer_index].clone()),
            Storage::Disk { file, offset, .. } => {
                let mut times = vec![[0; 8]; self.row_count];
                let mut values = vec![[0; 4]; self.row_count];
                let mut locked_file = file
                    .lock()
                    .expect("no thread panics while holding the file lock");
                locked_file.seek(SeekFrom::Start(*offset))?;
                locked_file.read_exact(times.as_flattened_mut())?;
                locked_file.seek_relative((4 * self.row_count * buffer_index) as i64)?;
                locked_file.read_exact(values.as_flattened_mut())?;
                (
                    times.into_iter().map(Time::from_le_bytes).collect(),
                    values.into_iter().map(f32::from_le_bytes).collect(),
                )
            }
        };
        Ok(Batch {
            times,
            buffers: vec![values, vec![0.0; self.row_count]],
        })
    }

    fn load(self) -> io::Result<Batch> {
        if let Some(buffer_index) = self.selected_buffer {
            return self.load_buffer(buffer_index);
        }
        let (file, offset, buffer_count) = match self.storage {
            Storage::Memory(batch) => return Ok(Arc::unwrap_or_clone(batch)),
            Storage::Disk {
                file,
                offset,
                buffer_count,
            } => (file, offset, buffer_count),
        };
        let mut bytes = vec![0; self.row_count * (8 + 4 * buffer_count)];
        let mut locked_file = file
            .lock()
            .expect("no thread panics while holding the file lock");
        locked_file.seek(SeekFrom::Start(offset))?;
        locked_file.read_exact(&mut bytes)?;
        let (times, values) = bytes.split_at(8 * self.row_count);
        let buffer = |bytes: &[u8]| {
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|value| f32::from_le_bytes(*value))
                .collect()
        };
        Ok(Batch {
            times: times
                .as_chunks()
                .0
                .iter()
                .map(|time| Time::from_le_bytes(*time))
                .collect(),
            buffers: values
                .chunks_exact(4 * self.row_count)
                .map(buffer)
                .collect(),
        })
    }
}

/// Merges stored batches in time order and removes duplicates. Only batches that overlap in time
/// are loaded at once.
pub struct SortedBatches {
    /// Each batch with its index in file order. The earliest is last.
    pending: Vec<(usize, StoredBatch)>,
    /// Each batch with its index in file order and its first unconsumed row.
    loaded: Vec<(usize, Batch, usize)>,
    pub duplicates: DuplicateCounts,
}

impl SortedBatches {
    pub fn new(batches: Vec<StoredBatch>) -> Self {
        let mut pending: Vec<_> = batches.into_iter().enumerate().collect();
        pending.sort_by_key(|(_, stored_batch)| std::cmp::Reverse(stored_batch.first));
        Self {
            pending,
            loaded: Vec::new(),
            duplicates: DuplicateCounts::default(),
        }
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        let loaded_count = self.loaded.len().max(1);
        let get_limit = |batch: &Batch, from: usize| {
            let row_count = if loaded_count == 1 {
                batch.len()
            } else {
                16 + CHUNK_CELLS / (batch.buffers.len() + 2) / loaded_count
            };
            batch.times[(from + row_count).min(batch.len() - 1)]
        };
        let mut limit = self
            .loaded
            .iter()
            .map(|(_, batch, from)| get_limit(batch, *from))
            .min()
            .unwrap_or(Time::MAX);
        while let Some((index, stored_batch)) = self
            .pending
            .pop_if(|(_, stored_batch)| stored_batch.first <= limit)
        {
            let batch = stored_batch.load().map_err(temporary_file_error)?;
            limit = limit.min(get_limit(&batch, 0));
            self.loaded.push((index, batch, 0));
        }
        self.loaded.sort_by_key(|(index, ..)| *index);
        let mut taken: Option<Batch> = None;
        for (_, batch, from) in &mut self.loaded {
            let end = batch.times.partition_point(|time| *time <= limit);
            match &mut taken {
                _ if end == *from => {}
                Some(taken) => taken.extend(batch, *from..end),
                None if *from == 0 && end == batch.len() => taken = Some(std::mem::take(batch)),
                None => taken = Some(batch.slice(*from..end)),
            }
            *from = end;
        }
        self.loaded.retain(|(_, batch, from)| *from < batch.len());
        if let Some(taken) = &mut taken {
            taken.sort();
            taken.drop_duplicates(&mut self.duplicates);
        }
        Ok(taken)
    }
}
