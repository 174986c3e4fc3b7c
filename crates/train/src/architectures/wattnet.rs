//! wattnet, the default model: an ensemble of small networks of gated dilated convolutions and
//! recurrences, on differences of the mains. See docs/wattnet.md.

use wattsplit_engine::{Layer, NodeId, OptimiserSettings};
use wattsplit_imaging::Standardiser;
use wattsplit_models::{Card, Decoder, DifferenceFeatures, Encoder, Head, NetworkSpec};
use wattsplit_signal::{Error, Quantity, Result, SECOND, Time};

use super::builder::{NetworkBuilder, convert_build_error};
use super::interface::{Architecture, Properties};
use crate::config::TrainingConfig;
use crate::dataset::Dataset;
use crate::ensemble::{Ensemble, build_ensemble};
use crate::heads::{fit_reference_signal, fit_state_mixture_head};
use crate::options::TrainOptions;
use crate::statistics::{collect_sorted_sample, get_quantile};

const HOUR: Time = 3_600 * SECOND;
const DEFAULT_MEMBER_COUNT: usize = 3;
const DEFAULT_WIDTH: usize = 32;
const DEFAULT_DEPTH: usize = 8;
/// The maximum time constant of a recurrence, in rows.
const MAX_TIME_CONSTANT: f32 = 128.0;
/// In rows times parameters: one to two minutes on two cores.
const DEFAULT_BUDGET: f64 = 3.3e12;
/// Further epochs do not improve the model.
const MAX_EPOCHS: f64 = 1_000.0;

pub struct Wattnet;

impl Architecture for Wattnet {
    fn properties(&self) -> Properties {
        Properties {
            has_blocks: true,
            is_ensemble: true,
            ..Properties::new("wattnet")
        }
    }

    fn build_network(
        &self,
        card: &Card,
        options: &TrainOptions,
        data: &Dataset,
    ) -> Result<NetworkSpec> {
        let width = match options.widths[..] {
            [] => DEFAULT_WIDTH,
            [width] => width,
            _ => {
                return Err(Error::input(
                    "wattnet has one width throughout",
                    "give --widths one number",
                ));
            }
        };
        let mut builder = NetworkBuilder::default();
        let trunk = add_trunk(
            &mut builder,
            card,
            width,
            options.depth.unwrap_or(DEFAULT_DEPTH),
        );
        let normalised = builder.add_layer(Layer::RmsNorm { input: trunk });
        let hidden = builder.add_hidden_layer(
            normalised,
            width * data.appliance_count.div_ceil(4).clamp(2, 4),
        );
        let reference = fit_reference_signal(data, card);
        let head = Head::StateMixture(fit_state_mixture_head(data, card, &reference));
        let encoder = Encoder::Differences(fit_features(card, data));
        let mut member =
            builder.build_spec(&[hidden], card, encoder, Decoder { head, reference })?;
        // The inputs are differences and the outputs are offsets from a level, so bf16 is precise
        // enough.
        member.network.bf16_input_and_output = true;
        let member_count = options.members.unwrap_or(DEFAULT_MEMBER_COUNT);
        let network = build_ensemble(&member.network, member_count)
            .map_err(|error| convert_build_error(card, error))?;
        Ok(NetworkSpec { network, ..member })
    }

    fn get_training_config(
        &self,
        _card: &Card,
        spec: &NetworkSpec,
        options: &TrainOptions,
        data: &Dataset,
    ) -> TrainingConfig {
        let layers = spec.network.layers();
        let is_inner = |index: &usize| {
            layers[*index]
                .list_inputs()
                .iter()
                .all(|(node, _)| *node != NetworkBuilder::INPUT)
        };
        let member_count = Ensemble::from_network(&spec.network).member_count;
        let mut config = TrainingConfig {
            optimiser: OptimiserSettings {
                betas: [0.9, 0.98],
                weight_decay: 0.03,
                max_gradient_norm: 1.0,
                muon_layers: (0..layers.len() - 1).filter(is_inner).collect(),
                // The output layer stores each member's weights divided by `member_count`.
                last_layer_lr_multiplier: 1.0 / member_count as f32,
            },
            learning_rate: 0.006,
            batch_size: options.batch.unwrap_or(8),
            loss_row_count: 384,
            context_row_count: 96,
            uses_augmentation: true,
            default_step_count: None,
            early_stopping: None,
        };
        let budget_limit =
            DEFAULT_BUDGET / (spec.network.parameter_count() * config.rows_per_step()) as f64;
        let epoch_limit =
            MAX_EPOCHS * data.labelled_rows.len() as f64 / config.loss_rows_per_step() as f64;
        config.default_step_count = Some(budget_limit.min(epoch_limit).max(200.0) as u64);
        config
    }
}

/// Appends the input projection and `depth` residual blocks with geometrically increasing dilation.
fn add_trunk(builder: &mut NetworkBuilder, card: &Card, width: usize, depth: usize) -> NodeId {
    let max_dilation = card.period.count_in(2 * HOUR).clamp(24, 256) as f32;
    let mut remaining_lookahead = card.lookahead;
    let mut trunk = builder.add_convolution(NetworkBuilder::INPUT, &[0], width);
    for block in 0..depth {
        let dilation = max_dilation
            .powf(block as f32 / (depth - 1).max(1) as f32)
            .round() as usize;
        // With look-ahead, a block has a third tap `delay` rows in the future, and delays the trunk
        // by as much.
        let delay = if block + 1 == depth || remaining_lookahead < 2 * dilation {
            remaining_lookahead
        } else {
            dilation
        };
        remaining_lookahead -= delay;
        let mut delays = vec![delay + dilation, delay, 0];
        delays.dedup();
        let normalised = builder.add_layer(Layer::RmsNorm { input: trunk });
        let gated = builder.add_gated_convolution(normalised, &delays, width, 0.0);
        let projected = builder.add_convolution(gated, &[0], width);
        trunk = builder.add_layer(Layer::Add {
            input: projected,
            skip: trunk,
            delay,
        });
        if block == depth / 3 || block == 2 * depth / 3 {
            trunk = add_recurrent_block(builder, trunk, width);
        }
    }
    trunk
}

fn add_recurrent_block(builder: &mut NetworkBuilder, trunk: NodeId, width: usize) -> NodeId {
    let normalised = builder.add_layer(Layer::RmsNorm { input: trunk });
    let input = builder.add_convolution(normalised, &[0], width);
    let gate = builder.add_convolution(normalised, &[0], width);
    let state = builder.add_layer(Layer::Recurrence {
        input,
        gate,
        min_update_rate: 1.0 / MAX_TIME_CONSTANT,
    });
    builder.add_layer(Layer::Add {
        input: state,
        skip: trunk,
        delay: 0,
    })
}

fn fit_features(card: &Card, data: &Dataset) -> DifferenceFeatures {
    let fit_input = |input: usize| {
        let sample = collect_sorted_sample(data.rows.iter_channel(input));
        // Winsorised, so that one outlier cannot dominate the standard deviation.
        let low = get_quantile(&sample, 0.0005);
        let high = get_quantile(&sample, 0.9995);
        let Standardiser { mean, deviation } =
            Standardiser::fit(sample.iter().map(|value| value.clamp(low, high)));
        let has_true_zero = !matches!(card.inputs[input].quantity(), None | Some(Quantity::V));
        let baseline = if has_true_zero { 0.0 } else { mean };
        (baseline, deviation.max(1e-3 * mean.abs()))
    };
    let (means, standard_deviations) = (0..card.inputs.len()).map(fit_input).unzip();
    let count_rows = |hours: Time| card.period.count_in(hours * HOUR);
    DifferenceFeatures {
        means,
        standard_deviations,
        lags: vec![1, 2, 3],
        rolling_minimum_windows: vec![count_rows(2).clamp(8, 720), count_rows(12).clamp(48, 2_880)],
        frequencies: vec![1.0, 2.0, 4.0, 8.0, 16.0],
        // With two days of data or less, the time of day would only be overfitted.
        uses_clock: data.labelled_rows.len() > count_rows(48),
    }
}
