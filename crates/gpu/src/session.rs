//! Streaming inference in large blocks.

use std::sync::{Arc, Mutex};

use wattsplit_engine::{BackendError, InferenceSession, Network, Precision};
use wgpu::Buffer;

use crate::Gpu;
use crate::commands::{Commands, PendingDownload, StagedData};
use crate::error::GpuError;
use crate::job::{Matrix, QUAD_BYTES};
use crate::layout::Layout;
use crate::pass::{ExampleHeader, GpuNetwork, Pass};
use crate::plan::Capacity;

/// Enough rows to occupy a large GPU.
const MAX_BLOCK_ROWS: usize = 1 << 14;
const POISONED: &str = "no thread panics while recording commands";

/// The state that cloned sessions share. The GPU runs blocks sequentially, so one pass serves all
/// sessions.
struct SharedState {
    gpu: Gpu,
    gpu_network: GpuNetwork,
    parameters: Buffer,
    block_row_count: usize,
    pass: Mutex<Option<Pass>>,
    /// A pool of recorders. Each block in flight needs transfer buffers, which are slow to
    /// allocate.
    idle_commands: Mutex<Vec<Commands>>,
}

#[derive(Clone)]
pub struct GpuSession {
    shared: Arc<SharedState>,
    /// The concatenated history rows of all nodes. Each block creates a new buffer, so clones can
    /// share the old one.
    history: Option<Buffer>,
}

impl GpuSession {
    pub fn new(gpu: &Gpu, original: &Network, parameters: &[f32], precision: Precision) -> Self {
        let (network, weights) = original
            .fold_first_layer(parameters)
            .unwrap_or_else(|| (original.clone(), parameters.to_vec()));
        let parameters = gpu.create_buffer(size_of_val(&weights[..]));
        gpu.queue
            .write_buffer(&parameters, 0, bytemuck::cast_slice(&weights));
        let shared = SharedState {
            gpu: gpu.clone(),
            block_row_count: Layout::max_row_count(&network, gpu).min(MAX_BLOCK_ROWS),
            gpu_network: GpuNetwork::new(gpu, network, precision, false),
            parameters,
            pass: Mutex::default(),
            idle_commands: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            history: None,
        }
    }

    /// Submits one block.
    fn submit_block(
        &mut self,
        commands: &mut Commands,
        header: ExampleHeader,
        input: &StagedData,
    ) -> Result<PendingDownload, GpuError> {
        let SharedState {
            gpu,
            gpu_network,
            parameters,
            block_row_count,
            pass,
            ..
        } = &*self.shared;
        let mut pass = pass.lock().expect(POISONED);
        let row_count = header.row_count as u32;
        pass.take_if(|pass| pass.capacity.row_count < row_count);
        let pass = match &mut *pass {
            Some(pass) => pass,
            none => {
                let row_count = row_count.next_power_of_two().min(*block_row_count as u32);
                none.insert(Pass::new(
                    gpu,
                    gpu_network,
                    Capacity {
                        member_count: 1,
                        examples_per_member: 1,
                        row_count,
                    },
                    parameters.clone(),
                )?)
            }
        };
        pass.push_constants.examples_per_member = 1;
        pass.push_constants.row_count = row_count;
        pass.push_constants.is_stream_start = self.history.is_none().into();
        let (regions, history_bytes) = locate_history(&pass.layout.matrices);
        commands.record_upload(input, &pass.inputs);
        if let Some(history) = &self.history {
            for HistoryRegion {
                history_offset,
                activation_offset,
                bytes,
                ..
            } in &regions
            {
                commands.encoder.copy_buffer_to_buffer(
                    history,
                    *history_offset,
                    &pass.activations,
                    *activation_offset,
                    *bytes,
                );
            }
        }
        pass.record_forward(commands);
        let history = self
            .history
            .insert(gpu.create_buffer(history_bytes as usize));
        for HistoryRegion {
            history_offset,
            activation_offset,
            bytes,
            line_bytes,
        } in regions
        {
            let new_history_offset = activation_offset + u64::from(row_count) * line_bytes;
            commands.encoder.copy_buffer_to_buffer(
                &pass.activations,
                new_history_offset,
                history,
                history_offset,
                bytes,
            );
        }
        Ok(commands.start_download(&pass.outputs, gpu_network.output_len(&header)))
    }
}

/// The location of one node's history, in bytes.
struct HistoryRegion {
    history_offset: u64,
    activation_offset: u64,
    bytes: u64,
    line_bytes: u64,
}

/// Returns the region of each node that has a history, and the total size in bytes.
fn locate_history(matrices: &[Matrix]) -> (Vec<HistoryRegion>, u64) {
    let mut end = 0;
    let locate = |matrix: &Matrix| {
        let [start, line_bytes] = [matrix.start, matrix.quad_count]
            .map(|quad_count| u64::from(quad_count) * QUAD_BYTES as u64);
        let bytes = u64::from(matrix.history_row_count) * line_bytes;
        end += bytes;
        HistoryRegion {
            history_offset: end - bytes,
            activation_offset: start - bytes,
            bytes,
            line_bytes,
        }
    };
    (
        matrices
            .iter()
            .filter(|matrix| matrix.history_row_count > 0)
            .map(locate)
            .collect(),
        end,
    )
}

impl InferenceSession for GpuSession {
    fn run(&mut self, input: &[f32], output: &mut Vec<f32>) -> Result<(), BackendError> {
        let shared = self.shared.clone();
        let idle_commands = shared.idle_commands.lock().expect(POISONED).pop();
        let mut commands = idle_commands.unwrap_or_else(|| Commands::new(&shared.gpu));
        let element_count = shared.gpu_network.network.shapes()[0].element_count();
        for block in input.chunks(shared.block_row_count * element_count) {
            let header = ExampleHeader {
                row_count: block.len() / element_count,
                first_loss_row: 0,
                seed: 0,
            };
            let input =
                commands.stage_upload([&shared.gpu_network.encode_headers(&[header]), block])?;
            let download = self.submit_block(&mut commands, header, &input)?;
            commands.finish_download(download, |data| output.extend_from_slice(data))?;
        }
        shared.idle_commands.lock().expect(POISONED).push(commands);
        Ok(())
    }

    fn reset(&mut self) {
        self.history = None;
    }

    fn block_row_count(&self) -> usize {
        self.shared.block_row_count
    }

    fn clone_session(&self) -> Box<dyn InferenceSession> {
        Box::new(self.clone())
    }
}
