//! Summary statistics of training data.

/// The approximate size of a sample.
const SAMPLE_SIZE: usize = 100_000;

/// Returns the stride that subsamples `count` values. An odd stride avoids aliasing with the time
/// of day.
pub fn compute_sample_stride(count: usize) -> usize {
    (count / SAMPLE_SIZE) | 1
}

/// Returns an evenly spaced sample of `values`, in ascending order.
pub fn collect_sorted_sample(values: impl Iterator<Item = f32> + Clone) -> Vec<f32> {
    let stride = compute_sample_stride(values.clone().count());
    let mut sample: Vec<f32> = values.step_by(stride).collect();
    sample.sort_unstable_by(f32::total_cmp);
    sample
}

/// Returns the nearest-rank quantile of `sorted` at `fraction`, or 0 if `sorted` is empty.
pub fn get_quantile(sorted: &[f32], fraction: f64) -> f32 {
    let index = (fraction * sorted.len().saturating_sub(1) as f64).round() as usize;
    sorted.get(index).copied().unwrap_or(0.0)
}

/// Returns the mean of `values`, or 0 if there are none.
pub fn compute_mean(values: impl Iterator<Item = f32>) -> f32 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| {
        (sum + f64::from(value), count + 1.0)
    });
    (sum / f64::max(count, 1.0)) as f32
}

/// Returns the smallest power of two that bounds the magnitude of `values`, or 1 if all are zero.
pub fn compute_power_of_two_bound(values: impl Iterator<Item = f32>) -> f32 {
    let max_magnitude = values.fold(0.0, |maximum, value| value.abs().max(maximum));
    let bound = max_magnitude.log2().ceil().exp2();
    if bound.is_normal() { bound } else { 1.0 }
}
