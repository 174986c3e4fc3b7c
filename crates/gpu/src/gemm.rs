//! Plans the tiled GEMMs of dense layers and convolutions.

use std::collections::BTreeMap;

use wattsplit_engine::{Layer, NodeId};

use crate::job::{Job, QUAD, Tap};
use crate::kernel::{GemmKind, Tiling};
use crate::plan::{Plan, WorkgroupCount};

/// The tile height, which must match `gemm.wgsl`, and the possible tile widths.
const TILE: u32 = 128;
const COLUMNS: [u32; 3] = [32, 64, 128];
/// Tap lists are padded to a multiple of the taps that a GEMM reads per step.
const STEP_TAPS: usize = 8;
/// The number of workgroups that occupies every compute unit of a large GPU.
const SATURATING_WORKGROUPS: u32 = 128;
/// A weight gradient is split into slabs of lines, to reach this many workgroups.
const TARGET_SLAB_WORKGROUPS: u32 = 1_024;
const MIN_SLAB_LINES: u32 = 256;

/// A node that a layer reads at an offset, and the first weight row for that node and offset.
struct TapInput {
    node: NodeId,
    right: i32,
    down: i32,
    row: u32,
}

fn choose_tile_columns(channel_count: u32) -> u32 {
    channel_count
        .next_power_of_two()
        .clamp(COLUMNS[0], COLUMNS[2])
}

impl Plan<'_> {
    /// Returns an empty list for a layer without a GEMM.
    fn list_tap_inputs(&self, index: usize) -> Vec<TapInput> {
        let layer = &self.network.layers()[index];
        let offsets: Vec<_> = match *layer {
            Layer::Dense { .. } => layer
                .list_inputs()
                .into_iter()
                .map(|(node, delay)| (node, 0, -(delay as i32)))
                .collect(),
            Layer::Conv2d { input, kernel, .. } => {
                let [row_count, columns] = kernel.map(|size| size as i32);
                let locate_tap = |tap| {
                    (
                        input,
                        tap % columns - (columns - 1) / 2,
                        tap / columns - (row_count - 1) / 2,
                    )
                };
                (0..row_count * columns).map(locate_tap).collect()
            }
            _ => Vec::new(),
        };
        let assign_row = |row: &mut u32, (node, right, down): (NodeId, i32, i32)| {
            let channel_count = self.layout.matrices[node].channel_count;
            *row += channel_count;
            Some(TapInput {
                node,
                right,
                down,
                row: *row - channel_count,
            })
        };
        offsets.into_iter().scan(0, assign_row).collect()
    }

    /// Appends `taps` to the tap table, and returns `job` with those taps as the inner axis.
    fn with_taps(&mut self, job: Job, mut taps: Vec<Tap>) -> Job {
        let job = Job {
            taps: self.taps.len() as u32,
            depth: taps.len() as u32,
            ..job
        };
        taps.resize(taps.len().next_multiple_of(STEP_TAPS), Tap::default());
        self.taps.extend(taps);
        job
    }

    fn create_forward_job(&mut self, index: usize) -> Job {
        let [weights, row_stride] = self.locate_tensor(index, 0);
        let [bias, _] = self.locate_tensor(index, 1);
        let taps = self.list_tap_inputs(index).into_iter().flat_map(
            |TapInput {
                 node,
                 right,
                 down,
                 row,
             }| {
                let source = self.layout.matrices[node];
                (0..source.quad_count).map(move |quad| Tap {
                    start: source.start + quad,
                    quad_count: source.quad_count,
                    right,
                    down,
                    weights: weights + (row + 4 * quad) * row_stride,
                    channels: (source.channel_count - 4 * quad).min(4),
                    ..Tap::default()
                })
            },
        );
        self.with_taps(
            Job {
                parameters: bias,
                row_stride,
                ..self.create_node_job(index + 1)
            },
            taps.collect(),
        )
    }

    /// Narrower tiles are less efficient, but give more workgroups to occupy the GPU.
    fn push_gemm(&mut self, kind: GemmKind, jobs: &[Job], requires_f32: bool) {
        let output = jobs[0].output;
        let fixed_items = if kind == GemmKind::InputGradient {
            output.history_row_count
        } else {
            0
        };
        let workgroups = WorkgroupCount {
            fixed_items,
            items_per_row: output.pixel_count(),
            items_per_workgroup: TILE,
        };
        let tile_rows = self.capacity.example_count()
            * workgroups.count(self.capacity.row_count)
            * jobs.len() as u32;
        let saturates = |columns: &u32| {
            tile_rows * output.channel_count.div_ceil(*columns) >= SATURATING_WORKGROUPS
        };
        let columns = COLUMNS
            .into_iter()
            .rfind(saturates)
            .unwrap_or(COLUMNS[0])
            .min(choose_tile_columns(output.channel_count));
        let tiling = Tiling {
            kind,
            columns,
            side: output.side,
            matrix_units: self.matrix_units.filter(|_| !requires_f32),
        };
        let tiles: Vec<Job> = jobs
            .iter()
            .flat_map(|job| job.split_by_columns(columns as usize / QUAD))
            .collect();
        self.push_dispatch(("gemm", Some(tiling)), &tiles, workgroups);
    }

    /// Plans layer `first` together with the identical layers that follow, such as a gate after its
    /// signal. Returns the number of layers planned.
    pub fn plan_forward_gemms(&mut self, first: usize) -> usize {
        let layers = self.network.layers();
        let count = layers[first..]
            .iter()
            .take_while(|layer| **layer == layers[first])
            .count();
        let jobs: Vec<Job> = (first..first + count)
            .map(|index| self.create_forward_job(index))
            .collect();
        let is_raw_input = layers[first]
            .list_inputs()
            .iter()
            .any(|(node, _)| self.network.is_raw_input(*node));
        let requires_f32 =
            (is_raw_input || first + count == layers.len()) && !self.network.bf16_input_and_output;
        self.push_gemm(GemmKind::Forward, &jobs, requires_f32);
        self.gemm_jobs.extend(jobs);
        count
    }

    /// Plans the gradient of `node` from all GEMMs that read the node, as one GEMM.
    pub fn plan_input_gradient(&mut self, node: NodeId, accumulates: bool) {
        let mut taps = Vec::new();
        for index in node..self.network.layers().len() {
            for TapInput {
                right, down, row, ..
            } in self
                .list_tap_inputs(index)
                .iter()
                .filter(|input| input.node == node)
            {
                let reader = self.layout.matrices[index + 1];
                let [weights, row_stride] = self.locate_tensor(index, 0);
                taps.extend((0..reader.quad_count).map(|quad| Tap {
                    start: reader.start + quad,
                    quad_count: reader.quad_count,
                    right: -right,
                    down: -down,
                    weights: weights + row * row_stride + quad,
                    row_stride,
                    ..Tap::default()
                }));
            }
        }
        if !taps.is_empty() {
            let mut job = self.with_taps(self.create_node_job(node), taps);
            job.output.accumulates = accumulates.into();
            self.push_gemm(GemmKind::InputGradient, &[job], false);
        }
    }

    /// Weight gradients are independent, so all with the same tiling share one dispatch.
    pub fn plan_weight_gradients(&mut self) {
        let mut jobs_by_tiling = BTreeMap::<[u32; 2], Vec<Job>>::new();
        for &forward_job in &self.gemm_jobs {
            let columns = choose_tile_columns(forward_job.output.channel_count);
            for first in (0..forward_job.depth).step_by(TILE as usize / QUAD) {
                let taps = forward_job.taps + first;
                let depth = (forward_job.depth - first).min(TILE / QUAD as u32);
                let job = Job {
                    taps,
                    depth,
                    parameters: if first == 0 {
                        forward_job.parameters
                    } else {
                        0
                    },
                    ..forward_job
                };
                jobs_by_tiling
                    .entry([forward_job.output.side, columns])
                    .or_default()
                    .extend(job.split_by_columns(columns as usize / QUAD));
            }
        }
        for ([side, columns], mut tiles) in jobs_by_tiling {
            let line_count =
                self.capacity.examples_per_member * self.capacity.row_count * side * side;
            let count = self.capacity.member_count * tiles.len() as u32;
            let slab_count =
                (TARGET_SLAB_WORKGROUPS / count).clamp(1, line_count.div_ceil(MIN_SLAB_LINES));
            tiles.iter_mut().for_each(|tile| tile.argument = slab_count);
            let cells = (TILE + 1) * columns / QUAD as u32;
            self.partial_sum_quads = self
                .partial_sum_quads
                .max((count * slab_count) as usize * cells as usize);
            let tiling = Tiling {
                kind: GemmKind::WeightGradient,
                columns,
                side,
                matrix_units: self.matrix_units,
            };
            self.push_dispatch(
                ("gemm", Some(tiling)),
                &tiles,
                WorkgroupCount::from_count(slab_count),
            )
            .is_per_member = true;
            self.push_dispatch(
                ("reduce_slabs", Some(tiling)),
                &tiles,
                WorkgroupCount::for_threads(cells, 0),
            )
            .is_per_member = true;
        }
    }
}
