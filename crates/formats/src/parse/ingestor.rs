//! Distributes the rows of one table to series groups.

use std::collections::HashMap;
use std::ops::Range;

use wattsplit_signal::{Error, Result, Time};

use super::batch::{Batch, count_measured, find_peak, join_f64};
use super::block::{Block, Key, SelectedColumn};
use super::defects::{BufferId, TableDefects};
use super::store::{CHUNK_CELLS, Store};
use super::{ParsedSources, ReadMode, SeriesGroup, Source};
use crate::describe::{Format, LongLayout, Shape};
use crate::text::number::narrow_to_f32;
use crate::text::timestamp::HOUR;
use crate::timezone::{FoldResolver, ResolvedTime};
use crate::{Kind, limits};

/// The buffered bytes, over all groups of a fleet or a long table, above which every group is
/// flushed.
const MAX_BUFFERED_BYTES: usize = 24 << 20;
/// Without this minimum, a large fleet sorted by time would be flushed one row at a time.
const MIN_BUFFERED_BYTES_PER_GROUP: usize = 2 << 10;

/// A subset of a table's series, and the range of a block's buffers that holds the subset.
#[derive(Clone)]
struct Projection {
    series: Vec<usize>,
    buffers: Range<usize>,
    /// If set, the two buffers of a long table are joined into one and multiplied by this factor.
    scale: Option<f64>,
}

/// The destination of one projection of one meter.
struct Route {
    projection: Projection,
    meter: usize,
    series_group: usize,
}

pub struct RowIngestor<'g, 'a> {
    parsed: &'g mut ParsedSources<'a>,
    /// The columns to parse. Their buffers are consecutive.
    pub selected: Vec<SelectedColumn>,
    long: Option<LongLayout>,
    /// By series and unit. A wide table has only the empty key.
    projections: HashMap<(String, String), Vec<Projection>>,
    routes: HashMap<Key, Range<usize>>,
    all_routes: Vec<Route>,
    buffered_bytes: usize,
    defects: TableDefects,
}

impl<'g, 'a> RowIngestor<'g, 'a> {
    pub(super) fn new(parsed: &'g mut ParsedSources<'a>, shape: Shape) -> Result<Self> {
        let projections = HashMap::new();
        let routes = HashMap::new();
        let mut ingestor = Self {
            parsed,
            selected: Vec::new(),
            long: None,
            projections,
            routes,
            all_routes: Vec::new(),
            buffered_bytes: 0,
            defects: TableDefects::default(),
        };
        match shape {
            Shape::LongLayout(long) => {
                ingestor.selected.push(SelectedColumn {
                    column: long.value,
                    label: long.value_series.label.clone(),
                    buffer_index: 0,
                    scale: None,
                });
                ingestor.long = Some(long);
                ingestor.current_source().is_long = true;
            }
            Shape::Wide(all) => {
                let options = ingestor.parsed.options;
                let first = ingestor.current_source().series.len();
                let source = ingestor.current_source();
                for mut series in all {
                    series.apply_mapping(options, &source.stem)?;
                    source.series.push(series);
                }
                ingestor.project_wide(first);
            }
        }
        Ok(ingestor)
    }

    fn current_source(&mut self) -> &mut Source {
        self.parsed.sources.last_mut().expect("a file was begun")
    }

    fn project_wide(&mut self, first: usize) {
        let all = &self.parsed.sources.last().expect("a file was begun").series;
        let (samples, others): (Vec<usize>, Vec<usize>) = (first..all.len())
            .filter(|index| all[*index].is_read)
            .partition(|index| all[*index].is_sample());
        let mut projections = vec![Projection {
            buffers: 0..samples.len(),
            series: samples.clone(),
            scale: None,
        }];
        for index in samples.into_iter().chain(others) {
            let series = &all[index];
            let first_buffer = self.buffer_count();
            let scale = series.is_sample().then_some(series.unit.scale);
            self.selected.push(SelectedColumn {
                column: series.column,
                label: series.label.clone(),
                buffer_index: first_buffer,
                scale,
            });
            projections.extend(scale.is_none().then(|| Projection {
                series: vec![index],
                buffers: first_buffer..first_buffer + 2,
                scale: None,
            }));
        }
        projections.retain(|projection| !projection.series.is_empty());
        self.projections.insert(Default::default(), projections);
    }

    pub fn buffer_count(&self) -> usize {
        self.selected.last().map_or(0, SelectedColumn::buffer_end)
    }

    fn project_long(&mut self, long: &LongLayout, key: &Key) -> Result<Vec<Projection>> {
        let options = self.parsed.options;
        let source = self.current_source();
        limits::check_columns(source.series.len() + 1)?;
        let mut series = long.describe(&key.series, &key.unit, source.format);
        series.apply_mapping(options, &source.stem)?;
        if source.format == Format::History {
            series.kind = series.kind.filter(|kind| *kind != Kind::Sample).or(Some(
                if series.unit.is_energy {
                    Kind::Counter
                } else {
                    Kind::Held
                },
            ));
            // An entity that is the only meter is later renamed to the mains.
            series.is_read |=
                series.ignored.is_none() && crate::describe::words::is_mains_label(&series.label);
        }
        let projection = Projection {
            series: vec![source.series.len()],
            buffers: 0..2,
            scale: series.is_sample().then_some(series.unit.scale),
        };
        let projections = Vec::from_iter(series.is_read.then_some(projection));
        source.series.push(series);
        Ok(projections)
    }

    fn get_routes(&mut self, key: &Key) -> Result<Range<usize>> {
        if let Some(known) = self.routes.get(key) {
            return Ok(known.clone());
        }
        let series_key = (key.series.clone(), key.unit.clone());
        if let Some(long) = self
            .long
            .as_ref()
            .filter(|_| !self.projections.contains_key(&series_key))
            .cloned()
        {
            let projections = self.project_long(&long, key)?;
            self.projections.insert(series_key.clone(), projections);
        }
        let first = self.all_routes.len();
        let parsed = &mut *self.parsed;
        if parsed
            .options
            .mapping
            .meter
            .as_ref()
            .is_none_or(|selected_id| key.meter.is_empty() || *selected_id == key.meter)
        {
            let entry = parsed.meters.entry(key.meter.clone());
            let meter = entry.index();
            let series_groups = &mut entry.or_default().series_groups;
            let table = series_groups.len();
            for projection in &self.projections[&series_key] {
                let buffer_count = if projection.scale.is_some() {
                    1
                } else {
                    projection.buffers.len()
                };
                self.all_routes.push(Route {
                    projection: projection.clone(),
                    meter,
                    series_group: series_groups.len(),
                });
                series_groups.push(SeriesGroup {
                    source: parsed.sources.len() - 1,
                    table,
                    series: projection.series.clone(),
                    batches: Vec::new(),
                    peaks: vec![-1.0; buffer_count],
                    row_count: 0,
                    measured_counts: vec![0; buffer_count],
                    out_of_range: Vec::new(),
                    buffered: Batch::new(buffer_count, 0),
                    folds: FoldResolver::default(),
                });
            }
            check_meters(parsed)?;
        }
        self.routes
            .insert(key.clone(), first..self.all_routes.len());
        Ok(first..self.all_routes.len())
    }

    pub fn add_block(&mut self, mut block: Block) -> Result<()> {
        let selected_meter = self.parsed.options.mapping.meter.as_ref();
        for (meter_id, defect) in block.malformed_rows.drain() {
            if selected_meter.is_none_or(|selected| meter_id.is_empty() || *selected == meter_id) {
                self.defects.malformed_rows.merge(meter_id, defect);
            }
        }
        self.defects.row_count += block.batch.len();
        if block.keys.is_empty() {
            if block.batch.is_empty() {
                return Ok(());
            }
            block.keys = vec![Key::default()];
            block.runs = vec![(0, 0)];
        }
        let source = self.current_source();
        source.end = block
            .batch
            .times
            .iter()
            .copied()
            .fold(source.end, Time::max);
        let routes = block
            .keys
            .iter()
            .map(|key| self.get_routes(key))
            .collect::<Result<Vec<_>>>()?;
        self.take_errors(&mut block, &routes)?;
        self.take_unreadable_cells(&mut block, &routes);
        let ends = block
            .runs
            .iter()
            .skip(1)
            .map(|(_, start)| *start)
            .chain([block.batch.len()]);
        let runs: Vec<_> = block
            .runs
            .iter()
            .zip(ends)
            .map(|((key, start), end)| (*key, *start..end))
            .collect();
        let is_whole = runs.len() == 1 && routes[runs[0].0].len() == 1;
        for (key, rows) in runs {
            for route in &self.all_routes[routes[key].clone()] {
                let series_group =
                    &mut self.parsed.meters[route.meter].series_groups[route.series_group];
                let before = series_group.buffered.len();
                if is_whole && before == 0 && route.projection.scale.is_none() {
                    series_group.buffered = std::mem::take(&mut block.batch);
                } else {
                    route
                        .projection
                        .append(&block.batch, rows.clone(), &mut series_group.buffered);
                }
                series_group.resolve_folds(before, rows.clone(), &block.folds);
                self.buffered_bytes += rows.len() * (8 + 4 * series_group.peaks.len());
                if series_group.buffered.byte_size() >= CHUNK_CELLS {
                    self.buffered_bytes -= series_group.buffered.byte_size();
                    series_group.flush(
                        &mut self.parsed.store,
                        self.parsed.options,
                        &self.parsed.sources,
                    )?;
                }
            }
        }
        let max_bytes =
            MAX_BUFFERED_BYTES.max(MIN_BUFFERED_BYTES_PER_GROUP * self.all_routes.len());
        if self.buffered_bytes > max_bytes {
            self.flush_all()
        } else {
            Ok(())
        }
    }

    fn take_unreadable_cells(&mut self, block: &mut Block, routes: &[Range<usize>]) {
        for ((key_index, first_buffer), defect) in block.unreadable_cells.drain() {
            let mut key_routes = self.all_routes[routes[key_index].clone()].iter();
            if let Some(Route {
                projection,
                meter,
                series_group,
            }) = key_routes.find(|route| route.projection.buffers.contains(&first_buffer))
            {
                let buffer_index = first_buffer - projection.buffers.start;
                let buffer_id = BufferId {
                    meter_index: *meter,
                    group_index: *series_group,
                    buffer_index,
                };
                self.defects.unreadable_cells.merge(buffer_id, defect);
            }
        }
    }

    /// An ambiguous row is an error of the whole read, unless the row is unselected or belongs to
    /// one meter of a fleet.
    fn take_errors(&mut self, block: &mut Block, routes: &[Range<usize>]) -> Result<()> {
        let mut errors: Vec<_> = block.errors.drain().collect();
        errors.sort_by_key(|(key, _)| *key);
        for (key, error) in errors {
            let Some(route) = self.all_routes[routes[key].clone()].first() else {
                continue;
            };
            if self.parsed.mode != ReadMode::Fleet {
                return Err(error);
            }
            let meter = route.meter;
            let location = self.current_source().location.clone();
            self.parsed.meters[meter]
                .error
                .get_or_insert(error.at(location));
        }
        Ok(())
    }

    fn flush_all(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        let ParsedSources {
            meters,
            store,
            options,
            sources,
            ..
        } = self.parsed;
        self.all_routes.iter().try_for_each(|route| {
            meters[route.meter].series_groups[route.series_group].flush(store, options, sources)
        })
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush_all()?;
        self.defects.report(self.parsed)
    }
}

fn check_meters(parsed: &ParsedSources) -> Result<()> {
    let mut ids = parsed.meters.keys().filter(|id| !id.is_empty());
    match (ids.next(), ids.next()) {
        (Some(first), Some(second)) if parsed.mode != ReadMode::Fleet => Err(Error::input(
            format!("it holds several meters, such as {first:?} and {second:?}"),
            "choose one with --meter",
        )),
        _ if parsed.meters.len() > limits::MAX_METERS => Err(Error::input(
            format!(
                "it holds more than the limit of {} meters",
                limits::MAX_METERS
            ),
            "check the column meter_id, or divide the fleet",
        )),
        _ => Ok(()),
    }
}

impl Projection {
    fn append(&self, from: &Batch, rows: Range<usize>, to: &mut Batch) {
        to.times.extend_from_slice(&from.times[rows.clone()]);
        let buffers = &from.buffers[self.buffers.clone()];
        match self.scale {
            Some(scale) => to.buffers[0].extend(
                rows.map(|row| narrow_to_f32(join_f64(buffers[0][row], buffers[1][row]) * scale)),
            ),
            None => to
                .buffers
                .iter_mut()
                .zip(buffers)
                .for_each(|(to, from)| to.extend_from_slice(&from[rows.clone()])),
        }
    }
}

impl SeriesGroup {
    /// Resolves daylight-saving folds in the buffered rows from index `first` on, which are the
    /// block's `rows`.
    fn resolve_folds(&mut self, first: usize, rows: Range<usize>, folds: &[(usize, Time)]) {
        let [from, to] =
            [rows.start, rows.end].map(|limit| folds.partition_point(|(row, _)| *row < limit));
        let Batch { times, buffers } = &mut self.buffered;
        let mut next = first;
        // The last two rows before a fold give the file's sort direction.
        let observe_time = |state: &mut FoldResolver, times: &[Time]| {
            times[times.len().saturating_sub(2)..]
                .iter()
                .for_each(|time| state.observe_time(*time))
        };
        for (row, fold) in &folds[from..to] {
            let row = first + row - rows.start;
            observe_time(&mut self.folds, &times[next..row]);
            times[row] = self.folds.resolve_time(
                ResolvedTime {
                    time: times[row],
                    fold: *fold,
                },
                buffers.iter().map(|buffer| buffer[row]),
            );
            next = row + 1;
        }
        observe_time(&mut self.folds, &times[next..]);
    }

    fn flush(
        &mut self,
        store: &mut Store,
        options: &crate::ReadOptions,
        sources: &[Source],
    ) -> Result<()> {
        let mut batch = std::mem::replace(&mut self.buffered, Batch::new(self.peaks.len(), 0));
        for (known, buffer) in self.peaks.iter_mut().zip(&batch.buffers) {
            *known = find_peak(buffer).map_or(*known, |peak| peak.max(*known));
        }
        self.row_count += batch.len();
        self.measured_counts
            .iter_mut()
            .zip(&batch.buffers)
            .for_each(|(count, buffer)| *count += count_measured(buffer));
        batch.sort();
        if sources[self.source].series[self.series[0]].is_sample() {
            // Rows just outside the range can still contribute to an interval inside the range.
            let from = options
                .from
                .map_or(Time::MIN, |from| from.saturating_sub(HOUR));
            let range = from..options
                .until
                .map_or(Time::MAX, |until| until.saturating_add(HOUR));
            let [start, end] = [range.start, range.end]
                .map(|limit| batch.times.partition_point(|time| *time < limit));
            if (start > 0 || end < batch.len()) && batch.may_have_held_series() {
                for rows in [0..start, end.max(start)..batch.len()] {
                    store.add_batch(batch.slice(rows), &mut self.out_of_range)?;
                }
            }
            batch = batch.select_range(&range);
        }
        batch.times.shrink_to_fit();
        batch.buffers.iter_mut().for_each(Vec::shrink_to_fit);
        store.add_batch(batch, &mut self.batches)
    }
}
