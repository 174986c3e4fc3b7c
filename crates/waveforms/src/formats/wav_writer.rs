use std::io::{self, Write};

use wattsplit_signal::{Error, Result};

const FORMAT_IEEE_FLOAT: u32 = 3;
const CHANNEL_COUNT: u32 = 2;
const BITS_PER_SAMPLE: u32 = 32;
const BYTES_PER_FRAME: u32 = CHANNEL_COUNT * BITS_PER_SAMPLE / 8;

/// Writes volts and amperes as a 32-bit float WAV file. The length is known in advance, so the
/// output need not be seekable.
#[derive(Clone, Copy, Debug)]
pub struct WavWriter {
    sample_rate: u32,
    data_len: u32,
}

impl WavWriter {
    /// Creates a writer for `sample_count` samples per channel. Fails above WAV's limit of 4 GB.
    pub fn new(sample_rate: u32, sample_count: u64) -> Result<Self> {
        match u32::try_from(sample_count.saturating_mul(8)) {
            Ok(data_len) if data_len < u32::MAX - 36 => Ok(Self {
                sample_rate,
                data_len,
            }),
            _ => Err(Error::input(
                "the recording would exceed WAV's limit of 4 GB",
                "shorten the recording",
            )),
        }
    }

    /// Writes the header and then the samples, block by block.
    pub fn write(
        self,
        output: &mut dyn Write,
        blocks: impl IntoIterator<Item = Vec<[f32; 2]>>,
    ) -> io::Result<()> {
        let encode_u32 = u32::to_le_bytes;
        let encode_u16_pair = |low: u32, high: u32| encode_u32(low | high << 16);

        let format = [
            encode_u16_pair(FORMAT_IEEE_FLOAT, CHANNEL_COUNT),
            encode_u32(self.sample_rate),
            encode_u32(self.sample_rate * BYTES_PER_FRAME),
            encode_u16_pair(BYTES_PER_FRAME, BITS_PER_SAMPLE),
        ];
        output.write_all(
            [
                *b"RIFF",
                encode_u32(36 + self.data_len),
                *b"WAVE",
                *b"fmt ",
                encode_u32(16),
            ]
            .as_flattened(),
        )?;
        output.write_all(format.as_flattened())?;
        output.write_all([*b"data", encode_u32(self.data_len)].as_flattened())?;
        let encode_block = |block: Vec<[f32; 2]>| {
            block
                .into_flattened()
                .into_iter()
                .map(f32::to_le_bytes)
                .collect()
        };
        blocks
            .into_iter()
            .map(encode_block)
            .try_for_each(|block: Vec<_>| output.write_all(block.as_flattened()))
    }
}
