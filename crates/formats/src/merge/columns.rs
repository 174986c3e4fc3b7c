//! Plans each output column as a signed sum of series.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use wattsplit_signal::{Column, Error, Name, Quantity, Result, Role};

use super::SeriesInfo;
use crate::ReadOptions;
use crate::describe::series::{UnitSource, find_term_ends, matches_label};
use crate::describe::words::is_meter_id;
use crate::describe::{Format, column_name, format_list, unknown_column_error};

/// Series with their signs. The sum is NaN in every row in which one term is NaN.
type Sum = Vec<(Name, f32)>;
/// The alternative sums of each column. The first measured sum gives a row's value.
type Plan = IndexMap<Name, Vec<Sum>>;

#[derive(Clone)]
pub struct Formula {
    pub name: Name,
    /// Alternative sums of `(slot, sign)` terms. The first measured sum gives a row's value.
    pub sums: Vec<Vec<(usize, f32)>>,
}

impl Formula {
    pub fn iter_slots(&self) -> impl Iterator<Item = usize> {
        self.sums.iter().flatten().map(|(slot, _)| *slot)
    }

    /// Evaluates one row as [`evaluate_formulas`] does, without allocating.
    pub fn evaluate_row(&self, slots: &[f32]) -> f32 {
        let mut sums = self.sums.iter().map(|sum| {
            sum.iter()
                .map(|(slot, sign)| slots[*slot] * sign)
                .sum::<f32>()
        });
        sums.find(|sum| sum.is_finite()).unwrap_or(f32::NAN)
    }
}

/// Returns the names of the required series, indexed by slot, and the formula of each column.
pub fn plan_columns(
    infos: &[SeriesInfo],
    options: &ReadOptions,
) -> Result<(IndexSet<Name>, Vec<Formula>)> {
    let candidates = plan_default_columns(infos);
    let mut with_mains = candidates.clone();
    add_mains(&mut with_mains, infos);
    let mut plan = Plan::new();
    let mut used = HashSet::new();
    for (target, text) in options
        .mapping
        .columns
        .iter()
        .filter(|(target, _)| !is_meter_id(target))
    {
        let definitions = match parse_definition(target, text, infos, &with_mains) {
            Err(_) if options.inputs_only && !Name::from(column_name(target)).is_input() => {
                continue;
            }
            result => result.map_err(|error| error.at(format!("{target} = {text}")))?,
        };
        for (name, sum) in definitions {
            used.extend(sum.iter().map(|(series, _)| series.clone()));
            plan.insert(name, vec![sum]);
        }
    }
    let defined: HashSet<Name> = plan.keys().cloned().collect();
    for (name, sums) in candidates {
        let is_used =
            name.role() != Role::Phase && sums[0].iter().all(|(series, _)| used.contains(series));
        let is_requested = name.is_input() || !options.mapping.only;
        if is_requested && !is_used {
            plan.entry(name).or_insert(sums);
        }
    }
    let kept: Plan = plan
        .iter()
        .filter(|(name, _)| defined.contains(*name))
        .map(|(name, sums)| (name.clone(), sums.clone()))
        .collect();
    add_mains(&mut plan, infos);
    plan.extend(kept);
    plan.retain(|name, _| name.is_input() || !options.inputs_only || options.denoised.is_some());
    if infos.iter().any(|info| info.source.format != Format::Plain) || !defined.is_empty() {
        plan.sort_by_cached_key(|name, _| match name.role() {
            Role::Mains => (0, String::new(), name.quantity()),
            Role::Phase => (1, name.subject().to_owned(), name.quantity()),
            _ => (2, String::new(), None),
        });
    }
    let is_unread = !infos.is_empty() && infos.iter().all(|info| !info.series.is_read);
    if plan.is_empty() && (is_unread || infos.iter().any(|info| info.extent.is_some())) {
        return Err(no_columns_error(infos, options.inputs_only));
    }
    let mut slots = IndexSet::new();
    let mut slot_sum = |sum: Sum| {
        sum.into_iter()
            .map(|(series, sign)| (slots.insert_full(series).0, sign))
            .collect()
    };
    let formulas = plan
        .into_iter()
        .map(|(name, sums)| Formula {
            name,
            sums: sums.into_iter().map(&mut slot_sum).collect(),
        })
        .collect();
    Ok((slots, formulas))
}

fn no_columns_error(infos: &[SeriesInfo], inputs_only: bool) -> Error {
    let labels: IndexSet<&str> = infos
        .iter()
        .map(|info| info.series.label.as_str())
        .collect();
    let labels = format_list(labels);
    match inputs_only {
        true => Error::input(
            format!("none of the columns ({labels}) holds the mains"),
            "call it mains.p, or name it with --mains",
        ),
        false => Error::input(
            format!("none of the columns ({labels}) holds readings of power"),
            "name the one that does with --mains",
        ),
    }
}

/// Plans one column for each series, except that import and export combine into one net column.
fn plan_default_columns(infos: &[SeriesInfo]) -> Plan {
    // The plain table keeps empty columns, so that a written table round-trips.
    let has_readings = |info: &&SeriesInfo| {
        info.peak.is_some() || info.source.format == Format::Plain && info.series.is_read
    };
    let active_series = || {
        infos
            .iter()
            .filter(|info| info.is_live())
            .filter(has_readings)
            .map(|info| &info.series)
    };
    let mut totals = IndexMap::<&Name, IndexMap<&Name, (f32, bool)>>::new();
    for series in active_series() {
        if let Some((total, sign)) = &series.part_of {
            totals
                .entry(total)
                .or_default()
                .insert(&series.name, (*sign, series.unit.is_energy));
        }
    }
    totals.retain(|_, parts| parts.values().any(|(sign, _)| *sign > 0.0));
    let is_column =
        |total: Option<&(Name, f32)>| total.is_none_or(|(total, _)| !totals.contains_key(total));
    let mut plan = Plan::new();
    for series in active_series().filter(|series| is_column(series.part_of.as_ref())) {
        plan.entry(series.name.clone())
            .or_insert_with(|| vec![vec![(series.name.clone(), 1.0)]]);
    }
    for (total, parts) in &totals {
        // Adding per-tariff counters to the power of the same flow would count the energy twice.
        let has_power = |sign: f32| parts.values().any(|part| *part == (sign, false));
        let counted = parts
            .iter()
            .filter(|(_, (sign, is_energy))| !is_energy || !has_power(*sign));
        plan.entry((*total).clone()).or_default().push(
            counted
                .map(|(name, (sign, _))| ((*name).clone(), *sign))
                .collect(),
        );
    }
    plan
}

/// Adds the sum of the phases as the mains, for files without a mains column.
fn add_mains(plan: &mut Plan, infos: &[SeriesInfo]) {
    for quantity in [Quantity::P, Quantity::Q, Quantity::S, Quantity::I] {
        let has_role =
            |name: &Name, role: Role| name.role() == role && name.quantity() == Some(quantity);
        let phases = plan.iter().filter(|(name, _)| has_role(name, Role::Phase));
        let sum: Sum = phases
            .filter_map(|(_, sums)| sums.last())
            .flatten()
            .cloned()
            .collect();
        let file_has_role = |file: &[SeriesInfo], role| {
            file.iter().any(|info| {
                has_role(
                    info.series
                        .part_of
                        .as_ref()
                        .map_or(&info.series.name, |(total, _)| total),
                    role,
                )
            })
        };
        let mut files = infos.chunk_by(|a, b| std::ptr::eq(a.source, b.source));
        let is_needed = !plan.contains_key(&Name::mains(quantity))
            || files
                .any(|file| file_has_role(file, Role::Phase) && !file_has_role(file, Role::Mains));
        if !sum.is_empty() && is_needed {
            plan.entry(Name::mains(quantity)).or_default().push(sum);
        }
    }
}

/// Returns each match of `term`: the quantity, whether the quantity is certain, and the series.
fn resolve_term(
    term: &str,
    infos: &[SeriesInfo],
    plan: &Plan,
) -> Vec<(Option<Quantity>, bool, Sum)> {
    let by_label = |info: &&SeriesInfo| matches_label(term, &info.series.label);
    let mut candidates: Vec<&SeriesInfo> = infos.iter().filter(by_label).collect();
    if candidates.is_empty() {
        let is_named = |name: &Name| {
            matches_label(term, &name.to_string()) || matches_label(term, name.subject())
        };
        let columns: Vec<_> = plan
            .iter()
            .filter(|(name, _)| is_named(name))
            .map(|(name, sums)| (name.quantity(), true, sums[0].clone()))
            .collect();
        if !columns.is_empty() {
            return columns;
        }
        candidates = infos
            .iter()
            .filter(|info| info.series.matches_pattern(term, &info.source.stem))
            .collect();
    }
    let distinct: IndexMap<&Name, UnitSource> = candidates
        .iter()
        .map(|info| (&info.series.name, info.series.unit_source))
        .collect();
    distinct
        .into_iter()
        .map(|(name, unit_source)| {
            (
                name.quantity(),
                unit_source == UnitSource::Stated,
                vec![(name.clone(), 1.0)],
            )
        })
        .collect()
}

/// Parses a sum such as `import - export + solar`. A `target` without a quantity suffix is defined
/// for every quantity that all terms have.
fn parse_definition(
    target: &str,
    text: &str,
    infos: &[SeriesInfo],
    plan: &Plan,
) -> Result<Vec<(Name, Sum)>> {
    let mut terms = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let sign = if rest.starts_with('-') { -1.0 } else { 1.0 };
        rest = rest.strip_prefix(['+', '-']).unwrap_or(rest).trim_start();
        // A label can contain a minus sign, though rarely between spaces, so the longest match is
        // used.
        let ends: Vec<usize> = find_term_ends(rest).take(8).collect();
        let is_label = |end: usize| {
            !rest[..end].contains(" + ") && !rest[..end].contains(" - ")
                || infos.iter().any(|info| {
                    info.series
                        .label
                        .trim()
                        .eq_ignore_ascii_case(rest[..end].trim())
                })
        };
        let mut candidates = ends
            .iter()
            .rev()
            .filter(|end| is_label(**end))
            .map(|end| (*end, resolve_term(&rest[..*end], infos, plan)));
        let (end, candidates) = candidates
            .find(|(_, candidates)| !candidates.is_empty())
            .ok_or_else(|| {
                let labels: IndexSet<&str> = infos
                    .iter()
                    .map(|info| info.series.label.as_str())
                    .collect();
                unknown_column_error(
                    rest.split(" + ")
                        .next()
                        .and_then(|term| term.split(" - ").next())
                        .unwrap_or(rest),
                    labels,
                )
            })?;
        terms.push((&rest[..end], sign, candidates));
        rest = &rest[end..];
    }
    let name = Name::from(column_name(target));
    let is_bare = name.subject() == column_name(target) && name.quantity().is_some();
    if terms.is_empty() || ["", "time", "meter_id"].contains(&name.subject()) {
        return Err(Error::input(
            "this defines no column",
            "write NAME=COLUMN, as in fridge=plug_3",
        ));
    }
    let mut defined = Vec::new();
    for quantity in if is_bare {
        Quantity::ALL.map(Some).to_vec()
    } else {
        vec![name.quantity()]
    } {
        let mut sum = Some(Sum::new());
        for (term, sign, candidates) in &terms {
            let fits = |term_quantity: Option<Quantity>, is_certain: bool| {
                term_quantity == quantity
                    || quantity.is_none()
                    || (!is_bare && !is_certain && candidates.len() == 1)
            };
            let fitting: Vec<&Sum> = candidates
                .iter()
                .filter(|(term_quantity, is_certain, _)| fits(*term_quantity, *is_certain))
                .map(|(.., sum)| sum)
                .collect();
            if fitting.len() > 1 && !term.contains('*') {
                let cause = format!("more than one column is called {:?}", term.trim());
                return Err(Error::input(cause, "give its whole label, or FILE:COLUMN"));
            }
            sum = sum.filter(|_| !fitting.is_empty());
            sum.iter_mut().for_each(|sum| {
                sum.extend(
                    fitting
                        .iter()
                        .copied()
                        .flatten()
                        .map(|(series, term_sign)| (series.clone(), term_sign * sign)),
                )
            });
        }
        let sum = sum.filter(|sum| quantity != Some(Quantity::V) || sum.len() == 1);
        defined.extend(sum.map(|sum| {
            (
                quantity.map_or(name.clone(), |quantity| Name::new(name.subject(), quantity)),
                sum,
            )
        }));
    }
    if defined.is_empty() {
        return Err(Error::input(
            "these columns do not measure the same quantity",
            "check their units with `wattsplit inspect`, and give them with --unit",
        ));
    }
    Ok(defined)
}

/// Computes the columns from `buffers`, which has one element for each slot.
pub fn evaluate_formulas(formulas: &[Formula], mut buffers: Vec<Vec<f32>>) -> Vec<Column> {
    let mut uses = vec![0; buffers.len()];
    formulas
        .iter()
        .flat_map(Formula::iter_slots)
        .for_each(|slot| uses[slot] += 1);
    let mut take_buffer = |(slot, sign): &(usize, f32)| {
        uses[*slot] -= 1;
        let values = if uses[*slot] == 0 {
            std::mem::take(&mut buffers[*slot])
        } else {
            buffers[*slot].clone()
        };
        if *sign == 1.0 {
            values
        } else {
            values.into_iter().map(|value| value * sign).collect()
        }
    };
    let combine = |rule: fn(f32, f32) -> f32| {
        move |first: Vec<f32>, second: Vec<f32>| -> Vec<f32> {
            first
                .into_iter()
                .zip(second)
                .map(|(a, b)| rule(a, b))
                .collect()
        }
    };
    let add = combine(|a, b| if (a + b).is_finite() { a + b } else { f32::NAN });
    let or_else = combine(|a, b| if a.is_nan() { b } else { a });
    let column = |formula: &Formula| {
        let sums = formula
            .sums
            .iter()
            .filter_map(|sum| sum.iter().map(&mut take_buffer).reduce(add));
        Column::new(
            formula.name.clone(),
            sums.reduce(or_else).unwrap_or_default(),
        )
    };
    formulas.iter().map(column).collect()
}
