//! Drafts a mapping file.

use std::path::PathBuf;

use indexmap::IndexMap;
use wattsplit_signal::{Name, Result};

use crate::describe::series::UnitSource;
use crate::fleet::select_meter_inputs;
use crate::merge::SeriesInfo;
use crate::parse::ReadMode;
use crate::read::{CHUNKED_MEMORY_BYTES, parse_inputs, plan_merge, take_single_meter};
use crate::{Mapping, ReadOptions};

const GUESS_COMMENT: &str = " # a guess: check it";

/// A JSON string is valid TOML and, unlike the `toml` crate's output, is always valid as a key.
fn quote_toml(text: &str) -> String {
    serde_json::Value::from(text.replace(char::is_control, " ")).to_string()
}

/// Returns the TOML of a [`Mapping`] for `paths`, with marked guesses for the settings that reading
/// requires.
pub fn draft_mapping(paths: &[PathBuf], options: &ReadOptions) -> Result<String> {
    let (inputs, options) = select_meter_inputs(paths, options)?;
    let mut parsed = parse_inputs(&inputs, &options, ReadMode::Draft, CHUNKED_MEMORY_BYTES)?;
    let series_groups = take_single_meter(&mut parsed)?;
    let merge_plan = plan_merge(&parsed, series_groups, &inputs)?;
    let mut columns = options.mapping.columns.clone();
    let mut units = IndexMap::new();
    let mut kinds = IndexMap::new();
    let used: Vec<&SeriesInfo> = merge_plan
        .infos
        .iter()
        .filter(|info| info.series.is_read && merge_plan.slots.contains(&info.series.name))
        .collect();
    for SeriesInfo { series, .. } in &used {
        if series.name.quantity().is_some() {
            let comment = if series.unit_source == UnitSource::Stated {
                ""
            } else {
                GUESS_COMMENT
            };
            units.insert(
                &series.label,
                format!("{}{comment}", quote_toml(series.unit.symbol)),
            );
        }
        kinds.extend(
            series
                .kind
                .filter(|_| !series.is_sample())
                .and_then(|kind| Some((&series.label, toml::Value::try_from(kind).ok()?))),
        );
    }
    let labels: IndexMap<&Name, &str> = used
        .iter()
        .map(|info| (&info.series.name, info.series.label.as_str()))
        .collect();
    let suggested = merge_plan.formulas.iter().filter(|formula| {
        !columns.keys().any(|target| {
            Name::from(crate::column_name(target)).subject() == formula.name.subject()
        })
    });
    let suggested: Vec<String> = suggested
        .map(|formula| {
            let term = |(slot, sign): &(usize, f32)| {
                format!(
                    " {} {}",
                    if *sign < 0.0 { '-' } else { '+' },
                    labels.get(&merge_plan.slots[*slot]).unwrap_or(&"")
                )
            };
            let sum: String = formula.sums[0].iter().map(term).collect();
            format!(
                "# {} = {}",
                quote_toml(&formula.name.to_string()),
                quote_toml(sum.trim_start_matches([' ', '+']))
            )
        })
        .collect();
    let timezone = options
        .timezone
        .as_ref()
        .and_then(|zone| zone.iana_name())
        .map(String::from)
        .or(options.mapping.timezone.clone());
    let given = Mapping {
        version: Some(1),
        timezone,
        columns: IndexMap::new(),
        units: IndexMap::new(),
        kinds: IndexMap::new(),
        ..options.mapping.clone()
    };
    let mut lines = vec![
        "# How to read these files. Use it with --mapping.".to_owned(),
        toml::to_string(&given)
            .unwrap_or_default()
            .trim_end()
            .to_owned(),
    ];
    lines.extend(
        indexmap::IndexSet::<_>::from_iter(&parsed.guesses)
            .into_iter()
            .map(|guess| format!("{guess}{GUESS_COMMENT}")),
    );
    lines.push("\n# The table's columns as they are read. Take a line's # away to rename it or change its sum.\n[columns]".to_owned());
    lines.extend(
        columns
            .drain(..)
            .map(|(target, sum)| format!("{} = {}", quote_toml(&target), quote_toml(&sum)))
            .chain(suggested),
    );
    lines.push("\n[units]".to_owned());
    lines.extend(
        units
            .into_iter()
            .map(|(label, unit)| format!("{} = {unit}", quote_toml(label))),
    );
    lines.push("\n# sample, held, interval or counter\n[kinds]".to_owned());
    lines.extend(
        kinds
            .into_iter()
            .map(|(label, kind)| format!("{} = {kind}", quote_toml(label))),
    );
    Ok(lines.join("\n"))
}
