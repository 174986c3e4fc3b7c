//! Loading of each home's input files.

use wattsplit_formats::{ReadOptions, read};
use wattsplit_signal::{Error, Result, Table};
use wattsplit_waveforms::{WaveformOptions, is_waveform, read_labelled};

use crate::data_sets::identify_data_set;
use crate::dataset_summary::DatasetSummary;
use crate::experiment::{DataKind, Experiment, HomeSource, get_file_prefix};
use crate::variant::{Variant, find_max_frame_width};

/// Options for reading an experiment's input files.
#[derive(Clone, Debug, Default)]
pub struct ReaderOptions {
    /// Applies to tables, including the labels of waveform recordings.
    pub tables: ReadOptions,
    /// Applies to recordings of voltage and current.
    pub waveforms: WaveformOptions,
}

pub struct Home {
    pub table: Table,
    /// In Hz; `None` unless the home is a waveform recording.
    pub mains_frequency: Option<f64>,
    pub summary: DatasetSummary,
}

pub fn read_homes(
    experiment: &Experiment,
    variants: &[Variant],
    options: &ReaderOptions,
    on_warning: &mut dyn FnMut(String),
) -> Result<Vec<Home>> {
    let implicit_source = [HomeSource {
        data: experiment.data.clone(),
        labels: experiment.labels.clone(),
        ..HomeSource::default()
    }];
    let sources = if experiment.homes.is_empty() {
        &implicit_source[..]
    } else {
        &experiment.homes
    };
    let mut homes: Vec<Home> = Vec::new();
    for source in sources {
        let home = read_home(experiment, variants, source, options, on_warning)?;
        if homes
            .iter()
            .any(|other| other.summary.name == home.summary.name)
        {
            return Err(Error::input(
                format!("two homes are named {:?}", home.summary.name),
                "give each [[home]] a unique `name`",
            ));
        }
        homes.push(home);
    }
    Ok(homes)
}

fn read_home(
    experiment: &Experiment,
    variants: &[Variant],
    source: &HomeSource,
    options: &ReaderOptions,
    on_warning: &mut dyn FnMut(String),
) -> Result<Home> {
    let Some(first_path) = source.data.first() else {
        return Err(Error::input(
            "no data files are specified",
            "pass --data, or set `data` in the experiment file",
        ));
    };
    let create_error =
        |message: &str, hint: &str| Error::input(message, hint).at(first_path.display());
    let mut table_options = options.tables.clone();
    table_options.period = table_options.period.or(experiment.period);
    table_options.mapping.house = source.house.or(table_options.mapping.house);

    let kind = if is_waveform(&source.data) {
        DataKind::Waveforms
    } else {
        DataKind::Table
    };
    let (mut table, mains_frequency, warnings) = match kind {
        DataKind::Waveforms if source.labels.is_empty() => {
            return Err(create_error(
                "the waveform recording has no appliance labels",
                "pass a table of appliance power with --labels",
            ));
        }
        DataKind::Waveforms => {
            let labels = read(&source.labels, &table_options)?;
            let waveform_options = WaveformOptions {
                frame_width: find_max_frame_width(variants)?,
                period: table_options.period,
                ..options.waveforms.clone()
            };
            let recording = read_labelled(&source.data, &waveform_options, &labels.table)?;
            let warnings = [labels.warnings, recording.warnings].concat();
            (recording.table, Some(recording.mains_frequency), warnings)
        }
        DataKind::Table => {
            let result = read(&[&source.data[..], &source.labels].concat(), &table_options)?;
            (result.table, None, result.warnings)
        }
    };

    let has_sample_rate = variants.iter().any(|variant| variant.sample_rate.is_some());
    let required_kind = experiment
        .needs
        .or(has_sample_rate.then_some(DataKind::Waveforms));
    if required_kind.is_some_and(|required| required != kind) {
        return Err(match kind {
            DataKind::Table => create_error(
                "the experiment needs waveforms",
                "pass a recording with --data, and --labels",
            ),
            DataKind::Waveforms => create_error(
                "the experiment needs a table",
                "create one with `wattsplit convert`",
            ),
        });
    }
    warnings.into_iter().for_each(on_warning);

    if let Some((duration, start)) = experiment.first.zip(table.times().first()) {
        table = table.between(None, Some(start.saturating_add(duration)));
    }
    let name = if source.name.is_empty() {
        get_file_prefix(first_path)
    } else {
        source.name.clone()
    };
    let mut summary = DatasetSummary::from_table(name, kind, &table).ok_or_else(|| {
        create_error(
            "the data has no appliance readings",
            "an experiment needs the mains and at least one sub-meter; see `wattsplit inspect`",
        )
    })?;
    summary.data_set = identify_data_set(&summary);
    Ok(Home {
        table,
        mains_frequency,
        summary,
    })
}
