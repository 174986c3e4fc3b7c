//! The product exports and data sets that are recognised by their header.

use wattsplit_signal::Quantity;

use super::series::{Series, UnitSource};
use super::unit::Unit;
use super::words::{infer_series, number_duplicates, split_words, to_key, to_slug};
use crate::{DateOrder, Kind};

/// A product's wide table.
pub struct Product {
    pub name: &'static str,
    /// Each prefix must match the key of some column.
    key_prefixes: &'static [&'static str],
    /// The date order to use if the dates are ambiguous.
    pub dates: Option<DateOrder>,
    /// Describes the columns other than the time, given their labels and the file's name.
    pub describe: fn(&[&str], &str) -> Vec<Series>,
}

const fn define_product(
    name: &'static str,
    key_prefixes: &'static [&'static str],
    describe: fn(&[&str], &str) -> Vec<Series>,
) -> Product {
    Product {
        name,
        key_prefixes,
        dates: None,
        describe,
    }
}

const PRODUCTS: [Product; 11] = [
    Product {
        dates: Some(DateOrder::MonthFirst),
        ..define_product("Emporia Vue", &["timebucket"], describe_emporia)
    },
    define_product(
        "Shelly EM",
        &["activeenergywh", "returnedenergywh"],
        |labels, _| describe_each(labels, describe_shelly),
    ),
    define_product(
        "Shelly EM",
        &["activeenergywh", "datetimeutc"],
        |labels, _| describe_each(labels, describe_shelly),
    ),
    define_product("Shelly Pro 3EM", &["atotalactenergy"], |labels, _| {
        describe_each(labels, describe_shelly_pro)
    }),
    define_product("Shelly Pro EM", &["totalactenergy"], |labels, _| {
        describe_each(labels, describe_shelly_pro)
    }),
    define_product(
        "HomeWizard",
        &["importt1kwh", "exportt1kwh"],
        |labels, _| describe_each(labels, describe_homewizard),
    ),
    define_product(
        "DSMR-reader",
        &["electricity1", "electricity1returned"],
        |labels, _| describe_each(labels, describe_dsmr_reader),
    ),
    define_product(
        "REFIT",
        &["aggregate", "appliance1", "appliance9"],
        |labels, _| describe_each(labels, describe_refit),
    ),
    Product {
        dates: Some(DateOrder::DayFirst),
        ..define_product(
            "UCI household",
            &["globalactivepower", "submetering1"],
            |labels, _| describe_each(labels, describe_uci),
        )
    },
    define_product(
        "AMPds2 meter",
        &["unixts", "dpf", "apf", "pt"],
        describe_ampds_meter,
    ),
    define_product("AMPds2", &["unixts", "whe"], describe_ampds_wide),
];

pub fn detect_product(labels: &[String]) -> Option<&'static Product> {
    let keys: Vec<String> = labels.iter().map(|label| to_key(label)).collect();
    PRODUCTS.iter().find(|product| {
        product
            .key_prefixes
            .iter()
            .all(|prefix| keys.iter().any(|key| key.starts_with(prefix)))
    })
}

fn describe_each(labels: &[&str], describe: impl Fn(&str) -> Option<Series>) -> Vec<Series> {
    labels
        .iter()
        .map(|label| describe(label).unwrap_or_else(|| Series::ignored(label, "is not needed")))
        .collect()
}

fn get_phase_name(letter: &str) -> Option<String> {
    ["a", "b", "c"]
        .iter()
        .position(|known| *known == letter)
        .map(|index| format!("mains.l{}", index + 1))
}

/// `DEVICE-Mains_A (kWatts)`, `DEVICE-Circuit_5 (kWatts)` or `DEVICE-CATEGORY-NAME (kWatts)`.
fn describe_emporia(labels: &[&str], _: &str) -> Vec<Series> {
    let device_dashes = labels.iter().find_map(|label| {
        Some(
            label
                .to_lowercase()
                .split_once("-mains")?
                .0
                .matches('-')
                .count(),
        )
    });
    let subject = |label: &&str| {
        let name = label.rsplit_once('(').map_or(*label, |(name, _)| name);
        let circuit = name
            .splitn(device_dashes.unwrap_or(0) + 3, '-')
            .last()
            .unwrap_or(name);
        to_key(circuit)
            .rsplit_once("mains")
            .and_then(|(_, letter)| get_phase_name(letter))
            .unwrap_or_else(|| to_slug(circuit))
    };
    let mut subjects: Vec<String> = labels.iter().map(subject).collect();
    number_duplicates(&mut subjects);
    let describe = |(label, subject): (&&str, &String)| match label
        .rsplit_once('(')
        .and_then(|(_, unit)| Unit::find(unit.trim_end().trim_end_matches(')')))
    {
        Some(unit) if unit.is_energy => Series::new(label, subject, unit).with_kind(Kind::Interval),
        Some(unit) => Series::new(label, subject, unit),
        None => Series::ignored(label, "is not power"),
    };
    labels.iter().zip(&subjects).map(describe).collect()
}

/// Describes energy per interval on the phase `letter`, or on the whole mains. `sign` is -1 for
/// export.
fn describe_interval_flow(label: &str, flow: &str, sign: f32, letter: &str, unit: Unit) -> Series {
    let total = get_phase_name(letter).unwrap_or_else(|| "mains".to_owned());
    Series::new_term(
        label,
        &to_slug(&format!("{flow} {letter}")),
        unit,
        &total,
        sign,
    )
    .with_kind(Kind::Interval)
}

fn describe_shelly(label: &str) -> Option<Series> {
    match to_key(label).split_once("energywh")? {
        ("active", letter) => Some(describe_interval_flow(
            label,
            "import",
            1.0,
            letter,
            Unit::WH,
        )),
        ("returned", letter) => Some(describe_interval_flow(
            label,
            "export",
            -1.0,
            letter,
            Unit::WH,
        )),
        _ => None,
    }
}

fn describe_shelly_pro(label: &str) -> Option<Series> {
    let words = split_words(label);
    let (letter, rest) = match words.split_first()? {
        (letter, rest) if letter.len() == 1 => (letter.as_str(), rest),
        _ => ("", &words[..]),
    };
    let subject = if letter.is_empty() {
        "mains".to_owned()
    } else {
        get_phase_name(letter)?
    };
    match rest.concat().as_str() {
        "totalactenergy" => Some(describe_interval_flow(
            label,
            "import",
            1.0,
            letter,
            Unit::WH,
        )),
        "totalactretenergy" => Some(describe_interval_flow(
            label,
            "export",
            -1.0,
            letter,
            Unit::WH,
        )),
        "lagreactenergy" => Some(describe_interval_flow(
            label,
            "lagging",
            1.0,
            letter,
            Unit::VARH,
        )),
        "leadreactenergy" => Some(describe_interval_flow(
            label,
            "leading",
            -1.0,
            letter,
            Unit::VARH,
        )),
        "avgvoltage" => Some(Series::new(
            label,
            &subject,
            Unit::from_quantity(Quantity::V),
        )),
        "avgcurrent" => Some(Series::new(
            label,
            &subject,
            Unit::from_quantity(Quantity::I),
        )),
        _ => None,
    }
}

fn describe_homewizard(label: &str) -> Option<Series> {
    Some(infer_series(label))
        .filter(|series| series.unit.is_energy)
        .map(|series| series.with_kind(Kind::Counter))
}

fn describe_dsmr_reader(label: &str) -> Option<Series> {
    let key = to_key(label);
    let (tariff, rest) = key.strip_prefix("electricity")?.split_at_checked(1)?;
    let (flow, sign) = if rest.starts_with("returned") {
        ("export", -1.0)
    } else {
        ("import", 1.0)
    };
    ["1", "2"]
        .contains(&tariff)
        .then(|| describe_interval_flow(label, flow, sign, &format!("t{tariff}"), Unit::KWH))
}

fn describe_refit(label: &str) -> Option<Series> {
    match to_key(label) {
        key if key == "aggregate" => Some(Series::new(label, "mains", Unit::W)),
        key => key
            .starts_with("appliance")
            .then(|| Series::new(label, &key, Unit::W)),
    }
}

fn describe_uci(label: &str) -> Option<Series> {
    let unit = match to_key(label).as_str() {
        "globalactivepower" => Unit::KW,
        "globalreactivepower" => Unit::KVAR,
        "voltage" => Unit::from_quantity(Quantity::V),
        "globalintensity" => Unit::from_quantity(Quantity::I),
        key => {
            return key
                .starts_with("submetering")
                .then(|| Series::new(label, &to_slug(label), Unit::WH).with_kind(Kind::Interval));
        }
    };
    Some(Series::new(label, "mains", unit))
}

fn describe_ampds_series(label: &str, meter: &str, quantity: Quantity) -> Series {
    let series = Series::new(
        label,
        &if meter == "whe" {
            "mains".to_owned()
        } else {
            to_slug(meter)
        },
        Unit::from_quantity(quantity),
    );
    Series {
        ignored: ["mhe", "une"]
            .contains(&meter)
            .then_some("is computed, not a load"),
        ..series
    }
}

/// `Electricity_WHE.csv`: the file name identifies the meter.
fn describe_ampds_meter(labels: &[&str], stem: &str) -> Vec<Series> {
    let words = split_words(stem);
    let meter = words
        .iter()
        .find(|word| word.len() == 3 && word.ends_with('e'))
        .cloned()
        .unwrap_or_else(|| to_slug(stem));
    describe_each(labels, |label| {
        let quantity = to_key(label)
            .parse()
            .ok()
            .filter(|quantity| *quantity != Quantity::V || meter == "whe")?;
        Some(describe_ampds_series(label, &meter, quantity))
    })
}

/// `Electricity_P.csv`: the file name identifies the quantity.
fn describe_ampds_wide(labels: &[&str], stem: &str) -> Vec<Series> {
    let quantity = split_words(stem)
        .iter()
        .find_map(|word| word.parse::<Quantity>().ok());
    let unit_source = if quantity.is_some() {
        UnitSource::Stated
    } else {
        UnitSource::Unknown
    };
    describe_each(labels, |label| {
        Some(
            describe_ampds_series(label, &to_key(label), quantity.unwrap_or(Quantity::P))
                .with_unit_source(unit_source),
        )
    })
}
