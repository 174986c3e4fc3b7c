use wattsplit_signal::{ErrorKind, SECOND};

use crate::*;

/// Encodes two seconds of [`sample_load`], with each sample passed through `modify`.
fn encode_modified_wav(mut modify: impl FnMut(f64, [f32; 2]) -> [f32; 2]) -> Vec<u8> {
    encode_wav(
        4_000,
        generate_samples(4_000, 2.0, |time| modify(time, sample_load(50.0 * time))),
    )
}

#[track_caller]
fn assert_rejected(bytes: &[u8], cause: &str) {
    let error = read_wav(bytes, &options_with_period("1s")).unwrap_err();
    let message = error.to_string();
    assert!(
        error.kind() == ErrorKind::Input && message.contains("home.wav") && message.contains(cause),
        "{message}"
    );
}

#[track_caller]
fn read_with_warning(bytes: &[u8], warning: &str) -> Table {
    let Recording {
        table, warnings, ..
    } = read_wav(bytes, &options_with_period("100ms")).unwrap();
    assert!(
        warnings.len() == 1 && warnings[0].contains(warning),
        "{warnings:?}"
    );
    assert!(
        table
            .columns()
            .iter()
            .flat_map(|column| &column.values)
            .all(|value| value.is_finite())
    );
    table
}

#[test]
fn invalid_recordings_are_rejected_with_the_cause() {
    let mut rng = fastrand::Rng::with_seed(0);
    let valid_bytes = encode_modified_wav(|_, sample| sample);
    let mut mono = valid_bytes.clone();
    (mono[22], mono[32]) = (1, 4);
    assert_rejected(&mono, "mono");
    assert_rejected(b"", "not WAV or FLAC");
    assert_rejected(&valid_bytes[..30], "truncated");
    assert_rejected(&valid_bytes[..valid_bytes.len() / 2 + 1], "truncated");
    assert_rejected(
        &encode_wav(4_000, vec![[1.0, 2.0]; 20]),
        "shorter than one mains cycle",
    );
    assert_rejected(&encode_wav(100, vec![[1.0, 2.0]; 200]), "sample rate");
    assert_rejected(&encode_modified_wav(|_, _| [0.0; 2]), "silent");
    assert_rejected(
        &encode_modified_wav(|_, [_, amperes]| [0.0, amperes]),
        "silent",
    );
    assert_rejected(&encode_modified_wav(|_, _| [f32::NAN; 2]), "NaN");
    assert_rejected(
        &encode_modified_wav(|_, [volts, _]| [volts, f32::NAN]),
        "NaN",
    );
    assert_rejected(
        &encode_modified_wav(|_, _| [rng.f32(), rng.f32()]),
        "no mains frequency",
    );
    assert_rejected(
        &encode_modified_wav(|time, _| sample_load(440.0 * time)),
        "no mains frequency",
    );
    assert_rejected(
        &encode_modified_wav(|time, _| sample_load(55.0 * time)),
        "no mains frequency",
    );
    assert_rejected(
        &encode_modified_wav(|_, [volts, amperes]| [volts / 400.0, amperes / 50.0]),
        "--scale",
    );
    assert_rejected(
        &encode_modified_wav(|_, [volts, amperes]| [amperes / 50.0, volts / 400.0]),
        "swapped",
    );
}

#[test]
fn swapped_channels_in_volts_are_corrected() {
    assert_matches_load(
        &read_with_warning(
            &encode_modified_wav(|_, [volts, amperes]| [amperes, volts]),
            "swapped",
        ),
        0.001,
    );
}

#[test]
fn a_reversed_clamp_warns_unless_the_scale_is_negative() {
    let reversed = encode_modified_wav(|_, [volts, amperes]| [volts, -amperes]);
    read_with_warning(&reversed, "reversed");
    let corrected = read_wav(
        &reversed,
        &WaveformOptions {
            scale: Some([1.0, -1.0]),
            ..options_with_period("1s")
        },
    )
    .unwrap();
    assert!(corrected.warnings.is_empty());
    assert_matches_load(&corrected.table, 0.001);
}

#[test]
fn clipping_and_zero_current_warn() {
    read_with_warning(
        &encode_modified_wav(|_, [volts, amperes]| [volts, amperes.clamp(-12.0, 12.0)]),
        "current is clipped",
    );
    read_with_warning(
        &encode_modified_wav(|_, [volts, amperes]| [volts.clamp(-300.0, 300.0), amperes]),
        "voltage is clipped",
    );
    read_with_warning(
        &encode_modified_wav(|_, [volts, _]| [volts, 0.0]),
        "current channel is silent",
    );
}

#[test]
fn an_outage_is_a_gap_and_nan_skips_one_cycle() {
    let table = read_with_warning(
        &encode_modified_wav(|time, sample| match time {
            ..0.6 => [0.0; 2],
            0.85..0.851 => [sample[0], f32::NAN],
            1.2..1.5 => [0.0; 2],
            1.5.. => sample_load(50.0 * time + 0.4),
            _ => sample,
        }),
        "skipped",
    );
    assert_eq!(
        table.times(),
        [6, 7, 8, 9, 10, 11, 15, 16, 17, 18, 19].map(|tenths| tenths * SECOND / 10)
    );
    assert_matches_load(&table, 0.002);
}

#[test]
fn a_corrupt_header_never_panics() {
    let valid_bytes = encode_wav(
        1_000,
        generate_samples(1_000, 0.2, |time| sample_load(50.0 * time)),
    );
    for (offset, byte) in (0..48).flat_map(|offset| [0, 1, 0x7f, 0xff].map(|byte| (offset, byte))) {
        let mut corrupt_bytes = valid_bytes.clone();
        corrupt_bytes[offset] = byte;
        if let Err(error) = read_wav(&corrupt_bytes, &options_with_period("1s")) {
            assert_eq!(error.kind(), ErrorKind::Input);
        }
    }
}

#[test]
fn mains_detection_tolerates_scattered_nan() {
    let mut samples = generate_samples(5_000, 2.0, |time| sample_load(50.0 * time));
    samples
        .iter_mut()
        .skip(50)
        .step_by(400)
        .for_each(|sample| sample[0] = f32::NAN);
    let Recording {
        table, warnings, ..
    } = read_wav(&encode_wav(5_000, samples), &options_with_period("1s")).unwrap();
    assert_matches_load(&table, 0.001);
    assert!(
        matches!(&warnings[..], [warning] if warning.contains("skipped 25 cycles")),
        "{warnings:?}"
    );
}
