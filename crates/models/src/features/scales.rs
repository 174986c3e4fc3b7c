//! Validation of stored scale factors.

/// Returns whether `scales` has `expected_count` entries that are all usable as divisors.
pub fn are_valid_scales(scales: &[f32], expected_count: usize) -> bool {
    scales.len() == expected_count && scales.iter().all(|scale| scale.is_normal())
}
