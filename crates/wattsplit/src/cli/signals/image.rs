use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::DecimalBytes;
use wattsplit_api::{check_period, get_split_read_options};
use wattsplit_formats::write_atomically;
use wattsplit_imaging::{FrameKind, ImageSpec, Imager, Method, median_filter};
use wattsplit_models::{Encoder, Model, NetworkSpec};
use wattsplit_signal::{Column, Error, Result};
use wattsplit_waveforms::{Frames, WaveformOptions, is_waveform, read_npy, write_npy, write_sheet};

use super::{Global, WaveformArgs, has_ending};
use crate::cli::data::DataArgs;
use crate::cli::model::waveform_options;

#[derive(Args)]
pub struct Image {
    /// Waveforms, meter data, or .npy frames: [N, W], or [N, W, 2] of voltage and then current
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// A .npy (or - for standard output) with every frame's image, or a .png for a sheet of one frame
    #[arg(long, short)]
    out: PathBuf,
    /// vi, pq, dfia, rec, gaf or mtf; several are stacked as channels [default: all that apply]
    #[arg(long, short, value_name = "LIST", value_delimiter = ',')]
    method: Vec<String>,
    /// The .npy frames are meter readings, P and then Q, rather than mains cycles
    #[arg(long)]
    slow: bool,
    /// The samples in a frame [default: 55 for waveforms, 30 for meter data]
    #[arg(long, value_name = "W", value_parser = clap::value_parser!(u16).range(3..=1024))]
    width: Option<u16>,
    /// Meter data: the rows from one frame to the next
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    step: u32,
    /// Meter data: first take the median of this many rows around each (the paper takes 21)
    #[arg(long, value_name = "N")]
    median: Option<u16>,
    /// The frame on a .png sheet, counted from 0 [default: the one that varies most]
    #[arg(long, value_name = "N")]
    frame: Option<usize>,
    /// rec: draw 1 where two samples are closer than this, instead of their distance
    #[arg(long, allow_negative_numbers = true)]
    threshold: Option<f32>,
    /// dfia: add the phase as a second channel
    #[arg(long)]
    phase: bool,
    /// mtf: the number of quantile bins
    #[arg(long, value_name = "N", default_value_t = 8)]
    bins: usize,
    /// gaf, mtf: scale by all the data instead of by each frame, which keeps the amplitude
    #[arg(long)]
    fitted_scale: bool,
    /// Draw the images that this cnn reads, which its ONNX export takes
    #[arg(long, conflicts_with_all = ["method", "slow", "width", "median", "threshold", "phase", "bins", "fitted_scale"])]
    model: Option<PathBuf>,
    #[command(flatten)]
    waveforms: WaveformArgs,
    #[command(flatten)]
    reading: DataArgs,
}

impl Image {
    pub fn run(self, global: &Global) -> Result<()> {
        let is_sheet = has_ending(&self.out, "png");
        if !is_sheet && !has_ending(&self.out, "npy") && self.out.as_os_str() != "-" {
            return Err(
                Error::input("images are written as .npy or .png", "name such a file")
                    .at(self.out.display()),
            );
        }
        global.check_outputs(&[&self.out], self.data.iter().chain(&self.model))?;
        let (frames, imager) = match &self.model {
            Some(path) => self.plan_of_model(path, global)?,
            None => self.plan(global)?,
        };
        if !is_sheet {
            let names: Vec<&str> = imager
                .specs()
                .iter()
                .map(|spec| spec.method.name())
                .collect();
            let size = DecimalBytes((4 * frames.len() * imager.image_len()) as u64);
            global.note(format!(
                "writing {} of {} frames, {size} in all",
                names.join(", "),
                frames.len()
            ));
            return write_atomically(&self.out, |out| write_npy(out, &frames, &imager));
        }
        let index = self.frame.unwrap_or_else(|| liveliest(&frames));
        if index >= frames.len() {
            let cause = format!("there is no frame {index} among the {}", frames.len());
            return Err(Error::input(cause, "count --frame from 0"));
        }
        write_atomically(&self.out, |out| write_sheet(out, &frames, index, &imager))
    }

    fn plan(&self, global: &Global) -> Result<(Frames, Imager)> {
        let named = self
            .method
            .iter()
            .filter(|name| !name.eq_ignore_ascii_case("all"));
        let methods: Vec<Method> = named.map(|name| name.parse()).collect::<Result<_>>()?;
        let frames = self.frames(global)?;
        let mut specs: Vec<ImageSpec> = methods
            .iter()
            .map(|method| self.spec(*method, &frames))
            .collect();
        if specs.is_empty() {
            let applies = |method: &Method| {
                frames
                    .validate_spec(&ImageSpec::new(*method, 3, frames.kind))
                    .is_ok()
            };
            specs.extend(
                Method::ALL
                    .into_iter()
                    .filter(applies)
                    .map(|method| self.spec(method, &frames)),
            );
        }
        let imager = frames.fit_imager(&specs)?;
        Ok((frames, imager))
    }

    fn plan_of_model(&self, path: &Path, global: &Global) -> Result<(Frames, Imager)> {
        let model = Model::load(path)?;
        let Some((
            NetworkSpec {
                encoder: Encoder::Images(images),
                ..
            },
            _,
        )) = model.network()
        else {
            let cause = format!("a {} model reads no images", model.card().kind);
            return Err(
                Error::input(cause, "give a model trained with --model cnn").at(path.display())
            );
        };
        let (card, imager) = (model.card(), Imager::new(&images.specs)?);
        check_period(card, global.period)?;
        let (table, notes) = if is_waveform(&self.data) {
            let read = wattsplit_waveforms::read(
                &self.data,
                &waveform_options(card, &self.waveforms, global)?,
            )?;
            (read.table, read.warnings)
        } else {
            let options = get_split_read_options(card, self.reading.options(global)?)?;
            let read = wattsplit_formats::read(&self.data, &options)?;
            (read.table, read.warnings)
        };
        notes.iter().for_each(|note| global.note(note));
        let mut frames = match card.frame_width() {
            Some(width) => Frames::from_cycles(&table, width)?,
            None => {
                let signals = &card.inputs[..1 + usize::from(imager.uses_two_signals())];
                Frames::from_columns(&table, signals, imager.width(), self.step as usize)?
            }
        };
        frames.divide_by_scales(images.scales);
        Ok((frames, imager))
    }

    fn spec(&self, method: Method, frames: &Frames) -> ImageSpec {
        let Self {
            threshold,
            phase,
            bins,
            fitted_scale,
            ..
        } = *self;
        ImageSpec {
            threshold,
            phase,
            bin_count: bins,
            fitted_scale,
            ..ImageSpec::new(method, frames.width, frames.kind)
        }
    }

    fn frames(&self, global: &Global) -> Result<Frames> {
        let width = |kind: FrameKind| self.width.map_or(kind.default_width(), usize::from);
        if self.data.iter().any(|path| has_ending(path, "npy")) {
            let frames = read_npy(
                &self.data[0],
                if self.slow {
                    FrameKind::LowFrequency
                } else {
                    FrameKind::Waveform
                },
            );
            return match self.data.len() > 1 || self.width.is_some() || self.median.is_some() {
                true => Err(Error::input(
                    ".npy frames are drawn as they are",
                    "give one file, without --width or --median",
                )),
                false => frames,
            };
        }
        let tell = |notes: Vec<String>| notes.iter().for_each(|note| global.note(note));
        let mut table = if is_waveform(&self.data) {
            let frame_width = (!self.slow).then(|| width(FrameKind::Waveform));
            let options = WaveformOptions {
                frame_width,
                ..self.waveforms.options(global)?
            };
            let recording = wattsplit_waveforms::read(&self.data, &options)?;
            tell(recording.warnings);
            match frame_width {
                Some(width) => return Frames::from_cycles(&recording.table, width),
                None => recording.table,
            }
        } else {
            let mut options = self.reading.options(global)?;
            options.inputs_only = options.denoised.is_none();
            let reading = wattsplit_formats::read(&self.data, &options)?;
            tell(reading.warnings);
            reading.table
        };
        if let Some(length) = self.median {
            for Column { name, values } in table.columns().to_vec() {
                table.set_column(Column::new(name, median_filter(&values, length.into())))?;
            }
        }
        Frames::from_readings(&table, width(FrameKind::LowFrequency), self.step as usize)
    }
}

/// The frame whose `x` travels furthest, which makes the most telling picture.
fn liveliest(frames: &Frames) -> usize {
    let travel = |frame: &[f32]| {
        frame
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).abs())
            .sum::<f32>()
    };
    let travels = (0..frames.len())
        .map(|index| travel(frames.frame(index)[0]))
        .enumerate();
    travels
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map_or(0, |(index, _)| index)
}
