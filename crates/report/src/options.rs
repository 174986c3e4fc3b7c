use jiff::tz::TimeZone;

use crate::tariff::Tariff;

/// Options for [`render`](crate::render).
#[derive(Clone, Debug)]
pub struct ReportOptions {
    /// The page's heading.
    pub title: String,
    /// The home's time zone, used for days, hours and the tariff. The default is UTC.
    pub timezone: Option<TimeZone>,
    /// The price per kWh. Without a tariff, the page shows no costs.
    pub tariff: Option<Tariff>,
    /// The symbol or code that precedes costs, such as `€` or `CHF`.
    pub currency: String,
}

impl Default for ReportOptions {
    fn default() -> Self {
        Self {
            title: "Where the energy went".to_owned(),
            timezone: None,
            tariff: None,
            currency: String::new(),
        }
    }
}
