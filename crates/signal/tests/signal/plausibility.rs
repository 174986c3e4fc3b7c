use wattsplit_signal::{Period, SpikeFilter, StuckDetector};

fn find_spikes(name: &str, typical: f32, values: &[f32]) -> Vec<usize> {
    let mut filter = SpikeFilter::new(&name.into(), typical);
    let indices = Vec::from_iter(
        (0..values.len()).filter(|index| filter.filter_value(values[*index]).is_nan()),
    );
    assert_eq!(filter.spike_count(), indices.len());
    indices
}

fn count_stuck_rows(
    name: &str,
    period: Period,
    varying: &[f32],
    value: f32,
    row_count: usize,
) -> usize {
    let Some(mut detector) = StuckDetector::for_column(&name.into(), period) else {
        return 0;
    };
    let values = varying
        .iter()
        .copied()
        .chain(std::iter::repeat_n(value, row_count));
    values.filter(|value| detector.push(*value)).count()
}

#[test]
fn spikes_and_repeated_error_codes_are_rejected() {
    assert_eq!(
        find_spikes("mains.p", 400.0, &[400.0, 1e9, 43e3, -655_350.0, 500.0]),
        [1, 3]
    );
    assert_eq!(find_spikes("mains.p", 400.0, &[655_350.0; 8]).len(), 8);
    assert_eq!(find_spikes("mains.i", 2.0, &[190.0, 6_553.5]), [1]);
    assert!(find_spikes("extra.pressure", 0.0, &[101_325.0]).is_empty());
}

#[test]
fn a_site_larger_than_a_home_passes() {
    assert!(find_spikes("mains.p", 300e3, &[280e3, 2e6, 310e3]).is_empty());
    let sustained = [2e3, 150e3, 151e3, 149e3, 152e3, 150e3, 2e3, 300e3];
    assert_eq!(find_spikes("mains.p", 2e3, &sustained), [1, 2, 3, 4]);
}

#[test]
fn a_fine_meter_that_repeats_a_load_for_six_hours_is_stuck() {
    assert_eq!(
        count_stuck_rows("mains.p", Period::MINUTE, &[400.0, 401.0], 1_234.0, 400),
        41
    );
    assert_eq!(
        count_stuck_rows("mains.l1.p", Period::HOUR, &[400.0, 401.0], 1_234.0, 50),
        3
    );
}

#[test]
fn an_empty_home_a_coarse_meter_and_a_steady_appliance_are_not_stuck() {
    assert_eq!(
        count_stuck_rows("mains.p", Period::MINUTE, &[400.0, 400.1], 40.0, 9_000),
        0
    );
    assert_eq!(
        count_stuck_rows("mains.p", Period::HOUR, &[400.0, 500.0], 300.0, 9_000),
        0
    );
    assert_eq!(
        count_stuck_rows("heater", Period::MINUTE, &[400.0, 401.0], 1_234.0, 9_000),
        0
    );
}
