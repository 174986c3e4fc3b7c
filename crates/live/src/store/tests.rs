use std::fs::{self, File};
use std::io::Write;

use jiff::tz::TimeZone;
use wattsplit_signal::{Name, Period, SECOND, Time};

use super::version::format_version_line;
use super::*;
use crate::clock::Now;
use crate::input::Reading;

#[test]
fn a_truncated_state_log_gives_the_last_complete_entry_and_stays_writable() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("ledger.jsonl");
    let content = format!("{}[\"a\",1]\n[\"a\",22]\n", format_version_line());
    for length in content.len() - 9..=content.len() {
        fs::write(&path, &content[..length]).unwrap();
        let mut state_log = StateLog::open(directory.path()).unwrap();
        assert_eq!(
            state_log.get_entry("a").unwrap(),
            Some(if length == content.len() { 22 } else { 1 })
        );
        state_log.set_entry("a", &333);
        state_log.commit().unwrap();
        drop(state_log);
        assert_eq!(
            StateLog::open(directory.path())
                .unwrap()
                .get_entry("a")
                .unwrap(),
            Some(333)
        );
    }
}

#[test]
fn compaction_bounds_the_state_log_and_keeps_every_meter() {
    let directory = tempfile::tempdir().unwrap();
    let mut state_log = StateLog::open(directory.path()).unwrap();
    state_log.set_entry("retired", &7);
    for iteration in 0..50 {
        state_log.set_entry("busy", &(iteration, "x".repeat(50_000)));
        state_log.commit().unwrap();
        state_log.compact_or_sync(true);
    }
    drop(state_log);
    assert!(
        fs::metadata(directory.path().join("ledger.jsonl"))
            .unwrap()
            .len()
            < 1_400_000
    );
    let state_log = StateLog::open(directory.path()).unwrap();
    assert_eq!(state_log.get_entry("retired").unwrap(), Some(7));
    assert_eq!(
        state_log
            .get_entry::<(u32, String)>("busy")
            .unwrap()
            .unwrap()
            .0,
        49
    );
}

#[test]
fn a_locked_newer_or_corrupt_state_log_is_rejected() {
    let directory = tempfile::tempdir().unwrap();
    let get_open_error = || StateLog::open(directory.path()).err().unwrap().to_string();
    let locking_log = StateLog::open(directory.path()).unwrap();
    assert!(get_open_error().contains("already running"));
    drop(locking_log);
    for (text, expected) in [("{\"format\":2}\n", "format 2"), ("invalid", "corrupt")] {
        fs::write(directory.path().join("ledger.jsonl"), text).unwrap();
        assert!(get_open_error().contains(expected));
    }
}

#[test]
fn history_keeps_enough_rows_and_no_more_than_twice_that() {
    let directory = tempfile::tempdir().unwrap();
    let open_history = |period| {
        History::new(
            directory.path(),
            "home",
            period,
            &["mains.p".into(), "mains.q".into()],
        )
    };
    for time in 0..100 {
        let mut history = open_history(Period::MINUTE);
        let rows = history.read_rows();
        assert!((time.min(10)..=22).contains(&(rows.len() as Time)));
        assert!(
            rows.iter()
                .rev()
                .zip((0..time).rev())
                .all(|(row, time)| row.0 == time && row.1[1].is_nan())
        );
        history.push_row(time, &[0.1, f32::NAN]);
        history.flush_rows(Some(10)).unwrap();
    }
    assert!(open_history(Period::HOUR).read_rows().is_empty());
}

#[test]
fn a_recording_has_one_file_per_day_and_gains_columns() {
    let directory = tempfile::tempdir().unwrap();
    let midnight = 1_709_251_200 * SECOND;
    let record_rows = |names: &[&str], rows: &[(Time, [f32; 2])]| {
        let columns = names.iter().map(|name| Name::from(*name)).collect();
        let mut recorder =
            Recorder::open(directory.path().to_owned(), columns, TimeZone::UTC).unwrap();
        for (second, values) in rows {
            let reading = Reading {
                time: midnight + second * SECOND,
                values: values.to_vec(),
                source_index: 0,
            };
            recorder.push_reading(reading, Now::read());
        }
        recorder.flush_rows(None).unwrap();
    };
    record_rows(
        &["mains.p", "kettle"],
        &[(-1, [1.0, f32::NAN]), (0, [2.0, 3.0])],
    );
    let second_day_path = directory.path().join("2024-03-01.csv");
    File::options()
        .append(true)
        .open(&second_day_path)
        .unwrap()
        .write_all(b"2024-03-01T00:0")
        .unwrap();
    record_rows(&["mains.p", "fridge"], &[(60, [4.0, 5.0])]);

    let first = fs::read_to_string(directory.path().join("2024-02-29.csv")).unwrap();
    assert_eq!(first, "time,mains.p\n2024-02-29T23:59:59Z,1\n");
    let second = fs::read_to_string(second_day_path).unwrap();
    assert_eq!(
        second,
        "time,mains.p,kettle,fridge\n2024-03-01T00:00:00Z,2,3,\n2024-03-01T00:01:00Z,4,,5\n"
    );
}
