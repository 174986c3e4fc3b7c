//! Different dialects and encodings of a table give the same result.

use jiff::Timestamp;

use super::*;

const CLEAN: &str = "time,mains.p,kühl_schrank\n2024-03-01T00:00:00Z,1434.5,0\n2024-03-01T00:01:00Z,438,\n2024-03-01T00:02:00Z,-12.25,90\n";

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(to_bytes)
        .collect()
}

#[test]
fn dialects_and_encodings() {
    let clean = create_fixture(CLEAN).read_table();
    assert_column(&clean, "mains.p", &[1434.5, 438.0, -12.25]);
    assert_column(&clean, "kühl_schrank", &[0.0, NAN, 90.0]);
    let quoted = CLEAN
        .lines()
        .map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")))
        .collect::<String>();
    let texts = [
        CLEAN
            .replace(',', ";")
            .replace(".5", ",5")
            .replace(".25", ",25"),
        CLEAN
            .replace(',', ";")
            .replace("1434.5", "1.434,5")
            .replace(".25", ",25"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("438,", "438,N/A"),
        CLEAN.replace("time,mains.p,kühl_schrank", " TIME, Mains.P ,KÜHL Schrank"),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        format!(
            "sep=,\nMeter export, March\nCreated,2024-04-01 10:00\n\n{CLEAN}Total,1860.25,90\n"
        ),
        format!("{CLEAN}{CLEAN}"),
        quoted.replace("1434.5", "1,434.5"),
        quoted,
    ];
    for text in &texts {
        assert_eq!(create_fixture(text).read_table(), clean, "{text}");
    }
    for bytes in [
        encode_utf16(CLEAN, u16::to_le_bytes),
        encode_utf16(&texts[2], u16::to_be_bytes),
    ] {
        assert_eq!(create_fixture(bytes).read_table(), clean);
    }
}

#[test]
fn times() {
    let format_table = |header: &str, pattern: &str, with_timezone: &str| {
        format_lines(header, 3, MINUTE, |row, _| {
            let time = Timestamp::from_microsecond(START + 19 * 24 * HOUR + row * MINUTE)
                .unwrap()
                .in_tz(with_timezone)
                .unwrap();
            format!("{},{}", time.strftime(pattern), 100 + row)
        })
    };
    let clean = create_fixture(format_table("time,mains", "%FT%TZ", "UTC")).read_table();
    for pattern in [
        "%s",
        "%s000",
        "%s.0",
        "+%s",
        "%F %T%:z",
        "%FT%T.000%z",
        "%Y%m%dT%H%M%S%z",
    ] {
        assert_eq!(
            create_fixture(format_table("timestamp,mains", pattern, "Asia/Kolkata")).read_table(),
            clean,
            "{pattern}"
        );
    }
    for pattern in [
        "%F %T",
        "%Y/%m/%d %R",
        "%d/%m/%Y %R",
        "%-m/%-d/%y %-I:%M %p",
        "%d.%m.%Y %T",
        "%d %b %Y %R",
    ] {
        assert_eq!(
            create_fixture(format_table("Date Time,mains", pattern, "Asia/Kolkata"))
                .with_timezone("Asia/Kolkata")
                .read_table(),
            clean,
            "{pattern}"
        );
    }
    assert_eq!(
        create_fixture(format_table("Date,Time,mains", "%d/%m/%Y,%T", "UTC"))
            .with_timezone("UTC")
            .read_table(),
        clean
    );
    assert_eq!(
        create_fixture(format_table(
            "Time (Europe/Paris),mains",
            "%F %T",
            "Europe/Paris"
        ))
        .read_table(),
        clean
    );
}

#[test]
fn date_order_is_inferred_or_required() {
    let ambiguous = "time,mains\n01/03/2024 00:00,100\n01/03/2024 00:01,200\n";
    create_fixture(ambiguous)
        .with_timezone("UTC")
        .assert_rejected(&["01/03/2024", "--day-first"]);
    assert_eq!(
        create_fixture(ambiguous)
            .with_timezone("UTC")
            .with_mapping("dates = 'day-first'")
            .read_table()
            .times()[0],
        START
    );
    assert!(
        create_fixture(ambiguous)
            .with_timezone("UTC")
            .with_mapping("dates = 'month-first'")
            .read_table()
            .times()[0]
            < START
    );
    let over_midnight = "time,mains\n03/01/2024 23:59,100\n03/02/2024 00:00,200\n";
    assert_eq!(
        list_minutes(
            &create_fixture(over_midnight)
                .with_timezone("UTC")
                .read_table()
        ),
        [1_439, 1_440]
    );
    let with_later_file = create_fixture(ambiguous)
        .with_file("later.csv", ambiguous.replace("01/03", "13/03"))
        .with_timezone("UTC");
    assert_eq!(with_later_file.read_table().times()[0], START);
}

#[test]
fn local_times_cross_both_daylight_saving_changes() {
    for (first, step) in [
        ("2024-03-30T22:00:00Z", 10),
        ("2024-10-26T22:00:00Z", 10),
        ("2024-10-26T22:00:00Z", 60),
    ] {
        let first = first.parse::<Timestamp>().unwrap().as_microsecond();
        let times: Vec<Time> = (0..36).map(|row| first + row * step * MINUTE).collect();
        let local = |time: &Time| {
            Timestamp::from_microsecond(*time)
                .unwrap()
                .in_tz("Europe/Berlin")
                .unwrap()
                .strftime("%F %R")
                .to_string()
        };
        let rows: Vec<String> = times
            .iter()
            .zip(100..)
            .map(|(time, watts)| format!("{},{watts}\n", local(time)))
            .collect();
        let mut reversed = rows.clone();
        let mut sorted = rows.clone();
        reversed.reverse();
        sorted.sort();
        for rows in [rows, reversed, sorted] {
            let fixture = create_fixture(format!("time,mains\n{}", rows.concat()));
            fixture.assert_rejected(&["line 2", "--timezone"]);
            let table = fixture.with_timezone("Europe/Berlin").read_table();
            assert_eq!(table.times(), times);
            assert_column(
                &table,
                "mains.p",
                &Vec::from_iter((100..136).map(|watts| watts as f32)),
            );
        }
    }
    create_fixture("time,mains\n2024-03-31 02:30,100\n")
        .with_timezone("Europe/Berlin")
        .assert_rejected(&["does not exist", "Etc/GMT-1"]);
}

#[test]
fn ambiguous_decimal_mark_is_rejected() {
    let text = "time;mains\n2024-03-01T00:00:00Z;1.234\n2024-03-01T00:01:00Z;980\n";
    create_fixture(text).assert_rejected(&["1.234", "--decimal"]);
    assert_column(
        &create_fixture(text)
            .with_mapping("decimal = 'comma'")
            .read_table(),
        "mains.p",
        &[1234.0, 980.0],
    );
}

#[test]
fn names_and_units_that_are_plain() {
    for (label, value) in [
        ("aggregate", 1500.0),
        ("Power (kW)", 1.5),
        ("power_w", 1500.0),
        ("Mains [W]", 1500.0),
        ("Total k W", 1.5),
    ] {
        assert_column(
            &create_fixture(format_series(label, MINUTE, &[value; 2])).read_table(),
            "mains.p",
            &[1500.0; 2],
        );
    }
    create_fixture(format_series("aggregate", MINUTE, &[1500.0; 2]))
        .assert_warning("no unit is named, so read in W");
    create_fixture(format_series("aggregate", MINUTE, &[1.5, 2.5]))
        .assert_rejected(&["W or in kW", "--unit"]);
    create_fixture(format_series("energy", MINUTE, &[100.0, 200.0]))
        .assert_rejected(&["no unit", "--unit"]);
}

#[test]
fn json_lines_among_comments_or_in_a_fence() {
    let lines = "{\"time\":1709251200,\"mains\":500}\n{\"time\":1709251260,\"mains\":600}\n";
    for text in [
        format!("# My meter\n\n{lines}// end\n"),
        format!("```jsonl\n{lines}```\n"),
    ] {
        assert_column(
            &create_fixture(text).read_table(),
            "mains.p",
            &[500.0, 600.0],
        );
    }
}

#[test]
fn json_lines_whose_keys_appear_megabytes_in() {
    let line = |row: i64| {
        let late = if row < 150_000 {
            String::new()
        } else {
            format!("\"plug_{}\":{row},", row / 25_000)
        };
        format!(
            "{{{late}\"time\":{},\"mains\":{}}}\n",
            START / SECOND + 60 * row,
            300_000 + row
        )
    };
    let text: String = (0..200_000).map(line).collect();
    let table = create_fixture(&text).read_table();
    assert_eq!(list_names(&table), ["mains.p", "plug_6", "plug_7"]);
    let expected = |rows: std::ops::Range<i32>, base: i32| -> Vec<f32> {
        (0..200_000)
            .map(|row| {
                if rows.contains(&row) {
                    (base + row) as f32
                } else {
                    NAN
                }
            })
            .collect()
    };
    assert_column(&table, "mains.p", &expected(0..200_000, 300_000));
    assert_column(&table, "plug_7", &expected(175_000..200_000, 0));
    create_fixture(text + "{oops}\n").assert_warning("1 malformed row, the first at line 200001");
}

#[test]
fn extremely_sparse_json_lines_are_rejected() {
    let keys: String = (0..4_000).map(|key| format!(",\"k{key}\":1")).collect();
    let text = format!("{{\"time\":1709251200{keys}}}\n") + &"{\"k3999\":1}\n".repeat(40_000);
    create_fixture(text).assert_rejected(&["very many keys"]);
}

#[test]
fn json_lines_may_have_varying_keys() {
    let text = "{\"time\":\"2024-03-01T00:00:00Z\",\"mains.p\":1434.5}\n\n{\"fridge\":90,\"time\":1709251260,\"mains.p\": NaN}\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let table = create_fixture(text.replace('\n', line_end)).read_table();
        assert_column(&table, "mains.p", &[1434.5, NAN]);
        assert_column(&table, "fridge", &[NAN, 90.0]);
    }
}

#[test]
fn a_table_without_a_header_between_titles_and_spare_separators() {
    let rows = "1709251200,500\n1709251260,600\n";
    for text in [
        format!("My feed,\n,\n{rows}"),
        format!("sep=,\n{rows}"),
        rows.replace('\n', ",\n"),
    ] {
        assert_column(
            &create_fixture(text).read_table(),
            "mains.p",
            &[500.0, 600.0],
        );
    }
    assert_column(
        &create_fixture(format!("1709251140,#DIV/0!\n{rows}")).read_table(),
        "mains.p",
        &[NAN, 500.0, 600.0],
    );
}

#[test]
fn units_in_wide_brackets_or_given_twice() {
    for header in [
        "time,Power\u{ff08}kW\u{ff09},Fridge (W)",
        "time,Power (kW),Fridge (W)\n,kW,W",
    ] {
        let table = create_fixture(format_lines(header, 2, MINUTE, |_, time| {
            format!("{time},0.5,90")
        }))
        .read_table();
        assert_column(&table, "mains.p", &[500.0; 2]);
        assert_column(&table, "fridge", &[90.0; 2]);
    }
}

#[test]
fn total_row_below_unix_timestamps_is_skipped() {
    let header = "Time,Unix,Aggregate\n";
    let rows =
        "2024-03-01 00:00,1709251200,500\n2024-03-01 00:01,1709251260,600\nTotal,3418502460,1100\n";
    assert_column(
        &create_fixture([header, rows].concat()).read_table(),
        "mains.p",
        &[500.0, 600.0],
    );
    create_fixture(header).assert_rejected(&["no readings"]);
}
