use serde_json::Value;
use wattsplit::Model;

use crate::{Folder, TINY, column, minutes, readings};

#[test]
fn the_demo_keeps_its_files_and_ends_on_a_table() {
    let folder = Folder::new();
    let results = folder.results("demo --steps 2 --period 15m --out kept");
    assert!(
        results.contains("report.html") && results.lines().last().unwrap().starts_with("overall"),
        "{results}"
    );
    assert_eq!(
        folder.results("split kept/model.safetensors kept/test.csv"),
        folder.text("kept/estimate.csv")
    );
    assert!(results.ends_with(&folder.results("score kept/estimate.csv kept/test.csv")));
    assert!(
        folder.table("kept/train.csv").times().last()
            < folder.table("kept/test.csv").times().first()
    );
    assert!(folder.text("kept/report.html").contains("fridge"));
}

#[test]
fn training_prints_its_scores_and_repeats_itself_exactly() {
    let folder = Folder::stocked();
    let (code, results, notes) = folder.piped(
        &format!("train home.csv {TINY} --inputs p,q --quiet -o again"),
        "",
    );
    assert!(
        code == 0
            && notes.is_empty()
            && results.contains("always 0 W")
            && results.contains("\nfridge ")
    );
    assert!(folder.read("again") == folder.read("now.safetensors"));
}

#[test]
fn the_flags_of_training_end_up_in_the_model() {
    let folder = Folder::new();
    folder.run("simulate --days 3 --quantities p,i -o home.parquet");
    let flags = "--model wavenilm --appliances oven,fridge --inputs i --target i --denoised --period 2m --max-gap 1h \
        --lookahead 4m --timezone Asia/Tokyo --seed 7 --precision f32 --threads 1 --from 2024-03-04T12:00:00Z";
    folder.run(&format!("train home.parquet {TINY} {flags} -o model"));
    let model = Model::load(folder.0.path().join("model")).unwrap();
    let (card, training) = (model.card(), &model.card().training);
    assert_eq!(
        (card.period.seconds(), card.max_gap, card.lookahead),
        (120.0, 3_600_000_000, 2)
    );
    assert_eq!(
        (card.kind.as_str(), card.timezone.as_str(), &card.inputs[..]),
        ("wavenilm", "Asia/Tokyo", &["mains.i".into()][..])
    );
    assert_eq!(
        (
            training.seed,
            training.steps,
            training.batch_size,
            training.denoised
        ),
        (7, 5, 2, true)
    );
    assert_eq!(
        training.row_count + card.validation.as_ref().unwrap().rows,
        1_800
    );
    folder.run("convert home.parquet --appliances oven,fridge --denoised -o denoised.parquet");
    assert!(
        folder
            .results("split model denoised.parquet")
            .starts_with("time,oven.i,fridge.i,other.i\n")
    );
}

#[test]
fn files_are_one_home_unless_they_cannot_be() {
    let folder = Folder::stocked();
    folder.run("simulate --days 1 --seed 1 -o neighbour.csv");
    folder.run("simulate --days 1 --from 2024-03-05 -o later.csv");
    for (data, homes) in [
        ("later.csv", 1),
        ("later.csv --separate-homes", 2),
        ("neighbour.csv", 2),
    ] {
        folder.run(&format!("train home.csv {data} {TINY} -o model"));
        let model = Model::load(folder.0.path().join("model")).unwrap();
        let (training, held_out) = (
            &model.card().training,
            model.card().validation.as_ref().unwrap().rows,
        );
        assert_eq!(
            (training.home_count, training.row_count + held_out),
            (homes, 2_880),
            "{data}"
        );
    }
}

#[test]
fn a_model_can_be_continued_in_place_with_a_new_appliance() {
    let folder = Folder::stocked();
    folder.write(
        "later.csv",
        folder.text("home.csv").replacen("kettle", "sauna", 1),
    );
    let notes =
        folder.run("train later.csv --continue-from now.safetensors --steps 2 -o now.safetensors");
    assert!(notes.contains("does not measure kettle"), "{notes}");
    let results = folder.results("split now.safetensors home.csv");
    assert!(
        results.starts_with(
            "time,fridge,kettle,oven,dishwasher,washing_machine,heat_pump,sauna,other\n"
        )
    );
}

#[cfg(unix)]
#[test]
fn ctrl_c_keeps_a_model_and_the_run_can_be_resumed() {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Command, Stdio};

    let folder = Folder::stocked();
    let endless = "train home.csv --steps 1000000000 --batch 1 --widths 16 --depth 3 -o stopped";
    let steps_until_stopped = |line: &str| -> u64 {
        let mut child = folder.start(line, Stdio::null());
        let (mut errors, mut notes) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !notes.contains("Ctrl-C") {
            assert!(errors.read_line(&mut notes).unwrap() > 0, "{notes}");
        }
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap();
        errors.read_to_string(&mut notes).unwrap();
        assert!(
            child.wait().unwrap().code() == Some(130) && notes.contains("--resume"),
            "{notes}"
        );
        folder.run("split stopped home.csv -o estimate.csv");
        notes
            .split_once("interrupted at step ")
            .unwrap()
            .1
            .split_once(';')
            .unwrap()
            .0
            .parse()
            .unwrap()
    };
    assert!(steps_until_stopped(endless) < steps_until_stopped(&format!("{endless} --resume")));
    folder.refuses(
        &format!("train home.csv {TINY} --resume -o stopped"),
        "other options",
    );
    folder.run(&format!("train home.csv {TINY} -o stopped"));
    assert!(!folder.0.path().join("stopped.checkpoint").exists());
}

#[test]
fn split_takes_rows_in_any_order_and_state() {
    let folder = Folder::stocked();
    let tidy = readings(minutes(200));
    let mut lines: Vec<String> = tidy.lines().map(|line| format!("{line},broken")).collect();
    lines[0] = "time,mains.p,mains.q,fridge".to_owned();
    lines.extend_from_within(50..60);
    lines.push("2023-01-01T00:00:00Z,-5,0,".to_owned());
    fastrand::Rng::with_seed(1).shuffle(&mut lines[1..]);
    folder.write("tidy.csv", tidy);
    folder.write("messy.csv", lines.join("\n").replace("7:00Z", "7:02Z"));
    folder.run("split ahead.safetensors tidy.csv -o tidy.parquet");
    folder.run("split ahead.safetensors messy.csv -o messy.csv.gz");
    let (tidy, messy) = (folder.table("tidy.parquet"), folder.table("messy.csv.gz"));
    assert_eq!(messy.rows(1..messy.len()), tidy);
    assert!(tidy.len() == 200 && column(&messy, "other")[0] <= -5.0);
    let part = folder.results(
        "split now.safetensors tidy.csv --from 2024-03-01T01:00:00Z --until 2024-03-01T01:05:00Z",
    );
    assert_eq!(part.lines().count(), 6);
}

#[test]
fn score_prints_json_with_null_for_what_is_undefined() {
    let folder = Folder::new();
    let table = |header: &str, first: &str, second: &str| {
        format!("time,{header}\n2024-03-01T00:00:00Z,{first}\n2024-03-01T00:01:00Z,{second}\n")
    };
    folder.write(
        "estimate.csv",
        table("fridge,oven,other,fridge.on", "90,0,5,1", "10,0,5,0"),
    );
    folder.write(
        "truth.csv",
        table("mains.p,oven,fridge", "200,0,100", "50,0,0"),
    );
    let score: Value =
        serde_json::from_str(&folder.results("score estimate.csv truth.csv --json")).unwrap();
    let numbers = |of: &Value, keys: &str| {
        keys.split(' ')
            .map(|key| of.get(key).unwrap().as_f64())
            .collect::<Vec<_>>()
    };
    let own = |name: &str| {
        numbers(
            &score["appliances"][name],
            "accuracy mae sae rmse f1 threshold",
        )
    };
    assert_eq!(
        numbers(&score, "accuracy mae sae rows"),
        [0.9, 5.0, 0.0, 2.0].map(Some)
    );
    assert_eq!(own("fridge"), [0.9, 10.0, 0.0, 10.0, 1.0, 25.0].map(Some));
    assert_eq!(
        own("oven"),
        [None, Some(0.0), None, Some(0.0), None, Some(15.0)]
    );
    assert_eq!(score["appliances"].as_object().unwrap().len(), 2);
}
