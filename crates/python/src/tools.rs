//! Everything that needs no model.

use std::path::PathBuf;

use pyo3::prelude::*;
use wattsplit::Result;
use wattsplit::files::{check_outputs, write_atomically};
use wattsplit::formats::{self, Mapping, ReadOptions};
use wattsplit::report::{ReportOptions, render};
use wattsplit::simulator::Household;
use wattsplit::waveforms::{WaveformOptions, list_input_files};

use crate::error::{Raising, json};
use crate::flags::{ReadFlags, parse};
use crate::job::{Job, shared_pool};
use crate::source::Source;
use crate::table::Table;

#[pyfunction]
pub fn read(
    py: Python<'_>,
    source: Source,
    flags: Vec<String>,
    frame_width: Option<usize>,
) -> Raising<Job> {
    let ReadFlags {
        global,
        data,
        waveforms,
    } = parse(&flags)?;
    let (pool, tables) = (shared_pool(global.threads)?, data.options(&global)?);
    let recordings = WaveformOptions {
        frame_width,
        ..waveforms.options(&global)?
    };
    let data = source.detach(py, pool, &tables)?;
    Ok(Job::start(pool, move |_| {
        data.read(&tables, &recordings)
            .map(|(table, notes)| (Table(table), notes))
    }))
}

/// Fails if `output` cannot be written, or would replace a file that is read for one of `inputs`.
#[pyfunction]
pub fn check_output(py: Python<'_>, output: PathBuf, inputs: Vec<PathBuf>) -> Raising<()> {
    Ok(py.detach(|| {
        check_outputs(
            &[output],
            inputs.iter().flat_map(|path| list_input_files(path)),
        )
    })?)
}

#[pyfunction]
pub fn write(table: &Table, path: PathBuf) -> Raising<Job> {
    let table = table.0.clone();
    Ok(Job::start(shared_pool(None)?, move |_| {
        formats::write(path, &table).map(|()| ((), Vec::new()))
    }))
}

#[pyfunction]
pub fn inspect(paths: Vec<PathBuf>, flags: Vec<String>) -> Raising<Job> {
    let ReadFlags { global, data, .. } = parse(&flags)?;
    let options = data.options(&global)?;
    Ok(Job::start(shared_pool(global.threads)?, move |_| {
        Ok((json(&formats::inspect(&paths, &options)?)?, Vec::new()))
    }))
}

/// Returns the index in `labels` of the column of meter ids, given the flags for reading.
#[pyfunction]
pub fn find_meter_column(labels: Vec<String>, flags: Vec<String>) -> Raising<Option<usize>> {
    let ReadFlags { global, data, .. } = parse(&flags)?;
    Ok(data.options(&global)?.mapping.find_meter_column(&labels))
}

/// Returns the options for reading `estimate` beside a truth that is read with `truth_options`.
fn get_estimate_options(estimate: &Source, truth_options: &ReadOptions) -> ReadOptions {
    let mut options = ReadOptions {
        mapping: Mapping::default(),
        ..truth_options.clone()
    };
    options.mapping.meter = truth_options
        .mapping
        .meter
        .clone()
        .filter(|_| estimate.is_fleet(&options));
    options
}

/// The flags for reading apply to the truth.
#[pyfunction]
pub fn score(py: Python<'_>, estimate: Source, truth: Source, flags: Vec<String>) -> Raising<Job> {
    let ReadFlags { global, data, .. } = parse(&flags)?;
    let (pool, options) = (shared_pool(global.threads)?, data.options(&global)?);
    let plain = get_estimate_options(&estimate, &options);
    let (estimate, truth) = (
        estimate.detach(py, pool, &plain)?,
        truth.detach(py, pool, &options)?,
    );
    Ok(Job::start(pool, move |_| {
        let recordings = WaveformOptions::default();
        let (estimate, truth) = (
            estimate.read(&plain, &recordings)?,
            truth.read(&options, &recordings)?,
        );
        Ok((
            json(&wattsplit::signal::score(&estimate.0, &truth.0)?)?,
            [estimate.1, truth.1].concat(),
        ))
    }))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Page {
    title: Option<String>,
    tariff: Option<String>,
    currency: String,
}

/// The flags for reading apply to `truth`, or to `estimate` if there is no truth.
#[pyfunction]
pub fn report(
    py: Python<'_>,
    estimate: Source,
    truth: Option<Source>,
    out: PathBuf,
    page: Page,
    flags: Vec<String>,
) -> Raising<Job> {
    let ReadFlags { global, data, .. } = parse(&flags)?;
    let pool = shared_pool(global.threads)?;
    let read_options = data.options(&global)?;
    let options = ReportOptions {
        title: page.title.unwrap_or_else(|| ReportOptions::default().title),
        timezone: read_options.timezone.clone(),
        tariff: page.tariff.as_deref().map(str::parse).transpose()?,
        currency: page.currency,
    };
    let estimate_options = match truth {
        Some(_) => get_estimate_options(&estimate, &read_options),
        None => read_options.clone(),
    };
    let estimate = estimate.detach(py, pool, &estimate_options)?;
    let truth = truth
        .map(|truth| truth.detach(py, pool, &read_options))
        .transpose()?;
    Ok(Job::start(pool, move |_| {
        let recordings = WaveformOptions::default();
        let (estimate, mut notes) = estimate.read(&estimate_options, &recordings)?;
        let (truth, truth_notes) = truth
            .map(|truth| truth.read(&read_options, &recordings))
            .transpose()?
            .unzip();
        notes.extend(truth_notes.into_iter().flatten());
        let page = render(&estimate, truth.as_deref(), &options)?;
        write_atomically(&out, |file| file.write_all(page.as_bytes()))?;
        if options.timezone.is_none() {
            notes
                .push("days and hours are in UTC; give the home's zone with --timezone".to_owned());
        }
        Ok(((), notes))
    }))
}

#[pyfunction]
pub fn simulate(days: f64, quantities: Vec<String>, flags: Vec<String>) -> Raising<Job> {
    let (ReadFlags { global, .. }, usual) = (parse(&flags)?, Household::default());
    let household = Household {
        days,
        seed: global.seed,
        period: global.period.unwrap_or(usual.period),
        start: global.from()?.unwrap_or(usual.start),
        quantities: quantities
            .iter()
            .map(|quantity| quantity.parse())
            .collect::<Result<_>>()?,
    };
    Ok(Job::start(shared_pool(None)?, move |_| {
        Ok((
            Table::from(wattsplit::simulator::simulate(&household)?),
            Vec::new(),
        ))
    }))
}
