//! Command recording, and data transfers to and from the GPU.

use std::num::NonZeroU64;
use std::sync::mpsc;

use rayon::prelude::*;
use wattsplit_engine::PARALLEL_CHUNK_LEN;
use wgpu::util::StagingBelt;
use wgpu::{Buffer, BufferAsyncError, BufferUsages, CommandEncoder, SubmissionIndex};

use crate::Gpu;
use crate::error::GpuError;
use crate::job::QUAD_BYTES;

const BELT_BYTES: u64 = 1 << 20;

impl Gpu {
    /// Creates a zero-initialised storage buffer.
    pub(crate) fn create_buffer(&self, byte_count: usize) -> Buffer {
        self.create_buffer_with_usage(BufferUsages::STORAGE | BufferUsages::COPY_SRC, byte_count)
    }

    fn create_buffer_with_usage(&self, usage: BufferUsages, byte_count: usize) -> Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: byte_count.max(QUAD_BYTES) as u64,
            usage: usage | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })
    }
}

/// Data in a staging buffer, ready to copy to the GPU.
pub struct StagedData {
    buffer: Buffer,
    offset: u64,
    byte_count: u64,
}

/// A download that has been submitted but not read.
pub struct PendingDownload {
    byte_count: usize,
    submission: Option<SubmissionIndex>,
    is_mapped: mpsc::Receiver<Result<(), BufferAsyncError>>,
}

/// Records commands, which the GPU executes in order.
pub struct Commands {
    pub gpu: Gpu,
    pub encoder: CommandEncoder,
    belt: StagingBelt,
    download_buffer: Buffer,
}

impl Commands {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            gpu: gpu.clone(),
            encoder: gpu.device.create_command_encoder(&Default::default()),
            belt: StagingBelt::new(gpu.device.clone(), BELT_BYTES),
            download_buffer: gpu.create_buffer_with_usage(BufferUsages::MAP_READ, 0),
        }
    }

    /// Concatenates `slices` into a staging buffer, on the thread pool.
    pub fn stage_upload<'a>(
        &mut self,
        slices: impl IntoIterator<Item = &'a [f32]>,
    ) -> Result<StagedData, GpuError> {
        let mut byte_count = 0;
        let mut chunks = Vec::new();
        for chunk in slices
            .into_iter()
            .flat_map(|data| data.chunks(PARALLEL_CHUNK_LEN))
        {
            chunks.push(bytemuck::cast_slice::<_, u8>(chunk));
            byte_count += size_of_val(chunk) as u64;
        }
        let alignment = NonZeroU64::new(QUAD_BYTES as u64).expect("QUAD_BYTES is non-zero");
        let size =
            NonZeroU64::new(byte_count.next_multiple_of(alignment.get())).unwrap_or(alignment);
        let slice = self.belt.allocate(size, alignment);
        let mut view = self
            .gpu
            .check_errors(slice.get_mapped_range_mut().map_err(Into::into))?;
        let mut rest = view.slice(..);
        let destinations: Vec<_> = chunks
            .iter()
            .filter_map(|chunk| rest.split_off(..chunk.len()))
            .collect();
        (destinations, chunks)
            .into_par_iter()
            .for_each(|(mut destination, chunk)| destination.copy_from_slice(chunk));
        Ok(StagedData {
            buffer: slice.buffer().clone(),
            offset: slice.offset(),
            byte_count,
        })
    }

    pub fn record_upload(&mut self, staged: &StagedData, buffer: &Buffer) {
        self.encoder.copy_buffer_to_buffer(
            &staged.buffer,
            staged.offset,
            buffer,
            0,
            staged.byte_count,
        );
    }

    /// Submits all recorded commands.
    pub fn submit(&mut self) -> Option<SubmissionIndex> {
        let next = self.gpu.device.create_command_encoder(&Default::default());
        self.belt.finish();
        let submission = self
            .gpu
            .queue
            .submit([std::mem::replace(&mut self.encoder, next).finish()]);
        self.belt.recall();
        submission
    }

    /// Submits all recorded commands, followed by a download of the first `element_count` elements
    /// of `buffer`.
    pub fn start_download(&mut self, buffer: &Buffer, element_count: usize) -> PendingDownload {
        let byte_count = element_count * size_of::<f32>();
        if self.download_buffer.size() < byte_count as u64 {
            self.download_buffer = self.gpu.create_buffer_with_usage(
                BufferUsages::MAP_READ,
                byte_count.max(buffer.size() as usize),
            );
        }
        self.encoder
            .copy_buffer_to_buffer(buffer, 0, &self.download_buffer, 0, byte_count as u64);
        let (sender, is_mapped) = mpsc::channel();
        let on_mapped = move |result| _ = sender.send(result);
        self.encoder.map_buffer_on_submit(
            &self.download_buffer,
            wgpu::MapMode::Read,
            ..,
            on_mapped,
        );
        PendingDownload {
            byte_count,
            submission: self.submit(),
            is_mapped,
        }
    }

    /// Waits for `download`, and passes the data to `read`.
    pub fn finish_download<T>(
        &mut self,
        download: PendingDownload,
        read: impl FnOnce(&[f32]) -> T,
    ) -> Result<T, GpuError> {
        self.gpu.check_errors(Ok(()))?;
        let wait = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            self.gpu.device.poll(wgpu::PollType::Wait {
                submission_index: download.submission,
                timeout: None,
            })?;
            download.is_mapped.recv()??;
            Ok(self.download_buffer.get_mapped_range(..)?)
        };
        let view = self.gpu.check_errors(wait())?;
        let result = read(bytemuck::cast_slice(&view[..download.byte_count]));
        drop(view);
        self.download_buffer.unmap();
        Ok(result)
    }
}
