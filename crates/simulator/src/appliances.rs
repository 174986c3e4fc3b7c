//! The daily schedule of each appliance. A run may cross midnight, but ends before the next
//! morning.
//!
//! The order of the random samples is part of the output: reordering calls changes every seed.

use crate::loads::LoadKind::{Motor, PhaseCut, Rectifier, Resistive};
use crate::schedule::{DaySchedule, MINUTES_PER_DAY};

/// One scheduler for each entry of [`crate::APPLIANCES`], in order, then one for unmetered loads.
pub const SCHEDULERS: [fn(&mut DaySchedule); 7] = [
    schedule_fridge,
    schedule_kettle,
    schedule_oven,
    schedule_dishwasher,
    schedule_washing_machine,
    schedule_heat_pump,
    schedule_unmetered_loads,
];

/// A thermostat-controlled compressor with an inrush peak, and a defrost heater.
fn schedule_fridge(day: &mut DaySchedule) {
    let defrost_minute = day.sample_uniform(0.0, 2.0 * MINUTES_PER_DAY);
    day.cursor_minute = day.sample_uniform(0.0, 20.0);
    while day.cursor_minute < MINUTES_PER_DAY - 30.0 {
        let start_minute = day.cursor_minute;
        let is_opened_often = (1_020.0..1_260.0).contains(&start_minute);
        day.add_segment(0.05, &[(Motor, 620.0)]);
        day.add_segment(2.0, &[(Motor, 128.0)]);
        day.add_segment(
            14.0 - 2.0 * day.winter_factor() + 5.0 * f32::from(is_opened_often),
            &[(Motor, 108.0)],
        );
        let off_minutes = day.sample_triangular(27.0, 7.0);
        if (start_minute..day.cursor_minute + off_minutes).contains(&defrost_minute)
            && day.cursor_minute < MINUTES_PER_DAY - 30.0
        {
            day.add_segment(18.0, &[(Resistive, 210.0)]);
        }
        day.cursor_minute += off_minutes;
    }
}

fn schedule_kettle(day: &mut DaySchedule) {
    let occupancy_probability = if day.is_weekend() { 0.7 } else { 0.2 };
    let breakfast_hour = day.wake_minute() / 60.0 + 0.25;
    for (probability, hour, max_deviation_hours) in [
        (0.95, breakfast_hour, 0.2),
        (occupancy_probability, 10.8, 0.9),
        (occupancy_probability, 13.5, 0.9),
        (0.6, 16.8, 1.2),
        (0.65, 20.8, 1.5),
    ] {
        if day.sample_start(probability, hour, max_deviation_hours) {
            let minutes = day.sample_uniform(1.8, 4.5);
            day.add_segment(minutes, &[(Resistive, 2_750.0)]);
        }
    }
}

/// Preheating, then thermostat cycles of the element while the fan runs.
fn schedule_oven(day: &mut DaySchedule) {
    let lunch_probability = if day.is_weekend() { 0.5 } else { 0.05 };
    for (probability, hour) in [(lunch_probability, 12.0), (0.65, 18.0)] {
        if day.sample_start(probability, hour, 1.0) {
            let fan = (Motor, 45.0);
            let element = (Resistive, 2_300.0);
            let end_minute = day.cursor_minute + day.sample_uniform(30.0, 85.0);
            day.add_segment(11.0, &[fan, element]);
            while day.cursor_minute < end_minute {
                day.add_segment(4.0, &[fan]);
                day.add_segment(2.5, &[fan, element]);
            }
            day.add_segment(8.0, &[fan]);
        }
    }
}

/// Pre-wash, heated wash, cold rinse, heated rinse and drying, with the drain pump in between.
fn schedule_dishwasher(day: &mut DaySchedule) {
    let hour = if day.sample_bernoulli(0.75) {
        21.0
    } else {
        9.5
    };
    if !day.sample_start(0.75, hour, 1.5) {
        return;
    }
    let pump = (Motor, 85.0);
    let drain = (Motor, 35.0);
    let element = (Resistive, 1_850.0);
    let is_eco = day.sample_bernoulli(0.4);
    for (heating_minutes, washing_minutes) in [
        (0.0, 9.0),
        if is_eco { (11.0, 42.0) } else { (17.0, 24.0) },
        (0.0, 9.0),
        (13.0, 3.0),
    ] {
        day.add_segment(heating_minutes, &[pump, element]);
        day.add_segment(washing_minutes, &[pump]);
        day.add_segment(1.5, &[drain]);
    }
    day.add_segment(20.0, &[(Rectifier, 6.0)]);
}

/// Heats to 30, 40 or 60 °C while the drum tumbles, rinses twice and spins.
fn schedule_washing_machine(day: &mut DaySchedule) {
    let start_options = if day.is_weekend() {
        [(0.85, 10.0), (0.45, 15.0)]
    } else {
        [(0.12, 8.0), (0.3, 18.5)]
    };
    for (probability, hour) in start_options {
        if !day.sample_start(probability, hour, 1.3) {
            continue;
        }
        let heating_minutes = [7.0, 12.0, 21.0][day.sample_uniform(0.0, 2.99) as usize];
        day.add_segment(3.0, &[(Rectifier, 12.0)]);
        day.add_segment(heating_minutes, &[(PhaseCut, 90.0), (Resistive, 1_950.0)]);
        for (tumble_count, spin_minutes) in [(24, 2.0), (8, 2.0), (8, 8.0)] {
            for _ in 0..tumble_count {
                let drum_watts = day.sample_uniform(150.0, 240.0);
                day.add_segment(0.75, &[(PhaseCut, drum_watts)]);
                day.add_segment(0.35, &[(Rectifier, 8.0)]);
            }
            day.add_segment(1.5, &[(Motor, 40.0)]);
            day.add_segment(
                spin_minutes,
                &[(Motor, 40.0), (PhaseCut, 300.0 + 25.0 * spin_minutes)],
            );
        }
    }
}

/// Two compressor stages whose duty cycle follows the outdoor temperature, and one daily hot-water
/// run.
fn schedule_heat_pump(day: &mut DaySchedule) {
    let mut hot_water_minute = day.sample_triangular(800.0, 60.0);
    day.cursor_minute = day.sample_uniform(0.0, 25.0);
    while day.cursor_minute < MINUTES_PER_DAY - 20.0 {
        let is_night = day.cursor_minute < day.wake_minute() - 60.0 || day.cursor_minute > 1_350.0;
        let demand =
            ((if is_night { 11.0 } else { 16.0 } - day.outdoor_temperature()) / 26.0).min(0.8);
        let cycle_minutes = day.sample_triangular(75.0, 20.0);
        let (minutes, compressor_watts) = match demand {
            _ if day.cursor_minute > hot_water_minute => {
                hot_water_minute = f32::INFINITY;
                (day.sample_triangular(40.0, 10.0), 1_500.0)
            }
            0.55.. => (cycle_minutes * demand * 0.75, 1_350.0),
            0.12.. => (cycle_minutes * demand, 820.0),
            _ => (0.0, 0.0),
        };
        // Compressor power rises with the water temperature.
        for power_multiplier in [0.93, 1.0, 1.05] {
            let end_minute = (day.cursor_minute + minutes / 3.0).min(MINUTES_PER_DAY);
            day.add_segment_until(
                end_minute,
                &[
                    (Motor, compressor_watts * power_multiplier),
                    (Rectifier, 40.0),
                ],
            );
        }
        day.cursor_minute += (cycle_minutes - minutes).max(10.0);
    }
}

/// Loads without a column: standby, lights, screens, a microwave, a vacuum cleaner and random small
/// loads.
fn schedule_unmetered_loads(day: &mut DaySchedule) {
    day.add_segment_until(
        MINUTES_PER_DAY,
        &[(Rectifier, 48.0), (Resistive, 14.0), (Motor, 18.0)],
    );
    let dawn = 390.0 + 110.0 * day.winter_factor();
    let dusk = 1_130.0 - 140.0 * day.winter_factor();
    let bedtime = day.sample_triangular(if day.is_weekend() { 1_420.0 } else { 1_370.0 }, 50.0);
    for (start_minute, end_minute) in [(day.wake_minute(), dawn), (dusk, bedtime)] {
        day.cursor_minute = start_minute;
        while day.cursor_minute < end_minute {
            let minutes = day.sample_uniform(8.0, 50.0);
            let lamp_watts = day.sample_uniform(20.0, 70.0);
            let dimmer_watts = day.sample_uniform(0.0, 90.0);
            day.add_segment(
                minutes,
                &[(Rectifier, lamp_watts), (PhaseCut, dimmer_watts)],
            );
        }
    }
    if day.sample_start(0.9, 19.8, 1.2) {
        day.add_segment_until(bedtime, &[(Rectifier, 105.0)]);
    }
    let breakfast_hour = day.wake_minute() / 60.0 + 0.5;
    for (probability, hour, max_deviation_hours, minutes, component) in [
        (0.4, 11.0, 2.5, 240.0, (Rectifier, 70.0)),
        (0.5, breakfast_hour, 0.2, 2.5, (Resistive, 850.0)),
        (0.6, 15.5, 5.0, 3.0, (Motor, 1_150.0)),
        (0.2, 14.0, 4.0, 16.0, (PhaseCut, 700.0)),
    ] {
        if day.sample_start(probability, hour, max_deviation_hours) {
            day.add_segment(minutes, &[component]);
        }
    }
    for kind in [Resistive, Motor, Rectifier, Resistive, Rectifier] {
        if day.sample_start(0.6, 15.0, 8.0) {
            let minutes = day.sample_uniform(3.0, 45.0);
            let watts = day.sample_uniform(15.0, 180.0);
            day.add_segment(minutes, &[(kind, watts)]);
        }
    }
}
