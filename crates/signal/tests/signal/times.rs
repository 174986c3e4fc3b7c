use proptest::prelude::*;
use wattsplit_signal::{
    Clock, Period, SECOND, Time, format_duration, format_time, parse_duration, parse_time,
    parse_zone, usual_spacing,
};

use crate::{MINUTE, START, seeded};

#[test]
fn lengths_of_time_need_a_unit() {
    for (text, seconds) in [
        ("60s", 60),
        ("30m", 1_800),
        ("1h 30m", 5_400),
        ("14d", 1_209_600),
        ("0", 0),
    ] {
        assert_eq!(parse_duration(text), Ok(seconds * SECOND), "{text}");
    }
    for text in ["60", "", "-5m", "soon", "1 month", "99999999999999999999d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
    assert!(
        ["0s", "500us", "61m"]
            .iter()
            .all(|text| text.parse::<Period>().is_err())
    );
}

#[test]
fn a_time_without_an_offset_is_in_the_zone() {
    let zone = parse_zone("Europe/Amsterdam").unwrap();
    assert_eq!(parse_time("2024-03-01T00:00:00Z", &zone), Ok(START));
    assert_eq!(parse_time("2024-03-01", &zone), Ok(START - 60 * MINUTE));
    assert!(parse_time("yesterday", &zone).is_err() && parse_zone("Mars/Olympus").is_err());
}

#[test]
fn the_clock_follows_daylight_saving() {
    let zone = parse_zone("Europe/Amsterdam").unwrap();
    let (change, mut clock) = (
        parse_time("2024-03-31T01:00:00Z", &zone).unwrap(),
        Clock::new(zone),
    );
    assert_eq!(
        [change - SECOND, change].map(|time| clock.second_of_day(time)),
        [7_199.0, 10_800.0]
    );
}

#[test]
fn the_usual_spacing_ignores_gaps_and_repeats() {
    let times: Vec<Time> = [0, 7, 7, 14, 21, 28, 7_000, 7_007]
        .map(|second| START + second * SECOND)
        .into();
    assert_eq!(usual_spacing(&times), Some(7 * SECOND));
    assert_eq!(usual_spacing(&[START, START]), None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn times_and_lengths_read_back(count in 0..100_000_i64, unit in proptest::sample::select(&[1, 1_000, SECOND, MINUTE])) {
        prop_assert_eq!(parse_duration(&format_duration(count * unit)), Ok(count * unit));
        prop_assert_eq!(parse_time(&format_time(-count * unit), &parse_zone("UTC").unwrap()), Ok(-count * unit));
    }
}
