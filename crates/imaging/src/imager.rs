use std::f32::consts::{PI, TAU};

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rayon::prelude::*;
use wattsplit_signal::{Error, Result};

use crate::fields::{
    MarkovWorkspace, fill_gramian, fill_power_plane, fill_recurrence, fill_trajectory,
};
use crate::padded::{PaddedVec, fill_outer};
use crate::spec::{ImageSpec, Method};
use crate::spectrum::Spectrum;

const MAX_IMAGE_COUNT: usize = 16;
/// Samples are clamped to this magnitude, so that the product of two is finite.
const MAX_SAMPLE_MAGNITUDE: f32 = 1e18;

/// An immutable plan that computes one or more images of a frame, stacked as channels.
#[derive(Clone, Debug)]
pub struct Imager {
    specs: Vec<ImageSpec>,
    spectrum: Option<Spectrum>,
    simd_level: Level,
}

/// Per-thread scratch space, from [`Imager::create_scratch`].
#[derive(Clone, Debug)]
pub struct Scratch {
    frame: [PaddedVec; 2],
    workspace: Workspace,
}

#[derive(Clone, Debug)]
struct Workspace {
    axes: [PaddedVec; 2],
    /// The real and imaginary parts of the spectrum of `x`, then of `y`.
    harmonics: [[PaddedVec; 2]; 2],
    /// One entry per image spec.
    markov: Vec<MarkovWorkspace>,
}

impl Imager {
    /// Creates a plan for `specs`, which must be valid and have the same `width` and `kind`.
    pub fn new(specs: &[ImageSpec]) -> Result<Self> {
        specs.iter().try_for_each(ImageSpec::validate)?;
        let are_compatible = specs
            .windows(2)
            .all(|pair| (pair[0].width, pair[0].kind) == (pair[1].width, pair[1].kind));
        if !(1..=MAX_IMAGE_COUNT).contains(&specs.len()) || !are_compatible {
            return Err(Error::input(
                format!("cannot stack these {} images", specs.len()),
                format!("use 1 to {MAX_IMAGE_COUNT} images with the same frame width and kind"),
            ));
        }
        let dfia = specs.iter().find(|spec| spec.method == Method::Dfia);
        let spectrum = dfia.map(|spec| Spectrum::new(spec.width, spec.width / 2));
        Ok(Self {
            specs: specs.to_vec(),
            spectrum,
            simd_level: Level::new(),
        })
    }

    /// Returns the image specs, in channel order.
    pub fn specs(&self) -> &[ImageSpec] {
        &self.specs
    }

    /// Returns the number of samples per frame, which is also the image's side length.
    pub fn width(&self) -> usize {
        self.specs[0].width
    }

    /// Returns the number of planes per frame.
    pub fn channel_count(&self) -> usize {
        self.specs.iter().map(ImageSpec::channel_count).sum()
    }

    /// Returns the number of output values per frame: `channel_count * width * width`.
    pub fn image_len(&self) -> usize {
        self.channel_count() * self.width() * self.width()
    }

    /// Returns whether any image reads `y`.
    pub fn uses_two_signals(&self) -> bool {
        self.specs.iter().any(|spec| spec.method.uses_two_signals())
    }

    /// Allocates scratch space for [`Self::compute_image`].
    pub fn create_scratch(&self) -> Scratch {
        let width = self.width();
        let create_pair = |len| [PaddedVec::zeros(len), PaddedVec::zeros(len)];
        let harmonics = [create_pair(width / 2 + 1), create_pair(width / 2 + 1)];
        let markov = self
            .specs
            .iter()
            .map(|spec| MarkovWorkspace::new(width, spec.bin_count))
            .collect();
        Scratch {
            frame: create_pair(width),
            workspace: Workspace {
                axes: create_pair(width),
                harmonics,
                markov,
            },
        }
    }

    /// Writes one frame's image to `output` as `[channel, row, column]`, without allocating. `y`
    /// may be empty unless [`Self::uses_two_signals`]. NaN samples count as zero, so the image is
    /// always finite.
    ///
    /// # Panics
    /// If a slice has the wrong length, or `scratch` is from another plan.
    pub fn compute_image(&self, x: &[f32], y: &[f32], output: &mut [f32], scratch: &mut Scratch) {
        let width = self.width();
        assert!(
            x.len() == width && (y.len() == width || !self.uses_two_signals()),
            "expected {width} samples per signal, got {} in x and {} in y",
            x.len(),
            y.len()
        );
        assert_eq!(output.len(), self.image_len());
        dispatch!(self.simd_level, simd => self.compute_stack(simd, [x, y], output, scratch));
    }

    /// Computes the images of concatenated frames in parallel, as `[frame, channel, row, column]`.
    ///
    /// # Panics
    /// If a slice has the wrong length.
    pub fn compute_batch(&self, x: &[f32], y: &[f32], output: &mut [f32]) {
        let width = self.width();
        let image_len = self.image_len();
        assert_eq!(
            x.len() * image_len,
            output.len() * width,
            "output must hold one image per frame of x"
        );
        let frame =
            |index: usize| [x, y].map(|signal| signal.get(index * width..(index + 1) * width));
        self.compute_each(|index| frame(index).map(Option::unwrap_or_default), output);
    }

    /// Like [`Self::compute_batch`], but `frame(index)` returns the `x` and `y` of each image in
    /// `output`.
    pub fn compute_each<'a>(
        &self,
        frame: impl Fn(usize) -> [&'a [f32]; 2] + Sync,
        output: &mut [f32],
    ) {
        let image_len = self.image_len();
        // Computing less than 512 KiB of images is faster than waking another thread.
        let images = output
            .par_chunks_exact_mut(image_len)
            .with_min_len((1 << 17) / image_len + 1);
        images.enumerate().for_each_init(
            || self.create_scratch(),
            |scratch, (index, image)| {
                let [x, y] = frame(index);
                self.compute_image(x, y, image, scratch);
            },
        );
    }

    #[inline(always)]
    fn compute_stack<S: Simd>(
        &self,
        simd: S,
        signals: [&[f32]; 2],
        mut output: &mut [f32],
        scratch: &mut Scratch,
    ) {
        let Scratch { frame, workspace } = scratch;
        for (buffer, signal) in frame
            .iter_mut()
            .zip(signals)
            .filter(|(buffer, signal)| buffer.len() == signal.len())
        {
            buffer.copy_from_slice(signal);
            for block in &mut buffer.blocks {
                let samples = f32x16::load_array_ref(simd, block);
                let clamped = samples.clamp(-MAX_SAMPLE_MAGNITUDE, MAX_SAMPLE_MAGNITUDE);
                samples
                    .is_nan()
                    .select(f32x16::splat(simd, 0.0), clamped)
                    .store_array(block);
            }
        }
        let [x, y] = &*frame;
        for (spec_index, spec) in self.specs.iter().enumerate() {
            let planes;
            (planes, output) = output.split_at_mut(spec.channel_count() * spec.width * spec.width);
            match spec.method {
                Method::Vi => fill_trajectory(simd, x, y, spec.maxima.unwrap_or_default(), planes),
                Method::Pq => fill_power_plane(simd, spec.kind, x, y, planes),
                Method::Dfia => self.fill_double_fourier(simd, [x, y], planes, workspace),
                Method::Rec => fill_recurrence(simd, x, spec.threshold, planes),
                Method::Gaf => fill_gramian(simd, x, spec.range, planes, &mut workspace.axes),
                Method::Mtf => workspace.markov[spec_index].fill_transition_field(
                    simd,
                    x,
                    spec.edges.as_deref(),
                    planes,
                ),
            }
        }
    }

    /// The 2D transform of an outer product is the outer product of two 1D transforms.
    #[inline(always)]
    fn fill_double_fourier<S: Simd>(
        &self,
        simd: S,
        frame: [&PaddedVec; 2],
        output: &mut [f32],
        workspace: &mut Workspace,
    ) {
        let spectrum = self
            .spectrum
            .as_ref()
            .expect("Imager::new creates a spectrum for dfia");
        let Workspace {
            axes, harmonics, ..
        } = workspace;
        let (magnitudes, phases) = output.split_at_mut(self.width() * self.width());
        for (signal, parts) in frame.into_iter().zip(&mut *harmonics) {
            spectrum.transform_into(simd, signal, parts);
        }
        if !phases.is_empty() {
            for ([real, imaginary], buffer) in harmonics.iter().zip(&mut *axes) {
                centre_harmonics(
                    real.iter().zip(&**imaginary).map(|(re, im)| im.atan2(*re)),
                    -1.0,
                    buffer,
                );
            }
            fill_outer(
                simd,
                [&axes[0]],
                [&axes[1]],
                phases,
                #[inline(always)]
                |[a], [b]| {
                    let sum = (a + b).simd_gt(PI).select(a + b - TAU, a + b);
                    sum.simd_le(-PI).select(sum + TAU, sum)
                },
            );
        }
        for ([real, imaginary], buffer) in harmonics.iter_mut().zip(&mut *axes) {
            for block in 0..real.blocks.len() {
                let re = real.load_block(simd, block);
                let im = imaginary.load_block(simd, block);
                (re * re + im * im)
                    .sqrt()
                    .store_array(&mut real.blocks[block]);
            }
            centre_harmonics(real.iter().copied(), 1.0, buffer);
        }
        fill_outer(
            simd,
            [&axes[0]],
            [&axes[1]],
            magnitudes,
            #[inline(always)]
            |[a], [b]| a * b,
        );
    }
}

/// Writes a real signal's `harmonics` to `buffer` with zero frequency in the centre. A negative
/// frequency gets `mirror_sign` times the value of the positive one.
#[inline(always)]
fn centre_harmonics(harmonics: impl Iterator<Item = f32>, mirror_sign: f32, buffer: &mut [f32]) {
    let middle = buffer.len() / 2;
    for (harmonic, value) in harmonics.enumerate() {
        buffer[middle - harmonic] = mirror_sign * value;
        if let Some(cell) = buffer.get_mut(middle + harmonic) {
            *cell = value;
        }
    }
}
