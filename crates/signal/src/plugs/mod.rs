//! Finds faults in appliance meters (plugs) by comparing their readings with the mains.

mod edges;
mod offline;
mod offset;

use std::fmt::{self, Display};
use std::ops::Range;

use edges::{Edge, find_edges, select_edges};

use crate::{
    Column, Name, Quantity, Role, Table, Time, format_duration, format_time, on_threshold,
};

/// The smallest edge in the mains that is examined, in watts.
const MIN_MAINS_EDGE: f32 = 10.0;
/// A plug exceeds the mains if it reads more than the mains times this factor, plus [`EXCESS_MARGIN`] watts.
const EXCESS_FACTOR: f32 = 1.15;
const EXCESS_MARGIN: f32 = 30.0;
/// The number of rows by which sound but unsynchronised meters may disagree about an edge.
const MAX_JITTER_ROWS: usize = 3;
/// A plug is reported if at least this many, and this fraction, of its rising edges exceed the mains.
const MIN_EXCESS_COUNT: usize = 5;
const MIN_EXCESS_FRACTION: f64 = 0.2;

/// A fault in one appliance's meter.
#[derive(Clone, Debug, PartialEq)]
pub struct PlugFault {
    /// The appliance's name, without a quantity.
    pub appliance: String,
    /// The kind of fault.
    pub kind: PlugFaultKind,
}

/// The kinds of [`PlugFault`].
#[derive(Clone, Debug, PartialEq)]
pub enum PlugFaultKind {
    /// The plug's timestamps differ from the mains' by a constant.
    ClockOffset {
        /// The plug's timestamp minus the mains' timestamp for the same event: a multiple of the period.
        offset: Time,
    },
    /// The plug read exactly 0 while the mains shows the appliance running.
    OfflineZeros {
        /// The affected intervals, on the mains' clock.
        intervals: Vec<Range<Time>>,
    },
    /// The plug reads more than the mains, and no constant clock offset explains it. This has no correction.
    ExceedsMains {
        /// The fraction of the plug's rising edges after which it exceeds the mains.
        fraction: f64,
    },
}

impl PlugFault {
    /// Whether [`correct_plug_faults`] removes this fault.
    pub fn is_correctable(&self) -> bool {
        !matches!(self.kind, PlugFaultKind::ExceedsMains { .. })
    }
}

/// Describes the fault, but not its correction.
impl Display for PlugFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let appliance = &self.appliance;
        match &self.kind {
            PlugFaultKind::ClockOffset { offset } => {
                let direction = if *offset > 0 { "ahead of" } else { "behind" };
                let offset = format_duration(offset.saturating_abs());
                write!(
                    f,
                    "the clock of {appliance}'s meter is {offset} {direction} the mains' clock"
                )
            }
            PlugFaultKind::OfflineZeros { intervals } => {
                write!(
                    f,
                    "{appliance}'s meter was offline: it read 0 while the mains shows the appliance running"
                )?;
                if let Some(Range { start, end }) = intervals.first() {
                    write!(f, ", from {} to {}", format_time(*start), format_time(*end))?;
                }
                match intervals.len() {
                    0 | 1 => Ok(()),
                    count => write!(f, " (the first of {count} intervals)"),
                }
            }
            PlugFaultKind::ExceedsMains { fraction } => write!(
                f,
                "{appliance} exceeds the mains after {:.0} % of its switch-ons, and no constant clock offset \
                 explains it. Check its meter's unit and clock, and that the mains meter covers its circuit",
                100.0 * fraction
            ),
        }
    }
}

/// Checks every appliance in `table` against the mains, in time linear in the number of rows.
///
/// Each appliance is checked in the first of P, S and I that the mains has too. A clock offset of up to
/// 26 hours is found first, and the other checks use the shifted readings.
pub fn find_plug_faults(table: &Table) -> Vec<PlugFault> {
    let (mut faults, mut checked_appliances) = (Vec::new(), Vec::new());
    for quantity in [Quantity::P, Quantity::S, Quantity::I] {
        let is_unchecked = |column: &&Column| !checked_appliances.contains(&column.name.subject());
        let plugs: Vec<&Column> = table.appliances(quantity).filter(is_unchecked).collect();
        if plugs.is_empty() {
            continue;
        }
        // Apparent power bounds active power, and has similar edges.
        let mains = sum_mains(table, quantity).or_else(|| {
            (quantity == Quantity::P)
                .then(|| sum_mains(table, Quantity::S))
                .flatten()
        });
        if let Some(mains) = mains {
            faults.extend(check_plugs(table, &mains, &plugs, quantity));
            checked_appliances.extend(plugs.iter().map(|column| column.name.subject()));
        }
    }
    faults
}

/// Applies `faults`, in the order of [`find_plug_faults`], to every column of the affected appliances:
/// shifts readings onto the mains' clock, and marks offline intervals as unmeasured.
pub fn correct_plug_faults(table: &mut Table, faults: &[PlugFault]) {
    for PlugFault { appliance, kind } in faults {
        let names: Vec<Name> = table
            .names()
            .filter(|name| name.subject() == appliance)
            .cloned()
            .collect();
        for name in names {
            let (times, values) = (
                table.times(),
                table.column(&name).expect("the name is from this table"),
            );
            let corrected = match kind {
                PlugFaultKind::ClockOffset { offset } => {
                    offset::shift_readings(times, values, *offset)
                }
                PlugFaultKind::OfflineZeros { intervals } => {
                    offline::mask_intervals(times, values, intervals)
                }
                PlugFaultKind::ExceedsMains { .. } => continue,
            };
            table
                .set_column(Column::new(name, corrected))
                .expect("a correction keeps the row count");
        }
    }
}

/// Returns the whole-house meter's readings of `quantity`, or else the sum of its phases.
fn sum_mains(table: &Table, quantity: Quantity) -> Option<Vec<f32>> {
    table
        .column(&Name::mains(quantity))
        .map(<[f32]>::to_vec)
        .or_else(|| {
            let is_phase = |column: &&Column| {
                column.name.role() == Role::Phase && column.name.quantity() == Some(quantity)
            };
            let mut phases = table.columns().iter().filter(is_phase);
            let mut total = phases.next()?.values.clone();
            for phase in phases {
                total
                    .iter_mut()
                    .zip(&phase.values)
                    .for_each(|(sum, value)| *sum += value);
            }
            Some(total)
        })
}

/// One appliance's readings on the mains' clock.
struct Plug<'a> {
    appliance: &'a str,
    values: Vec<f32>,
    /// The edges of at least the appliance's on-threshold.
    edges: Vec<Edge>,
}

fn check_plugs(
    table: &Table,
    mains: &[f32],
    columns: &[&Column],
    quantity: Quantity,
) -> Vec<PlugFault> {
    let watt = if quantity == Quantity::I {
        1.0 / 230.0
    } else {
        1.0
    };
    let mains_edges = find_edges(table, mains, MIN_MAINS_EDGE * watt);
    let (mut faults, mut plugs, mut unmetered) = (Vec::new(), Vec::new(), mains.to_vec());
    let mut report = |appliance: &str, kind| {
        faults.push(PlugFault {
            appliance: appliance.to_owned(),
            kind,
        })
    };
    for Column { name, values } in columns {
        let threshold = on_threshold(values.iter().copied(), quantity) as f32;
        let edges = find_edges(table, values, threshold);
        let mut plug = Plug {
            appliance: name.subject(),
            values: values.clone(),
            edges,
        };
        if let Some(offset) = offset::find_clock_offset(table.period(), &plug.edges, &mains_edges) {
            report(plug.appliance, PlugFaultKind::ClockOffset { offset });
            plug.values = offset::shift_readings(table.times(), values, offset);
            plug.edges = find_edges(table, &plug.values, threshold);
        }
        if let Some(fraction) = measure_excess(&plug, mains, &mains_edges, watt) {
            report(plug.appliance, PlugFaultKind::ExceedsMains { fraction });
            continue;
        }
        for (remainder, value) in unmetered
            .iter_mut()
            .zip(&plug.values)
            .filter(|(_, value)| !value.is_nan())
        {
            *remainder -= value;
        }
        plugs.push(plug);
    }
    for plug in &plugs {
        let intervals = offline::find_offline_intervals(table, plug, &unmetered);
        if !intervals.is_empty() {
            report(plug.appliance, PlugFaultKind::OfflineZeros { intervals });
        }
    }
    faults
}

/// Returns the fraction of the plug's rising edges that exceed the mains, if it indicates a fault.
///
/// Behind solar panels or a battery a sound plug exceeds the net mains too, so an edge counts only if
/// the mains is not negative and has no matching edge.
fn measure_excess(plug: &Plug, mains: &[f32], mains_edges: &[Edge], watt: f32) -> Option<f64> {
    let (mut rise_count, mut excess_count) = (0, 0);
    for edge in plug
        .edges
        .iter()
        .filter(|edge| edge.size > 0.0 && mains[edge.row].is_finite())
    {
        let nearby = &mains[edge.row.saturating_sub(MAX_JITTER_ROWS)
            ..mains.len().min(edge.row + MAX_JITTER_ROWS + 1)];
        let mains_peak = nearby.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let jitter = MAX_JITTER_ROWS as f64;
        let is_in_mains = || {
            select_edges(mains_edges, edge.position - jitter..edge.position + jitter)
                .iter()
                .any(|mains_edge| mains_edge.has_size(edge.size))
        };
        let is_excess = mains_peak >= 0.0
            && plug.values[edge.row] > EXCESS_FACTOR * mains_peak + EXCESS_MARGIN * watt
            && !is_in_mains();
        rise_count += 1;
        excess_count += usize::from(is_excess);
    }
    let fraction = excess_count as f64 / f64::from(rise_count);
    (excess_count >= MIN_EXCESS_COUNT && fraction >= MIN_EXCESS_FRACTION).then_some(fraction)
}
