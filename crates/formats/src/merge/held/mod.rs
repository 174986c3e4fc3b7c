//! Detects series whose values hold until the next row, and limits their expansion.

mod detect;
pub mod duration;

use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use wattsplit_signal::{Error, Name, Period, Result, Time, format_duration, format_time};

use self::detect::{Readings, is_sparse};
use super::group::MergedSeriesGroup;
use super::{SeriesInfo, format_count};
use crate::describe::format_list;
use crate::parse::store::StoredBatch;
use crate::{Kind, limits};

/// The buffers of one sample group that are measured in the same rows.
struct BufferSet {
    group_index: usize,
    buffer_indices: Vec<usize>,
}

/// Converts on-change samples into held groups, and sets the hold limits of every held group.
pub fn resolve_holds(
    infos: &mut [SeriesInfo],
    groups: &mut Vec<MergedSeriesGroup>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut inferred_labels = IndexSet::new();
    for ((_, has_blanks), buffer_sets) in collect_buffer_sets(infos, groups) {
        let buffer_sets = detect::select_on_change(buffer_sets, infos, groups)?;
        for position in 0..buffer_sets
            .first()
            .map_or(0, |buffer_set| buffer_set.buffer_indices.len())
        {
            let buffers =
                Vec::from_iter(buffer_sets.iter().map(|buffer_set| {
                    (buffer_set.group_index, buffer_set.buffer_indices[position])
                }));
            for (group_index, buffer_index) in &buffers {
                let series = &mut infos[groups[*group_index].info_indices[*buffer_index]].series;
                series.kind = Some(Kind::Held);
                inferred_labels.insert(series.label.clone());
                groups[*group_index].held_buffer_indices.push(*buffer_index);
            }
            groups.push(build_held_group(groups, &buffers, has_blanks));
        }
    }
    if !inferred_labels.is_empty() {
        warnings.push(format!(
            "{}: written only on change, so each value holds until the next; --kind says otherwise",
            format_list(inferred_labels.iter().map(String::as_str))
        ));
    }
    groups.retain(|group| !group.batches.is_empty());
    let data_end = groups
        .iter()
        .map(|group| group.end)
        .max()
        .unwrap_or(Time::MIN);
    let mut series_ends = IndexMap::<&Name, Time>::new();
    for group in groups.iter() {
        for info_index in &group.info_indices {
            let end = series_ends
                .entry(&infos[*info_index].series.name)
                .or_insert(group.end);
            *end = group.end.max(*end);
        }
    }
    for group in groups.iter_mut().filter(|group| group.kind == Kind::Held) {
        let info = &infos[group.info_indices[0]];
        if !group.is_inferred && !info.source.is_long && is_sparse(group, 0) {
            group.skips_blanks =
                !Readings::load_buffer(group.batches.clone(), 0)?.is_clearly_sampled();
        }
        // A history export ends at the same time for all entities, and a later file continues the
        // series.
        let may_outlast_file = !group.is_history && series_ends[&info.series.name] == group.end;
        duration::set_hold_limits(
            group,
            info,
            if may_outlast_file {
                data_end
            } else {
                group.end
            },
        )?;
    }
    Ok(())
}

/// Groups the sample buffers of all files by series names and by sparsity.
///
/// The dense buffers of a file form one set, because a change in any of them adds a row to all.
fn collect_buffer_sets(
    infos: &[SeriesInfo],
    groups: &[MergedSeriesGroup],
) -> IndexMap<(Vec<Name>, bool), Vec<BufferSet>> {
    let mut buffer_sets = IndexMap::<_, Vec<BufferSet>>::new();
    let samples = groups
        .iter()
        .enumerate()
        .filter(|(_, group)| group.kind == Kind::Sample && !group.is_end_aligned);
    for (group_index, group) in samples {
        let get_info = |buffer_index: &usize| &infos[group.info_indices[*buffer_index]];
        let (sparse, dense): (Vec<usize>, Vec<usize>) = (0..group.info_indices.len())
            .filter(|index| {
                !get_info(index).series.is_kind_mapped && group.measured_counts[*index] > 0
            })
            .partition(|index| !get_info(index).source.is_long && is_sparse(group, *index));
        let index_sets = sparse
            .into_iter()
            .map(|index| (vec![index], true))
            .chain([(dense, false)]);
        for (buffer_indices, has_blanks) in index_sets.filter(|(indices, _)| !indices.is_empty()) {
            let names = buffer_indices
                .iter()
                .map(|index| get_info(index).series.name.clone())
                .collect();
            buffer_sets
                .entry((names, has_blanks))
                .or_default()
                .push(BufferSet {
                    group_index,
                    buffer_indices,
                });
        }
    }
    buffer_sets
}

/// Builds one held group from `buffers`, the `(group_index, buffer_index)` pairs of one series.
fn build_held_group(
    groups: &[MergedSeriesGroup],
    buffers: &[(usize, usize)],
    skips_blanks: bool,
) -> MergedSeriesGroup {
    let first_group = &groups[buffers[0].0];
    let first_buffer = buffers[0].1;
    let select = |&(group_index, buffer_index): &(usize, usize)| {
        groups[group_index]
            .list_all_batches()
            .into_iter()
            .map(move |batch: StoredBatch| batch.select_buffer(buffer_index))
    };
    let mut group = first_group.clone();
    group.info_indices = vec![first_group.info_indices[first_buffer]];
    group.batches = buffers.iter().flat_map(select).collect();
    group.end = buffers
        .iter()
        .map(|(group_index, _)| groups[*group_index].end)
        .fold(group.end, Time::max);
    group.held_buffer_indices.clear();
    group.kind = Kind::Held;
    group.is_inferred = true;
    group.skips_blanks = skips_blanks;
    group
}

/// Adds a warning for each series with silences that exceed the hold limits.
pub fn warn_about_silences(
    infos: &[SeriesInfo],
    groups: &[MergedSeriesGroup],
    warnings: &mut Vec<String>,
) {
    for group in groups {
        if let Some((silence_count, first_start)) = group.hold_summary.silences {
            warnings.push(format!(
                "{}: {} far longer than its usual ones, the first from {}, left unmeasured",
                infos[group.info_indices[0]].series.label,
                format_count(silence_count, "silence"),
                format_time(first_start)
            ));
        }
    }
}

/// Rejects held values that would expand to more cells than [`limits::get_max_held_cells`] allows.
pub fn check_expansion(
    groups: &[MergedSeriesGroup],
    column_count: usize,
    period: Period,
    range: &Range<Time>,
) -> Result<()> {
    let held = || groups.iter().filter(|group| group.kind == Kind::Held);
    let extents = held()
        .flat_map(|group| &group.resolutions)
        .map(|resolution| (resolution.start, resolution.end));
    let Some((start, end)) =
        extents.reduce(|first, second| (first.0.min(second.0), first.1.max(second.1)))
    else {
        return Ok(());
    };
    let total_duration = held()
        .map(|group| group.hold_summary.duration)
        .fold(0, Time::saturating_add);
    let duration = total_duration.min(end.min(range.end) - start.max(range.start));
    let row_count = period.count_in(duration);
    let reading_count = groups
        .iter()
        .map(MergedSeriesGroup::count_stored_rows)
        .sum();
    let max_cell_count = limits::get_max_held_cells(reading_count);
    if row_count.saturating_mul(column_count + 1) <= max_cell_count {
        return Ok(());
    }
    Err(Error::input(
        format!(
            "{reading_count} readings, held over {}, would fill {row_count} rows of {} at a period of {period}, \
             past the limit of {max_cell_count} cells",
            format_duration(duration - duration % Period::HOUR.micros()),
            format_count(column_count + 1, "column"),
        ),
        "give a longer --period, or a shorter range with --from and --until",
    ))
}
