//! Detects a mains that differs from the model's training data in unit, sign or content.

use std::ops::RangeInclusive;

use wattsplit_signal::{Error, Quantity, Result, SECOND, Time};

use super::profile::{StepCorrelation, find_mains_inputs};
use crate::{Head, InputProfile, Model, SumConstraint};

const HOUR: Time = 3_600 * SECOND;
/// Longer than any day of solar export or of one appliance's run.
const CONCLUSIVE_DURATION: Time = 20 * HOUR;
/// The rows that show a wrong unit at the start of the data.
const MIN_UNIT_ROWS: usize = 10;
/// A home's power in kW stays below this.
const MAX_KILOWATTS: f32 = 40.0;
/// A weaker correlation between the steps of active and reactive power has no reliable sign.
const MIN_CORRELATION: f32 = 0.3;

/// A way in which the mains can differ from the training data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    TooSmall,
    TooLarge,
    Reversed,
    NotDenoised,
    ReactiveSign,
}

impl Mismatch {
    /// The likely cause, and the fix.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::TooSmall => (
                "the mains is about 1,000 times smaller than in training, so it is probably in kW",
                "give its unit, as in --unit mains.p=kW, or scale = 1000 in the service",
            ),
            Self::TooLarge => (
                "the mains is about 1,000 times larger than in training, so it is probably in mW, or in W but labelled kW",
                "give its unit, as in --unit mains.p=W, or correct scale in the service",
            ),
            Self::Reversed => (
                "the mains is always negative, unlike in training, so a clamp is probably reversed",
                "negate it with --mains=-COLUMN, or scale = -1 in the service; under solar panels, add their production",
            ),
            Self::NotDenoised => (
                "the model was trained with --denoised, but the mains is more than the sum of its appliances",
                "split what `convert --denoised` writes for the same appliances, or train without --denoised",
            ),
            Self::ReactiveSign => (
                "the reactive power of the mains has the opposite sign to that in training",
                "negate it with --column mains.q=-COLUMN, or scale = -1 in the service; or train on this meter",
            ),
        }
    }

    pub fn to_error(self) -> Error {
        let (cause, hint) = self.describe();
        Error::input(cause, hint)
    }
}

/// What the rows so far say about the current row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    Valid,
    /// Every row so far fits the mismatch, but there are too few to conclude it.
    Suspect(Mismatch),
    Invalid(Mismatch),
}

/// The current run of rows whose mains, in W, is within the `range` that a mismatch would produce.
#[derive(Clone)]
struct Run {
    mismatch: Mismatch,
    range: RangeInclusive<f32>,
    /// Whether any row has been outside `range`.
    is_refuted: bool,
    statistics: RunStatistics,
}

#[derive(Clone, Default)]
struct RunStatistics {
    row_count: usize,
    magnitude_sum: f64,
    min_magnitude: Option<f32>,
    max_magnitude: f32,
    has_fraction: bool,
}

impl Run {
    #[inline]
    fn push(&mut self, watts: f32) {
        let statistics = &mut self.statistics;
        if !self.range.contains(&watts) {
            self.is_refuted = true;
            statistics.row_count = 0;
            return;
        }
        if statistics.row_count == 0 {
            *statistics = RunStatistics::default();
        }
        statistics.row_count += 1;
        statistics.magnitude_sum += f64::from(watts.abs());
        statistics.min_magnitude = Some(
            watts
                .abs()
                .min(statistics.min_magnitude.unwrap_or(f32::MAX)),
        );
        statistics.max_magnitude = watts.abs().max(statistics.max_magnitude);
        statistics.has_fraction |= watts.fract() != 0.0;
    }

    /// Whether the run's values fit the mismatch, given the mean of the training data in W.
    fn is_supported(&self, training_mean: f32) -> bool {
        let RunStatistics {
            row_count,
            magnitude_sum,
            min_magnitude,
            max_magnitude,
            has_fraction,
        } = self.statistics;
        let mean = || (magnitude_sum / row_count as f64) as f32;
        match self.mismatch {
            _ if row_count == 0 => false,
            // The standby load of an empty home is small too, but flat.
            Mismatch::TooSmall => {
                let varies = min_magnitude.is_some_and(|min| max_magnitude >= 4.0 * min);
                has_fraction && mean() * if varies { 100.0 } else { 250.0 } < training_mean
            }
            Mismatch::Reversed => mean() > 20.0,
            _ => true,
        }
    }
}

/// Compares the sign of reactive power with that in training.
#[derive(Clone, Default)]
struct ReactiveCheck {
    input_indices: Vec<usize>,
    row_count: usize,
    sum: f64,
    correlation: StepCorrelation,
}

impl ReactiveCheck {
    /// Motors draw active and reactive power together, so the correlation of their steps reveals
    /// the sign convention. The mean does not: in some homes its sign changes with the season.
    fn is_negated(&self, profile: &InputProfile) -> bool {
        let Some(actual) = self.correlation.compute_correlation() else {
            return false;
        };
        match profile
            .reactive_correlation
            .filter(|expected| expected.abs() > MIN_CORRELATION)
        {
            Some(expected) => actual * expected.signum() < -MIN_CORRELATION,
            None => actual < -MIN_CORRELATION && self.sum * f64::from(profile.reactive_mean) < 0.0,
        }
    }
}

/// Checks a model's rows against its [`InputProfile`].
#[derive(Clone, Default)]
pub struct InputCheck {
    profile: InputProfile,
    mains_indices: Vec<usize>,
    watts_per_unit: f32,
    /// The rows in [`CONCLUSIVE_DURATION`].
    conclusive_row_count: usize,
    runs: Vec<Run>,
    reactive: Option<ReactiveCheck>,
}

impl InputCheck {
    pub fn new(model: &Model) -> Self {
        let card = model.card();
        let is_unconstrained = |head: &Head| head.sum_constraint() == Some(SumConstraint::None);
        let has_export = model
            .network()
            .is_some_and(|(spec, _)| is_unconstrained(&spec.decoder.head));
        let profile = card
            .training
            .profile
            .clone()
            .or_else(|| InputProfile::from_means(card, has_export));
        let (Some(profile), Some((quantity, mains_indices))) = (profile, find_mains_inputs(card))
        else {
            return Self::default();
        };
        let watts_per_unit = 1.0 / quantity.units_per_watt();
        let mean = profile.mean * watts_per_unit;
        let floor = profile.lower_quartile * watts_per_unit;
        let candidates = [
            (
                Mismatch::TooSmall,
                -MAX_KILOWATTS..=MAX_KILOWATTS,
                quantity != Quantity::I && mean > MAX_KILOWATTS,
            ),
            (Mismatch::TooLarge, (50.0 * mean).max(20e3)..=f32::MAX, true),
            (Mismatch::Reversed, f32::MIN..=0.0, !profile.has_export),
            (
                Mismatch::NotDenoised,
                1.1 * floor + 15.0..=f32::MAX,
                card.training.denoised,
            ),
        ];
        let runs =
            candidates
                .into_iter()
                .filter(|(.., applies)| *applies)
                .map(|(mismatch, range, _)| Run {
                    mismatch,
                    range,
                    is_refuted: false,
                    statistics: RunStatistics::default(),
                });
        let reactive = Some(card.find_mains_inputs(Quantity::Q))
            .filter(|input_indices| !input_indices.is_empty())
            .map(|input_indices| ReactiveCheck {
                input_indices,
                ..Default::default()
            });
        Self {
            runs: runs.collect(),
            conclusive_row_count: card.period.count_in(CONCLUSIVE_DURATION),
            profile,
            mains_indices,
            watts_per_unit,
            reactive,
        }
    }

    /// Takes the next row of the model's inputs, and returns the outcome on it.
    #[inline]
    pub fn push(&mut self, readings: &[f32]) -> CheckOutcome {
        let sum_inputs =
            |indices: &[usize]| indices.iter().map(|index| readings[*index]).sum::<f32>();
        let watts = self.watts_per_unit * sum_inputs(&self.mains_indices);
        if watts.abs() < 1e8 {
            self.runs.iter_mut().for_each(|run| run.push(watts));
            if let Some(check) = &mut self.reactive
                && let reactive = sum_inputs(&check.input_indices)
                && reactive.abs() < 1e8
            {
                check.row_count += 1;
                check.sum += f64::from(reactive);
                check.correlation.push(watts, reactive);
            }
        }
        self.get_outcome()
    }

    /// The outcome on the last row.
    pub fn get_outcome(&self) -> CheckOutcome {
        if self.has_negated_reactive() {
            return CheckOutcome::Invalid(Mismatch::ReactiveSign);
        }
        let judge_run = |run: &Run| {
            let is_unit = matches!(run.mismatch, Mismatch::TooSmall | Mismatch::TooLarge);
            let min_row_count = if is_unit && !run.is_refuted {
                MIN_UNIT_ROWS
            } else {
                self.conclusive_row_count
            };
            match run.statistics.row_count >= min_row_count {
                true => Some(CheckOutcome::Invalid(run.mismatch)),
                false => (!run.is_refuted).then_some(CheckOutcome::Suspect(run.mismatch)),
            }
        };
        self.iter_supported_runs()
            .find_map(judge_run)
            .unwrap_or(CheckOutcome::Valid)
    }

    /// Fails if the data as a whole mismatches. With `is_complete`, no more rows will come, and
    /// fewer suffice.
    pub fn validate(&self, is_complete: bool) -> Result<()> {
        // Three hours.
        let short_row_count = if is_complete {
            self.conclusive_row_count * 3 / 20
        } else {
            usize::MAX
        };
        if self.has_negated_reactive() {
            return Err(Mismatch::ReactiveSign.to_error());
        }
        let is_conclusive = |run: &&Run| {
            let min_row_count = match run.mismatch {
                Mismatch::TooSmall | Mismatch::TooLarge if is_complete => 1,
                Mismatch::TooSmall | Mismatch::TooLarge => MIN_UNIT_ROWS,
                Mismatch::NotDenoised => self.conclusive_row_count.min(short_row_count),
                _ => self.conclusive_row_count,
            };
            !run.is_refuted && run.statistics.row_count >= min_row_count
        };
        self.iter_supported_runs()
            .find(is_conclusive)
            .map_or(Ok(()), |run| Err(run.mismatch.to_error()))
    }

    /// Stops checking for `mismatch`, because other evidence refutes the mismatch.
    pub fn dismiss(&mut self, mismatch: Mismatch) {
        self.runs.retain(|run| run.mismatch != mismatch);
    }

    fn iter_supported_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs
            .iter()
            .filter(|run| run.is_supported(self.profile.mean * self.watts_per_unit))
    }

    fn has_negated_reactive(&self) -> bool {
        self.reactive.as_ref().is_some_and(|check| {
            check.row_count >= self.conclusive_row_count && check.is_negated(&self.profile)
        })
    }
}
