//! The mask head: each estimate is a fraction of the reference signal.

pub fn decode_row(output: &[f32], reference: f32, estimates: &mut [f32]) {
    for (estimate, value) in estimates.iter_mut().zip(output) {
        *estimate = value.tanh() * reference;
    }
}
