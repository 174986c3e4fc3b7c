//! The text summary of a training run.

use wattsplit_models::Card;
use wattsplit_signal::{ApplianceScore, Name, Score};

use crate::outcome::Trained;

/// A constant estimate of 0 has an accuracy of 0.5, so an accuracy below this is hardly better.
const MIN_LEARNED_ACCURACY: f64 = 0.52;

impl Trained {
    /// Returns a table of each appliance's validation score and the score of a constant 0, followed
    /// by the appliances that are unreliable, not learned or not checked.
    pub fn summary(&self) -> String {
        let card = self.model.card();
        let Some(score) = &card.validation else {
            return String::new();
        };
        let mut lines = format_score_table(card, score);
        let join_names = |predicate: &dyn Fn(&str, &ApplianceScore) -> bool| {
            let matches = score
                .appliances
                .iter()
                .filter(|(name, appliance)| predicate(name, appliance));
            let names: Vec<&str> = matches.map(|(name, _)| name.as_str()).collect();
            (!names.is_empty()).then(|| names.join(", "))
        };
        if let Some(names) = join_names(&|name, _| self.has_uncorrected_fault(name)) {
            lines.push(format!(
                "Unreliable, because their meters read more than the mains: {names}. \
                 Check each meter's unit, clock and circuit."
            ));
        }
        let is_not_learned = |name: &str, appliance: &ApplianceScore| {
            appliance
                .accuracy
                .is_some_and(|accuracy| accuracy < MIN_LEARNED_ACCURACY)
                && !self.has_uncorrected_fault(name)
        };
        if let Some(names) = join_names(&is_not_learned) {
            let unit = card.target.unit();
            lines.push(format!(
                "Not learned, being no better than always saying 0 {unit}: {names}. \
                 More days of their use help most."
            ));
        }
        if let Some(names) = join_names(&|_, appliance| appliance.accuracy.is_none()) {
            lines.push(format!(
                "Not checked, being unused or unmeasured in those rows: {names}."
            ));
        }
        lines.join("\n")
    }

    fn has_uncorrected_fault(&self, column: &str) -> bool {
        let name = Name::from(column);
        self.plug_faults
            .iter()
            .any(|fault| fault.appliance == name.subject() && !fault.is_correctable())
    }
}

fn format_score_table(card: &Card, score: &Score) -> Vec<String> {
    let unit = card.target.unit();
    let format_percent = |fraction: Option<f64>| {
        fraction.map_or("-".to_owned(), |fraction| {
            format!("{:.1} %", 100.0 * fraction)
        })
    };
    let format_error =
        |error: Option<f64>| error.map_or("-".to_owned(), |error| format!("{error:.2} {unit}"));
    let name_width = score
        .appliances
        .keys()
        .map(|name| name.chars().count())
        .fold(9, usize::max);
    let format_line = |name: &str, cells: [String; 5]| {
        let cells = cells.map(|cell| format!("{cell:>14}")).concat();
        format!("{name:name_width$}{}", cells.trim_end())
    };
    let baseline = format!("always 0 {unit}");
    let header = ["accuracy", &baseline, "MAE", &baseline, "energy error"];
    let mut lines = vec![
        format!("On the {} rows held out for validation:", score.rows),
        format_line("appliance", header.map(String::from)),
    ];
    for (name, appliance) in &score.appliances {
        let baseline_mae = (appliance.rows > 0)
            .then(|| appliance.true_energy / card.period.kwh(appliance.rows as f64));
        let cells = [
            format_percent(appliance.accuracy),
            format_percent(appliance.accuracy.map(|_| 0.5)),
            format_error(appliance.mae),
            format_error(baseline_mae),
            format_percent(appliance.sae),
        ];
        lines.push(format_line(name, cells));
    }
    let cells = [
        format_percent(score.accuracy),
        format_percent(Some(0.5)),
        format_error(score.mae),
        String::new(),
        format_percent(score.sae),
    ];
    lines.push(format_line("overall", cells));
    lines
}
