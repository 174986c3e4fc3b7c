//! A temporary directory with data and a model, in which commands run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;
use wattsplit::simulator::{Household, simulate};
use wattsplit::{Model, Table, TrainOptions};

/// The flags of a network that takes a step in milliseconds.
pub const SMALL_NETWORK: &str =
    "--inputs p --appliances fridge --batch 1 --members 1 --widths 16 --depth 2";

pub static HOME: LazyLock<Table> = LazyLock::new(|| {
    simulate(&Household {
        days: 1.0,
        ..Household::default()
    })
    .unwrap()
});

pub static MODEL: LazyLock<Model> = LazyLock::new(|| {
    let options = TrainOptions {
        inputs: vec!["p".into()],
        appliances: vec!["fridge".into()],
        steps: Some(1),
        ..TrainOptions::default()
    };
    wattsplit::train(std::slice::from_ref(&HOME), &options)
        .unwrap()
        .model
});

pub struct Fixture(TempDir);

impl Fixture {
    /// Creates `home.csv`, `model`, and the empty directory `tmp` that commands get as `TMPDIR`.
    pub fn new() -> Self {
        let fixture = Self(TempDir::new().unwrap());
        wattsplit::write(fixture.get_path("home.csv"), &HOME).unwrap();
        MODEL.save(fixture.get_path("model")).unwrap();
        fs::create_dir(fixture.get_path("tmp")).unwrap();
        fixture
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read_file(&self, name: &str) -> Vec<u8> {
        fs::read(self.get_path(name)).unwrap()
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.get_path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn copy_file(&self, source: &str, destination: &str) {
        self.write_file(destination, self.read_file(source));
    }

    /// Returns the content of every file, and `None` for every directory, by path.
    pub fn take_snapshot(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        list_entries(self.0.path())
            .into_iter()
            .map(|path| (path.clone(), fs::read(path).ok()))
            .collect()
    }

    /// `arguments` is shell syntax, so it may have redirections. The command replaces the shell's process.
    pub fn create_command(&self, arguments: &str) -> Command {
        let mut command = Command::new("sh");
        let script = format!("exec \"$0\" --threads 1 {arguments}");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_wattsplit")]);
        command
            .current_dir(self.0.path())
            .env("TMPDIR", self.get_path("tmp"));
        command
    }

    /// Runs a command, asserts its exit code and returns its standard error.
    #[track_caller]
    pub fn run_command(&self, arguments: &str, expected_code: i32) -> String {
        let Output { status, stderr, .. } = self.create_command(arguments).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!(status.code(), Some(expected_code), "{arguments}: {stderr}");
        stderr
    }

    /// Asserts that a command exits with 2, reports `expected_message` and changes no file.
    #[track_caller]
    pub fn assert_rejected(&self, arguments: &str, expected_message: &str) {
        let snapshot = self.take_snapshot();
        let stderr = self.run_command(arguments, 2);
        assert!(stderr.contains(expected_message), "{arguments}: {stderr}");
        assert!(
            self.take_snapshot() == snapshot,
            "{arguments} changed a file"
        );
    }
}

/// Lists the files and directories under `directory`, recursively.
pub fn list_entries(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths
        .flat_map(|path| list_entries(&path).into_iter().chain([path]))
        .collect()
}
