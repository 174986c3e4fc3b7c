//! Streaming inference. The output is bit-identical for any chunking of the input.

use std::cell::RefCell;

use super::compiled::{CompiledNetwork, LayerContext, Workspace};
use super::gemm;
use super::images::ImageMode;
use super::layout::{Layout, count_retained_rows};
use super::ring::RingBuffer;
use super::single_row::SingleRowTask;

thread_local! {
    /// The workspace is per thread, so that each of thousands of streams stores only its history.
    static WORKSPACE: RefCell<Workspace> = RefCell::default();
}

/// The history of one stream between calls of [`CompiledNetwork::run`].
#[derive(Clone)]
pub struct StreamState {
    rings: Vec<RingBuffer>,
    is_started: bool,
}

impl StreamState {
    /// Clears the history, so that the next row starts a new stream.
    pub fn reset(&mut self) {
        self.is_started = false;
    }
}

impl CompiledNetwork {
    /// Returns the state of a new stream.
    pub fn create_state(&self) -> StreamState {
        let ring = |(node, layout): (usize, &Layout)| {
            RingBuffer::new(
                count_retained_rows(&self.network, &self.layouts, node),
                layout.row_stride,
            )
        };
        StreamState {
            rings: self.layouts.iter().enumerate().map(ring).collect(),
            is_started: false,
        }
    }

    /// Returns the most efficient number of rows per call of [`run`](Self::run).
    pub fn block_row_count(&self) -> usize {
        self.block_row_count
    }

    /// Runs the concatenated rows of `input` as the next rows of a stream, and appends the results
    /// to `output`. Images are in channel-major order.
    ///
    /// After a thread has run one block, later blocks of that size do not allocate.
    pub fn run(&self, state: &mut StreamState, input: &[f32], output: &mut Vec<f32>) {
        let first_node = self.first_vector_node();
        let output_node = self.network.layers().len();
        WORKSPACE.with_borrow_mut(|workspace| {
            if first_node == 0 && input.len() == self.layouts[0].channel_count {
                let is_first = !std::mem::replace(&mut state.is_started, true);
                let mut task = SingleRowTask {
                    compiled: self,
                    rings: &mut state.rings,
                    workspace,
                    is_first,
                    input,
                    output,
                };
                return gemm::dispatch_kernel::<_, SingleRowTask>(
                    self.simd_level,
                    self.format,
                    &mut task,
                );
            }
            for block in
                input.chunks(self.block_row_count() * self.network.shapes()[0].element_count())
            {
                let row_count = self.load_input(block, ImageMode::Inference, workspace);
                for (node, (ring, layout)) in state
                    .rings
                    .iter_mut()
                    .zip(&self.layouts)
                    .enumerate()
                    .skip(first_node)
                {
                    if node > first_node {
                        let initial_state = (state.is_started && !ring.is_empty())
                            .then(|| ring.get_row(1, layout.row_stride));
                        self.run_layer(
                            node - 1,
                            0..row_count,
                            workspace,
                            LayerContext {
                                initial_state,
                                dropout_seed: None,
                            },
                        );
                    }
                    if !ring.is_empty() {
                        let data = &mut workspace.buffers[self.buffers[node]];
                        ring.exchange_history(
                            data,
                            layout,
                            row_count,
                            &self.delays[node],
                            !state.is_started,
                        );
                    }
                }
                state.is_started = true;
                self.layouts[output_node].copy_out(
                    &workspace.buffers[self.buffers[output_node]],
                    0..row_count,
                    output,
                );
            }
        });
    }
}
