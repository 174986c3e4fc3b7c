use std::path::PathBuf;

use wattsplit_signal::{Period, Time};

/// Options for reading recordings of voltage and current.
#[derive(Clone, Debug, Default)]
pub struct WaveformOptions {
    /// The timestamp of the first sample. Further files follow without a gap. The default is the
    /// timestamp in the file or the file name, or else the Unix epoch.
    pub start: Option<Time>,
    /// The `[volts, amperes]` of a full-scale integer sample, or of a float sample of 1.
    pub scale: Option<[f32; 2]>,
    /// A UK-DALE calibration file, used if `scale` is `None`. The default is `calibration.cfg` in
    /// the recording's directory or an ancestor.
    pub calibration: Option<PathBuf>,
    /// The zero-based channel indices of the voltage and the current.
    pub channels: Option<[usize; 2]>,
    /// The sample rate of a CSV recording, in Hz. The default is PLAID's 30,000.
    pub sample_rate: Option<u32>,
    /// The table's period. The default is one second, or the row spacing of a `.mat` file.
    pub period: Option<Period>,
    /// The inclusive lower bound on row timestamps.
    pub from: Option<Time>,
    /// The exclusive upper bound on row timestamps.
    pub until: Option<Time>,
    /// Adds each interval's mean cycle, resampled to this length, in the columns of
    /// [`wattsplit_imaging::frame_column_names`].
    pub frame_width: Option<usize>,
}
