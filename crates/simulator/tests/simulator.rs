//! Tests that the simulation is reproducible, realistic and electrically consistent.

use wattsplit_signal::{Period, Quantity, SECOND, Table};
use wattsplit_simulator::{APPLIANCES, Household, Recording, simulate};

fn get_column<'a>(table: &'a Table, name: &str) -> &'a [f32] {
    table.column(&name.into()).unwrap()
}

fn compute_energy_kwh(table: &Table, name: &str) -> f64 {
    table.period().kwh(
        get_column(table, name)
            .iter()
            .map(|watts| f64::from(*watts))
            .sum(),
    )
}

#[test]
fn a_seed_gives_the_same_days_from_any_start_and_at_any_period() {
    let household = Household {
        days: 13.0,
        seed: 3,
        ..Household::default()
    };
    let full_table = simulate(&household).unwrap();
    let later = Household {
        days: 1.0,
        start: household.start + 11 * 86_400 * SECOND,
        ..household.clone()
    };
    let day = simulate(&later).unwrap();
    assert_eq!(day, full_table.rows(11 * 1_440..12 * 1_440));
    assert_ne!(
        day,
        simulate(&Household {
            seed: 4,
            ..later.clone()
        })
        .unwrap()
    );

    let fine_table = simulate(&Household {
        period: Period::new(10 * SECOND).unwrap(),
        ..later
    })
    .unwrap();
    assert!(
        (compute_energy_kwh(&fine_table, "mains.p") / compute_energy_kwh(&day, "mains.p") - 1.0)
            .abs()
            < 0.002
    );
}

#[test]
fn annual_energy_is_realistic() {
    let year = simulate(&Household {
        days: 365.0,
        period: Period::HOUR,
        ..Household::default()
    })
    .unwrap();
    let expected_kwh = [
        250.0..450.0,
        90.0..220.0,
        200.0..450.0,
        200.0..350.0,
        130.0..300.0,
        1_200.0..3_000.0,
    ];
    for (appliance, expected_kwh) in APPLIANCES.into_iter().zip(expected_kwh) {
        assert!(
            expected_kwh.contains(&compute_energy_kwh(&year, appliance)),
            "{appliance}: {} kWh",
            compute_energy_kwh(&year, appliance)
        );
    }
    let metered_fraction = APPLIANCES
        .iter()
        .map(|appliance| compute_energy_kwh(&year, appliance))
        .sum::<f64>()
        / compute_energy_kwh(&year, "mains.p");
    assert!(
        (0.6..0.85).contains(&metered_fraction),
        "{metered_fraction}"
    );
    let mut at_night = get_column(&year, "kettle")
        .chunks(24)
        .flat_map(|day| &day[..5]);
    assert!(at_night.all(|watts| *watts == 0.0));
}

#[test]
fn the_waveforms_agree_with_the_table() {
    let quantities = Quantity::ALL.to_vec();
    let household = Household {
        days: 1.0,
        period: "20ms".parse().unwrap(),
        quantities,
        ..Household::default()
    };
    let recording = Recording {
        household,
        speed: 15_000,
    };
    let mut sample_count = 0;
    for (labels, samples) in recording.chunks().unwrap() {
        sample_count += samples.len() as u64;
        for (row, cycle) in samples.chunks(128).enumerate() {
            let mean = |term: &dyn Fn(usize) -> f32| (0..128).map(term).sum::<f32>() / 128.0;
            let [volts, amperes] =
                [0, 1].map(|channel| mean(&|n| cycle[n][channel].powi(2)).sqrt());
            let active = mean(&|n| cycle[n][0] * cycle[n][1]);
            let reactive = mean(&|n| cycle[(n + 96) % 128][0] * cycle[n][1]);
            let measured = [
                ("p", active),
                ("q", reactive),
                ("s", volts * amperes),
                ("i", amperes),
                ("v", volts),
            ];
            for (quantity, measured) in measured {
                let labelled = get_column(&labels, &format!("mains.{quantity}"))[row];
                let tolerance = if quantity == "i" {
                    0.005
                } else {
                    1.0 + 0.001 * active
                };
                assert!(
                    (measured - labelled).abs() < tolerance,
                    "{quantity}: got {measured}, expected {labelled}"
                );
            }
            assert!(
                APPLIANCES
                    .iter()
                    .map(|appliance| get_column(&labels, appliance)[row])
                    .sum::<f32>()
                    < active
            );
        }
    }
    assert_eq!(
        (sample_count, recording.sample_count()),
        (288 * 128, 288 * 128)
    );
}

#[test]
fn invalid_durations_are_rejected() {
    for days in [0.0, -1.0, f64::NAN, 1e9] {
        assert!(
            simulate(&Household {
                days,
                ..Household::default()
            })
            .is_err()
        );
    }
}
