use fastrand::Rng;

use super::{BASE_LOAD, PUMP_VARS_PER_WATT, UNMETERED_LOAD, build_options, prepare_run};
use crate::augmentation::MixingAugmenter;
use crate::setup::{InitialNetwork, PreparedData};
use crate::window::Window;

/// Returns 200 pairs of an original window and its augmented copy, after `epochs` passes over the
/// data.
fn augment_windows(epochs: f64) -> Vec<[Window; 2]> {
    let options = build_options(1);
    let (PreparedData { card, data, .. }, InitialNetwork { spec, .. }) =
        prepare_run(20_000, &options);
    let augmenter = MixingAugmenter::new(&data, &card, &spec.decoder);
    let mut random = Rng::with_seed(2);
    let augment_window = |index: usize| {
        let rows = 1_000 + 90 * index..1_200 + 90 * index;
        let [original, mut augmented] =
            [(); 2].map(|()| Window::new(&data, &card, &spec, rows.clone(), 0));
        augmenter.augment_window(&mut augmented, epochs, &mut random);
        [original, augmented]
    };
    (0..200).map(augment_window).collect()
}

/// Returns the active and reactive power that the labels leave of the mains, in each labelled row.
fn compute_residuals(window: &Window) -> Vec<Option<[f32; 2]>> {
    let rows = window
        .readings
        .as_chunks()
        .0
        .iter()
        .zip(window.labels.as_chunks().0);
    let compute_residual = |([p, q], [heater, pump]): (&[f32; 2], &[f32; 2])| {
        Some([p - heater - pump, q - PUMP_VARS_PER_WATT * pump]).filter(|[p, _]| !p.is_nan())
    };
    rows.map(compute_residual).collect()
}

/// Returns the change that augmentation made to each residual.
fn compute_residual_changes([original, augmented]: &[Window; 2]) -> Vec<[f32; 2]> {
    let pairs = compute_residuals(original)
        .into_iter()
        .zip(compute_residuals(augmented));
    pairs
        .filter_map(|(old, new)| old.zip(new))
        .map(|(old, new)| [new[0] - old[0], new[1] - old[1]])
        .collect()
}

fn has_swapped_labels([original, augmented]: &[Window; 2]) -> bool {
    original
        .labels
        .iter()
        .zip(&augmented.labels)
        .any(|(old, new)| (old - new).abs() > 500.0)
}

#[test]
fn first_epochs_shift_only_the_base_load() {
    let mut shifts = Vec::new();
    for pair in augment_windows(1.0) {
        let changes = compute_residual_changes(&pair);
        assert!(!has_swapped_labels(&pair));
        assert!(
            changes
                .iter()
                .all(|[p, _]| (p - changes[0][0]).abs() < 0.01)
        );
        shifts.push(changes[0][0]);
    }
    // The deviation is 3 % of the mains' range, which is 5,700 W at most.
    let deviation =
        (shifts.iter().map(|shift| shift * shift).sum::<f32>() / shifts.len() as f32).sqrt();
    assert!((BASE_LOAD..200.0).contains(&deviation), "{deviation}");
}

#[test]
fn mixing_keeps_the_labels_consistent_with_both_mains_channels() {
    let pairs = augment_windows(100.0);
    let mut added_load_count = 0;
    for pair in &pairs {
        let changes = compute_residual_changes(pair);
        let base_shift = changes
            .iter()
            .map(|[p, _]| *p)
            .fold(f32::INFINITY, f32::min);
        // The unmetered load is added at 0.4 to 1.4 times its size.
        let added_sizes = 0.39 * UNMETERED_LOAD..1.41 * UNMETERED_LOAD;
        // Where both the window and the source are held out, the added load includes metered
        // appliances.
        let is_fully_labelled = pair[0].labels.iter().all(|label| !label.is_nan());
        for [p, q] in &changes {
            let is_expected_size = p - base_shift < 1.0 || added_sizes.contains(&(p - base_shift));
            assert!(
                is_expected_size || !is_fully_labelled,
                "{p} over {base_shift}"
            );
            assert!(
                (q - changes[0][1]).abs() < 5.0 || !is_fully_labelled,
                "{q} after {}",
                changes[0][1]
            );
        }
        added_load_count += usize::from(changes.iter().any(|[p, _]| p - base_shift > 1.0));
    }
    // Each of two appliances is swapped with probability 0.5, and half of the mains is unmetered.
    let swap_count = pairs.iter().filter(|pair| has_swapped_labels(pair)).count();
    assert!((125..175).contains(&swap_count), "{swap_count}");
    assert!((80..135).contains(&added_load_count), "{added_load_count}");
}

#[test]
fn mixing_never_labels_a_held_out_row() {
    let pairs = augment_windows(100.0);
    let label_pairs = pairs
        .iter()
        .flat_map(|[original, augmented]| original.labels.iter().zip(&augmented.labels));
    let held_out: Vec<f32> = label_pairs
        .filter(|(old, _)| old.is_nan())
        .map(|(_, new)| *new)
        .collect();
    assert!(held_out.len() > 1_000 && held_out.iter().all(|label| label.is_nan()));
}
