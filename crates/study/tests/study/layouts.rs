//! Simulated homes in the file layouts of the papers' data sets.

use std::f32::consts::TAU;
use std::fs;
use std::path::{Path, PathBuf};

use crate::fixture::simulate_load;

/// Writes the four wide CSV files of AMPds2, with rows in April and May 2013, and returns the
/// directory of the files.
pub fn write_ampds2(parent_directory: &Path) -> PathBuf {
    const ROW_COUNT: usize = 2_400;
    const UNMETERED_WATTS: f32 = 100.0;
    let meters = ["HPE", "FRE", "CDE", "DWE", "WOE", "FGE"];
    let loads: Vec<Vec<f32>> = (1..=6)
        .map(|meter| simulate_load(ROW_COUNT, 300.0 * meter as f32, meter))
        .collect();
    let directory = parent_directory.join("ampds2");
    fs::create_dir(&directory).unwrap();
    for (quantity, factor) in [("P", 1.0), ("Q", 0.3), ("S", 1.05), ("I", 0.009)] {
        let mut csv = format!("UNIX_TS,WHE,{},UNE\n", meters.join(","));
        for row in 0..ROW_COUNT {
            let timestamp = 60 * row
                + if row < 2_200 {
                    1_365_000_000
                } else {
                    1_369_000_020
                };
            let appliance_watts = loads.iter().map(|load| load[row]);
            let mains_watts = UNMETERED_WATTS + appliance_watts.clone().sum::<f32>();
            let cells: String = [mains_watts]
                .into_iter()
                .chain(appliance_watts)
                .chain([UNMETERED_WATTS])
                .map(|watts| format!(",{:.1}", factor * watts))
                .collect();
            csv += &format!("{timestamp}{cells}\n");
        }
        fs::write(directory.join(format!("Electricity_{quantity}.csv")), csv).unwrap();
    }
    directory
}

/// Writes one REDD house, and returns the high-frequency and the low-frequency directory.
pub fn write_redd(parent_directory: &Path) -> [PathBuf; 2] {
    const ROW_COUNT: usize = 240;
    const SAMPLES_PER_CYCLE: usize = 64;
    let waveform_directory = parent_directory.join("high_freq/house_3");
    let power_directory = parent_directory.join("low_freq/house_3");
    fs::create_dir_all(&waveform_directory).unwrap();
    fs::create_dir_all(&power_directory).unwrap();

    let write_channel = |path: PathBuf, format_values: &dyn Fn(usize) -> String| {
        let lines = (0..ROW_COUNT)
            .map(|row| format!("{} {}\n", 1_303_000_020 + 60 * row, format_values(row)));
        fs::write(path, lines.collect::<String>()).unwrap();
    };
    let format_cycle = |amplitude: f32, third_harmonic: f32| {
        let samples = (0..SAMPLES_PER_CYCLE).map(|index| {
            let angle = TAU * index as f32 / SAMPLES_PER_CYCLE as f32;
            format!(
                " {:.2}",
                amplitude * (angle.sin() + third_harmonic * (3.0 * angle).sin())
            )
        });
        format!("3600{}", samples.collect::<String>())
    };
    write_channel(waveform_directory.join("voltage.dat"), &|_| {
        format_cycle(170.0, 0.0)
    });
    let loads = [
        simulate_load(ROW_COUNT, 150.0, 1),
        simulate_load(ROW_COUNT, 1_200.0, 2),
    ];
    for (phase, load) in (1..).zip(&loads) {
        let current_path = waveform_directory.join(format!("current_{phase}.dat"));
        let mains_path = power_directory.join(format!("channel_{phase}.dat"));
        let appliance_path = power_directory.join(format!("channel_{}.dat", phase + 2));
        write_channel(current_path, &|row| {
            format_cycle((40.0 + load[row]) / 85.0, 0.4 / phase as f32)
        });
        write_channel(mains_path, &|row| (40.0 + load[row]).to_string());
        write_channel(appliance_path, &|row| load[row].to_string());
    }
    let labels = "1 mains\n2 mains\n3 refrigerator\n4 microwave\n";
    fs::write(power_directory.join("labels.dat"), labels).unwrap();
    [waveform_directory, power_directory]
}
