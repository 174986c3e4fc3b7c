//! Reads NILMTK's HDF5: a pandas table for each meter, and pickled metadata.

use std::collections::{BTreeMap, HashMap};

use hdf5_reader::group::Group;
use hdf5_reader::{Attribute, ByteOrder, Dataset, Datatype, FilterRegistry, Hdf5File, OpenOptions};
use wattsplit_signal::{Error, Quantity, Result};

use super::blosc;
use super::pickle::{Pickle, Value};
use crate::describe::series::Series;
use crate::describe::unit::Unit;
use crate::describe::words::{number_duplicates, to_slug};
use crate::describe::{Format, Shape};
use crate::guard::{call_library, corrupt_file_error};
use crate::input::{Input, select_house};
use crate::limits;
use crate::parse::ParsedSources;
use crate::parse::batch::Batch;
use crate::parse::block::Block;
use crate::text::timestamp::VALID_RANGE;

fn not_nilmtk_error(cause: &str) -> Error {
    Error::input(
        format!("it is HDF5, but not NILMTK's: {cause}"),
        "convert it with NILMTK, or save it as CSV or Parquet",
    )
}

fn parse_pickle(attribute: Result<Attribute>) -> Option<Pickle> {
    Pickle::parse(&attribute.ok()?.raw_data)
}

/// Returns the sorted numbers of the subgroups named `prefix` followed by a number.
fn list_numbered_groups(group: &Group, prefix: &str) -> Result<Vec<u32>> {
    let (names, _) = call_library(|| group.member_names())?;
    let mut numbers: Vec<u32> = names
        .iter()
        .filter_map(|name| name.strip_prefix(prefix)?.parse().ok())
        .collect();
    numbers.sort_unstable();
    limits::check_columns(numbers.len()).map(|()| numbers)
}

pub fn read(input: &Input, parsed: &mut ParsedSources) -> Result<()> {
    let mut filters = FilterRegistry::new();
    let filter_error = || {
        hdf5_reader::error::Error::FilterError("a Blosc chunk cannot be decompressed".to_owned())
    };
    filters.register(
        blosc::FILTER,
        Box::new(move |_, compressed, _| {
            blosc::decompress(compressed, limits::MAX_HDF5_CHUNK_BYTES).ok_or_else(filter_error)
        }),
    );
    let options = OpenOptions::default()
        .with_filter_registry(filters)
        .with_chunk_cache_bytes(0)
        .with_max_chunk_bytes(limits::MAX_HDF5_CHUNK_BYTES);
    // A memory map would count the whole file towards the process's resident memory.
    let file = call_library(|| {
        Hdf5File::from_storage_with_options(
            std::sync::Arc::new(hdf5_reader::FileStorage::open(input.path())?),
            options,
        )
    })?;
    let houses = list_numbered_groups(&call_library(|| file.root_group())?, "building")?;
    let house = select_house(houses, &parsed.options.mapping)?
        .ok_or_else(|| not_nilmtk_error("it has no group building1"))?;
    let building = call_library(|| file.group(&format!("/building{house}")))?;
    let meters = list_numbered_groups(&call_library(|| building.group("elec"))?, "meter")?;
    let metadata = parse_pickle(call_library(|| building.attribute("metadata")));
    parsed.begin_source(input, Format::Product("NILMTK HDF5"), false);
    for (meter, load) in assign_loads(&meters, metadata.as_ref().map(Pickle::root)) {
        let path = format!("/building{house}/elec/meter{meter}");
        let table = call_library(|| file.dataset(&format!("{path}/table")))
            .map_err(|_| not_nilmtk_error("a meter has no table"));
        table
            .and_then(|table| read_meter(&table, meter, &load, parsed))
            .map_err(|error| error.at(path))?;
    }
    Ok(())
}

/// The load that a meter measures. `is_part` is set if the load has several meters.
struct Load {
    subject: String,
    is_part: bool,
}

fn assign_loads(meters: &[u32], metadata: Option<Value>) -> BTreeMap<u32, Load> {
    let part = |key: &str| metadata.and_then(|metadata| metadata.get(key));
    let described: HashMap<i64, Value> = part("elec_meters")
        .iter()
        .flat_map(|all| all.pairs())
        .filter_map(|(number, meter)| Some((number.integer()?, meter)))
        .collect();
    let has_flag = |meter: u32, flag: &str| {
        described
            .get(&meter.into())
            .and_then(|meter| meter.get(flag)?.integer())
            == Some(1)
    };
    let mut unassigned: Vec<u32> = meters
        .iter()
        .copied()
        .filter(|meter| !has_flag(*meter, "disabled"))
        .collect();
    let mut groups: Vec<Vec<u32>> = unassigned
        .extract_if(.., |meter| has_flag(*meter, "site_meter"))
        .map(|meter| vec![meter])
        .collect();
    let mut names = vec!["mains".to_owned(); groups.len()];
    let mut appliances: Vec<Value> = part("appliances")
        .iter()
        .flat_map(|all| all.items())
        .take(limits::MAX_COLUMNS)
        .collect();
    appliances.sort_by_key(|appliance| {
        appliance.get("dominant_appliance").and_then(Value::integer) != Some(1)
    });
    for appliance in appliances {
        let meter_numbers: Vec<i64> = appliance
            .get("meters")
            .iter()
            .flat_map(|all| all.items())
            .filter_map(Value::integer)
            .take(16)
            .collect();
        let group: Vec<u32> = unassigned
            .extract_if(.., |meter| meter_numbers.contains(&(*meter).into()))
            .collect();
        if !group.is_empty() {
            names.push(to_slug(
                appliance
                    .get("type")
                    .and_then(Value::text)
                    .unwrap_or("unknown"),
            ));
            groups.push(group);
        }
    }
    names.extend(unassigned.iter().map(|meter| format!("meter{meter}")));
    groups.extend(unassigned.into_iter().map(|meter| vec![meter]));
    number_duplicates(&mut names);
    let load = |(group, subject): (Vec<u32>, String)| {
        let is_part = group.len() > 1;
        group.into_iter().map(move |meter| {
            (
                meter,
                Load {
                    subject: subject.clone(),
                    is_part,
                },
            )
        })
    };
    groups.into_iter().zip(names).flat_map(load).collect()
}

/// The offset and type of a number in a row.
#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    size: usize,
    is_float: bool,
}

impl Field {
    fn new(offset: usize, datatype: &Datatype) -> Option<Self> {
        match *datatype {
            Datatype::FloatingPoint {
                size: size @ (4 | 8),
                byte_order: ByteOrder::LittleEndian,
            } => Some(Self {
                offset,
                size: size.into(),
                is_float: true,
            }),
            Datatype::FixedPoint {
                size: size @ (2 | 4 | 8),
                signed: true,
                byte_order: ByteOrder::LittleEndian,
            } => Some(Self {
                offset,
                size: size.into(),
                is_float: false,
            }),
            _ => None,
        }
    }

    fn integer(self, row: &[u8]) -> i64 {
        match row[self.offset..][..self.size] {
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] => i64::from_le_bytes([a, b, c, d, e, f, g, h]),
            ref bytes => {
                let whole = bytes
                    .iter()
                    .fold(0, |whole, byte| whole >> 8 | u64::from(*byte) << 56);
                whole as i64 >> (64 - 8 * self.size)
            }
        }
    }

    fn read_number(self, row: &[u8]) -> f64 {
        match (self.is_float, self.size, self.integer(row)) {
            (true, 4, bits) => f32::from_bits(bits as u32).into(),
            (true, _, bits) => f64::from_bits(bits as u64),
            (false, _, integer) => integer as f64,
        }
    }
}

fn describe_series(meter: u32, measurement: Value, load: &Load) -> Series {
    let words: Vec<&str> = measurement
        .items()
        .chain([measurement])
        .filter_map(Value::text)
        .take(2)
        .collect();
    let label = format!("meter{meter} {}", words.join(" ").trim());
    let quantity = match words[..] {
        ["power", "active" | ""] | ["power"] => Quantity::P,
        ["power", "reactive"] => Quantity::Q,
        ["power", "apparent"] => Quantity::S,
        ["current", ..] => Quantity::I,
        ["voltage", ..] if load.subject.starts_with("mains") => Quantity::V,
        _ => return Series::ignored(&label, "is not needed"),
    };
    match load.is_part {
        true => Series::new_term(
            &label,
            &format!("meter{meter}"),
            Unit::from_quantity(quantity),
            &load.subject,
            1.0,
        ),
        false => Series::new(&label, &load.subject, Unit::from_quantity(quantity)),
    }
}

fn read_meter(table: &Dataset, meter: u32, load: &Load, parsed: &mut ParsedSources) -> Result<()> {
    let (Datatype::Compound { size, fields }, &[rows]) = (table.dtype(), table.shape()) else {
        return Err(not_nilmtk_error("a meter is no table"));
    };
    let size = *size as usize;
    let mut index = None;
    let mut columns = Vec::new();
    let mut all = Vec::new();
    for field in fields {
        let offset = field.byte_offset as usize;
        let (base, count) = match &field.datatype {
            Datatype::Array { base, dims } => {
                (&**base, dims.first().map_or(0, |count| *count as usize))
            }
            single => (single, 1),
        };
        let Some(first) = Field::new(offset, base)
            .filter(|first| count.saturating_mul(first.size).saturating_add(offset) <= size)
        else {
            continue;
        };
        if field.name == "index" {
            index = Some(first).filter(|_| count == 1);
        } else if let Some(names) = parse_pickle(call_library(|| {
            table.attribute(&format!("{}_kind", field.name))
        })) {
            for (position, measurement) in names.root().items().take(count).enumerate() {
                all.push(Series {
                    column: columns.len(),
                    ..describe_series(meter, measurement, load)
                });
                columns.push(Field {
                    offset: offset + position * first.size,
                    ..first
                });
                limits::check_columns(columns.len())?;
            }
        }
    }
    let index = index.ok_or_else(|| not_nilmtk_error("a meter's table has no index"))?;
    let kind = call_library(|| table.attribute("index_kind"))
        .map(|kind| String::from_utf8_lossy(&kind.raw_data).into_owned())
        .unwrap_or_default();
    let units = [("[us", 1), ("[ms", 1_000), ("[s", 1_000_000)];
    let micros = units
        .into_iter()
        .find(|(unit, _)| kind.contains(unit))
        .map(|(_, micros)| micros);
    let mut ingestor = parsed.create_ingestor(Shape::Wide(all))?;
    let mut chunks = call_library(|| table.iter_chunks())?;
    while !ingestor.selected.is_empty()
        && let Some(chunk) = call_library(|| chunks.next().transpose())?
    {
        let filled = rows.saturating_sub(chunk.offsets().first().copied().unwrap_or(0)) as usize;
        let rows = || chunk.bytes().chunks_exact(size).take(filled);
        let time = |row| {
            micros.map_or(index.integer(row) / 1_000, |micros| {
                index.integer(row).saturating_mul(micros)
            })
        };
        let times: Vec<_> = rows().map(time).collect();
        if !times.iter().all(|time| VALID_RANGE.contains(time)) {
            return Err(corrupt_file_error("a time is out of range"));
        }
        let buffers = ingestor
            .selected
            .iter()
            .flat_map(|selected| {
                selected.build_buffers(rows().map(|row| columns[selected.column].read_number(row)))
            })
            .collect();
        ingestor.add_block(Block::new(Batch { times, buffers }))?;
    }
    ingestor.finish()
}
