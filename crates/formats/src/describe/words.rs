//! Infers a series from the words of a column label.

use wattsplit_signal::{Name, Quantity, Role};

use super::series::{Series, UnitSource};
use super::unit::Unit;

const MAINS: &str = "mains main aggregate aggregated agg total house home whole household grid site global net building \
                     electricity electric meter smart";
const MEASURE: &str = "power active real reactive apparent current intensity voltage energy consumption usage use load \
                       demand value reading avg average mean rms instantaneous cumulative counter leistung verbrauch \
                       vermogen verbruik puissance consommation potencia consumo";
const IMPORT: &str = "import imported delivered";
const EXPORT: &str = "export exported returned";
const TIME: &str = "time timestamp stamp ts t unix unixtime epoch date datetime utc gmt local iso s ms sec seconds \
                    milliseconds start end stop hour interval period bucket last changed updated datum zeit uhrzeit \
                    zeitstempel tijd fecha hora heure horodatage";
/// Words that end the label of something other than power.
const OTHER_MEASURE: &str = "temperature temp humidity pressure frequency freq hz pf dpf apf factor cost price gas m3 \
                             rssi linkquality battery soc max min";
const METADATA: &str =
    "index id row unnamed level result table issues status quality flag unit units tariff";
const OTHER_UNITS: &str = "% °c °f c f k hz m3 m³ l hpa eur € $ £ dbm ppm lx";
const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec january february march april june july august \
                      september october november december";

fn contains_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Combining accents are part of a word.
fn is_letter(character: char) -> bool {
    character.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(&character)
}

/// Splits `text` into lower-case words.
pub fn split_words(text: &str) -> Vec<String> {
    text.split(|character| !is_letter(character))
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// Returns the comparison key of `text`: only the letters and digits, in lower case.
pub fn to_key(text: &str) -> String {
    split_words(text).concat()
}

/// Converts `text` to an appliance name that differs from the table's reserved names.
pub fn to_slug(text: &str) -> String {
    match split_words(text).join("_") {
        name if ["", "time", "other", "meter_id"].contains(&name.as_str()) => name + "_load",
        name => name,
    }
}

/// Normalises a column name as the readers do: lower case, with `_` for spaces.
pub fn column_name(text: &str) -> String {
    let spaced = text.to_lowercase().replace(char::is_control, " ");
    let parts = spaced
        .split('.')
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join("_"));
    parts.collect::<Vec<_>>().join(".")
}

/// Whether `label` is `meter_id`, ignoring case and punctuation.
pub fn is_meter_id(label: &str) -> bool {
    to_key(label) == "meterid"
}

pub fn is_time_label(label: &str) -> bool {
    let words = split_words(label.split(['(', '[']).next().unwrap_or(label));
    let is_core = |word: &String| {
        contains_word(TIME, word) && !contains_word("s ms last end stop local hour period", word)
    };
    words.iter().any(is_core)
        && words
            .iter()
            .all(|word| contains_word(TIME, word) || contains_word("reading read of at", word))
}

pub fn is_mains_label(text: &str) -> bool {
    split_words(text).iter().any(|word| {
        contains_word(MAINS, word) && !contains_word("total net smart electric home", word)
    })
}

/// Removes from `stem` the dates and numbers that distinguish the exports of one source.
pub fn get_file_family(stem: &str) -> String {
    let words = split_words(stem.split('(').next().unwrap_or(stem));
    let is_date = |word: &str| {
        contains_word(MONTHS, word)
            || word == "copy"
            || (word.len() > 1
                && word.starts_with(|first: char| first.is_ascii_digit())
                && stem.matches(char::is_numeric).count() >= 4)
    };
    words
        .into_iter()
        .filter(|word| !is_date(word))
        .collect::<Vec<_>>()
        .join("_")
}

/// Whether `stem` names a day, a month or a numbered part, such as `2024-03-01` or `part-0`.
pub fn is_partition_name(stem: &str) -> bool {
    let words = split_words(stem);
    let is_year = |word: &str| word.len() == 4 && word.starts_with("20") && is_number(word);
    let is_month = |word: &str| word.len() == 2 && ("01"..="12").contains(&word);
    let has_date = words
        .windows(2)
        .any(|pair| is_year(&pair[0]) && is_month(&pair[1]));
    has_date
        || words
            .first()
            .is_some_and(|first| contains_word("part chunk data", first))
}

enum LabelUnit {
    Nothing,
    Unit(Unit),
    OtherUnit,
}

/// Splits `Power (kW)`, `power_kw` or `Power in kW` into a name and a unit.
fn split_unit(label: &str) -> (String, LabelUnit) {
    // Chinese and Japanese input methods produce full-width parentheses.
    let label = &label.replace('\u{ff08}', "(").replace('\u{ff09}', ")")[..];
    let bracketed = label
        .rfind(['(', '['])
        .and_then(|open| Some((open, open + label[open..].find([')', ']'])?)));
    if let Some((open, close)) = bracketed {
        let inside = &label[open + 1..close];
        let rest = format!("{} {}", &label[..open], &label[close + 1..]);
        let rest = rest.trim_matches([' ', '_']).to_owned();
        let is_phase = inside.len() == 1
            && split_words(&rest)
                .iter()
                .any(|word| contains_word("power energy phase w wh kw kwh", word));
        match Unit::find(inside) {
            Some(unit) if !is_phase || unit.quantity == Quantity::P => {
                return (rest, LabelUnit::Unit(unit));
            }
            None if !is_phase && contains_word(OTHER_UNITS, &inside.trim().to_lowercase()) => {
                return (rest, LabelUnit::OtherUnit);
            }
            _ => {}
        }
    }
    let (rest, last) = label
        .rsplit_once([' ', '_', '/', '-'])
        .unwrap_or(("", label));
    // `k Wh` must not be parsed as Wh.
    let (rest, last) = match rest.rsplit_once([' ', '_']) {
        Some((before, prefix)) if contains_word("k kilo", &prefix.to_lowercase()) => {
            (before, &label[before.len() + 1..])
        }
        _ => (rest, last),
    };
    // `heater_a` is not in amperes.
    let is_plain = |unit: &Unit| {
        let named_quantity = infer_quantity(&split_words(rest));
        last.len() > 1
            || rest.is_empty() && last != "a"
            || unit.quantity == named_quantity.unwrap_or(Quantity::P)
    };
    match Unit::find(last)
        .filter(is_plain)
        .filter(|_| !last.eq_ignore_ascii_case("amp"))
    {
        Some(unit) => (
            rest.trim_end_matches([' ', '_', '/', '-'])
                .trim_end_matches(" in")
                .to_owned(),
            LabelUnit::Unit(unit),
        ),
        None => (label.to_owned(), LabelUnit::Nothing),
    }
}

fn infer_quantity(words: &[String]) -> Option<Quantity> {
    let has = |list: &str| words.iter().any(|word| contains_word(list, word));
    let named = [
        ("reactive", Quantity::Q),
        ("apparent", Quantity::S),
        ("power energy consumption usage", Quantity::P),
        ("voltage", Quantity::V),
        ("current intensity", Quantity::I),
    ];
    named
        .into_iter()
        .find(|(list, _)| has(list))
        .map(|(_, quantity)| quantity)
}

/// Whether `label` occurs only in the plain table.
pub fn is_plain_table_label(label: &str) -> bool {
    let name = column_name(label);
    name == "other" || name == "mains" || (name.starts_with("mains.") && !name.contains(['(', '[']))
}

/// Describes a column of the plain table, where every unreserved name is an appliance.
pub fn describe_plain_series(label: &str) -> Series {
    let (rest, label_unit) = split_unit(label);
    match label_unit {
        _ if to_key(label).is_empty()
            || to_key(label).starts_with("unnamed")
            || label.starts_with("__") =>
        {
            Series::ignored(label, "has no name")
        }
        LabelUnit::Unit(unit)
            if !column_name(label).starts_with("extra.")
                && !rest.is_empty()
                && (unit.scale != 1.0 || unit.is_energy || label.ends_with([')', ']'])) =>
        {
            Series::new(label, Name::from(column_name(&rest)).subject(), unit)
        }
        LabelUnit::OtherUnit if !column_name(label).starts_with("extra.") => Series {
            name: to_slug(&rest).into(),
            ..Series::ignored(label, "is not power")
        },
        _ => {
            let name = Name::from(column_name(label));
            let unit = Unit::from_quantity(name.quantity().unwrap_or(Quantity::P));
            // A name without a suffix is in watts by definition, but `--unit` may override that.
            let is_bare = name.quantity().is_some() && !label.contains('.');
            Series::with_name(label, name, unit).with_unit_source(if is_bare {
                UnitSource::Assumed
            } else {
                UnitSource::Stated
            })
        }
    }
}

/// Describes a column of any table other than the plain table.
pub fn infer_series(label: &str) -> Series {
    let parsed_name = Name::from(column_name(label));
    if parsed_name.subject() != column_name(label)
        || matches!(
            parsed_name.role(),
            Role::Extra | Role::Uncertainty | Role::Other
        )
    {
        return describe_plain_series(label);
    }
    let (rest, label_unit) = split_unit(label);
    let words = split_words(&rest);
    let is_extreme = words.iter().any(|word| contains_word("max min", word))
        && words.len() > 1
        && !is_number(&words[words.len() - 2]);
    let is_other = words.last().is_some_and(|last| {
        contains_word(OTHER_MEASURE, last)
            && (last != "battery" || matches!(label_unit, LabelUnit::Nothing))
    });
    if matches!(label_unit, LabelUnit::OtherUnit) || is_other || is_extreme {
        return Series {
            name: to_slug(&rest).into(),
            ..Series::ignored(label, "is not power")
        };
    }
    if matches!(label_unit, LabelUnit::Nothing)
        && words
            .iter()
            .all(|word| contains_word(METADATA, word) || word == "0")
    {
        return Series::ignored(label, "is no measurement");
    }
    let letter = |word: &String| {
        word.parse::<Quantity>()
            .ok()
            .filter(|_| words.len() == 1 || contains_word("p q", word))
    };
    let (unit, unit_source) = match label_unit {
        LabelUnit::Unit(unit) => (unit, UnitSource::Stated),
        _ if words
            .iter()
            .any(|word| contains_word("energy counter cumulative", word)) =>
        {
            (Unit::KWH, UnitSource::Unknown)
        }
        _ if words.iter().any(|word| word == "mw" || word == "mwh") => {
            (Unit::W, UnitSource::Unknown)
        }
        _ => (
            Unit::from_quantity(
                infer_quantity(&words)
                    .or_else(|| words.iter().find_map(letter))
                    .unwrap_or(Quantity::P),
            ),
            UnitSource::Assumed,
        ),
    };
    let subject: Vec<&str> = words
        .iter()
        .filter(|word| !contains_word(MEASURE, word) && letter(word).is_none())
        .map(String::as_str)
        .collect();
    let series = describe_mains(label, &subject, unit).unwrap_or_else(|| {
        let kept = words
            .iter()
            .rposition(|word| !contains_word(MEASURE, word) || word == "load")
            .map_or(0, |last| last + 1);
        let name = if kept == words.len() {
            column_name(&rest)
        } else {
            to_slug(&words[..kept].join(" "))
        };
        Series::new(label, &name, unit)
    });
    series.with_unit_source(unit_source)
}

/// Describes the mains, a phase, import or export. Returns `None` if `subject` has any other word.
fn describe_mains(label: &str, subject: &[&str], unit: Unit) -> Option<Series> {
    let has = |list: &str| subject.iter().any(|word| contains_word(list, word));
    let is_filler = |word: &str| {
        [MAINS, IMPORT, EXPORT, "phase leg line tariff"]
            .iter()
            .any(|list| contains_word(list, word))
    };
    let rest: Vec<&str> = subject
        .iter()
        .copied()
        .filter(|word| !is_filler(word))
        .collect();
    let sign = if has(IMPORT) {
        Some(1.0)
    } else {
        has(EXPORT).then_some(-1.0)
    };
    let is_phase = |word: &str, list: &str| {
        list.split(' ')
            .position(|known| known == word)
            .map(|index| format!("mains.l{}", index % 3 + 1))
    };
    let total = match rest[..] {
        [] => "mains".to_owned(),
        [word]
            if sign.is_some()
                && (contains_word("t1 t2 t3 t4 low high normal peak offpeak", word)
                    || has("tariff")) =>
        {
            "mains".to_owned()
        }
        [word] if has("phase leg line mains main") => is_phase(word, "l1 l2 l3 1 2 3 a b c")?,
        [word] => is_phase(word, "l1 l2 l3 phase1 phase2 phase3 mains1 mains2 mains3")?,
        _ => return None,
    };
    Some(match sign {
        Some(sign) => Series::new_term(label, &subject.join("_"), unit, &total, sign),
        None => Series {
            is_generic_label: subject.is_empty(),
            ..Series::new(label, &total, unit)
        },
    })
}

/// Appends numbers to duplicate names: `lighting_1`, `lighting_2`.
pub fn number_duplicates(names: &mut [String]) {
    let original = names.to_vec();
    for (index, name) in names.iter_mut().enumerate() {
        if original.iter().filter(|other| *other == name).count() > 1 {
            let number = original[..=index]
                .iter()
                .filter(|other| *other == name)
                .count();
            *name = if name == "mains" {
                format!("mains.l{number}")
            } else {
                format!("{name}_{number}")
            };
        }
    }
}
