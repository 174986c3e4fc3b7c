//! The figures that a paper reports, as given under `[published]` in an experiment file.

use serde::{Deserialize, Serialize};

/// The results of one paper.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Published {
    /// A citation of the paper and of the table or figure.
    pub source: String,
    /// The reported figures.
    pub figures: Vec<PublishedFigure>,
}

/// The reported figures of one model in one case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PublishedFigure {
    /// The name of the data set.
    pub data: String,
    /// The name of the model; empty for a statistic of the data set.
    pub model: String,
    /// The label of a swept value, if the figures apply to that value only.
    pub case: Option<String>,
    /// Estimation accuracy, in percent.
    pub accuracy: Option<f64>,
    /// Mean absolute error, in the target's unit.
    pub mae: Option<f64>,
    /// Signal aggregate error, as a fraction.
    pub sae: Option<f64>,
    /// Latency per sample or per image.
    pub microseconds: Option<f64>,
    /// Noise-to-aggregate ratio, in percent.
    pub noise_to_aggregate: Option<f64>,
}

impl Published {
    /// Returns the figures that were measured on `data_set`.
    pub(crate) fn filter_figures<'a>(
        &'a self,
        data_set: Option<&'a str>,
    ) -> impl Iterator<Item = &'a PublishedFigure> {
        self.figures
            .iter()
            .filter(move |figure| Some(figure.data.as_str()) == data_set)
    }
}
