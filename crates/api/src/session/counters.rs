//! Counts of a session's readings, and the errors and notes that follow from them.

use wattsplit_signal::{Error, Period, Result, Time};

use super::event::DropReason;

/// The number of consecutive unreadable rows, or of coarse steps, that shows a wrong input.
const MIN_CONCLUSIVE_COUNT: usize = 10;
/// The number of coarse steps that is conclusive at the end of the input.
const MIN_FINAL_STEP_COUNT: usize = 4;

#[derive(Default)]
pub(super) struct RowCounters {
    pub empty: usize,
    /// By [`DropReason`].
    dropped: [usize; 3],
    malformed: usize,
    first_malformed: Option<Error>,
    valid: usize,
    last_time: Option<Time>,
    step_count: usize,
    shortest_step: Option<Time>,
}

impl RowCounters {
    /// Counts a row that could be parsed in full.
    pub fn record_valid(&mut self) {
        self.valid += 1;
    }

    pub fn record_accepted(&mut self, time: Time) {
        if let Some(step) = self
            .last_time
            .replace(time)
            .map(|last| time - last)
            .filter(|step| *step > 0)
        {
            self.step_count += 1;
            self.shortest_step = Some(step.min(self.shortest_step.unwrap_or(step)));
        }
    }

    pub fn record_dropped(&mut self, reason: DropReason) {
        self.dropped[reason as usize] += 1;
    }

    pub fn record_malformed(&mut self, error: Error) {
        self.malformed += 1;
        self.first_malformed.get_or_insert(error);
    }

    pub fn count_dropped(&self) -> usize {
        self.dropped.iter().sum::<usize>() + self.malformed
    }

    /// Fails if no row can be parsed, or if every step is too long for `period`.
    pub fn validate(&self, period: Period, is_complete: bool) -> Result<()> {
        if let Some(error) = &self.first_malformed
            && self.valid == 0
            && (is_complete || self.malformed >= MIN_CONCLUSIVE_COUNT)
        {
            return Err(error.clone());
        }
        let min_step_count = if is_complete {
            MIN_FINAL_STEP_COUNT
        } else {
            MIN_CONCLUSIVE_COUNT
        };
        match self.shortest_step {
            Some(step) if self.step_count >= min_step_count => period.check_spacing(step),
            _ => Ok(()),
        }
    }

    pub fn collect_notes(&self, spike_count: usize) -> Vec<String> {
        let pluralise = |count: usize| if count == 1 { "" } else { "s" };
        let [late, duplicate, jumped] = self.dropped;
        let counts = [
            (late, "late"),
            (duplicate, "duplicate"),
            (jumped, "misdated"),
            (self.empty, "empty"),
        ];
        let dropped = counts.into_iter().filter(|(count, _)| *count > 0);
        let mut notes: Vec<String> = dropped
            .map(|(count, kind)| format!("dropped {count} {kind} row{}", pluralise(count)))
            .collect();
        notes.extend(self.first_malformed.iter().map(|error| {
            let (count, cause) = (self.malformed, error.to_string());
            let cause = cause.lines().next().unwrap_or_default();
            format!(
                "{count} garbled row{} dropped or partly unmeasured; the first: {cause}",
                pluralise(count)
            )
        }));
        if spike_count > 0 {
            notes.push(format!(
                "{spike_count} implausible spike{} counted as unmeasured",
                pluralise(spike_count)
            ));
        }
        notes
    }
}
