//! Identification of the papers' public data sets.

use jiff::tz::TimeZone;
use serde::Deserialize;
use wattsplit_signal::{Period, parse_time};

use crate::dataset_summary::DatasetSummary;
use crate::experiment::DataKind;

/// The properties that distinguish a public data set from an excerpt, and from other data in the
/// same layout.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DataSetSignature {
    name: String,
    kind: DataKind,
    period: Period,
    /// The earliest start and the latest end.
    date_range: [String; 2],
    min_rows: usize,
    /// Both bounds are inclusive.
    appliance_count_range: [usize; 2],
    required_appliances: Vec<String>,
}

#[derive(Deserialize)]
struct SignatureFile {
    #[serde(rename = "set")]
    signatures: Vec<DataSetSignature>,
}

impl DataSetSignature {
    fn matches_summary(&self, summary: &DatasetSummary) -> bool {
        let parse_utc = |text: &str| parse_time(text, &TimeZone::UTC).ok();
        let [earliest_start, latest_end] = &self.date_range;
        let [min_appliances, max_appliances] = self.appliance_count_range;
        self.kind == summary.kind
            && self.period == summary.period
            && parse_utc(earliest_start) <= parse_utc(&summary.start)
            && parse_utc(&summary.end) <= parse_utc(latest_end)
            && summary.row_count >= self.min_rows
            && (min_appliances..=max_appliances).contains(&summary.appliances.len())
            && self
                .required_appliances
                .iter()
                .all(|name| summary.appliances.contains(name))
    }
}

/// Returns the name of the public data set that `summary` describes, if any.
pub fn identify_data_set(summary: &DatasetSummary) -> Option<String> {
    let file: SignatureFile = toml::from_str(include_str!("../protocols/data-sets.toml"))
        .expect("data-sets.toml is valid");
    file.signatures
        .into_iter()
        .find(|signature| signature.matches_summary(summary))
        .map(|signature| signature.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifies_only_complete_data_sets() {
        let meters =
            "b1e b2e bme cde cwe dne dwe ebe eqe fge fre gre hpe hte ofe oue rse tve ute woe";
        let complete = DatasetSummary {
            name: "home".to_owned(),
            kind: DataKind::Table,
            hash: String::new(),
            row_count: 1_051_200,
            period: Period::MINUTE,
            start: "2012-04-01T07:00:00Z".to_owned(),
            end: "2014-04-01T07:00:00Z".to_owned(),
            appliances: meters.split(' ').map(String::from).collect(),
            noise_to_aggregate: None,
            data_set: None,
        };
        let first_year = DatasetSummary {
            row_count: 525_600,
            end: "2013-04-01T07:00:00Z".to_owned(),
            ..complete.clone()
        };
        assert_eq!(identify_data_set(&complete).as_deref(), Some("AMPds2"));
        assert_eq!(identify_data_set(&first_year).as_deref(), Some("AMPds"));

        let excerpt = DatasetSummary {
            row_count: 12_960,
            ..complete.clone()
        };
        let later_end = DatasetSummary {
            end: "2024-04-01T07:00:00Z".to_owned(),
            ..complete.clone()
        };
        let missing_meter = DatasetSummary {
            appliances: complete.appliances[..19].to_vec(),
            ..complete
        };
        for summary in [excerpt, later_end, missing_meter] {
            assert_eq!(identify_data_set(&summary), None, "{summary:?}");
        }
    }
}
