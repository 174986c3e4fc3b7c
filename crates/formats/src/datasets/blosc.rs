//! Decodes the Blosc container, as PyTables writes it, and the BloscLZ codec.

use std::io::Read;

pub const FILTER: u16 = 32_001;

const SHUFFLED: u8 = 1;
const COPIED: u8 = 2;
const BIT_SHUFFLED: u8 = 4;
const UNSPLIT: u8 = 16;

fn read_size(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// Returns `None` if `compressed` is corrupt, is bit-shuffled, or decompresses to more than `limit`
/// bytes.
pub fn decompress(compressed: &[u8], limit: usize) -> Option<Vec<u8>> {
    let &[_, _, flags, type_size] = compressed.first_chunk()?;
    let type_size = usize::from(type_size);
    let total = read_size(compressed, 4)?;
    let block_size = read_size(compressed, 8)?;
    if flags & COPIED != 0 {
        return compressed.get(16..)?.get(..total).map(<[u8]>::to_vec);
    }
    if total > limit || block_size == 0 || type_size == 0 || flags & BIT_SHUFFLED != 0 {
        return None;
    }
    let mut decompressed = Vec::new();
    let mut block = Vec::new();
    for (index, start) in (0..total).step_by(block_size).enumerate() {
        let size = block_size.min(total - start);
        let is_split = flags & UNSPLIT == 0
            && type_size <= 16
            && size == block_size
            && size / type_size >= 128;
        let parts = if is_split { type_size } else { 1 };
        let mut offset = read_size(compressed, 16 + 4 * index)?;
        block.clear();
        for _ in 0..parts {
            let part = compressed
                .get(offset + 4..)?
                .get(..read_size(compressed, offset)?)?;
            offset += 4 + part.len();
            block.extend(
                decode_block(flags >> 5, part, size / parts)
                    .filter(|bytes| bytes.len() == size / parts)?,
            );
        }
        let items = if flags & SHUFFLED != 0 {
            block.len() / type_size
        } else {
            0
        };
        let start = decompressed.len();
        decompressed.resize(start + items * type_size, 0);
        for (byte, plane) in block
            .chunks_exact(items.max(1))
            .take(type_size.min(items * type_size))
            .enumerate()
        {
            decompressed[start..]
                .chunks_exact_mut(type_size)
                .zip(plane)
                .for_each(|(item, value)| item[byte] = *value);
        }
        decompressed.extend(&block[items * type_size..]);
    }
    (decompressed.len() == total).then_some(decompressed)
}

fn decode_block(codec: u8, compressed: &[u8], size: usize) -> Option<Vec<u8>> {
    match codec {
        _ if compressed.len() == size => Some(compressed.to_vec()),
        0 => decode_blosclz(compressed, size),
        1 => lz4_flex::decompress(compressed, size).ok(),
        2 if snap::raw::decompress_len(compressed).ok()? == size => {
            snap::raw::Decoder::new().decompress_vec(compressed).ok()
        }
        3 => {
            let mut bytes = Vec::new();
            flate2::bufread::ZlibDecoder::new(compressed)
                .take(size as u64)
                .read_to_end(&mut bytes)
                .ok()
                .map(|_| bytes)
        }
        4 => zstd::bulk::decompress(compressed, size).ok(),
        _ => None,
    }
}

/// A control byte below 32 starts a run of literals, and any other starts a back-reference.
fn decode_blosclz(mut compressed: &[u8], size: usize) -> Option<Vec<u8>> {
    const MAX_NEAR_DISTANCE: usize = 8_191;
    let mut bytes = Vec::new();
    let mut control = usize::from(compressed.split_off_first()? & 31);
    loop {
        if control < 32 {
            bytes.extend_from_slice(compressed.split_off(..=control)?);
        } else {
            let mut next = || compressed.split_off_first().map(|byte| usize::from(*byte));
            let mut length = (control >> 5) + 2;
            let mut more = if control >> 5 == 7 { 255 } else { 0 };
            while more == 255 {
                more = next()?;
                length += more;
            }
            let distance = match ((control & 31) << 8) + next()? {
                MAX_NEAR_DISTANCE => MAX_NEAR_DISTANCE + (next()? << 8) + next()?,
                near => near,
            };
            let from = bytes
                .len()
                .checked_sub(distance + 1)
                .filter(|_| bytes.len() + length <= size)?;
            // An overlapping back-reference repeats, so each copy can be twice as long as the last.
            let end = bytes.len() + length;
            while bytes.len() < end {
                bytes.extend_from_within(from..bytes.len().min(from + end - bytes.len()));
            }
        }
        let Some(next) = compressed.split_off_first() else {
            return Some(bytes);
        };
        control = usize::from(*next);
    }
}
