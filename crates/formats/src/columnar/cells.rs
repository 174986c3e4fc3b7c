//! A range of rows of one Parquet column, of any type.

use std::borrow::Cow;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;
use wattsplit_signal::{SECOND, Time, format_time};

use crate::text::timestamp::DAY;

/// The logical type of a column's integers or bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum CellType {
    Raw,
    /// The nanoseconds per unit, and whether the values are in UTC.
    Timestamp(i64, bool),
    Clock(i64),
    Date,
    /// The divisor of the stored integers.
    Decimal(f64),
}

impl CellType {
    pub fn from_descriptor(column: &ColumnDescriptor) -> Self {
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(timestamp)), _) => {
                Self::Timestamp(nanos(&timestamp.unit), timestamp.is_adjusted_to_u_t_c)
            }
            (Some(LogicalType::Time(clock)), _) => Self::Clock(nanos(&clock.unit)),
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Timestamp(1_000_000, true),
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Timestamp(1_000, true),
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::DECIMAL) => Self::Decimal(10_f64.powi(column.type_scale())),
            _ if column.physical_type() == parquet::basic::Type::INT96 => {
                Self::Timestamp(1_000, true)
            }
            _ => Self::Raw,
        }
    }
}

/// One value for each row. A null is `i64::MIN`, NaN or empty.
pub enum Cells {
    /// Times of any unit are converted to microseconds.
    Integers(Vec<i64>, CellType),
    Floats(Vec<f64>),
    Singles(Vec<f32>),
    Texts(Vec<ByteArray>),
}

pub const NULL: i64 = i64::MIN;

fn read_as<T: DataType, V: Clone>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    row_count: usize,
    null: V,
    convert: impl Fn(T::T) -> V,
) -> Result<Vec<V>> {
    let mut levels = Vec::with_capacity(row_count);
    let mut values = Vec::with_capacity(row_count);
    if reader
        .read_records(row_count, Some(&mut levels), None, &mut values)?
        .0
        != row_count
    {
        return Err(ParquetError::EOF("a column is too short".to_owned()));
    }
    let has_nulls = values.len() < row_count;
    let mut values = values.into_iter().map(convert);
    let cell = |level: i16| {
        if level == column.max_def_level() {
            values.next()
        } else {
            None
        }
    };
    Ok(if has_nulls {
        levels
            .into_iter()
            .map(cell)
            .map(|value| value.unwrap_or_else(|| null.clone()))
            .collect()
    } else {
        values.collect()
    })
}

impl Cells {
    pub fn read(
        reader: &mut ColumnReader,
        column: &ColumnDescriptor,
        row_count: usize,
    ) -> Result<Self> {
        let cell_type = CellType::from_descriptor(column);
        let micros = move |value: i64| match cell_type {
            CellType::Timestamp(1, _) | CellType::Clock(1) => value.div_euclid(1_000),
            CellType::Timestamp(nanos, _) | CellType::Clock(nanos) => {
                value.saturating_mul(nanos / 1_000)
            }
            CellType::Date => value.saturating_mul(DAY),
            _ => value,
        };
        let integers = |values: Vec<i64>| match cell_type {
            CellType::Decimal(divisor) => Self::Floats(
                values
                    .into_iter()
                    .map(|value| to_float(value) / divisor)
                    .collect(),
            ),
            _ => Self::Integers(values, cell_type),
        };
        let bytes = |values: Vec<ByteArray>| match (cell_type, column.logical_type_ref()) {
            (CellType::Decimal(divisor), _) => Self::Floats(
                values
                    .iter()
                    .map(|value| decode_big_endian(value.data()) / divisor)
                    .collect(),
            ),
            (_, Some(LogicalType::Uuid)) => Self::Texts(
                values
                    .iter()
                    .map(|value| format_uuid(value.data()).into_bytes().into())
                    .collect(),
            ),
            _ => Self::Texts(values),
        };
        let empty = || ByteArray::from("");
        Ok(match reader {
            ColumnReader::BoolColumnReader(reader) => {
                integers(read_as(reader, column, row_count, NULL, i64::from)?)
            }
            ColumnReader::Int32ColumnReader(reader) => {
                integers(read_as(reader, column, row_count, NULL, |value| {
                    micros(value.into())
                })?)
            }
            ColumnReader::Int64ColumnReader(reader) => {
                integers(read_as(reader, column, row_count, NULL, micros)?)
            }
            ColumnReader::Int96ColumnReader(reader) => {
                integers(read_as(reader, column, row_count, NULL, |value| {
                    value.to_micros()
                })?)
            }
            ColumnReader::FloatColumnReader(reader) => {
                Self::Singles(read_as(reader, column, row_count, f32::NAN, |value| value)?)
            }
            ColumnReader::DoubleColumnReader(reader) => {
                Self::Floats(read_as(reader, column, row_count, f64::NAN, |value| value)?)
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                bytes(read_as(reader, column, row_count, empty(), |value| value)?)
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => bytes(read_as(
                reader,
                column,
                row_count,
                empty(),
                ByteArray::from,
            )?),
        })
    }

    /// Formats the cell in `row` as CSV text.
    pub fn text(&self, row: usize) -> Cow<'_, [u8]> {
        let text = match self {
            Self::Texts(texts) => return texts[row].data().into(),
            Self::Singles(values) => values[row].to_string(),
            Self::Floats(values) => values[row].to_string(),
            Self::Integers(values, cell_type) => match (values[row], cell_type) {
                (NULL, _) => String::new(),
                (time, CellType::Timestamp(_, true)) => format_time(time),
                (time, CellType::Timestamp(_, false)) => format_time(time).replace('Z', ""),
                (time, CellType::Date) => format_time(time).replace("T00:00:00Z", ""),
                (time, CellType::Clock(_)) => format_time_of_day(time),
                (value, _) => value.to_string(),
            },
        };
        text.into_bytes().into()
    }

    pub fn equals_previous_row(&self, row: usize) -> bool {
        match self {
            Self::Integers(values, _) => values[row] == values[row - 1],
            Self::Floats(values) => values[row] == values[row - 1],
            Self::Singles(values) => values[row] == values[row - 1],
            Self::Texts(texts) => texts[row].data() == texts[row - 1].data(),
        }
    }
}

pub fn to_float(value: i64) -> f64 {
    if value == NULL {
        f64::NAN
    } else {
        value as f64
    }
}

fn format_time_of_day(time: Time) -> String {
    let second = time / SECOND;
    format!(
        "{:02}:{:02}:{:02}.{:06}",
        second / 3_600,
        second / 60 % 60,
        second % 60,
        time % SECOND
    )
}

fn decode_big_endian(bytes: &[u8]) -> f64 {
    let Some(first) = bytes.first() else {
        return f64::NAN;
    };
    bytes[1..]
        .iter()
        .fold(i128::from(*first as i8), |sum, byte| {
            sum.wrapping_shl(8) | i128::from(*byte)
        }) as f64
}

fn format_uuid(bytes: &[u8]) -> String {
    let format_byte = |(index, byte): (usize, &u8)| {
        format!(
            "{}{byte:02x}",
            if [4, 6, 8, 10].contains(&index) {
                "-"
            } else {
                ""
            }
        )
    };
    bytes.iter().enumerate().map(format_byte).collect()
}
