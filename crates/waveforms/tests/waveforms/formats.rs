use wattsplit_signal::SECOND;
use wattsplit_waveforms::is_waveform;

use crate::*;

#[test]
fn plaid_accepts_spreadsheet_csv_dialects() {
    let directory = TempDir::new().unwrap();
    let samples = generate_samples(30_000, 0.2, |time| sample_load(60.0 * time + 0.2));
    let plain: String = samples
        .iter()
        .map(|[volts, amperes]| format!("{amperes:.2},{volts:.2}\n"))
        .collect();
    let with_header: String = samples
        .iter()
        .map(|[volts, amperes]| format!("{volts:.2}\t{amperes:.2}\r\n"))
        .collect();
    let with_decimal_commas = plain.replace(',', ";").replace('.', ",");
    for text in [
        plain.clone(),
        format!("\u{feff}A title\n\n{with_decimal_commas};\n"),
        format!("Voltage\tCurrent\n{with_header}"),
    ] {
        let paths = [write_file(&directory, "1.csv", text)];
        assert!(is_waveform(&paths));
        let Recording {
            table, warnings, ..
        } = read(&paths, &options_with_period("100ms")).unwrap();
        assert!(
            table.len() == 2
                && matches!(&warnings[..], [warning] if warning.contains("--sample-rate")),
            "{warnings:?}"
        );
        assert_matches_load(&table, 0.001);
    }
    let error = read(
        &[write_file(&directory, "cut.csv", plain + "0.5")],
        &options_with_period("1s"),
    )
    .unwrap_err()
    .to_string();
    assert!(error.contains("cut.csv: line 6001"), "{error}");
}

#[test]
fn tables_of_two_columns_are_not_waveforms() {
    let directory = TempDir::new().unwrap();
    for text in [
        "time,mains.p\n2024-01-01T00:00:00Z,-5\n",
        "1700000000,-300\n1700000010,-310\n",
        "0,-5\n1,-6\n",
        "",
    ] {
        assert!(
            !is_waveform(&[write_file(&directory, "table.csv", text)]),
            "{text}"
        );
    }
}

#[test]
fn uk_dale_files_take_their_time_from_the_name_and_their_scale_from_the_calibration() {
    let directory = TempDir::new().unwrap();
    let steps = f64::from(1u32 << 31);
    let calibration = format!(
        "[Calibration]\nvolts_per_adc_step = {}\namps_per_adc_step = {}\n",
        400.0 / steps,
        50.0 / steps
    );
    write_file(&directory, "calibration.cfg", calibration);
    for (name, sample_rate) in [("vi-1000_500000.wav", 4_000), ("vi-998_000000.wav", 2_000)] {
        let scaled = generate_samples(sample_rate, 1.0, |time| sample_load(50.0 * time))
            .iter()
            .map(|[v, i]| [v / 400.0, i / 50.0])
            .collect();
        write_file(&directory, name, encode_wav(sample_rate, scaled));
    }
    let table = read(&[directory.path().to_owned()], &WaveformOptions::default())
        .unwrap()
        .table;
    assert_eq!(
        table.times(),
        [998, 1_000, 1_001].map(|seconds| seconds * SECOND)
    );
    assert_matches_load(&table, 0.001);
}

#[test]
fn redd_files_are_joined_on_timestamp_and_legs_are_summed() {
    let directory = TempDir::new().unwrap();
    let format_record = |time: f64, cycle_count: u32, channel: usize, factor: f32| {
        let samples = (0..275).map(|index| {
            format!(
                " {}",
                factor * sample_load(f64::from(index) / 275.0 + 0.1)[channel]
            )
        });
        format!("{time:.6} {cycle_count}.0{}\n", samples.collect::<String>())
    };
    write_file(
        &directory,
        "voltage.dat",
        format_record(100.0, 90, 0, 1.0)
            + &format_record(101.5, 150, 0, 1.0)
            + &format_record(200.0, 60, 0, 1.0),
    );
    write_file(
        &directory,
        "current_1.dat",
        format_record(100.0, 150, 1, 0.25) + &format_record(102.5, 6_000, 1, 2.25),
    );
    write_file(
        &directory,
        "current_2.dat",
        format_record(99.0, 9_000, 1, -0.75),
    );
    let table = read(&[directory.path().to_owned()], &WaveformOptions::default())
        .unwrap()
        .table;
    assert_eq!(
        table.times(),
        [100, 101, 102, 103, 200].map(|seconds| seconds * SECOND)
    );
    assert_matches_load(&table.rows(0..2), 0.001);
    for (amperes, expected) in get_column(&table, "extra.h1")
        .iter()
        .zip([10.0, 10.0, 20.0, 30.0, 30.0])
    {
        assert!(
            (amperes - expected).abs() < 0.01,
            "got {amperes}, expected {expected}"
        );
    }

    write_file(
        &directory,
        "current_2.dat",
        format_record(99.0, 60, 1, 1.0) + "100.0 60 1.5 2.5",
    );
    let error = read(&[directory.path().to_owned()], &WaveformOptions::default())
        .unwrap_err()
        .to_string();
    assert!(error.contains("current_2.dat: line 2"), "{error}");
}
