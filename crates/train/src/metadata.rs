//! Derives a model's metadata from the options and the columns of the data.

use wattsplit_models::{
    Appliance, Card, MAX_APPLIANCE_COUNT, MAX_GAP_ROWS, MAX_INPUT_COUNT, MAX_LOOKAHEAD_ROWS, Model,
    Precision, Training,
};
use wattsplit_signal::{
    Error, Name, Period, Quantity, Result, SECOND, Table, format_duration, parse_zone,
};

use crate::architectures::ModelFamily;
use crate::inputs::{InputCandidates, exclude_sparse_inputs, format_list, remove_duplicates};
use crate::options::TrainOptions;

/// The quantity and the appliances to estimate.
pub struct Targets {
    pub quantity: Quantity,
    pub appliance_names: Vec<String>,
}

/// Iterates over the names of the columns with at least one finite value.
fn iter_measured_columns(table: &Table) -> impl Iterator<Item = &Name> {
    let has_value = |values: &[f32]| values.iter().any(|value| value.is_finite());
    table
        .columns()
        .iter()
        .filter(move |column| has_value(&column.values))
        .map(|column| &column.name)
}

pub fn resolve_targets(homes: &[Table], options: &TrainOptions) -> Result<Targets> {
    let columns: Vec<&Name> = homes
        .iter()
        .flat_map(iter_measured_columns)
        .filter(|name| Card::can_estimate(name))
        .collect();
    let base_card = options.continue_from.as_ref().map(Model::card);
    let is_measured = |quantity: &Quantity| {
        columns
            .iter()
            .any(|name| name.quantity() == Some(*quantity))
    };
    let quantity = base_card
        .map(|card| card.target)
        .or(options.target)
        .or_else(|| {
            [Quantity::P, Quantity::S, Quantity::I]
                .into_iter()
                .find(is_measured)
        })
        .unwrap_or(Quantity::P);
    if !is_measured(&quantity) {
        let cause = format!(
            "the data has no appliance measured in {} (appliance columns: {})",
            quantity.unit(),
            format_list(&columns)
        );
        let hint = if columns.is_empty() {
            "training needs the mains and at least one appliance's own meter; \
             `wattsplit inspect` shows how the columns were read"
        } else {
            "choose a --target that the appliances' own meters give"
        };
        return Err(Error::input(cause, hint));
    }
    let inherited_names = base_card
        .iter()
        .flat_map(|card| &card.appliances)
        .map(|appliance| appliance.name.as_str());
    let measured_names = columns
        .iter()
        .filter(|name| name.quantity() == Some(quantity))
        .map(|name| name.subject());
    let known_names = remove_duplicates(inherited_names.chain(measured_names).map(str::to_owned));
    let appliance_names = if options.appliances.is_empty() {
        known_names
    } else {
        let matches = options
            .appliances
            .iter()
            .map(|name| find_appliance(&known_names, name));
        remove_duplicates(matches.collect::<Result<Vec<_>>>()?)
    };
    if appliance_names.len() > MAX_APPLIANCE_COUNT {
        let cause = format!(
            "{} appliances are more than the {MAX_APPLIANCE_COUNT} that a model can have",
            appliance_names.len()
        );
        return Err(Error::input(cause, "choose some with --appliances"));
    }
    Ok(Targets {
        quantity,
        appliance_names,
    })
}

/// Finds `requested_name` in `known_names`: exactly, or else ignoring case, spacing and
/// punctuation.
fn find_appliance(known_names: &[String], requested_name: &str) -> Result<String> {
    let key = normalise_name(Name::from(requested_name).subject());
    let exact_match = known_names.iter().find(|name| *name == requested_name);
    exact_match
        .or_else(|| known_names.iter().find(|name| normalise_name(name) == key))
        .cloned()
        .ok_or_else(|| {
            Error::input(
                format!("the data has no measurements of {requested_name:?}"),
                format!("choose among {}", format_list(known_names)),
            )
        })
}

fn normalise_name(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Returns a card without the thresholds, imputation values and training statistics.
pub fn resolve_metadata(
    family: ModelFamily,
    homes: &[Table],
    options: &TrainOptions,
    targets: Targets,
) -> Result<Card> {
    let mut available: Vec<&Name> = iter_measured_columns(&homes[0])
        .filter(|name| name.is_input())
        .collect();
    for home in &homes[1..] {
        available.retain(|name| iter_measured_columns(home).any(|column| column == *name));
    }
    let appliances = targets
        .appliance_names
        .into_iter()
        .map(|name| Appliance {
            name,
            threshold: 0.0,
        })
        .collect();
    if let Some(base_card) = options.continue_from.as_ref().map(Model::card) {
        validate_fine_tuning(base_card, options, &available)?;
        let timezone = options
            .timezone
            .clone()
            .unwrap_or_else(|| base_card.timezone.clone());
        parse_zone(&timezone)?;
        return Ok(Card {
            appliances,
            timezone,
            validation: None,
            ..base_card.clone()
        });
    }
    let period = homes
        .iter()
        .map(Table::period)
        .max()
        .unwrap_or(Period::MINUTE);
    if options.inputs.is_empty() {
        exclude_sparse_inputs(&mut available, homes);
    }
    let candidates = InputCandidates::new(&available, options, targets.quantity)?;
    let inputs = family.select_inputs(candidates, options);
    let timezone = options.timezone.clone().unwrap_or_else(|| "UTC".to_owned());
    parse_zone(&timezone)?;
    let properties = family.properties();
    let mut card = Card {
        kind: properties.name.to_owned(),
        imputation_values: vec![0.0; inputs.len()],
        inputs,
        target: targets.quantity,
        period,
        lookahead: options
            .lookahead
            .map_or(0, |duration| period.count_in(duration)),
        max_gap: 0,
        timezone,
        appliances,
        precision: Precision::F32,
        training: Training::default(),
        validation: None,
        uses_images: properties.uses_images,
    };
    // A waveform model has no history, so forward-filling would have no effect.
    let default_max_gap = if card.frame_width().is_some() {
        0
    } else {
        (10 * period.micros()).max(300 * SECOND)
    };
    card.max_gap = options.max_gap.unwrap_or(default_max_gap).max(0);
    validate_row_count("lookahead", card.lookahead, MAX_LOOKAHEAD_ROWS, period)?;
    validate_row_count(
        "max-gap",
        period.count_in(card.max_gap),
        MAX_GAP_ROWS,
        period,
    )?;
    if card.inputs.len() > MAX_INPUT_COUNT {
        return Err(Error::input(
            format!("a model reads at most {MAX_INPUT_COUNT} inputs"),
            "choose some with --inputs",
        ));
    }
    // A model with invalid metadata could be saved but not loaded.
    card.validate()
        .map_err(|error| Error::failure(format!("cannot train {}: {error}", card.kind)))?;
    Ok(card)
}

fn validate_row_count(
    flag: &str,
    row_count: usize,
    max_row_count: usize,
    period: Period,
) -> Result<()> {
    if row_count <= max_row_count {
        return Ok(());
    }
    let max_duration = format_duration(max_row_count as i64 * period.micros());
    Err(Error::input(
        format!("--{flag} is over {max_row_count} rows"),
        format!("give it {max_duration} at most, or a longer --period"),
    ))
}

fn validate_fine_tuning(
    base_card: &Card,
    options: &TrainOptions,
    available: &[&Name],
) -> Result<()> {
    if let Some(missing) = base_card
        .inputs
        .iter()
        .find(|name| !available.contains(name))
    {
        return Err(Error::input(
            format!("the model to continue from reads {missing}, which the data lacks"),
            "train a new model, or continue from one that reads what this meter has",
        ));
    }
    let changes_structure = options
        .target
        .is_some_and(|target| target != base_card.target)
        || options
            .lookahead
            .is_some_and(|duration| base_card.period.count_in(duration) != base_card.lookahead)
        || options
            .max_gap
            .is_some_and(|max_gap| max_gap != base_card.max_gap)
        || !(options.inputs.is_empty() && options.widths.is_empty() && options.images.is_empty())
        || options
            .depth
            .or(options.members)
            .or(options.frame_width)
            .is_some();
    if changes_structure {
        return Err(Error::input(
            "a fine-tuned model keeps its inputs, target, look-ahead, gap limit and layers",
            "leave those options out, or train a new model",
        ));
    }
    Ok(())
}
