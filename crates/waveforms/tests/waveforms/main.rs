//! Tests on synthetic recordings whose expected rows are known analytically.

mod cycles;
mod formats;
mod invalid_input;

use std::f64::consts::{SQRT_2, TAU};
use std::path::PathBuf;

use tempfile::TempDir;
use wattsplit_signal::{Result, Table};
use wattsplit_waveforms::{Recording, WavWriter, WaveformOptions, read};

/// Returns `[volts, amperes]` at `phase_cycles` after a zero crossing: 230 V, and 10 A lagging by
/// 0.5 rad plus 2 A of third harmonic.
fn sample_load(phase_cycles: f64) -> [f32; 2] {
    let angle = TAU * phase_cycles;
    [
        230.0 * angle.sin(),
        10.0 * (angle - 0.5).sin() + 2.0 * (3.0 * angle).sin(),
    ]
    .map(|rms| (SQRT_2 * rms) as f32)
}

fn generate_samples(
    sample_rate: u32,
    seconds: f64,
    mut sample_at: impl FnMut(f64) -> [f32; 2],
) -> Vec<[f32; 2]> {
    (0..(f64::from(sample_rate) * seconds).round() as u32)
        .map(|index| sample_at(f64::from(index) / f64::from(sample_rate)))
        .collect()
}

fn encode_wav(sample_rate: u32, samples: Vec<[f32; 2]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    WavWriter::new(sample_rate, samples.len() as u64)
        .unwrap()
        .write(&mut bytes, [samples])
        .unwrap();
    bytes
}

fn write_file(directory: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path().join(name);
    std::fs::write(&path, content).unwrap();
    path
}

fn options_with_period(period: &str) -> WaveformOptions {
    WaveformOptions {
        start: Some(0),
        period: Some(period.parse().unwrap()),
        ..WaveformOptions::default()
    }
}

fn read_wav(bytes: &[u8], options: &WaveformOptions) -> Result<Recording> {
    read(
        &[write_file(&TempDir::new().unwrap(), "home.wav", bytes)],
        options,
    )
}

fn get_column<'a>(table: &'a Table, name: &str) -> &'a [f32] {
    table.column(&name.into()).unwrap()
}

/// Asserts that every row matches [`sample_load`], within `tolerance` relative to the column's
/// magnitude.
#[track_caller]
fn assert_matches_load(table: &Table, tolerance: f32) {
    let amperes = 104f32.sqrt();
    let expected_columns = [
        ("mains.p", 2_300.0 * 0.5f32.cos(), 2_300.0),
        ("mains.q", 2_300.0 * 0.5f32.sin(), 2_300.0),
        ("mains.s", 230.0 * amperes, 2_300.0),
        ("mains.i", amperes, 10.0),
        ("mains.v", 230.0, 230.0),
        ("extra.h1", 10.0, 10.0),
        ("extra.h2", 0.0, 10.0),
        ("extra.h3", 2.0, 10.0),
    ];
    assert!(!table.is_empty());
    for (name, expected, magnitude) in expected_columns {
        for (row, value) in get_column(table, name).iter().enumerate() {
            assert!(
                (value - expected).abs() <= tolerance * magnitude,
                "{name} in row {row}: got {value}, expected {expected}"
            );
        }
    }
}
