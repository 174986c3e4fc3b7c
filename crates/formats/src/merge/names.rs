//! Resolves the series names that depend on other series.

use indexmap::{IndexMap, IndexSet};
use wattsplit_signal::{Error, Name, Quantity, Result, Role};

use super::SeriesInfo;
use crate::Mapping;
use crate::describe::words::{get_file_family, is_mains_label, to_key, to_slug};
use crate::describe::{Format, column_name, format_list};

pub fn resolve_names(
    infos: &mut [SeriesInfo],
    mapping: &Mapping,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let defines_mains = mapping
        .columns
        .keys()
        .any(|target| Name::from(column_name(target)).role() == Role::Mains);
    name_after_files(infos, defines_mains, warnings);
    check_conflicting_mains(infos)?;
    for file in infos.chunk_by_mut(|a, b| std::ptr::eq(a.source, b.source)) {
        deduplicate_names(file, defines_mains)?;
    }
    if !defines_mains {
        promote_only_meter(infos, warnings);
    }
    Ok(())
}

/// Names generic columns after their file: if another file holds the mains, `power` in `kettle.csv`
/// becomes `kettle`.
fn name_after_files(infos: &mut [SeriesInfo], defines_mains: bool, warnings: &mut Vec<String>) {
    let is_unresolved = |info: &SeriesInfo| {
        info.series.is_generic_label
            && info.series.name.role() == Role::Mains
            && !is_mains_label(&info.source.stem)
    };
    let is_known = |info: &&SeriesInfo| {
        (info.series.name.is_input() || info.series.part_of.is_some())
            && info.is_live()
            && !is_unresolved(info)
    };
    let known: Vec<_> = infos
        .iter()
        .filter(is_known)
        .filter(|info| info.series.name.role() != Role::Extra)
        .collect();
    let families: IndexSet<String> = known
        .iter()
        .map(|info| get_file_family(&info.source.stem))
        .collect();
    let extent = known
        .iter()
        .filter_map(|info| info.extent)
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let is_renamed_mains = defines_mains
        && infos
            .iter()
            .any(|info| info.series.is_generic_label && info.series.name.role() != Role::Mains);
    let mut renamed = IndexSet::new();
    for info in infos.iter_mut().filter(|info| is_unresolved(info)) {
        let overlaps = extent.zip(info.extent).is_some_and(|(mains, candidate)| {
            2 * (mains.1.min(candidate.1) - mains.0.max(candidate.0))
                > (candidate.1 - candidate.0).min(mains.1 - mains.0)
        });
        let candidate = get_file_family(&info.source.stem);
        if is_renamed_mains || (overlaps && !families.contains(&candidate) && !candidate.is_empty())
        {
            info.series.name = Name::new(to_slug(&candidate), info.series.unit.quantity);
            renamed.insert(to_slug(&candidate));
        }
    }
    if !renamed.is_empty() {
        warnings.push(format!(
            "{}: named after their files",
            format_list(renamed.iter().map(String::as_str))
        ));
    }
}

/// Rejects two mains candidates with the same time range and different peaks. Overlapping exports
/// of one meter would agree.
fn check_conflicting_mains(infos: &[SeriesInfo]) -> Result<()> {
    let mut candidates: Vec<&SeriesInfo> = infos
        .iter()
        .filter(|info| info.series.is_generic_label && info.series.name == Name::mains(Quantity::P))
        .collect();
    candidates.retain(|info| info.is_live() && info.peak.is_some() && info.series.is_sample());
    candidates.sort_by_key(|info| info.extent);
    let are_conflicting = |pair: &&[&SeriesInfo]| {
        let ((start, end), (later_start, later_end)) =
            pair[0].extent.zip(pair[1].extent).unwrap_or_default();
        let is_same_time =
            10 * (end.min(later_end) - later_start) > 9 * (end.max(later_end) - start);
        let (peak, other) = pair[0].peak.zip(pair[1].peak).unwrap_or_default();
        is_same_time
            && (peak - other).abs() > 0.1 * peak
            && get_file_family(&pair[0].source.stem) != get_file_family(&pair[1].source.stem)
    };
    let Some([first, second]) = candidates.windows(2).find(are_conflicting) else {
        return Ok(());
    };
    Err(Error::input(
        format!(
            "both it and {} could be the mains, but their readings differ",
            second.source.location
        ),
        format!(
            "say which is which, as in --mains {:?} --column fridge={:?}",
            first.source.stem, second.source.stem
        ),
    )
    .at(&first.source.location))
}

/// Renames the series of one file that have the same name after their labels.
fn deduplicate_names(file: &mut [SeriesInfo], defines_mains: bool) -> Result<()> {
    let mut indices_by_name = IndexMap::<Name, Vec<usize>>::new();
    for (index, info) in file.iter().enumerate() {
        indices_by_name
            .entry(info.series.name.clone())
            .or_default()
            .push(index);
    }
    for (name, indices) in indices_by_name
        .into_iter()
        .filter(|(_, indices)| indices.len() > 1)
    {
        let is_rate = |info: &SeriesInfo| {
            info.is_live() && !info.series.unit.is_energy && info.peak.is_some()
        };
        let has_rate = indices.iter().any(|index| is_rate(&file[*index]));
        for series in file
            .iter_mut()
            .map(|info| &mut info.series)
            .filter(|series| has_rate && series.name == name && series.unit.is_energy)
        {
            series.ignored.get_or_insert("is also given as power");
        }
        let active: Vec<&SeriesInfo> = indices
            .iter()
            .map(|index| &file[*index])
            .filter(|info| info.is_live())
            .collect();
        let labels: IndexSet<String> = active
            .iter()
            .map(|info| to_key(&info.series.label))
            .collect();
        let is_read = active.iter().any(|info| info.series.is_read);
        let is_ambiguous = labels.len() < active.len()
            || file[0].source.format == Format::Plain
            || (name.is_input() && !defines_mains);
        if active.len() > 1
            && is_read
            && is_ambiguous
            && !(file[0].source.is_long && labels.len() == 1)
        {
            let cause = format!(
                "more than one column could be {name}: {}",
                format_list(active.iter().map(|info| info.series.label.as_str()))
            );
            let hint = match name.role() {
                Role::Mains if labels.len() > 1 => {
                    format!(
                        "choose with --mains, as in --mains {:?}",
                        active[0].series.label
                    )
                }
                _ => "rename one of them, or leave it out with --drop".to_owned(),
            };
            return Err(Error::input(cause, hint).at(&file[0].source.location));
        }
        let has_one_label = labels.len() == 1;
        for index in indices {
            let series = &mut file[index].series;
            if !has_one_label || series.ignored.is_some() {
                let candidate = format!(
                    "{}{}",
                    to_slug(&series.label),
                    if series.ignored.is_some() {
                        "_unused"
                    } else {
                        ""
                    }
                );
                series.rename(&candidate);
                if name.is_input() {
                    series
                        .ignored
                        .get_or_insert("is one of several that could be the mains");
                }
            }
        }
    }
    Ok(())
}

/// Renames the only entity of a history to `mains` if the label suggests a whole-house meter.
fn promote_only_meter(infos: &mut [SeriesInfo], warnings: &mut Vec<String>) {
    let labels: IndexSet<&str> = infos
        .iter()
        .filter(|info| info.is_live())
        .map(|info| info.series.label.as_str())
        .collect();
    let label = match labels.first() {
        Some(label) if labels.len() == 1 && is_mains_label(label) => (*label).to_owned(),
        _ => return,
    };
    let is_candidate = |info: &&mut SeriesInfo| {
        info.source.format == Format::History
            && info.is_live()
            && info.series.part_of.is_none()
            && !info.series.name.is_input()
    };
    if infos
        .iter_mut()
        .filter(is_candidate)
        .map(|info| info.series.rename("mains"))
        .count()
        > 0
    {
        warnings.push(format!(
            "{label}, the only meter, is taken for the mains; --column NAME=ENTITY names it otherwise"
        ));
    }
}
