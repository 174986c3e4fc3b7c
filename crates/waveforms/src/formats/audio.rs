//! WAV and FLAC.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use symphonia::core::audio::GenericAudioBufferRef;
use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::errors::Error as AudioError;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};
use wattsplit_signal::{Error, Result};

use super::common::create_read_error;
use crate::options::WaveformOptions;
use crate::source::SampleSource;

pub struct AudioReader<'a> {
    container: Box<dyn FormatReader + 'a>,
    decoder: Box<dyn AudioDecoder>,
    sample_rate: u32,
    resolution: f32,
    channels: [usize; 2],
    decoded: Vec<Vec<f32>>,
    /// The per-channel length in the header, or `None` if the length is not to be checked.
    declared_sample_count: Option<u64>,
    sample_count: u64,
}

impl<'a> AudioReader<'a> {
    pub fn open(path: &Path, options: &WaveformOptions) -> Result<Self> {
        Self::new(
            Box::new(File::open(path).map_err(create_read_error)?),
            options,
        )
    }

    /// Ignores the length in the header: a recorder that writes to a pipe stores a placeholder
    /// there.
    pub fn from_stream(
        input: impl Read + Send + Sync + 'a,
        options: &WaveformOptions,
    ) -> Result<Self> {
        Ok(Self {
            declared_sample_count: None,
            ..Self::new(Box::new(ReadOnlySource::new(input)), options)?
        })
    }

    fn new(source: Box<dyn MediaSource + 'a>, options: &WaveformOptions) -> Result<Self> {
        let stream = MediaSourceStream::new(source, Default::default());
        let container = symphonia::default::get_probe()
            .probe(
                &Default::default(),
                stream,
                Default::default(),
                Default::default(),
            )
            .map_err(|cause| {
                create_read_error(format!(
                    "not WAV or FLAC, or the header is truncated ({cause})"
                ))
            })?;
        let track = container.default_track(TrackType::Audio);
        let parameters = track.and_then(|track| track.codec_params.as_ref()?.audio());
        let parameters = parameters.ok_or_else(|| create_read_error("no audio track"))?;
        let channel_count = parameters
            .channels
            .as_ref()
            .map_or(0, |channels| channels.count());
        let channels = options.channels.unwrap_or([0, 1]);
        if channel_count < 2 {
            return Err(Error::input(
                "the recording is mono, and both voltage and current are needed",
                "record two channels: the voltage first and the current second",
            ));
        }
        if channels.iter().any(|channel| *channel >= channel_count) {
            let cause = format!("the recording has only {channel_count} channels");
            return Err(Error::input(
                cause,
                "select two existing channels with --channels",
            ));
        }
        let decoder =
            symphonia::default::get_codecs().make_audio_decoder(parameters, &Default::default());
        let decoder = decoder.map_err(create_read_error)?;
        let resolution = match decoder.last_decoded() {
            GenericAudioBufferRef::F32(_) | GenericAudioBufferRef::F64(_) => 0.0,
            _ => 0.5f32.powi(parameters.bits_per_sample.unwrap_or(16).clamp(2, 24) as i32 - 1),
        };
        let sample_rate = parameters.sample_rate.unwrap_or(0);
        let declared_sample_count = track.and_then(|track| track.num_frames);
        Ok(Self {
            container,
            decoder,
            sample_rate,
            resolution,
            channels,
            decoded: Vec::new(),
            declared_sample_count,
            sample_count: 0,
        })
    }

    fn validate_length(&self) -> Result<()> {
        let Some(declared) = self
            .declared_sample_count
            .filter(|declared| self.sample_count < *declared)
        else {
            return Ok(());
        };
        let to_seconds = |sample_count: u64| sample_count as f64 / f64::from(self.sample_rate);
        Err(Error::input(
            format!(
                "the file is truncated or corrupt: found {:.2} s, the header declares {:.2} s",
                to_seconds(self.sample_count),
                to_seconds(declared)
            ),
            "copy or record the file again, or read the intact part with --until",
        ))
    }
}

impl SampleSource for AudioReader<'_> {
    fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    fn resolution(&self) -> f32 {
        self.resolution
    }

    fn read_block(&mut self, channels: &mut [Vec<f32>; 2]) -> Result<bool> {
        let packet = match self.container.next_packet() {
            Err(AudioError::IoError(cause)) if cause.kind() == ErrorKind::UnexpectedEof => None,
            other => other.map_err(create_read_error)?,
        };
        let Some(packet) = packet.filter(|packet| !packet.data.is_empty()) else {
            return self.validate_length().map(|()| false);
        };
        let block = self
            .decoder
            .decode(&packet)
            .map_err(|cause| create_read_error(format!("truncated or corrupt audio ({cause})")))?;
        block.copy_to_vecs_planar(&mut self.decoded);
        self.sample_count += block.frames() as u64;
        for (samples, channel) in channels.iter_mut().zip(self.channels) {
            samples.extend(
                self.decoded
                    .get(channel)
                    .ok_or_else(|| create_read_error("a packet lacks a channel"))?,
            );
        }
        Ok(true)
    }
}
