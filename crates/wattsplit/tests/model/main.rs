//! `demo`, `train`, `split`, `stream` and `score`, run as a user runs them.

mod commands;
mod experiment;
#[cfg(feature = "gpu")]
mod gpu;
mod readings;
mod refusals;
mod released;
mod stream;
#[path = "../support/mod.rs"]
mod support;

use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use support::{Folder, column};

/// The flags of a model that trains in a blink.
const TINY: &str = "--steps 5 --batch 2 --widths 16 --depth 3";
const FILES: [&str; 3] = ["home.csv", "now.safetensors", "ahead.safetensors"];

static CONTENTS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let folder = Folder::new();
    folder.run("simulate --days 1 -o home.csv");
    folder.run(&format!(
        "train home.csv {TINY} --inputs p,q -o now.safetensors"
    ));
    folder.run(&format!(
        "train home.csv {TINY} --inputs p,q --lookahead 3m -o ahead.safetensors"
    ));
    FILES.map(|name| folder.read(name))
});

impl Folder {
    /// With a simulated day and two models of its P and Q, one of which looks three minutes ahead.
    fn stocked() -> Self {
        let folder = Self::new();
        FILES
            .iter()
            .zip(&*CONTENTS)
            .for_each(|(name, content)| folder.write(name, content));
        folder
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn start(&self, line: &str, input: impl Into<Stdio>) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wattsplit"));
        command.current_dir(self.0.path()).args(line.split(' '));
        command
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// The exit code, results and notes of a command that is given `input`.
    fn piped(&self, line: &str, input: &str) -> (i32, String, String) {
        self.write("input", input);
        let input = std::fs::File::open(self.0.path().join("input")).unwrap();
        let done = self.start(line, input).wait_with_output().unwrap();
        let [results, notes] =
            [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (done.status.code().unwrap(), results, notes)
    }

    #[track_caller]
    fn results(&self, line: &str) -> String {
        let (code, results, notes) = self.piped(line, "");
        assert_eq!(code, 0, "{line}: {notes}");
        results
    }
}

/// A mains row at each of these seconds after 2024-03-01T00:00:00Z.
fn readings(seconds: impl IntoIterator<Item = i64>) -> String {
    let row = |second: i64| {
        let time =
            wattsplit::signal::format_time((1_709_251_200 + second) * wattsplit::signal::SECOND);
        format!(
            "{time},{},{}\n",
            100 + (second * second) % 2_311,
            second % 301
        )
    };
    std::iter::once("time,mains.p,mains.q\n".to_owned())
        .chain(seconds.into_iter().map(row))
        .collect()
}

fn minutes(count: i64) -> impl Iterator<Item = i64> {
    (0..count).map(|minute| 60 * minute)
}
