//! An output never replaces an input, another output or a write-protected file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use wattsplit::ErrorKind;
use wattsplit::study::{Experiment, ReaderOptions, RunOptions, Study};

use crate::fixture::{Fixture, HOME, MODEL, SMALL_NETWORK};

const REPLACES_INPUT: &str = "would replace the input file";
const WRITE_PROTECTED: &str = "write-protected";

#[test]
fn no_command_replaces_a_named_input() {
    let fixture = Fixture::new();
    for name in [
        "other.csv",
        "new.checkpoint",
        "old.interrupted",
        "frames.npy",
    ] {
        fixture.copy_file("home.csv", name);
    }
    fixture.copy_file("model", "model.png");
    fixture.write_file("mapping.toml", "timezone = 'UTC'\n");
    for arguments in [
        "convert home.csv --period 1h -o home.csv",
        "convert home.csv --mapping mapping.toml -o mapping.toml",
        "report home.csv -o home.csv",
        "report other.csv home.csv -o home.csv",
        "report home.csv --mapping mapping.toml -o mapping.toml",
        "split model home.csv -o home.csv",
        "split model home.csv -o model",
        "split model home.csv --failures home.csv -o estimate.csv",
        "split model home.csv --mapping mapping.toml -o mapping.toml",
        "train home.csv --steps 1 -o home.csv",
        "train home.csv --steps 1 --labels other.csv -o other.csv",
        "train home.csv --steps 1 --mapping mapping.toml -o mapping.toml",
        "train new.checkpoint --steps 1 -o new",
        "train old.interrupted --steps 1 -o old",
        "export model -o model",
        "image frames.npy -o frames.npy",
        "image home.csv --model model.png -o model.png",
    ] {
        fixture.assert_rejected(arguments, REPLACES_INPUT);
    }
}

#[test]
fn links_and_redirections_do_not_hide_an_input() {
    let fixture = Fixture::new();
    symlink("home.csv", fixture.get_path("symbolic.csv")).unwrap();
    fs::hard_link(fixture.get_path("home.csv"), fixture.get_path("hard.csv")).unwrap();
    for arguments in [
        "convert home.csv -o tmp/../home.csv",
        "convert home.csv -o symbolic.csv",
        "convert symbolic.csv -o home.csv",
        "convert home.csv -o hard.csv",
        "convert - -o home.csv < home.csv",
        "convert home.csv -o - >> home.csv",
    ] {
        fixture.assert_rejected(arguments, REPLACES_INPUT);
    }
}

#[test]
fn files_in_input_directories_are_protected() {
    let fixture = Fixture::new();
    fixture.copy_file("home.csv", "data/2024/a.csv");
    fixture.copy_file("model", "models/a.safetensors");
    for arguments in [
        "convert data -o data/2024/a.csv",
        "report data -o data/2024/a.csv",
        "split model data -o data/2024/a.csv",
        "train data --steps 1 -o data/2024/a.csv",
        "split models data --failures models/a.safetensors",
    ] {
        fixture.assert_rejected(arguments, REPLACES_INPUT);
    }
}

#[test]
fn recordings_and_their_calibration_are_protected() {
    let fixture = Fixture::new();
    fixture.write_file("audio/a.wav", "RIFF");
    fixture.write_file("audio/calibration.cfg", "[Calibration]");
    fixture.write_file("probe.cfg", "[Calibration]");
    fixture.write_file("redd/voltage.dat", "1 1 0");
    fixture.write_file("redd/current_1.dat", "1 1 0");
    for arguments in [
        "convert audio -o audio/a.wav",
        "convert audio/a.wav -o audio/calibration.cfg",
        "convert audio --calibration probe.cfg -o probe.cfg",
        "convert redd -o redd/current_1.dat",
        "train audio --labels home.csv -o home.csv",
    ] {
        fixture.assert_rejected(arguments, REPLACES_INPUT);
    }
}

#[test]
fn an_experiment_does_not_replace_its_inputs() {
    let fixture = Fixture::new();
    fixture.copy_file("home.csv", "results/runs.csv");
    fixture.write_file(
        "one.toml",
        "data = 'results/runs.csv'\ntrain.model = 'sshmm'",
    );
    fixture.write_file(
        "two.toml",
        "train.model = 'sshmm'\n[[home]]\ndata = 'results'",
    );
    fixture.write_file(
        "results/results.md",
        "data = '../home.csv'\ntrain.model = 'sshmm'",
    );
    for experiment in [
        "one.toml",
        "two.toml",
        "results/results.md",
        "compare --data results",
    ] {
        fixture.assert_rejected(
            &format!("experiment {experiment} -o results"),
            REPLACES_INPUT,
        );
    }
    let experiment = Experiment::load(&fixture.get_path("one.toml")).unwrap();
    let study = Study::read(experiment, ReaderOptions::default(), &mut drop).unwrap();
    let error = study
        .run(
            &fixture.get_path("results"),
            RunOptions::default(),
            &mut drop,
        )
        .err()
        .unwrap();
    assert!(error.to_string().contains(REPLACES_INPUT), "{error}");
}

#[test]
fn two_outputs_cannot_be_one_file() {
    let fixture = Fixture::new();
    symlink("new.csv", fixture.get_path("dangling.csv")).unwrap();
    fixture.write_file("log.csv", "earlier");
    for outputs in [
        "-o new.csv --failures tmp/../new.csv",
        "-o new.csv --failures dangling.csv",
        "--failures -",
        "--failures log.csv >> log.csv",
    ] {
        fixture.assert_rejected(
            &format!("split model home.csv {outputs}"),
            "same file as the output",
        );
    }
    fixture.run_command("split model home.csv -o /dev/null --failures /dev/null", 0);
}

#[test]
fn an_output_that_is_not_read_is_replaced() {
    let fixture = Fixture::new();
    fixture.copy_file("home.csv", "data/home.csv");
    fixture.copy_file("model", "models/home.safetensors");
    let train = format!("train data {SMALL_NETWORK} --steps 1");
    for (command, output) in [
        ("report data", "data/report.html"),
        (&train, "data/model"),
        ("split models data", "models/estimate.csv"),
    ] {
        fixture.write_file(output, "earlier");
        fixture.run_command(&format!("{command} -o {output}"), 0);
        assert_ne!(fixture.read_file(output), b"earlier");
    }
    fixture.run_command("train home.csv --continue-from model --steps 1 -o model", 0);
    assert_ne!(fixture.read_file("model"), MODEL.to_bytes());
    fixture.run_command("split model data > data/estimate.csv", 0);
    assert!(
        fixture
            .read_file("data/estimate.csv")
            .starts_with(b"time,fridge,")
    );
}

#[test]
fn split_replaces_its_earlier_estimate_in_an_input_directory() {
    let fixture = Fixture::new();
    fixture.copy_file("home.csv", "data/home.csv");
    fixture.run_command("split model data -o data/estimate.csv", 0);
    let expected = fixture.read_file("data/estimate.csv");
    fixture.write_file(
        "data/estimate.csv",
        "time,fridge,other\n2024-03-04T00:00:00Z,1,2\n",
    );
    fixture.run_command("split model data -o data/estimate.csv", 0);
    assert!(fixture.read_file("data/estimate.csv") == expected);
    // With this mapping, the same file is a measurement.
    fixture.assert_rejected(
        "split model data --mains fridge+other -o data/estimate.csv",
        REPLACES_INPUT,
    );
}

#[test]
fn a_write_protected_output_is_rejected_before_any_data_is_read() {
    let fixture = Fixture::new();
    for name in [
        "kept.csv",
        "kept.npy",
        "kept.labels.csv",
        "results/report.html",
    ] {
        fixture.write_file(name, "earlier");
        fs::set_permissions(fixture.get_path(name), Permissions::from_mode(0o444)).unwrap();
    }
    for arguments in [
        "convert absent.csv -o kept.csv",
        "split model absent.csv -o kept.csv",
        "split model absent.csv --failures kept.csv",
        "train absent.csv -o kept.csv",
        "report absent.csv -o kept.csv",
        "export absent -o kept.csv",
        "image absent.csv -o kept.npy",
        "simulate -o kept.csv",
        "simulate -o kept.wav",
        "demo -o results",
        "experiment compare --data absent.csv -o results",
    ] {
        fixture.assert_rejected(arguments, WRITE_PROTECTED);
    }
    let path = fixture.get_path("kept.csv");
    for error in [
        wattsplit::write(&path, &HOME).unwrap_err(),
        MODEL.save(&path).unwrap_err(),
    ] {
        assert!(
            error.kind() == ErrorKind::Input && error.to_string().contains(WRITE_PROTECTED),
            "{error}"
        );
    }
    assert_eq!(fixture.read_file("kept.csv"), b"earlier");
}
