//! The row offsets of a GEMM.

use super::int8::Int8Scale;
use super::matrix::Axis;

/// A row's offsets in the LHS and in the output, and the row's int8 scale.
#[derive(Clone, Copy, Default)]
pub struct RowOffsets {
    pub lhs: usize,
    pub output: usize,
    pub scale: Int8Scale,
}

/// The row offsets of the previous GEMM, which the next GEMM usually shares.
#[derive(Default)]
pub struct RowOffsetCache {
    offsets: Vec<RowOffsets>,
    /// The row count, and the first row and stride of each side, if these determine `offsets`.
    cache_key: Option<[usize; 5]>,
}

impl RowOffsetCache {
    #[inline]
    pub fn get_offsets(&mut self, lhs: Axis, output: Axis, scales: &[Int8Scale]) -> &[RowOffsets] {
        let [first] = output.runs else {
            unreachable!("the output must have exactly one run of rows")
        };
        let cache_key = match (lhs.runs, scales) {
            ([run], []) => Some([run.len, run.start, lhs.stride, first.start, output.stride]),
            _ => None,
        };
        if cache_key.is_none() || cache_key != self.cache_key {
            self.cache_key = cache_key;
            self.offsets.clear();
            for run in lhs.runs {
                let row_count = self.offsets.len();
                self.offsets.extend((0..run.len).map(|index| RowOffsets {
                    lhs: (run.start + index) * lhs.stride,
                    output: (first.start + row_count + index) * output.stride,
                    scale: scales.get(row_count + index).copied().unwrap_or_default(),
                }));
            }
        }
        &self.offsets
    }
}
