//! Corrects faults in the appliances' meters before training.

use std::borrow::Cow;

use wattsplit_models::is_current_sample;
use wattsplit_signal::{PlugFault, PlugFaultKind, Table, correct_plug_faults, find_plug_faults};

use crate::options::TrainOptions;

/// Corrects the columns of `appliances` in each home. Returns the faults found, and a warning for
/// each.
pub fn correct_plugs(
    homes: &mut Cow<[Table]>,
    appliances: &[String],
    options: &TrainOptions,
) -> (Vec<PlugFault>, Vec<String>) {
    let mut all_faults = Vec::new();
    let mut warnings = Vec::new();
    for index in 0..homes.len() {
        // Denoised training replaces the mains, and the labels of waveforms may be nominal powers.
        let has_waveforms = homes[index].names().any(is_current_sample);
        if options.denoised || has_waveforms {
            continue;
        }
        let mut faults = find_plug_faults(&homes[index]);
        faults.retain(|fault| appliances.contains(&fault.appliance));
        if faults.iter().any(PlugFault::is_correctable) {
            correct_plug_faults(&mut homes.to_mut()[index], &faults);
        }
        let prefix = if homes.len() > 1 {
            format!("home {}: ", index + 1)
        } else {
            String::new()
        };
        warnings.extend(faults.iter().map(|fault| {
            let correction = match fault.kind {
                PlugFaultKind::ClockOffset { .. } => "; training shifted its readings to match",
                PlugFaultKind::OfflineZeros { .. } => "; training treated those rows as unmeasured",
                PlugFaultKind::ExceedsMains { .. } => "",
            };
            format!("{prefix}{fault}{correction}")
        }));
        all_faults.extend(faults);
    }
    (all_faults, warnings)
}
