//! Converts rows with gaps and empty cells to unbroken segments, for training, `split` and
//! `stream`.

mod channel;

use channel::Channel;
use wattsplit_signal::{Clock, Name, Role, Time, parse_zone};

use crate::Card;
use crate::rows::RowInfo;

/// A model of waveforms has thousands of inputs.
const MAX_WARNING_COUNT: usize = 12;

/// Forward-fills readings across short gaps, and ends a segment at a long one.
///
/// Each input has a separate age. A row in which any input is older than `card.max_gap` is a gap.
#[derive(Clone)]
pub struct GapFiller {
    channels: Vec<Channel>,
    /// The last complete row.
    last_row: Vec<f32>,
    next_row: Vec<f32>,
    /// A row counts as a reading only if one of these channels is measured.
    meter_channels: Vec<usize>,
    clock: Clock,
    /// The time of the last row that had a reading.
    last_reading_time: Option<Time>,
    /// The time of the last row passed to the sink, while a segment is open.
    last_output_time: Option<Time>,
}

impl GapFiller {
    /// Rows have `channel_count` readings: the card's inputs, optionally followed by the mains for
    /// `other`.
    pub fn new(card: &Card, channel_count: usize) -> Self {
        let are_all_extra = card.inputs.iter().all(|name| name.role() == Role::Extra);
        let is_meter = |input: &usize| are_all_extra || card.inputs[*input].role() != Role::Extra;
        let mains_indices = card.mains_inputs();
        let create_channel = |index: usize| match card.inputs.get(index) {
            Some(name) => Channel::new(
                card,
                name.clone(),
                card.imputation_values[index],
                mains_indices.contains(&index),
            ),
            None => Channel::new(card, Name::mains(card.target), 0.0, true),
        };
        Self {
            channels: (0..channel_count).map(create_channel).collect(),
            last_row: vec![0.0; channel_count],
            next_row: vec![0.0; channel_count],
            meter_channels: (0..card.inputs.len()).filter(is_meter).collect(),
            clock: Clock::new(parse_zone(&card.timezone).expect("card.timezone was validated")),
            last_reading_time: None,
            last_output_time: None,
        }
    }

    /// Takes a row on the grid of `card.period`, and calls `sink` with any forward-filled rows and
    /// then the row itself. Returns false for a row that is a gap or is not later than the previous
    /// row.
    pub fn push(
        &mut self,
        card: &Card,
        time: Time,
        readings: &[f32],
        sink: &mut impl FnMut(RowInfo, &[f32]),
    ) -> bool {
        if self
            .last_reading_time
            .is_some_and(|last_reading_time| time <= last_reading_time)
        {
            return false;
        }
        self.channels
            .iter_mut()
            .zip(readings)
            .for_each(|(channel, reading)| channel.screen_reading(*reading));
        if !self
            .meter_channels
            .iter()
            .any(|index| self.channels[*index].is_measured())
        {
            return false;
        }
        if self
            .last_reading_time
            .replace(time)
            .is_none_or(|last_reading_time| card.is_long_gap(last_reading_time, time))
        {
            self.channels
                .iter_mut()
                .for_each(|channel| channel.restart(time - card.period.micros()));
        }
        for (value, channel) in self.next_row.iter_mut().zip(&mut self.channels) {
            *value = channel.resolve_value(time).unwrap_or(f32::NAN);
        }
        if self.next_row[..card.inputs.len()]
            .iter()
            .any(|value| value.is_nan())
        {
            self.end_segment(card, sink);
            return false;
        }
        if let Some(last_output_time) = self.last_output_time {
            if card.is_long_gap(last_output_time, time) {
                self.end_segment(card, sink);
            } else if time - last_output_time > card.period.micros() {
                self.forward_fill(
                    card,
                    card.period.count_in(time - last_output_time) - 1,
                    sink,
                );
            }
        }
        std::mem::swap(&mut self.last_row, &mut self.next_row);
        let is_segment_start = self.last_output_time.replace(time).is_none();
        sink(
            RowInfo {
                time,
                second_of_day: self.clock.second_of_day(time),
                is_measured: true,
                is_segment_start,
            },
            &self.last_row,
        );
        true
    }

    /// Describes why the last row was a gap, if an input is stuck or has expired.
    pub fn describe_outage(&self) -> Option<String> {
        let is_gap = self.last_output_time.is_none()
            || self.channels.iter().all(|channel| !channel.is_measured());
        self.channels
            .iter()
            .filter(|_| is_gap)
            .find_map(Channel::describe_outage)
    }

    /// Describes the readings that were not used.
    pub fn collect_warnings(&self) -> impl Iterator<Item = String> {
        self.channels
            .iter()
            .flat_map(Channel::collect_warnings)
            .take(MAX_WARNING_COUNT)
    }

    /// Ends the segment, forward-filling the last row for `card.lookahead` rows.
    pub fn end_segment(&mut self, card: &Card, sink: &mut impl FnMut(RowInfo, &[f32])) {
        self.forward_fill(card, card.lookahead, sink);
        self.last_output_time = None;
    }

    fn forward_fill(
        &mut self,
        card: &Card,
        row_count: usize,
        sink: &mut impl FnMut(RowInfo, &[f32]),
    ) {
        let Some(last_output_time) = self.last_output_time.as_mut() else {
            return;
        };
        for _ in 0..row_count {
            *last_output_time = last_output_time.saturating_add(card.period.micros());
            let second_of_day = self.clock.second_of_day(*last_output_time);
            sink(
                RowInfo {
                    time: *last_output_time,
                    second_of_day,
                    is_measured: false,
                    is_segment_start: false,
                },
                &self.last_row,
            );
        }
    }
}
