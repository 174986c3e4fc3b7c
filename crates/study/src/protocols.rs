//! The papers' experiments, as experiment files.

macro_rules! protocols {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../protocols/", $name, ".toml")))),*]
    };
}

/// The built-in protocols, as pairs of a name and the TOML text for
/// [`Experiment::parse`](crate::Experiment::parse).
pub const PROTOCOLS: &[(&str, &str)] = protocols![
    "compare",
    "wavenilm-table1",
    "wavenilm-table2",
    "wavenilm-table3",
    "wavenilm-figure3",
    "wavenilm-speed",
    "imaging-table1",
    "imaging-protocol1",
    "imaging-protocol2",
    "imaging-protocol3",
    "imaging-table6",
    "imaging-table6-dates",
    "imaging-table7",
    "imaging-figure4",
    "imaging-figure5",
    "imaging-figure6",
];
