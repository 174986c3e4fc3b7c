//! Resolves [`TrainOptions::inputs`] against the columns of the data.

use wattsplit_signal::{Error, Name, Quantity, Result, Role, Table};

use crate::options::TrainOptions;

const DEFAULT_QUANTITIES: [Quantity; 4] = [Quantity::P, Quantity::Q, Quantity::S, Quantity::I];
const CLOCK_INPUT_NAMES: [&str; 2] = ["time", "clock"];

/// The columns from which an architecture selects the model's inputs.
pub struct InputCandidates<'a> {
    /// The columns that the options name, or else the default inputs. Never empty.
    pub requested: Vec<Name>,
    /// All input columns that every home measures.
    pub available: &'a [&'a Name],
    /// The estimated quantity.
    pub target: Quantity,
}

impl<'a> InputCandidates<'a> {
    pub(crate) fn new(
        available: &'a [&'a Name],
        options: &TrainOptions,
        target: Quantity,
    ) -> Result<Self> {
        let mut candidates = Self {
            requested: Vec::new(),
            available,
            target,
        };
        candidates.requested = if options.inputs.is_empty() {
            DEFAULT_QUANTITIES
                .into_iter()
                .flat_map(|quantity| candidates.find_mains(quantity))
                .collect()
        } else {
            let groups = options
                .inputs
                .iter()
                .map(|input| candidates.resolve_input(input));
            remove_duplicates(groups.collect::<Result<Vec<_>>>()?.concat())
        };
        if candidates.requested.is_empty() {
            return Err(Error::input(
                "there is no mains column to learn from",
                "name the whole-house meter's column mains.p, or pick it with --mains; every home needs the same quantity",
            ));
        }
        Ok(candidates)
    }

    /// Returns the whole-house column of `quantity`, or else the phase columns.
    pub fn find_mains(&self, quantity: Quantity) -> Vec<Name> {
        let find_by_role = |role| {
            self.find_columns(|name| name.role() == role && name.quantity() == Some(quantity))
        };
        let whole_house = find_by_role(Role::Mains);
        if whole_house.is_empty() {
            find_by_role(Role::Phase)
        } else {
            whole_house
        }
    }

    fn find_columns(&self, predicate: impl Fn(&Name) -> bool) -> Vec<Name> {
        self.available
            .iter()
            .copied()
            .filter(|name| predicate(name))
            .cloned()
            .collect()
    }

    fn resolve_input(&self, input: &str) -> Result<Vec<Name>> {
        let input = input.trim().to_lowercase();
        let columns = match input.as_str() {
            input if CLOCK_INPUT_NAMES.contains(&input) => return Ok(Vec::new()),
            "phases" => self.find_columns(|name| {
                name.role() == Role::Phase && name.quantity() != Some(Quantity::V)
            }),
            "extra" | "extra.*" => self.find_columns(|name| name.role() == Role::Extra),
            input => match input.parse() {
                Ok(quantity) => self.find_mains(quantity),
                Err(_) => {
                    let full_names = ["", "mains.", "extra."]
                        .map(|prefix| Name::from(format!("{prefix}{input}")));
                    self.find_columns(|name| {
                        full_names.contains(&name.to_string().to_lowercase().into())
                    })
                }
            },
        };
        if columns.is_empty() {
            let hint = format!("choose --inputs among {}", format_list(self.available));
            return Err(Error::input(
                format!("the data has no input channel {input:?}"),
                hint,
            ));
        }
        Ok(columns)
    }
}

/// Returns whether `options.inputs` names the time of day.
pub fn is_clock_requested(options: &TrainOptions) -> bool {
    options
        .inputs
        .iter()
        .any(|input| CLOCK_INPUT_NAMES.contains(&input.trim().to_lowercase().as_str()))
}

/// Removes default inputs that are measured much less often than the best one, because a row that
/// lacks any input is a gap.
pub fn exclude_sparse_inputs(names: &mut Vec<&Name>, homes: &[Table]) {
    const MIN_COVERAGE_PERCENT: usize = 80;
    let count_values = |name: &Name| {
        homes
            .iter()
            .filter_map(|home| home.column(name))
            .flatten()
            .filter(|value| value.is_finite())
            .count()
    };
    let is_candidate = |name: &Name| {
        name.role() == Role::Mains
            && name
                .quantity()
                .is_some_and(|quantity| DEFAULT_QUANTITIES.contains(&quantity))
    };
    let max_count = names
        .iter()
        .filter(|name| is_candidate(name))
        .map(|name| count_values(name))
        .max()
        .unwrap_or(0);
    names.retain(|name| {
        !is_candidate(name) || 100 * count_values(name) >= MIN_COVERAGE_PERCENT * max_count
    });
}

/// Formats up to 40 `items` for an error message.
pub fn format_list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items
        .into_iter()
        .take(40)
        .map(|item| item.to_string())
        .collect();
    if items.is_empty() {
        "none".to_owned()
    } else {
        items.join(", ")
    }
}

/// Returns the first occurrence of each of `items`, in order.
pub fn remove_duplicates<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut unique_items = Vec::new();
    for item in items {
        if !unique_items.contains(&item) {
            unique_items.push(item);
        }
    }
    unique_items
}
