//! Reads numeric arrays and lists of names from MATLAB level 5 files.

use std::io::{self, BufReader, Read};
use std::path::Path;

use flate2::read::ZlibDecoder;
use wattsplit_signal::{Error, Result};

use crate::guard::corrupt_file_error;
use crate::input::Input;
use crate::limits;

const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
const CHUNK_BYTES: usize = 1 << 16;

pub enum Variable {
    /// The shape, and the values in column-major order.
    Numbers(Vec<usize>, Vec<f64>),
    /// The rows of a character array, or a cell array of strings.
    Names(Vec<String>),
}

/// Returns the shape and the column-major values of the numeric array `name` in a MATLAB file, or
/// `None` if the file has no such array.
pub fn read_mat_array(path: &Path, name: &str) -> Result<Option<(Vec<usize>, Vec<f64>)>> {
    Ok(
        match read_variables(&Input::from_path(path), &[name])
            .map_err(|error| error.at(path.display()))?
            .pop()
        {
            Some((_, Variable::Numbers(shape, values))) => Some((shape, values)),
            _ => None,
        },
    )
}

/// Reads the variables that have one of `names`.
pub fn read_variables(input: &Input, names: &[&str]) -> Result<Vec<(String, Variable)>> {
    let mut file = BufReader::new(input.open()?);
    let mut header = [0; 128];
    file.read_exact(&mut header).map_err(corrupt_file_error)?;
    if header[124..] != [0, 1, b'I', b'M'] {
        return Err(Error::input(
            "it is not a MATLAB file of version 5 to 7",
            "save it again with the option -v7",
        ));
    }
    let mut found = Vec::new();
    let mut budget =
        limits::get_max_decompressed_bytes(input.size()).min(limits::MAX_IN_MEMORY_BYTES);
    while !io::BufRead::fill_buf(&mut file)
        .map_err(corrupt_file_error)?
        .is_empty()
    {
        let mut read_one = || {
            let [kind, size] = read_tag(&mut file)?;
            let mut element = (&mut file).take(size.into());
            match kind {
                MATRIX => found.extend(read_matrix(&mut element, Some(names), &mut budget)?),
                COMPRESSED => {
                    let mut decompressed = BufReader::new(ZlibDecoder::new(&mut element));
                    if let [MATRIX, size] = read_tag(&mut decompressed)? {
                        found.extend(read_matrix(
                            &mut decompressed.take(size.into()),
                            Some(names),
                            &mut budget,
                        )?);
                    }
                }
                _ => {}
            }
            io::copy(&mut element, &mut io::sink())
        };
        read_one().map_err(|cause| cause.downcast::<Error>().unwrap_or_else(corrupt_file_error))?;
    }
    Ok(found)
}

fn read_tag(input: &mut dyn Read) -> io::Result<[u32; 2]> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes)?;
    let both = u64::from_le_bytes(bytes);
    Ok([both as u32, (both >> 32) as u32])
}

/// Passes the type and the bytes of the next element to `take`, in chunks that do not split a
/// number. The decoded size is subtracted from `budget`.
fn for_each_chunk(
    input: &mut dyn Read,
    budget: &mut u64,
    mut take: impl FnMut(u32, &[u8]),
) -> io::Result<()> {
    let [kind, size] = read_tag(input)?;
    if kind >> 16 != 0 {
        take(
            kind & 0xffff,
            &size.to_le_bytes()[..(kind as usize >> 16).min(4)],
        );
        return Ok(());
    }
    // Every number is decoded to an 8-byte `f64`.
    let cost = u64::from(size) * 8 / get_type_size(kind) as u64;
    *budget = budget
        .checked_sub(cost)
        .ok_or_else(|| io::Error::other(limits::size_limit_error(*budget)))?;
    let mut chunk = vec![0; CHUNK_BYTES.min(size as usize)];
    for start in (0..size as usize).step_by(CHUNK_BYTES) {
        chunk.truncate(size as usize - start);
        input.read_exact(&mut chunk)?;
        take(kind, &chunk);
    }
    io::copy(
        &mut input.take(size.wrapping_neg() as u64 % 8),
        &mut io::sink(),
    )
    .map(drop)
}

/// Returns the type and the bytes of the next element.
fn read_element(input: &mut dyn Read, budget: &mut u64) -> io::Result<(u32, Vec<u8>)> {
    let mut element = (0, Vec::new());
    for_each_chunk(input, budget, |kind, chunk| {
        element.0 = kind;
        element.1.extend_from_slice(chunk);
    })?;
    Ok(element)
}

/// Decodes the numbers of the next element without buffering all the bytes.
fn read_numbers(input: &mut dyn Read, budget: &mut u64) -> io::Result<Vec<f64>> {
    let mut values = Vec::new();
    for_each_chunk(input, budget, |kind, chunk| {
        values.extend(decode_numbers(kind, chunk))
    })?;
    Ok(values)
}

fn get_type_size(kind: u32) -> usize {
    match kind {
        3 | 4 | 17 => 2,
        5..=7 | 18 => 4,
        9 | 12 | 13 => 8,
        _ => 1,
    }
}

fn decode_numbers(kind: u32, bytes: &[u8]) -> Vec<f64> {
    fn decode_each<const SIZE: usize>(
        bytes: &[u8],
        number: impl Fn([u8; SIZE]) -> f64,
    ) -> Vec<f64> {
        bytes.as_chunks().0.iter().copied().map(number).collect()
    }
    match (kind, get_type_size(kind)) {
        (9, _) => decode_each(bytes, f64::from_le_bytes),
        (7, _) => decode_each(bytes, |cell| f32::from_le_bytes(cell).into()),
        (1, _) => decode_each(bytes, |cell| i8::from_le_bytes(cell).into()),
        (3, _) => decode_each(bytes, |cell| i16::from_le_bytes(cell).into()),
        (5, _) => decode_each(bytes, |cell| i32::from_le_bytes(cell).into()),
        (12, _) => decode_each(bytes, |cell| i64::from_le_bytes(cell) as f64),
        (_, 2) => decode_each(bytes, |cell| u16::from_le_bytes(cell).into()),
        (_, 4) => decode_each(bytes, |cell| u32::from_le_bytes(cell).into()),
        (_, 8) => decode_each(bytes, |cell| u64::from_le_bytes(cell) as f64),
        _ => decode_each(bytes, |[byte]| byte.into()),
    }
}

/// Reads a matrix that has one of `names`. `names` is `None` inside a cell array, where nested cell
/// arrays are skipped.
fn read_matrix(
    input: &mut dyn Read,
    names: Option<&[&str]>,
    budget: &mut u64,
) -> io::Result<Option<(String, Variable)>> {
    const CELLS: u8 = 1;
    const CHARACTERS: u8 = 4;
    let class = read_element(input, budget)?.1.first().copied().unwrap_or(0);
    let shape: Vec<usize> = read_numbers(input, budget)?
        .into_iter()
        .map(|size| size as usize)
        .collect();
    let name = String::from_utf8_lossy(&read_element(input, budget)?.1).into_owned();
    let count = shape
        .iter()
        .fold(1_usize, |count, size| count.saturating_mul(*size));
    let variable = match class {
        _ if names.is_some_and(|names| !names.contains(&name.as_str())) => return Ok(None),
        CELLS if names.is_some() => {
            let cell = |_| {
                let bytes = read_element(input, budget)?.1;
                Ok(match read_matrix(&mut &bytes[..], None, budget) {
                    Ok(Some((_, Variable::Names(rows)))) => rows.concat(),
                    _ => String::new(),
                })
            };
            Variable::Names(
                (0..count.min(limits::MAX_COLUMNS))
                    .map(cell)
                    .collect::<io::Result<_>>()?,
            )
        }
        CHARACTERS => {
            let characters: Vec<char> = match read_element(input, budget)? {
                (16, bytes) => String::from_utf8_lossy(&bytes).chars().collect(),
                (kind, bytes) => decode_numbers(kind, &bytes)
                    .into_iter()
                    .map(|code| char::from_u32(code as u32).unwrap_or(' '))
                    .collect(),
            };
            let rows = shape
                .first()
                .map_or(0, |rows| *rows.min(&limits::MAX_COLUMNS));
            let row = |row: usize| {
                characters
                    .iter()
                    .skip(row)
                    .step_by(rows)
                    .collect::<String>()
                    .trim()
                    .to_owned()
            };
            Variable::Names((0..rows).map(row).collect())
        }
        6..=15 => match read_numbers(input, budget)? {
            values if values.len() == count => Variable::Numbers(shape, values),
            _ => return Err(io::Error::other("an array does not have its stated size")),
        },
        _ => return Ok(None),
    };
    Ok(Some((name, variable)))
}
