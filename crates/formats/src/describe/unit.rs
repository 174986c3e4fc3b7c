//! Units and their conversion factors.

use wattsplit_signal::{Error, Quantity, Result};

use crate::Kind;

/// A unit of a quantity, or of the quantity's integral over time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    pub symbol: &'static str,
    pub quantity: Quantity,
    /// The factor to the quantity's base unit, or for energy to that unit times hours.
    pub scale: f64,
    pub is_energy: bool,
}

const fn define_rate_unit(symbol: &'static str, quantity: Quantity, scale: f64) -> Unit {
    Unit {
        symbol,
        quantity,
        scale,
        is_energy: false,
    }
}

const fn define_energy_unit(symbol: &'static str, quantity: Quantity, scale: f64) -> Unit {
    Unit {
        symbol,
        quantity,
        scale,
        is_energy: true,
    }
}

const UNITS: [Unit; 19] = [
    Unit::W,
    Unit::KW,
    define_rate_unit("mW", Quantity::P, 1e-3),
    define_rate_unit("MW", Quantity::P, 1e6),
    define_rate_unit("var", Quantity::Q, 1.0),
    Unit::KVAR,
    define_rate_unit("VA", Quantity::S, 1.0),
    define_rate_unit("kVA", Quantity::S, 1e3),
    define_rate_unit("A", Quantity::I, 1.0),
    define_rate_unit("mA", Quantity::I, 1e-3),
    define_rate_unit("V", Quantity::V, 1.0),
    define_rate_unit("kV", Quantity::V, 1e3),
    Unit::WH,
    Unit::KWH,
    define_energy_unit("MWh", Quantity::P, 1e6),
    Unit::VARH,
    define_energy_unit("kvarh", Quantity::Q, 1e3),
    define_energy_unit("VAh", Quantity::S, 1.0),
    define_energy_unit("kVAh", Quantity::S, 1e3),
];

impl Unit {
    pub const W: Self = define_rate_unit("W", Quantity::P, 1.0);
    pub const KW: Self = define_rate_unit("kW", Quantity::P, 1e3);
    pub const KVAR: Self = define_rate_unit("kvar", Quantity::Q, 1e3);
    pub const WH: Self = define_energy_unit("Wh", Quantity::P, 1.0);
    pub const KWH: Self = define_energy_unit("kWh", Quantity::P, 1e3);
    pub const VARH: Self = define_energy_unit("varh", Quantity::Q, 1.0);

    /// Returns the unit in which a table stores `quantity`.
    pub fn from_quantity(quantity: Quantity) -> Self {
        define_rate_unit(quantity.unit(), quantity, 1.0)
    }

    /// Returns the unit with the symbol or name `text`. Case only distinguishes milli from mega.
    pub fn find(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Some(exact) = UNITS.iter().find(|unit| unit.symbol == text) {
            return Some(*exact);
        }
        let mut short = text.to_lowercase().replace([' ', '-', '_', '\u{b7}'], "");
        for (word, symbol) in [
            ("kilo", "k"),
            ("watt", "w"),
            ("hour", "h"),
            ("volt", "v"),
            ("ampere", "a"),
            ("amp", "a"),
        ] {
            short = short.replace(word, symbol);
        }
        let singular = short
            .strip_suffix('s')
            .filter(|_| text.len() > 2)
            .unwrap_or(&short);
        UNITS
            .into_iter()
            .find(|unit| unit.symbol.eq_ignore_ascii_case(singular) && !singular.starts_with("mw"))
    }

    pub fn supports_kind(self, kind: Kind) -> bool {
        self.is_energy == matches!(kind, Kind::Interval | Kind::Counter)
    }

    pub fn parse(text: &str) -> Result<Self> {
        Self::find(text).ok_or_else(|| {
            let known = UNITS.map(|unit| unit.symbol).join(", ");
            Error::input(
                format!("{text:?} is not a unit"),
                format!("use one of {known}"),
            )
        })
    }
}
