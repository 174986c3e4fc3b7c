//! The CNN on signal images of Schirmer and Mporas (2022), and a lighter variant that is used if
//! the options name no image.

use wattsplit_engine::{Layer, OptimiserSettings};
use wattsplit_imaging::{FrameKind, ImageSpec, Imager, Method, Standardiser, frame_column_names};
use wattsplit_models::{
    Card, Decoder, Encoder, Head, ImageFeatures, NetworkSpec, is_current_sample,
};
use wattsplit_signal::{Error, Name, Quantity, Result};

use super::builder::NetworkBuilder;
use super::interface::{Architecture, DEFAULT_MIN_ROW_COUNT, Properties};
use crate::config::{EarlyStoppingSchedule, TrainingConfig};
use crate::dataset::Dataset;
use crate::heads::{fit_linear_head, fit_reference_signal, fit_state_mixture_head};
use crate::inputs::{InputCandidates, remove_duplicates};
use crate::options::TrainOptions;

struct LayerSizes {
    /// The filter count and kernel length of each convolution.
    convolutions: &'static [(usize, usize)],
    dense_widths: &'static [usize],
}

const PAPER_SIZES: LayerSizes = LayerSizes {
    convolutions: &[(30, 10), (30, 8), (40, 6), (50, 5), (50, 5)],
    dense_widths: &[512; 3],
};
/// An image has no more information than one frame, so more steps gain more than more filters.
const LIGHT_SIZES: LayerSizes = LayerSizes {
    convolutions: &[(16, 5); 2],
    dense_widths: &[128; 2],
};
/// The light network's samples per mains cycle, which resolve up to the ninth harmonic.
const LIGHT_WAVEFORM_WIDTH: usize = 20;
/// The default budget of the paper's network, in frames.
const DEFAULT_FRAME_COUNT: usize = 75_000;
const POOL_SIZE: usize = 5;
/// The approximate number of waveform rows on which the signal scales are fitted.
const SCALE_SAMPLE_SIZE: usize = 20_000;
/// The approximate number of images on which the plane standardisers are fitted.
const IMAGE_SAMPLE_SIZE: usize = 300;
/// Training on wider images would take gigabytes per thread.
const MAX_FRAME_WIDTH: usize = 128;

pub struct Cnn;

impl Architecture for Cnn {
    fn properties(&self) -> Properties {
        Properties {
            uses_images: true,
            max_held_out_row_count: 2_000,
            ..Properties::new("cnn")
        }
    }

    fn build_network(
        &self,
        card: &Card,
        options: &TrainOptions,
        data: &Dataset,
    ) -> Result<NetworkSpec> {
        let encoder = Encoder::Images(fit_features(card, options, data)?);
        let reference = fit_reference_signal(data, card);
        let (sizes, head) = if options.images.is_empty() {
            (
                LIGHT_SIZES,
                Head::StateMixture(fit_state_mixture_head(data, card, &reference)),
            )
        } else {
            (PAPER_SIZES, Head::Linear(fit_linear_head(data)))
        };
        let mut builder = NetworkBuilder::default();
        let mut node = builder.add_layer(Layer::BatchNorm {
            input: NetworkBuilder::INPUT,
        });
        for &(channel_count, length) in sizes.convolutions {
            let kernel = [if options.square_kernels { length } else { 1 }, length];
            node = builder.add_layer(Layer::Conv2d {
                input: node,
                kernel,
                channel_count,
                relu: true,
            });
            node = builder.add_layer(Layer::BatchNorm { input: node });
        }
        node = builder.add_layer(Layer::MaxPool {
            input: node,
            size: POOL_SIZE,
        });
        for &width in sizes.dense_widths {
            node = builder.add_hidden_layer(node, width);
        }
        builder.build_spec(&[node], card, encoder, Decoder { head, reference })
    }

    fn get_training_config(
        &self,
        card: &Card,
        spec: &NetworkSpec,
        options: &TrainOptions,
        _data: &Dataset,
    ) -> TrainingConfig {
        match spec.decoder.head {
            Head::StateMixture(_) => get_light_config(spec, options),
            _ => get_paper_config(card, options),
        }
    }

    /// Selects the waveform samples if there are any. Otherwise selects at most two signals: a
    /// power and the matching reactive power, or else the first two requested.
    fn select_inputs(&self, candidates: InputCandidates, options: &TrainOptions) -> Vec<Name> {
        let frame_width = candidates
            .available
            .iter()
            .filter(|name| is_current_sample(name))
            .count();
        if frame_width > 0 {
            return [
                frame_column_names(frame_width).concat(),
                candidates.find_mains(candidates.target),
            ]
            .concat();
        }
        let requested = &candidates.requested;
        let x = requested
            .iter()
            .find(|name| name.quantity() != Some(Quantity::Q))
            .unwrap_or(&requested[0]);
        let uses_two_signals = options.images.is_empty()
            || options
                .images
                .iter()
                .any(|method| method.uses_two_signals());
        let y = requested
            .iter()
            .find(|name| name.subject() == x.subject() && name.quantity() == Some(Quantity::Q))
            .or(requested.get(1).filter(|_| !options.inputs.is_empty()))
            .filter(|_| uses_two_signals);
        remove_duplicates([x].into_iter().chain(y).cloned())
    }

    fn get_min_row_count(&self, card: &Card) -> usize {
        if card.frame_width().is_some() {
            100
        } else {
            DEFAULT_MIN_ROW_COUNT
        }
    }
}

fn get_light_config(spec: &NetworkSpec, options: &TrainOptions) -> TrainingConfig {
    TrainingConfig {
        optimiser: OptimiserSettings {
            muon_layers: (2..spec.network.layers().len() - 1).collect(),
            ..OptimiserSettings::default()
        },
        learning_rate: 5e-3,
        batch_size: options.batch.unwrap_or(50),
        loss_row_count: 1,
        context_row_count: 0,
        uses_augmentation: true,
        default_step_count: Some(5_000),
        early_stopping: None,
    }
}

fn get_paper_config(card: &Card, options: &TrainOptions) -> TrainingConfig {
    let is_waveform = card.frame_width().is_some();
    let batch_size = options.batch.unwrap_or(match options.epochs {
        Some(_) if is_waveform => 50,
        Some(_) => 1_000,
        // On a fixed budget, many small batches are better than the paper's few large ones.
        None if is_waveform => (6 * rayon::current_num_threads()).clamp(12, 50),
        None => 50,
    });
    TrainingConfig {
        optimiser: OptimiserSettings::default(),
        learning_rate: 1e-3,
        batch_size,
        loss_row_count: 1,
        context_row_count: 0,
        uses_augmentation: is_waveform && options.epochs.is_none(),
        default_step_count: Some((DEFAULT_FRAME_COUNT / batch_size).max(200) as u64),
        early_stopping: Some(EarlyStoppingSchedule {
            max_epochs: if is_waveform { 100 } else { 50 },
            patience: if is_waveform { 15 } else { 10 },
            decay_factor: 1.0,
        }),
    }
}

/// Rejects a `frame_width` that is out of range, and options of an image that is not selected.
pub fn validate_image_options(options: &TrainOptions) -> Result<()> {
    if let Some(width) = options
        .frame_width
        .filter(|width| !(3..=MAX_FRAME_WIDTH).contains(width))
    {
        let hint = format!("give it 3 to {MAX_FRAME_WIDTH}");
        return Err(Error::input(
            format!("--frame-width cannot be {width}"),
            hint,
        ));
    }
    let validate_flag = |flag: &str, is_set: bool, methods: &[Method]| {
        if !is_set || options.images.iter().any(|method| methods.contains(method)) {
            return Ok(());
        }
        Err(Error::input(
            format!("--{flag} belongs to an image that is not selected"),
            format!("leave it out, or train a cnn with --image {}", methods[0]),
        ))
    };
    validate_flag("threshold", options.threshold.is_some(), &[Method::Rec])?;
    validate_flag("phase", options.phase, &[Method::Dfia])?;
    validate_flag("bins", options.bins.is_some(), &[Method::Mtf])?;
    validate_flag(
        "fitted-scale",
        options.fitted_scale,
        &[Method::Gaf, Method::Mtf],
    )
}

/// Returns the number of samples per mains cycle.
pub fn get_waveform_width(options: &TrainOptions) -> usize {
    let default_width = if options.images.is_empty() {
        LIGHT_WAVEFORM_WIDTH
    } else {
        FrameKind::Waveform.default_width()
    };
    options.frame_width.unwrap_or(default_width)
}

fn resolve_image_specs(card: &Card, options: &TrainOptions) -> Result<Vec<ImageSpec>> {
    let kind = if card.frame_width().is_some() {
        FrameKind::Waveform
    } else {
        FrameKind::LowFrequency
    };
    let width = card
        .frame_width()
        .or(options.frame_width)
        .unwrap_or(kind.default_width());
    let has_two_signals = card.inputs.len() > 1;
    let methods = match options.images[..] {
        [] if has_two_signals => vec![Method::Pq, Method::Rec],
        [] => vec![Method::Rec, Method::Gaf],
        _ => options.images.clone(),
    };
    if kind == FrameKind::Waveform
        && (card.lookahead > 0 || options.denoised || !options.inputs.is_empty())
    {
        return Err(Error::input(
            "a cnn of waveforms reads one mains cycle, just as it was recorded",
            "leave --lookahead, --inputs and --denoised out, or train another --model",
        ));
    }
    if card.lookahead >= width {
        let cause = format!("--lookahead reaches beyond the frame, which is {width} rows");
        return Err(Error::input(
            cause,
            "reduce --lookahead, or raise --frame-width",
        ));
    }
    let build_spec = |method: Method| {
        let mut spec = ImageSpec::new(method, width, kind);
        spec.threshold = options.threshold.filter(|_| method == Method::Rec);
        spec.phase = options.phase && method == Method::Dfia;
        spec.bin_count = options.bins.unwrap_or(spec.bin_count);
        spec.fitted_scale = (options.fitted_scale || options.images.is_empty())
            && matches!(method, Method::Gaf | Method::Mtf);
        spec.validate_options()?;
        if method.uses_two_signals() && !has_two_signals {
            let cause = format!(
                "the {method} image needs reactive power (mains.q) beside {}, \
                 and there is none among the inputs",
                card.inputs[0]
            );
            return Err(Error::input(
                cause,
                "use rec, gaf or mtf, which need one signal",
            ));
        }
        Ok(spec)
    };
    methods.into_iter().map(build_spec).collect()
}

/// Iterates over about `sample_size` evenly spaced labelled rows.
fn sample_rows(data: &Dataset, sample_size: usize) -> impl Iterator<Item = usize> {
    let stride = (data.labelled_rows.len() / sample_size) | 1;
    data.labelled_rows
        .iter()
        .step_by(stride)
        .map(|row| *row as usize)
}

fn fit_features(card: &Card, options: &TrainOptions, data: &Dataset) -> Result<ImageFeatures> {
    let mut specs = resolve_image_specs(card, options)?;
    let values_per_signal = card.frame_width().unwrap_or(1);
    let row_count = data.labelled_rows.len();
    let sample_size = if values_per_signal == 1 {
        row_count
    } else {
        SCALE_SAMPLE_SIZE.min(row_count)
    };
    let mut signals: [Vec<f32>; 2] = [0, 1].map(|signal| {
        sample_rows(data, sample_size)
            .flat_map(|row| {
                data.rows
                    .get_row(row)
                    .iter()
                    .skip(signal * values_per_signal)
                    .take(values_per_signal)
            })
            .copied()
            .collect()
    });
    // Subtracting the mean would make low and high power indistinguishable in the low-frequency pq
    // image.
    let scales = signals
        .each_ref()
        .map(|signal| Standardiser::fit(signal.iter().copied()).deviation);
    for (signal, scale) in signals.iter_mut().zip(scales) {
        signal.iter_mut().for_each(|value| *value /= scale);
    }
    for spec in &mut specs {
        spec.threshold = spec.threshold.map(|threshold| threshold / scales[0]);
        spec.fit(&signals[0], &signals[1]);
    }
    let plane_count = Imager::new(&specs)?.channel_count();
    let pixel_count = specs[0].width.pow(2);
    let identity = Standardiser {
        mean: 0.0,
        deviation: 1.0,
    };
    let mut features = ImageFeatures {
        specs,
        scales,
        planes: vec![identity; plane_count],
    };
    let pixels = compute_sample_images(&Encoder::Images(features.clone()), data);
    for (index, standardiser) in features.planes.iter_mut().enumerate() {
        let planes = pixels
            .chunks_exact(pixel_count)
            .skip(index)
            .step_by(plane_count);
        *standardiser = Standardiser::fit(planes.flatten().copied());
    }
    Ok(features)
}

fn compute_sample_images(encoder: &Encoder, data: &Dataset) -> Vec<f32> {
    let mut state = encoder.create_state();
    let mut pixels = Vec::new();
    for row in sample_rows(data, IMAGE_SAMPLE_SIZE) {
        state.reset();
        for past_row in row.saturating_sub(encoder.history_row_count())..row {
            state.push_history(data.rows.get_row(past_row));
        }
        state.encode_row(data.rows.get_row(row), 0.0, &mut pixels);
    }
    pixels
}
