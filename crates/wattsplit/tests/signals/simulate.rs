use crate::*;

#[test]
fn a_seed_fixes_the_home_in_every_format() {
    let folder = Folder::new();
    for (seed, name) in [(1, "a.csv"), (1, "b.csv"), (2, "c.csv"), (1, "a.parquet")] {
        folder.run(&format!("simulate --days 2 --seed {seed} -o {name}"));
    }
    assert_eq!(folder.read("a.csv"), folder.read("b.csv"));
    assert_ne!(folder.read("a.csv"), folder.read("c.csv"));
    let (text, parquet) = (folder.table("a.csv"), folder.table("a.parquet"));
    assert_eq!(text.len(), 2 * 1_440);
    assert_eq!(column(&text, "fridge"), column(&parquet, "fridge"));
}

#[test]
fn the_span_period_and_quantities_are_the_users() {
    let folder = Folder::new();
    folder
        .run("simulate --from 2030-01-01 --until 2030-01-01T01:00:00Z --period 10s --quantities i -o a.csv");
    let text = String::from_utf8(folder.read("a.csv")).unwrap();
    let lines: Vec<&str> = text.lines().collect();
    assert!(
        lines[0].starts_with("time,mains.p,mains.q,mains.s,mains.i,fridge.i,"),
        "{}",
        lines[0]
    );
    assert!(lines.len() == 361 && lines[360].starts_with("2030-01-01T00:59:50Z,"));
}

#[test]
fn a_converted_recording_agrees_with_its_labels() {
    let folder = Folder::new();
    assert!(
        folder
            .run("simulate --days 1 --speed 6000 -o home.wav")
            .contains("home.labels.csv")
    );
    folder.run("convert home.wav --start 2024-03-04T00:00:00Z --period 100ms -o rows.csv");
    let (rows, labels) = (folder.table("rows.csv"), folder.table("home.labels.csv"));
    assert_eq!(rows.times(), labels.times());
    for name in ["mains.p", "mains.q", "mains.s"] {
        for (measured, right) in column(&rows, name).iter().zip(column(&labels, name)) {
            assert!(
                (measured - right).abs() < 1.0 + 0.002 * right.abs(),
                "{name}: {measured} for {right}"
            );
        }
    }
}

#[test]
fn impossible_requests_are_refused() {
    let folder = Folder::new();
    folder.refuses("simulate --days 0 -o a.csv", "cannot simulate 0 days");
    folder.refuses(
        "simulate --from 2024-02-01 --until 2024-01-01 -o a.csv",
        "--until",
    );
    folder.refuses("simulate --days 1 --speed 1 -o a.wav", "4 GB");
    folder.refuses("simulate --period 30ms -o a.wav", "multiple of 20ms");
    folder.refuses("simulate -o a.flac", "WAV only");
}
