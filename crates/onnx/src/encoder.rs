//! Translates the encoder.

use std::f32::consts::{FRAC_PI_2, TAU};
use std::iter::repeat_n;

use wattsplit_models::{DifferenceFeatures, Encoder, ImageFeatures};

use crate::graph::{TensorRef, concat};
use crate::history::HistoryAccess;

/// `input` is the readings or, for an image encoder, the images.
pub fn add_encoder<'g>(
    encoder: &Encoder,
    input: TensorRef<'g>,
    clock: Option<TensorRef<'g>>,
    history: &mut dyn HistoryAccess<'g>,
) -> TensorRef<'g> {
    let graph = input.graph;
    let mut features = match encoder {
        Encoder::Scaled(scaled) => vec![input / graph.add_vector(scaled.scales.iter().copied())],
        Encoder::Differences(differences) => add_difference_features(differences, input, history),
        Encoder::Images(images) => vec![standardise_images(images, input)],
    };
    features.extend(clock.map(|second| {
        ((second * (TAU / 86_400.0)).reshape(&[-1, 1]) + graph.add_vector([0.0, FRAC_PI_2]))
            .apply_unary("Sin")
    }));
    concat(1, features)
}

fn standardise_images<'g>(
    ImageFeatures { planes, .. }: &ImageFeatures,
    images: TensorRef<'g>,
) -> TensorRef<'g> {
    let sizes = [planes.len(), 1, 1];
    let means = images
        .graph
        .add_floats(&sizes, planes.iter().map(|plane| plane.mean));
    (images - means)
        / images
            .graph
            .add_floats(&sizes, planes.iter().map(|plane| plane.deviation))
}

fn add_difference_features<'g>(
    differences: &DifferenceFeatures,
    mains: TensorRef<'g>,
    history: &mut dyn HistoryAccess<'g>,
) -> Vec<TensorRef<'g>> {
    let DifferenceFeatures {
        means,
        standard_deviations,
        lags,
        rolling_minimum_windows,
        frequencies,
        ..
    } = differences;
    let graph = mains.graph;
    let input_count = standard_deviations.len();
    // The minima have the longest history. Creating the minima first lets the lags reuse the same
    // ring buffer.
    let minima: Vec<TensorRef> = rolling_minimum_windows
        .iter()
        .map(|window| history.compute_rolling_minimum(mains, input_count, *window))
        .collect();
    let mut baselines: Vec<TensorRef> = lags
        .iter()
        .map(|lag| history.delay_rows(mains, input_count, &[*lag]))
        .collect();
    baselines.extend(minima);
    baselines.push(graph.add_vector(means.iter().copied()));
    let baseline_count = baselines.len();
    let difference_count = baselines.len() * input_count;
    let by_input: Vec<usize> = (0..difference_count)
        .map(|index| index % baseline_count * input_count + index / baseline_count)
        .collect();
    let differences = concat(1, baselines.into_iter().map(|baseline| mains - baseline))
        .gather(1, graph.add_indices(&by_input));
    let scales = graph.add_vector(
        standard_deviations
            .iter()
            .flat_map(|deviation| repeat_n(1.0 / deviation, baseline_count)),
    );
    let differences = (differences * scales).clamp(
        -DifferenceFeatures::MAX_DIFFERENCE,
        DifferenceFeatures::MAX_DIFFERENCE,
    );
    let logs = (differences * DifferenceFeatures::LOG_GAIN).apply_unary("Asinh");
    let mut features = vec![differences, logs * 0.5];
    if !frequencies.is_empty() {
        let rates = graph.add_vector(
            frequencies
                .iter()
                .flat_map(|frequency| repeat_n(*frequency, 2 * difference_count)),
        );
        let phases = frequencies
            .iter()
            .flat_map(|_| [0.0, FRAC_PI_2])
            .flat_map(|phase| repeat_n(phase, difference_count));
        let angles =
            concat(1, repeat_n(logs, 2 * frequencies.len())) * rates + graph.add_vector(phases);
        features.push(angles.apply_unary("Sin") * 0.5);
    }
    features
}
