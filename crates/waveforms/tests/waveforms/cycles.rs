use wattsplit_signal::{Column, SECOND};
use wattsplit_waveforms::{Frames, read_labelled, read_stream};

use crate::*;

fn options_with_frames(period: &str, width: usize) -> WaveformOptions {
    WaveformOptions {
        frame_width: Some(width),
        ..options_with_period(period)
    }
}

#[test]
fn any_rate_frequency_and_phase_gives_the_same_rows() {
    let mut rng = fastrand::Rng::with_seed(0);
    for (sample_rate, frequency) in [
        (600, 50.0),
        (1_800, 60.0),
        (3_300, 59.3),
        (8_000, 47.5),
        (16_000, 50.2),
        (44_100, 62.0),
    ] {
        let phase = rng.f64();
        let bytes = encode_wav(
            sample_rate,
            generate_samples(sample_rate, 1.0, |time| {
                sample_load(frequency * time + phase)
            }),
        );
        let Recording {
            table, warnings, ..
        } = read_wav(&bytes, &options_with_period("100ms")).unwrap();
        assert_eq!(
            (table.len(), warnings),
            (10, Vec::new()),
            "{sample_rate} Hz"
        );
        assert_matches_load(&table, if sample_rate < 1_000 { 0.005 } else { 0.001 });
    }
}

#[test]
fn cycles_start_at_the_rising_crossing_through_drift_noise_and_offset() {
    let mut rng = fastrand::Rng::with_seed(1);
    let samples = generate_samples(4_000, 6.0, |time| {
        let [volts, amperes] = sample_load(0.3 + 49.4 * time + 0.1 * time * time);
        [volts + 150.0 + 60.0 * (rng.f32() - 0.5), amperes - 3.0]
    });
    let table = read_wav(&encode_wav(4_000, samples), &options_with_frames("1s", 55))
        .unwrap()
        .table;
    assert_eq!(table.len(), 6);
    assert_matches_load(&table, 0.008);
    let frames = Frames::from_cycles(&table, 55).unwrap();
    let samples = (0..6)
        .map(|index| frames.frame(index))
        .flat_map(|[x, y]| x.iter().zip(y));
    for (index, (amperes, volts)) in samples.enumerate() {
        let expected = sample_load(index as f64 / 55.0);
        assert!(
            (volts - expected[0]).abs() < 9.0 && (amperes - expected[1]).abs() < 0.15,
            "sample {index}"
        );
    }
}

#[test]
fn three_sample_frames_keep_the_fundamental_without_aliasing() {
    let with_harmonics = |time: f64| {
        let [volts, amperes] = sample_load(50.0 * time);
        [
            volts,
            amperes
                + 4.0 * (TAU * 100.0 * time).cos() as f32
                + 4.0 * (TAU * 200.0 * time).cos() as f32,
        ]
    };
    let table = read_wav(
        &encode_wav(5_000, generate_samples(5_000, 1.0, with_harmonics)),
        &options_with_frames("1s", 3),
    )
    .unwrap()
    .table;
    for (index, amperes) in Frames::from_cycles(&table, 3).unwrap().frame(0)[0]
        .iter()
        .copied()
        .enumerate()
    {
        assert!(
            (f64::from(amperes) - 10.0 * SQRT_2 * (TAU * index as f64 / 3.0 - 0.5).sin()).abs()
                < 0.01
        );
    }
}

#[test]
fn a_cycle_that_crosses_a_row_boundary_is_excluded() {
    for phase in [0.0, 0.001, -0.001, 0.25, 0.6] {
        let samples = generate_samples(5_000, 1.0, |time| {
            let volts = sample_load(50.0 * time + phase)[0];
            [
                volts,
                volts / 23.0 * ((time * 10.0 + 1e-9) as u32 % 2) as f32,
            ]
        });
        let table = read_wav(&encode_wav(5_000, samples), &options_with_period("100ms"))
            .unwrap()
            .table;
        assert_eq!(
            table.times(),
            (0..10).map(|row| row * SECOND / 10).collect::<Vec<_>>()
        );
        for (row, watts) in get_column(&table, "mains.p").iter().enumerate() {
            assert!(
                (watts - 2_300.0 * (row % 2) as f32).abs() < 0.5,
                "phase {phase}, row {row}: {watts}"
            );
        }
    }
}

#[test]
fn a_stream_emits_the_same_rows_incrementally() {
    let bytes = encode_wav(
        4_000,
        generate_samples(4_000, 3.0, |time| sample_load(50.1 * time + 0.4)),
    );
    let options = options_with_frames("100ms", 20);
    let expected_table = read_wav(&bytes, &options).unwrap().table;
    let mut unknown_length_bytes = bytes.clone();
    for field in [4..8, 40..44] {
        unknown_length_bytes[field].fill(0xff);
    }
    let mut streamed = expected_table.rows(0..0);
    let mut chunk_count = 0;
    let mut sink = |chunk: Table| {
        chunk_count += 1;
        streamed.append(&chunk)
    };
    read_stream(&unknown_length_bytes[..], &options, &mut sink).unwrap();
    assert!(chunk_count > 5);
    assert_eq!(streamed, expected_table);
}

#[test]
fn labels_set_the_period_and_must_overlap() {
    let directory = TempDir::new().unwrap();
    let paths = [write_file(
        &directory,
        "home.wav",
        encode_wav(
            2_000,
            generate_samples(2_000, 2.0, |time| sample_load(50.0 * time)),
        ),
    )];
    let times = vec![
        100 * SECOND,
        100 * SECOND + SECOND / 2,
        101 * SECOND + SECOND / 2,
    ];
    let labels = Table::new(
        "500ms".parse().unwrap(),
        times,
        vec![Column::new("fan", vec![1.0, 2.0, 4.0])],
    )
    .unwrap();
    let table = read_labelled(&paths, &WaveformOptions::default(), &labels)
        .unwrap()
        .table;
    assert_eq!(
        table.columns().last().unwrap(),
        &Column::new("fan", vec![1.0, 2.0, f32::NAN, 4.0])
    );

    let disjoint_options = WaveformOptions {
        start: Some(0),
        ..WaveformOptions::default()
    };
    let error = read_labelled(&paths, &disjoint_options, &labels)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("do not overlap") && error.contains("--start"),
        "{error}"
    );
}
