use wattsplit::signal::{Table, score};

use crate::*;

const START: &str = "--start 2024-03-04T00:00:00Z";

/// Two simulated days as `home.wav`, in 480 rows of one cycle each.
fn with_recording() -> Folder {
    let folder = Folder::new();
    folder.run("simulate --days 2 --speed 18000 --period 20ms -o home.wav");
    folder
}

fn with_readings() -> Folder {
    let folder = Folder::new();
    folder.run("simulate --days 1 -o home.csv");
    folder
}

/// Splits and streams `data` with the file `model`, and returns the estimate that both must give.
#[track_caller]
fn estimate(folder: &Folder, data: &str, flags: &str) -> Table {
    folder.run(&format!("split model {data} {flags} -o split.csv"));
    folder.write(
        "stream.csv",
        folder
            .output(&format!("stream model {flags} < {data}"))
            .stdout,
    );
    let (split, streamed) = (folder.table("split.csv"), folder.table("stream.csv"));
    assert!(split.times() == streamed.times() && split.names().eq(streamed.names()));
    for (ours, theirs) in split.columns().iter().zip(streamed.columns()) {
        assert!(
            ours.values
                .iter()
                .zip(&theirs.values)
                .all(|(a, b)| (a - b).abs() < 0.1),
            "{}",
            ours.name
        );
    }
    split
}

#[test]
fn both_networks_learn_a_recording() {
    let folder = with_recording();
    let labels = folder.table("home.labels.csv");
    for network in ["--model cnn", "--image pq"] {
        let small = "--frame-width 7 --batch 24 --steps 120";
        folder.run(&format!(
            "train home.wav --labels home.labels.csv {network} {small} -o model"
        ));
        let estimate = estimate(&folder, "home.wav", START);
        assert_eq!(estimate.times(), labels.times());
        let accuracy = score(&estimate, &labels).unwrap().accuracy.unwrap();
        assert!(accuracy > 0.8, "{network}: {accuracy}");
    }
}

#[test]
fn cycles_are_jittered_on_a_budget_unless_that_is_turned_off() {
    let folder = with_recording();
    let weights = |flags: &str| {
        let network = "--image pq --frame-width 5 --batch 500";
        folder.run(&format!(
            "train home.wav --labels home.labels.csv {network} {flags} -o model"
        ));
        wattsplit::models::Model::load(folder.0.path().join("model"))
            .unwrap()
            .network()
            .unwrap()
            .1
            .to_vec()
    };
    assert!(weights("--steps 1") != weights("--steps 1 --no-augmentation"));
    assert!(weights("--epochs 1") == weights("--epochs 1 --no-augmentation"));
}

#[test]
fn all_six_images_stack_on_the_narrowest_frame() {
    let folder = with_recording();
    let images = "--image vi,pq,dfia,rec,gaf,mtf --phase --threshold 0.5 --bins 4 --fitted-scale";
    folder.run(&format!(
        "train home.wav --labels home.labels.csv {images} --frame-width 3 --steps 2 -o model"
    ));
    let model = wattsplit::models::Model::load(folder.0.path().join("model")).unwrap();
    assert_eq!(model.network().unwrap().0.encoder.shape().channel_count, 7);
    assert_eq!(estimate(&folder, "home.wav", START).len(), 480);
    folder.run("simulate --days 1 -o minutes.csv");
    folder.refuses("split model minutes.csv -o estimate.csv", "reads waveforms");
}

#[test]
fn a_model_of_rows_takes_a_recording_too() {
    let folder = with_recording();
    folder.run("train home.wav --labels home.labels.csv --model wattnet --inputs i,extra --depth 1 --steps 1 -o model");
    assert!(
        estimate(&folder, "home.wav", START)
            .column(&"other".into())
            .is_some()
    );
}

#[test]
fn a_slow_frame_sees_no_further_than_its_lookahead() {
    let folder = with_readings();
    let flags = "--image pq,gaf --square-kernels --frame-width 4 --lookahead 2m --steps 3";
    folder.run(&format!("train home.csv {flags} -o model"));
    let whole = estimate(&folder, "home.csv", "--until 2024-03-04T03:00:00Z");
    let cut = estimate(&folder, "home.csv", "--until 2024-03-04T02:00:00Z");
    let is_same = |row: &usize| {
        whole
            .columns()
            .iter()
            .zip(cut.columns())
            .all(|(a, b)| (a.values[*row] - b.values[*row]).abs() < 1e-3)
    };
    assert_eq!(
        (cut.len(), (0..120).take_while(is_same).count()),
        (120, 118)
    );
}

#[test]
fn what_cannot_be_drawn_is_refused_with_the_reason() {
    let (readings, recording) = (with_readings(), with_recording());
    for (flags, cause) in [
        ("--image vi", "needs the voltage"),
        ("--image pq --inputs p", "needs reactive power"),
        ("--image rec --frame-width 129", "3 to 128"),
        ("--image rec --lookahead 30m", "beyond the frame"),
        ("--image pq --phase", "--image dfia"),
        ("--fitted-scale", "--image gaf"),
        ("--model wavenilm --image pq", "uses no images"),
    ] {
        readings.refuses(&format!("train home.csv {flags} -o model"), cause);
    }
    recording.refuses("train home.wav -o model", "--labels");
    for (flags, cause) in [
        ("--start 2020-01-01", "do not overlap"),
        ("--denoised", "one mains cycle"),
    ] {
        recording.refuses(
            &format!("train home.wav --labels home.labels.csv {flags} -o model"),
            cause,
        );
    }
}
