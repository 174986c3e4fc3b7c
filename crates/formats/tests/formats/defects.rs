//! Unreadable cells, malformed rows, truncated files and corrupt files of a fleet.

use std::io::Write;

use wattsplit_formats::{Values, read_frame};

use super::bad_input::compress_gzip;
use super::fleets::read_meters;
use super::*;

const MARKER: &str = ".wattsplit-recording";

/// Returns five rows of a mains and a fridge, of which the third is `middle_row`.
fn build_table_with_row(middle_row: &str) -> Fixture {
    create_fixture(format_lines(
        "time,mains.p,fridge",
        5,
        MINUTE,
        |row, time| match row {
            2 => middle_row.replace("TIME", &time),
            _ => format!("{time},10{row},9{row}"),
        },
    ))
}

#[test]
fn unreadable_cell_is_unmeasured_and_counted() {
    for cell in ["ERR", "12..3", "#DIV/0!", "1e", "12 W3"] {
        let fixture = build_table_with_row(&format!("TIME,{cell},92"));
        assert_column(
            &fixture.read_table(),
            "mains.p",
            &[100.0, 101.0, NAN, 103.0, 104.0],
        );
        assert_column(
            &fixture.read_table(),
            "fridge",
            &[90.0, 91.0, 92.0, 93.0, 94.0],
        );
        fixture.assert_warning("left 1 unreadable cell unmeasured, the first at line 4");
    }
    let long = create_fixture(format_lines("time,name,value", 3, MINUTE, |row, time| {
        format!(
            "{time},mains,{}\n{time},fridge,90",
            ["100", "ERR", "102"][row as usize]
        )
    }));
    assert_column(&long.read_table(), "mains.p", &[100.0, NAN, 102.0]);
    long.assert_warning("1 unreadable cell");
}

#[test]
fn malformed_row_is_dropped_and_counted() {
    for row in [
        "2024-03-0?T00:02:00Z,1,2",
        "2024-03-01T00:02,1,2",
        ",1,2",
        "TIME,1,2,3",
        "TIME,1",
        "\u{7f}#!",
    ] {
        let fixture = build_table_with_row(row);
        assert_eq!(list_minutes(&fixture.read_table()), [0, 1, 3, 4], "{row}");
        assert_column(&fixture.read_table(), "fridge", &[90.0, 91.0, 93.0, 94.0]);
        fixture.assert_warning("dropped 1 malformed row, the first at line 4");
    }
}

#[test]
fn malformed_json_line_is_dropped_and_counted() {
    let format_line = |row: i64| {
        format!(
            "{{\"time\":{},\"mains\":10{row}}}\n",
            START / SECOND + 60 * row
        )
    };
    let text = [
        format_line(0),
        "{\"time\":17,\"ma\n".into(),
        format_line(2),
        format_line(3),
    ]
    .concat();
    let fixture = create_fixture(text + "{\"time\":1709251440,\"mains\":1");
    assert_column(&fixture.read_table(), "mains.p", &[100.0, 102.0, 103.0]);
    fixture.assert_warning("dropped 2 malformed rows, the first at line 2");
    create_fixture("[{\"time\":1709251200,\"mains\":1}]").assert_rejected(&["JSON"]);
}

#[test]
fn rows_that_omit_trailing_empty_cells_are_kept() {
    let fixture = create_fixture(format_lines(
        "time,mains.p,fridge",
        8,
        MINUTE,
        |row, time| {
            if row % 2 == 0 {
                format!("{time},100,90")
            } else {
                format!("{time},100")
            }
        },
    ));
    assert_column(&fixture.read_table(), "mains.p", &[100.0; 8]);
}

#[test]
fn systematic_defects_are_rejected_with_their_cause() {
    let build = |header: &str, format_row: fn(i64, String) -> String| {
        create_fixture(format_lines(header, 100, MINUTE, format_row))
    };
    build("time,mains", |row, time| {
        format!("{time},{}", if row < 40 { "100" } else { "1.2 kW" })
    })
    .assert_rejected(&["60 of 100 cells", "line 42", "1.2 kW"]);
    build("time,mains", |row, time| {
        format!("{time},100{}", if row % 5 == 4 { ",5" } else { "" })
    })
    .assert_rejected(&["20 of 100 rows", "decimal comma"]);
    create_fixture(format_series("mains", MINUTE, &[100.0; 4]) + &"E1,5\n".repeat(3))
        .assert_rejected(&["3 of 7 rows", "line 6"]);
    build("time;mains", |row, time| {
        format!("{time};100{}5", if row == 70 { "." } else { "," })
    })
    .assert_rejected(&["line 72", "decimal mark"]);
    build("time,mains", |row, time| {
        format!("{},100", if row < 70 { &time } else { &time[..19] })
    })
    .assert_rejected(&["30 of 100 rows", "--timezone"]);
}

#[test]
fn data_frame_skips_unreadable_cells_and_rows_without_a_time() {
    let times = [
        START,
        i64::MIN,
        START + 2 * MINUTE,
        START + 3 * MINUTE,
        START + 4 * MINUTE,
    ];
    let texts = ["100", "ERR", "300"].map(String::from);
    let read_codes = |codes: &[i64]| {
        let columns = [Values::Instants(&times), Values::Texts(codes, &texts)];
        read_frame(
            &["time".into(), "mains.p".into()],
            &columns,
            &ReadOptions::default(),
        )
    };
    let ReadResult { table, warnings } = read_codes(&[0, 0, 1, 2, 0]).unwrap();
    assert_eq!(list_minutes(&table), [0, 2, 3, 4]);
    assert_column(&table, "mains.p", &[100.0, NAN, 300.0, 100.0]);
    let warnings = warnings.join("\n");
    assert!(
        warnings.contains("1 malformed row, the first at row 2")
            && warnings.contains("1 unreadable cell"),
        "{warnings}"
    );
    assert!(
        read_codes(&[0, 0, 1, 1, 1])
            .unwrap_err()
            .to_string()
            .contains("3 of 4 cells")
    );
}

#[test]
fn fleet_keeps_meters_with_isolated_defects() {
    let fixture = create_fixture(format_lines(
        "meter_id,time,mains.p",
        3,
        MINUTE,
        |row, time| match row {
            1 => format!("a,{time},ERR\nb,never,201\nc,never,301\nb#,{time}\nd,{time},401"),
            _ => format!("a,{time},10{row}\nb,{time},20{row}\nc,never,30{row}\nd,{time},40{row}"),
        },
    ));
    let actual = read_meters(&fixture);
    assert_eq!(
        format!("{:?}", &actual[..3]),
        r#"[("a", Ok([100.0, NaN, 102.0])), ("b", Ok([200.0, 202.0])), ("d", Ok([400.0, 401.0, 402.0]))]"#
    );
    assert_eq!((actual.len(), actual[3].0.as_str()), (4, "c"));
    assert!(
        actual[3]
            .1
            .as_ref()
            .unwrap_err()
            .contains("3 of 3 rows are malformed")
    );
}

fn format_fleet_file(meter_ids: &[&str], first_minute: i64, row_count: i64) -> String {
    format_lines("meter_id,time,mains.p", row_count, MINUTE, |row, _| {
        let time = START / SECOND + 60 * (first_minute + row);
        meter_ids
            .iter()
            .map(|id| format!("{id},{time},100"))
            .collect::<Vec<_>>()
            .join("\n")
    })
}

/// Returns the ids of the readable meters and the ids of the failed meters.
fn partition_meter_ids(fixture: Fixture) -> [Vec<String>; 2] {
    let (read, failed): (Vec<_>, Vec<_>) = read_meters(&fixture.with_directory_input())
        .into_iter()
        .partition(|(_, result)| result.is_ok());
    [read, failed].map(|group| group.into_iter().map(|(id, _)| id).collect())
}

#[test]
fn corrupt_file_fails_the_meters_that_may_have_rows_in_it() {
    let compress = |ids: &[&str], first_minute: i64| {
        compress_gzip(format_fleet_file(ids, first_minute, 3).as_bytes())
    };
    let corrupt = &compress(&["x"], 0)[..20];
    let by_day = create_named_fixture("2024-03-01.csv.gz", compress(&["a", "b"], 0))
        .with_file("2024-03-02.csv.gz", corrupt);
    assert_eq!(partition_meter_ids(by_day), [vec![], vec!["a", "b"]]);
    let by_month_and_meter = create_named_fixture("03/a.csv.gz", compress(&["a"], 0))
        .with_file("03/b.csv.gz", compress(&["b"], 0))
        .with_file("04/a.csv.gz", compress(&["a"], 3))
        .with_file("04/b.csv.gz", corrupt);
    assert_eq!(partition_meter_ids(by_month_and_meter), [["a"], ["b"]]);
    // The first megabyte of this file is read before the error.
    let large = compress_gzip(format_fleet_file(&["e", "f"], 0, 60_000).as_bytes());
    let by_group = create_named_fixture("part-0.csv.gz", compress(&["a", "b"], 0))
        .with_file("part-1.csv.gz", compress(&["c", "d"], 0))
        .with_file("part-2.csv.gz", &large[..large.len() * 3 / 4]);
    assert_eq!(
        partition_meter_ids(by_group),
        [vec!["a", "b", "c", "d"], vec!["e", "f"]]
    );
}

#[test]
fn recording_drops_a_row_without_its_newline() {
    let text = format_series("mains.p", MINUTE, &[2100.0, 2200.0, 2300.0]);
    let truncated = &text[..text.len() - 3];
    let build_recording = |content: &str| {
        let mut fixture = create_named_fixture(MARKER, "{}").with_file("2024-03-01.csv", content);
        fixture.paths.remove(0);
        fixture
    };
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in [(MARKER, "{}"), ("2024-03-01.csv", truncated)] {
        archive
            .start_file(
                format!("home/{name}"),
                zip::write::SimpleFileOptions::default(),
            )
            .unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    for fixture in [
        build_recording(truncated),
        build_recording(truncated)
            .with_file("2024-03-02.csv", "time,mai")
            .with_directory_input(),
        create_named_fixture("home.zip", archive.finish().unwrap().into_inner()),
    ] {
        assert_eq!(list_names(&fixture.read_table()), ["mains.p"]);
        assert_column(&fixture.read_table(), "mains.p", &[2100.0, 2200.0]);
        fixture.assert_warning("line 4 is cut off");
    }
    assert_column(
        &build_recording(&text).read_table(),
        "mains.p",
        &[2100.0, 2200.0, 2300.0],
    );
    assert_column(
        &create_fixture(truncated).read_table(),
        "mains.p",
        &[2100.0, 2200.0, 23.0],
    );
}

#[test]
fn other_file_drops_its_last_row_only_if_the_number_is_shorter_than_all_before() {
    for (typical_cell, last_cell, expected_row_count) in [
        ("2300", "23", 30),
        ("2300.25", "2300.2", 30),
        ("2300", "2400", 31),
        ("2300", "0", 31),
    ] {
        let text = format_lines("time,mains.p", 31, MINUTE, |row, time| {
            format!("{time},{}", if row < 30 { typical_cell } else { last_cell })
        });
        assert_eq!(
            create_fixture(text.trim_end()).read_table().len(),
            expected_row_count,
            "{last_cell}"
        );
        assert_eq!(create_fixture(text).read_table().len(), 31);
    }
}
