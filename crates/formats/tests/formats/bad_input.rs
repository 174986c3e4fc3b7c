//! Malformed input, size limits and irregular data.

use std::io::Write;

use super::*;

#[test]
fn non_tabular_input_is_rejected() {
    create_fixture("").assert_rejected(&["data.csv", "empty"]);
    create_fixture("time,mains.p\n").assert_rejected(&["data.csv", "no readings"]);
    create_fixture([0, 159, 146, 150, 1, 2]).assert_rejected(&["not text"]);
    create_fixture("a,b\n1,2\n").assert_rejected(&["--time-column"]);
    create_fixture("time,mains\nyesterday,5\n").assert_rejected(&["line 2", "yesterday"]);
    create_fixture(format_series("mains", MINUTE, &[100.0, 7.0, 7.0]).replace(",7", ",seven"))
        .assert_rejected(&["line 3", "seven"]);
    create_fixture(format_series("mains", MINUTE, &[100.0, 7.5, 7.5]).replace("7.5", "7,5"))
        .assert_rejected(&["line 3", "more cells"]);
    create_fixture("time,mains.p,fridge,Fridge\n2024-03-01T00:00:00Z,1,2,3\n")
        .assert_rejected(&["fridge"]);
    for magic in [
        &b"PAR1"[..],
        b"PK\x03\x04",
        b"\x89HDF\r\n\x1a\n",
        b"MATLAB 5.0",
        b"\x1f\x8b\x08",
    ] {
        create_fixture([magic, &[7; 200]].concat()).assert_rejected(&["data.csv"]);
    }
}

pub fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn truncated_file_is_reported() {
    let text = format_lines("time,mains.p,fridge", 500, MINUTE, |row, time| {
        format!("{time},{row}00,5")
    });
    let compressed = compress_gzip(text.as_bytes());
    create_fixture(&compressed[..compressed.len() / 2]).assert_rejected(&["complete"]);
    let fixture = create_fixture(&text[..text.len() - 6]);
    assert_eq!(fixture.read_table().len(), 499);
    fixture.assert_warning("line 501 is cut off");
}

#[test]
fn size_limits_are_enforced() {
    create_fixture(format!(
        "time,mains\n2024-03-01T00:00:00Z,{}\n",
        "1".repeat(3 << 20)
    ))
    .assert_rejected(&["longer than the limit"]);
    create_fixture(format!("time{}\n", ",a".repeat(5_000))).assert_rejected(&["4096 columns"]);
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("a.csv", zip::write::SimpleFileOptions::default())
        .unwrap();
    zip.write_all(b"time,mains\n").unwrap();
    let mut bytes = zip.finish().unwrap().into_inner();
    let directory = bytes
        .windows(4)
        .position(|magic| magic == b"PK\x01\x02")
        .unwrap();
    bytes[directory + 24..][..4].copy_from_slice(&2_000_000_000_u32.to_le_bytes());
    create_fixture(bytes).assert_rejected(&["unpacks to more than"]);
}

#[test]
fn period_much_finer_than_the_rows_is_rejected() {
    create_fixture(format_series("mains", HOUR, &[100.0; 3]))
        .with_period("1m")
        .assert_rejected(&["1h apart", "1m"]);
    create_fixture(format_series("mains", 24 * HOUR, &[100.0; 3])).assert_rejected(&["1d apart"]);
}

#[test]
fn sparse_minute_data_is_accepted_at_one_minute() {
    let mut random = fastrand::Rng::with_seed(3);
    let kept: Vec<Time> = (0..500).filter(|_| random.f32() < 0.4).collect();
    let rows: String = kept
        .iter()
        .map(|row| format!("{},100\n", format_time(START + row * MINUTE)))
        .collect();
    assert_eq!(
        list_minutes(
            &create_fixture(format!("time,mains\n{rows}"))
                .with_period("1m")
                .read_table()
        ),
        kept
    );
    create_fixture(format_series("mains", 2 * MINUTE, &[100.0; 5]))
        .with_period("1m")
        .assert_rejected(&["2m apart"]);
}

#[test]
fn unsorted_rows_duplicates_jitter_and_negative_readings_are_ordinary() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut rows: Vec<String> = (0..500)
        .map(|row| {
            format!(
                "{},{}\n",
                format_time(START + row * MINUTE + random.i64(-2 * SECOND..2 * SECOND)),
                row - 50
            )
        })
        .collect();
    rows.extend_from_within(100..130);
    random.shuffle(&mut rows);
    let fixture = create_fixture(format!("time,mains\n{}", rows.concat()));
    assert_eq!(list_minutes(&fixture.read_table()), Vec::from_iter(0..500));
    assert_column(
        &fixture.read_table(),
        "mains.p",
        &Vec::from_iter((-50..450).map(|watts| watts as f32)),
    );
    fixture.assert_warning("dropped 30 duplicate rows");
}

#[test]
fn outlier_timestamps_are_dropped() {
    for kind in ["sample", "held"] {
        let text = format_series("mains", SECOND, &[100.0; 50])
            + "1970-01-01T00:00:00Z,100\n2099-01-01T00:00:00Z,100\n";
        let fixture = create_fixture(text).with_mapping(&format!("kinds.mains = '{kind}'"));
        assert_eq!(
            fixture.read_table().times(),
            Vec::from_iter((0..50).map(|second| START + second * SECOND)),
            "{kind}"
        );
        fixture.assert_warning("dropped 2 misdated");
    }
}

#[test]
fn a_meter_that_starts_late_is_unmeasured_not_off() {
    let plug = "time,fridge\n2024-03-01T00:02:00Z,90\n2024-03-01T00:03:00Z,0\n";
    assert_column(
        &create_fixture(format_series("mains", MINUTE, &[100.0; 4]))
            .with_file("plug.csv", plug)
            .read_table(),
        "fridge",
        &[NAN, NAN, 90.0, 0.0],
    );
}

#[test]
fn inspect_reports_why_training_data_is_insufficient() {
    let apart = format_lines("time,mains.p,fridge", 2_000, MINUTE, |row, time| {
        if row < 1_000 {
            format!("{time},100,")
        } else {
            format!("{time},,90")
        }
    });
    let training = create_fixture(apart).inspect().training;
    assert!(!training.enough && training.reason.contains("never measured at the same time"));
    let actual = create_fixture(format_lines(
        "time,mains.p,fridge,idle",
        2_000,
        MINUTE,
        |row, time| format!("{time},200,{},0", row / 30 % 2 * 100),
    ))
    .inspect();
    assert_eq!(
        (actual.training.appliances, actual.training.too_little),
        (vec!["fridge".to_owned()], vec!["idle".to_owned()])
    );
    assert_close(actual.explained.unwrap(), 0.2475);
}

#[test]
fn apparent_mains_and_a_dead_phase() {
    let fixture = create_fixture(format_lines(
        "time,Mains (VA),Fridge (W)",
        2,
        MINUTE,
        |_, time| format!("{time},500,90"),
    ));
    assert_eq!(list_names(&fixture.read_table()), ["mains.s", "fridge"]);
    fixture.assert_warning("apparent power but no active power");
    let fixture = create_fixture(format_lines(
        "time,L1 (W),L2 (W),L3 (W)",
        2,
        MINUTE,
        |_, time| format!("{time},500,0,90"),
    ));
    assert_column(&fixture.read_table(), "mains.p", &[590.0; 2]);
    fixture.assert_warning("mains.l2.p: always zero");
}

#[test]
fn appliance_errors_are_ignored_with_inputs_only() {
    let mut fixture = create_fixture(format_lines(
        "time,mains.p,fridge",
        3,
        MINUTE,
        |row, time| format!("{time},100,{}", ["1", "oops", "oops"][row as usize]),
    ));
    fixture.assert_rejected(&["oops"]);
    fixture.options.inputs_only = true;
    assert_eq!(list_names(&fixture.read_table()), ["mains.p"]);
}

#[test]
fn from_and_until() {
    let mut fixture = create_fixture(format_series("mains", MINUTE, &[100.0; 9]));
    fixture.options.from = Some(START + 2 * MINUTE);
    fixture.options.until = Some(START + 5 * MINUTE);
    assert_eq!(list_minutes(&fixture.read_table()), [2, 3, 4]);
    assert_close(fixture.measure_kwh("mains.p"), 0.005);
    fixture.options.from = Some(START + 99 * HOUR);
    fixture.options.until = None;
    fixture.assert_rejected(&["no readings from 2024-03-05", "--from"]);
}
