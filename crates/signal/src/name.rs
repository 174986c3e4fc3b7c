use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What a column measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantity {
    /// Active power, in W.
    P,
    /// Reactive power, in var.
    Q,
    /// Apparent power, in VA.
    S,
    /// Current, in A.
    I,
    /// Voltage, in V.
    V,
}

impl Quantity {
    /// All five.
    pub const ALL: [Self; 5] = [Self::P, Self::Q, Self::S, Self::I, Self::V];

    /// The ending of a column's name.
    pub fn letter(self) -> &'static str {
        ["p", "q", "s", "i", "v"][self as usize]
    }

    /// The value in this quantity's unit that corresponds to 1 W. For current, the voltage is taken as 230 V.
    pub fn units_per_watt(self) -> f32 {
        if self == Self::I { 1.0 / 230.0 } else { 1.0 }
    }

    /// The symbol of its unit.
    pub fn unit(self) -> &'static str {
        ["W", "var", "VA", "A", "V"][self as usize]
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|quantity| quantity.letter().eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                Error::input(format!("{text:?} is not a quantity"), "use p, q, s, i or v")
            })
    }
}

impl Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.letter())
    }
}

/// The part that a column plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The whole-house meter: `mains.p`.
    Mains,
    /// One phase of it: `mains.l1.p`.
    Phase,
    /// A further input: `extra.temperature`.
    Extra,
    /// One appliance: `fridge`.
    Appliance,
    /// What an estimate leaves of the mains: `other`.
    Other,
    /// An estimate's uncertainty: `fridge.on`, `fridge.low` or `fridge.high`.
    Uncertainty,
}

/// A column's name, `SUBJECT.QUANTITY`, in which a bare subject means active power.
///
/// `fridge` and `fridge.p` are the same name. It prints as files spell it: `fridge`, `fridge.i`, `mains.p`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Name {
    subject: String,
    quantity: Option<Quantity>,
}

impl Name {
    /// The name of one quantity of `subject`.
    pub fn new(subject: impl Into<String>, quantity: Quantity) -> Self {
        Self {
            subject: subject.into(),
            quantity: Some(quantity),
        }
    }

    /// The name of one quantity of the whole-house meter.
    pub fn mains(quantity: Quantity) -> Self {
        Self::new("mains", quantity)
    }

    /// The name without its quantity: `fridge`, `mains`, `mains.l1`, `extra.temperature`.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// What it measures. Extra inputs and uncertainties have no quantity.
    pub fn quantity(&self) -> Option<Quantity> {
        self.quantity
    }

    /// The part that the column plays.
    pub fn role(&self) -> Role {
        match self.subject.as_str() {
            subject if subject.starts_with("extra.") => Role::Extra,
            _ if self.quantity.is_none() => Role::Uncertainty,
            "mains" => Role::Mains,
            "other" => Role::Other,
            subject if subject.starts_with("mains.") => Role::Phase,
            _ => Role::Appliance,
        }
    }

    /// Whether a model may read the column: the mains, a phase or an extra input.
    pub fn is_input(&self) -> bool {
        matches!(self.role(), Role::Mains | Role::Phase | Role::Extra)
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        match text.rsplit_once('.') {
            Some((_, ending))
                if text.starts_with("extra.") || ["on", "low", "high"].contains(&ending) =>
            {
                Self {
                    subject: text.to_owned(),
                    quantity: None,
                }
            }
            Some((subject, ending)) => match ending.parse() {
                Ok(quantity) => Self::new(subject, quantity),
                Err(_) => Self::new(text, Quantity::P),
            },
            None => Self::new(text, Quantity::P),
        }
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.to_string()
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = || !self.is_input() && Self::from(self.subject.as_str()) == *self;
        match self.quantity {
            Some(quantity) if !is_bare() => f.pad(&format!("{}.{quantity}", self.subject)),
            _ => f.pad(&self.subject),
        }
    }
}
