//! `demo`.

use std::path::PathBuf;

use clap::Args;
use wattsplit_formats::{write, write_atomically};
use wattsplit_models::SplitOptions;
use wattsplit_report::{ReportOptions, render};
use wattsplit_signal::{Error, Result, SECOND, score};
use wattsplit_simulator::{Household, simulate};
use wattsplit_train::TrainOptions;

use super::monitor::train_watched;
use crate::cli::Global;
use crate::cli::console::print;

const TRAINING_DAYS: i64 = 28;
const TEST_DAYS: i64 = 7;

#[derive(Args)]
pub struct Demo {
    /// The folder in which to keep the data, the model, the estimate and the report
    #[arg(long, short, value_name = "DIR", default_value = "wattsplit-demo")]
    out: PathBuf,
    /// Train for at most this many steps, and at most 30 s
    #[arg(long, value_name = "N", default_value_t = 2_000)]
    steps: u64,
}

impl Demo {
    pub fn run(self, global: &Global) -> Result<()> {
        std::fs::create_dir_all(&self.out)
            .map_err(|cause| Error::writing(self.out.display(), cause))?;
        let outputs = [
            "train.csv",
            "test.csv",
            "model.safetensors",
            "estimate.csv",
            "report.html",
        ]
        .map(|name| self.out.join(name));
        global.check_outputs(&outputs, [])?;
        let [train_path, test_path, model_path, estimate_path, report] = outputs;
        let usual = Household::default();
        let (days, period) = (
            (TRAINING_DAYS + TEST_DAYS) as f64,
            global.period.unwrap_or(usual.period),
        );
        let cut = Some(usual.start + TRAINING_DAYS * 86_400 * SECOND);
        let home = simulate(&Household {
            days,
            period,
            seed: global.seed,
            ..usual
        })?;
        let (seen, unseen) = ([home.between(None, cut)], home.between(cut, None));
        write(train_path, &seen[0])?;
        write(test_path, &unseen)?;
        global.note(format!(
            "simulated a home; learning its first {TRAINING_DAYS} days"
        ));

        let options = TrainOptions {
            seed: global.seed,
            steps: Some(self.steps),
            time_limit: Some(30 * SECOND),
            ..Default::default()
        };
        let trained = train_watched(&seen, &options, None, global)?;
        if trained.interrupted {
            return Err(Error::interrupted("interrupted"));
        }
        trained.model.save(model_path)?;
        let estimate = trained.model.split(&unseen, &SplitOptions::default())?;
        write(estimate_path, &estimate)?;
        let page = render(
            &estimate,
            Some(&unseen),
            &ReportOptions {
                title: "A simulated home".to_owned(),
                ..Default::default()
            },
        )?;
        write_atomically(&report, |file| file.write_all(page.as_bytes()))?;
        print(format_args!(
            "The data, the model and the estimate are in {}. Open {} in a browser.\n\n\
             The simulated home's last {TEST_DAYS} days, which the model never saw, split from the mains alone.\n{}",
            self.out.display(),
            report.display(),
            score(&estimate, &unseen)?
        ))
    }
}
