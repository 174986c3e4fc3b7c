//! Writes tables as Parquet.

use std::io;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use wattsplit_files::Output;
use wattsplit_signal::{Name, Table, Time};

/// The number of cells buffered before a row group is written.
const GROUP_CELLS: usize = 1 << 21;

pub(super) struct ParquetWriter {
    file: SerializedFileWriter<Output>,
    meters: Vec<(ByteArray, usize)>,
    times: Vec<Time>,
    columns: Vec<Vec<f32>>,
}

impl ParquetWriter {
    pub fn new(output: Output, has_meter: bool, names: &[Name]) -> io::Result<Self> {
        let field = |name: &str, physical, logical, repetition| {
            let builder = Type::primitive_type_builder(name, physical);
            builder
                .with_logical_type(logical)
                .with_repetition(repetition)
                .build()
                .map(Arc::new)
        };
        let mut fields = Vec::new();
        if has_meter {
            let text = Some(LogicalType::String);
            fields.push(field(
                "meter_id",
                Physical::BYTE_ARRAY,
                text,
                Repetition::REQUIRED,
            )?);
        }
        let instant = LogicalType::timestamp(true, TimeUnit::MICROS);
        fields.push(field(
            "time",
            Physical::INT64,
            Some(instant),
            Repetition::REQUIRED,
        )?);
        for name in names {
            fields.push(field(
                &name.to_string(),
                Physical::FLOAT,
                None,
                Repetition::OPTIONAL,
            )?);
        }
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_column_dictionary_enabled("meter_id".into(), true)
            .set_column_encoding("time".into(), Encoding::DELTA_BINARY_PACKED);
        let schema = Type::group_type_builder("table")
            .with_fields(fields)
            .build()?;
        let file =
            SerializedFileWriter::new(output, Arc::new(schema), Arc::new(properties.build()))?;
        Ok(Self {
            file,
            meters: Vec::new(),
            times: Vec::new(),
            columns: vec![Vec::new(); names.len()],
        })
    }

    pub fn write(&mut self, meter: Option<&str>, table: &Table) -> io::Result<()> {
        let group_rows = GROUP_CELLS / (self.columns.len() + 1) + 1;
        for start in (0..table.len()).step_by(group_rows) {
            let rows = start..table.len().min(start + group_rows);
            self.meters
                .extend(meter.map(|meter| (meter.into(), rows.len())));
            self.times.extend(&table.times()[rows.clone()]);
            for (target, source) in self.columns.iter_mut().zip(table.columns()) {
                target.extend(&source.values[rows.clone()]);
            }
            if self.times.len() >= group_rows {
                self.write_group().map_err(to_io_error)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Output> {
        if !self.times.is_empty() {
            self.write_group().map_err(to_io_error)?;
        }
        self.file.into_inner().map_err(to_io_error)
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        let mut columns = self.columns.iter_mut();
        while let Some(mut column) = group.next_column()? {
            match column.untyped() {
                ColumnWriter::ByteArrayColumnWriter(writer) => {
                    for (meter, rows) in self.meters.drain(..) {
                        writer.write_batch(&vec![meter; rows], None, None)?;
                    }
                }
                ColumnWriter::Int64ColumnWriter(writer) => {
                    writer.write_batch(&self.times, None, None)?;
                }
                ColumnWriter::FloatColumnWriter(writer) => {
                    let values = columns
                        .next()
                        .expect("the schema has a field for each column");
                    let levels: Vec<i16> = values
                        .iter()
                        .map(|value| value.is_finite().into())
                        .collect();
                    values.retain(|value| value.is_finite());
                    writer.write_batch(values, Some(&levels), None)?;
                    values.clear();
                }
                _ => unreachable!("the schema has no other type"),
            }
            column.close()?;
        }
        self.times.clear();
        group.close().map(drop)
    }
}

/// Preserves the `io::ErrorKind`, which distinguishes a closed pipe from a full disk.
fn to_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast()
            .map_or_else(io::Error::other, |cause| *cause),
        other => other.into(),
    }
}
