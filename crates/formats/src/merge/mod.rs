//! The second stage of reading: merges the series groups of one meter into a table.

pub mod columns;
mod counter;
mod grid;
pub mod group;
mod held;
pub mod names;
pub mod period;
mod screen;
pub mod spans;
pub mod spikes;
mod units;

use std::collections::HashMap;
use std::ops::Range;

use columns::Formula;
use grid::GroupMerger;
use group::MergedSeriesGroup;
use indexmap::IndexSet;
use screen::{Chunk, TableScreen};
use wattsplit_signal::{Error, Name, Period, Result, Table, Time, format_time};

use crate::ReadOptions;
use crate::describe::series::Series;
use crate::parse::batch::{Batch, DuplicateCounts};
use crate::parse::store::CHUNK_CELLS;
use crate::parse::{ParsedSources, ReadMode, SeriesGroup, Source};

/// One series of one file, with statistics of the values.
pub struct SeriesInfo<'a> {
    pub source: &'a Source,
    pub series: Series,
    /// The maximum magnitude, or `None` if no value is measured.
    pub peak: Option<f32>,
    /// The first and last timestamp.
    pub extent: Option<(Time, Time)>,
}

impl SeriesInfo<'_> {
    fn is_live(&self) -> bool {
        self.series.ignored.is_none()
    }
}

/// The units, names, formulas and period, all resolved before the first row is produced.
pub struct MergePlan<'a> {
    options: &'a ReadOptions,
    pub infos: Vec<SeriesInfo<'a>>,
    /// Sorted finest first, which is also the order of precedence where groups overlap.
    pub groups: Vec<MergedSeriesGroup>,
    /// The names of the series that the formulas sum, indexed by slot.
    pub slots: IndexSet<Name>,
    pub formulas: Vec<Formula>,
    pub period: Period,
    pub warnings: Vec<String>,
}

impl<'a> MergePlan<'a> {
    pub fn new(
        parsed: &'a ParsedSources,
        series_groups: Vec<SeriesGroup>,
        period: Option<Period>,
    ) -> Result<Self> {
        let options = parsed.options;
        let (mut infos, mut groups) = build_groups(parsed, series_groups);
        let mut warnings = Vec::new();
        units::infer_units(
            &mut infos,
            &mut groups,
            parsed.mode == ReadMode::Draft,
            &mut warnings,
        )?;
        names::resolve_names(&mut infos, &options.mapping, &mut warnings)?;
        held::resolve_holds(&mut infos, &mut groups, &mut warnings)?;
        let (slots, formulas) = columns::plan_columns(&infos, options)?;
        let groups = group::merge_groups(groups, &infos, &slots, &range(options), period)?;
        if groups.is_empty() {
            return Err(no_rows_error(options));
        }
        let period = period::choose_period(&groups, &slots, &formulas, period, &mut warnings)?;
        held::check_expansion(&groups, slots.len(), period, &range(options))?;
        held::warn_about_silences(&infos, &groups, &mut warnings);
        Ok(Self {
            options,
            infos,
            groups,
            slots,
            formulas,
            period,
            warnings,
        })
    }

    pub fn range(&self) -> Range<Time> {
        range(self.options)
    }

    /// Passes the table to `sink` in chunks. Returns the warnings and the number of duplicate rows.
    pub fn run(
        mut self,
        sink: &mut dyn FnMut(Table) -> Result<()>,
    ) -> Result<(Vec<String>, usize)> {
        let slot_count = self.slots.len();
        let range = self.range();
        let mut merge = GroupMerger::new(
            std::mem::take(&mut self.groups),
            self.period,
            &self.slots,
            range.clone(),
        );
        let mut screen = TableScreen::new(
            self.period,
            self.formulas.iter().map(|formula| &formula.name),
        );
        let mut pending = Batch::new(slot_count, 0);
        let mut rows = 0;
        loop {
            let batch = merge.next()?.map(|batch| batch.select_range(&range));
            let is_last = batch.is_none();
            match batch {
                Some(batch) if pending.is_empty() => pending = batch,
                Some(batch) => pending.extend(&batch, 0..batch.len()),
                None => {}
            }
            if pending.byte_size() >= CHUNK_CELLS || (is_last && !pending.is_empty()) {
                rows += pending.len();
                let Batch { times, buffers } = std::mem::take(&mut pending);
                screen.push(Chunk {
                    times,
                    columns: columns::evaluate_formulas(&self.formulas, buffers),
                });
                std::iter::from_fn(|| screen.pop_final())
                    .try_for_each(|chunk| sink(self.build_table(chunk)?))?;
            }
            if is_last {
                break;
            }
        }
        let (last_chunks, screen_warnings) = screen.finish(jiff::Timestamp::now().as_microsecond());
        last_chunks
            .into_iter()
            .try_for_each(|chunk| sink(self.build_table(chunk)?))?;
        self.warnings.extend(screen_warnings);
        for (name, spike_count) in self
            .slots
            .iter()
            .zip(merge.spike_counts())
            .filter(|(_, count)| **count > 0)
        {
            self.warnings.push(format!(
                "{name}: {} counted as unmeasured",
                format_count(*spike_count, "implausible spike")
            ));
        }
        if rows == 0 {
            return Err(no_rows_error(self.options));
        }
        let DuplicateCounts {
            row_count: duplicate_count,
            conflict_count,
        } = merge.duplicate_counts();
        match conflict_count {
            _ if duplicate_count == 0 => {}
            0 => self.warnings.push(format!("dropped {}", format_count(duplicate_count, "duplicate row"))),
            _ => self.warnings.push(format!(
                "dropped {}, {conflict_count} of them with other values than the first, which counts",
                format_count(duplicate_count, "duplicate row")
            )),
        }
        Ok((self.warnings, duplicate_count))
    }

    fn build_table(&self, chunk: Chunk) -> Result<Table> {
        let table = Table::new(self.period, chunk.times, chunk.columns)?;
        let Some(appliances) = &self.options.denoised else {
            return Ok(table);
        };
        let mut table = table.denoised(appliances)?;
        table.retain_columns(|name| name.is_input() || !self.options.inputs_only);
        Ok(table)
    }
}

fn range(options: &ReadOptions) -> Range<Time> {
    options.from.unwrap_or(Time::MIN)..options.until.unwrap_or(Time::MAX)
}

/// Builds a [`SeriesInfo`] for each series of the source files, and a group for each non-empty
/// element of `series_groups`.
fn build_groups<'a>(
    parsed: &'a ParsedSources,
    series_groups: Vec<SeriesGroup>,
) -> (Vec<SeriesInfo<'a>>, Vec<MergedSeriesGroup>) {
    let sources: IndexSet<usize> = match parsed.mode {
        ReadMode::Fleet => series_groups
            .iter()
            .map(|series_group| series_group.source)
            .collect(),
        _ => (0..parsed.sources.len()).collect(),
    };
    let mut infos = Vec::new();
    let mut first_info_indices = HashMap::new();
    for index in sources {
        let source = &parsed.sources[index];
        first_info_indices.insert(index, infos.len());
        let info = |series: &Series| SeriesInfo {
            source,
            series: series.clone(),
            peak: None,
            extent: None,
        };
        infos.extend(source.series.iter().map(info));
    }
    let mut groups = Vec::new();
    for series_group in series_groups {
        let info_indices: Vec<usize> = series_group
            .series
            .iter()
            .map(|index| first_info_indices[&series_group.source] + index)
            .collect();
        for (info, peak) in info_indices.iter().zip(&series_group.peaks) {
            infos[*info].peak = Some(*peak).filter(|peak| *peak >= 0.0);
            infos[*info].extent = series_group.time_extent();
        }
        if !series_group.batches.is_empty() || !series_group.out_of_range.is_empty() {
            groups.push(MergedSeriesGroup::new(
                &parsed.sources[series_group.source],
                series_group,
                info_indices,
            ));
        }
    }
    (infos, groups)
}

pub fn no_rows_error(options: &ReadOptions) -> Error {
    let limit =
        |word: &str, time: Option<Time>| time.map(|time| format!(" {word} {}", format_time(time)));
    match [limit("from", options.from), limit("until", options.until)]
        .into_iter()
        .flatten()
        .collect::<String>()
    {
        range if range.is_empty() => Error::input(
            "there are no readings",
            "give a table with rows under its header",
        ),
        range => Error::input(
            format!("there are no readings{range}"),
            "check --from and --until against the span that `wattsplit inspect` shows",
        ),
    }
}

/// Formats `number` and `noun` as `1 row` or `2 rows`.
pub fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
