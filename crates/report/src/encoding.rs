//! The compact encoding of the timeline's series. `data.js` decodes this format.

use std::io::Write;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rayon::prelude::*;
use serde::Serialize;
use wattsplit_signal::{Table, Time};

/// One year at one minute for twenty loads, which a phone still renders quickly. Larger tables are
/// downsampled by averaging.
const MAX_VALUE_COUNT: usize = 12_000_000;

/// Series on a common time grid. Each string holds integers, encoded as deltas, zigzag varints,
/// zlib and finally base64.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EncodedSeries {
    /// The spacing of the grid, in ms.
    period: f64,
    row_count: usize,
    /// Each row's timestamp divided by `period`.
    grid_indices: String,
    /// The quantisation step of `series`.
    resolution: f32,
    /// Twice each quantised value. An unmeasured value is the previous integer with the low bit
    /// set.
    series: Vec<String>,
}

impl EncodedSeries {
    pub fn new(table: &Table, rows: Range<usize>, series: &[&[f32]], resolution: f32) -> Self {
        let min_factor = (rows.len() * (series.len() + 1))
            .div_ceil(MAX_VALUE_COUNT)
            .max(1);
        let factor = [1, 2, 5, 10, 15, 30, 60]
            .into_iter()
            .find(|factor| *factor >= min_factor)
            .unwrap_or(min_factor);
        let period = table.period().micros() * factor as Time;
        let groups = || {
            table.times()[rows.clone()]
                .chunk_by(|a, b| factor > 1 && a.div_euclid(period) == b.div_euclid(period))
        };
        let encode_series = |values: &&[f32]| {
            let mut remaining = &values[rows.clone()];
            let mut previous = 0;
            encode_integers(groups().map(|group| {
                let measured = remaining
                    .split_off(..group.len())
                    .unwrap_or_default()
                    .iter()
                    .filter(|value| value.is_finite());
                let (sum, count) =
                    measured.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
                let quantised = (sum / count / resolution).round_ties_even();
                previous = if count > 0.0 {
                    2 * i64::from(quantised as i32)
                } else {
                    previous | 1
                };
                previous
            }))
        };
        Self {
            period: period as f64 / 1e3,
            row_count: groups().count(),
            grid_indices: encode_integers(groups().map(|group| group[0].div_euclid(period))),
            resolution,
            series: series.par_iter().map(encode_series).collect(),
        }
    }
}

fn encode_integers(numbers: impl Iterator<Item = i64>) -> String {
    let mut bytes = Vec::new();
    let mut previous = 0;
    for number in numbers {
        let delta = number - std::mem::replace(&mut previous, number);
        let mut zigzag = ((delta << 1) ^ (delta >> 63)) as u64;
        while zigzag >= 0x80 {
            bytes.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        bytes.push(zigzag as u8);
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(3));
    let compressed = encoder.write_all(&bytes).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(compressed.expect("writing to memory cannot fail"))
}
