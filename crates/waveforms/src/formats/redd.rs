//! REDD's high-frequency directory: one file for the voltage and one for each leg's current. Each
//! line has a Unix timestamp, a cycle count, and one representative cycle.

use std::ops::Range;
use std::path::Path;

use wattsplit_signal::{Error, Result, SECOND, Time};

use super::common::parse_unix_seconds;
use super::text::{LineReader, parse_number, split_fields};
use crate::aggregator::RowAggregator;
use crate::cycle::{align_cycle, dot_product};

pub const VOLTAGE_FILE_NAME: &str = "voltage.dat";
const CURRENT_FILE_NAMES: [&str; 2] = ["current_1.dat", "current_2.dat"];
const MAINS_FREQUENCY: f64 = 60.0;
/// The number of cycles in a day.
const MAX_CYCLE_COUNT: f64 = 86_400.0 * MAINS_FREQUENCY;
const CYCLE_LEN_RANGE: std::ops::RangeInclusive<usize> = 3..=20_000;

/// One line: a cycle that repeats throughout `time_range`.
struct Record {
    time_range: Range<Time>,
    samples: Vec<f32>,
}

/// Reads one file, with one record of look-ahead.
struct ChannelReader {
    file_name: &'static str,
    lines: LineReader,
    record: Option<Record>,
    next_record: Option<Record>,
}

impl ChannelReader {
    fn open(directory: &Path, file_name: &'static str) -> Result<Self> {
        let lines =
            LineReader::open(&directory.join(file_name)).map_err(|error| error.at(file_name))?;
        let mut channel = Self {
            file_name,
            lines,
            record: None,
            next_record: None,
        };
        channel.advance()?;
        channel.advance()?;
        Ok(channel)
    }

    fn advance(&mut self) -> Result<()> {
        self.record = self.next_record.take();
        self.next_record = self
            .read_record()
            .map_err(|error| error.at(self.file_name))?;
        // The exact cycle duration is unknown, so the next record's timestamp is a more accurate
        // end.
        if let (Some(record), Some(next_record)) = (&mut self.record, &self.next_record) {
            let tolerance = SECOND / 20 + (record.time_range.end - record.time_range.start) / 100;
            if (record.time_range.start..record.time_range.end + tolerance)
                .contains(&next_record.time_range.start)
            {
                record.time_range.end = next_record.time_range.start;
            }
        }
        Ok(())
    }

    fn read_record(&mut self) -> Result<Option<Record>> {
        let Some(line) = self.lines.next_line()? else {
            return Ok(None);
        };
        let numbers: Vec<f64> = split_fields(line)
            .map(parse_number)
            .collect::<Option<_>>()
            .unwrap_or_default();
        let has_expected_length = |samples: &[f64]| match &self.record {
            Some(previous) => samples.len() == previous.samples.len(),
            None => CYCLE_LEN_RANGE.contains(&samples.len()),
        };
        if let [seconds, cycle_count, samples @ ..] = &numbers[..]
            && let Some(start) = parse_unix_seconds(*seconds)
            && (0.0..=MAX_CYCLE_COUNT).contains(cycle_count)
            && has_expected_length(samples)
        {
            let time_range = start..start + (cycle_count / MAINS_FREQUENCY * SECOND as f64) as Time;
            return Ok(Some(Record {
                time_range,
                samples: samples.iter().map(|sample| *sample as f32).collect(),
            }));
        }
        Err(self.lines.create_line_error(
            "expected a Unix timestamp, a cycle count of at most a day, and one cycle of samples",
            "repair or remove the line; the file may be truncated",
        ))
    }
}

/// Joins the files on the timestamp, and sums the currents of the legs.
pub fn read_recording(directory: &Path, scale: [f32; 2], rows: &mut RowAggregator) -> Result<()> {
    let mut channels = vec![
        ChannelReader::open(directory, VOLTAGE_FILE_NAME)?,
        ChannelReader::open(directory, CURRENT_FILE_NAMES[0])?,
    ];
    if directory.join(CURRENT_FILE_NAMES[1]).exists() {
        channels.push(ChannelReader::open(directory, CURRENT_FILE_NAMES[1])?);
    }
    let mut processed_until = Time::MIN;
    let mut skipped_count = 0;
    while let Some(records) = channels
        .iter()
        .map(|channel| channel.record.as_ref())
        .collect::<Option<Vec<&Record>>>()
    {
        let start = records
            .iter()
            .map(|record| record.time_range.start)
            .fold(processed_until, Time::max);
        let end = records
            .iter()
            .map(|record| record.time_range.end)
            .fold(Time::MAX, Time::min);
        if start < end {
            let [voltage, current] = combine_legs(&records, scale)?;
            match align_cycle([&voltage, &current]) {
                Some(cycle) => rows.add_repeated_cycle(start..end, &cycle)?,
                None => skipped_count += 1,
            }
            processed_until = end;
        }
        let has_ended = |channel: &&mut ChannelReader| {
            channel
                .record
                .as_ref()
                .is_some_and(|record| record.time_range.end == end)
        };
        channels
            .iter_mut()
            .filter(has_ended)
            .try_for_each(ChannelReader::advance)?;
        if rows.is_done() {
            break;
        }
    }
    rows.warn_skipped_cycles(skipped_count);
    Ok(())
}

fn combine_legs(records: &[&Record], scale: [f32; 2]) -> Result<[Vec<f32>; 2]> {
    let voltage = &records[0].samples;
    let mut total = vec![0.0; voltage.len()];
    for Record { samples: leg, .. } in &records[1..] {
        if leg.len() != voltage.len() {
            return Err(Error::input(
                "the voltage and current files differ in cycle length",
                "use the files of one house",
            ));
        }
        // The legs' voltages have opposite signs, and only one is recorded. Neither leg exports, so
        // choose the sign that makes the active power positive.
        let factor = scale[1] * dot_product(voltage, leg).signum();
        total
            .iter_mut()
            .zip(leg)
            .for_each(|(total, sample)| *total += factor * sample);
    }
    Ok([
        voltage.iter().map(|sample| scale[0] * sample).collect(),
        total,
    ])
}
