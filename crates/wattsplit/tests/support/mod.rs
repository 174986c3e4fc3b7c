//! Running the binary as a user does.

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;
use wattsplit::Table;

/// A folder to run commands in.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// The line may end in `< FILE`.
    pub fn output(&self, line: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wattsplit"));
        let (line, input) = line
            .split_once(" < ")
            .map_or((line, None), |(line, name)| (line, Some(name)));
        if let Some(name) = input {
            command.stdin(fs::File::open(self.0.path().join(name)).unwrap());
        }
        command
            .current_dir(self.0.path())
            .args(line.split(' '))
            .output()
            .unwrap()
    }

    /// Runs a command that must succeed, and returns its notes.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let Output { status, stderr, .. } = self.output(line);
        let notes = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{line}: {notes}");
        notes
    }

    /// The command, whose last word is its output, must name `cause` and leave that file as it was.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let out = line.rsplit(' ').next().unwrap();
        self.write(out, "precious");
        let Output { status, stderr, .. } = self.output(line);
        let message = String::from_utf8(stderr).unwrap();
        assert!(
            status.code() == Some(2) && message.contains(cause),
            "{line}: {status}: {message}"
        );
        assert_eq!(self.read(out), b"precious");
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn table(&self, name: &str) -> Table {
        wattsplit::formats::read(&[self.0.path().join(name)], &Default::default())
            .unwrap()
            .table
    }
}

pub fn column<'a>(table: &'a Table, name: &str) -> &'a [f32] {
    table.column(&name.into()).unwrap()
}
