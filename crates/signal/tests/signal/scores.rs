use proptest::collection::vec;
use proptest::prelude::*;
use wattsplit_signal::{Quantity, on_threshold, score};

use crate::{MINUTE, NAN, START, minutes, seeded};

#[track_caller]
fn assert_near(value: Option<f64>, expected: f64) {
    assert!(
        (value.unwrap() - expected).abs() < 1e-9,
        "{value:?} is not {expected}"
    );
}

#[test]
fn scores_match_a_worked_example() {
    let truth = minutes(&[
        ("fridge", &[100.0, 100.0, 0.0, 0.0]),
        ("kettle", &[0.0, 2_000.0, NAN, 10.0]),
    ]);
    let estimate = minutes(&[
        ("fridge", &[80.0, 0.0, 40.0, 0.0]),
        ("kettle", &[0.0, 2_100.0, 500.0, 0.0]),
        ("other", &[1.0; 4]),
        ("sauna", &[1.0; 4]),
    ]);
    let score = score(&estimate, &truth).unwrap();
    let (fridge, kettle) = (&score.appliances["fridge"], &score.appliances["kettle"]);
    assert_eq!((score.rows, score.appliances.len(), kettle.rows), (4, 2, 3));
    assert_eq!((fridge.threshold, kettle.threshold), (25.0, 500.0));
    assert_near(fridge.accuracy, 1.0 - 160.0 / 400.0);
    assert_near(fridge.mae, 40.0);
    assert_near(fridge.sae, 80.0 / 200.0);
    assert_near(fridge.rmse, 3_000.0_f64.sqrt());
    assert_near(fridge.f1, 0.5);
    assert_near(kettle.f1, 1.0);
    assert_near(Some(kettle.true_energy), 2_010.0 / 60_000.0);
    assert_near(score.accuracy, 1.0 - 270.0 / 4_420.0);
    assert_near(score.mae, (40.0 + 110.0 / 3.0) / 2.0);
    assert_near(score.sae, (80.0 + 90.0) / 2_210.0);
}

#[test]
fn totals_are_of_absolute_values() {
    let score = score(
        &minutes(&[("pump.q", &[-50.0, 100.0])]),
        &minutes(&[("pump.q", &[-100.0, 100.0])]),
    )
    .unwrap();
    assert_near(score.accuracy, 1.0 - 50.0 / 400.0);
    assert_near(score.sae, 0.25);
}

#[test]
fn an_undefined_score_is_none() {
    let (idle, unmeasured) = (
        minutes(&[("oven", &[0.0; 2])]),
        minutes(&[("oven", &[NAN; 2])]),
    );
    let of_idle = score(&idle, &idle).unwrap();
    let oven = &of_idle.appliances["oven"];
    assert_eq!(
        [of_idle.accuracy, of_idle.sae, oven.f1, oven.mae],
        [None, None, None, Some(0.0)]
    );
    assert_eq!(score(&idle, &unmeasured).unwrap().mae, None);
}

#[test]
fn the_threshold_is_at_least_15_watts() {
    assert_eq!(
        [[0.0, 5.0], [0.0, 40.0]].map(|watts| on_threshold(watts, Quantity::P)),
        [15.0; 2]
    );
    assert_eq!(on_threshold([0.01, 8.0], Quantity::I), 2.0);
}

#[test]
fn only_shared_times_count_at_the_longer_period() {
    let truth = minutes(&[("fridge", &[0.0, 0.0, 100.0, 300.0, 50.0, 50.0])]);
    let coarse = truth
        .between(Some(START + 2 * MINUTE), None)
        .resample("2m".parse().unwrap())
        .unwrap();
    let both = score(&coarse, &truth).unwrap();
    assert_eq!((both.rows, both.accuracy), (2, Some(1.0)));
    assert!(
        score(&truth.rows(0..2), &truth.rows(2..4))
            .unwrap_err()
            .to_string()
            .contains("no time")
    );
    assert!(
        score(&minutes(&[("oven", &[1.0])]), &truth)
            .unwrap_err()
            .to_string()
            .contains("no appliance")
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_share_of_the_truth_scores_between_a_half_and_one(watts in vec(1..3_000_u16, 1..50), quarters in 0..=4_u8) {
        let share = f32::from(quarters) / 4.0;
        let table = |share: f32| minutes(&[("oven", &watts.iter().map(|watts| share * f32::from(*watts)).collect::<Vec<_>>())]);
        let score = score(&table(share), &table(1.0)).unwrap();
        assert_near(score.accuracy, 0.5 + f64::from(share) / 2.0);
        assert_near(score.sae, 1.0 - f64::from(share));
    }
}
