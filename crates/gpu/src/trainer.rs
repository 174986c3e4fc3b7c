//! Computes the gradient of a batch in as few passes as memory allows. Each pass has examples of
//! every member.

use rayon::prelude::*;
use wattsplit_engine::{
    BackendError, Batch, Example, GradientComputer, Network, Precision, copy_in_parallel, fold,
};

use crate::Gpu;
use crate::commands::Commands;
use crate::error::GpuError;
use crate::layout::Layout;
use crate::pass::{ExampleHeader, GpuNetwork, Pass};
use crate::plan::Capacity;

/// The maximum workgroup count along z.
const MAX_EXAMPLES: usize = u16::MAX as usize;
/// Loss scaling brings the maximum output gradient to about this magnitude. Half precision then has
/// a factor of 1,000 of headroom above, and 1,000,000 below.
const TARGET_MAX_GRADIENT: f32 = 64.0;

struct BatchExample<'a> {
    example: Box<dyn Example + Send + 'a>,
    header: ExampleHeader,
}

/// The buffers for one example's loss.
#[derive(Default)]
struct LossBuffers {
    output: Vec<f32>,
    output_gradient: Vec<f32>,
}

struct ExampleLoss {
    loss: f64,
    max_gradient: f32,
}

pub struct GpuTrainer {
    /// The caller's network, if the first layer was folded.
    original: Option<Network>,
    gpu_network: GpuNetwork,
    commands: Commands,
    last_pass: Option<Pass>,
    folded: Vec<f32>,
    gradient: Vec<f32>,
    loss_buffers: Vec<LossBuffers>,
}

impl GpuTrainer {
    pub fn new(gpu: &Gpu, network: &Network, precision: Precision) -> Self {
        let folded = fold::fold_network(network);
        Self {
            original: folded.is_some().then(|| network.clone()),
            gpu_network: GpuNetwork::new(gpu, folded.unwrap_or(network.clone()), precision, true),
            commands: Commands::new(gpu),
            last_pass: None,
            folded: Vec::new(),
            gradient: Vec::new(),
            loss_buffers: Vec::new(),
        }
    }

    /// Returns the cached pass if large enough for `batch` with examples of up to `row_count` rows,
    /// and otherwise a new pass.
    fn take_or_create_pass(&mut self, batch: &Batch, row_count: usize) -> Result<Pass, GpuError> {
        let gpu = &self.commands.gpu;
        let network = &self.gpu_network.network;
        let member_count = batch.seeds.len();
        let fits = |pass: &Pass| {
            pass.capacity.member_count as usize == member_count
                && pass.capacity.row_count as usize >= row_count
        };
        if let Some(pass) = self.last_pass.take().filter(fits) {
            return Ok(pass);
        }
        let max_example_count = Layout::new(network, row_count).max_example_count(gpu);
        let max_per_member = (max_example_count.min(MAX_EXAMPLES) / member_count).max(1);
        let examples_per_member = batch
            .example_count
            .div_ceil(batch.example_count.div_ceil(max_per_member));
        let parameters = gpu.create_buffer(member_count * network.storage_len() * size_of::<f32>());
        let [member_count, examples_per_member, row_count] =
            [member_count, examples_per_member, row_count].map(|size| size as u32);
        Pass::new(
            gpu,
            &self.gpu_network,
            Capacity {
                member_count,
                examples_per_member,
                row_count,
            },
            parameters,
        )
    }

    /// Accumulates the gradient of `group` on the GPU, and returns the group's loss.
    fn accumulate_group(
        &mut self,
        pass: &mut Pass,
        group: &mut [BatchExample],
    ) -> Result<f64, GpuError> {
        let Self {
            gpu_network,
            commands,
            loss_buffers,
            ..
        } = self;
        let headers: Vec<ExampleHeader> = group.iter().map(|item| item.header).collect();
        pass.push_constants.examples_per_member = group.len() as u32 / pass.capacity.member_count;
        pass.push_constants.row_count = headers
            .iter()
            .map(|header| header.row_count)
            .max()
            .unwrap_or(0) as u32;
        let words = gpu_network.encode_headers(&headers);
        let inputs = commands.stage_upload(
            [&words[..]]
                .into_iter()
                .chain(group.iter().map(|item| item.example.input())),
        )?;
        commands.record_upload(&inputs, &pass.inputs);
        pass.record_forward(commands);
        let mut element_count = 0;
        let mut output_ranges = Vec::new();
        for header in &headers {
            let start = element_count;
            element_count += gpu_network.output_len(header);
            output_ranges.push(start..element_count);
        }
        let download = commands.start_download(&pass.outputs, element_count);
        loss_buffers.resize_with(group.len().max(loss_buffers.len()), Default::default);
        let losses: Vec<ExampleLoss> = commands.finish_download(download, |outputs| {
            let examples = (&mut *group, &mut *loss_buffers, output_ranges).into_par_iter();
            examples
                .map(|(item, buffers, range)| compute_loss(&item.example, &outputs[range], buffers))
                .collect()
        })?;
        let max_gradient = losses
            .iter()
            .fold(1e-30, |max: f32, result| max.max(result.max_gradient));
        // Scaling by a power of two is exact.
        pass.push_constants.loss_scale = (TARGET_MAX_GRADIENT / max_gradient).log2().floor().exp2();
        let staged_gradients = commands.stage_upload(
            loss_buffers[..group.len()]
                .iter()
                .map(|buffers| &buffers.output_gradient[..]),
        )?;
        commands.record_upload(&staged_gradients, &pass.outputs);
        pass.record_backward(commands);
        commands.submit();
        Ok(losses.iter().map(|result| result.loss).sum())
    }

    /// Uploads the parameters, folded if the network is, and clears the gradient.
    fn upload_parameters(&mut self, pass: &Pass, parameters: &[f32]) -> Result<(), GpuError> {
        let Self {
            original,
            gpu_network,
            commands,
            folded,
            ..
        } = self;
        if let Some(original) = original {
            folded.resize(
                pass.capacity.member_count as usize * gpu_network.network.storage_len(),
                0.0,
            );
            for (member_parameters, out) in parameters
                .chunks(original.storage_len())
                .zip(folded.chunks_mut(gpu_network.network.storage_len()))
            {
                fold::fold_parameters(
                    original,
                    &gpu_network.network,
                    member_parameters,
                    out,
                    copy_in_parallel,
                );
            }
        }
        let staged = commands.stage_upload([if original.is_some() {
            &folded[..]
        } else {
            parameters
        }])?;
        commands.record_upload(&staged, &pass.parameters);
        commands
            .encoder
            .clear_buffer(&pass.parameter_gradient, 0, None);
        Ok(())
    }

    /// Downloads the gradient, and unfolds the result if the network is folded.
    fn download_gradient(
        &mut self,
        pass: &Pass,
        parameters: &[f32],
        batch: &Batch,
    ) -> Result<(), GpuError> {
        let Self {
            original,
            gpu_network,
            commands,
            gradient,
            ..
        } = self;
        let network = &gpu_network.network;
        let unfolded = original.as_ref().unwrap_or(&gpu_network.network);
        gradient.resize(parameters.len(), 0.0);
        let download = commands.start_download(
            &pass.parameter_gradient,
            batch.seeds.len() * network.storage_len(),
        );
        commands.finish_download(download, |downloaded| match &*original {
            None => copy_in_parallel(gradient, downloaded),
            Some(original) => {
                let member_slices = parameters
                    .chunks(original.storage_len())
                    .zip(downloaded.chunks(network.storage_len()));
                for ((member_parameters, downloaded), out) in
                    member_slices.zip(gradient.chunks_mut(original.storage_len()))
                {
                    fold::unfold_gradient(original, network, member_parameters, downloaded, out);
                }
            }
        })?;
        for member in 0..batch.seeds.len() {
            unfolded.average_statistics(
                &mut gradient[member * unfolded.storage_len()..],
                batch.example_count,
            );
        }
        Ok(())
    }
}

/// Computes the loss of an example's `outputs`, and stores the gradient in `buffers`.
fn compute_loss(example: &impl Example, outputs: &[f32], buffers: &mut LossBuffers) -> ExampleLoss {
    let LossBuffers {
        output,
        output_gradient,
    } = buffers;
    outputs.clone_into(output);
    output_gradient.clear();
    output_gradient.resize(output.len(), 0.0);
    let loss = example.compute_loss(output, output_gradient);
    // Non-negative floats order like their bits, and an integer maximum vectorises.
    let max_bits = output_gradient
        .iter()
        .map(|derivative| derivative.abs().to_bits())
        .max()
        .unwrap_or(0);
    ExampleLoss {
        loss,
        max_gradient: f32::from_bits(max_bits),
    }
}

impl GradientComputer for GpuTrainer {
    fn compute_gradients(
        &mut self,
        parameters: &[f32],
        batch: &Batch,
    ) -> Result<(f64, &mut [f32]), BackendError> {
        let member_count = batch.seeds.len();
        let element_count = self.gpu_network.network.shapes()[0].element_count();
        let create_example = |position: usize| {
            let seed = batch.seeds[position % member_count];
            let index = position / member_count;
            let example = (batch.create_example)(seed, index);
            let row_count = example.input().len() / element_count;
            let first_loss_row = example.first_loss_row();
            BatchExample {
                example,
                header: ExampleHeader {
                    row_count,
                    first_loss_row,
                    seed: seed.wrapping_add(index as u64),
                },
            }
        };
        let mut examples: Vec<BatchExample> = (0..member_count * batch.example_count)
            .into_par_iter()
            .map(create_example)
            .collect();
        let mut pass = self.take_or_create_pass(
            batch,
            examples
                .iter()
                .map(|item| item.header.row_count)
                .fold(1, usize::max),
        )?;
        self.upload_parameters(&pass, parameters)?;
        pass.push_constants.is_stream_start = 1;
        pass.push_constants.uses_batch_statistics = (!batch.frozen_norms).into();
        let mut loss = 0.0;
        for group in examples.chunks_mut(pass.capacity.example_count() as usize) {
            loss += self.accumulate_group(&mut pass, group)?;
        }
        self.download_gradient(&pass, parameters, batch)?;
        self.last_pass = Some(pass);
        Ok((loss, &mut self.gradient))
    }
}
