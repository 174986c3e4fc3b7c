//! Training.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use crate::error::{Raising, json};
use crate::flags::{TrainFlags, parse};
use crate::job::{Job, own_pool};
use crate::model::Model;
use crate::source::{Data, Source};

#[pyfunction]
pub fn check_training(flags: Vec<String>, earlier: Option<&Model>) -> Raising<()> {
    let TrainFlags { global, training } = parse(&flags)?;
    training.options(&[], earlier.map(|model| model.0.clone()), &global)?;
    Ok(())
}

/// Each source is a home, but for fleets and for files, which are told apart as on the command line.
#[pyfunction]
pub fn train(
    py: Python<'_>,
    sources: Vec<Source>,
    flags: Vec<String>,
    earlier: Option<&Model>,
) -> Raising<Job> {
    let TrainFlags { global, training } = parse(&flags)?;
    let files = sources.iter().filter_map(|source| {
        if let Source::Files(paths) = source {
            Some(paths)
        } else {
            None
        }
    });
    let files: Vec<PathBuf> = files.flatten().cloned().collect();
    let options = training.options(&files, earlier.map(|model| model.0.clone()), &global)?;
    // Other calls would otherwise wait for it to end.
    let pool = own_pool(global.threads)?;
    let reading = training.read_options(&options, &global)?;
    let mut data = Vec::new();
    for source in &sources {
        let Some((meters, _)) = source.meters(py, &pool, &reading)? else {
            data.push(source.detach(py, &pool, &reading)?);
            continue;
        };
        for (id, home) in meters {
            let home = home.map_err(|error| error.at(format!("meter {id}")))?;
            data.push(Data::Table(Arc::new(home.table), home.warnings));
        }
    }
    Ok(Job::start(&pool, move |watch| {
        let (mut homes, mut notes) = (Vec::new(), Vec::new());
        for data in data {
            let (tables, own_notes) = match data {
                Data::Table(table, notes) => (vec![table], notes),
                Data::Files(paths) => {
                    let (tables, notes) = training.read(&paths, &options, &global)?;
                    (tables.into_iter().map(Arc::new).collect(), notes)
                }
            };
            homes.extend(tables);
            notes.extend(own_notes);
        }
        let homes = match &homes[..] {
            [only] => Cow::Borrowed(std::slice::from_ref(&**only)),
            _ => homes.into_iter().map(Arc::unwrap_or_clone).collect(),
        };
        let trained = wattsplit::models::train(&homes, &options, &mut |progress| {
            let best = progress
                .history
                .iter()
                .filter_map(|check| check.accuracy)
                .reduce(f64::max);
            watch
                .report((progress.fraction, progress.step, best))
                .map_or(ControlFlow::Break(()), ControlFlow::Continue)
        })?;
        let (summary, history) = (trained.summary(), json(&trained.history)?);
        Ok((
            (Model(trained.model), summary, history),
            [notes, trained.warnings].concat(),
        ))
    }))
}
