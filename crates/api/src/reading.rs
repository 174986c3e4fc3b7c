//! How to read the data that a model is to split.

use jiff::tz::TimeZone;
use wattsplit_formats::ReadOptions;
use wattsplit_models::Card;
use wattsplit_signal::{Error, Period, Result, parse_zone};

/// Returns the zone that the model was trained with. UTC is the default, so it counts as none.
pub fn get_model_timezone(card: &Card) -> Option<TimeZone> {
    parse_zone(&card.timezone)
        .ok()
        .filter(|_| card.timezone != "UTC")
}

/// Rejects a requested `period` that is not the model's.
pub fn check_period(card: &Card, period: Option<Period>) -> Result<()> {
    match period.filter(|period| *period != card.period) {
        Some(period) => Err(Error::input(
            format!(
                "the model works at a period of {}, not {period}",
                card.period
            ),
            format!("leave --period out, or train a model with --period {period}"),
        )),
        None => Ok(()),
    }
}

/// Completes the user's `options` for reading the inputs of the model that `card` describes.
pub fn get_split_read_options(card: &Card, options: ReadOptions) -> Result<ReadOptions> {
    check_period(card, options.period)?;
    Ok(ReadOptions {
        // A model of waveforms rejects any table, which is a better error than that its rows are too coarse.
        period: card.frame_width().is_none().then_some(card.period),
        default_timezone: get_model_timezone(card),
        // The appliance columns show whether a mains is denoised.
        inputs_only: !card.training.denoised,
        ..options
    })
}
