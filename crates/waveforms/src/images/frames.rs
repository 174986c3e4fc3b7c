use std::iter::repeat_n;

use wattsplit_imaging::{FrameKind, ImageSpec, Imager, frame_column_names};
use wattsplit_signal::{Error, Name, Quantity, Result, Table, Time};

/// Frames of equal width. Overlapping frames share storage.
#[derive(Clone, Debug)]
pub struct Frames {
    /// The kind of signal in the frames.
    pub kind: FrameKind,
    /// The number of samples per frame.
    pub width: usize,
    /// The timestamp of each frame's row. Empty if the source has no timestamps.
    pub times: Vec<Time>,
    x: Vec<f32>,
    y: Vec<f32>,
    start_offsets: Vec<usize>,
}

impl Frames {
    /// Wraps concatenated frames. `x` is the current or P, and `y` is the voltage, Q or empty.
    pub fn new(kind: FrameKind, width: usize, x: Vec<f32>, y: Vec<f32>) -> Result<Self> {
        if width == 0 || !x.len().is_multiple_of(width) || !(y.is_empty() || y.len() == x.len()) {
            return Err(Error::input(
                format!(
                    "cannot split {} x samples and {} y samples into frames of {width}",
                    x.len(),
                    y.len()
                ),
                "give every frame the same width",
            ));
        }
        // A fold without short-circuiting is vectorised.
        let is_finite = |frame: &[f32]| {
            frame
                .iter()
                .fold(true, |all, sample| all & sample.is_finite())
        };
        let find_non_finite_frame =
            |signal: &[f32]| signal.chunks(width).position(|frame| !is_finite(frame));
        if let Some(frame) = find_non_finite_frame(&x)
            .into_iter()
            .chain(find_non_finite_frame(&y))
            .min()
        {
            let cause = format!("frame {frame} has a sample that is NaN or infinite");
            return Err(Error::input(
                cause,
                "fill in or drop the frames that have such samples",
            ));
        }
        Ok(Self {
            kind,
            width,
            times: Vec::new(),
            start_offsets: (0..x.len()).step_by(width).collect(),
            x,
            y,
        })
    }

    /// Creates frames from a row-major `[N, width, signal_count]` array. Two signals are voltage
    /// then current, or P then Q.
    pub fn from_array(
        kind: FrameKind,
        width: usize,
        signal_count: usize,
        values: &[f32],
    ) -> Result<Self> {
        let signal = |signal: usize| {
            values
                .as_chunks::<2>()
                .0
                .iter()
                .map(|pair| pair[signal])
                .collect()
        };
        let (x, y) = match (signal_count, kind) {
            (1, _) => (values.to_vec(), Vec::new()),
            (_, FrameKind::Waveform) => (signal(1), signal(0)),
            (_, FrameKind::LowFrequency) => (signal(0), signal(1)),
        };
        Self::new(kind, width, x, y)
    }

    /// Extracts the mean cycles from a `table` that was read with `frame_width = width`.
    pub fn from_cycles(table: &Table, width: usize) -> Result<Self> {
        let [x, y] = frame_column_names(width).map(|names| {
            let columns: Vec<&[f32]> = names
                .iter()
                .map(|name| table.column(name))
                .collect::<Option<_>>()?;
            Some(
                (0..table.len())
                    .flat_map(|row| columns.iter().map(move |column| column[row]))
                    .collect(),
            )
        });
        let (x, y) = x.zip(y).ok_or_else(|| {
            Error::input(
                format!("the table has no cycles of {width} samples"),
                "read the recording with that frame width",
            )
        })?;
        Ok(Self {
            times: table.times().to_vec(),
            ..Self::new(FrameKind::Waveform, width, x, y)?
        })
    }

    /// Creates frames of the mains' P, and of Q if measured. See [`Self::from_columns`].
    pub fn from_readings(table: &Table, width: usize, step: usize) -> Result<Self> {
        let reactive =
            Some(Name::mains(Quantity::Q)).filter(|name| get_measured_column(table, name).is_ok());
        let names: Vec<Name> = [Name::mains(Quantity::P)]
            .into_iter()
            .chain(reactive)
            .collect();
        Self::from_columns(table, &names, width, step)
    }

    /// Creates frames of one or two columns, ending at every `step`-th measured row. A frame never
    /// spans a gap, and is padded with the first reading after the gap instead.
    pub fn from_columns(table: &Table, names: &[Name], width: usize, step: usize) -> Result<Self> {
        let signals: Vec<&[f32]> = names
            .iter()
            .map(|name| get_measured_column(table, name))
            .collect::<Result<_>>()?;
        let mut frames = Self::new(FrameKind::LowFrequency, width, Vec::new(), Vec::new())?;
        let rows =
            (0..table.len()).filter(|row| signals.iter().all(|values| !values[*row].is_nan()));
        let mut previous_timestamp = None;
        for (measured_index, row) in rows.enumerate() {
            let timestamp = table.times()[row];
            let is_contiguous =
                previous_timestamp.replace(timestamp) == Some(timestamp - table.period().micros());
            for (signal, samples) in signals.iter().zip([&mut frames.x, &mut frames.y]) {
                samples.extend(repeat_n(signal[row], if is_contiguous { 1 } else { width }));
            }
            if measured_index % step.max(1) == 0 {
                frames.times.push(timestamp);
                frames.start_offsets.push(frames.x.len() - width);
            }
        }
        if frames.is_empty() {
            let names: Vec<String> = names.iter().map(Name::to_string).collect();
            return Err(Error::input(
                format!("no row has both {}", names.join(" and ")),
                "omit one of these columns",
            ));
        }
        Ok(frames)
    }

    /// Divides `x` by `scales[0]` and `y` by `scales[1]`.
    pub fn divide_by_scales(&mut self, scales: [f32; 2]) {
        for (signal, scale) in [&mut self.x, &mut self.y].into_iter().zip(scales) {
            signal.iter_mut().for_each(|sample| *sample /= scale);
        }
    }

    /// Returns the number of frames.
    pub fn len(&self) -> usize {
        self.start_offsets.len()
    }

    /// Returns whether there are no frames.
    pub fn is_empty(&self) -> bool {
        self.start_offsets.is_empty()
    }

    /// Returns the `x` and `y` of frame `index`.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn frame(&self, index: usize) -> [&[f32]; 2] {
        let samples = self.start_offsets[index]..self.start_offsets[index] + self.width;
        [
            &self.x[samples.clone()],
            self.y.get(samples).unwrap_or_default(),
        ]
    }

    /// Fills `output` with the images of consecutive frames from `first_index`, in parallel.
    ///
    /// # Panics
    /// If `output` holds more images than there are frames, or `imager` does not match the frames.
    pub fn compute_images(&self, imager: &Imager, first_index: usize, output: &mut [f32]) {
        imager.compute_each(|index| self.frame(first_index + index), output);
    }

    /// Validates the options of `spec`, and that the frames have the signals that the method reads.
    pub fn validate_spec(&self, spec: &ImageSpec) -> Result<()> {
        spec.validate_options()?;
        if !self.y.is_empty() || !spec.method.uses_two_signals() {
            return Ok(());
        }
        let (missing, hint) = match self.kind {
            FrameKind::Waveform => ("the voltage as well as the current", "frames of [N, W, 2]"),
            FrameKind::LowFrequency => ("reactive power (Q) as well as P", "data with mains.q"),
        };
        let cause = format!("the {} image needs {missing}", spec.method);
        Err(Error::input(
            cause,
            format!("use rec, gaf or mtf, or give {hint}"),
        ))
    }

    /// Creates an imager for `specs`, with scales fitted on all frames.
    pub fn fit_imager(&self, specs: &[ImageSpec]) -> Result<Imager> {
        let mut specs = specs.to_vec();
        for spec in &mut specs {
            self.validate_spec(spec)?;
            spec.fit(&self.x, &self.y);
        }
        Imager::new(&specs)
    }
}

fn get_measured_column<'a>(table: &'a Table, name: &Name) -> Result<&'a [f32]> {
    let column = table
        .column(name)
        .filter(|values| values.iter().any(|value| !value.is_nan()));
    column.ok_or_else(|| {
        Error::input(
            format!("the data has no readings of {name}"),
            "use data that includes this column",
        )
    })
}
