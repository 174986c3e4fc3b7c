//! Rows read and written one at a time.

use wattsplit_formats::{RowFormat, RowReader, RowWriter};
use wattsplit_signal::Name;

use super::*;

fn read_mains(text: &str) -> Vec<Result<(Time, f32), String>> {
    let mut reader = RowReader::new(text.as_bytes(), &["mains.p".into()], None).unwrap();
    let mut rows = Vec::new();
    while let Some(row) = reader.next_row().unwrap() {
        let reading = row.reading.map(|(time, values)| (time, values[0]));
        rows.push(
            row.error
                .map_or_else(|| Ok(reading.unwrap()), |error| Err(error.to_string())),
        );
    }
    rows
}

#[test]
fn written_rows_round_trip() {
    let names: [Name; 2] = ["fridge".into(), "mains.p".into()];
    for format in [RowFormat::Csv, RowFormat::JsonLines] {
        let mut text = Vec::new();
        let mut writer = RowWriter::new(&mut text, format, &names);
        writer
            .write(START, &[NAN, 434.5])
            .and_then(|()| writer.flush())
            .unwrap();
        assert_eq!(
            read_mains(str::from_utf8(&text).unwrap()),
            [Ok((START, 434.5))]
        );
    }
}

#[test]
fn reader_accepts_other_dialects() {
    for text in [
        "\u{feff}Time;Mains.P\r\n\r\n2024-03-01T00:00:00Z;434,5",
        "timestamp,Power (kW)\n1709251200,0.4345\n",
        "{\"mains\": 434.5, \"time\": 1709251200}",
    ] {
        assert_eq!(read_mains(text), [Ok((START, 434.5))], "{text}");
    }
}

#[test]
fn reader_continues_after_a_malformed_line() {
    let rows = read_mains("time,mains\nnever,1\n1709251200,x\n1709251200,2\n");
    assert!(
        rows[0].as_ref().unwrap_err().starts_with("line 2")
            && rows[1].as_ref().unwrap_err().starts_with("line 3")
    );
    assert_eq!(rows[2], Ok((START, 2.0)));
    assert!(
        RowReader::new(&b"time,mains.q\n"[..], &["mains.p".into()], None)
            .is_err_and(|error| error.to_string().contains("mains.p"))
    );
}

#[test]
fn earlier_rows_decide_between_a_decimal_mark_and_a_thousands_separator() {
    for text in [
        "time;mains\n1709251200;434,5\n1709251260;1.050\n",
        "time,mains\n1709251200,434.5\n1709251260,\"1,050\"\n",
    ] {
        assert_eq!(
            read_mains(text),
            [Ok((START, 434.5)), Ok((START + MINUTE, 1_050.0))]
        );
    }
    let ambiguous = &b"time;mains\n1709251200;1,050\n"[..];
    let mut reader = RowReader::new(ambiguous, &["mains.p".into()], None).unwrap();
    assert!(
        reader
            .next_row()
            .unwrap_err()
            .to_string()
            .contains("--decimal")
    );
}
