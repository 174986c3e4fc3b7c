//! Faulty readings give the right estimate, a gap or a clear error, in `split` and `stream` alike.

use wattsplit::signal::{SECOND, format_time};
use wattsplit::{Column, Model, Period, SplitOptions, StreamSession, Table};

use crate::support::column;
use crate::{Folder, TINY};

/// 2024-03-04T00:00:00Z, the start of the simulated day, in Unix seconds.
const START_SECONDS: i64 = 1_709_510_400;

/// Returns the simulated day's time, P and Q as CSV, after `edit` has changed each row's `[p, q]`.
fn edit_mains(fixture: &Folder, mut edit: impl FnMut(usize, [f32; 2]) -> [f32; 2]) -> String {
    let home = fixture.table("home.csv");
    let format_cell = |value: f32| {
        if value.is_nan() {
            String::new()
        } else {
            value.to_string()
        }
    };
    let format_row = |row: usize| {
        let [p, q] = edit(
            row,
            ["mains.p", "mains.q"].map(|name| column(&home, name)[row]),
        )
        .map(format_cell);
        format!("{},{p},{q}\n", format_time(home.times()[row]))
    };
    "time,mains.p,mains.q\n".to_owned() + &(0..home.len()).map(format_row).collect::<String>()
}

/// Returns the estimate and the notes of `split`, after checking that `stream` writes the same estimate.
#[track_caller]
fn split_and_stream(fixture: &Folder, input: &str) -> (Table, String) {
    fixture.write("input.csv", input);
    let notes = fixture.run("split now.safetensors input.csv -o estimate.csv");
    let (exit_code, streamed, stream_notes) = fixture.piped("stream now.safetensors", input);
    assert!(
        exit_code == 0 && streamed == fixture.text("estimate.csv"),
        "{stream_notes}"
    );
    (fixture.table("estimate.csv"), notes)
}

#[track_caller]
fn assert_both_reject(fixture: &Folder, model: &str, input: &str, cause: &str) {
    fixture.write("input.csv", input);
    fixture.refuses(&format!("split {model} input.csv -o estimate.csv"), cause);
    let (exit_code, _, message) = fixture.piped(&format!("stream {model} --quiet"), input);
    assert!(
        exit_code == 2 && message.contains(cause),
        "{exit_code}: {message}"
    );
}

fn sum_row(estimate: &Table, row: usize) -> f32 {
    estimate
        .columns()
        .iter()
        .map(|column| column.values[row])
        .sum()
}

fn compute_kwh(estimate: &Table) -> f64 {
    (0..estimate.len())
        .map(|row| estimate.period().kwh(sum_row(estimate, row).into()))
        .sum()
}

fn list_minutes(estimate: &Table) -> Vec<i64> {
    estimate
        .times()
        .iter()
        .map(|time| (time / SECOND - START_SECONDS) / 60)
        .collect()
}

#[test]
fn a_dead_channel_is_held_up_to_the_gap_limit_and_then_leaves_a_gap() {
    let fixture = Folder::stocked();
    for dead_channel in 0..2 {
        let input = edit_mains(&fixture, |row, mut values| {
            if (100..1_000).contains(&row) {
                values[dead_channel] = f32::NAN;
            }
            values
        });
        let (estimate, notes) = split_and_stream(&fixture, &input);
        assert_eq!(
            list_minutes(&estimate),
            Vec::from_iter((0..110).chain(1_000..1_440))
        );
        assert!(
            notes.contains(["890 of the rows, mains.p", "890 of the rows, mains.q"][dead_channel]),
            "{notes}"
        );
    }
}

#[test]
fn a_mostly_empty_channel_is_not_a_default_input() {
    let fixture = Folder::stocked();
    let mut home = fixture.table("home.csv");
    let reactive = column(&home, "mains.q")
        .iter()
        .enumerate()
        .map(|(row, q)| if row < 100 { *q } else { f32::NAN });
    home.set_column(Column::new("mains.q", reactive.collect()))
        .unwrap();
    wattsplit::write(fixture.0.path().join("sparse.csv"), &home).unwrap();
    assert!(
        fixture
            .run(&format!("train sparse.csv {TINY} -o model"))
            .contains("reads mains.p, mains.s, mains.i every")
    );
}

#[test]
fn rows_that_come_faster_under_load_keep_their_energy() {
    let fixture = Folder::stocked();
    let seconds = (0..600).flat_map(|minute| {
        (0..10)
            .chain((10..60).step_by(10))
            .map(move |second| 60 * minute + second)
    });
    let format_row = |second: i64| {
        format!(
            "{},{},50\n",
            START_SECONDS + second,
            if second % 60 < 10 { 3_000 } else { 100 }
        )
    };
    let input = "time,mains.p,mains.q\n".to_owned() + &seconds.map(format_row).collect::<String>();
    assert!((compute_kwh(&split_and_stream(&fixture, &input).0) - 5.8333).abs() < 1e-3);
    for flags in ["", " --period 1m", " --period 1h"] {
        fixture.run(&format!(
            "convert input.csv --drop mains.q{flags} -o table.csv"
        ));
        assert!(
            (compute_kwh(&fixture.table("table.csv")) - 5.8333).abs() < 1e-3,
            "{flags}"
        );
        let inspection: serde_json::Value =
            serde_json::from_str(&fixture.results(&format!("inspect input.csv --json{flags}")))
                .unwrap();
        assert!(
            (inspection["columns"]["mains.p"]["kwh"].as_f64().unwrap() - 5.8333).abs() < 1e-2,
            "{flags}"
        );
    }
}

#[test]
fn a_spike_is_unmeasured_and_counted() {
    let fixture = Folder::stocked();
    let clean_kwh =
        compute_kwh(&split_and_stream(&fixture, &edit_mains(&fixture, |_, values| values)).0);
    let input = edit_mains(&fixture, |row, [p, q]| {
        [if row == 500 { 1e9 } else { p }, q]
    });
    let (estimate, notes) = split_and_stream(&fixture, &input);
    assert!(
        (compute_kwh(&estimate) - clean_kwh).abs() < 0.05 && notes.contains("1 implausible spike"),
        "{notes}"
    );
    let inspection: serde_json::Value =
        serde_json::from_str(&fixture.results("inspect input.csv --json")).unwrap();
    assert!((inspection["columns"]["mains.p"]["kwh"].as_f64().unwrap() - clean_kwh).abs() < 0.1);
}

#[test]
fn a_counter_that_jumps_adds_no_energy() {
    let fixture = Folder::new();
    let format_row = |row: i64| {
        format!(
            "{},{}\n",
            START_SECONDS + 3_600 * row,
            row + if row < 24 { 0 } else { 90_000 }
        )
    };
    fixture.write(
        "counter.csv",
        "time,Import (kWh)\n".to_owned() + &(0..=48).map(format_row).collect::<String>(),
    );
    assert!(
        fixture
            .run("convert counter.csv -o table.csv")
            .contains("1 implausible spike")
    );
    assert_eq!(
        column(&fixture.table("table.csv"), "mains.p"),
        [1_000.0; 47]
    );
}

#[test]
fn a_wrong_unit_or_sign_is_rejected_with_its_cause() {
    let fixture = Folder::stocked();
    for (factors, cause) in [
        ([1e-3, 1e-3], "probably in kW"),
        ([1e3, 1e3], "1,000 times larger"),
        ([-1.0, -1.0], "clamp is probably reversed"),
        ([1.0, -1.0], "opposite sign"),
    ] {
        let input = edit_mains(&fixture, |_, [p, q]| [p * factors[0], q * factors[1]]);
        assert_both_reject(&fixture, "now.safetensors", &input, cause);
    }
    let kilowatts = edit_mains(&fixture, |_, [p, q]| [p / 1e3, q]);
    let hint = "--unit mains.p=kW";
    assert!(
        fixture
            .piped("stream now.safetensors", &kilowatts)
            .2
            .contains(hint)
    );
    let corrected = fixture
        .piped(&format!("stream now.safetensors {hint}"), &kilowatts)
        .1;
    assert_eq!(corrected.lines().count(), 1_441);
    assert_eq!(
        fixture
            .piped("stream now.safetensors", &kilowatts)
            .1
            .lines()
            .count(),
        1,
        "only the header"
    );
}

#[test]
fn a_solar_home_and_an_empty_home_are_estimated_in_full() {
    let fixture = Folder::stocked();
    let exports_at_first = edit_mains(&fixture, |row, [p, q]| {
        [if row < 480 { p - 9_000.0 } else { p }, q]
    });
    let is_empty = edit_mains(&fixture, |row, _| [25.5 + (row % 3) as f32, 12.0]);
    for input in [exports_at_first, is_empty] {
        assert_eq!(split_and_stream(&fixture, &input).0.len(), 1_440);
    }
}

#[test]
fn a_denoised_model_rejects_an_ordinary_mains() {
    let fixture = Folder::stocked();
    fixture.run(&format!(
        "train home.csv {TINY} --inputs p --appliances fridge,kettle --denoised -o denoised"
    ));
    assert_both_reject(
        &fixture,
        "denoised",
        &fixture.text("home.csv"),
        "trained with --denoised",
    );
    assert_both_reject(
        &fixture,
        "denoised",
        &edit_mains(&fixture, |_, values| values),
        "trained with --denoised",
    );
    fixture.run("convert home.csv --appliances fridge,kettle --denoised -o sum.csv");
    let expected = fixture.results("split denoised sum.csv");
    assert_eq!(
        (
            expected.lines().count(),
            &fixture.piped("stream denoised", &fixture.text("sum.csv")).1
        ),
        (1_441, &expected)
    );
}

#[test]
fn a_stuck_mains_is_a_gap() {
    let fixture = Folder::stocked();
    let input = edit_mains(&fixture, |row, values| {
        if (200..1_300).contains(&row) {
            [1_234.5, 456.7]
        } else {
            values
        }
    });
    fixture.write("input.csv", &input);
    assert!(
        fixture
            .run("split now.safetensors input.csv -o estimate.csv")
            .contains("mains.p is stuck")
    );
    assert_eq!(
        list_minutes(&fixture.table("estimate.csv")),
        Vec::from_iter((0..200).chain(1_300..1_440))
    );
    fixture.write("constant.csv", edit_mains(&fixture, |_, _| [1_234.5, 50.0]));
    assert!(
        fixture
            .run("split now.safetensors constant.csv -o all.csv")
            .contains("mains.p is constant at 1234.5")
    );
    // A stream can tell only after six hours.
    let (_, streamed, notes) = fixture.piped("stream now.safetensors", &input);
    assert!(
        streamed.lines().count() == 1 + 200 + 359 + 140 && notes.contains("stuck"),
        "{notes}"
    );
}

#[test]
fn a_stuck_run_is_removed_across_chunks() {
    let fixture = Folder::new();
    let format_row = |row: i64| {
        let watts = if (10_000..50_000).contains(&row) {
            777
        } else {
            300 + row % 50
        };
        format!("{},{watts}\n", START_SECONDS + row)
    };
    fixture.write(
        "input.csv",
        "time,mains.p\n".to_owned() + &(0..70_000).map(format_row).collect::<String>(),
    );
    let table = fixture.table("input.csv");
    let unmeasured = (0..table.len()).filter(|row| column(&table, "mains.p")[*row].is_nan());
    assert!(unmeasured.eq(10_000..50_000));
}

#[test]
fn a_stray_timestamp_or_a_garbled_row_costs_only_that_row() {
    let fixture = Folder::stocked();
    let clean = edit_mains(&fixture, |_, values| values);
    let line = clean.lines().nth(101).unwrap();
    for (replacement, note) in [
        (line.replacen("2024", "2094", 1), "1 misdated row"),
        (line.replacen("2024", "1970", 1), "1 late row"),
        (line.replacen("2024-03", "2024-3x", 1), "1 garbled row"),
        (format!("{},12..3,ERR", &line[..20]), "1 garbled row"),
        (line[..22].to_owned(), "1 garbled row"),
    ] {
        let input = clean.replace(line, &replacement);
        let (estimate, _) = split_and_stream(&fixture, &input);
        assert_eq!(
            list_minutes(&estimate),
            Vec::from_iter((0..100).chain(101..1_440)),
            "{replacement}"
        );
        let notes = fixture.piped("stream now.safetensors", &input).2;
        assert!(notes.contains(note), "{replacement}: {notes}");
    }
}

#[test]
fn the_zone_is_the_flag_then_the_mapping_then_the_header_then_the_model() {
    let fixture = Folder::stocked();
    fixture.write("tokyo.toml", "timezone = 'Asia/Tokyo'");
    fixture.run(&format!(
        "train home.csv {TINY} --inputs p --timezone Europe/Berlin -o berlin"
    ));
    for (time_label, flags, expected) in [
        (
            "time (America/Chicago)",
            " --mapping tokyo.toml --timezone Asia/Kolkata",
            "06:30",
        ),
        ("time (America/Chicago)", " --mapping tokyo.toml", "03:00"),
        ("time (America/Chicago)", "", "18:00"),
        ("time", "", "11:00"),
        ("time (UTC)", " --timezone Asia/Kolkata", "12:00"),
    ] {
        let input =
            format!("{time_label},mains.p\n2024-03-04 12:00:00,400\n2024-03-04 12:01:00,410\n");
        fixture.write("input.csv", &input);
        let estimate = fixture.results(&format!("split berlin input.csv{flags}"));
        assert!(
            estimate.contains(&format!("\n2024-03-04T{expected}:00Z,")),
            "{time_label}{flags}: {estimate}"
        );
        assert_eq!(
            fixture.piped(&format!("stream berlin{flags}"), &input).1,
            estimate
        );
    }

    fixture.write(
        "local.csv",
        fixture
            .text("home.csv")
            .replacen("time", "time (America/Chicago)", 1)
            .replace("Z,", ","),
    );
    for (arguments, expected) in [
        (
            format!("home.csv {TINY} --mapping tokyo.toml"),
            "Asia/Tokyo",
        ),
        (format!("local.csv {TINY}"), "America/Chicago"),
        (
            "home.csv --steps 2 --continue-from berlin --timezone Asia/Kolkata".to_owned(),
            "Asia/Kolkata",
        ),
        (
            "home.csv --steps 2 --continue-from berlin".to_owned(),
            "Europe/Berlin",
        ),
    ] {
        fixture.run(&format!("train {arguments} -o model"));
        assert_eq!(
            Model::load(fixture.0.path().join("model"))
                .unwrap()
                .card()
                .timezone,
            expected
        );
    }
}

#[test]
fn an_estimate_never_becomes_labels_or_merges_two_homes() {
    let fixture = Folder::stocked();
    fixture.run("simulate --days 1 --seed 1 -o neighbour.csv");
    fixture.run("split now.safetensors home.csv -o estimate.csv");
    let notes = fixture.run(&format!(
        "train home.csv neighbour.csv estimate.csv {TINY} -o model"
    ));
    assert!(notes.contains("2 separate homes"), "{notes}");

    // Without `other`, an estimate looks like a file of plugs.
    std::fs::create_dir(fixture.0.path().join("days")).unwrap();
    fixture.run("convert home.csv --drop mains.p -o days/apparent.csv");
    fixture.run(&format!("train days {TINY} --inputs s -o model"));
    let (exit_code, _, message) = fixture.piped("split model days -o days/estimate.csv", "");
    assert!(
        exit_code == 2 && message.contains("read as measurements"),
        "{message}"
    );
    assert!(!fixture.0.path().join("days/estimate.csv").exists());
}

#[test]
fn a_session_recovers_from_readings_that_are_too_coarse() {
    let fixture = Folder::stocked();
    let model = Model::load(fixture.0.path().join("now.safetensors")).unwrap();
    let mut session = StreamSession::new(
        &model,
        &SplitOptions::default(),
        model.card().inputs.clone(),
    )
    .unwrap();
    let mut push_minute = |minute: i64| {
        session.push(
            (START_SECONDS + 60 * minute) * SECOND,
            &[400.0, 90.0],
            0,
            wattsplit::api::Now::read(),
            |_| {},
        );
        session.validate(false).is_ok()
    };
    let outcomes = Vec::from_iter(
        (0..12)
            .map(|index| 5 * index)
            .chain([56, 57])
            .map(&mut push_minute),
    );
    assert_eq!(
        outcomes,
        [&[true; 10][..], &[false, false, true, true]].concat()
    );
}

/// A seeded property test. The reference is the integral of the sample-and-hold signal.
#[test]
fn at_any_spacing_the_estimates_and_other_add_up_to_the_mains_and_its_energy() {
    let fixture = Folder::stocked();
    let model = Model::load(fixture.0.path().join("ahead.safetensors")).unwrap();
    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..24 {
        let min_step = random.i64(1..60_000);
        let max_step = min_step + random.i64(0..150_000);
        let steps = Vec::from_iter((0..1_500).map(|_| random.i64(min_step..=max_step) * 1_000));
        let times = Vec::from_iter(steps.iter().scan(START_SECONDS * SECOND, |time, step| {
            Some(std::mem::replace(time, *time + step))
        }));
        let is_short = |step: &i64| 2_000 * step < 1_000_000 * (min_step + max_step);
        let watts = Vec::from_iter(
            steps
                .iter()
                .map(|step| random.f32() * 300.0 + if is_short(step) { 2_500.0 } else { 100.0 }),
        );
        let expected_kwh: f64 = steps
            .iter()
            .zip(&watts)
            .map(|(step, watts)| *step as f64 * f64::from(*watts) / 3.6e12)
            .sum();

        let columns = vec![
            Column::new("mains.p", watts),
            Column::new("mains.q", vec![80.0; steps.len()]),
        ];
        let mains = Table::from_readings(Some(Period::MINUTE), times, columns).unwrap();
        let estimate = model.split(&mains, &SplitOptions::default()).unwrap();
        assert_eq!(estimate.times(), mains.times());
        for (row, expected) in column(&mains, "mains.p").iter().enumerate() {
            assert!((sum_row(&estimate, row) - expected).abs() < 0.01);
        }
        // The last period is only partly covered, and the first steps reveal the cadence.
        let tolerance = Period::MINUTE.kwh(2_800.0) * 4.0 + 0.002 * expected_kwh;
        assert!(
            (compute_kwh(&estimate) - expected_kwh).abs() < tolerance,
            "steps of {min_step} to {max_step} ms"
        );
    }
}
