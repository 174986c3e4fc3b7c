//! NumPy's array files.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use npyz::{Deserialize, NpyFile, Order};
use wattsplit_imaging::{FrameKind, Imager};
use wattsplit_signal::{Error, Result};

use super::frames::Frames;

/// The number of image values per thread and batch, small enough to stay in a core's cache.
const BATCH_ELEMENTS_PER_THREAD: usize = 3 << 16;

/// Reads frames of shape `[N, W]` (`x` only) or `[N, W, 2]` (voltage then current, or P then Q).
pub fn read_npy(path: &Path, kind: FrameKind) -> Result<Frames> {
    let read_error = |cause| Error::reading(path.display(), cause);
    let input_error = |cause: String, hint: &str| Error::input(cause, hint).at(path.display());
    let file = File::open(path).map_err(read_error)?;
    let file_len = file.metadata().map_err(read_error)?.len();
    let array = NpyFile::new(BufReader::new(file)).map_err(|_| {
        input_error(
            "the file is not a NumPy array".to_owned(),
            "save the array with numpy.save",
        )
    })?;
    let (frame_count, width, signal_count) = match *array.shape() {
        [width @ (1..)] => (1, width, 1),
        [frame_count @ (1..), width @ (1..)] => (frame_count, width, 1),
        [frame_count @ (1..), width @ (1..), signal_count @ 1..=2] => {
            (frame_count, width, signal_count)
        }
        _ => {
            let cause = format!("unsupported array shape {:?}", array.shape());
            return Err(input_error(
                cause,
                "give at least one frame, as [N, W] or [N, W, 2]",
            ));
        }
    };
    if frame_count
        .saturating_mul(width)
        .saturating_mul(signal_count)
        > file_len
    {
        return Err(input_error(
            "the array data is cut off".to_owned(),
            "save the array again",
        ));
    }
    let [frame_count, width, signal_count] =
        [frame_count, width, signal_count].map(|size| size as usize);
    let dtype = array.dtype().descr();
    let order = array.order();
    let mut values = read_as_f32(array)
        .ok_or_else(|| {
            input_error(
                format!("unsupported dtype {dtype}"),
                "save the array as float32 or float64",
            )
        })?
        .map_err(|cause| {
            input_error(
                format!("the array data is cut off or corrupt: {cause}"),
                "save the array again",
            )
        })?;
    if order == Order::Fortran {
        let fortran_index = |index: usize| {
            index / signal_count / width
                + frame_count * (index / signal_count % width + width * (index % signal_count))
        };
        values = (0..values.len())
            .map(|index| values[fortran_index(index)])
            .collect();
    }
    Frames::from_array(kind, width, signal_count, &values).map_err(|error| error.at(path.display()))
}

/// Reads `array` as `f32`. Returns `None` for an unsupported dtype.
fn read_as_f32<R: Read>(array: NpyFile<R>) -> Option<io::Result<Vec<f32>>> {
    fn read_and_cast<T: Deserialize, R: Read>(
        array: NpyFile<R>,
        to_float: impl Fn(T) -> f32,
    ) -> std::result::Result<io::Result<Vec<f32>>, Box<NpyFile<R>>> {
        Ok(array
            .try_data()?
            .map(|value| value.map(&to_float))
            .collect())
    }
    if array.dtype().descr() == NATIVE_F32_DTYPE {
        let mut values = vec![0f32; array.len() as usize];
        return Some(
            array
                .into_inner()
                .read_exact(bytemuck::cast_slice_mut(&mut values))
                .map(|()| values),
        );
    }
    read_and_cast(array, |value: f32| value)
        .or_else(|array| read_and_cast(*array, |value: f64| value as f32))
        .or_else(|array| read_and_cast(*array, |value: i64| value as f32))
        .or_else(|array| read_and_cast(*array, |value: i32| value as f32))
        .or_else(|array| read_and_cast(*array, |value: i16| value.into()))
        .or_else(|array| read_and_cast(*array, |value: u16| value.into()))
        .or_else(|array| read_and_cast(*array, |value: u8| value.into()))
        .ok()
}

/// The NumPy descriptor of a native-endian `f32`.
const NATIVE_F32_DTYPE: &str = if cfg!(target_endian = "little") {
    "'<f4'"
} else {
    "'>f4'"
};

/// Computes every frame's image and writes float32 `[N, W, W]`, or `[N, channels, W, W]` for
/// several channels. Only one batch of images is in memory at a time.
pub fn write_npy(output: &mut dyn Write, frames: &Frames, imager: &Imager) -> io::Result<()> {
    let frame_count = frames.len();
    let width = frames.width;
    let channel_dimension = if imager.channel_count() > 1 {
        format!("{}, ", imager.channel_count())
    } else {
        String::new()
    };
    let header = format!(
        "{{'descr': {NATIVE_F32_DTYPE}, 'fortran_order': False, \
         'shape': ({frame_count}, {channel_dimension}{width}, {width}), }}"
    );
    // Version 1.0, with the header padded so that the data starts at byte 128.
    output.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
    writeln!(output, "{header:117}")?;
    let batch_size =
        BATCH_ELEMENTS_PER_THREAD.div_ceil(imager.image_len()) * rayon::current_num_threads();
    let mut images = Vec::new();
    for first_index in (0..frame_count).step_by(batch_size) {
        images.resize(
            batch_size.min(frame_count - first_index) * imager.image_len(),
            0f32,
        );
        frames.compute_images(imager, first_index, &mut images);
        output.write_all(bytemuck::cast_slice(&images))?;
    }
    Ok(())
}
