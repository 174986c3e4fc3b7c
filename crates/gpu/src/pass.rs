//! A network's GPU buffers, and the forward and backward pass of a group of examples.

use wattsplit_engine::{Layer, Network, Precision, derive_dropout_seed};
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{Buffer, ComputePipeline};

use crate::Gpu;
use crate::commands::Commands;
use crate::device::BUFFER_COUNT;
use crate::error::GpuError;
use crate::job::{PushConstants, QUAD, QUAD_BYTES};
use crate::kernel::MatrixUnits;
use crate::layout::Layout;
use crate::plan::{Capacity, Dispatch, Plan};

/// The number of header words before an example's dropout seeds; see `common.wgsl`.
const HEADER_WORDS: usize = 4;

/// A network with the settings that determine the GPU kernels.
pub struct GpuNetwork {
    pub network: Network,
    matrix_units: Option<MatrixUnits>,
    is_training: bool,
    /// The indices of the layers with dropout.
    dropout_layers: Vec<usize>,
}

/// The per-example arguments of the kernels.
#[derive(Clone, Copy)]
pub struct ExampleHeader {
    pub row_count: usize,
    pub first_loss_row: usize,
    pub seed: u64,
}

impl GpuNetwork {
    pub fn new(gpu: &Gpu, network: Network, precision: Precision, is_training: bool) -> Self {
        let has_dropout = |index: &usize| {
            is_training
                && matches!(network.layers()[*index], Layer::Gate { dropout, .. } if dropout > 0.0)
        };
        let dropout_layers = (0..network.layers().len()).filter(has_dropout).collect();
        Self {
            network,
            matrix_units: gpu.matrix_units.filter(|_| precision != Precision::F32),
            is_training,
            dropout_layers,
        }
    }

    fn header_words(&self) -> usize {
        HEADER_WORDS + self.dropout_layers.len()
    }

    /// Returns the number of output elements from `first_loss_row` on.
    pub fn output_len(&self, header: &ExampleHeader) -> usize {
        (header.row_count - header.first_loss_row) * self.network.output_shape().channel_count
    }

    /// Encodes `headers` as the start of the input buffer. The examples' inputs are concatenated
    /// after the headers, and the outputs are concatenated in the same order.
    pub fn encode_headers(&self, headers: &[ExampleHeader]) -> Vec<f32> {
        let mut input_offset = headers.len() * self.header_words();
        let mut output_offset = 0;
        let mut words = Vec::new();
        for header in headers {
            words.extend(
                [
                    header.row_count,
                    header.first_loss_row,
                    input_offset,
                    output_offset,
                ]
                .map(|word| word as u32),
            );
            words.extend(
                self.dropout_layers
                    .iter()
                    .map(|layer| derive_dropout_seed(header.seed, &self.network, *layer)),
            );
            input_offset += header.row_count * self.network.shapes()[0].element_count();
            output_offset += self.output_len(header);
        }
        words.into_iter().map(f32::from_bits).collect()
    }
}

pub struct Pass {
    pub capacity: Capacity,
    pub layout: Layout,
    pub parameters: Buffer,
    pub inputs: Buffer,
    /// The outputs from `first_loss_row` on. In training, their gradient then replaces them.
    pub outputs: Buffer,
    pub activations: Buffer,
    pub parameter_gradient: Buffer,
    /// `new` sets the strides and `member_count`; the caller sets the other fields.
    pub push_constants: PushConstants,
    bindings: wgpu::BindGroup,
    forward: Vec<(Dispatch, ComputePipeline)>,
    backward: Vec<(Dispatch, ComputePipeline)>,
}

impl Pass {
    pub fn new(
        gpu: &Gpu,
        gpu_network: &GpuNetwork,
        capacity: Capacity,
        parameters: Buffer,
    ) -> Result<Self, GpuError> {
        let GpuNetwork {
            network,
            matrix_units,
            is_training,
            dropout_layers,
        } = gpu_network;
        let example_count = capacity.example_count() as usize;
        let row_count = capacity.row_count as usize;
        let layout = Layout::new(network, row_count);
        let bytes = example_count * layout.quad_count * QUAD_BYTES;
        let max_bytes = gpu.max_buffer_bytes();
        if bytes > max_bytes {
            return gpu.check_errors(Err(format!(
                "a pass needs {} MB, but the maximum buffer size is {} MB",
                bytes >> 20,
                max_bytes >> 20
            )
            .into()));
        }
        let mut plan = Plan {
            network,
            layout: &layout,
            capacity,
            matrix_units: *matrix_units,
            dropout_layers,
            jobs: Vec::new(),
            // A buffer must not be empty.
            taps: vec![Default::default()],
            gemm_jobs: Vec::new(),
            dispatches: Vec::new(),
            partial_sum_quads: 0,
        };
        let dispatches = [
            plan.plan_forward(*is_training),
            if *is_training {
                plan.plan_backward()
            } else {
                Vec::new()
            },
        ];
        let kernels =
            gpu.compile_kernels(dispatches.iter().flatten().map(|dispatch| dispatch.kernel));
        let [forward, backward] = dispatches.map(|list| {
            let pipelines: Vec<_> = list
                .iter()
                .map(|dispatch| kernels[&dispatch.kernel].clone())
                .collect();
            list.into_iter().zip(pipelines).collect()
        });
        let [jobs, taps] = [
            bytemuck::cast_slice(&plan.jobs),
            bytemuck::cast_slice(&plan.taps),
        ]
        .map(|contents| {
            let usage = wgpu::BufferUsages::STORAGE;
            gpu.device.create_buffer_init(&BufferInitDescriptor {
                label: None,
                contents,
                usage,
            })
        });
        let [inputs, outputs] = [
            gpu_network.header_words() + row_count * network.shapes()[0].element_count(),
            row_count * network.output_shape().channel_count,
        ]
        .map(|element_count| gpu.create_buffer(example_count * element_count * size_of::<f32>()));
        let [node_gradients, parameter_gradient] = [bytes, parameters.size() as usize]
            .map(|bytes| gpu.create_buffer(if *is_training { bytes } else { 0 }));
        let activations = gpu.create_buffer(bytes);
        let partial_sums = gpu.create_buffer(plan.partial_sum_quads * QUAD_BYTES);
        let buffers: [&Buffer; BUFFER_COUNT] = [
            &jobs,
            &taps,
            &parameters,
            &inputs,
            &outputs,
            &activations,
            &node_gradients,
            &parameter_gradient,
            &partial_sums,
        ];
        let entry = |(buffer, binding)| wgpu::BindGroupEntry {
            binding,
            resource: Buffer::as_entire_binding(buffer),
        };
        let entries: Vec<_> = buffers.into_iter().zip(0..).map(entry).collect();
        let group = wgpu::BindGroupDescriptor {
            label: None,
            layout: &gpu.bindings,
            entries: &entries,
        };
        let bindings = gpu.device.create_bind_group(&group);
        let [example_quads, member_quads, header_words] = [
            layout.quad_count,
            network.storage_len() / QUAD,
            gpu_network.header_words(),
        ]
        .map(|size| size as u32);
        let push_constants = PushConstants {
            example_quads,
            member_quads,
            header_words,
            member_count: capacity.member_count,
            ..PushConstants::default()
        };
        let pass = Self {
            capacity,
            layout,
            parameters,
            inputs,
            outputs,
            activations,
            parameter_gradient,
            push_constants,
            bindings,
            forward,
            backward,
        };
        gpu.check_errors(Ok(pass))
    }

    /// Records the pass from `inputs` to `outputs`.
    pub fn record_forward(&self, commands: &mut Commands) {
        self.record_dispatches(commands, &self.forward);
    }

    /// Records the pass from the gradient in `outputs`, which accumulates into
    /// `parameter_gradient`.
    pub fn record_backward(&self, commands: &mut Commands) {
        self.record_dispatches(commands, &self.backward);
    }

    fn record_dispatches(
        &self,
        commands: &mut Commands,
        dispatches: &[(Dispatch, ComputePipeline)],
    ) {
        let mut pass = commands.encoder.begin_compute_pass(&Default::default());
        pass.set_bind_group(0, &self.bindings, &[]);
        for (dispatch, pipeline) in dispatches {
            let depth = self.capacity.member_count
                * if dispatch.is_per_member {
                    1
                } else {
                    self.push_constants.examples_per_member
                };
            pass.set_pipeline(pipeline);
            pass.set_immediates(
                0,
                bytemuck::bytes_of(&PushConstants {
                    first_job: dispatch.jobs.start,
                    ..self.push_constants
                }),
            );
            pass.dispatch_workgroups(
                dispatch.jobs.len() as u32,
                dispatch.workgroups.count(self.push_constants.row_count),
                depth,
            );
        }
    }
}
