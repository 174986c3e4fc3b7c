//! Samples the examples of each optimiser step.

use std::ops::Range;

use fastrand::Rng;
use wattsplit_engine::Example;
use wattsplit_models::{Card, EncoderState, Head, NetworkSpec};

use crate::augmentation::{JitterAugmenter, MixingAugmenter};
use crate::config::TrainingConfig;
use crate::dataset::Dataset;
use crate::loss::Loss;
use crate::window::Window;

/// Images are grouped into examples of this size range, each with separate batch norm statistics.
const MIN_GROUP_SIZE: usize = 6;
const MAX_GROUP_SIZE: usize = 25;

/// An example depends only on the seed, the step and the index, so a run can be resumed exactly.
pub struct BatchSampler<'a> {
    data: &'a Dataset,
    card: &'a Card,
    spec: &'a NetworkSpec,
    config: &'a TrainingConfig,
    encoder_state: EncoderState,
    loss: Loss<'a>,
    jitter: Option<JitterAugmenter>,
    mixing: Option<MixingAugmenter<'a>>,
}

/// One window of a time series, or a group of images.
pub struct TrainingExample<'a> {
    head: &'a Head,
    loss: &'a Loss<'a>,
    input: Vec<f32>,
    first_loss_row: usize,
    labels: Vec<f32>,
    references: Vec<f32>,
}

impl<'a> BatchSampler<'a> {
    pub fn new(
        data: &'a Dataset,
        card: &'a Card,
        spec: &'a NetworkSpec,
        config: &'a TrainingConfig,
    ) -> Self {
        let uses_mixing = config.uses_augmentation && card.frame_width().is_none();
        Self {
            data,
            card,
            spec,
            config,
            encoder_state: spec.encoder.create_state(),
            loss: Loss::new(data, card, &spec.decoder, config.loss_rows_per_step()),
            jitter: card
                .frame_width()
                .filter(|_| config.uses_augmentation)
                .map(JitterAugmenter::new),
            mixing: uses_mixing.then(|| MixingAugmenter::new(data, card, &spec.decoder)),
        }
    }

    /// Returns the number of examples per step.
    pub fn example_count(&self) -> usize {
        let batch_size = self.config.batch_size;
        if self.config.loss_row_count != 1 {
            return batch_size;
        }
        let parallel_group_count = rayon::current_num_threads().min(batch_size / MIN_GROUP_SIZE);
        batch_size
            .div_ceil(MAX_GROUP_SIZE)
            .max(parallel_group_count)
    }

    /// Returns example `index` of the step with `seed`. `epoch` controls the augmentation strength.
    pub fn sample_example(&self, seed: u64, index: usize, epoch: f64) -> TrainingExample<'_> {
        let Self {
            data,
            card,
            spec,
            config,
            ..
        } = *self;
        let window_indices = (index..config.batch_size).step_by(self.example_count());
        let context_row_count =
            (config.context_row_count + card.lookahead).min(spec.network.history_row_count());
        let row_capacity = window_indices.len() * (config.loss_row_count + context_row_count);
        let mut example = TrainingExample {
            head: &spec.decoder.head,
            loss: &self.loss,
            input: Vec::with_capacity(row_capacity * spec.encoder.shape().element_count()),
            first_loss_row: 0,
            labels: Vec::new(),
            references: Vec::new(),
        };
        let mut encoder_state = self.encoder_state.clone();
        for window_index in window_indices {
            let window_seed = Rng::with_seed(seed.wrapping_add(window_index as u64)).u64(..);
            let mut random = Rng::with_seed(window_seed);
            let loss_rows = self.sample_loss_rows(&mut random);
            let mut window = Window::new(data, card, spec, loss_rows, config.context_row_count);
            if let Some(mixing) = &self.mixing {
                mixing.augment_window(&mut window, epoch, &mut random);
            }
            if let Some(jitter) = &self.jitter {
                jitter.augment_row(&mut window.readings, &mut random);
            }
            window.append_features(data, &mut encoder_state, &mut example.input);
            example.first_loss_row = window.first_loss_row();
            example
                .labels
                .extend_from_slice(window.get_loss_labels(data));
            example
                .references
                .extend(window.iter_references(data, &spec.decoder.reference));
        }
        example
    }

    fn sample_loss_rows(&self, random: &mut Rng) -> Range<usize> {
        let labelled_rows = &self.data.labelled_rows;
        let row_count = self.config.loss_row_count;
        let event_row = self
            .mixing
            .as_ref()
            .and_then(|mixing| mixing.sample_event_row(random));
        let row = event_row
            .unwrap_or_else(|| labelled_rows[random.usize(..labelled_rows.len())] as usize);
        // The window is shifted to stay inside the segment, so that no rows are wasted.
        let segment = self.data.find_segment(row);
        let max_start = (segment.end - self.card.lookahead).saturating_sub(row_count);
        let start = row
            .saturating_sub(random.usize(..row_count))
            .min(max_start)
            .max(segment.start);
        start..start + row_count
    }
}

impl Example for TrainingExample<'_> {
    fn input(&self) -> &[f32] {
        &self.input
    }

    fn first_loss_row(&self) -> usize {
        self.first_loss_row
    }

    fn compute_loss(&self, output: &mut [f32], output_gradient: &mut [f32]) -> f64 {
        self.head.activate_outputs(output);
        let row_count = self.references.len();
        let output_width = output.len() / row_count;
        let appliance_count = self.labels.len() / row_count;
        let outputs = output
            .chunks_exact(output_width)
            .zip(output_gradient.chunks_exact_mut(output_width));
        let targets = self
            .labels
            .chunks_exact(appliance_count)
            .zip(&self.references);
        outputs
            .zip(targets)
            .map(|((output, gradient), (labels, reference))| {
                f64::from(
                    self.loss
                        .compute_row_loss(output, labels, *reference, gradient),
                )
            })
            .sum()
    }
}
