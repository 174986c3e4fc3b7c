//! PLAID's CSV format: one `current,voltage` sample per line, without timestamps.

use std::path::Path;

use wattsplit_signal::{Error, Result};

use super::text::{LineReader, parse_number, split_fields};
use crate::options::WaveformOptions;
use crate::source::SampleSource;

const DEFAULT_SAMPLE_RATE: u32 = 30_000;
/// PLAID has two decimals.
const RESOLUTION: f32 = 0.01;
const BLOCK_LEN: usize = 4_096;
/// The number of lines searched for the first sample, past any title and header.
const MAX_PREAMBLE_LINES: usize = 8;

pub struct PlaidReader {
    lines: LineReader,
    sample_rate: u32,
    /// The column indices of the voltage and the current.
    columns: [usize; 2],
    first_sample: Option<[f32; 2]>,
}

fn parse_sample(line: &str) -> Option<[f32; 2]> {
    let mut fields = split_fields(line);
    let pair = [
        parse_number(fields.next()?)? as f32,
        parse_number(fields.next()?)? as f32,
    ];
    fields.next().is_none().then_some(pair)
}

/// Returns whether the file has two numeric columns, neither of timestamps, and at least one
/// alternating about zero.
pub fn contains_samples(path: &Path) -> bool {
    let mut block = [Vec::new(), Vec::new()];
    let Ok(mut reader) = PlaidReader::open(path, &WaveformOptions::default()) else {
        return false;
    };
    // A parse error is reported later, with a line number, when the file is read.
    let _ = reader.read_block(&mut block);
    let is_alternating = |samples: &Vec<f32>| {
        4 * samples.iter().filter(|sample| **sample < 0.0).count() > samples.len()
    };
    let is_timestamp_column = |samples: &Vec<f32>| {
        samples
            .iter()
            .any(|sample| (1e7..f32::MAX).contains(sample))
            || samples.is_sorted_by(|a, b| a < b)
    };
    block.iter().any(is_alternating) && !block.iter().any(is_timestamp_column)
}

impl PlaidReader {
    pub fn open(path: &Path, options: &WaveformOptions) -> Result<Self> {
        let mut lines = LineReader::open(path)?;
        let mut columns = [1, 0];
        let mut first_sample = None;
        for _ in 0..MAX_PREAMBLE_LINES {
            let Some(line) = lines.next_line()? else {
                break;
            };
            first_sample = parse_sample(line);
            if first_sample.is_some() {
                break;
            }
            let header: Vec<&str> = split_fields(line).collect();
            if matches!(header[..], [name, _] if name.starts_with(['v', 'V', 'u', 'U'])) {
                columns = [0, 1];
            }
        }
        columns = options.channels.unwrap_or(columns);
        if first_sample.is_none() || columns.iter().any(|column| *column > 1) {
            return Err(Error::input(
                "expected two columns of samples",
                "give current and voltage on every line",
            ));
        }
        Ok(Self {
            lines,
            sample_rate: options.sample_rate.unwrap_or(DEFAULT_SAMPLE_RATE),
            columns,
            first_sample,
        })
    }
}

impl SampleSource for PlaidReader {
    fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    fn resolution(&self) -> f32 {
        RESOLUTION
    }

    fn read_block(&mut self, channels: &mut [Vec<f32>; 2]) -> Result<bool> {
        for _ in 0..BLOCK_LEN {
            let sample = match self.first_sample.take() {
                None => match self.lines.next_line()? {
                    Some(line) => parse_sample(line),
                    None => return Ok(false),
                },
                pending => pending,
            };
            let hint = "give a current and a voltage on every line; the file may be truncated";
            let sample =
                sample.ok_or_else(|| self.lines.create_line_error("expected two numbers", hint))?;
            channels
                .iter_mut()
                .zip(self.columns)
                .for_each(|(samples, column)| samples.push(sample[column]));
        }
        Ok(true)
    }
}
