//! The weighted absolute error, which is a term in the loss of every head.

#[derive(Clone, Copy)]
pub struct L1Loss {
    pub weight: f32,
}

impl L1Loss {
    pub fn compute_value(self, error: f32) -> f32 {
        self.weight * error.abs()
    }

    /// Returns d(loss)/d(error), which is taken to be 0 at an `error` of 0.
    pub fn compute_gradient(self, error: f32) -> f32 {
        if error == 0.0 {
            0.0
        } else {
            self.weight.copysign(error)
        }
    }
}
