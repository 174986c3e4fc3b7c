use wattsplit_signal::Name;

/// Returns the names of the columns that store a mains cycle of `width` samples: `extra.current_0`
/// onwards (`x`), then `extra.voltage_0` onwards (`y`).
pub fn frame_column_names(width: usize) -> [Vec<Name>; 2] {
    ["current", "voltage"].map(|signal| {
        (0..width)
            .map(|sample| format!("extra.{signal}_{sample}").into())
            .collect()
    })
}

/// Fills `frame` with the samples up to and including `signal[last_index]`. Indices outside
/// `signal` are clamped.
///
/// # Panics
/// If `signal` is empty.
pub fn copy_frame_ending_at(signal: &[f32], last_index: usize, frame: &mut [f32]) {
    for (age, sample) in frame.iter_mut().rev().enumerate() {
        *sample = signal[last_index.saturating_sub(age).min(signal.len() - 1)];
    }
}

/// Returns the complete frames of `width` samples that start every `step` samples.
///
/// # Panics
/// If `width` or `step` is zero.
pub fn split_frames(signal: &[f32], width: usize, step: usize) -> impl Iterator<Item = &[f32]> {
    signal.windows(width).step_by(step)
}
