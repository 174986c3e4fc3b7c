//! `inspect`, `convert` and fleets, as users run them.

mod fleet;
mod readers;

use std::fs;

use assert_cmd::Command;
use tempfile::TempDir;

const HOME: &str =
    "time,mains.p,fridge,kettle\n2024-03-01T00:00:00Z,400,90,0\n2024-03-01T00:01:00Z,2600,,2000\n";

/// A folder to run commands in.
struct Desk(TempDir);

impl Desk {
    fn with(name: &str, text: &str) -> Self {
        let desk = Self(TempDir::new().unwrap());
        fs::write(desk.0.path().join(name), text).unwrap();
        desk
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wattsplit"));
        command.current_dir(self.0.path()).args(line.split(' '));
        command
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        String::from_utf8(
            self.command(line)
                .assert()
                .success()
                .get_output()
                .stdout
                .clone(),
        )
        .unwrap()
    }

    #[track_caller]
    fn refusal(&self, line: &str) -> String {
        String::from_utf8(
            self.command(line)
                .assert()
                .code(2)
                .get_output()
                .stderr
                .clone(),
        )
        .unwrap()
    }
}

#[test]
fn inspect_prints_json_and_text() {
    let desk = Desk::with("home.csv", HOME);
    let found: serde_json::Value =
        serde_json::from_str(&desk.output("inspect home.csv --json")).unwrap();
    assert_eq!(
        (&found["rows"], &found["period_seconds"]),
        (&2.into(), &60.into())
    );
    assert_eq!(
        (&found["start"], &found["end"]),
        (
            &"2024-03-01T00:00:00Z".into(),
            &"2024-03-01T00:01:00Z".into()
        )
    );
    assert!((found["columns"]["mains.p"]["kwh"].as_f64().unwrap() - 0.05).abs() < 1e-9);
    assert_eq!(found["columns"]["fridge"]["missing"], 1);
    assert!(
        desk.output("inspect home.csv")
            .contains("Enough to train on: no")
    );
}

#[test]
fn convert_goes_through_every_format_and_a_pipe() {
    let desk = Desk::with("home.csv", HOME);
    desk.output("convert home.csv -o a.parquet");
    desk.output("convert a.parquet -o b.jsonl.gz");
    assert_eq!(desk.output("convert b.jsonl.gz -o -"), HOME);
    desk.command("convert - -o -")
        .write_stdin(HOME)
        .assert()
        .stdout(HOME);
}

#[test]
fn convert_picks_and_adds_up_appliances() {
    let desk = Desk::with("home.csv", HOME);
    let expected =
        "time,mains.p,kettle\n2024-03-01T00:00:00Z,0,0\n2024-03-01T00:01:00Z,2000,2000\n";
    assert_eq!(
        desk.output("convert home.csv --denoised --appliances Kettle -o -"),
        expected
    );
    assert!(
        desk.refusal("convert home.csv --appliances oven -o -")
            .contains("fridge, kettle")
    );
}

#[test]
fn flags_and_their_draft_say_the_same() {
    let desk = Desk::with(
        "odd.txt",
        "01/03/2024 01:00;1,5;0,5;7\n01/03/2024 01:01;2,5;0;8\n",
    );
    let flags = "--header when,in,out,x --day-first --timezone Europe/Paris --unit kW --mains in-out --drop x";
    let expected = "time,mains.p\n2024-03-01T00:00:00Z,1000\n2024-03-01T00:01:00Z,2500\n";
    assert_eq!(
        desk.output(&format!("convert odd.txt {flags} -o -")),
        expected
    );
    fs::write(
        desk.0.path().join("odd.toml"),
        desk.output(&format!("inspect odd.txt {flags} --draft")),
    )
    .unwrap();
    assert_eq!(
        desk.output("convert odd.txt --mapping odd.toml -o -"),
        expected
    );
}

#[test]
fn bad_input_leaves_the_output_untouched() {
    let desk = Desk::with("bad.csv", &HOME.replace("2600", "2x").replace("400", "4x"));
    fs::write(desk.0.path().join("out.csv"), "old").unwrap();
    assert!(
        desk.refusal("convert bad.csv -o out.csv")
            .contains("bad.csv: line 2")
    );
    assert!(
        desk.refusal("convert absent.csv -o out.csv")
            .contains("absent.csv")
    );
    assert!(
        desk.refusal("convert bad.csv --mapping absent.toml -o out.csv")
            .contains("absent.toml")
    );
    assert_eq!(
        fs::read_to_string(desk.0.path().join("out.csv")).unwrap(),
        "old"
    );
}

#[test]
fn a_fleet_converts_meter_by_meter() {
    let desk = Desk::with(
        "fleet.csv",
        "time,meter_id,mains\n1709251200,b,100\n1709251200,a,200\n1709251260,b,300\n",
    );
    let expected = "meter_id,time,mains.p\nb,2024-03-01T00:00:00Z,100\nb,2024-03-01T00:01:00Z,300\na,2024-03-01T00:00:00Z,200\n";
    assert_eq!(desk.output("convert fleet.csv -o -"), expected);
}
