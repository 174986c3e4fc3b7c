//! WaveNILM, as described by Harell, Makonin and Bajić (2019).

use wattsplit_engine::OptimiserSettings;
use wattsplit_models::{Card, Decoder, Encoder, Head, NetworkSpec, ScaledFeatures};
use wattsplit_signal::{Error, Result};

use super::builder::NetworkBuilder;
use super::interface::{Architecture, Properties};
use crate::config::{EarlyStoppingSchedule, TrainingConfig};
use crate::dataset::Dataset;
use crate::heads::fit_reference_signal;
use crate::inputs::is_clock_requested;
use crate::options::TrainOptions;
use crate::statistics::compute_power_of_two_bound;

/// The width of the first layer, then of each block.
const DEFAULT_WIDTHS: [usize; 10] = [512, 512, 256, 256, 128, 128, 256, 256, 256, 512];
const DROPOUT: f32 = 0.1;
/// At the default depth, this gives the paper's windows: 1,440 rows, with the loss from the 512th.
const MIN_LOSS_ROW_COUNT: usize = 929;

pub struct Wavenilm;

impl Architecture for Wavenilm {
    fn properties(&self) -> Properties {
        Properties {
            has_blocks: true,
            max_held_out_row_count: 12_000,
            ..Properties::new("wavenilm")
        }
    }

    fn build_network(
        &self,
        card: &Card,
        options: &TrainOptions,
        data: &Dataset,
    ) -> Result<NetworkSpec> {
        let widths = resolve_widths(options)?;
        let receptive_field = 1 << (widths.len() - 1);
        if card.lookahead >= receptive_field {
            let cause = format!(
                "--lookahead exceeds this wavenilm's receptive field of {receptive_field} rows"
            );
            return Err(Error::input(cause, "reduce --lookahead, or raise --depth"));
        }
        let mut builder = NetworkBuilder::default();
        let mut skips = vec![builder.add_convolution(NetworkBuilder::INPUT, &[0], widths[0])];
        for (block, width) in widths[1..].iter().enumerate() {
            skips.push(builder.add_gated_convolution(
                skips[block],
                &[1 << block, 0],
                *width,
                DROPOUT,
            ));
        }
        let scales = (0..card.inputs.len())
            .map(|input| compute_power_of_two_bound(data.rows.iter_channel(input)))
            .collect();
        let encoder = Encoder::Scaled(ScaledFeatures {
            scales,
            uses_clock: is_clock_requested(options),
        });
        let decoder = Decoder {
            head: Head::Mask,
            reference: fit_reference_signal(data, card),
        };
        builder.build_spec(&skips, card, encoder, decoder)
    }

    fn get_training_config(
        &self,
        _card: &Card,
        spec: &NetworkSpec,
        options: &TrainOptions,
        _data: &Dataset,
    ) -> TrainingConfig {
        let context_row_count = spec.network.history_row_count();
        TrainingConfig {
            optimiser: OptimiserSettings::default(),
            learning_rate: 1e-3,
            batch_size: options.batch.unwrap_or(50),
            loss_row_count: MIN_LOSS_ROW_COUNT.max(context_row_count),
            context_row_count,
            uses_augmentation: false,
            default_step_count: None,
            early_stopping: Some(EarlyStoppingSchedule {
                max_epochs: 300,
                patience: 30,
                decay_factor: 0.98,
            }),
        }
    }

    fn get_min_row_count(&self, _card: &Card) -> usize {
        1_024
    }
}

fn resolve_widths(options: &TrainOptions) -> Result<Vec<usize>> {
    let default_depth = DEFAULT_WIDTHS.len() - 1;
    let depth = options.depth.unwrap_or(default_depth);
    let width_count = options.widths.len();
    match options.widths[..] {
        [] => Ok((0..=depth)
            .map(|layer| DEFAULT_WIDTHS[layer.min(default_depth)])
            .collect()),
        [width] => Ok(vec![width; depth + 1]),
        _ if width_count <= 15 && options.depth.is_none_or(|depth| depth + 1 == width_count) => {
            Ok(options.widths.clone())
        }
        _ => Err(Error::input(
            "--widths does not fit the depth",
            "give one width for all, or the first layer's and then one for each of up to 14 blocks",
        )),
    }
}
