//! The model of each meter.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use rayon::prelude::*;
use wattsplit_models::Model;
use wattsplit_signal::{Error, Name, Result, Role, Table, parse_zone};

use super::FleetOptions;
use super::totals::total_names;

/// As many as a table may have when it is read back.
const MOST_COLUMNS: usize = 4_094;
/// The models that are looked at side by side.
const BATCH: usize = 1_024;

/// One model for all meters, or one for each.
#[derive(Clone, Debug)]
pub enum Models {
    /// The same for all.
    One(Model),
    /// By the meter's id.
    Each(BTreeMap<String, Model>),
    /// By the meter's id, and in memory only while that meter is split.
    Files(BTreeMap<String, PathBuf>),
}

/// What the models have between them.
pub(super) struct Survey {
    pub columns: Vec<Name>,
    /// The zone that all were trained in, if they were given one.
    pub zone: Option<TimeZone>,
    /// Whether any model needs the appliance columns, to verify that its mains is denoised.
    pub has_denoised_model: bool,
}

impl Models {
    /// The model in a file, or the models of a folder, each named `METER_ID.safetensors`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Model::load(path).map(Self::One);
        }
        let paths =
            fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let paths: Vec<PathBuf> = paths.map_err(|cause| Error::reading(path.display(), cause))?;
        let named = |path: PathBuf| {
            let is_model = path.extension()?.eq_ignore_ascii_case("safetensors");
            is_model.then_some((path.file_stem()?.to_str()?.to_owned(), path))
        };
        let files: BTreeMap<_, _> = paths.into_iter().filter_map(named).collect();
        if files.is_empty() {
            Err(no_models().at(path.display()))
        } else {
            Ok(Self::Files(files))
        }
    }

    pub(super) fn of(&self, meter: &str) -> Result<Model> {
        let found = match self {
            Self::One(model) => Some(Ok(model.clone())),
            Self::Each(models) => models.get(meter).cloned().map(Ok),
            Self::Files(files) => files.get(meter).map(Model::load),
        };
        found.unwrap_or_else(|| {
            Err(Error::input(
                "it has no model",
                "train one, named after the meter, as in METER_ID.safetensors",
            ))
        })
    }

    /// A model that cannot be used is passed over here, and reported for its meter.
    pub(super) fn survey(&self, options: &FleetOptions) -> Result<Survey> {
        let meters: Vec<&str> = match self {
            Self::One(_) => vec![""],
            Self::Each(models) => models.keys().map(String::as_str).collect(),
            Self::Files(files) => files.keys().map(String::as_str).collect(),
        };
        let look = |meter: &&str| {
            let model = self.of(meter)?;
            Ok((
                columns_of(&model, options)?,
                model.card().timezone.clone(),
                model.card().training.denoised,
            ))
        };
        let looks = meters
            .chunks(BATCH)
            .flat_map(|batch| batch.par_iter().map(look).collect::<Vec<_>>());
        let (mut columns, mut known, mut zones, mut fault) =
            (vec![], HashSet::new(), HashSet::new(), None);
        let mut has_denoised_model = false;
        for look in looks {
            match look {
                Ok((own, zone, is_denoised)) => {
                    has_denoised_model |= is_denoised;
                    columns.extend(own.into_iter().filter(|name| known.insert(name.clone())));
                    zones.insert(zone);
                }
                Err(error) => fault = fault.or(Some(error)),
            }
            if columns.len() > MOST_COLUMNS {
                let cause = format!(
                    "the models have more than {MOST_COLUMNS} different columns between them"
                );
                return Err(Error::input(
                    cause,
                    "give an appliance the same name in every home",
                ));
            }
        }
        if columns.is_empty() {
            return Err(fault.unwrap_or_else(no_models));
        }
        columns.sort_by_key(|name| (name.role() == Role::Uncertainty, name.role() == Role::Other));
        if options.totals.is_some() {
            columns = total_names(&columns);
        }
        let zone = zones.iter().find(|zone| zones.len() == 1 && *zone != "UTC");
        Ok(Survey {
            columns,
            zone: zone.map(|zone| parse_zone(zone)).transpose()?,
            has_denoised_model,
        })
    }
}

/// The columns of its estimate for a meter that has all that it reads, and the mains.
fn columns_of(model: &Model, options: &FleetOptions) -> Result<Vec<Name>> {
    let card = model.card();
    let meter = Table::empty(
        card.period,
        card.inputs
            .iter()
            .cloned()
            .chain([Name::mains(card.target)]),
    );
    Ok(model
        .splitter(&options.split)?
        .push(&meter)?
        .names()
        .cloned()
        .collect())
}

fn no_models() -> Error {
    Error::input(
        "there are no models",
        "give a model, or a folder with one METER_ID.safetensors for each meter",
    )
}
