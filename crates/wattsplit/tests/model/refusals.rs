//! Bad input exits with 2, names its cause and leaves the output alone.

use crate::{Folder, minutes, readings};

#[test]
fn unreadable_data_is_refused() {
    let folder = Folder::stocked();
    let mut random = fastrand::Rng::with_seed(1);
    folder.write("empty.csv", "");
    folder.write(
        "binary.csv",
        (0..4_000).map(|_| random.u8(..)).collect::<Vec<_>>(),
    );
    folder.write(
        "times.csv",
        "time,mains.p,mains.q,fridge\nsoon,1,2,3\nlater,1,2,3\n",
    );
    for (file, cause) in [
        ("empty.csv", ""),
        ("binary.csv", ""),
        ("times.csv", "line 2"),
        ("absent.csv", "cannot read"),
    ] {
        for command in ["train", "split now.safetensors"] {
            folder.refuses(
                &format!("{command} {file} -o out"),
                &format!("{file}: {cause}"),
            );
        }
        assert_eq!(folder.piped(&format!("score home.csv {file}"), "").0, 2);
    }
}

#[test]
fn data_that_does_not_suit_is_refused() {
    let folder = Folder::stocked();
    folder.write("active.csv", "time,mains.p\n2024-03-01T00:00:00Z,400\n");
    folder.write(
        "hourly.csv",
        readings(minutes(30).map(|second| 60 * second)),
    );
    for (line, cause) in [
        (
            "split now.safetensors active.csv",
            "active.csv: the model reads mains.q",
        ),
        (
            "split now.safetensors hourly.csv",
            "hourly.csv: the rows are 1h apart",
        ),
        (
            "split now.safetensors home.csv --period 5m",
            "works at a period of 1m",
        ),
        ("split now.safetensors home.csv --from 2030-01-01", "--from"),
        ("train hourly.csv", "no appliance"),
        (
            "train home.csv --until 2024-03-04T01:00:00Z",
            "too little data",
        ),
        ("train home.csv --inputs v", "no input channel"),
        ("train home.csv --target q", "--target"),
        ("train home.csv --period 1s", "too coarse"),
        ("train home.csv --resume", "nothing to resume"),
        ("train home.csv --time-limit 60", "give it a unit"),
        (
            "train active.csv --continue-from now.safetensors",
            "no appliance",
        ),
    ] {
        folder.refuses(&format!("{line} -o out"), cause);
    }
}

#[test]
fn a_damaged_model_is_refused() {
    let folder = Folder::stocked();
    let model = folder.read("now.safetensors");
    folder.write("cut", &model[..model.len() / 2]);
    folder.write("empty", "");
    for file in ["cut", "empty", "home.csv"] {
        let cause = format!("{file}: this is not a usable model");
        folder.refuses(&format!("split {file} home.csv -o out"), &cause);
        folder.refuses(
            &format!("train home.csv --continue-from {file} -o out"),
            &cause,
        );
        assert!(
            matches!(folder.piped(&format!("stream {file}"), ""), (2, _, notes) if notes.contains(&cause))
        );
    }
}

#[test]
fn an_output_may_not_replace_an_input_or_lie_nowhere() {
    let folder = Folder::stocked();
    folder.refuses("train home.csv -o home.csv", "would replace");
    folder.refuses(
        "split now.safetensors home.csv -o now.safetensors",
        "would replace",
    );
    assert!(
        matches!(folder.piped("train home.csv -o absent/model", ""), (2, _, notes) if notes.contains("cannot write"))
    );
}

#[cfg(not(feature = "gpu"))]
#[test]
fn a_build_without_gpu_support_says_so() {
    let folder = Folder::stocked();
    for command in ["train", "split now.safetensors"] {
        folder.refuses(
            &format!("{command} home.csv --device gpu -o out"),
            "--features gpu",
        );
    }
}
