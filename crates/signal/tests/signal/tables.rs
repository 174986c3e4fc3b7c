use wattsplit_signal::{Column, ErrorKind, Period, SECOND, Table, Time};

use crate::{MINUTE, NAN, START, mains, minutes, rows};

#[test]
fn a_table_refuses_what_is_not_one() {
    let column = |name: &str| Column::new(name, vec![1.0, 2.0]);
    for (times, columns, cause) in [
        (vec![START, START], vec![column("a")], "out of order"),
        (
            vec![START, START + SECOND],
            vec![column("a")],
            "off the grid",
        ),
        (vec![START], vec![column("a")], "2 values for 1 rows"),
        (
            vec![START, START + MINUTE],
            vec![column("a"), column("a.p")],
            "two columns",
        ),
        (vec![Time::MIN, START], vec![column("a")], "row 1"),
    ] {
        let error = Table::new(Period::MINUTE, times, columns).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Input && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert!(Table::from_readings(None, vec![START, Time::MIN], vec![column("a")]).is_err());
}

#[test]
fn a_stray_time_decades_away_is_one_more_row() {
    let readings = [
        (START, 1.0),
        (START + SECOND, 2.0),
        (START + 2 * SECOND, 3.0),
        (0, 4.0),
    ];
    let table = mains(None, &readings);
    assert_eq!((table.period().micros(), table.len()), (SECOND, 4));
}

#[test]
fn resampling_skips_unmeasured_cells_and_never_stretches() {
    let table = minutes(&[
        ("mains.p", &[1.0, 3.0, NAN, 8.0]),
        ("fridge", &[NAN, NAN, 4.0, 6.0]),
    ]);
    let coarse = table.clone().resample("2m".parse().unwrap()).unwrap();
    assert_eq!(rows(&coarse), [(START, 2.0), (START + 2 * MINUTE, 8.0)]);
    assert_eq!(coarse.columns()[1], Column::new("fridge", vec![NAN, 5.0]));
    assert!(
        table
            .resample("30s".parse().unwrap())
            .unwrap_err()
            .to_string()
            .contains("--period 1m")
    );
}

#[test]
fn parts_of_a_table_join_only_in_order() {
    let (table, cut) = (
        minutes(&[("mains.p", &[1.0, 2.0, 3.0])]),
        Some(START + MINUTE),
    );
    let (mut before, mut after) = (table.between(None, cut), table.between(cut, None));
    assert!(
        before.len() == 1
            && table.between(cut, Some(START)).is_empty()
            && after.append(&before).is_err()
    );
    before.append(&after).unwrap();
    assert_eq!(before, table);
}

#[test]
fn the_denoised_mains_is_the_sum_of_the_chosen_appliances() {
    let loads: [(&str, &[f32]); 3] = [("a", &[1.0, NAN]), ("b", &[2.0, 2.0]), ("c", &[4.0, 4.0])];
    let table = minutes(
        &[
            &[("mains.p", &[9.0_f32; 2][..]), ("mains.q", &[9.0; 2])],
            &loads[..],
        ]
        .concat(),
    );
    let denoised = |names: &[&str]| {
        table.clone().denoised(
            &names
                .iter()
                .map(|name| name.to_string())
                .collect::<Vec<_>>(),
        )
    };
    let expected = |sums: &[f32]| minutes(&[&[("mains.p", sums)], &loads[..]].concat());
    assert_eq!(denoised(&[]), Ok(expected(&[7.0, NAN])));
    assert_eq!(denoised(&["b", "c"]), Ok(expected(&[6.0, 6.0])));
    assert!(denoised(&["sauna"]).is_err());
}
