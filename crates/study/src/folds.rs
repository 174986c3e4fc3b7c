//! Partitioning of the homes into training and test rows.

use std::ops::Range;

use jiff::tz::TimeZone;
use wattsplit_signal::{Error, Result, Role, Table, parse_time};

use crate::experiment::Holdout;
use crate::home::Home;

const DEFAULT_FOLD_COUNT: usize = 5;
const MAX_FOLD_COUNT: usize = 100;

/// Contiguous rows of one home. Each partition is preprocessed and trained on as a separate table,
/// so no filter or input window crosses a partition boundary.
#[derive(Clone, Debug)]
pub struct Partition {
    pub home_index: usize,
    pub rows: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Fold {
    pub name: String,
    pub train: Vec<Partition>,
    pub test: Partition,
}

/// Builds the folds that `holdout` specifies. Dates without an offset are interpreted in `zone`.
/// Fails if a fold has no labelled training rows or no labelled test rows.
pub fn build_folds(holdout: &Holdout, homes: &[Home], zone: &TimeZone) -> Result<Vec<Fold>> {
    let methods = [
        holdout.folds.is_some(),
        holdout.last.is_some(),
        has_test_dates(holdout),
        !holdout.homes.is_empty(),
    ];
    if methods.into_iter().filter(|is_set| *is_set).count() > 1 {
        return Err(Error::input(
            "[test] specifies more than one holdout method",
            "keep one of `folds`, `last`, `homes`, or `from` and `until`",
        ));
    }
    let mut folds = Vec::new();
    if holdout.homes.is_empty() {
        for (home_index, home) in homes.iter().enumerate() {
            folds.extend(build_within_home_folds(
                holdout,
                home_index,
                &home.table,
                zone,
            )?);
        }
    } else {
        for name in &holdout.homes {
            folds.push(build_cross_home_fold(holdout, homes, name, zone)?);
        }
    }

    let has_labels = |partition: &Partition| {
        find_labelled_rows(&homes[partition.home_index].table, partition.rows.clone())
            .next()
            .is_some()
    };
    for fold in &mut folds {
        fold.train.retain(has_labels);
        let empty_set = if !has_labels(&fold.test) {
            "test"
        } else if fold.train.is_empty() {
            "training"
        } else {
            continue;
        };
        let summary = &homes[fold.test.home_index].summary;
        return Err(Error::input(
            format!("{} has no labelled {empty_set} rows", fold.name),
            format!(
                "{} spans {} to {}; change [test], or pass --folds",
                summary.name, summary.start, summary.end
            ),
        ));
    }
    Ok(folds)
}

fn has_test_dates(holdout: &Holdout) -> bool {
    holdout.from.is_some() || holdout.until.is_some()
}

/// Builds a fold that tests on the home named `test_name` and trains on all other homes.
fn build_cross_home_fold(
    holdout: &Holdout,
    homes: &[Home],
    test_name: &str,
    zone: &TimeZone,
) -> Result<Fold> {
    let names: Vec<&str> = homes
        .iter()
        .map(|home| home.summary.name.as_str())
        .collect();
    let Some(test_index) = names.iter().position(|name| *name == test_name) else {
        return Err(Error::input(
            format!("`test.homes` names the unknown home {test_name:?}"),
            format!("choose among {}", names.join(", ")),
        ));
    };
    let mut train = Vec::new();
    for (home_index, home) in homes.iter().enumerate() {
        if home_index != test_index {
            train.push(Partition {
                home_index,
                rows: find_training_range(holdout, &home.table, zone)?,
            });
        }
    }
    let test = Partition {
        home_index: test_index,
        rows: 0..homes[test_index].table.len(),
    };
    Ok(Fold {
        name: test_name.to_owned(),
        train,
        test,
    })
}

/// Builds folds that train on the rows of `table` before and after each test range.
fn build_within_home_folds(
    holdout: &Holdout,
    home_index: usize,
    table: &Table,
    zone: &TimeZone,
) -> Result<Vec<Fold>> {
    let test_ranges = if has_test_dates(holdout) {
        vec![find_row_range(
            table,
            holdout.from.as_deref(),
            holdout.until.as_deref(),
            zone,
        )?]
    } else {
        compute_test_ranges(holdout, table)?
    };
    let training_range = find_training_range(holdout, table, zone)?;
    let folds = test_ranges
        .into_iter()
        .zip(1..)
        .map(|(test_range, number)| {
            let before = training_range.start..training_range.end.min(test_range.start);
            let after = training_range.start.max(test_range.end)..training_range.end;
            Fold {
                name: format!("fold {number}"),
                train: [before, after]
                    .map(|rows| Partition { home_index, rows })
                    .into(),
                test: Partition {
                    home_index,
                    rows: test_range,
                },
            }
        });
    Ok(folds.collect())
}

fn find_training_range(holdout: &Holdout, table: &Table, zone: &TimeZone) -> Result<Range<usize>> {
    find_row_range(
        table,
        holdout.train_from.as_deref(),
        holdout.train_until.as_deref(),
        zone,
    )
}

/// Returns the rows of `table` in the half-open interval `from..until`. `None` is unbounded.
fn find_row_range(
    table: &Table,
    from: Option<&str>,
    until: Option<&str>,
    zone: &TimeZone,
) -> Result<Range<usize>> {
    let find_row = |date: &str| {
        parse_time(date, zone).map(|bound| table.times().partition_point(|time| *time < bound))
    };
    let start = from.map_or(Ok(0), find_row)?;
    let end = until.map_or(Ok(table.len()), find_row)?;
    Ok(start..end)
}

/// Returns the indices in `rows` that have both a mains value and an appliance value.
fn find_labelled_rows(table: &Table, rows: Range<usize>) -> impl Iterator<Item = usize> {
    let select_columns = |roles: &[Role]| -> Vec<&[f32]> {
        table
            .columns()
            .iter()
            .filter(|column| roles.contains(&column.name.role()))
            .map(|column| &column.values[..])
            .collect()
    };
    let mains_columns = select_columns(&[Role::Mains, Role::Phase]);
    let appliance_columns = select_columns(&[Role::Appliance]);
    rows.filter(move |row| {
        let is_measured = |values: &&[f32]| !values[*row].is_nan();
        mains_columns.iter().any(is_measured) && appliance_columns.iter().any(is_measured)
    })
}

/// Returns the test ranges for `holdout.last` or `holdout.folds`, sized by labelled row count.
fn compute_test_ranges(holdout: &Holdout, table: &Table) -> Result<Vec<Range<usize>>> {
    let labelled_rows: Vec<usize> = find_labelled_rows(table, 0..table.len()).collect();
    let labelled_count = labelled_rows.len();
    if labelled_count == 0 {
        return Err(Error::input(
            "no row has both a mains value and an appliance value",
            "check with `wattsplit inspect` that a mains exists and that the meters overlap in time",
        ));
    }
    let get_boundary = |index: usize| labelled_rows.get(index).copied().unwrap_or(table.len());
    match (holdout.last, holdout.folds.unwrap_or(DEFAULT_FOLD_COUNT)) {
        (Some(fraction), _) if fraction > 0.0 && fraction < 1.0 => {
            let training_count = ((1.0 - fraction) * labelled_count as f64).round() as usize;
            let test_range = get_boundary(training_count)..table.len();
            Ok(vec![test_range])
        }
        (Some(fraction), _) => Err(Error::input(
            format!("`test.last` is {fraction}, which is out of range"),
            "use a fraction between 0 and 1, such as 0.1",
        )),
        (None, fold_count @ 2..=MAX_FOLD_COUNT) => {
            let get_start =
                |fold_index: usize| get_boundary(fold_index * labelled_count / fold_count);
            Ok((0..fold_count)
                .map(|index| get_start(index)..get_start(index + 1))
                .collect())
        }
        (None, fold_count) => Err(Error::input(
            format!("fold count {fold_count} is out of range"),
            format!("use 2 to {MAX_FOLD_COUNT} folds"),
        )),
    }
}
