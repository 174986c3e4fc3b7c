//! A model's metadata: inputs, outputs and training provenance.

use serde::{Deserialize, Serialize};
use wattsplit_engine::Precision;
use wattsplit_signal::{Error, Name, Period, Quantity, Role, Score, Time, parse_zone};

/// The maximum number of input channels: two frames of the widest image, and the mains.
pub const MAX_INPUT_COUNT: usize = 2_100;
/// The maximum number of appliances in one model.
pub const MAX_APPLIANCE_COUNT: usize = 256;
/// The maximum of [`Card::lookahead`].
pub const MAX_LOOKAHEAD_ROWS: usize = 8_192;
/// The maximum of [`Card::max_gap`] in rows. A forward-filled row costs as much as a measured row.
pub const MAX_GAP_ROWS: usize = 1_000_000;
const MAX_KIND_LENGTH: usize = 64;

/// A load that a model estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Appliance {
    /// The column name without a quantity suffix.
    pub name: String,
    /// The level above which the appliance counts as on, in the target's unit.
    pub threshold: f32,
}

/// Statistics of the mains in the training data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InputProfile {
    /// The mean magnitude of the mains, in the target quantity if that is an input, and otherwise
    /// in the first of P, S and I that is an input.
    pub mean: f32,
    /// The lower quartile of the same signal.
    pub lower_quartile: f32,
    /// Whether the home exported to the grid.
    pub has_export: bool,
    /// The mean reactive power, or 0 if reactive power is not an input.
    pub reactive_mean: f32,
    /// The sign correlation between changes in reactive power and in the mains, from -1 to 1.
    pub reactive_correlation: Option<f32>,
}

/// The provenance of a model's weights.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// The version of wattsplit.
    pub version: String,
    /// The random seed.
    pub seed: u64,
    /// The number of optimiser steps that produced the weights.
    pub steps: u64,
    /// The number of windows or images per step.
    #[serde(rename = "batch")]
    pub batch_size: usize,
    /// The precision of training.
    pub precision: Precision,
    /// The number of homes in the training data.
    #[serde(rename = "homes")]
    pub home_count: usize,
    /// The number of labelled rows, excluding the rows of the validation score.
    #[serde(rename = "rows")]
    pub row_count: usize,
    /// Whether the mains was replaced by the sum of the appliances.
    pub denoised: bool,
    /// Statistics of the mains. If `None`, readings are checked against
    /// [`Card::imputation_values`].
    #[serde(default)]
    pub profile: Option<InputProfile>,
}

/// The metadata of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// The name of the architecture, such as `wattnet`. Loading and inference do not depend on
    /// this.
    pub kind: String,
    /// The input columns, in the order of a row's readings.
    pub inputs: Vec<Name>,
    /// Each input's mean in training, used for up to `max_gap` until the input is first measured.
    #[serde(rename = "fallbacks")]
    pub imputation_values: Vec<f32>,
    /// The estimated quantity.
    pub target: Quantity,
    /// The interval between rows.
    pub period: Period,
    /// The number of later rows that an estimate waits for.
    pub lookahead: usize,
    /// The maximum duration for which an input is forward-filled.
    pub max_gap: Time,
    /// The time zone of the time-of-day features.
    pub timezone: String,
    /// The estimated appliances, in the order of an estimate's columns.
    pub appliances: Vec<Appliance>,
    /// The fastest precision that preserved the validation score.
    pub precision: Precision,
    /// The provenance of the weights.
    pub training: Training,
    /// The scores on the held-out part of the training data.
    pub validation: Option<Score>,
    /// Whether the encoder computes images. Not stored: a model derives the value from the encoder.
    #[serde(skip)]
    pub uses_images: bool,
}

/// An invalid field of a [`Card`].
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)] // The messages describe the variants.
pub enum MetadataError {
    #[error("card.kind must be 1 to {MAX_KIND_LENGTH} ASCII letters, digits, `-` or `_`")]
    Kind,
    #[error("card.{field} has {count} entries; the range is 1 to {max_count}")]
    Count {
        field: &'static str,
        count: usize,
        max_count: usize,
    },
    #[error("card.{field} cannot contain the column {name}")]
    Column { field: &'static str, name: Name },
    #[error("card.{field} contains {name} twice")]
    DuplicateColumn { field: &'static str, name: Name },
    #[error("card.fallbacks must have one finite value per input")]
    ImputationValues,
    #[error("card.lookahead is {0} rows; the maximum is {MAX_LOOKAHEAD_ROWS}")]
    Lookahead(usize),
    #[error("card.max_gap is {0} µs; the range is 0 to {MAX_GAP_ROWS} periods")]
    MaxGap(Time),
    #[error("card.timezone is not a known time zone")]
    Timezone(#[source] Error),
}

/// Returns whether the column `name` holds one sample of a current waveform.
pub fn is_current_sample(name: &Name) -> bool {
    name.subject().starts_with("extra.current_")
}

impl Card {
    /// Returns the indices of the inputs that add up to the mains in the target quantity: the
    /// whole-house meter, or else the phases. Empty if neither is an input.
    pub fn mains_inputs(&self) -> Vec<usize> {
        self.find_mains_inputs(self.target)
    }

    /// Returns the indices of the inputs that add up to the mains in `quantity`.
    pub(crate) fn find_mains_inputs(&self, quantity: Quantity) -> Vec<usize> {
        let find_by_role = |role: Role| -> Vec<usize> {
            let is_match = |name: &Name| name.role() == role && name.quantity() == Some(quantity);
            (0..self.inputs.len())
                .filter(|index| is_match(&self.inputs[*index]))
                .collect()
        };
        let whole_house = find_by_role(Role::Mains);
        if whole_house.is_empty() {
            find_by_role(Role::Phase)
        } else {
            whole_house
        }
    }

    /// Returns the column name of each appliance's estimate.
    pub fn appliance_names(&self) -> impl Iterator<Item = Name> {
        self.appliances
            .iter()
            .map(|appliance| Name::new(&appliance.name, self.target))
    }

    /// Returns whether the gap between rows at `before` and `after` exceeds `max_gap`, which resets
    /// the model's state.
    pub fn is_long_gap(&self, before: Time, after: Time) -> bool {
        after
            .saturating_sub(before)
            .saturating_sub(self.period.micros())
            > self.max_gap
    }

    /// Returns the number of samples per mains cycle, or `None` unless the model reads waveforms.
    pub fn frame_width(&self) -> Option<usize> {
        let width = self
            .inputs
            .iter()
            .filter(|name| is_current_sample(name))
            .count();
        (self.uses_images && width > 0).then_some(width)
    }

    /// Returns one watt in the target's unit. Current assumes 230 V.
    pub fn units_per_watt(&self) -> f32 {
        self.target.units_per_watt()
    }

    /// Returns whether `mains`, in the target quantity, indicates export to the grid.
    pub fn is_export(&self, mains: f32) -> bool {
        self.target != Quantity::Q && mains < -20.0 * self.units_per_watt()
    }

    /// Returns a warning about export to the grid, unless `export_row_count` is negligible.
    pub fn describe_export(export_row_count: usize, row_count: usize) -> Option<String> {
        (export_row_count > 2 && export_row_count * 1_000 > row_count).then(|| {
            format!(
                "the mains is negative in {:.1} % of the rows, as behind solar panels, so `other` is too. \
                 Estimates are better on what the home consumes: add the solar channel to the mains, \
                 with --mains \"GRID + SOLAR\" (the two columns' names), in train, split and stream alike",
                100.0 * export_row_count as f64 / row_count as f64
            )
        })
    }

    /// Returns whether `name` is an appliance column whose name is not reserved in output files.
    pub fn can_estimate(name: &Name) -> bool {
        name.role() == Role::Appliance && !["", "time", "meter_id"].contains(&name.subject())
    }

    /// Checks the counts, names, `lookahead`, `max_gap` and `timezone` of untrusted metadata.
    pub fn validate(&self) -> Result<(), MetadataError> {
        let is_kind_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !(1..=MAX_KIND_LENGTH).contains(&self.kind.len()) || !self.kind.bytes().all(is_kind_byte)
        {
            return Err(MetadataError::Kind);
        }
        validate_columns("inputs", &self.inputs, MAX_INPUT_COUNT, Name::is_input)?;
        let appliance_names: Vec<Name> = self.appliance_names().collect();
        validate_columns(
            "appliances",
            &appliance_names,
            MAX_APPLIANCE_COUNT,
            Self::can_estimate,
        )?;
        if self.imputation_values.len() != self.inputs.len()
            || !self.imputation_values.iter().all(|value| value.is_finite())
        {
            return Err(MetadataError::ImputationValues);
        }
        if self.lookahead > MAX_LOOKAHEAD_ROWS {
            return Err(MetadataError::Lookahead(self.lookahead));
        }
        if self.max_gap < 0 || self.period.count_in(self.max_gap) > MAX_GAP_ROWS {
            return Err(MetadataError::MaxGap(self.max_gap));
        }
        parse_zone(&self.timezone).map_err(MetadataError::Timezone)?;
        Ok(())
    }
}

fn validate_columns(
    field: &'static str,
    names: &[Name],
    max_count: usize,
    is_allowed: fn(&Name) -> bool,
) -> Result<(), MetadataError> {
    let count = names.len();
    if !(1..=max_count).contains(&count) {
        return Err(MetadataError::Count {
            field,
            count,
            max_count,
        });
    }
    for (index, name) in names.iter().enumerate() {
        if !is_allowed(name) {
            return Err(MetadataError::Column {
                field,
                name: name.clone(),
            });
        }
        if names[..index].contains(name) {
            return Err(MetadataError::DuplicateColumn {
                field,
                name: name.clone(),
            });
        }
    }
    Ok(())
}
