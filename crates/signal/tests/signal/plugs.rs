use std::ops::Range;

use proptest::prelude::RngExt;
use proptest::test_runner::TestRunner;
use wattsplit_signal::{
    Column, Period, PlugFault, PlugFaultKind, SECOND, Table, Time, correct_plug_faults,
    find_plug_faults,
};

use crate::{MINUTE, NAN, START, minutes, seeded};

const DAY_ROWS: usize = 1_440;
const ROW_COUNT: usize = 14 * DAY_ROWS;
const OUTAGE: Range<usize> = 6 * DAY_ROWS..9 * DAY_ROWS;

/// The true power of each load in a home.
struct Loads {
    fridge: Vec<f32>,
    kettle: Vec<f32>,
    unmetered: Vec<f32>,
}

impl Loads {
    fn new() -> Self {
        let mut runner = TestRunner::new(seeded());
        let mut simulate_load = |watts: f32, on_rows: Range<usize>, off_rows: Range<usize>| {
            let mut values = Vec::new();
            while values.len() < ROW_COUNT {
                values.extend(vec![0.0; runner.rng().random_range(off_rows.clone())]);
                // The load switches on within a period.
                values.push(watts * runner.rng().random_range(0.0..1.0));
                values.extend(vec![watts; runner.rng().random_range(on_rows.clone())]);
            }
            values.truncate(ROW_COUNT);
            values
        };
        Self {
            fridge: simulate_load(90.0, 15..22, 30..50),
            kettle: simulate_load(2_500.0, 2..4, 60..400),
            unmetered: simulate_load(600.0, 5..90, 10..200)
                .iter()
                .map(|watts| watts + 120.0)
                .collect(),
        }
    }

    fn to_table(&self) -> Table {
        let mains: Vec<f32> = (0..ROW_COUNT)
            .map(|row| self.fridge[row] + self.kettle[row] + self.unmetered[row])
            .collect();
        minutes(&[
            ("mains.p", &mains),
            ("fridge", &self.fridge),
            ("kettle", &self.kettle),
        ])
    }
}

fn get_values<'a>(table: &'a Table, name: &str) -> &'a [f32] {
    table.column(&name.into()).unwrap()
}

/// Returns `table` with the column `name` computed from its row numbers and its old values.
fn replace_column(
    table: &Table,
    name: &str,
    compute_value: impl Fn(usize, &[f32]) -> f32,
) -> Table {
    let values = (0..table.len())
        .map(|row| compute_value(row, get_values(table, name)))
        .collect();
    let mut table = table.clone();
    table.set_column(Column::new(name, values)).unwrap();
    table
}

fn get_delayed_value(values: &[f32], row: usize, delay: isize) -> f32 {
    row.checked_add_signed(-delay)
        .and_then(|row| values.get(row))
        .copied()
        .unwrap_or(NAN)
}

fn build_offset_fault(appliance: &str, offset: Time) -> PlugFault {
    PlugFault {
        appliance: appliance.to_owned(),
        kind: PlugFaultKind::ClockOffset { offset },
    }
}

#[test]
fn a_constant_clock_offset_is_found_and_corrected() {
    let home = Loads::new().to_table();
    for (name, delay) in [
        ("kettle", 1),
        ("kettle", -60),
        ("kettle", 330),
        ("fridge", 120),
        ("fridge", -1_440),
    ] {
        let mut faulty = replace_column(&home, name, |row, values| {
            get_delayed_value(values, row, delay)
        });
        let faults = find_plug_faults(&faulty);
        assert_eq!(faults, [build_offset_fault(name, delay as Time * MINUTE)]);
        correct_plug_faults(&mut faulty, &faults);
        let is_recorded = |row: usize| {
            row.checked_add_signed(delay)
                .is_some_and(|row| row < ROW_COUNT)
        };
        assert_eq!(
            faulty,
            replace_column(&home, name, |row, values| if is_recorded(row) {
                values[row]
            } else {
                NAN
            })
        );
    }
}

#[test]
fn an_offset_of_seconds_is_found_across_a_gap_and_applies_to_every_quantity() {
    let home = replace_column(&Loads::new().to_table(), "kettle", |row, values| {
        get_delayed_value(values, row, 7)
    });
    let (_, _, mut columns) = home.into_parts();
    columns[0].name = "mains.l1.p".into();
    columns.push(Column::new("kettle.q", columns[2].values.clone()));
    let times = (0..ROW_COUNT as Time)
        .map(|row| START + (row + row / 10_000 * 500) * SECOND)
        .collect();
    let mut home = Table::new(Period::new(SECOND).unwrap(), times, columns).unwrap();
    let faults = find_plug_faults(&home);
    assert_eq!(faults, [build_offset_fault("kettle", 7 * SECOND)]);
    correct_plug_faults(&mut home, &faults);
    assert_eq!(
        get_values(&home, "kettle.q")[..9_993],
        Loads::new().kettle[..9_993]
    );
    assert!(
        get_values(&home, "kettle")[9_993..10_000]
            .iter()
            .all(|watts| watts.is_nan())
    );
}

#[test]
fn offline_zeros_become_unmeasured() {
    let mut loads = Loads::new();
    // With standby power, the outage is the only run of zeros.
    loads.kettle.iter_mut().for_each(|watts| *watts += 1.0);
    for (name, max_extra_rows) in [("kettle", 0), ("fridge", 100)] {
        let mut home = replace_column(&loads.to_table(), name, |row, values| {
            if OUTAGE.contains(&row) {
                0.0
            } else {
                values[row]
            }
        });
        let faults = find_plug_faults(&home);
        assert!(
            matches!(&faults[..], [PlugFault { kind: PlugFaultKind::OfflineZeros { .. }, appliance }] if appliance == name)
        );
        correct_plug_faults(&mut home, &faults);
        let values = get_values(&home, name);
        assert!(values[OUTAGE].iter().all(|watts| watts.is_nan()));
        assert!(
            values.iter().filter(|watts| watts.is_nan()).count() <= OUTAGE.len() + max_extra_rows
        );
    }
}

#[test]
fn a_plug_above_the_mains_without_a_constant_offset_is_reported_and_left_unchanged() {
    let home = Loads::new().to_table();
    let drifting = replace_column(&home, "kettle", |row, values| {
        get_delayed_value(values, row, row as isize / 40)
    });
    let half_shifted = replace_column(&home, "kettle", |row, values| {
        get_delayed_value(values, row, 60 * (2 * row / ROW_COUNT) as isize)
    });
    let wrong_unit = replace_column(&home, "kettle", |row, values| 10.0 * values[row]);
    for (faulty, expected_fraction) in [(drifting, 0.97), (half_shifted, 0.5), (wrong_unit, 1.0)] {
        let (faults, mut corrected) = (find_plug_faults(&faulty), faulty.clone());
        let [
            PlugFault {
                appliance,
                kind: PlugFaultKind::ExceedsMains { fraction },
            },
        ] = &faults[..]
        else {
            panic!("{faults:?}")
        };
        assert!(
            appliance == "kettle" && (fraction - expected_fraction).abs() < 0.1,
            "{faults:?}"
        );
        correct_plug_faults(&mut corrected, &faults);
        assert_eq!(corrected, faulty);
    }
}

#[test]
fn unusual_but_valid_homes_have_no_faults() {
    let home = Loads::new().to_table();
    let mut holiday = Loads::new();
    holiday.fridge[OUTAGE].fill(0.0);
    holiday.kettle[OUTAGE].fill(0.0);
    let mut timer = Loads::new();
    timer.kettle = (0..ROW_COUNT)
        .map(|row| if row % 360 < 30 { 2_500.0 } else { 0.0 })
        .collect();
    let compute_solar = |row: usize| {
        3_000.0
            * (row as f32 * std::f32::consts::TAU / DAY_ROWS as f32)
                .sin()
                .max(0.0)
    };
    for (case, table) in [
        ("holiday", holiday.to_table()),
        ("timer", timer.to_table()),
        (
            "solar",
            replace_column(&home, "mains.p", |row, values| {
                values[row] - compute_solar(row)
            }),
        ),
        (
            "jitter",
            replace_column(&home, "kettle", |row, values| {
                get_delayed_value(values, row, (row / 500 % 3) as isize - 1)
            }),
        ),
        ("unused", replace_column(&home, "kettle", |_, _| 0.0)),
        (
            "unmeasured mains",
            replace_column(&home, "mains.p", |_, _| NAN),
        ),
        ("one row", home.rows(0..1)),
        ("no rows", home.rows(0..0)),
    ] {
        assert_eq!(find_plug_faults(&table), [], "{case}");
    }
}
