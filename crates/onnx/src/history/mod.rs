//! Access to earlier rows, which is the only difference between the two graph forms.

mod batch;
mod step;

pub use batch::BatchHistory;
pub use step::StepHistory;

use crate::graph::TensorRef;

/// Tensors have the shape `[rows, width]`, and are assumed constant before the first row.
pub trait HistoryAccess<'g> {
    /// Concatenates the rows of `value` at each of `delays` along the channel axis.
    fn gather_taps(
        &mut self,
        value: TensorRef<'g>,
        width: usize,
        delays: &[usize],
    ) -> TensorRef<'g>;

    /// Returns the minimum over the last `window` rows, including the current row.
    fn compute_rolling_minimum(
        &mut self,
        value: TensorRef<'g>,
        width: usize,
        window: usize,
    ) -> TensorRef<'g>;

    /// Returns the exponential moving average of `input`, starting at the first row. Every `rate`
    /// is at least `min_rate`.
    fn compute_moving_average(
        &mut self,
        input: TensorRef<'g>,
        width: usize,
        rate: TensorRef<'g>,
        min_rate: f32,
    ) -> TensorRef<'g>;

    /// Like [`Self::gather_taps`], but adds no node if `delays` is `[0]`.
    fn delay_rows(
        &mut self,
        value: TensorRef<'g>,
        width: usize,
        delays: &[usize],
    ) -> TensorRef<'g> {
        if delays == [0] {
            value
        } else {
            self.gather_taps(value, width, delays)
        }
    }
}
