//! SIGINT and SIGTERM leave no temporary file and replace no earlier output.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use wattsplit::Model;
use wattsplit::fleet::Models;

use crate::fixture::{Fixture, SMALL_NETWORK, list_entries};

const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;
const TIMEOUT: Duration = Duration::from_secs(60);

fn send_signal(child: &Child, signal: i32) {
    let status = Command::new("sh")
        .args(["-c", &format!("kill -{signal} {}", child.id())])
        .status();
    assert!(status.unwrap().success());
}

/// Starts a command on an open pipe, and waits until it has copied the pipe's rows into `TMPDIR`.
fn start_reading_pipe(fixture: &Fixture, arguments: &str) -> Child {
    let mut child = fixture
        .create_command(arguments)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&fixture.read_file("home.csv"))
        .unwrap();
    let deadline = Instant::now() + TIMEOUT;
    while !list_entries(&fixture.get_path("tmp"))
        .iter()
        .any(|path| path.is_file())
    {
        assert!(
            Instant::now() < deadline,
            "{arguments} created no temporary file within {TIMEOUT:?}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

/// Sends `signal` to a run as soon as it trains, and returns its standard error.
fn interrupt_training(fixture: &Fixture, arguments: &str, signal: i32) -> String {
    let mut command = fixture.create_command(arguments);
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut reader = BufReader::new(child.stderr.take().unwrap());
    let mut stderr = String::new();
    while !stderr.contains("Ctrl-C") {
        assert!(reader.read_line(&mut stderr).unwrap() > 0, "{stderr}");
    }
    send_signal(&child, signal);
    reader.read_to_string(&mut stderr).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130), "{stderr}");
    stderr
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    let fixture = Fixture::new();
    fixture.write_file("out.csv", "earlier");
    let snapshot = fixture.take_snapshot();
    for arguments in [
        "convert - -o out.csv",
        "split model - -o new.parquet",
        "train - -o model",
        "inspect -",
    ] {
        for signal in [SIGINT, SIGTERM] {
            let mut child = start_reading_pipe(&fixture, arguments);
            let _open_pipe = child.stdin.take();
            send_signal(&child, signal);
            assert_eq!(child.wait().unwrap().signal(), Some(signal), "{arguments}");
            assert!(
                fixture.take_snapshot() == snapshot,
                "{arguments} left a file after signal {signal}"
            );
        }
    }
}

#[test]
fn an_input_pipe_that_ends_with_the_signal_replaces_no_output() {
    let fixture = Fixture::new();
    fixture.write_file("out.csv", "earlier");
    let snapshot = fixture.take_snapshot();
    let mut child = start_reading_pipe(&fixture, "convert - -o out.csv");
    send_signal(&child, SIGINT);
    drop(child.stdin.take());
    assert_eq!(child.wait().unwrap().signal(), Some(SIGINT));
    assert!(fixture.take_snapshot() == snapshot);
}

#[test]
fn interrupted_retraining_keeps_the_earlier_model_and_resumes() {
    let fixture = Fixture::new();
    fixture.copy_file("model", "models/a.safetensors");
    let train = format!("train home.csv {SMALL_NETWORK} --steps 1500 -o models/a.safetensors");
    for (flags, signal) in [("", SIGINT), ("--resume", SIGTERM)] {
        let stderr = interrupt_training(&fixture, &format!("{train} {flags}"), signal);
        assert!(
            stderr.contains("so far is in models/a.safetensors.interrupted"),
            "{stderr}"
        );
        assert!(fixture.read_file("models/a.safetensors") == fixture.read_file("model"));
        Model::load(fixture.get_path("models/a.safetensors.interrupted")).unwrap();
    }
    let Ok(Models::Files(model_files)) = Models::load(fixture.get_path("models")) else {
        panic!("the model directory did not load");
    };
    assert_eq!(Vec::from_iter(model_files.keys()), ["a"]);

    fixture.run_command(&format!("{train} --resume"), 0);
    fixture.run_command(&train.replace("models/a.safetensors", "uninterrupted"), 0);
    assert!(fixture.read_file("models/a.safetensors") == fixture.read_file("uninterrupted"));
    assert_eq!(
        list_entries(&fixture.get_path("models")),
        [fixture.get_path("models/a.safetensors")]
    );
}

#[test]
fn interrupted_fine_tuning_keeps_the_base_model() {
    let fixture = Fixture::new();
    fixture.copy_file("model", "model.interrupted");
    let base_model = fixture.read_file("model");
    for name in ["model.interrupted", "model"] {
        let train =
            format!("train home.csv --continue-from {name} --batch 1 --steps 1000000000 -o model");
        interrupt_training(&fixture, &train, SIGINT);
        assert!(fixture.read_file(name) == base_model && fixture.read_file("model") == base_model);
    }
}
