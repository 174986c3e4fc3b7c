//! The pipeline from a [`SampleSource`] to rows: mains detection, segmentation and scaling.

use std::ops::RangeInclusive;

use wattsplit_signal::{Error, Result, SECOND, Time};

use crate::aggregator::RowAggregator;
use crate::clipping::ClippingDetector;
use crate::cycle::{TAP_COUNT, dot_product, interpolate_cycle};
use crate::mains::{MainsEstimate, are_channels_swapped, validate_channel_order};
use crate::options::WaveformOptions;
use crate::segmenter::CycleSegmenter;
use crate::source::SampleSource;

const SAMPLE_RATE_RANGE: RangeInclusive<u32> = 240..=1_000_000;
/// The duration of each window in which mains detection is attempted.
const DETECTION_WINDOW_SECONDS: f64 = 0.5;
/// An unscaled voltage with a lower RMS is in ADC units, not in volts.
const MIN_UNSCALED_RMS: f64 = 20.0;

/// A sliding window over a recording.
struct SampleBuffer<'a> {
    source: &'a mut dyn SampleSource,
    channels: [Vec<f32>; 2],
    /// The index in the recording of the first buffered sample. Negative within the start padding.
    start_index: i64,
    is_swapped: bool,
    has_more: bool,
}

impl<'a> SampleBuffer<'a> {
    fn new(source: &'a mut dyn SampleSource) -> Self {
        Self {
            source,
            channels: Default::default(),
            start_index: 0,
            is_swapped: false,
            has_more: true,
        }
    }

    fn len(&self) -> usize {
        self.channels[0].len()
    }

    fn read_block(&mut self) -> Result<()> {
        self.channels.rotate_left(self.is_swapped.into());
        self.has_more = self.source.read_block(&mut self.channels)?;
        self.channels.rotate_left(self.is_swapped.into());
        Ok(())
    }

    fn discard_samples(&mut self, sample_count: usize) {
        for channel in &mut self.channels {
            channel.drain(..sample_count);
        }
        self.start_index += sample_count as i64;
    }

    fn pad_start(&mut self, sample_count: usize) {
        for channel in &mut self.channels {
            channel.splice(..0, vec![channel[0]; sample_count]);
        }
        self.start_index -= sample_count as i64;
    }

    fn pad_end(&mut self, sample_count: usize) {
        for channel in &mut self.channels {
            channel.resize(
                channel.len() + sample_count,
                channel.last().copied().unwrap_or(0.0),
            );
        }
    }

    /// Discards windows until the voltage channel contains a mains frequency.
    ///
    /// With `infer_channel_order`, swapped channels are corrected if certain, and rejected if only
    /// probable.
    fn detect_mains(
        &mut self,
        infer_channel_order: bool,
        scale: [f32; 2],
    ) -> Result<MainsEstimate> {
        let sample_rate = f64::from(self.source.sample_rate());
        let mut is_silent = true;
        let mut has_finite_sample = false;
        loop {
            while self.has_more && (self.len() as f64) < DETECTION_WINDOW_SECONDS * sample_rate {
                self.read_block()?;
            }
            let estimates = self
                .channels
                .each_ref()
                .map(|samples| MainsEstimate::detect(samples, sample_rate));
            let voltage = &self.channels[0];
            has_finite_sample |= voltage.iter().any(|sample| sample.is_finite());
            is_silent &= voltage.iter().all(|sample| *sample == voltage[0]);
            self.is_swapped = infer_channel_order && are_channels_swapped(estimates);
            if infer_channel_order && !self.is_swapped && !is_silent && has_finite_sample {
                // A clipped voltage is also distorted, but is reported by a separate warning.
                let mut clipping = ClippingDetector::default();
                clipping.add_cycle(voltage, self.source.resolution());
                let second = estimates[1].filter(|_| clipping.clipped_cycle_count == 0);
                validate_channel_order([estimates[0], second], scale)?;
            }
            if let Some(mains) = estimates[usize::from(self.is_swapped)] {
                self.channels.rotate_left(self.is_swapped.into());
                return Ok(mains);
            }
            self.discard_samples(self.len());
            if !self.has_more {
                break;
            }
        }
        let cause = if (self.start_index as f64) < sample_rate / 60.0 {
            "the recording is shorter than one mains cycle"
        } else if !has_finite_sample {
            "the voltage samples are all NaN or infinite"
        } else if is_silent {
            "the voltage channel is silent"
        } else {
            "the voltage channel has no mains frequency, neither 50 nor 60 Hz"
        };
        Err(Error::input(
            cause,
            "record the mains voltage and the current, and check the sample rate",
        ))
    }
}

/// Segments `source` into cycles and adds each to `rows`.
///
/// `start` is the timestamp of the first sample. Returns the timestamp at which reading ended.
pub fn process_samples(
    source: &mut dyn SampleSource,
    start: Time,
    scale: Option<[f32; 2]>,
    options: &WaveformOptions,
    rows: &mut RowAggregator,
) -> Result<Time> {
    let sample_rate = f64::from(source.sample_rate());
    let resolution = source.resolution();
    if !SAMPLE_RATE_RANGE.contains(&source.sample_rate()) {
        return Err(Error::input(
            format!("unsupported sample rate of {sample_rate} Hz"),
            format!(
                "use a sample rate from {} to {} Hz",
                SAMPLE_RATE_RANGE.start(),
                SAMPLE_RATE_RANGE.end()
            ),
        ));
    }
    let mut buffer = SampleBuffer::new(source);
    let factors = scale.unwrap_or([1.0; 2]);
    let mains = buffer.detect_mains(options.channels.is_none(), factors)?;
    rows.mains_frequency = mains.frequency;
    let nominal_period = sample_rate / mains.frequency;
    let mut skipped_cycle_count = (buffer.start_index as f64 / nominal_period) as usize;
    if scale.is_none() && mains.rms < MIN_UNSCALED_RMS {
        return Err(Error::input(
            format!(
                "the voltage's RMS is {:.3}, so the samples are not in volts and amperes",
                mains.rms
            ),
            "give the values of a full-scale sample as --scale VOLTS,AMPS, or --calibration FILE",
        ));
    }

    // Padding both ends allows the first and last cycles to be interpolated.
    let padding = nominal_period as usize + TAP_COUNT;
    buffer.pad_start(padding);
    let mut segmenter =
        CycleSegmenter::new(&buffer.channels[0], padding, nominal_period, mains.rms);
    let mut cycle = [(); 2].map(|()| vec![0.0; nominal_period.ceil() as usize]);
    let mut clipping = [ClippingDetector::default(); 2];
    let to_timestamp = |position: f64| {
        start.saturating_add((position / sample_rate * SECOND as f64).round() as Time)
    };
    let end_index = loop {
        if !buffer.has_more {
            buffer.pad_end(segmenter.lookahead_len());
        }
        let end_index = buffer.len().saturating_sub(segmenter.lookahead_len());
        while let Some(span) = segmenter.next_cycle(&buffer.channels[0], end_index) {
            interpolate_cycle(
                &buffer.channels,
                span.start,
                span.end - span.start,
                &mut cycle,
            );
            for (channel, factor) in factors.into_iter().enumerate() {
                let samples = &buffer.channels[channel][span.start as usize..span.end as usize];
                clipping[channel].add_cycle(samples, resolution);
                cycle[channel].iter_mut().for_each(|point| *point *= factor);
            }
            if cycle
                .iter()
                .all(|points| dot_product(points, points).is_finite())
            {
                let offset = buffer.start_index as f64;
                let time_range = to_timestamp(offset + span.start)..to_timestamp(offset + span.end);
                rows.add_cycle(time_range, &cycle)?;
            } else {
                skipped_cycle_count += 1;
            }
        }
        rows.flush_if_immediate()?;
        if !buffer.has_more || rows.is_done() {
            break end_index;
        }
        buffer.discard_samples(segmenter.release_samples());
        buffer.read_block()?;
    };

    if buffer.is_swapped {
        rows.add_warning("the channels are swapped: the second channel was read as the voltage");
    }
    for (name, detector) in ["voltage", "current"].into_iter().zip(clipping) {
        let cycle_count = detector.clipped_cycle_count;
        if cycle_count > 0 {
            rows.add_warning(format!(
                "the {name} is clipped in {cycle_count} cycles, which read too low; reduce the gain"
            ));
        }
    }
    rows.warn_skipped_cycles(skipped_cycle_count + segmenter.skipped_cycle_count);
    Ok(to_timestamp((buffer.start_index + end_index as i64) as f64))
}
