//! The first stage of reading: parses the rows of all files into sorted series groups.
//!
//! Every syntax error is detected in this stage, before any row of the table is produced.

pub mod batch;
pub mod block;
pub mod corrupt_file;
pub mod defects;
mod ingestor;
pub mod store;

use batch::Batch;
use indexmap::{IndexMap, IndexSet};
pub use ingestor::RowIngestor;
use jiff::tz::TimeZone;
use store::{Store, StoredBatch};
use wattsplit_signal::{Error, Result, Time};

use crate::describe::series::Series;
use crate::describe::{Format, Shape, unknown_column_error};
use crate::input::Input;
use crate::timezone::FoldResolver;
use crate::{DateOrder, ReadOptions, TimestampPosition};

/// Selects the handling of errors and ambiguities.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadMode {
    Table,
    /// An invalid row fails only the row's meter.
    Fleet,
    /// Missing settings are guessed.
    Draft,
}

/// One parsed file.
pub struct Source {
    pub location: String,
    pub stem: String,
    pub format: Format,
    pub is_end_aligned: bool,
    pub is_long: bool,
    /// The time of the last row.
    pub end: Time,
    /// All series, including the unread ones.
    pub series: Vec<Series>,
}

/// Series of one file and one meter that share their times: all samples, or one series of another
/// kind.
pub struct SeriesGroup {
    pub source: usize,
    /// An identifier shared by the groups of one meter that were projected from the same rows.
    pub table: usize,
    /// Indices into [`Source::series`].
    pub series: Vec<usize>,
    pub batches: Vec<StoredBatch>,
    /// The maximum magnitude in each buffer, or -1 if no value is measured.
    pub peaks: Vec<f32>,
    /// The number of rows, and of measured cells in each buffer, including rows outside the
    /// requested range.
    pub row_count: usize,
    pub measured_counts: Vec<usize>,
    /// Samples outside the requested range, kept because a held value may extend into the range.
    pub out_of_range: Vec<StoredBatch>,
    buffered: Batch,
    folds: FoldResolver,
}

impl SeriesGroup {
    /// Returns the first and last timestamp.
    pub fn time_extent(&self) -> Option<(Time, Time)> {
        self.batches
            .iter()
            .map(|batch| batch.first)
            .min()
            .zip(self.batches.iter().map(|batch| batch.last).max())
    }
}

#[derive(Default)]
pub struct MeterData {
    pub series_groups: Vec<SeriesGroup>,
    pub error: Option<Error>,
}

pub struct ParsedSources<'a> {
    pub options: &'a ReadOptions,
    pub mode: ReadMode,
    pub sources: Vec<Source>,
    /// By meter id. Rows without an id have the empty key.
    pub meters: IndexMap<String, MeterData>,
    pub warnings: Vec<String>,
    /// The date order detected in an earlier file.
    pub dates: Option<DateOrder>,
    /// Mapping-file lines for the settings guessed in [`ReadMode::Draft`].
    pub guesses: Vec<&'static str>,
    store: Store,
}

impl<'a> ParsedSources<'a> {
    /// Keeps up to `budget` bytes of rows in memory.
    pub fn new(options: &'a ReadOptions, mode: ReadMode, budget: usize) -> Result<Self> {
        options.get_given_timezone()?;
        Ok(Self {
            options,
            mode,
            sources: Vec::new(),
            meters: IndexMap::new(),
            warnings: Vec::new(),
            dates: None,
            guesses: Vec::new(),
            store: Store::new(budget),
        })
    }

    /// Returns the zone of a file whose header names the zone `named`. `is_needed` is set if the
    /// file has local times.
    pub fn resolve_timezone(
        &mut self,
        named: Option<TimeZone>,
        is_needed: bool,
    ) -> Option<TimeZone> {
        let zone = self
            .options
            .resolve_timezone(named)
            .expect("`new` has validated the given zone");
        if zone.is_none() && is_needed && self.mode == ReadMode::Draft {
            self.guesses.push("timezone = \"Europe/Amsterdam\"");
            return Some(TimeZone::UTC);
        }
        zone
    }

    /// Starts a file, whose tables are then added through [`ParsedSources::create_ingestor`].
    pub fn begin_source(&mut self, input: &Input, format: Format, is_end_aligned: bool) {
        let is_end_aligned = self
            .options
            .mapping
            .timestamp_position
            .map_or(is_end_aligned, |timestamp_position| {
                timestamp_position == TimestampPosition::End
            });
        self.sources.push(Source {
            location: input.location(),
            stem: input.stem(),
            format,
            is_end_aligned,
            is_long: false,
            end: Time::MIN,
            series: Vec::new(),
        });
    }

    /// Creates the ingestor for one table of the current file.
    pub fn create_ingestor(&mut self, shape: Shape) -> Result<RowIngestor<'_, 'a>> {
        RowIngestor::new(self, shape)
    }

    /// Rejects settings for columns that no file has, because a typo would otherwise be ignored
    /// silently.
    pub fn check_mapping(&self) -> Result<()> {
        let mapping = &self.options.mapping;
        let all = || {
            self.sources.iter().flat_map(|source| {
                source
                    .series
                    .iter()
                    .map(|series| (series, source.stem.as_str()))
            })
        };
        let matching = |pattern| {
            all()
                .filter(move |(series, stem)| series.matches_pattern(pattern, stem))
                .map(|(series, _)| series)
        };
        let mut patterns = mapping
            .units
            .keys()
            .chain(mapping.kinds.keys())
            .chain(&mapping.drop);
        // With `inputs_only`, appliance columns may be absent, so that one mapping serves both
        // `train` and `split`.
        if let Some(pattern) = patterns.find(|pattern| {
            !self.options.inputs_only && *pattern != "*" && matching(pattern).next().is_none()
        }) {
            return Err(unknown_column_error(
                pattern,
                IndexSet::<_>::from_iter(all().map(|(series, _)| series.label.as_str())),
            ));
        }
        for (pattern, kind) in &mapping.kinds {
            if matching(pattern).next().is_some()
                && matching(pattern).all(|series| !series.unit.supports_kind(*kind))
            {
                let hint =
                    "give its unit too: Wh or kWh for a counter or intervals, W or kW for the rest";
                return Err(Error::input(
                    format!("the kind given for {pattern:?} does not suit its unit"),
                    hint,
                ));
            }
        }
        Ok(())
    }

    pub fn add_warning(&mut self, input: &Input, text: impl std::fmt::Display) {
        self.warnings.push(format!("{}: {text}", input.location()));
    }
}
