use std::fmt::{self, Display};
use std::str::FromStr;

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};
use wattsplit_signal::{Error, Result};

use crate::statistics::{compute_quantile_edges, find_finite_range};

/// The maximum frame width. One plane of this width takes 4 MB.
pub const MAX_WIDTH: usize = 1_024;
const MAX_BINS: usize = 64;

/// A way to turn a frame into an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// The voltage-current trajectory: 1 in each cell that a sample visits.
    Vi,
    /// The power plane: `x[r] * y[c]`, or `sqrt(x[r]² + y[c]²)` for low-frequency data.
    Pq,
    /// Double Fourier integral analysis: the 2D spectrum of `x[r] * y[c]`.
    Dfia,
    /// The recurrence plot: `abs(x[r] - x[c])`.
    Rec,
    /// The Gramian angular summation field.
    Gaf,
    /// The Markov transition field.
    #[serde(alias = "mkf")]
    Mtf,
}

impl Method {
    /// All six, in the paper's order.
    pub const ALL: [Self; 6] = [
        Self::Vi,
        Self::Pq,
        Self::Dfia,
        Self::Rec,
        Self::Gaf,
        Self::Mtf,
    ];

    /// Returns the name used on the command line.
    pub fn name(self) -> &'static str {
        ["vi", "pq", "dfia", "rec", "gaf", "mtf"][self as usize]
    }

    /// Returns whether the method reads `y` as well as `x`.
    pub fn uses_two_signals(self) -> bool {
        matches!(self, Self::Vi | Self::Pq | Self::Dfia)
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The paper calls the Markov transition field by both names.
        let name = text.trim().to_lowercase().replace("mkf", "mtf");
        Self::ALL
            .into_iter()
            .find(|method| method.name() == name)
            .ok_or_else(|| {
                Error::input(
                    format!("{text:?} is not an image method"),
                    "use vi, pq, dfia, rec, gaf or mtf",
                )
            })
    }
}

impl Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The kind of signal in a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    /// One mains cycle: `x` is the current and `y` the voltage.
    Waveform,
    /// Successive meter readings: `x` is P and `y` is Q.
    #[serde(rename = "slow")]
    LowFrequency,
}

impl FrameKind {
    /// Returns the paper's frame width: 55 for waveforms and 30 for low-frequency data.
    pub fn default_width(self) -> usize {
        match self {
            Self::Waveform => 55,
            Self::LowFrequency => 30,
        }
    }
}

/// The method, options and fitted parameters of one image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageSpec {
    /// The method.
    pub method: Method,
    /// The number of samples per frame, which is also the image's side length.
    pub width: usize,
    /// The kind of signal in the frames.
    pub kind: FrameKind,
    /// `rec`: output 1 where two samples are closer than this and 0 elsewhere, instead of the
    /// distance.
    pub threshold: Option<f32>,
    /// `dfia`: add the phase, in radians, as a second channel.
    pub phase: bool,
    /// `mtf`: the number of quantile bins.
    #[serde(rename = "bins")]
    pub bin_count: usize,
    /// `gaf`, `mtf`: take the scale from the training data in [`Self::fit`]. This preserves the
    /// amplitude, which per-frame scaling discards.
    pub fitted_scale: bool,
    /// `vi`: the maximum absolute `x` and `y`.
    pub maxima: Option<[f32; 2]>,
    /// `gaf`: the values that map to -1 and 1. `None` uses each frame's range.
    pub range: Option<[f32; 2]>,
    /// `mtf`: the bin edges, in ascending order. `None` uses each frame's quantiles.
    pub edges: Option<Vec<f32>>,
}

impl ImageSpec {
    /// Creates a spec with the paper's options. `vi` needs [`Self::fit`] before use.
    pub fn new(method: Method, width: usize, kind: FrameKind) -> Self {
        Self {
            method,
            width,
            kind,
            threshold: None,
            phase: false,
            bin_count: 8,
            fitted_scale: false,
            maxima: None,
            range: None,
            edges: None,
        }
    }

    /// Returns the number of planes in the image.
    pub fn channel_count(&self) -> usize {
        1 + usize::from(self.method == Method::Dfia && self.phase)
    }

    /// Fits `maxima`, `range` or `edges`, as the method requires, to training samples in any order.
    /// Non-finite samples are ignored.
    pub fn fit(&mut self, x: &[f32], y: &[f32]) {
        let find_range =
            |signal: &[f32]| dispatch!(Level::new(), simd => find_finite_range(simd, signal));
        let find_peak = |signal: &[f32]| {
            find_range(signal)
                .into_iter()
                .fold(0.0, |peak, bound| bound.abs().max(peak))
        };
        match self.method {
            Method::Vi => self.maxima = Some([find_peak(x), find_peak(y)]),
            Method::Gaf if self.fitted_scale => self.range = Some(find_range(x)),
            Method::Mtf if self.fitted_scale => {
                let mut samples: Vec<f32> = x
                    .iter()
                    .copied()
                    .filter(|value| value.is_finite())
                    .collect();
                let mut edges = vec![0.0; self.bin_count.clamp(2, MAX_BINS) - 1];
                compute_quantile_edges(&mut samples, &mut edges);
                self.edges = Some(edges);
            }
            _ => {}
        }
    }

    /// Validates the options that do not depend on [`Self::fit`].
    pub fn validate_options(&self) -> Result<()> {
        if !(3..=MAX_WIDTH).contains(&self.width) {
            let cause = format!(
                "cannot compute images from frames of {} samples",
                self.width
            );
            return Err(Error::input(
                cause,
                format!("use a width from 3 to {MAX_WIDTH}"),
            ));
        }
        if self.method == Method::Vi && self.kind == FrameKind::LowFrequency {
            return Err(Error::input(
                "the vi image needs the voltage's waveform, which low-frequency data does not have",
                "use pq, dfia, rec, gaf or mtf, or a recording of voltage and current",
            ));
        }
        if !(2..=MAX_BINS).contains(&self.bin_count) {
            let cause = format!("mtf cannot have {} bins", self.bin_count);
            return Err(Error::input(cause, format!("use 2 to {MAX_BINS} bins")));
        }
        match self
            .threshold
            .filter(|threshold| !(threshold.is_finite() && *threshold > 0.0))
        {
            Some(threshold) => Err(Error::input(
                format!("rec's threshold is {threshold}"),
                "use a distance above zero",
            )),
            None => Ok(()),
        }
    }

    /// Validates the options and the fitted parameters, which may come from an untrusted file.
    pub fn validate(&self) -> Result<()> {
        self.validate_options()?;
        let is_finite_and_sorted =
            |values: &[f32]| values.iter().all(|value| value.is_finite()) && values.is_sorted();
        let is_valid = match self.method {
            Method::Vi => self
                .maxima
                .is_some_and(|maxima| maxima.iter().all(|max| is_finite_and_sorted(&[0.0, *max]))),
            Method::Gaf => self
                .range
                .map_or(!self.fitted_scale, |range| is_finite_and_sorted(&range)),
            Method::Mtf => (self.edges.as_ref()).map_or(!self.fitted_scale, |edges| {
                edges.len() + 1 == self.bin_count && is_finite_and_sorted(edges)
            }),
            Method::Pq | Method::Dfia | Method::Rec => true,
        };
        if is_valid {
            return Ok(());
        }
        Err(Error::input(
            format!(
                "the {} image's fitted scale is missing or invalid",
                self.method
            ),
            "fit the image spec on training data, or retrain the model",
        ))
    }
}
