//! Signal images of a frame, stacked as channels.

use serde::{Deserialize, Serialize};
use wattsplit_engine::Shape;
use wattsplit_imaging::{FrameKind, ImageSpec, Imager, Scratch, Standardiser};

use super::ring_buffer::RingBuffer;
use super::scales::are_valid_scales;

/// Signal images of one frame. A low-frequency frame is the most recent rows of the first one or
/// two inputs. A waveform frame is one row: the current samples, then the voltage samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageFeatures {
    /// The images. Fitted scales in a spec apply to the frame after division by `scales`.
    pub specs: Vec<ImageSpec>,
    /// The divisors of the two signals, applied before the images are computed.
    pub scales: [f32; 2],
    /// The standardisation of each plane of the computed images.
    pub planes: Vec<Standardiser>,
}

impl ImageFeatures {
    pub(super) fn shape(&self) -> Shape {
        Shape {
            side: self.specs[0].width,
            channel_count: self.planes.len(),
        }
    }

    pub(super) fn history_row_count(&self) -> usize {
        match self.specs[0].kind {
            FrameKind::LowFrequency => self.specs[0].width - 1,
            FrameKind::Waveform => 0,
        }
    }

    pub(super) fn is_valid(&self, input_count: usize) -> bool {
        let deviations: Vec<f32> = self.planes.iter().map(|plane| plane.deviation).collect();
        are_valid_scales(&self.scales, 2)
            && Imager::new(&self.specs).is_ok_and(|imager| {
                count_frame_inputs(&imager) <= input_count
                    && are_valid_scales(&deviations, imager.channel_count())
            })
    }
}

/// Counts the readings per row that belong to a frame.
fn count_frame_inputs(imager: &Imager) -> usize {
    let signal_count = 1 + usize::from(imager.uses_two_signals());
    match imager.specs()[0].kind {
        FrameKind::LowFrequency => signal_count,
        FrameKind::Waveform => signal_count * imager.width(),
    }
}

#[derive(Clone)]
pub struct ImageState {
    features: ImageFeatures,
    imager: Imager,
    history: RingBuffer,
    /// The second signal is empty unless an image uses two signals.
    signals: [Vec<f32>; 2],
    scratch: Scratch,
}

impl ImageState {
    pub fn new(features: &ImageFeatures) -> Self {
        let imager = Imager::new(&features.specs).expect("the image specs were validated");
        let second_width = if imager.uses_two_signals() {
            imager.width()
        } else {
            0
        };
        Self {
            features: features.clone(),
            history: RingBuffer::new(count_frame_inputs(&imager), features.history_row_count()),
            signals: [vec![0.0; imager.width()], vec![0.0; second_width]],
            scratch: imager.create_scratch(),
            imager,
        }
    }

    pub fn reset(&mut self) {
        self.history.reset();
    }

    pub fn push_history(&mut self, readings: &[f32]) {
        self.history.push(readings);
    }

    /// Appends the images of the newest frame to `output`.
    pub fn append_features(&mut self, output: &mut Vec<f32>) {
        let width = self.imager.width();
        let kind = self.features.specs[0].kind;
        for (signal, (samples, scale)) in self
            .signals
            .iter_mut()
            .zip(self.features.scales)
            .enumerate()
        {
            for (index, sample) in samples.iter_mut().enumerate() {
                let reading = match kind {
                    FrameKind::LowFrequency => self.history.get_reading(signal, width - 1 - index),
                    FrameKind::Waveform => self.history.get_reading(signal * width + index, 0),
                };
                *sample = reading / scale;
            }
        }
        let start = output.len();
        output.resize(start + self.imager.image_len(), 0.0);
        let image = &mut output[start..];
        self.imager
            .compute_image(&self.signals[0], &self.signals[1], image, &mut self.scratch);
        for (plane, standardiser) in image
            .chunks_exact_mut(width * width)
            .zip(&self.features.planes)
        {
            plane
                .iter_mut()
                .for_each(|pixel| *pixel = standardiser.apply(*pixel));
        }
    }
}
