//! Simulated homes, and a temporary directory to run experiments in.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use wattsplit_signal::{Column, Period, Result, Table};
use wattsplit_study::{Experiment, ReaderOptions, RunOptions, Study};

/// Simulates a load that toggles at random between 0 and `watts`.
pub fn simulate_load(row_count: usize, watts: f32, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut is_on = false;
    (0..row_count)
        .map(|_| {
            is_on ^= rng.f32() < 0.04;
            if is_on { watts } else { 0.0 }
        })
        .collect()
}

/// Simulates a fridge, an oven and a 50 W base load, at one row per minute from the Unix epoch.
pub fn simulate_home(row_count: usize, seed: u64) -> Table {
    let fridge = simulate_load(row_count, 120.0, 2 * seed);
    let oven = simulate_load(row_count, 2_000.0, 2 * seed + 1);
    let mains = fridge
        .iter()
        .zip(&oven)
        .map(|(fridge, oven)| 50.0 + fridge + oven)
        .collect();
    let times = (0..row_count as i64)
        .map(|row| row * Period::MINUTE.micros())
        .collect();
    let columns = vec![
        Column::new("mains.p", mains),
        Column::new("fridge", fridge),
        Column::new("oven", oven),
    ];
    Table::new(Period::MINUTE, times, columns).unwrap()
}

/// A temporary directory with `home.csv`. Results are written to the subdirectory `out`.
pub struct Fixture {
    directory: TempDir,
}

impl Fixture {
    pub fn new(home: &Table) -> Self {
        let fixture = Self {
            directory: TempDir::new().unwrap(),
        };
        fixture.write_table("home.csv", home);
        fixture
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_table(&self, name: &str, table: &Table) {
        wattsplit_formats::write(self.get_path(name), table).unwrap();
    }

    /// Reads `toml` as an experiment file. The data is `home.csv` unless `toml` defines homes.
    pub fn read_study(&self, toml: &str) -> Result<Study> {
        let data = if toml.contains("[[home]]") {
            ""
        } else {
            "data = 'home.csv'\n"
        };
        let path = self.get_path("study.toml");
        fs::write(&path, format!("{data}{toml}")).unwrap();
        Study::read(
            Experiment::load(&path)?,
            ReaderOptions::default(),
            &mut drop,
        )
    }

    pub fn run_and_get_log(&self, toml: &str, options: RunOptions) -> Result<Vec<String>> {
        let mut log = Vec::new();
        self.read_study(toml)?
            .run(&self.get_path("out"), options, &mut |message| {
                log.push(message)
            })?;
        Ok(log)
    }

    pub fn run_and_get_results(&self, toml: &str) -> Value {
        self.run_and_get_log(toml, RunOptions::default()).unwrap();
        read_results(&self.get_path("out"))
    }
}

pub fn read_results(output_directory: &Path) -> Value {
    serde_json::from_slice(&fs::read(output_directory.join("results.json")).unwrap()).unwrap()
}

/// Returns the value at the JSON `pointer` in each element of `array`.
pub fn select_values(array: &Value, pointer: &str) -> Vec<Value> {
    array
        .as_array()
        .unwrap()
        .iter()
        .map(|element| element.pointer(pointer).unwrap().clone())
        .collect()
}
