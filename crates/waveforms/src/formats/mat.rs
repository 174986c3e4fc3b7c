//! The imaging paper's `reddNHF.mat`: `data[T, 1 + W, 2]`, with the timestamp at `[:, 0, 0]`,
//! followed by one cycle of voltage and of current.

use std::path::Path;

use wattsplit_formats::read_mat_array;
use wattsplit_signal::{Column, Error, Result, Table};

use super::common::parse_unix_seconds;
use crate::aggregator::RowAggregator;
use crate::cycle::align_cycle;
use crate::features::{CycleSums, FeatureExtractor, list_column_names};
use crate::options::WaveformOptions;

pub fn contains_cycles(path: &Path) -> bool {
    // Checking the file name first avoids reading a large file twice.
    path.file_stem()
        .is_some_and(|stem| stem.to_string_lossy().ends_with("HF"))
        || matches!(read_mat_array(path, "data"), Ok(Some((shape, _))) if shape.len() == 3)
}

pub fn read_recording(
    path: &Path,
    scale: [f32; 2],
    options: &WaveformOptions,
    rows: &mut RowAggregator,
) -> Result<()> {
    // Errors from `read_mat_array` already include the path.
    let array = read_mat_array(path, "data")
        .inspect_err(|error| rows.located_error = Some(error.clone()))?;
    let (shape, data) = array.unwrap_or_default();
    let [row_count, stride @ 4..=20_000, 2] = shape[..] else {
        return Err(Error::input(
            "expected an array `data` of shape T x (1 + W) x 2",
            "give the high-frequency file, and the low-frequency one with --labels",
        ));
    };
    let extractor = FeatureExtractor::new(stride - 1, options.frame_width);
    let mut sums = CycleSums::default();
    let mut columns: Vec<Column> = list_column_names(options.frame_width)
        .into_iter()
        .map(|name| Column::new(name, Vec::new()))
        .collect();
    let mut timestamps = Vec::new();
    for row in 0..row_count {
        let [voltage, current] = [0, 1].map(|channel| {
            let plane = options
                .channels
                .map_or(channel, |channels| channels[channel].min(1));
            let sample = |point: usize| {
                data[row + row_count * (point + stride * plane)] as f32 * scale[channel]
            };
            (1..stride).map(sample).collect::<Vec<f32>>()
        });
        let Some((timestamp, cycle)) =
            parse_unix_seconds(data[row]).zip(align_cycle([&voltage, &current]))
        else {
            continue;
        };
        sums.clear();
        sums.add_cycle(&cycle, 1.0);
        timestamps.push(timestamp);
        columns
            .iter_mut()
            .zip(extractor.compute_row(&sums))
            .for_each(|(column, value)| column.values.push(value));
    }
    rows.warn_skipped_cycles(row_count - timestamps.len());
    // The labels are resampled in the same way, which keeps the two files paired by row.
    rows.emit_chunk(
        Table::from_readings(options.period, timestamps, columns)?
            .between(options.from, options.until),
    )
}
