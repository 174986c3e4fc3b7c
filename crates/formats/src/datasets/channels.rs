//! Reads REDD and UK-DALE: `labels.dat`, and one `channel_K.dat` for each label.

use std::io::Read;
use std::path::Path;

use indexmap::IndexMap;
use wattsplit_signal::{Error, Quantity, Result};

use crate::describe::series::Series;
use crate::describe::unit::Unit;
use crate::describe::words::{number_duplicates, to_slug};
use crate::describe::{Format, Shape, format_list};
use crate::input::Input;
use crate::parse::ParsedSources;
use crate::text::cells::read_error;
use crate::{limits, text};

fn is_named(input: &Input, name: &str) -> bool {
    input
        .display_path
        .file_name()
        .is_some_and(|file_name| file_name == name)
}

fn parse_channel_number(input: &Input) -> Option<u32> {
    let name = input.display_path.file_name()?.to_str()?;
    name.strip_suffix(".gz")
        .unwrap_or(name)
        .strip_prefix("channel_")?
        .strip_suffix(".dat")?
        .parse()
        .ok()
}

/// Reads the houses among `inputs`, and returns the other files.
pub fn read<'a>(inputs: &'a [Input], parsed: &mut ParsedSources) -> Result<Vec<&'a Input>> {
    let mut directories = IndexMap::<&Path, Vec<&Input>>::new();
    inputs
        .iter()
        .filter(|input| parse_channel_number(input).is_some())
        .for_each(|input| {
            directories
                .entry(input.display_path.parent().unwrap_or(Path::new("")))
                .or_default()
                .push(input);
        });
    let is_sibling = |input: &Input, name: &str| {
        is_named(input, name)
            && input
                .display_path
                .parent()
                .is_some_and(|directory| directories.contains_key(directory))
    };
    for (directory, channels) in &directories {
        let find = |name: &str| {
            inputs
                .iter()
                .find(|input| input.display_path == directory.join(name))
        };
        let labels = find("labels.dat")
            .cloned()
            .unwrap_or_else(|| Input::from_path(&directory.join("labels.dat")));
        read_house(&labels, channels, find("mains.dat"), parsed)?;
    }
    let others: Vec<&Input> = inputs
        .iter()
        .filter(|input| {
            parse_channel_number(input).is_none()
                && !is_sibling(input, "labels.dat")
                && !is_sibling(input, "mains.dat")
        })
        .collect();
    match others.iter().find(|input| is_named(input, "labels.dat")) {
        Some(labels) => Err(Error::input(
            "it holds only the names of channels",
            "give the house's directory",
        )
        .at(labels.location())),
        None => Ok(others),
    }
}

/// Returns the name of each channel, by number.
fn read_labels(input: &Input) -> Result<IndexMap<u32, String>> {
    let mut bytes = Vec::new();
    input
        .open_text()?
        .take(limits::MAX_LINE_BYTES as u64)
        .read_to_end(&mut bytes)
        .map_err(read_error)?;
    let mut numbers = Vec::new();
    let mut names = Vec::new();
    for (index, line) in String::from_utf8_lossy(&bytes)
        .lines()
        .flat_map(|line| line.split('\r'))
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        let parsed = line
            .trim()
            .split_once(char::is_whitespace)
            .and_then(|(number, name)| Some((number.parse::<u32>().ok()?, to_slug(name))));
        let (number, name) = parsed.ok_or_else(|| {
            Error::input(
                "it is not a channel's number and name",
                "write lines such as `5 fridge`",
            )
            .at(format!("line {}", index + 1))
        })?;
        numbers.push(number);
        names.push(if name == "aggregate" {
            "mains".to_owned()
        } else {
            name
        });
        limits::check_columns(names.len())?;
    }
    number_duplicates(&mut names);
    Ok(numbers.into_iter().zip(names).collect())
}

/// UK-DALE's `mains.dat` has active power, apparent power and voltage, and replaces the clamp on
/// channel 1.
fn read_house(
    labels: &Input,
    channels: &[&Input],
    mains: Option<&Input>,
    parsed: &mut ParsedSources,
) -> Result<()> {
    let names = read_labels(labels).map_err(|error| error.at(labels.location()))?;
    let mut channels: Vec<(u32, &Input)> = channels
        .iter()
        .filter_map(|input| Some((parse_channel_number(input)?, *input)))
        .collect();
    channels.sort_by_key(|(number, _)| *number);
    let mut read = |input: &Input, mut series_list: Vec<Series>| {
        series_list
            .iter_mut()
            .zip(1..)
            .for_each(|(series, column)| series.column = column);
        parsed.begin_source(input, Format::Product("REDD or UK-DALE channel"), false);
        text::read_space_separated(input, Shape::Wide(series_list), parsed)
            .map_err(|error| error.at(input.location()))
    };
    if let Some(input) = mains {
        let columns = [
            ("active power", Quantity::P),
            ("apparent power", Quantity::S),
            ("voltage", Quantity::V),
        ];
        read(
            input,
            columns
                .map(|(label, quantity)| Series::new(label, "mains", Unit::from_quantity(quantity)))
                .into(),
        )?;
    }
    for (number, input) in &channels {
        let label = format!("channel_{number}");
        read(
            input,
            vec![match names.get(number).unwrap_or(&label) {
                name if name == "mains" && mains.is_some() => {
                    Series::ignored(&label, "is replaced by mains.dat")
                }
                name => Series::new(&label, name, Unit::W),
            }],
        )?;
    }
    let missing = names.iter().filter(|(number, _)| {
        channels
            .binary_search_by_key(*number, |(number, _)| *number)
            .is_err()
    });
    let missing: Vec<String> = missing
        .map(|(number, name)| format!("{number} ({name})"))
        .collect();
    if !missing.is_empty() && labels.is_discovered {
        parsed.add_warning(
            labels,
            format!(
                "there is no file for channels {}",
                format_list(missing.iter().map(String::as_str))
            ),
        );
    }
    Ok(())
}
