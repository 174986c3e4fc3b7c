//! Watching over training: the progress bar, Ctrl-C and checkpoints.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use wattsplit_files::{defer_next_signal, is_stop_requested, write_atomically};
use wattsplit_signal::{Result, Table};
use wattsplit_train::{Progress, TrainOptions, Trained, train};

use crate::cli::Global;
use crate::cli::console::print_diagnostic;

const CHECKPOINT_EVERY: Duration = Duration::from_secs(120);
/// How often progress is printed where there is no terminal to draw a bar on.
const LINE_EVERY: Duration = Duration::from_secs(15);
const TICKS: u64 = 1_000;

/// Trains until done, SIGINT or SIGTERM, and periodically saves to `checkpoint`. A second signal exits at once.
pub fn train_watched(
    homes: &[Table],
    options: &TrainOptions,
    checkpoint: Option<&Path>,
    global: &Global,
) -> Result<Trained> {
    defer_next_signal();
    if checkpoint.is_some() {
        global.note("training; Ctrl-C stops and keeps the best model so far");
    }
    let style =
        ProgressStyle::with_template("training {bar:30} {msg}").expect("the template is valid");
    let bar = if global.quiet {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(TICKS).with_style(style)
    };
    let (mut saved, mut printed) = (Instant::now(), Instant::now());
    let trained = train(homes, options, &mut |progress| {
        if !bar.is_hidden() {
            bar.set_position((progress.fraction * TICKS as f64) as u64);
            bar.set_message(status(progress));
        } else if !global.quiet && printed.elapsed() > LINE_EVERY {
            printed = Instant::now();
            print_diagnostic(format_args!("training: {}", status(progress)));
        }
        let is_interrupted = is_stop_requested();
        if let Some(path) =
            checkpoint.filter(|_| is_interrupted || saved.elapsed() > CHECKPOINT_EVERY)
        {
            saved = Instant::now();
            // The run itself is worth more than its checkpoint.
            if let Err(error) =
                write_atomically(path, |file| file.write_all(&progress.checkpoint()))
            {
                bar.suspend(|| global.note(error));
            }
        }
        if is_interrupted {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    bar.finish_and_clear();
    trained
}

fn status(progress: &Progress) -> String {
    let left = Duration::try_from_secs_f64(progress.seconds * (1.0 / progress.fraction - 1.0))
        .unwrap_or_default();
    let best = progress
        .history
        .iter()
        .filter_map(|check| check.accuracy)
        .reduce(f64::max);
    let best = best.map_or(String::new(), |best| {
        format!(", best validation accuracy {:.1} %", 100.0 * best)
    });
    format!(
        "{:3.0} %, up to {} left, step {}{best}",
        100.0 * progress.fraction,
        FormattedDuration(left),
        progress.step
    )
}
