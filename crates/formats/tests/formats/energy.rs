//! Counters, intervals and resampling.

use super::*;

fn build_counter(values: &[f64]) -> Fixture {
    create_fixture(format_series("mains (kWh)", HOUR, values))
        .with_mapping("kinds.mains = 'counter'")
}

#[test]
fn counter_dropout_to_zero_conserves_energy() {
    let fixture = build_counter(&[500.0, 501.0, 0.0, 0.0, 504.0, 505.0]);
    assert_close(fixture.measure_kwh("mains.p"), 5.0);
    assert_eq!(list_minutes(&fixture.read_table()), [0, 240]);
    fixture.assert_warning("fell back 1 time");
}

#[test]
fn a_counter_that_spikes_or_starts_at_a_false_zero() {
    assert_close(
        build_counter(&[500.0, 501.0, 9e6, 503.0, 504.0]).measure_kwh("mains.p"),
        4.0,
    );
    assert_close(
        build_counter(&[0.0, 5000.0, 5001.0, 5002.0]).measure_kwh("mains.p"),
        2.0,
    );
}

#[test]
fn a_counter_that_resets_wraps_or_is_replaced() {
    assert_column(
        &build_counter(&[5.0, 6.0, 7.0, 0.5, 1.5, 2.5, 3.5]).read_table(),
        "mains.p",
        &[1e3, 1e3, 500.0, 1e3, 1e3, 1e3],
    );
    assert_close(
        build_counter(&[99_998.0, 99_999.0, 1.0, 2.0]).measure_kwh("mains.p"),
        3.0,
    );
    let replaced = build_counter(&[9_000.0, 9_001.0, 300.0, 301.0, 302.0, 303.0]);
    assert_close(replaced.measure_kwh("mains.p"), 4.0);
    replaced.assert_warning("started again 1 time");
}

#[test]
fn counter_or_interval_kind_is_inferred_from_values() {
    assert_column(
        &create_fixture(format_series(
            "Energy (kWh)",
            HOUR,
            &[70.0, 70.5, 71.5, 71.5],
        ))
        .read_table(),
        "mains.p",
        &[500.0, 1e3, 0.0],
    );
    assert_column(
        &create_fixture(format_series("Energy (kWh)", HOUR, &[0.5, 1.0, 0.2, 0.4])).read_table(),
        "mains.p",
        &[500.0, 1e3, 200.0, 400.0],
    );
}

#[test]
fn timestamps_can_mark_interval_ends() {
    for label in ["mains (W)", "mains (Wh)"] {
        let table = create_fixture(
            format_series(label, HOUR, &[300.0, 100.0]).replace("time", "Interval End"),
        )
        .read_table();
        assert_eq!(list_minutes(&table), [-60, 0]);
        assert_column(&table, "mains.p", &[300.0, 100.0]);
    }
}

#[test]
fn a_missing_interval_is_a_gap() {
    let text = format_lines("time,mains (Wh)", 12, MINUTE, |row, time| {
        if (4..7).contains(&row) {
            String::new()
        } else {
            format!("{time},2")
        }
    });
    let table = create_fixture(text).read_table();
    assert_eq!(list_minutes(&table), [0, 1, 2, 3, 7, 8, 9, 10, 11]);
    assert_column(&table, "mains.p", &[120.0; 9]);
}

#[test]
fn resampling_conserves_the_energy_of_every_kind() {
    let mut random = fastrand::Rng::with_seed(1);
    for (step, period) in [(10, "1m"), (60, "5m"), (60, "1h"), (120, "3m")] {
        let watts: Vec<f64> = (0..7_200 / step)
            .map(|_| random.u32(0..3_000).into())
            .collect();
        let wh: Vec<f64> = watts
            .iter()
            .map(|watts| watts * step as f64 / 3_600.0)
            .collect();
        let totals: Vec<f64> = (0..=wh.len())
            .map(|rows| 8e6 + wh[..rows].iter().sum::<f64>())
            .collect();
        let held = [&watts[..], &[NAN.into()]].concat();
        for (kind, label, values) in [
            ("sample", "W", &watts),
            ("held", "W", &held),
            ("interval", "Wh", &wh),
            ("counter", "Wh", &totals),
        ] {
            // Each sample belongs to one interval, so the period must be a multiple of the step.
            let period = if kind == "sample" && period == "3m" {
                "4m"
            } else {
                period
            };
            let fixture = create_fixture(format_series(
                &format!("mains ({label})"),
                step * SECOND,
                values,
            ))
            .with_mapping(&format!("kinds.mains = '{kind}'"))
            .with_period(period);
            assert_close(
                compute_kwh(&fixture.read_table(), "mains.p"),
                wh.iter().sum::<f64>() / 1e3,
            );
            assert_close(fixture.measure_kwh("mains.p"), wh.iter().sum::<f64>() / 1e3);
        }
    }
}

#[test]
fn overlapping_exports_of_two_resolutions_count_each_moment_once() {
    let fixture = create_named_fixture(
        "hours.csv",
        format_series("mains (kWh)", HOUR, &[0.6, 0.6, 0.6]),
    )
    .with_file(
        "minutes.csv",
        format_series("mains (kW)", MINUTE, &[0.6; 90]),
    );
    assert_eq!(fixture.read_table().len(), 90);
    assert_close(fixture.measure_kwh("mains.p"), 1.8);
    assert_column(
        &fixture.with_period("1h").read_table(),
        "mains.p",
        &[600.0; 3],
    );
}
