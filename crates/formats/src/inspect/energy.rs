//! Sums energy over all resolutions, counting overlapping time once.

use std::ops::Range;

use indexmap::IndexSet;
use wattsplit_signal::{Name, Period, Result, Time};

use crate::Kind;
use crate::merge::group::MergedSeriesGroup;
use crate::merge::spikes::{FilteredSamples, FilteredSpans};
use crate::text::timestamp::HOUR;

/// 7/4 of this spacing is about the longest step that the resampler fills within a period.
const MAX_HELD_SPACING: Time = HOUR / 10;

/// The energy and the measured duration of one series.
#[derive(Clone, Default)]
pub struct EnergySum {
    pub kwh: f64,
    pub measured: Time,
    /// The last group does not need to record its coverage.
    remaining_group_count: usize,
    /// The sorted time ranges covered by earlier groups.
    covered: Vec<Range<Time>>,
    newly_covered: Vec<Range<Time>>,
}

impl EnergySum {
    fn add(&mut self, span: Range<Time>, watts: f64, range: &Range<Time>) {
        let start = span.start.max(range.start);
        let end = span.end.min(range.end);
        if start >= end || watts.is_nan() {
            return;
        }
        let overlapping =
            self.covered[self.covered.partition_point(|known| known.end <= start)..].iter();
        let known: Time = overlapping
            .take_while(|known| known.start < end)
            .map(|known| known.end.min(end) - known.start.max(start))
            .sum();
        self.measured += end - start - known;
        self.kwh += watts * (end - start - known) as f64 / (1e3 * HOUR as f64);
        match self.newly_covered.last_mut() {
            _ if self.remaining_group_count <= 1 => {}
            Some(last) if last.end >= start => last.end = end,
            _ => self.newly_covered.push(start..end),
        }
    }

    /// Adds samples that overlap no other group. Eight independent accumulators allow
    /// vectorisation.
    fn add_disjoint(&mut self, lengths: &[f64], watts: &[f32]) {
        let mut energy = [0.0; 8];
        let mut measured = [0.0; 8];
        let mut add = |lengths: &[f64], watts: &[f32]| {
            for (((energy, measured), length), watts) in
                energy.iter_mut().zip(&mut measured).zip(lengths).zip(watts)
            {
                let product = length * f64::from(*watts);
                *energy += if product.is_nan() { 0.0 } else { product };
                *measured += if product.is_nan() { 0.0 } else { *length };
            }
        };
        let (lengths, last_lengths) = lengths.as_chunks::<8>();
        let (watts, last_watts) = watts.as_chunks::<8>();
        lengths
            .iter()
            .zip(watts)
            .for_each(|(lengths, watts)| add(lengths, watts));
        add(last_lengths, last_watts);
        self.kwh += energy.iter().sum::<f64>() / (1e3 * HOUR as f64);
        self.measured += measured.iter().sum::<f64>() as Time;
    }

    fn finish_group(&mut self) {
        self.remaining_group_count -= 1;
        self.covered.append(&mut self.newly_covered);
        self.covered.sort_by_key(|known| known.start);
        self.covered.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches {
                earlier.end.max(later.end)
            } else {
                earlier.end
            };
            touches
        });
    }
}

/// Returns the energy sum of each slot.
pub fn sum_energy(
    groups: &[MergedSeriesGroup],
    slot_names: &IndexSet<Name>,
    period: Period,
    range: Range<Time>,
) -> Result<Vec<EnergySum>> {
    let mut energy_sums = vec![EnergySum::default(); slot_names.len()];
    let slots = |group: &MergedSeriesGroup| Vec::from_iter(group.slots.iter().flatten().copied());
    groups
        .iter()
        .flat_map(slots)
        .for_each(|slot| energy_sums[slot].remaining_group_count += 1);
    for group in groups {
        if group.kind == Kind::Sample {
            add_samples(
                group,
                FilteredSamples::new(group, slot_names),
                period,
                &range,
                &mut energy_sums,
            )?;
        } else if let Some(slot) = group.slots[0] {
            let mut spans = FilteredSpans::new(group, slot_names);
            while let Some(span) = spans.next_span()? {
                energy_sums[slot].add(span.start..span.end, span.value, &range);
            }
        }
        slots(group)
            .into_iter()
            .for_each(|slot| energy_sums[slot].finish_group());
    }
    Ok(energy_sums)
}

/// A sample lasts until the next sample, or for the group's spacing if a gap follows.
fn add_samples(
    group: &MergedSeriesGroup,
    mut samples: FilteredSamples,
    period: Period,
    range: &Range<Time>,
    energy_sums: &mut [EnergySum],
) -> Result<()> {
    let spacing = group.spacing.unwrap_or(period.micros());
    let max_step = spacing.max(period.micros().min(MAX_HELD_SPACING)) * 7 / 4;
    let mut lookahead = samples.next_batch()?;
    while let Some(batch) = std::mem::replace(&mut lookahead, samples.next_batch()?) {
        let nexts = batch.times[1..].iter().copied().chain([lookahead
            .as_ref()
            .map_or(Time::MAX, |lookahead| lookahead.times[0])]);
        let span = |(time, next): (&Time, Time)| {
            let end = if next < time + max_step {
                next
            } else {
                time + spacing
            };
            time - group.start_offset()..end - group.start_offset()
        };
        let spans = batch.times.iter().zip(nexts).map(span);
        let length = |span: Range<Time>| {
            (span
                .end
                .min(range.end)
                .saturating_sub(span.start.max(range.start)))
            .max(0) as f64
        };
        let lengths: Vec<f64> = spans.clone().map(length).collect();
        for (slot, buffer) in group
            .slots
            .iter()
            .zip(&batch.buffers)
            .filter_map(|(slot, buffer)| Some(((*slot)?, buffer)))
        {
            match &mut energy_sums[slot] {
                energy_sum
                    if energy_sum.remaining_group_count == 1 && energy_sum.covered.is_empty() =>
                {
                    energy_sum.add_disjoint(&lengths, buffer)
                }
                energy_sum => spans
                    .clone()
                    .zip(buffer)
                    .for_each(|(span, value)| energy_sum.add(span, (*value).into(), range)),
            }
        }
    }
    Ok(())
}
