//! Labels common to the tables and the charts.

pub const ACCURACY_LABEL: &str = "Estimation accuracy, %";
pub const MAE_LABEL: &str = "Mean absolute error";

/// Returns the axis label for the swept option `key`.
pub fn get_axis_label(key: &str) -> &str {
    match key {
        "noise" => "Noise, %",
        "rate" => "Sampling rate, Hz",
        other => other,
    }
}
