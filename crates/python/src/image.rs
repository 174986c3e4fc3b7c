//! Signal images, drawn straight into a NumPy array.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;
use wattsplit::Result;
use wattsplit::imaging::{FrameKind, ImageSpec, Imager};
use wattsplit::waveforms::Frames;

use crate::error::{Raising, json};
use crate::job::shared_pool;

/// The floats drawn between two looks for Ctrl-C.
const BATCH_FLOATS: usize = 1 << 25;
/// So many are drawn sooner than other threads wake.
const FEW_FLOATS: usize = 1 << 19;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    methods: Vec<String>,
    slow: bool,
    threshold: Option<f32>,
    phase: bool,
    bins: usize,
    fitted_scale: bool,
    /// With any of these three, no scale is fitted on the frames themselves.
    maxima: Option<[f32; 2]>,
    range: Option<[f32; 2]>,
    edges: Option<Vec<f32>>,
    threads: Option<u16>,
}

impl Request {
    fn plan(&self, shape: [usize; 2], values: &[f32]) -> Result<(Frames, Imager)> {
        let Self {
            threshold,
            phase,
            bins,
            fitted_scale,
            maxima,
            range,
            ..
        } = *self;
        let kind = if self.slow {
            FrameKind::LowFrequency
        } else {
            FrameKind::Waveform
        };
        let frames = Frames::from_array(kind, shape[0], shape[1], values)?;
        let spec = |method: &String| {
            let (plain, edges) = (
                ImageSpec::new(method.parse()?, shape[0], kind),
                self.edges.clone(),
            );
            let spec = ImageSpec {
                threshold,
                phase,
                bin_count: bins,
                fitted_scale,
                maxima,
                range,
                edges,
                ..plain
            };
            frames.validate_spec(&spec).map(|()| spec)
        };
        let specs = self.methods.iter().map(spec).collect::<Result<Vec<_>>>()?;
        let is_fitted = maxima.or(range).is_some() || self.edges.is_some();
        let imager = if is_fitted {
            Imager::new(&specs)
        } else {
            frames.fit_imager(&specs)
        }?;
        Ok((frames, imager))
    }

    fn plan_for(&self, array: &PyReadonlyArray3<f32>) -> Raising<(Frames, Imager)> {
        let (shape, values) = (
            [array.shape()[1], array.shape()[2]],
            array.as_slice().map_err(PyErr::from)?,
        );
        Ok(array.py().detach(|| self.plan(shape, values))?)
    }
}

#[pyfunction]
pub fn fit_image(frames: PyReadonlyArray3<f32>, request: Request) -> Raising<String> {
    Ok(json(&request.plan_for(&frames)?.1.specs())?)
}

/// Gives the images end to end, and their number of channels.
#[pyfunction]
pub fn draw<'py>(
    frames: PyReadonlyArray3<'py, f32>,
    request: Request,
) -> Raising<(Bound<'py, PyArray1<f32>>, usize)> {
    let (py, pool) = (frames.py(), shared_pool(request.threads)?);
    let (frames, imager) = request.plan_for(&frames)?;
    // NumPy's own allocation skips the zeroing, and raises MemoryError where Rust would abort.
    let images = py
        .import("numpy")?
        .call_method1("empty", (frames.len() * imager.image_len(), "float32"))?;
    let images = images.cast_into::<PyArray1<f32>>().map_err(PyErr::from)?;
    let (mut borrowed, batch) = (
        images.readwrite(),
        BATCH_FLOATS.div_ceil(imager.image_len()),
    );
    let parts = borrowed
        .as_slice_mut()
        .map_err(PyErr::from)?
        .chunks_mut(batch * imager.image_len());
    for (first, part) in (0..).step_by(batch).zip(parts) {
        py.detach(|| {
            if pool.current_num_threads() > 1 && part.len() > FEW_FLOATS {
                return pool.install(|| frames.compute_images(&imager, first, part));
            }
            let mut scratch = imager.create_scratch();
            for (index, image) in (first..).zip(part.chunks_exact_mut(imager.image_len())) {
                let [x, y] = frames.frame(index);
                imager.compute_image(x, y, image, &mut scratch);
            }
        });
        py.check_signals()?;
    }
    Ok((images, imager.channel_count()))
}
