//! The layout of tensors in the flat parameter slice.

use std::ops::Range;

use crate::slice::CACHE_LINE_FLOATS;

/// The role of a [`Tensor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorKind {
    /// A matrix with a row for each input and a column for each output.
    Weight,
    /// Added to each output.
    Bias,
    /// Multiplies each normalised channel.
    Scale,
    /// Each channel's running mean.
    Mean,
    /// Each channel's running variance.
    Variance,
}

impl TensorKind {
    /// Whether the optimiser learns the tensor, as opposed to tracking a running statistic.
    pub fn is_learned(self) -> bool {
        !matches!(self, Self::Mean | Self::Variance)
    }
}

/// A matrix in a network's parameter slice. Rows are zero-padded to whole cache lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// The index of the owning layer.
    pub layer: usize,
    /// The tensor's role in the layer.
    pub kind: TensorKind,
    /// The number of rows; 1 for all kinds but weights.
    pub row_count: usize,
    /// The number of columns, excluding padding.
    pub column_count: usize,
    pub(crate) start: usize,
}

impl Tensor {
    /// A name such as `3.weight`.
    pub fn name(&self) -> String {
        format!(
            "{}.{}",
            self.layer,
            ["weight", "bias", "scale", "mean", "variance"][self.kind as usize]
        )
    }

    /// Returns the values in row-major order, without padding.
    pub fn read_values(&self, parameters: &[f32]) -> Vec<f32> {
        parameters[self.range()]
            .chunks(self.row_stride())
            .flat_map(|row| &row[..self.column_count])
            .copied()
            .collect()
    }

    /// Sets the values from row-major `values`, which have no padding.
    pub fn write_values(&self, parameters: &mut [f32], values: impl IntoIterator<Item = f32>) {
        self.rows_mut(parameters)
            .flatten()
            .zip(values)
            .for_each(|(slot, value)| *slot = value);
    }

    /// Iterates over the rows, without padding.
    pub fn rows_mut<'a>(
        &self,
        parameters: &'a mut [f32],
    ) -> impl Iterator<Item = &'a mut [f32]> + use<'a> {
        let column_count = self.column_count;
        parameters[self.range()]
            .chunks_mut(self.row_stride())
            .map(move |row| &mut row[..column_count])
    }

    /// The distance between rows, in elements.
    #[inline]
    pub fn row_stride(&self) -> usize {
        self.column_count.next_multiple_of(CACHE_LINE_FLOATS)
    }

    /// The tensor's range in the parameter slice, including padding.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.row_count * self.row_stride()
    }
}

/// Splits `data`, which has the layout of the parameters, into one slice for each of `tensors`.
pub fn split_by_tensor<'a>(tensors: &[Tensor], mut data: &'a mut [f32]) -> Vec<&'a mut [f32]> {
    tensors
        .iter()
        .filter_map(|tensor| data.split_off_mut(..tensor.range().len()))
        .collect()
}
