//! Formatting of numbers, dates and durations for the page.

use jiff::Timestamp;
use serde::Serialize;
use wattsplit_signal::{Quantity, SECOND, Time};

/// The units of one quantity, and of money.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Units {
    pub power: &'static str,
    pub energy: &'static str,
    /// The number of `energy` units in 1,000 `power` units for one hour.
    pub energy_factor: f64,
    /// The prefix of a cost, or `None` without a tariff.
    pub currency: Option<String>,
}

impl Units {
    /// `max_energy` is the largest load's energy in kWh. A short recording is shown in Wh.
    pub fn new(quantity: Quantity, max_energy: f64, currency: Option<&str>) -> Self {
        let (energy, energy_factor) = match quantity {
            Quantity::P if max_energy < 0.1 => ("Wh", 1_000.0),
            Quantity::Q => ("kvarh", 1.0),
            Quantity::S => ("kVAh", 1.0),
            Quantity::I => ("Ah", 1_000.0),
            Quantity::P | Quantity::V => ("kWh", 1.0),
        };
        let add_spacing = |sign: &str| {
            format!(
                "{sign}{}",
                if sign.ends_with(char::is_alphabetic) {
                    "\u{a0}"
                } else {
                    ""
                }
            )
        };
        Self {
            power: quantity.unit(),
            energy,
            energy_factor,
            currency: currency.map(add_spacing),
        }
    }

    pub fn format_power(&self, value: f64) -> String {
        format!("{}\u{a0}{}", format_significant(value), self.power)
    }

    pub fn format_energy(&self, value: f64) -> String {
        format!(
            "{}\u{a0}{}",
            format_significant(value * self.energy_factor),
            self.energy
        )
    }

    pub fn format_cost(&self, value: f64) -> String {
        let digits = format_thousands(value.abs(), 2);
        let sign = if value <= -0.005 { "−" } else { "" };
        format!(
            "{sign}{}{digits}",
            self.currency.as_deref().unwrap_or_default()
        )
    }
}

/// Formats `value` with about three significant digits.
pub fn format_significant(value: f64) -> String {
    let decimals = if value == 0.0 {
        0.0
    } else {
        (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0)
    };
    format_thousands(value, decimals as usize)
}

/// Formats `value` with commas as thousands separators.
pub fn format_thousands(value: f64, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", value.abs());
    let integer_len = text.find('.').unwrap_or(text.len());
    (1..integer_len)
        .rev()
        .filter(|index| (integer_len - index) % 3 == 0)
        .for_each(|index| text.insert(index, ','));
    if value < 0.0 && text.contains(|digit| ('1'..='9').contains(&digit)) {
        format!("−{text}")
    } else {
        text
    }
}

pub fn format_percent(fraction: Option<f64>, decimals: usize) -> String {
    match fraction.filter(|fraction| fraction.is_finite()) {
        Some(fraction) if decimals == 0 && fraction > 0.0 && fraction < 0.005 => {
            "<1\u{a0}%".to_owned()
        }
        Some(fraction) => format_thousands(100.0 * fraction, decimals) + "\u{a0}%",
        None => "–".to_owned(),
    }
}

/// Formats a wall-clock timestamp with a `strftime` format string.
pub fn format_date(local_timestamp: Time, format: &str) -> String {
    Timestamp::from_microsecond(local_timestamp).map_or(String::new(), |timestamp| {
        timestamp.strftime(format).to_string()
    })
}

/// Formats `duration` in the largest unit that gives a value of at least 2.
pub fn format_duration(duration: Time) -> String {
    let seconds = duration as f64 / SECOND as f64;
    let units = [(86_400.0, "days"), (3_600.0, "h"), (60.0, "min")];
    let (unit_seconds, unit) = units
        .into_iter()
        .find(|(unit_seconds, _)| seconds >= 2.0 * unit_seconds)
        .unwrap_or((1.0, "s"));
    let count = format_thousands(
        seconds / unit_seconds,
        usize::from(seconds < 10.0 * unit_seconds || unit == "days"),
    );
    format!("{}\u{a0}{unit}", count.trim_end_matches(".0"))
}
