//! The bounds that apply to the estimates of every head.

use wattsplit_signal::Quantity;

use crate::metadata::Card;

/// Returns the lower bound of an estimate: 0, except for reactive power.
#[inline]
pub fn get_min_estimate(card: &Card) -> f32 {
    if card.target == Quantity::Q {
        f32::NEG_INFINITY
    } else {
        0.0
    }
}

/// Sets non-finite and out-of-range `estimates` to 0, so that any weights give usable output.
pub fn sanitise_estimates(card: &Card, estimates: &mut [f32]) {
    let min_estimate = get_min_estimate(card);
    for estimate in estimates {
        let is_valid = estimate.abs() < 1e12 && *estimate > min_estimate;
        *estimate = if is_valid { *estimate } else { 0.0 };
    }
}
