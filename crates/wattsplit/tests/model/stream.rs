use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{Folder, minutes, readings};

#[test]
fn it_writes_what_split_writes_at_any_rhythm() {
    let (folder, mut random) = (Folder::stocked(), fastrand::Rng::with_seed(1));
    let gapped = minutes(400).filter(|second| !matches!(second / 60, 50..55 | 100..200));
    let rhythms: [Vec<i64>; 4] = [
        gapped.collect(),
        minutes(300)
            .map(|second| second + 60 + random.i64(-4..=4))
            .collect(),
        (0..4_000)
            .map(|step| 7 * step)
            .filter(|second| second % 5_000 < 4_000)
            .collect(),
        std::iter::successors(Some(0), |second| Some(second + random.i64(1..70)))
            .take(6_000)
            .collect(),
    ];
    for (at, seconds) in rhythms.into_iter().enumerate() {
        let input = readings(seconds);
        folder.write("mains.csv", &input);
        for flags in [
            "now.safetensors --precision f32",
            "ahead.safetensors --precision bf16 --uncertainty",
        ] {
            let (code, streamed, notes) = folder.piped(&format!("stream {flags}"), &input);
            assert!(code == 0 && notes.is_empty(), "{notes}");
            assert!(
                streamed == folder.results(&format!("split {flags} mains.csv")),
                "rhythm {at}, {flags}"
            );
        }
    }
}

#[test]
fn a_row_comes_out_as_soon_as_it_is_known_and_the_rest_at_the_end() {
    let (folder, input) = (Folder::stocked(), readings(minutes(8)));
    folder.write("mains.csv", &input);
    for (model, delay) in [("now.safetensors", 0), ("ahead.safetensors", 3)] {
        let expected = folder.results(&format!("split {model} mains.csv"));
        let mut expected = expected.lines();
        let mut child = folder.start(&format!("stream {model}"), Stdio::piped());
        let mut pipe = child.stdin.take().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        for (number, line) in input.lines().enumerate() {
            pipe.write_all(format!("{line}\n").as_bytes()).unwrap();
            // The first interval is complete only once the second reading shows the meter's cadence.
            let line_count = match number {
                0 => 1,
                1 => 0,
                2 if delay == 0 => 2,
                _ => usize::from(number > delay),
            };
            for _ in 0..line_count {
                assert_eq!(lines.next().as_deref(), expected.next());
            }
        }
        drop(pipe);
        assert!(lines.eq(expected) && child.wait().unwrap().success());
    }
}

#[test]
fn json_lines_in_are_json_lines_out() {
    let (folder, rows) = (Folder::stocked(), readings(minutes(20)));
    let object = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        let number = |at: usize| cells[at].parse::<f64>().unwrap();
        format!(
            "{}\n",
            json!({"time": cells[0], "mains.q": number(2), "room": "hall", "mains.p": number(1)})
        )
    };
    let (code, results, _) = folder.piped(
        "stream now.safetensors",
        &rows.lines().skip(1).map(object).collect::<String>(),
    );
    folder.write("mains.csv", rows);
    assert_eq!(code, 0);
    folder.run("split now.safetensors mains.csv -o estimate.jsonl");
    assert_eq!(results, folder.text("estimate.jsonl"));
    assert!(
        serde_json::from_str::<Value>(results.lines().next().unwrap()).unwrap()["fridge"]
            .is_number()
    );
}

#[test]
fn columns_are_named_and_added_up_as_split_does() {
    let (folder, plain) = (Folder::stocked(), readings(minutes(20)));
    let rows: String = plain
        .lines()
        .skip(1)
        .map(|line| format!("{line},25\n"))
        .collect();
    for (header, flags) in [
        ("time,mains.l1.p,mains.q,mains.l2.p", ""),
        ("time,grid,mains.q,solar", " --mains grid+solar"),
        (
            "when,Power (W),Reactive power (var),fridge",
            " --time-column when",
        ),
    ] {
        let input = format!("{header}\n{rows}");
        folder.write("mains.csv", &input);
        let (_, streamed, notes) = folder.piped(&format!("stream now.safetensors{flags}"), &input);
        assert_eq!(
            streamed,
            folder.results(&format!("split now.safetensors mains.csv{flags}")),
            "{notes}"
        );
    }
}

#[test]
fn late_and_repeated_rows_are_dropped_and_counted() {
    let folder = Folder::stocked();
    let (_, expected, _) = folder.piped("stream now.safetensors", &readings(minutes(4)));
    let (code, results, notes) = folder.piped(
        "stream now.safetensors",
        &readings([0, 60, 120, 60, 0, 120, 180]),
    );
    assert_eq!((code, results), (0, expected));
    assert!(
        notes.contains("dropped 2 late rows") && notes.contains("dropped 1 duplicate row"),
        "{notes}"
    );
}

#[test]
fn bad_input_ends_it_after_the_good_rows_are_out() {
    let folder = Folder::stocked();
    for (input, cause, lines) in [
        (String::new(), "empty", 0),
        ("time,mains.p\n".to_owned(), "no column mains.q", 0),
        (
            readings(minutes(5)).replace('\n', "\r"),
            "carriage return",
            0,
        ),
        ("time,Energy (kWh),mains.q\n".to_owned(), "mains.p", 0),
        (readings([]) + &"soon,1,2\n".repeat(20), "line 2", 1),
        (
            readings(minutes(5).map(|second| 15 * second)),
            "15m apart",
            6,
        ),
    ] {
        let (code, results, notes) = folder.piped("stream ahead.safetensors", &input);
        assert!(
            code == 2 && notes.contains(cause) && notes.contains("standard input"),
            "{notes}"
        );
        assert_eq!(results.lines().count(), lines, "{cause}");
    }
}
