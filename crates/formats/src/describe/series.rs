//! The description of one series: name, unit and kind.

use wattsplit_signal::{Name, Quantity, Result};

use super::unit::Unit;
use super::words::{to_key, to_slug};
use crate::{Kind, Mapping, ReadOptions};

/// The origin of a series' unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitSource {
    /// The file, the format or the user states the unit.
    Stated,
    /// The table's default unit is assumed, with a warning.
    Assumed,
    /// The user must state the unit.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Series {
    /// The column index in the file.
    pub column: usize,
    /// The label in the file.
    pub label: String,
    /// Series with the same name measure the same thing, in any file.
    pub name: Name,
    pub unit: Unit,
    pub unit_source: UnitSource,
    /// `None` for energy whose kind, counter or interval, is inferred from the values.
    pub kind: Option<Kind>,
    /// The column that includes this series as a term, and the term's sign. A term is not output
    /// separately.
    pub part_of: Option<(Name, f32)>,
    /// The reason for omitting the series, unless the mapping selects it.
    pub ignored: Option<&'static str>,
    /// Whether the label, such as `power`, does not identify the load.
    pub is_generic_label: bool,
    /// Whether the values are parsed.
    pub is_read: bool,
    /// Whether the mapping sets `kind`, which then is never inferred from the values.
    pub is_kind_mapped: bool,
}

impl Series {
    pub fn new(label: &str, subject: &str, unit: Unit) -> Self {
        Self::with_name(label, Name::new(subject, unit.quantity), unit)
    }

    pub fn with_name(label: &str, name: Name, unit: Unit) -> Self {
        Self {
            column: 0,
            label: label.to_owned(),
            name,
            unit,
            unit_source: UnitSource::Stated,
            kind: (!unit.is_energy).then_some(Kind::Sample),
            part_of: None,
            ignored: None,
            is_generic_label: false,
            is_read: true,
            is_kind_mapped: false,
        }
    }

    pub fn ignored(label: &str, reason: &'static str) -> Self {
        Self {
            ignored: Some(reason),
            unit_source: UnitSource::Assumed,
            ..Self::new(label, &to_slug(label), Unit::W)
        }
    }

    /// Creates an import term of `total`, the mains or a phase. `sign` is -1 for export.
    pub fn new_term(label: &str, subject: &str, unit: Unit, total: &str, sign: f32) -> Self {
        Self {
            part_of: Some((Name::new(total, unit.quantity), sign)),
            ..Self::new(label, subject, unit)
        }
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self {
            kind: Some(kind),
            ..self
        }
    }

    pub fn with_unit_source(self, unit_source: UnitSource) -> Self {
        Self {
            unit_source,
            ..self
        }
    }

    pub fn rename(&mut self, subject: &str) {
        self.name = Name::new(subject, self.unit.quantity);
        self.is_generic_label = false;
    }

    /// Whether `pattern` matches the label, the name, or `FILE:COLUMN` with the file name `stem`.
    pub fn matches_pattern(&self, pattern: &str, stem: &str) -> bool {
        let name = self.name.to_string();
        [&self.label, &name, self.name.subject()]
            .iter()
            .any(|text| matches_label(pattern, text))
            || self.matches_file_pattern(pattern, stem)
    }

    fn matches_file_pattern(&self, pattern: &str, stem: &str) -> bool {
        let is_file = |file: &str| {
            matches_label(file, stem) || matches_label(file.split('.').next().unwrap_or(file), stem)
        };
        match pattern.split_once(':') {
            Some((file, column)) => {
                is_file(file)
                    && (matches_label(column, &self.label)
                        || matches_label(column, self.name.subject()))
            }
            None => self.is_generic_label && !pattern.contains('*') && is_file(pattern),
        }
    }

    /// Applies `options.mapping`, and sets `is_read`.
    pub fn apply_mapping(&mut self, options: &ReadOptions, stem: &str) -> Result<()> {
        let mapping = &options.mapping;
        self.apply_unit_and_kind(mapping, stem)?;
        let targets = |found: &dyn Fn(&str) -> bool| -> Vec<Name> {
            let mentions = mapping
                .columns
                .iter()
                .filter(|(_, sum)| list_possible_terms(sum).any(found));
            mentions
                .map(|(target, _)| super::column_name(target).into())
                .collect()
        };
        let target_names = targets(&|term| self.matches_pattern(term, stem));
        if !targets(&|term| self.matches_file_pattern(term, stem)).is_empty() {
            // A unique name keeps the series separate from series of the same name in other files.
            self.rename(&to_slug(&format!("{stem} {}", self.label)));
            self.part_of = None;
            self.is_generic_label = target_names.len()
                == targets(&|term| !term.contains(':') && matches_label(term, stem)).len();
        }
        if mapping
            .drop
            .iter()
            .any(|pattern| self.matches_pattern(pattern, stem))
        {
            self.ignored = Some("dropped");
        }
        let is_needed =
            |name: &Name| name.is_input() || !options.inputs_only || options.denoised.is_some();
        let by_default = is_needed(self.part_of.as_ref().map_or(&self.name, |(total, _)| total))
            && (!mapping.only || self.name.is_input() || self.part_of.is_some());
        self.is_read = (self.ignored.is_none() && by_default) || target_names.iter().any(is_needed);
        Ok(())
    }

    fn apply_unit_and_kind(&mut self, mapping: &Mapping, stem: &str) -> Result<()> {
        let named = mapping
            .units
            .iter()
            .rev()
            .find(|(pattern, _)| *pattern != "*" && self.matches_pattern(pattern, stem));
        let default_unit = mapping
            .units
            .get("*")
            .into_iter()
            .flat_map(|units| units.split(','))
            .map(Unit::parse);
        let default_unit = default_unit
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .find(|unit| {
                let fits =
                    unit.quantity == self.unit.quantity && (unit.is_energy || !self.unit.is_energy);
                fits && self.unit_source != UnitSource::Stated && self.ignored.is_none()
            });
        if let Some(unit) = named
            .map(|(_, unit)| Unit::parse(unit))
            .transpose()?
            .or(default_unit)
        {
            if unit.is_energy != self.unit.is_energy {
                self.kind = (!unit.is_energy).then_some(Kind::Sample);
            }
            if self
                .name
                .quantity()
                .is_some_and(|quantity| quantity != unit.quantity)
            {
                self.name = Name::new(self.name.subject(), unit.quantity);
            }
            self.unit = unit;
            self.unit_source = UnitSource::Stated;
        }

        let mut kinds = mapping.kinds.iter().rev();
        if let Some((_, kind)) = kinds.find(|(pattern, kind)| {
            self.unit.supports_kind(**kind) && self.matches_pattern(pattern, stem)
        }) {
            self.kind = Some(*kind);
            self.is_kind_mapped = true;
        }
        Ok(())
    }

    /// Whether the values can be resampled directly. Other kinds need adjacent rows and `f64`
    /// precision.
    pub fn is_sample(&self) -> bool {
        self.kind == Some(Kind::Sample)
    }

    pub fn is_power(&self) -> bool {
        self.name.quantity() == Some(Quantity::P)
    }
}

/// Compares letters and digits only. `*` in the pattern matches any text.
pub fn matches_label(pattern: &str, text: &str) -> bool {
    let text = to_key(text);
    let mut parts = pattern.split('*').map(to_key);
    let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(&first)) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty() && !text.is_empty();
    };
    for part in parts {
        let Some((_, after)) = rest.split_once(&part) else {
            return false;
        };
        rest = after;
    }
    rest.ends_with(&last)
}

/// Returns the offsets in `sum` at which a term could end. A name can also contain `+` or `-`.
pub fn find_term_ends(sum: &str) -> impl DoubleEndedIterator<Item = usize> {
    sum.match_indices(['+', '-'])
        .map(|(offset, _)| offset)
        .chain([sum.len()])
}

/// Returns every substring of `sum` that could be a term.
pub fn list_possible_terms(sum: &str) -> impl Iterator<Item = &str> {
    let starts = std::iter::once(0).chain(find_term_ends(sum));
    starts.flat_map(move |start| {
        find_term_ends(sum)
            .filter(move |end| *end > start)
            .take(8)
            .map(move |end| &sum[start..end])
    })
}
