//! Tests of the images and filters: properties, and reference values from pyts, SciPy and NumPy
//! (see make_fixtures.py).

use std::f32::consts::TAU;

use proptest::prelude::*;
use serde_json::Value;
use wattsplit_imaging::*;

fn load_fixtures() -> Value {
    serde_json::from_str(include_str!("fixtures.json")).unwrap()
}

fn parse_floats(value: &Value) -> Vec<f32> {
    serde_json::from_value(value.clone()).unwrap()
}

fn create_spec(method: Method, width: usize) -> ImageSpec {
    ImageSpec::new(method, width, FrameKind::Waveform)
}

fn compute_image(mut spec: ImageSpec, x: &[f32], y: &[f32]) -> Vec<f32> {
    if spec.range.is_none() && spec.edges.is_none() {
        spec.fit(x, y);
    }
    let imager = Imager::new(&[spec]).unwrap();
    let mut image = vec![f32::NAN; imager.image_len()];
    imager.compute_image(x, y, &mut image, &mut imager.create_scratch());
    image
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], context: &str) {
    let tolerance = 3e-6
        * expected
            .iter()
            .fold(1.0, |peak, value| value.abs().max(peak));
    assert_eq!(actual.len(), expected.len(), "{context}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= tolerance,
            "{context}, index {index}: got {actual}, expected {expected}"
        );
    }
}

#[test]
fn images_equal_their_references() {
    for case in load_fixtures()["images"].as_array().unwrap() {
        let x = parse_floats(&case["x"]);
        let y = parse_floats(&case["y"]);
        let default_spec = |method| create_spec(method, x.len());
        let variants = [
            (
                "pq slow",
                ImageSpec {
                    kind: FrameKind::LowFrequency,
                    ..default_spec(Method::Pq)
                },
            ),
            (
                "rec threshold",
                ImageSpec {
                    threshold: Some(1.0),
                    ..default_spec(Method::Rec)
                },
            ),
            (
                "mtf 3 bins",
                ImageSpec {
                    bin_count: 3,
                    ..default_spec(Method::Mtf)
                },
            ),
        ];
        for (key, spec) in Method::ALL
            .map(|method| (method.name(), default_spec(method)))
            .into_iter()
            .chain(variants)
        {
            assert_close(
                &compute_image(spec, &x, &y),
                &parse_floats(&case[key]),
                &format!("{key} of {}", case["name"]),
            );
        }

        // Compare complex values: a phase is undefined at zero magnitude, and wraps at 2π.
        let parts = |magnitudes: &[f32], phases: &[f32]| -> Vec<f32> {
            magnitudes
                .iter()
                .zip(phases)
                .flat_map(|(magnitude, phase)| [magnitude * phase.cos(), magnitude * phase.sin()])
                .collect()
        };
        let both = compute_image(
            ImageSpec {
                phase: true,
                ..default_spec(Method::Dfia)
            },
            &x,
            &y,
        );
        let (magnitudes, phases) = both.split_at(both.len() / 2);
        let expected = parts(
            &parse_floats(&case["dfia"]),
            &parse_floats(&case["dfia phase"]),
        );
        assert_close(
            &parts(magnitudes, phases),
            &expected,
            &format!("phase of {}", case["name"]),
        );
        assert!(phases.iter().all(|phase| phase.abs() <= TAU / 2.0));
    }
}

#[test]
fn filters_equal_scipy() {
    let filters = &load_fixtures()["filters"];
    let signal = parse_floats(&filters["signal"]);
    assert_close(
        &median_filter(&signal, 21),
        &parse_floats(&filters["median 21"]),
        "median",
    );
    assert_close(
        &downsample(&signal, 5),
        &parse_floats(&filters["every 5th"]),
        "downsample",
    );
    for width in [3, 4, 55, 60, 77] {
        let key = format!("cycle {width}");
        let mut cycle = vec![f32::NAN; width];
        CycleResampler::new(signal.len(), width).apply(&signal, &mut cycle);
        assert_close(&cycle, &parse_floats(&filters[&key]), &key);
    }
}

#[test]
fn a_delay_shifts_the_cycle() {
    let wave = |cycles: f32| (TAU * cycles).sin() + 0.3 * (3.0 * TAU * cycles + 1.0).cos();
    let cycle = |width: usize, delay: f32| {
        (0..width)
            .map(|index| wave(index as f32 / width as f32 - delay))
            .collect::<Vec<_>>()
    };
    for width in [7, 20] {
        let mut delayed = vec![f32::NAN; width];
        CycleResampler::with_delay(width, width, 0.03).apply(&cycle(width, 0.0), &mut delayed);
        assert_close(&delayed, &cycle(width, 0.03), "delayed");
    }
}

#[test]
fn the_median_excludes_nan() {
    let filtered = median_filter(&[1.0, f32::NAN, 9.0, 3.0, 4.0], 3);
    assert!(filtered[1].is_nan());
    assert_eq!(
        [filtered[0], filtered[2], filtered[3], filtered[4]],
        [1.0, 6.0, 4.0, 3.5]
    );
}

#[test]
fn a_fitted_scale_preserves_amplitude() {
    let small = [0.0, 0.0, 5.0, 5.0];
    let large = [0.0, 0.0, 2_000.0, 2_000.0];
    for method in [Method::Gaf, Method::Mtf] {
        assert_eq!(
            compute_image(create_spec(method, 4), &small, &[]),
            compute_image(create_spec(method, 4), &large, &[])
        );
        let mut fitted = ImageSpec {
            fitted_scale: true,
            ..create_spec(method, 4)
        };
        fitted.fit(
            &(0..2_000).map(|watts| watts as f32).collect::<Vec<_>>(),
            &[],
        );
        assert_ne!(
            compute_image(fitted.clone(), &small, &[]),
            compute_image(fitted, &large, &[])
        );
    }
}

#[test]
fn invalid_specs_are_rejected() {
    let invalid_specs = [
        create_spec(Method::Pq, 2),
        create_spec(Method::Pq, usize::MAX),
        create_spec(Method::Vi, 55),
        ImageSpec {
            maxima: Some([f32::NAN, 1.0]),
            ..create_spec(Method::Vi, 55)
        },
        ImageSpec {
            maxima: Some([1.0, 1.0]),
            kind: FrameKind::LowFrequency,
            ..create_spec(Method::Vi, 30)
        },
        ImageSpec {
            threshold: Some(-1.0),
            ..create_spec(Method::Rec, 55)
        },
        ImageSpec {
            range: Some([1.0, 0.0]),
            ..create_spec(Method::Gaf, 55)
        },
        ImageSpec {
            fitted_scale: true,
            ..create_spec(Method::Gaf, 55)
        },
        ImageSpec {
            bin_count: 0,
            ..create_spec(Method::Mtf, 55)
        },
        ImageSpec {
            edges: Some(vec![0.0; 9]),
            ..create_spec(Method::Mtf, 55)
        },
    ];
    for spec in invalid_specs {
        assert!(
            Imager::new(std::slice::from_ref(&spec)).is_err(),
            "{spec:?}"
        );
    }
    assert!(Imager::new(&[]).is_err());
    assert!(Imager::new(&[create_spec(Method::Pq, 55), create_spec(Method::Rec, 30)]).is_err());
}

#[test]
fn frames_are_padded_with_the_edge_samples() {
    let mut frame = [0.0; 4];
    copy_frame_ending_at(&[1.0, 2.0, 3.0], 1, &mut frame);
    assert_eq!(frame, [1.0, 1.0, 1.0, 2.0]);
    copy_frame_ending_at(&[1.0, 2.0, 3.0], 4, &mut frame);
    assert_eq!(frame, [2.0, 3.0, 3.0, 3.0]);
    assert!(
        split_frames(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 3, 2).eq([[1.0, 2.0, 3.0], [3.0, 4.0, 5.0]])
    );
}

#[test]
fn noise_has_the_requested_fraction_of_the_rms() {
    let mut signal = vec![200.0; 40_000];
    assert_eq!(
        Standardiser::fit(signal.clone()),
        Standardiser {
            mean: 200.0,
            deviation: 1.0
        }
    );
    add_noise(&mut signal, 10.0, 1);
    let scale = Standardiser::fit(signal.into_iter().chain([f32::NAN]));
    assert!(
        (scale.mean - 200.0).abs() < 0.4 && (scale.deviation - 20.0).abs() < 0.3,
        "{scale:?}"
    );
    assert!((scale.apply(240.0) - 2.0).abs() < 0.05 && (scale.invert(-1.0) - 180.0).abs() < 0.7);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stacked_batch_is_finite_and_equals_single_images(
        width in 3..40usize,
        samples in prop::collection::vec(
            prop_oneof![8 => -9.0..9.0f32, 1 => prop::num::f32::ANY],
            240,
        ),
    ) {
        let x = &samples[..3 * width];
        let y = &samples[120..][..3 * width];
        let specs = Method::ALL.map(|method| {
            ImageSpec { phase: true, maxima: Some([5.0, 7.0]), ..create_spec(method, width) }
        });
        let stack = Imager::new(&specs).unwrap();
        let mut batch = vec![f32::NAN; 3 * stack.image_len()];
        stack.compute_batch(x, y, &mut batch);
        prop_assert!(batch.iter().all(|cell| cell.is_finite()));

        let mut singles = Vec::new();
        for (x, y) in x.chunks(width).zip(y.chunks(width)) {
            for spec in specs.chunks(1) {
                let imager = Imager::new(spec).unwrap();
                let mut image = vec![0.0; imager.image_len()];
                imager.compute_image(x, y, &mut image, &mut imager.create_scratch());
                singles.extend(image);
            }
        }
        prop_assert_eq!(batch, singles);
    }

    #[test]
    fn every_width_fills_every_cell(x in prop::collection::vec(-9.0..9.0f32, 3..70)) {
        let y: Vec<f32> = x.iter().map(|x| x * x).collect();
        let products: Vec<f32> = x.iter().flat_map(|x| y.iter().map(move |y| x * y)).collect();
        prop_assert_eq!(compute_image(create_spec(Method::Pq, x.len()), &x, &y), products);

        let above = |value: &f32| *value > 0.0;
        let pairs = || x.iter().zip(&x[1..]);
        let probability = |from: &f32, to: &f32| {
            let leaving = || pairs().filter(|(a, _)| above(a) == above(from));
            let count = leaving().filter(|(_, b)| above(b) == above(to)).count();
            count as f32 / leaving().count().max(1) as f32
        };
        let probabilities: Vec<f32> =
            x.iter().flat_map(|from| x.iter().map(|to| probability(from, to))).collect();
        let by_sign = ImageSpec {
            bin_count: 2,
            edges: Some(vec![0.0]),
            ..create_spec(Method::Mtf, x.len())
        };
        prop_assert_eq!(compute_image(by_sign, &x, &y), probabilities);
    }
}
