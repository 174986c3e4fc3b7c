//! Series that are written only on change, and how long their values hold.

use wattsplit_formats::{Values, draft_mapping, read_chunks, read_frame};

use super::exports::format_history;
use super::*;

const DAY_MINUTES: usize = 1_440;
const DAY_SECONDS: Time = 86_400;

/// Returns each minute's watts of a load that alternates between `standby` and `running` at random.
fn simulate_load(
    day_count: usize,
    mut standby: impl FnMut() -> f32,
    mut running: impl FnMut() -> f32,
) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(5);
    let mut watts = Vec::new();
    while watts.len() < day_count * DAY_MINUTES {
        watts.extend(std::iter::repeat_n(standby(), random.usize(100..400)));
        watts.extend((0..random.usize(2..9)).map(|_| running()));
    }
    watts.truncate(day_count * DAY_MINUTES);
    watts
}

fn generate_noise(center: f32, amplitude: f32) -> impl FnMut() -> f32 {
    let mut random = fastrand::Rng::with_seed(center as u64);
    move || center + amplitude * random.f32()
}

fn simulate_kettle(day_count: usize) -> Vec<f32> {
    simulate_load(day_count, || 0.0, generate_noise(2_000.0, 30.0))
}

fn is_change(watts: &[f32], minute: usize) -> bool {
    minute == 0 || watts[minute] != watts[minute - 1]
}

/// Returns a table of the minutes for which `format_cells` gives the text after the time.
fn format_rows(
    labels: &str,
    minute_count: usize,
    format_cells: impl Fn(usize) -> Option<String>,
) -> String {
    let format_row = |minute| {
        Some(format!(
            "{},{}\n",
            format_time(START + minute as Time * MINUTE),
            format_cells(minute)?
        ))
    };
    format!(
        "time,{labels}\n{}",
        (0..minute_count).filter_map(format_row).collect::<String>()
    )
}

fn format_plug(watts: &[f32], has_row: impl Fn(usize) -> bool) -> String {
    format_rows("kettle", watts.len(), |minute| {
        has_row(minute).then(|| watts[minute].to_string())
    })
}

fn build_mains(minute_count: usize) -> Fixture {
    create_named_fixture(
        "mains.csv",
        format_rows("mains.p", minute_count, |_| Some("300".into())),
    )
}

/// Returns `watts` with NaN in the minutes for which `is_measured` is false.
fn mask_minutes(watts: &[f32], is_measured: impl Fn(usize) -> bool) -> Vec<f32> {
    (0..watts.len())
        .map(|minute| {
            if is_measured(minute) {
                watts[minute]
            } else {
                NAN
            }
        })
        .collect()
}

#[test]
fn on_change_plug_file_is_held() {
    for watts in [
        simulate_kettle(3),
        simulate_load(3, || 0.0, || 2_000.0),
        simulate_load(3, generate_noise(1.0, 1.0), generate_noise(900.0, 50.0)),
        simulate_load(3, || 60.0, generate_noise(300.0, 50.0)),
    ] {
        let last_change = (0..watts.len())
            .rfind(|minute| is_change(&watts, *minute))
            .unwrap();
        let watts = &watts[..=last_change];
        let fixture = build_mains(watts.len()).with_file(
            "plug.csv",
            format_plug(watts, |minute| is_change(watts, minute)),
        );
        assert_column(&fixture.read_table(), "kettle", watts);
        fixture.assert_warning("kettle: written only on change");
        let sampled = fixture
            .with_mapping("kinds.kettle = 'sample'")
            .with_period("1m")
            .read_table();
        assert!(sampled.column(&"kettle".into()).unwrap()[50].is_nan());
    }
}

#[test]
fn on_change_series_is_held_in_every_layout() {
    let watts = simulate_kettle(3);
    let minute_count = watts.len();
    let has_row = |minute| is_change(&watts, minute);
    let format_cell = |minute: usize| {
        if has_row(minute) {
            watts[minute].to_string()
        } else {
            String::new()
        }
    };
    let wide = format_rows("mains.p,kettle", minute_count, |minute| {
        Some(format!("300,{}", format_cell(minute)))
    });
    let long = format_rows("name,value", minute_count, |minute| {
        let plug_row = format!(
            "\n{},kettle,{}",
            format_time(START + minute as Time * MINUTE),
            watts[minute]
        );
        Some(format!(
            "mains,300{}",
            if has_row(minute) { &plug_row } else { "" }
        ))
    });
    let two_plugs = format_rows("kettle,spare", minute_count, |minute| {
        has_row(minute).then(|| format!("{},0", watts[minute]))
    });
    let hourly_files = (0..minute_count / 60).fold(build_mains(minute_count), |fixture, hour| {
        fixture.with_file(
            &format!("plug-{hour}.csv"),
            format_plug(&watts, |minute| minute / 60 == hour && has_row(minute)),
        )
    });
    let drafted = create_fixture(&wide).with_mapping(
        &draft_mapping(&create_fixture(&wide).paths, &ReadOptions::default()).unwrap(),
    );
    for fixture in [
        create_fixture(&wide),
        create_fixture(long),
        build_mains(minute_count).with_file("plugs.csv", two_plugs),
        hourly_files,
        drafted,
    ] {
        assert_column(&fixture.read_table(), "kettle", &watts);
    }
    let times = Vec::from_iter((0..minute_count).map(|minute| START + minute as Time * MINUTE));
    let mains = vec![300.0; minute_count];
    let kettle = mask_minutes(&watts, has_row);
    let columns = [
        Values::Instants(&times),
        Values::Singles(&mains),
        Values::Singles(&kettle),
    ];
    let labels = ["time", "mains.p", "kettle"].map(String::from);
    assert_column(
        &read_frame(&labels, &columns, &ReadOptions::default())
            .unwrap()
            .table,
        "kettle",
        &watts,
    );
}

#[test]
fn value_from_before_the_requested_range_holds_into_it() {
    let watts = simulate_kettle(3);
    let mut fixture = build_mains(watts.len()).with_file(
        "plug.csv",
        format_plug(&watts, |minute| is_change(&watts, minute)),
    );
    let start = (100..watts.len())
        .find(|start| watts[start - 100..start + 100] == [0.0; 200])
        .unwrap();
    fixture.options.from = Some(START + start as Time * MINUTE);
    assert_column(&fixture.read_table(), "kettle", &watts[start..]);
    fixture.options.until = Some(START + (start as Time + 10) * MINUTE);
    assert_column(&fixture.read_table(), "kettle", &[0.0; 10]);
}

#[test]
fn last_value_outlasts_its_file_by_no_more_than_the_longest_earlier_hold() {
    let mut watts = simulate_kettle(3);
    watts.resize(30 * DAY_MINUTES, 0.0);
    let changes = Vec::from_iter((0..watts.len()).filter(|minute| is_change(&watts, *minute)));
    let longest_hold = changes
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .max()
        .unwrap();
    let fixture = build_mains(watts.len()).with_file(
        "plug.csv",
        format_plug(&watts, |minute| is_change(&watts, minute)),
    );
    let end = changes.last().unwrap() + longest_hold;
    assert_column(
        &fixture.read_table(),
        "kettle",
        &mask_minutes(&watts, |minute| minute < end),
    );
}

#[test]
fn gaps_in_sampled_series_stay_gaps() {
    let mut random = fastrand::Rng::with_seed(1);
    let minute_count = 5 * DAY_MINUTES;
    let is_lost = Vec::from_iter((0..minute_count).map(|_| random.f32() < 0.3));
    let has_row_rules: [&dyn Fn(usize) -> bool; 3] = [
        &|minute| minute % 700 < 400,
        &|minute| !is_lost[minute],
        &|minute| minute % 60 < 10,
    ];
    let mut add_noise =
        |watts: Vec<f32>| Vec::from_iter(watts.iter().map(|value| value + random.f32()));
    let noisy_kettle = add_noise(simulate_kettle(5));
    let noisy_mains = add_noise(vec![300.0; minute_count]);
    let rounded_mains = Vec::from_iter(noisy_mains.iter().map(|value| (value * 10.0).round()));
    for watts in [simulate_kettle(5), noisy_kettle, noisy_mains, rounded_mains] {
        for has_row in has_row_rules {
            let separate_file =
                build_mains(minute_count).with_file("plug.csv", format_plug(&watts, has_row));
            let shared_file =
                create_fixture(format_rows("mains.p,kettle", minute_count, |minute| {
                    Some(if has_row(minute) {
                        format!("300,{}", watts[minute])
                    } else {
                        "300,".into()
                    })
                }));
            for fixture in [separate_file, shared_file] {
                assert_column(
                    &fixture.with_period("1m").read_table(),
                    "kettle",
                    &mask_minutes(&watts, has_row),
                );
            }
        }
    }
}

#[test]
fn missing_heartbeat_ends_a_hold() {
    let mut watts = simulate_kettle(3);
    watts[1_200..2_400].fill(0.0);
    let is_online = |minute: usize| !(1_501..2_100).contains(&minute);
    let plug = format_plug(&watts, |minute| {
        is_online(minute) && (is_change(&watts, minute) || minute % 30 == 0)
    });
    let fixture = build_mains(watts.len()).with_file("plug.csv", plug);
    assert_column(
        &fixture.read_table(),
        "kettle",
        &mask_minutes(&watts, is_online),
    );
}

#[test]
fn plug_that_goes_silent_while_running_is_unmeasured() {
    let mut watts = simulate_kettle(9);
    let silence = 3 * DAY_MINUTES + 1..6 * DAY_MINUTES;
    watts[silence.start - 1..silence.end].fill(1_999.0);
    let changes = (0..watts.len()).filter(|minute| is_change(&watts, *minute));
    let states =
        Vec::from_iter(changes.map(|minute| (watts[minute].to_string(), 60 * minute as Time)));
    let mut rows = Vec::from_iter(
        states
            .iter()
            .map(|(state, second)| ("kettle_power", state.as_str(), *second)),
    );
    rows.push(("kettle_power", "unavailable", 9 * DAY_SECONDS));
    let expected = mask_minutes(&watts, |minute| !silence.contains(&minute));
    for plug in [
        format_history(&rows),
        format_plug(&watts, |minute| is_change(&watts, minute)),
    ] {
        let fixture = build_mains(watts.len()).with_file("plug.csv", plug);
        assert_column(&fixture.read_table(), "kettle", &expected);
        fixture.assert_warning(
            "1 silence far longer than its usual ones, the first from 2024-03-04T00:00:00Z",
        );
    }
}

#[test]
fn unavailable_cell_ends_a_hold_in_a_shared_file() {
    let watts = simulate_kettle(3);
    let next_change = (1..watts.len())
        .find(|minute| is_change(&watts, *minute))
        .unwrap();
    let fixture = create_fixture(format_rows(
        "mains.p,kettle",
        watts.len(),
        |minute| match minute {
            50 => Some("300,unavailable".into()),
            _ if is_change(&watts, minute) => Some(format!("300,{}", watts[minute])),
            _ => Some("300,".into()),
        },
    ));
    assert_column(
        &fixture.read_table(),
        "kettle",
        &mask_minutes(&watts, |minute| !(50..next_change).contains(&minute)),
    );
}

/// Returns the number of measured hours in a history of `(state, second)` pairs.
fn count_measured_hours(states: impl IntoIterator<Item = (&'static str, Time)>) -> usize {
    let rows = Vec::from_iter(
        states
            .into_iter()
            .map(|(state, second)| ("plug_power", state, second + 600)),
    );
    let table = create_fixture(format_history(&rows))
        .with_mapping("units.'*' = 'W'")
        .with_period("1m")
        .read_table();
    table.columns()[0]
        .values
        .iter()
        .filter(|watts| !watts.is_nan())
        .count()
        / 60
}

#[test]
fn standby_and_steady_loads_stay_measured() {
    for standby in ["0", "3.5"] {
        let states = [
            ("2000", 0),
            ("2010", 60),
            (standby, 120),
            ("2000", 40 * DAY_SECONDS),
        ];
        assert_eq!(count_measured_hours(states), 40 * 24);
    }
    // A lamp flickers for ten seconds, and then stays constant for five hours.
    let lamp = (0..10).flat_map(|day| {
        let flicker = (0..10).map(move |second| {
            (
                ["60", "61"][second as usize % 2],
                day * DAY_SECONDS + second,
            )
        });
        flicker.chain([("0", day * DAY_SECONDS + 5 * 3_600)])
    });
    assert_eq!(count_measured_hours(lamp), 9 * 24 + 5);
    // A router flickers once a week.
    let router = (0..50).map(|row| {
        (
            ["35", "36"][row as usize % 2],
            row / 10 * 7 * DAY_SECONDS + row % 10,
        )
    });
    assert_eq!(count_measured_hours(router), 28 * 24);
    assert_eq!(
        count_measured_hours([("100", 0), ("101", 20 * DAY_SECONDS)]),
        20 * 24
    );
    assert_eq!(count_measured_hours([("2000", 0), ("0", 3 * 3_600)]), 3);
    assert_eq!(
        count_measured_hours([("2000", 0), ("0", 20 * DAY_SECONDS)]),
        0
    );
}

#[test]
fn expansion_of_held_values_is_limited() {
    let seconds = (0..100).chain((1..=40).map(|row| row * 59 * DAY_SECONDS));
    let rows = Vec::from_iter(
        seconds.map(|second| ("mains_power", ["1", "2"][second as usize % 2], second)),
    );
    let mut fixture = create_fixture(format_history(&rows)).with_mapping("units.'*' = 'W'");
    let error = read_chunks(&fixture.paths, &fixture.options, &mut |_| {
        panic!("a chunk was built")
    })
    .unwrap_err();
    assert!(
        error.to_string().contains("the limit of 50140000 cells"),
        "{error}"
    );
    assert!(inspect(&fixture.paths, &fixture.options).is_err());
    fixture.options.until = Some(START + HOUR);
    assert_eq!(fixture.read_table().len(), 3_600);
    fixture.options.until = None;
    assert_eq!(
        fixture.with_period("1h").read_table().len(),
        40 * 59 * 24 + 1
    );
}
