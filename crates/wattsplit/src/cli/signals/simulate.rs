use std::path::PathBuf;

use clap::Args;
use wattsplit_formats::{TableWriter, write_atomically};
use wattsplit_signal::{Error, Period, Quantity, Result, SECOND, format_time};
use wattsplit_simulator::{Household, Recording, SAMPLE_RATE};
use wattsplit_waveforms::WavWriter;

use super::{Global, has_ending};

#[derive(Args)]
pub struct Simulate {
    /// A table (.csv, .csv.gz or .parquet), or a .wav, which gets its labels as NAME.labels.csv
    #[arg(long, short)]
    out: PathBuf,
    /// The days in the home's life [default: 30, or 2 for a .wav]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    days: Option<f64>,
    /// What the appliances' columns give, of p, q, s, i and v
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "p")]
    quantities: Vec<Quantity>,
    /// For a .wav: how many times faster than the recording the home's day passes
    #[arg(long, value_name = "N", default_value_t = 600)]
    speed: u32,
}

impl Simulate {
    pub fn run(self, global: &Global) -> Result<()> {
        if has_ending(&self.out, "flac") {
            return Err(Error::input(
                "simulated waveforms are written as WAV only",
                "name a .wav file",
            ));
        }
        let (usual, is_wav) = (Household::default(), has_ending(&self.out, "wav"));
        let (usual_days, usual_period) = if is_wav {
            (2.0, Period::new(SECOND / 10)?)
        } else {
            (usual.days, usual.period)
        };
        let start = global.from()?.unwrap_or(usual.start);
        let days_until = global
            .until()?
            .map(|until| (until - start) as f64 / (86_400 * SECOND) as f64);
        if days_until.is_some_and(|days| days <= 0.0) {
            let cause = format!("--until is not after the start, {}", format_time(start));
            return Err(Error::input(cause, "give an earlier --from"));
        }
        let household = Household {
            days: self
                .days
                .into_iter()
                .chain(days_until)
                .reduce(f64::min)
                .unwrap_or(usual_days),
            seed: global.seed,
            period: global.period.unwrap_or(usual_period),
            start,
            quantities: self.quantities.clone(),
        };
        if is_wav {
            return self.record(
                Recording {
                    household,
                    speed: self.speed,
                },
                global,
            );
        }
        let mut chunks = household.chunks()?;
        let mut writer = TableWriter::create(&self.out)?;
        chunks.try_for_each(|chunk| writer.write(&chunk))?;
        writer.finish()
    }

    fn record(&self, recording: Recording, global: &Global) -> Result<()> {
        let chunks = recording.chunks()?;
        let wav = WavWriter::new(SAMPLE_RATE, recording.sample_count())
            .map_err(|error| error.with_remedy("ask for fewer --days, or a higher --speed"))?;
        let labels_path = self.out.with_extension("labels.csv");
        global.check_outputs(&[&self.out, &labels_path], [])?;
        let (mut labels, mut labelled) = (TableWriter::create(&labels_path)?, Ok(()));
        let blocks = chunks.map(|(rows, samples)| {
            labelled = labelled.clone().and_then(|()| labels.write(&rows));
            samples
        });
        write_atomically(&self.out, |out| wav.write(out, blocks))?;
        labelled.and_then(|()| labels.finish())?;
        let start = format_time(recording.household.period.floor(recording.household.start));
        global.note(format!(
            "its labels are in {}; read it with --start {start}",
            labels_path.display()
        ));
        Ok(())
    }
}
