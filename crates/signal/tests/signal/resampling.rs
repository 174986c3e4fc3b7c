use proptest::collection::vec;
use proptest::prelude::*;
use wattsplit_signal::{Period, PushOutcome, Resampler, SECOND, Time};

use crate::{MINUTE, NAN, START, mains, rows, seeded};

type Reading = (Time, f32);

/// Pushes `readings` as a live caller does, and returns the rows emitted so far.
fn push_live(resampler: &mut Resampler, readings: &[Reading]) -> Vec<Reading> {
    let mut output = Vec::new();
    for (time, value) in readings {
        resampler.push(*time, &[*value], |start, means| {
            output.push((start, means[0]))
        });
        resampler.close_if_complete(|start, means| output.push((start, means[0])));
    }
    output
}

fn resample_live(readings: &[Reading]) -> Vec<Reading> {
    let mut resampler = Resampler::new(Period::MINUTE, 1);
    let mut output = push_live(&mut resampler, readings);
    resampler.close(|start, means| output.push((start, means[0])));
    output
}

fn resample_file(readings: &[Reading]) -> Vec<Reading> {
    rows(&mains(Some(Period::MINUTE), readings))
}

fn numbered(times: impl IntoIterator<Item = Time>) -> Vec<Reading> {
    times
        .into_iter()
        .enumerate()
        .map(|(index, time)| (time, index as f32))
        .collect()
}

/// Readings from `START`, each given as its value and the microseconds until the next.
fn from_steps(steps: impl IntoIterator<Item = (f32, Time)>) -> Vec<Reading> {
    let mut time = START;
    let to_reading = |(value, step)| {
        time += step;
        (time - step, value)
    };
    steps.into_iter().map(to_reading).collect()
}

/// The reference: the integral of the sample-and-hold signal over `start..end`, in watt-microseconds.
fn integrate(readings: &[Reading], start: Time, end: Time) -> f64 {
    let ends = readings
        .iter()
        .skip(1)
        .map(|reading| reading.0)
        .chain([Time::MAX]);
    let area = |((from, value), until): (&Reading, Time)| {
        f64::from(*value) * (until.min(end) - start.max(*from)).max(0) as f64
    };
    readings.iter().zip(ends).map(area).sum()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_interval_is_the_time_weighted_mean(
        period in prop::sample::select(vec![SECOND, 10 * SECOND, MINUTE, 5 * MINUTE]),
        steps in vec((-500.0..5_000_f32, prop_oneof![0.001..0.1, 0.1..1.65]), 2..300),
    ) {
        // The first step is short, so that the meter is not taken for one with a reading each period.
        let steps = [(0.0, 0.01)].into_iter().chain(steps);
        let readings = from_steps(steps.map(|(value, step)| (value, (step * period as f64) as Time)));
        let output = rows(&mains(Some(Period::new(period).unwrap()), &readings));
        prop_assert_eq!(output.len() as Time, (readings[readings.len() - 1].0 - START) / period + 1);
        for (start, mean) in output {
            let expected = integrate(&readings, start, start + period) / period as f64;
            prop_assert!((f64::from(mean) - expected).abs() < 0.01, "{mean} for {expected}");
        }
    }

    /// Covers spacings from a hundredth of a period to four periods, and loads that depend on the spacing.
    #[test]
    fn energy_is_conserved_for_any_spacing(
        min_step in 0.01..1.0,
        step_range in 0.0..3.0,
        draws in vec((0.0..1.0, 0.0..500_f32), 3_000),
    ) {
        let to_step = |(fraction, noise): (f64, f32)| {
            let step = min_step + fraction * step_range;
            (noise + if fraction < 0.3 { 3_000.0 } else { 100.0 }, (step * MINUTE as f64) as Time)
        };
        let readings = from_steps(draws.into_iter().map(to_step));
        let output = resample_file(&readings);
        let energy: f64 = output.iter().map(|row| f64::from(row.1) * MINUTE as f64).sum();
        let expected = integrate(&readings, START, output[output.len() - 1].0 + MINUTE);
        prop_assert!((energy / expected - 1.0).abs() < 0.01, "{energy} for {expected}");
    }

    #[test]
    fn jitter_makes_neither_gaps_nor_collisions(offset in 0..60_i64, jitters in vec(-5_000..=5_000_i64, 100..300)) {
        let stamp = |(row, jitter): (usize, &Time)| START + row as Time * MINUTE + offset * SECOND + jitter * 1_000;
        let readings = numbered(jitters.iter().enumerate().map(stamp));
        let table = mains(None, &readings);
        prop_assert_eq!(table.period(), Period::MINUTE);
        prop_assert_eq!(table.len(), readings.len());
        prop_assert_eq!(table.times()[table.len() - 1] - table.times()[0], (table.len() as Time - 1) * MINUTE);
        for (row, reading) in rows(&table).iter().zip(&readings) {
            prop_assert!(row.1 == reading.1 && (row.0 - reading.0).abs() < MINUTE);
        }
    }

    #[test]
    fn order_and_repeats_change_nothing(
        slots in proptest::sample::subsequence((0..200).collect::<Vec<Time>>(), 150).prop_shuffle(),
    ) {
        let reading = |slot: &Time| (START + slot * MINUTE, *slot as f32);
        let mut sorted: Vec<_> = slots.iter().map(reading).collect();
        let repeats = sorted[..20].iter().map(|(time, _)| (*time, -1.0));
        let messy: Vec<_> = sorted.iter().copied().chain(repeats).collect();
        sorted.sort_by_key(|(time, _)| *time);
        prop_assert_eq!(rows(&mains(None, &messy)), sorted);
    }

    #[test]
    fn any_timestamps_give_rising_rows_on_the_grid(steps in vec(0..2_000_000_i64, 1..200), scale in 1..1_000_i64) {
        let readings = from_steps(steps.iter().enumerate().map(|(index, step)| (index as f32, step * scale)));
        for output in [resample_file(&readings), resample_live(&readings)] {
            prop_assert!(output.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1));
            prop_assert!(output.iter().all(|row| row.0 % MINUTE == 0 && row.1.is_finite()));
        }
    }
}

/// Each minute has 10 s at 3,000 W reported every second, then 50 s at 100 W reported every 10 s.
fn generate_load_dependent_readings(minute_count: usize) -> Vec<Reading> {
    let minute = [vec![(3_000.0, SECOND); 10], vec![(100.0, 10 * SECOND); 5]].concat();
    from_steps(minute.repeat(minute_count))
}

#[test]
fn rows_that_come_faster_under_load_are_weighted_by_time() {
    let readings = generate_load_dependent_readings(20);
    let expected = Vec::from_iter((0..20).map(|minute| (START + minute * MINUTE, 35_000.0 / 60.0)));
    assert_eq!(resample_file(&readings), expected);
    assert_eq!(resample_live(&readings), expected);
    let table = mains(None, &readings);
    assert_eq!(table.period().micros(), 10 * SECOND);
    assert_eq!(
        table.columns()[0].values.iter().sum::<f32>(),
        20.0 * 3_500.0
    );
}

#[test]
fn a_recurring_idle_step_is_held_and_a_single_outage_is_a_gap() {
    let burst = vec![(2_000.0, SECOND); 60];
    let outage = from_steps([&burst[..], &[(100.0, 5 * MINUTE)], &burst].concat());
    assert_eq!(
        resample_file(&outage),
        [
            (START, 2_000.0),
            (START + MINUTE, 100.0),
            (START + 6 * MINUTE, 2_000.0)
        ]
    );

    let cycle = [&burst[..], &[(100.0, 5 * MINUTE); 3]].concat();
    let output = resample_file(&from_steps([&cycle.repeat(2)[..], &burst].concat()));
    let second_cycle = Vec::from_iter(
        output
            .iter()
            .filter(|row| row.0 >= START + 16 * MINUTE)
            .map(|row| row.1),
    );
    assert_eq!(
        second_cycle,
        [&[2_000.0][..], &[100.0; 15], &[2_000.0]].concat()
    );
}

#[test]
fn a_sample_is_not_held_through_a_long_outage_within_one_period() {
    let steps = [
        vec![(100.0, 10 * SECOND); 30],
        vec![(3_000.0, 50 * MINUTE)],
        vec![(100.0, 10 * SECOND); 30],
    ];
    let table = mains(Some(Period::HOUR), &from_steps(steps.concat()));
    assert_eq!(
        rows(&table),
        [(START, (100.0 * 10.0 + 3_000.0 * 11.0) / 21.0)]
    );
}

#[test]
fn a_steady_meter_does_not_wait_for_the_next_interval_even_after_a_gap() {
    for step in [1, 10, 30, 60] {
        let seconds = (0..1_200)
            .step_by(step)
            .filter(|second| !(300..600).contains(second));
        let readings = numbered(seconds.map(|second| START + second * SECOND));
        let output = push_live(&mut Resampler::new(Period::MINUTE, 1), &readings);
        assert_eq!(
            (output.len(), output),
            (15, resample_file(&readings)),
            "every {step} s"
        );
    }
}

#[test]
fn the_first_interval_is_the_mean_of_all_its_readings() {
    let readings = numbered((0..6).map(|index| START + index * 10 * SECOND));
    assert_eq!(
        push_live(&mut Resampler::new(Period::MINUTE, 1), &readings),
        [(START, 2.5)]
    );
}

#[test]
fn an_irregular_meter_gives_the_same_rows_live_and_from_a_file() {
    let steps = [50, 70, 5, 65, 62, 9, 9, 9, 80, 61, 3].repeat(40);
    let readings = from_steps(
        steps
            .iter()
            .enumerate()
            .map(|(index, step)| (index as f32, step * SECOND)),
    );
    assert_eq!(resample_live(&readings), resample_file(&readings));
}

#[test]
fn silence_holds_the_last_reading_unless_the_connection_was_interrupted() {
    for (is_interrupted, expected) in [(false, vec![1_550.0, 100.0, 100.0]), (true, vec![1_550.0])]
    {
        let mut resampler = Resampler::new(Period::MINUTE, 1);
        resampler.set_max_silence(10 * MINUTE);
        push_live(
            &mut resampler,
            &[(START, 3_000.0), (START + 30 * SECOND, 100.0)],
        );
        if is_interrupted {
            resampler.interrupt();
        }
        let output = push_live(&mut resampler, &[(START + 3 * MINUTE, 500.0)]);
        assert_eq!(
            Vec::from_iter(output.iter().map(|row| row.1.round())),
            expected
        );
    }
}

#[test]
fn a_partial_interval_keeps_its_energy_at_another_period() {
    let mut hourly = Resampler::new(Period::HOUR, 1);
    push_live(
        &mut hourly,
        &from_steps([(100.0, MINUTE), (300.0, MINUTE), (700.0, 0)]),
    );
    let mut output = Vec::new();
    let mut resampler = Resampler::from_partial(
        Period::MINUTE,
        &hourly.to_partial().unwrap(),
        |start, means| {
            output.push((start, means[0]));
        },
    );
    output.extend(push_live(&mut resampler, &[(START + 3 * MINUTE, 0.0)]));
    assert_eq!(
        output,
        [
            (START, 200.0),
            (START + MINUTE, 200.0),
            (START + 2 * MINUTE, 700.0)
        ]
    );
}

#[test]
fn a_duplicate_only_fills_empty_columns_and_an_older_reading_is_dropped() {
    let (mut resampler, mut output) = (Resampler::new(Period::MINUTE, 2), Vec::new());
    let readings = [
        (START, [1.0, NAN]),
        (START, [7.0, 2.0]),
        (START - SECOND, [9.0, 9.0]),
    ];
    let outcomes =
        readings.map(|(time, values)| resampler.push(time, &values, |_, _| panic!("still open")));
    resampler.close(|_, means| output.extend_from_slice(means));
    assert_eq!(
        outcomes,
        [PushOutcome::Used, PushOutcome::Duplicate, PushOutcome::Late]
    );
    assert_eq!(output, [1.0, 2.0]);
}

#[test]
fn a_column_that_an_interval_lacks_is_unmeasured_and_not_held() {
    let (mut resampler, mut output) = (Resampler::new(Period::MINUTE, 2), Vec::new());
    for (second, plug) in [
        (0, 10.0),
        (20, NAN),
        (40, 40.0),
        (60, NAN),
        (90, NAN),
        (120, NAN),
        (150, 70.0),
    ] {
        resampler.push(START + second * SECOND, &[1.0, plug], |_, means| {
            output.push(means[1])
        });
    }
    resampler.close(|_, means| output.push(means[1]));
    assert!(
        output[0] == 25.0 && output[1].is_nan() && output[2] == 70.0,
        "{output:?}"
    );
}
