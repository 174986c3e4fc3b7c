//! Single-threaded timing of a model on the local machine. All results are in microseconds.

use std::hint::black_box;
use std::time::{Duration, Instant};

use wattsplit_imaging::{FrameKind, Imager, copy_frame_ending_at};
use wattsplit_models::{Encoder, Model, SplitOptions};
use wattsplit_signal::{Result, Table};

use crate::frames::Frames;

/// A benchmark cycles through at most this many rows of the table.
const MAX_INPUT_ROWS: usize = 4_096;
const MIN_ROUND_COUNT: usize = 3;
/// The minimum duration of a measurement that appears in the results.
const MEASUREMENT_DURATION: Duration = Duration::from_millis(100);
/// The minimum duration of a measurement that only informs a time estimate.
const ESTIMATE_DURATION: Duration = Duration::from_millis(20);

struct Benchmark {
    min_duration: Duration,
    calls_per_round: usize,
}

impl Benchmark {
    /// Returns the time per call of `operation(call_index)`, as the median over rounds.
    fn measure_median(&self, mut operation: impl FnMut(usize)) -> f64 {
        let start_time = Instant::now();
        let mut round_means = Vec::new();
        while round_means.len() < MIN_ROUND_COUNT || start_time.elapsed() < self.min_duration {
            let first_call = round_means.len() * self.calls_per_round;
            let round_start = Instant::now();
            (first_call..first_call + self.calls_per_round).for_each(&mut operation);
            round_means
                .push(round_start.elapsed().as_secs_f64() * 1e6 / self.calls_per_round as f64);
        }
        round_means.sort_by(f64::total_cmp);
        round_means[round_means.len() / 2]
    }

    /// Returns the time per row when `model` infers `batch_size` rows of `table` at a time.
    fn measure_stream(&self, model: &Model, table: &Table, batch_size: usize) -> Result<f64> {
        let card = model.card();
        let mut stream = model.stream(&SplitOptions::default())?;
        let columns: Vec<&[f32]> = card
            .inputs
            .iter()
            .filter_map(|name| table.column(name))
            .collect();
        let mut rows: Vec<Vec<f32>> = (0..table.len())
            .map(|row| {
                columns
                    .iter()
                    .map(|column| column[row])
                    .collect::<Vec<f32>>()
            })
            .filter(|row| row.iter().all(|value| !value.is_nan()))
            .take(MAX_INPUT_ROWS)
            .collect();
        // `table` may have no complete row.
        rows.push(card.imputation_values.clone());
        let consume_estimates = |_, estimates: &[f32]| _ = black_box(estimates);
        Ok(self.measure_median(|call_index| {
            let timestamp = call_index as i64 * card.period.micros();
            stream.enqueue(timestamp, &rows[call_index % rows.len()], consume_estimates);
            if (call_index + 1) % batch_size == 0 {
                stream.run_queued(consume_estimates);
            }
        }))
    }
}

/// Measures the time from a reading to the estimate, with readings processed one at a time.
pub fn measure_sample_latency(model: &Model, table: &Table) -> Result<f64> {
    let benchmark = Benchmark {
        min_duration: MEASUREMENT_DURATION,
        calls_per_round: 32,
    };
    benchmark.measure_stream(model, table, 1)
}

/// Estimates the time per row of batched inference.
pub fn estimate_batched_row_time(model: &Model, table: &Table) -> Result<f64> {
    let has_image_input =
        matches!(model.network(), Some((spec, _)) if spec.network.shapes()[0].side > 1);
    let batch_size = if has_image_input { 4 } else { 96 };
    let benchmark = Benchmark {
        min_duration: ESTIMATE_DURATION,
        calls_per_round: batch_size,
    };
    benchmark.measure_stream(model, table, batch_size)
}

/// Measures the time to compute the images of one frame. Returns `None` if `model` uses no images.
pub fn measure_image_latency(model: &Model, table: &Table) -> Option<f64> {
    let Encoder::Images(encoder) = &model.network()?.0.encoder else {
        return None;
    };
    let imager = Imager::new(&encoder.specs).ok()?;
    let width = imager.width();
    let inputs = &model.card().inputs;
    let table = table.rows(0..table.len().min(MAX_INPUT_ROWS));

    let mut channels = Frames::from_table(&table).channels;
    for (channel_index, samples) in channels.iter_mut().enumerate() {
        if encoder.specs[0].kind == FrameKind::LowFrequency {
            let signal = table.column(&inputs[channel_index.min(inputs.len() - 1)])?;
            samples.resize(table.len() * width, 0.0);
            for (row, frame) in samples.chunks_mut(width).enumerate() {
                copy_frame_ending_at(signal, row, frame);
            }
        }
        for sample in samples {
            *sample /= encoder.scales[channel_index];
        }
    }

    let mut image = vec![0.0; imager.image_len()];
    let mut scratch = imager.create_scratch();
    let benchmark = Benchmark {
        min_duration: MEASUREMENT_DURATION,
        calls_per_round: 64,
    };
    Some(benchmark.measure_median(|call_index| {
        let offset = call_index % table.len() * width;
        let [x, y] = channels
            .each_ref()
            .map(|samples| &samples[offset..][..width]);
        imager.compute_image(x, y, black_box(&mut image), &mut scratch);
    }))
}
