//! Time-of-use tariffs.

use std::fmt::{self, Display};
use std::str::FromStr;

use wattsplit_signal::{
    Error, MINUTES_PER_WEEK, Result, SECOND, Time, WeeklyHours, format_minute_of_week,
    to_minute_of_week,
};

const MINUTE: Time = 60 * SECOND;

/// The price per kWh at each minute of the local week.
///
/// A tariff is parsed from comma-separated rules, such as `0.30, 23:00-07:00=0.18, sat-sun=0.20`.
/// A bare price is the default. Where other rules overlap, the last one applies.
#[derive(Clone, Debug, PartialEq)]
pub struct Tariff {
    text: String,
    /// Indexed by minute of the week.
    prices: Vec<f64>,
}

impl Tariff {
    /// Returns the mean price over `duration`, starting at the wall-clock `local_timestamp`.
    pub(crate) fn mean_price_over(&self, local_timestamp: Time, duration: Time) -> f64 {
        let first_minute = to_minute_of_week(local_timestamp);
        let minute_count = (duration / MINUTE).max(1) as usize;
        let sum: f64 = (first_minute..first_minute + minute_count)
            .map(|minute| self.prices[minute % MINUTES_PER_WEEK])
            .sum();
        sum / minute_count as f64
    }

    /// Returns the mean price over a week, which is the price of a constant load.
    pub(crate) fn mean_price(&self) -> f64 {
        self.mean_price_over(0, MINUTES_PER_WEEK as Time * MINUTE)
    }
}

impl FromStr for Tariff {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut prices = vec![None; MINUTES_PER_WEEK];
        let mut default_price = None;
        let rules: Vec<&str> = text.split([',', ';']).map(str::trim).collect();
        for (index, rule) in rules.iter().enumerate() {
            let (hours, price) = rule.split_once('=').unwrap_or(("", rule));
            let price = price
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|price| price.abs() < 1e9)
                .ok_or_else(|| syntax_error(format!("the tariff's rule {rule:?} has no price")))?;
            if hours.is_empty() {
                if index > 0 {
                    return Err(syntax_error(format!(
                        "the tariff's bare price {rule} is not its first rule; \
                         is it a decimal comma?"
                    )));
                }
                default_price = Some(price);
                continue;
            }
            let hours = WeeklyHours::parse(hours).ok_or_else(|| {
                syntax_error(format!(
                    "{hours:?} in the tariff is not days, hours or both"
                ))
            })?;
            for minute in hours.iter_minutes() {
                prices[minute] = Some(price);
            }
        }
        let prices = prices.iter().enumerate().map(|(minute, price)| {
            price.or(default_price).ok_or_else(|| {
                let time_of_week = format_minute_of_week(minute);
                syntax_error(format!("the tariff has no price on {time_of_week}"))
            })
        });
        Ok(Self {
            text: rules.join(", "),
            prices: prices.collect::<Result<_>>()?,
        })
    }
}

impl Display for Tariff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn syntax_error(cause: String) -> Error {
    Error::input(
        cause,
        "give a price per kWh, as 0.30, or rules, as \"0.30, 23:00-07:00=0.18, sat-sun=0.20\"",
    )
}
