//! Each neural model, trained and run on both devices. `WATTSPLIT_GPU` picks the GPU.

use crate::Folder;

/// The largest difference between two estimates, as a share of the second's largest value.
fn apart(folder: &Folder, files: [&str; 2]) -> f32 {
    let [ours, theirs] = files.map(|file| {
        let mut estimate = folder.table(file);
        estimate.retain_columns(|name| name.subject() != "other");
        estimate
            .columns()
            .iter()
            .flat_map(|column| column.values.clone())
            .collect::<Vec<_>>()
    });
    assert!(ours.len() == theirs.len() && ours.iter().all(|watts| watts.is_finite()));
    let largest = ours
        .iter()
        .zip(&theirs)
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, f32::max);
    largest / theirs.into_iter().fold(0.0, f32::max)
}

fn check(flags: &str, rows: usize) {
    let folder = Folder::stocked();
    let home = folder.text("home.csv");
    // The rows after the gap start afresh.
    let lines = home
        .lines()
        .enumerate()
        .filter(|(row, _)| *row < rows && !(100..130).contains(row));
    folder.write(
        "home.csv",
        lines
            .map(|(_, line)| format!("{line}\n"))
            .collect::<String>(),
    );
    folder.run(&format!(
        "train home.csv {flags} --steps 4 --precision f32 -o cpu"
    ));
    folder.run("split cpu home.csv --precision f32 -o by-cpu.csv");
    for (precision, most_trained, most_run) in [("f32", 0.01, 1e-3), ("bf16", 0.05, 0.01)] {
        let arithmetic = format!("--device gpu --precision {precision}");
        folder.run(&format!(
            "train home.csv {flags} --steps 4 {arithmetic} -o {precision}"
        ));
        folder.run(&format!(
            "split {precision} home.csv --precision f32 -o by-{precision}.csv"
        ));
        folder.run(&format!(
            "split cpu home.csv {arithmetic} -o in-{precision}.csv"
        ));
        // Equal bits would mean that the GPU, which rounds differently, was not used.
        let trained = apart(&folder, [&format!("by-{precision}.csv"), "by-cpu.csv"]);
        assert!(
            trained > 0.0 && trained < most_trained,
            "in {precision} the models are {trained} apart"
        );
        let run = apart(&folder, [&format!("in-{precision}.csv"), "by-cpu.csv"]);
        assert!(
            run > 0.0 && run < most_run,
            "in {precision} the estimates are {run} apart"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn wattnet_trains_and_splits_as_on_the_cpu() {
    check("--widths 16 --depth 4 --batch 2 --lookahead 5m", 1_000);
}

#[test]
#[ignore = "needs a GPU"]
fn wavenilm_trains_and_splits_as_on_the_cpu() {
    check("--model wavenilm --widths 24,12,8,9 --batch 2", 1_300);
}

#[test]
#[ignore = "needs a GPU"]
fn the_cnn_trains_and_splits_as_on_the_cpu() {
    check("--image rec --frame-width 6 --batch 12", 320);
}

#[test]
fn what_a_gpu_cannot_do_is_refused() {
    let folder = Folder::stocked();
    folder.refuses(
        "train home.csv --device gpu --model sshmm -o out",
        "only on the CPU",
    );
    folder.refuses(
        "split now.safetensors home.csv --device gpu --precision int8 -o out",
        "only in f32 and bf16",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_driver_it_says_that_there_is_no_gpu() {
    let folder = Folder::stocked();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_wattsplit"));
    command
        .current_dir(folder.0.path())
        .env("VK_DRIVER_FILES", "absent.json");
    let done = command
        .args("train home.csv --device gpu -o out".split(' '))
        .output()
        .unwrap();
    let message = String::from_utf8(done.stderr).unwrap();
    assert!(
        done.status.code() == Some(2) && message.contains("found no GPU"),
        "{message}"
    );
}
