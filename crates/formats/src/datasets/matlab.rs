//! BaseNILM's `.mat`: `input` and `output`, each a time, an id and then the columns that `labelInp`
//! and `labelOut` name. HF_NILM's low-frequency file has one array `data`: time, mains, appliances.

use wattsplit_signal::{Error, Quantity, Result};

use super::mat::{Variable, read_variables};
use crate::describe::series::Series;
use crate::describe::unit::Unit;
use crate::describe::words::{to_key, to_slug};
use crate::describe::{Format, Shape};
use crate::guard::corrupt_file_error;
use crate::input::Input;
use crate::limits;
use crate::parse::ParsedSources;
use crate::parse::batch::Batch;
use crate::parse::block::Block;
use crate::parse::store::CHUNK_CELLS;
use crate::text::timestamp::{DAY, from_unix_float};

pub fn read(input: &Input, parsed: &mut ParsedSources) -> Result<()> {
    let variables = read_variables(input, &["input", "output", "data", "labelInp", "labelOut"])?;
    let find = |selected: &str| {
        variables
            .iter()
            .find(|(name, _)| name == selected)
            .map(|(_, variable)| variable)
    };
    let label = |list: &str, column: usize| match find(list) {
        Some(Variable::Names(names)) if column < names.len() => names[column].clone(),
        _ => format!("column_{}", column + 1),
    };
    parsed.begin_source(input, Format::Product("BaseNILM .mat"), false);
    match (find("input"), find("output"), find("data")) {
        (Some(inputs), Some(outputs), _) => {
            read_array(
                inputs,
                2,
                |column| describe_mains(&label("labelInp", column), column),
                parsed,
            )?;
            let appliance = |column| {
                Series::new(
                    &label("labelOut", column),
                    &to_slug(&label("labelOut", column)),
                    Unit::W,
                )
            };
            read_array(outputs, 2, appliance, parsed)?;
        }
        (.., Some(data @ Variable::Numbers(shape, _))) if shape.len() == 2 => {
            let subject = |column: usize| {
                if column == 1 {
                    "mains".to_owned()
                } else {
                    format!("appliance{}", column - 1)
                }
            };
            read_array(
                data,
                1,
                |column| Series::new(&label("", column), &subject(column), Unit::W),
                parsed,
            )?;
        }
        _ => {
            return Err(Error::input(
                "it has no arrays `input` and `output`, as BaseNILM's files do",
                "save the table as CSV or Parquet",
            ));
        }
    }
    if matches!(find("output"), Some(Variable::Numbers(shape, _)) if shape.len() > 2) {
        parsed.add_warning(
            input,
            "of each appliance's features the first was read, as active power",
        );
    }
    if parsed
        .sources
        .last()
        .is_some_and(|source| source.end < 3_650 * DAY)
    {
        parsed.add_warning(
            input,
            "its times count from zero, so its dates start in 1970",
        );
    }
    Ok(())
}

/// `P-agg` is the mains and `P1-agg` is phase 1. The units in these files have errors, so the first
/// letter determines the quantity.
fn describe_mains(label: &str, column: usize) -> Series {
    let key = to_key(label);
    let (letter, phase) = key
        .trim_end_matches("agg")
        .split_at_checked(1)
        .unwrap_or_default();
    match (letter.parse::<Quantity>(), phase) {
        (Ok(quantity), "") => Series::new(label, "mains", Unit::from_quantity(quantity)),
        (Ok(quantity), "1" | "2" | "3") => Series::new(
            label,
            &format!("mains.l{phase}"),
            Unit::from_quantity(quantity),
        ),
        _ if column == 2 => Series::new(label, "mains", Unit::W),
        _ => Series::ignored(label, "is not needed"),
    }
}

/// Reads the columns from `first` on, against the time in column 0.
fn read_array(
    array: &Variable,
    first: usize,
    describe: impl Fn(usize) -> Series,
    parsed: &mut ParsedSources,
) -> Result<()> {
    let (row_count, column_count, values) = match array {
        Variable::Numbers(shape, values) if shape.len() >= 2 && !values.is_empty() => {
            (shape[0], shape[1], values)
        }
        _ => return Err(corrupt_file_error("an array holds no numbers")),
    };
    limits::check_columns(column_count)?;
    let series_list = (first..column_count)
        .map(|column| Series {
            column,
            ..describe(column)
        })
        .collect();
    let mut ingestor = parsed.create_ingestor(Shape::Wide(series_list))?;
    let step = 1 + CHUNK_CELLS / column_count;
    for start in (0..row_count).step_by(step) {
        let column = |column: usize| {
            values[column * row_count..][start..row_count.min(start + step)]
                .iter()
                .copied()
        };
        let times = column(0)
            .map(from_unix_float)
            .collect::<Option<_>>()
            .ok_or_else(|| corrupt_file_error("a time is out of range"))?;
        let buffers = ingestor
            .selected
            .iter()
            .flat_map(|selected| selected.build_buffers(column(selected.column)))
            .collect();
        ingestor.add_block(Block::new(Batch { times, buffers }))?;
    }
    ingestor.finish()
}
