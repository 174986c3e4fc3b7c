//! Strided views of a GEMM's operands and output.

/// A range of consecutive indices.
#[derive(Clone, Copy, Debug)]
pub struct IndexRun {
    pub start: usize,
    pub len: usize,
}

impl IndexRun {
    /// Returns the indices `0..len` as a list of runs.
    pub fn from_len(len: usize) -> [Self; 1] {
        [Self { start: 0, len }]
    }
}

/// One axis of a matrix: runs of indices, with `stride` elements between consecutive indices.
#[derive(Clone, Copy)]
pub struct Axis<'a> {
    pub runs: &'a [IndexRun],
    pub stride: usize,
}

impl<'a> Axis<'a> {
    pub fn new(runs: &'a [IndexRun], stride: usize) -> Self {
        Self { runs, stride }
    }

    pub(super) fn len(self) -> usize {
        self.runs.iter().map(|run| run.len).sum()
    }

    pub(super) fn max_offset(self) -> usize {
        self.runs
            .iter()
            .map(|run| (run.start + run.len).saturating_sub(1) * self.stride)
            .max()
            .unwrap_or(0)
    }
}

/// A matrix in which an element's offset is the sum of the row offset and the column offset.
#[derive(Clone, Copy)]
pub struct MatrixView<'a> {
    pub data: &'a [f32],
    pub rows: Axis<'a>,
    pub columns: Axis<'a>,
}

impl<'a> MatrixView<'a> {
    /// Creates a view with a column stride of 1.
    pub fn new(data: &'a [f32], rows: Axis<'a>, columns: &'a [IndexRun]) -> Self {
        Self {
            data,
            rows,
            columns: Axis::new(columns, 1),
        }
    }

    pub fn transposed(self) -> Self {
        Self {
            data: self.data,
            rows: self.columns,
            columns: self.rows,
        }
    }
}

/// The initial value of a GEMM's accumulators.
#[derive(Clone, Copy)]
pub enum InitialValue<'a> {
    Zero,
    Bias(&'a [f32]),
    /// The existing contents of the output.
    Existing,
}

/// The destination of a GEMM: one run of rows, which are written in whole SIMD vectors.
pub struct GemmOutput<'a> {
    pub data: &'a mut [f32],
    pub rows: Axis<'a>,
    pub start: InitialValue<'a>,
    pub relu: bool,
}

impl<'a> GemmOutput<'a> {
    /// Creates an output that is overwritten or, with `accumulate`, added to.
    pub fn new(data: &'a mut [f32], rows: Axis<'a>, accumulate: bool) -> Self {
        Self {
            data,
            rows,
            start: if accumulate {
                InitialValue::Existing
            } else {
                InitialValue::Zero
            },
            relu: false,
        }
    }
}
