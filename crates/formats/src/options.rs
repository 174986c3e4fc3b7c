use jiff::tz::TimeZone;
use wattsplit_signal::{Period, Result, Time, parse_zone};

use crate::Mapping;

/// Options for reading files into a table.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The table's period. The default is the typical spacing of the rows.
    pub period: Option<Period>,
    /// Keeps only rows from this time on.
    pub from: Option<Time>,
    /// Keeps only rows before this time.
    pub until: Option<Time>,
    /// The zone of times that have no offset. See [`ReadOptions::resolve_timezone`].
    pub timezone: Option<TimeZone>,
    /// The zone of such times if nothing else gives one, such as a model's.
    pub default_timezone: Option<TimeZone>,
    /// Replaces the mains by the sum of these appliances, or of all if the list is empty.
    pub denoised: Option<Vec<String>>,
    /// Reads only the mains, the phases and extra inputs, so that errors in other columns are
    /// ignored.
    pub inputs_only: bool,
    /// Settings that cannot be detected from the files.
    pub mapping: Mapping,
}

impl ReadOptions {
    /// Returns the zone that the user gave: `timezone`, or else the mapping's.
    pub fn get_given_timezone(&self) -> Result<Option<TimeZone>> {
        let mapped = self
            .mapping
            .timezone
            .as_deref()
            .map(parse_zone)
            .transpose()?;
        Ok(self.timezone.clone().or(mapped))
    }

    /// Returns the zone of a file's times: the given zone, then `header_zone`, then
    /// `default_timezone`.
    ///
    /// A `header_zone` of UTC is equivalent to an offset on every timestamp, and so takes
    /// precedence.
    pub fn resolve_timezone(&self, header_zone: Option<TimeZone>) -> Result<Option<TimeZone>> {
        let given = self
            .get_given_timezone()?
            .filter(|_| header_zone != Some(TimeZone::UTC));
        Ok(given
            .or(header_zone)
            .or_else(|| self.default_timezone.clone()))
    }
}
