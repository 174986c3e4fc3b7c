//! Views of a node's activations or gradient.

use std::ops::Range;

use crate::cpu::gemm::{IndexRun, TapWindow};
use crate::cpu::layout::{Layout, Segment};

/// A node's activations or gradient, for reading.
#[derive(Clone, Copy)]
pub struct MatrixRef<'a> {
    pub data: &'a [f32],
    pub layout: &'a Layout,
}

impl<'a> MatrixRef<'a> {
    /// Returns the GEMM window of `positions`. `taps` are row offsets from the start of the buffer.
    pub fn to_window(self, positions: &'a [IndexRun], taps: &'a [usize]) -> TapWindow<'a> {
        TapWindow {
            data: self.data,
            row_stride: self.layout.row_stride,
            channel_count: self.layout.channel_count,
            positions,
            taps,
        }
    }

    /// Returns one row, including padding.
    #[inline(always)]
    pub fn get_row(self, row: usize) -> &'a [f32] {
        self.get_segment(
            Segment {
                row,
                len: self.layout.row_stride,
            },
            0,
        )
    }

    /// Returns the elements of `segment`, shifted `delay` rows into the past.
    #[inline(always)]
    pub fn get_segment(self, segment: Segment, delay: usize) -> &'a [f32] {
        &self.data[self.layout.row_offset(segment.row) - delay * self.layout.row_stride..]
            [..segment.len]
    }
}

/// A node's activations or gradient, for writing.
pub struct MatrixMut<'a> {
    pub data: &'a mut [f32],
    pub layout: &'a Layout,
}

impl MatrixMut<'_> {
    #[inline(always)]
    pub fn get_row(&mut self, row: usize) -> &mut [f32] {
        self.get_segment(
            Segment {
                row,
                len: self.layout.row_stride,
            },
            0,
        )
    }

    #[inline(always)]
    pub fn get_segment(&mut self, segment: Segment, delay: usize) -> &mut [f32] {
        &mut self.data[self.layout.row_offset(segment.row) - delay * self.layout.row_stride..]
            [..segment.len]
    }
}

/// The gradient of a layer's input. The first writer overwrites the buffer, and later writers
/// accumulate.
pub struct InputGradient<'a> {
    pub matrix: MatrixMut<'a>,
    pub is_written: &'a mut bool,
    pub row_count: usize,
}

impl InputGradient<'_> {
    /// Prepares for accumulating into any row.
    pub fn begin_accumulate(&mut self) {
        self.begin_write(&(0..0), 0);
    }

    /// Prepares for writing `rows`, shifted `delay` rows into the past. Returns whether the caller
    /// must accumulate instead of overwriting.
    pub fn begin_write(&mut self, rows: &Range<usize>, delay: usize) -> bool {
        let layout = self.matrix.layout;
        if !*self.is_written {
            let shift = delay * layout.row_stride;
            self.matrix.data[..layout.row_offset(rows.start) - shift].fill(0.0);
            self.matrix.data
                [layout.row_offset(rows.end) - shift..layout.row_offset(self.row_count)]
                .fill(0.0);
        }
        std::mem::replace(self.is_written, true)
    }
}
