//! Detection of wiring errors that only show over a whole recording.

use wattsplit_signal::{Name, Quantity, Table};

use crate::mains::MAINS_VOLTAGE_RANGE;

#[derive(Clone, Copy, Default)]
struct RmsRange {
    min: f32,
    max: f32,
}

impl RmsRange {
    fn union(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }
}

/// Running statistics of the emitted rows.
#[derive(Default)]
pub struct WiringStatistics {
    pub row_count: usize,
    exporting_row_count: usize,
    zero_current_row_count: usize,
    voltage_range: Option<RmsRange>,
    current_range: Option<RmsRange>,
}

impl WiringStatistics {
    pub fn add_rows(&mut self, chunk: &Table) {
        let mains = |quantity| {
            chunk
                .column(&Name::mains(quantity))
                .unwrap_or_default()
                .iter()
                .copied()
        };
        for (active, apparent) in mains(Quantity::P).zip(mains(Quantity::S)) {
            self.row_count += 1;
            self.exporting_row_count += usize::from(active < -0.05 * apparent);
            self.zero_current_row_count += usize::from(apparent < 1e-3);
        }
        let extend_range = |range: Option<RmsRange>, quantity| {
            mains(quantity)
                .map(|rms| RmsRange { min: rms, max: rms })
                .chain(range)
                .reduce(RmsRange::union)
        };
        self.voltage_range = extend_range(self.voltage_range, Quantity::V);
        self.current_range = extend_range(self.current_range, Quantity::I);
    }

    /// Returns one warning for each suspected wiring or scaling error.
    pub fn list_warnings(&self) -> Vec<String> {
        let Self {
            row_count,
            exporting_row_count,
            zero_current_row_count,
            ..
        } = *self;
        let volts = self.voltage_range.unwrap_or_default();
        let amperes = self.current_range.unwrap_or_default();
        let mut warnings = Vec::new();
        if zero_current_row_count == row_count {
            warnings.push(
                "the current channel is silent: check that the clamp is connected".to_owned(),
            );
        } else if 2 * exporting_row_count > row_count - zero_current_row_count {
            warnings.push(format!(
                "the active power is negative in {exporting_row_count} of {row_count} rows: \
                 unless the home exports, the current clamp is reversed; correct this with a \
                 negative scale such as --scale 1,-1"
            ));
        }
        if volts.max > 1.5 * volts.min && amperes.max < 1.15 * amperes.min {
            warnings.push(
                "the voltage varies while the current is steady, so the channels look swapped: \
                 correct the order with --channels"
                    .to_owned(),
            );
        } else if !MAINS_VOLTAGE_RANGE.contains(&volts.max.into()) {
            warnings.push(format!(
                "the maximum RMS voltage is {:.1} V, which is not a mains voltage: check --scale",
                volts.max
            ));
        }
        warnings
    }
}
