//! The `peak` key: a tariff's expensive hours, and the deferrable appliances.

use jiff::civil::DateTime;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use wattsplit_signal::{DayRange, TimeRange, WeeklyHours};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeakConfig {
    hours: Vec<PeakHours>,
    /// The days on which each range of `hours` starts. `None` means every day.
    days: Option<Vec<PeakDays>>,
    pub appliances: Vec<String>,
}

struct PeakHours(TimeRange);

struct PeakDays(DayRange);

impl PeakConfig {
    pub fn contains(&self, local_time: DateTime) -> bool {
        let day_ranges = self.days.as_deref().unwrap_or(&[PeakDays(DayRange::ALL)]);
        day_ranges.iter().any(|days| {
            self.hours
                .iter()
                .any(|hours| WeeklyHours::new(days.0, hours.0).contains(local_time))
        })
    }
}

impl<'de> Deserialize<'de> for PeakHours {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        TimeRange::parse(&text).map(Self).ok_or_else(|| {
            D::Error::custom(format!(
                "{text:?} is not a range of hours such as \"16:00-21:00\""
            ))
        })
    }
}

impl<'de> Deserialize<'de> for PeakDays {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        DayRange::parse(&text).map(Self).ok_or_else(|| {
            D::Error::custom(format!(
                "{text:?} is not a day such as \"mon\" or \"mon-fri\""
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_past_midnight_belong_to_the_start_day() {
        let text = "hours = ['7-9', '22:30-01:00']\ndays = ['Friday']\nappliances = []";
        let peak: PeakConfig = toml::from_str(text).unwrap();
        let is_peak = |time: &str| peak.contains(format!("2024-03-{time}").parse().unwrap());
        assert!(
            ["01T07:00", "01T08:59", "01T22:30", "02T00:59"]
                .into_iter()
                .all(is_peak)
        );
        assert!(
            !["01T00:30", "01T09:00", "01T22:29", "02T01:00", "02T07:00"]
                .into_iter()
                .any(is_peak)
        );
    }
}
