//! The guarantees of `split` and of a stream, for every model.

use wattsplit_models::{Model, SplitOptions};
use wattsplit_signal::{Column, Role, Table, Time};

use crate::support::*;

fn describe_model(model: &Model) -> String {
    format!(
        "{} with a look-ahead of {} rows",
        model.card().kind,
        model.card().lookahead
    )
}

fn get_readings(model: &Model, table: &Table, row: usize) -> Vec<f32> {
    model
        .card()
        .inputs
        .iter()
        .map(|name| table.column(name).unwrap()[row])
        .collect()
}

/// Streams `table`, and runs the queue after each row for which `should_run_queue` returns true.
fn stream_table(
    model: &Model,
    options: &SplitOptions,
    table: &Table,
    mut should_run_queue: impl FnMut() -> bool,
) -> Table {
    let mut stream = model.stream(options).unwrap();
    let mut estimate = Table::empty(table.period(), stream.columns().to_vec());
    let mut emit = |time: Time, values: &[f32]| estimate.push_row(time, values);
    for (row, time) in table.times().iter().enumerate() {
        stream.enqueue(*time, &get_readings(model, table, row), &mut emit);
        if should_run_queue() {
            stream.run_queued(&mut emit);
        }
    }
    stream.flush(emit);
    estimate
}

#[test]
fn stream_and_splitter_match_split_for_any_chunking() {
    let mut random = fastrand::Rng::with_seed(1);
    for (model, precision) in MODELS
        .iter()
        .flat_map(|model| PRECISIONS.map(|precision| (model, precision)))
    {
        let table = build_irregular_home(if model.card().kind == "cnn" {
            180
        } else {
            1_200
        });
        let uncertainty = model.card().kind == "wattnet";
        let options = SplitOptions {
            precision: Some(precision),
            uncertainty,
            ..Default::default()
        };
        let whole = model.split(&table, &options).unwrap();
        let case = format!("{} in {precision}", describe_model(model));
        assert_close(
            &stream_table(model, &options, &table, || true),
            &whole,
            0.0,
            &case,
        );
        assert_close(
            &stream_table(model, &options, &table, || random.u8(..40) == 0),
            &whole,
            0.0,
            &case,
        );

        let mut splitter = model.splitter(&options).unwrap();
        let mut chunked = whole.rows(0..0);
        let mut start = 0;
        while start < table.len() {
            let end = table.len().min(start + random.usize(..90));
            chunked
                .append(&splitter.push(&table.rows(start..end)).unwrap())
                .unwrap();
            start = end;
        }
        chunked.append(&splitter.finish().unwrap()).unwrap();
        assert_close(&chunked, &whole, 0.0, &case);
    }
}

#[test]
fn estimates_do_not_depend_on_the_thread_count() {
    for model in MODELS.iter() {
        let min_row_count = if model.card().kind == "cnn" {
            200
        } else {
            1_500
        };
        let table = build_irregular_home(min_row_count + 3 * model.history_row_count());
        for precision in PRECISIONS {
            let options = SplitOptions {
                precision: Some(precision),
                ..Default::default()
            };
            let [alone, shared] = [1, 7]
                .map(|count| run_on_threads(count, || model.split(&table, &options).unwrap()));
            assert_close(
                &shared,
                &alone,
                0.1,
                &format!("{} in {precision}", describe_model(model)),
            );
        }
    }
}

#[test]
fn estimates_ignore_rows_beyond_the_lookahead() {
    let table = build_home(2, 120);
    let cut = 80;
    let mut altered = table.clone();
    edit_column(&mut altered, "mains.p", |row, watts| {
        if row < cut { watts } else { watts + 900.0 }
    });
    for model in MODELS.iter() {
        let before = split_table(model, &table);
        let after = split_table(model, &altered);
        let unaffected_row_count = cut - model.card().lookahead;
        assert_eq!(
            before.rows(0..unaffected_row_count),
            after.rows(0..unaffected_row_count),
            "{}",
            describe_model(model)
        );
        assert_ne!(
            before.rows(unaffected_row_count..unaffected_row_count + 1),
            after.rows(unaffected_row_count..unaffected_row_count + 1),
            "{}",
            describe_model(model)
        );
    }
}

#[test]
fn every_row_with_a_reading_gets_estimates_that_are_finite_and_not_negative() {
    let table = build_irregular_home(200);
    for model in MODELS.iter() {
        let has_no_reading = |row| {
            get_readings(model, &table, row)
                .iter()
                .all(|reading| reading.is_nan() || *reading > 1e9)
        };
        let estimate = split_table(model, &table);
        assert_eq!(
            estimate.times(),
            remove_rows(&table, has_no_reading).times(),
            "{}",
            describe_model(model)
        );
        for Column { name, values } in estimate.columns() {
            let is_valid =
                |value: &f32| value.is_finite() && (*value >= 0.0 || name.role() == Role::Other);
            assert!(
                values.iter().all(is_valid),
                "{}: {name}",
                describe_model(model)
            );
        }
        assert_eq!(split_table(model, &table.rows(5..6)).len(), 1);
    }
}

#[test]
fn other_is_the_residual_and_appliance_columns_are_ignored() {
    let table = build_home(2, 60);
    let mut mains = table.clone();
    mains.retain_columns(|name| name.is_input());
    for model in MODELS.iter() {
        let estimate = split_table(model, &table);
        assert_eq!(estimate, split_table(model, &mains));
        assert!(
            estimate
                .names()
                .map(ToString::to_string)
                .eq(["heater", "pump", "lamp", "other"])
        );
        for (row, watts) in get_column(&table, "mains.p").iter().enumerate() {
            let sum: f32 = estimate
                .columns()
                .iter()
                .map(|column| column.values[row])
                .sum();
            assert!(
                (sum - watts).abs() < 0.01,
                "{}: {sum} of {watts}",
                describe_model(model)
            );
        }
    }
}

#[test]
fn short_gaps_and_empty_cells_are_forward_filled() {
    let table = build_home(2, 80);
    let gap = 30..40;
    let mut held = table.clone();
    let mut empty = table.clone();
    for name in ["mains.p", "mains.q"] {
        edit_column(&mut held, name, |row, value| {
            if gap.contains(&row) {
                get_column(&table, name)[29]
            } else {
                value
            }
        });
    }
    edit_column(&mut empty, "mains.q", |row, vars| {
        if gap.contains(&row) { f32::NAN } else { vars }
    });
    empty
        .set_column(Column::new(
            "mains.p",
            get_column(&held, "mains.p").to_vec(),
        ))
        .unwrap();
    let without_gap = |table: &Table| remove_rows(table, |row| gap.contains(&row));
    for model in MODELS.iter() {
        let expected = split_table(model, &held);
        assert_eq!(
            split_table(model, &without_gap(&table)),
            without_gap(&expected),
            "{}",
            describe_model(model)
        );
        assert_eq!(
            split_table(model, &empty),
            expected,
            "{}",
            describe_model(model)
        );
    }
}

#[test]
fn long_gap_resets_the_state() {
    let table = build_home(2, 80);
    for model in MODELS.iter() {
        let mut expected = split_table(model, &table.rows(0..30));
        expected
            .append(&split_table(model, &table.rows(41..80)))
            .unwrap();
        let estimate = split_table(model, &remove_rows(&table, |row| (30..41).contains(&row)));
        assert_eq!(estimate, expected, "{}", describe_model(model));
    }
}

#[test]
fn stream_delays_estimates_by_the_lookahead_and_rejects_older_rows() {
    let table = build_home(2, 40);
    for model in MODELS.iter() {
        let mut stream = model.stream(&SplitOptions::default()).unwrap();
        let mut out = Vec::new();
        for (row, time) in table.times().iter().enumerate() {
            assert!(
                stream.push(*time, &get_readings(model, &table, row), |time, _| out
                    .push(time))
            );
            assert!(!stream.push(
                *time - MINUTE,
                &get_readings(model, &table, 0),
                |time, _| out.push(time)
            ));
            assert_eq!(
                out,
                table.times()[..(row + 1).saturating_sub(model.card().lookahead)]
            );
        }
        stream.flush(|time, _| out.push(time));
        assert_eq!(out, table.times());
    }
}

#[test]
fn a_stream_allocates_nothing_per_row() {
    let table = build_irregular_home(200);
    for (model, precision) in MODELS
        .iter()
        .flat_map(|model| PRECISIONS.map(|precision| (model, precision)))
    {
        let rows: Vec<Vec<f32>> = (0..table.len())
            .map(|row| get_readings(model, &table, row))
            .collect();
        let mut stream = model
            .stream(&SplitOptions {
                precision: Some(precision),
                ..Default::default()
            })
            .unwrap();
        let mut emitted = 0;
        // The first day's gaps grow the buffers to the capacity that the second day needs.
        let allocations = [0, 1_440 * MINUTE].map(|day| {
            let push = |(time, row): (&Time, &Vec<f32>)| {
                _ = stream.push(day + time, row, |_, _| emitted += 1)
            };
            allocation_counter::measure(|| table.times().iter().zip(&rows).for_each(push))
                .count_total
        });
        assert!(
            allocations[0] > 0 && allocations[1] == 0 && emitted > 200,
            "{}: {allocations:?}",
            describe_model(model)
        );
    }
}

#[test]
fn finer_tables_are_resampled_and_incompatible_ones_rejected() {
    let model = &MODELS[0];
    let options = SplitOptions::default();
    let fine = build_home_with_period("10s".parse().unwrap(), 2, 600);
    assert_eq!(
        split_table(model, &fine),
        split_table(model, &fine.clone().resample(model.card().period).unwrap())
    );
    assert_rejected(
        model.split(
            &build_home_with_period("15m".parse().unwrap(), 2, 9),
            &options,
        ),
        "too coarse",
    );
    assert_rejected(
        model.split(&fine.rows(0..0), &options),
        "no row has a reading",
    );
    let mut lacking = fine;
    lacking.retain_columns(|name| *name != "mains.q".into());
    assert_rejected(
        model.split(&lacking, &options),
        "mains.q, which the data lacks",
    );
    assert_rejected(
        MODELS[1].stream(&SplitOptions {
            uncertainty: true,
            ..options
        }),
        "does not estimate uncertainty",
    );
}
