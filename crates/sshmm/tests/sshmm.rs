//! Tests on simulated loads that switch at random.

use wattsplit_sshmm::{Sshmm, TrainingSegment};

/// Returns the mains and the row-major load powers. Each load is off or at its entry in `powers`.
fn simulate_home(powers: &[f32], row_count: usize, seed: u64) -> (Vec<f32>, Vec<f32>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut current_powers = vec![0.0; powers.len()];
    let mut mains = Vec::new();
    let mut loads = Vec::new();
    for _ in 0..row_count {
        for (load, power) in current_powers.iter_mut().zip(powers) {
            if rng.f32()
                < if *load > 0.0 {
                    0.1
                } else {
                    0.03 / powers.len() as f32
                }
            {
                *load = power - *load;
            }
        }
        mains.push(current_powers.iter().sum::<f32>() + powers[0] * (0.5 + 0.02 * rng.f32()));
        loads.extend(&current_powers);
    }
    (mains, loads)
}

fn fit_model(mains: &[f32], loads: &[f32]) -> Sshmm {
    Sshmm::fit(&[TrainingSegment { mains, loads }]).unwrap()
}

fn decode_all(model: &Sshmm, mains: &[f32]) -> Vec<f32> {
    let mut state = model.create_state();
    let mut estimate = vec![f32::NAN; mains.len() * model.load_count()];
    for (reading, estimates) in mains.iter().zip(estimate.chunks_mut(model.load_count())) {
        model.decode_step(&mut state, *reading, estimates);
    }
    estimate
}

fn compute_accuracy(model: &Sshmm, powers: &[f32]) -> f32 {
    let (mains, loads) = simulate_home(powers, 5000, 99);
    let error: f32 = decode_all(model, &mains)
        .iter()
        .zip(&loads)
        .map(|(estimated, actual)| (estimated - actual).abs())
        .sum();
    1.0 - error / (2.0 * loads.iter().sum::<f32>())
}

#[test]
fn learns_watts_and_amperes_alike() {
    for powers in [[100.0, 700.0, 2000.0], [0.4, 3.0, 8.7]] {
        let (mains, loads) = simulate_home(&powers, 20_000, 1);
        assert!(compute_accuracy(&fit_model(&mains, &loads), &powers) > 0.99);
    }
}

#[test]
fn twenty_four_loads_need_few_super_states() {
    let powers: Vec<f32> = (0..24).map(|load| 60.0 * 1.19_f32.powi(load)).collect();
    let (mains, loads) = simulate_home(&powers, 50_000, 1);
    let model = fit_model(&mains, &loads);
    assert!(model.super_state_count() < 1000 && model.to_bytes().len() < 500_000);
    assert!(compute_accuracy(&model, &powers) > 0.9);
}

#[test]
fn history_distinguishes_loads_of_equal_power() {
    // Both loads use 500 W, but the washer always heats first.
    let cycle = [
        [0.0, 0.0],
        [2000.0, 0.0],
        [500.0, 0.0],
        [500.0, 0.0],
        [0.0, 0.0],
        [0.0, 500.0],
        [0.0, 500.0],
    ];
    let mains = cycle.map(|[washer, pump]| washer + pump);
    let model = fit_model(&mains.repeat(50), &cycle.as_flattened().repeat(50));
    assert_eq!(decode_all(&model, &mains), cycle.as_flattened());
}

#[test]
fn learns_loads_that_were_never_metered_together() {
    let powers = [100.0, 700.0, 2000.0];
    let (mains, mut loads) = simulate_home(&powers, 40_000, 1);
    for (index, load) in loads.iter_mut().enumerate() {
        if index / 30_000 != index % 3 {
            *load = f32::NAN;
        }
    }
    assert!(compute_accuracy(&fit_model(&mains, &loads), &powers) > 0.97);
}

#[test]
fn unseen_readings_map_to_the_nearest_observed() {
    let kettle = [0.0, 0.0, 2000.0].repeat(20);
    let readings = [f32::NAN, -500.0, 300.0, 1700.0, f32::NAN, f32::INFINITY];
    assert_eq!(
        decode_all(&fit_model(&kettle, &kettle), &readings),
        [0.0, 0.0, 0.0, 2000.0, 2000.0, 2000.0]
    );
}

#[test]
fn fit_accepts_one_row_and_rejects_invalid_data() {
    assert_eq!(
        decode_all(&fit_model(&[5.0], &[3.0]), &[0.0, 9.0]),
        [3.0, 3.0]
    );
    assert!(Sshmm::fit(&[]).is_err());
    assert!(
        Sshmm::fit(&[TrainingSegment {
            mains: &[1.0, 2.0],
            loads: &[1.0, 2.0, 3.0]
        }])
        .is_err()
    );
    let unmeasured = Sshmm::fit(&[TrainingSegment {
        mains: &[1.0],
        loads: &[1.0, f32::NAN],
    }]);
    assert!(
        unmeasured
            .unwrap_err()
            .to_string()
            .contains("load 2 is never measured")
    );
}

#[test]
fn decode_step_does_not_allocate_and_reset_clears_history() {
    let (mains, loads) = simulate_home(&[100.0, 110.0, 210.0, 320.0], 5000, 1);
    let model = fit_model(&mains, &loads);
    let mut state = model.create_state();
    let mut estimates = [0.0; 4];
    let allocations = allocation_counter::measure(|| {
        mains
            .iter()
            .for_each(|reading| model.decode_step(&mut state, *reading, &mut estimates));
    });
    assert_eq!(allocations.count_total, 0);
    for reading in &mains[..500] {
        state.reset();
        model.decode_step(&mut state, *reading, &mut estimates);
        assert_eq!(decode_all(&model, &[*reading]), estimates);
    }
}

#[test]
fn bytes_round_trip_and_corruption_never_panics() {
    let (mains, loads) = simulate_home(&[100.0, 700.0], 2000, 1);
    let model = fit_model(&mains, &loads);
    let bytes = model.to_bytes();
    assert_eq!(Sshmm::from_bytes(&bytes).unwrap(), model);
    assert_eq!(fit_model(&mains, &loads).to_bytes(), bytes);
    assert!((0..bytes.len()).all(|end| Sshmm::from_bytes(&bytes[..end]).is_err()));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut corrupt_bytes = bytes.clone();
        corrupt_bytes[rng.usize(..bytes.len())] = rng.u8(..);
        if let Ok(model) = Sshmm::from_bytes(&corrupt_bytes) {
            assert!(
                decode_all(&model, &mains[..100])
                    .iter()
                    .all(|power| power.is_finite())
            );
        }
    }
}
