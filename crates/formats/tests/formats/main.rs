//! Tests of the readers and writers, on small generated files.

mod bad_input;
mod defects;
mod dialects;
mod energy;
mod estimates;
mod exports;
mod fleets;
mod held;
mod mapping;
mod round_trips;
mod rows;

use std::path::PathBuf;

use tempfile::TempDir;
use wattsplit_formats::{Inspection, ReadOptions, ReadResult, inspect, read};
use wattsplit_signal::{ErrorKind, SECOND, Table, Time, format_time, parse_zone};

/// 2024-03-01T00:00:00Z.
const START: Time = 1_709_251_200 * SECOND;
const MINUTE: Time = 60 * SECOND;
const HOUR: Time = 60 * MINUTE;
const NAN: f32 = f32::NAN;

/// Files in a temporary directory, and the options for reading them.
struct Fixture {
    directory: TempDir,
    paths: Vec<PathBuf>,
    options: ReadOptions,
}

fn create_fixture(content: impl AsRef<[u8]>) -> Fixture {
    create_named_fixture("data.csv", content)
}

fn create_named_fixture(name: &str, content: impl AsRef<[u8]>) -> Fixture {
    Fixture {
        directory: TempDir::new().unwrap(),
        paths: Vec::new(),
        options: ReadOptions::default(),
    }
    .with_file(name, content)
}

impl Fixture {
    fn with_file(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        self.paths.push(path);
        self
    }

    fn with_directory_input(mut self) -> Self {
        self.paths = vec![self.directory.path().to_owned()];
        self
    }

    fn with_mapping(mut self, toml: &str) -> Self {
        self.options.mapping = toml::from_str(toml).unwrap();
        self
    }

    fn with_timezone(mut self, name: &str) -> Self {
        self.options.timezone = Some(parse_zone(name).unwrap());
        self
    }

    fn with_period(mut self, period: &str) -> Self {
        self.options.period = Some(period.parse().unwrap());
        self
    }

    #[track_caller]
    fn read_result(&self) -> ReadResult {
        read(&self.paths, &self.options).unwrap()
    }

    #[track_caller]
    fn read_table(&self) -> Table {
        self.read_result().table
    }

    #[track_caller]
    fn inspect(&self) -> Inspection {
        inspect(&self.paths, &self.options).unwrap()
    }

    #[track_caller]
    fn measure_kwh(&self, column: &str) -> f64 {
        self.inspect().columns[column].kwh.unwrap()
    }

    #[track_caller]
    fn assert_warning(&self, words: &str) {
        let warnings = self.inspect().warnings.join("\n");
        assert!(warnings.contains(words), "{warnings}");
    }

    #[track_caller]
    fn assert_rejected(&self, words: &[&str]) {
        let error = read(&self.paths, &self.options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(
            words
                .iter()
                .chain(&["help: "])
                .all(|word| error.to_string().contains(word)),
            "{error}"
        );
    }
}

/// Formats `header` and `rows` lines, `step` apart from [`START`] on.
fn format_lines(
    header: &str,
    rows: i64,
    step: Time,
    line: impl Fn(i64, String) -> String,
) -> String {
    (0..rows).fold(format!("{header}\n"), |text, row| {
        text + &line(row, format_time(START + row * step)) + "\n"
    })
}

/// Formats a table with one column of `values`, `step` apart.
fn format_series(label: &str, step: Time, values: &[f64]) -> String {
    format_lines(
        &format!("time,{label}"),
        values.len() as i64,
        step,
        |row, time| format!("{time},{}", values[row as usize]),
    )
}

fn list_names(table: &Table) -> Vec<String> {
    table.names().map(ToString::to_string).collect()
}

/// Returns the row times in minutes since [`START`].
fn list_minutes(table: &Table) -> Vec<Time> {
    table
        .times()
        .iter()
        .map(|time| (time - START) / MINUTE)
        .collect()
}

#[track_caller]
fn assert_column(table: &Table, name: &str, expected: &[f32]) {
    let actual = table
        .column(&name.into())
        .unwrap_or_else(|| panic!("no {name} in {:?}", list_names(table)));
    let is_close =
        |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs() + 1e-3 || (a.is_nan() && b.is_nan());
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_close),
        "{name}: {actual:?}"
    );
}

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!(
        (actual - expected).abs() <= 1e-5 * expected.abs(),
        "{actual} is not {expected}"
    );
}

fn compute_kwh(table: &Table, name: &str) -> f64 {
    let measured = table
        .column(&name.into())
        .unwrap()
        .iter()
        .filter(|value| !value.is_nan());
    table
        .period()
        .kwh(measured.map(|value| f64::from(*value)).sum())
}
