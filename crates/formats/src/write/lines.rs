//! Formats rows as CSV or JSON Lines.

use std::io::{self, Write};

use wattsplit_signal::{Name, SECOND, Time, format_time};

use crate::text::looks_like_formula;

/// The text format of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFormat {
    /// Comma-separated, under a header.
    Csv,
    /// One JSON object a line.
    JsonLines,
}

/// Formats the rows of one set of columns.
#[derive(Clone)]
pub(super) struct RowFormatter {
    format: RowFormat,
    /// The text before the timestamp. `labels` has the text before each JSON value.
    row_prefix: String,
    labels: Vec<String>,
    day: Time,
    date: String,
}

impl RowFormatter {
    pub fn new(format: RowFormat, meter: Option<&str>, names: &[Name]) -> Self {
        let json = |text: &str| serde_json::Value::from(text).to_string();
        let row_prefix = match (format, meter) {
            (RowFormat::Csv, None) => String::new(),
            (RowFormat::Csv, Some(meter)) => csv_cell(meter) + ",",
            (RowFormat::JsonLines, None) => "{\"time\":\"".to_owned(),
            (RowFormat::JsonLines, Some(meter)) => {
                format!("{{\"meter_id\":{},\"time\":\"", json(meter))
            }
        };
        let labels = names
            .iter()
            .map(|name| format!(",{}:", json(&name.to_string())))
            .collect();
        Self {
            format,
            row_prefix,
            labels,
            day: Time::MIN,
            date: String::new(),
        }
    }

    pub fn append_row(
        &mut self,
        time: Time,
        values: impl Iterator<Item = f32>,
        line: &mut Vec<u8>,
    ) {
        line.extend_from_slice(self.row_prefix.as_bytes());
        self.append_time(time, line);
        if self.format == RowFormat::Csv {
            for value in values {
                line.push(b',');
                if value.is_finite() {
                    append_number(value, line);
                }
            }
        } else {
            line.push(b'"');
            for (label, value) in self.labels.iter().zip(values) {
                line.extend_from_slice(label.as_bytes());
                if value.is_finite() {
                    append_number(value, line)
                } else {
                    line.extend_from_slice(b"null")
                }
            }
            line.push(b'}');
        }
        line.push(b'\n');
    }

    fn append_time(&mut self, time: Time, line: &mut Vec<u8>) {
        const DAY: Time = 86_400 * SECOND;
        if time.div_euclid(DAY) != self.day {
            use std::fmt::Write;
            self.day = time.div_euclid(DAY);
            self.date.clear();
            // Writing into a string cannot fail.
            let _ = match jiff::Timestamp::from_microsecond(time) {
                Ok(timestamp) => write!(
                    self.date,
                    "{}",
                    jiff::tz::Offset::UTC.to_datetime(timestamp).date()
                ),
                Err(_) => self
                    .date
                    .write_str(format_time(time).split('T').next().unwrap_or_default()),
            };
        }
        let second = time.rem_euclid(DAY) / SECOND;
        let micros = time.rem_euclid(SECOND);
        let [h, m, s] = [second / 3_600, second / 60 % 60, second % 60].map(|part| part as u8);
        let tens = |part: u8| b'0' + part / 10;
        let ones = |part: u8| b'0' + part % 10;
        line.extend_from_slice(self.date.as_bytes());
        line.extend_from_slice(&[
            b'T',
            tens(h),
            ones(h),
            b':',
            tens(m),
            ones(m),
            b':',
            tens(s),
            ones(s),
        ]);
        // Writing into a vector cannot fail.
        let _ = match micros {
            0 => Ok(()),
            _ if micros % 1_000 == 0 => write!(line, ".{:03}", micros / 1_000),
            _ => write!(line, ".{micros:06}"),
        };
        line.push(b'Z');
    }
}

/// Appends the shortest text that round-trips to `value`.
fn append_number(value: f32, line: &mut Vec<u8>) {
    if value == 0.0 {
        return line.push(b'0');
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(value).as_bytes();
    line.extend_from_slice(text.strip_suffix(b".0").unwrap_or(text));
}

/// Formats `text` as one CSV cell, escaped so that a spreadsheet does not evaluate a formula.
pub fn csv_cell(text: &str) -> String {
    let guard = if looks_like_formula(text) { "'" } else { "" };
    if text.contains([',', ';', '"', '\t', '\r', '\n']) || text.starts_with('#') {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

pub(super) fn format_header(format: RowFormat, has_meter: bool, names: &[Name]) -> String {
    let cells: String = names
        .iter()
        .map(|name| format!(",{}", csv_cell(&name.to_string())))
        .collect();
    match format {
        RowFormat::Csv => format!("{}time{cells}\n", if has_meter { "meter_id," } else { "" }),
        RowFormat::JsonLines => String::new(),
    }
}

/// Writes rows one at a time, without allocating. Rows are buffered until [`RowWriter::flush`].
pub struct RowWriter<W: Write> {
    output: W,
    formatter: RowFormatter,
    pending: Vec<u8>,
}

impl<W: Write> RowWriter<W> {
    const BUFFER: usize = 1 << 16;

    /// Creates a writer of `time` and the columns `names`. The first flush writes the CSV header.
    pub fn new(output: W, format: RowFormat, names: &[Name]) -> Self {
        let mut pending = format_header(format, false, names).into_bytes();
        pending.reserve(2 * Self::BUFFER);
        Self {
            output,
            formatter: RowFormatter::new(format, None, names),
            pending,
        }
    }

    /// Adds a row, with NaN for what is unmeasured.
    pub fn write(&mut self, time: Time, values: &[f32]) -> io::Result<()> {
        self.formatter
            .append_row(time, values.iter().copied(), &mut self.pending);
        if self.pending.len() >= Self::BUFFER {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Writes all buffered rows and flushes the output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.output.write_all(&self.pending)?;
        self.pending.clear();
        self.output.flush()
    }
}
