//! The exit code and the files when a standard stream or a meter fails.

use wattsplit::Model;

use crate::fixture::{Fixture, SMALL_NETWORK};

/// Returns the write end of a pipe without a reader.
fn create_broken_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

fn create_fleet_with_a_missing_model() -> Fixture {
    let fixture = Fixture::new();
    fixture.copy_file("home.csv", "meters/a.csv");
    fixture.copy_file("home.csv", "meters/b.csv");
    fixture.copy_file("model", "models/b.safetensors");
    fixture
}

#[test]
fn an_unwritable_standard_error_changes_no_result() {
    let fixture = create_fleet_with_a_missing_model();
    let train = format!("train home.csv {SMALL_NETWORK} --steps 1 -o trained");
    for (arguments, expected_code) in [
        (&*train, 0),
        ("split models meters -o fleet.csv", 3),
        ("inspect absent.csv", 2),
        ("--no-such-flag", 2),
    ] {
        let output = fixture
            .create_command(arguments)
            .stderr(create_broken_pipe())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(expected_code), "{arguments}");
    }
    Model::load(fixture.get_path("trained")).unwrap();
    assert!(
        fixture
            .read_file("fleet.csv")
            .starts_with(b"meter_id,time,fridge,")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_output_is_an_error_and_the_model_is_written() {
    let fixture = Fixture::new();
    let train = format!("train home.csv {SMALL_NETWORK} --steps 1 -o trained");
    for arguments in [&train, "inspect home.csv", "split model home.csv"] {
        assert!(
            fixture
                .run_command(&format!("{arguments} > /dev/full"), 1)
                .contains("cannot write")
        );
    }
    Model::load(fixture.get_path("trained")).unwrap();
}

#[test]
fn a_fleet_with_an_omitted_meter_writes_the_others_and_exits_with_3() {
    let fixture = create_fleet_with_a_missing_model();
    let stderr = fixture.run_command("split models meters --quiet -o partial.csv", 3);
    assert!(stderr.contains("left out 1 of 2 meters"), "{stderr}");
    fixture.run_command("split models meters/b.csv -o complete.csv", 0);
    assert!(fixture.read_file("partial.csv") == fixture.read_file("complete.csv"));
    fixture.assert_rejected(
        "split models meters/a.csv -o partial.csv",
        "no meter could be split",
    );
}
