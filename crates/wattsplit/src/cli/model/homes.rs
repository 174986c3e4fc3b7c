//! Telling several homes from several files of one home.

use std::path::PathBuf;

use wattsplit_formats::{ReadOptions, ReadResult, is_fleet, read, read_fleet_chunks};
use wattsplit_signal::{Name, Result, Role, Table};

/// The homes in `paths`, and the readers' notes. Files are one home unless each has both mains and
/// appliances and they cannot be one: their meters differ, or they disagree about the same hours.
pub fn read_homes(
    paths: &[PathBuf],
    options: &ReadOptions,
    are_separate: bool,
) -> Result<(Vec<Table>, Vec<String>)> {
    if is_fleet(paths, options) {
        return read_meters(paths, options);
    }
    let is_estimate = |table: &Table| {
        table.names().any(|name| name.role() == Role::Other) && !table.names().any(Name::is_input)
    };
    let each = || {
        let readings = paths
            .iter()
            .map(|path| read(std::slice::from_ref(path), options));
        readings.filter(|reading| {
            paths.len() == 1
                || !reading
                    .as_ref()
                    .is_ok_and(|reading| is_estimate(&reading.table))
        })
    };
    let separate: Option<Vec<ReadResult>> = match paths {
        _ if are_separate => Some(each().collect::<Result<_>>()?),
        [_] => None,
        _ => each()
            .map(|reading| reading.ok().filter(|reading| can_teach(&reading.table)))
            .collect::<Option<Vec<_>>>()
            .filter(|all| any_differ(all)),
    };
    let Some(readings) = separate else {
        return read(paths, options).map(|reading| (vec![reading.table], reading.warnings));
    };
    let (homes, notes): (Vec<Table>, Vec<Vec<String>>) = readings
        .into_iter()
        .map(|reading| (reading.table, reading.warnings))
        .unzip();
    let taken = format!("took the files for {} separate homes", homes.len());
    Ok((homes, notes.into_iter().flatten().chain([taken]).collect()))
}

fn read_meters(paths: &[PathBuf], options: &ReadOptions) -> Result<(Vec<Table>, Vec<String>)> {
    let mut meters = std::collections::BTreeMap::<String, Table>::new();
    let notes = read_fleet_chunks(paths, options, &mut |meter, chunk| {
        let chunk = chunk.map_err(|error| error.at(format!("meter {meter}")))?;
        meters
            .entry(meter.to_owned())
            .or_insert_with(|| chunk.rows(0..0))
            .append(&chunk)
    })?;
    Ok((meters.into_values().collect(), notes))
}

fn can_teach(table: &Table) -> bool {
    table.names().any(Name::is_input) && table.names().any(|name| name.role() == Role::Appliance)
}

fn any_differ(readings: &[ReadResult]) -> bool {
    (0..readings.len()).any(|at| {
        readings[..at]
            .iter()
            .any(|earlier| differ(&earlier.table, &readings[at].table))
    })
}

fn differ(one: &Table, other: &Table) -> bool {
    let Some(name) = one
        .names()
        .find(|name| name.is_input() && other.column(name).is_some())
    else {
        return false;
    };
    let period = one.period().max(other.period());
    let mains = |table: &Table| {
        let mut table = table.clone();
        table.retain_columns(|own| own == name);
        table.resample(period)
    };
    let (Ok(ours), Ok(theirs)) = (mains(one), mains(other)) else {
        return false;
    };
    let shared = ours
        .times()
        .iter()
        .zip(&ours.columns()[0].values)
        .filter_map(|(time, value)| {
            let their_value =
                theirs.columns()[0].values[theirs.times().binary_search(time).ok()?];
            Some([(value - their_value).abs(), value.abs()].map(f64::from))
                .filter(|[apart, _]| !apart.is_nan())
        });
    match shared.reduce(|sums, row| [sums[0] + row[0], sums[1] + row[1]]) {
        Some([apart, total]) => apart > 0.2 * total,
        None => one.period() != other.period() || !one.names().eq(other.names()),
    }
}
