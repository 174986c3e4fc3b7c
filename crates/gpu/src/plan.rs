//! Plans the kernel dispatches of the forward and backward pass.

use wattsplit_engine::{Layer, Network, NodeId};

use crate::job::{Job, Matrix, QUAD, THREADS, Tap};
use crate::kernel::{Kernel, MatrixUnits};
use crate::layout::{Layout, has_history};

/// Must match `pointwise.wgsl` and `common.wgsl`.
const ROW_LANES: u32 = 8;
const SUM_QUADS: usize = 8;
/// The number of lines that one workgroup sums for a batch norm.
const NORM_SLAB: u32 = 512;

/// The number of workgroups for a job: `fixed_items + row_count * items_per_row`, divided by
/// `items_per_workgroup` and rounded up.
#[derive(Clone, Copy)]
pub struct WorkgroupCount {
    pub fixed_items: u32,
    pub items_per_row: u32,
    pub items_per_workgroup: u32,
}

impl WorkgroupCount {
    pub fn from_count(count: u32) -> Self {
        Self {
            fixed_items: count,
            items_per_row: 0,
            items_per_workgroup: 1,
        }
    }

    /// One thread per item.
    pub fn for_threads(fixed_items: u32, items_per_row: u32) -> Self {
        Self {
            fixed_items,
            items_per_row,
            items_per_workgroup: THREADS,
        }
    }

    fn for_cells(matrix: Matrix) -> Self {
        Self::for_threads(0, matrix.pixel_count() * matrix.quad_count)
    }

    pub fn count(self, row_count: u32) -> u32 {
        (self.fixed_items + row_count * self.items_per_row).div_ceil(self.items_per_workgroup)
    }
}

pub struct Dispatch {
    pub kernel: Kernel,
    pub jobs: std::ops::Range<u32>,
    pub workgroups: WorkgroupCount,
    /// Whether the kernel runs once per member instead of once per example.
    pub is_per_member: bool,
}

/// The maximum size of one pass.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub member_count: u32,
    pub examples_per_member: u32,
    pub row_count: u32,
}

impl Capacity {
    pub fn example_count(self) -> u32 {
        self.member_count * self.examples_per_member
    }
}

/// Lists the dispatches of a pass, and fills the job and tap tables.
pub struct Plan<'a> {
    pub network: &'a Network,
    pub layout: &'a Layout,
    pub capacity: Capacity,
    pub matrix_units: Option<MatrixUnits>,
    /// The layers with dropout, in the order of an example's seeds.
    pub dropout_layers: &'a [usize],
    pub jobs: Vec<Job>,
    pub taps: Vec<Tap>,
    /// The unsplit forward job of each GEMM, whose taps the weight gradient reuses.
    pub gemm_jobs: Vec<Job>,
    pub dispatches: Vec<Dispatch>,
    /// The peak size of the partial sums, in quads.
    pub partial_sum_quads: usize,
}

impl Plan<'_> {
    pub fn push_dispatch(
        &mut self,
        kernel: Kernel,
        jobs: &[Job],
        workgroups: WorkgroupCount,
    ) -> &mut Dispatch {
        let first = self.jobs.len() as u32;
        self.jobs.extend(jobs);
        let jobs = first..self.jobs.len() as u32;
        self.dispatches.push_mut(Dispatch {
            kernel,
            jobs,
            workgroups,
            is_per_member: false,
        })
    }

    fn push_layer_kernel(
        &mut self,
        entry: &'static str,
        job: Job,
        workgroups: WorkgroupCount,
    ) -> &mut Dispatch {
        self.push_dispatch((entry, None), &[job], workgroups)
    }

    /// Dispatches a kernel whose workgroups each sum a few quad columns over one of `slab_count`
    /// slabs.
    fn push_reduction(&mut self, entry: &'static str, job: Job, slab_count: u32) {
        let jobs: Vec<Job> = job.split_by_columns(SUM_QUADS).collect();
        self.push_dispatch((entry, None), &jobs, WorkgroupCount::from_count(slab_count));
    }

    /// Returns the offset and the row stride of a layer's tensor, in quads.
    pub fn locate_tensor(&self, layer: usize, tensor: usize) -> [u32; 2] {
        let tensor = self.network.layer_tensors(layer)[tensor];
        [tensor.range().start, tensor.row_stride()]
            .map(|element_count| (element_count / QUAD) as u32)
    }

    pub fn create_node_job(&self, node: NodeId) -> Job {
        Job {
            output: self.layout.matrices[node],
            ..Job::default()
        }
    }

    /// Returns the job of a layer without a GEMM.
    fn create_layer_job(&self, index: usize) -> Job {
        let layer = &self.network.layers()[index];
        let mut job = self.create_node_job(index + 1);
        for (input, (node, _)) in [&mut job.first_input, &mut job.second_input]
            .into_iter()
            .zip(layer.list_inputs())
        {
            *input = self.layout.matrices[node];
        }
        match *layer {
            Layer::Gate { dropout, .. }
                if let Ok(seed) = self.dropout_layers.binary_search(&index) =>
            {
                job.seed = seed as u32;
                job.rate = dropout;
                job.argument = (f64::from(dropout) * f64::from(u32::MAX)) as u32;
            }
            Layer::Add {
                delay: argument, ..
            }
            | Layer::MaxPool { size: argument, .. } => job.argument = argument as u32,
            Layer::Recurrence {
                min_update_rate, ..
            } => job.rate = min_update_rate,
            Layer::BatchNorm { .. } => {
                job.second_input = self.layout.locate_statistics(index + 1);
                [job.parameters, job.row_stride] = self.locate_tensor(index, 0);
                job.depth =
                    (self.capacity.row_count * job.output.pixel_count()).div_ceil(NORM_SLAB);
            }
            _ => {}
        }
        job
    }

    pub fn plan_forward(&mut self, is_training: bool) -> Vec<Dispatch> {
        let layers = self.network.layers();
        let input = self.create_node_job(0);
        self.push_layer_kernel("load_input", input, WorkgroupCount::for_cells(input.output));
        self.plan_history(0);
        let mut layer_index = 0;
        while layer_index < layers.len() {
            let count = match layers[layer_index] {
                Layer::Dense { .. } | Layer::Conv2d { .. } => self.plan_forward_gemms(layer_index),
                _ => {
                    self.plan_layer_forward(layer_index, is_training);
                    1
                }
            };
            (layer_index + 1..=layer_index + count).for_each(|node| self.plan_history(node));
            layer_index += count;
        }
        let output = self.create_node_job(layers.len());
        self.push_layer_kernel(
            "store_output",
            output,
            WorkgroupCount::for_cells(output.output),
        );
        std::mem::take(&mut self.dispatches)
    }

    fn plan_history(&mut self, node: NodeId) {
        let job = self.create_node_job(node);
        if has_history(self.network, node) {
            self.push_layer_kernel(
                "fill_history",
                job,
                WorkgroupCount::for_threads(
                    job.output.history_row_count * job.output.quad_count,
                    0,
                ),
            );
        }
    }

    fn plan_layer_forward(&mut self, index: usize, is_training: bool) {
        let job = self.create_layer_job(index);
        let cells = WorkgroupCount::for_cells(job.output);
        let (entry, workgroups) = match self.network.layers()[index] {
            Layer::Gate { .. } => ("gate", cells),
            Layer::Add { .. } => ("add", cells),
            Layer::RmsNorm { .. } => ("rms_norm", WorkgroupCount::for_threads(0, ROW_LANES)),
            Layer::Recurrence { .. } => (
                "recurrence",
                WorkgroupCount::from_count(job.output.quad_count),
            ),
            Layer::MaxPool { .. } => ("pool", cells),
            _ if is_training => {
                let sums = 2 * self.capacity.example_count() * job.depth * job.output.quad_count;
                self.partial_sum_quads = self.partial_sum_quads.max(sums as usize);
                self.push_reduction("norm_sums", job, job.depth);
                self.push_reduction("norm_statistics", job, 1);
                ("norm", cells)
            }
            _ => ("norm", cells),
        };
        self.push_layer_kernel(entry, job, workgroups);
    }

    pub fn plan_backward(&mut self) -> Vec<Dispatch> {
        let layers = self.network.layers();
        let output = self.create_node_job(layers.len());
        let mut has_gradient = vec![false; layers.len() + 1];
        self.push_layer_kernel(
            "load_output_gradient",
            output,
            WorkgroupCount::for_cells(output.output),
        );
        for (index, layer) in layers.iter().enumerate().rev() {
            self.plan_input_gradient(index + 1, has_gradient[index + 1]);
            if has_history(self.network, index + 1) {
                self.push_reduction("fill_history_backward", self.create_node_job(index + 1), 1);
            }
            if matches!(layer, Layer::Dense { .. } | Layer::Conv2d { .. }) {
                continue;
            }
            let mut job = self.create_layer_job(index);
            for (input, (node, _)) in [&mut job.first_input, &mut job.second_input]
                .into_iter()
                .zip(layer.list_inputs())
            {
                // These layers do not write the gradient of the history rows, so clear the gradient
                // first.
                if input.history_row_count > 0 && !has_gradient[node] {
                    let cells = WorkgroupCount::for_threads(
                        input.history_row_count * input.quad_count,
                        input.quad_count,
                    );
                    self.push_layer_kernel("clear_gradient", self.create_node_job(node), cells);
                }
                input.accumulates = (input.history_row_count > 0 || has_gradient[node]).into();
                has_gradient[node] = true;
            }
            self.plan_layer_backward(layer, job);
        }
        self.plan_weight_gradients();
        std::mem::take(&mut self.dispatches)
    }

    fn plan_layer_backward(&mut self, layer: &Layer, job: Job) {
        let cells = WorkgroupCount::for_cells(job.output);
        let (entry, workgroups) = match layer {
            Layer::Gate { .. } => ("gate_backward", cells),
            Layer::Add { .. } => ("add_backward", cells),
            Layer::RmsNorm { .. } => (
                "rms_norm_backward",
                WorkgroupCount::for_threads(0, ROW_LANES),
            ),
            Layer::Recurrence { .. } => (
                "recurrence_backward",
                WorkgroupCount::from_count(job.output.quad_count),
            ),
            Layer::MaxPool { .. } => (
                "pool_backward",
                WorkgroupCount::for_threads(
                    0,
                    job.output.channel_count / job.first_input.channel_count
                        * job.first_input.quad_count,
                ),
            ),
            _ => {
                self.push_reduction("norm_gradient_sums", job, job.depth);
                self.push_reduction("norm_gradient_totals", job, 1);
                self.push_layer_kernel(
                    "norm_parameter_gradient",
                    job,
                    WorkgroupCount::for_threads(4 * job.output.quad_count, 0),
                )
                .is_per_member = true;
                ("norm_backward", cells)
            }
        };
        self.push_layer_kernel(entry, job, workgroups);
    }
}
