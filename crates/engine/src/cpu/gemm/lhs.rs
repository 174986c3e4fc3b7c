//! The LHS of a GEMM. `f32` operands are read in place. Narrower formats are converted into a
//! buffer, once per position regardless of the number of taps.

use fearless_simd::{dispatch, prelude::*};

use super::format::OperandFormat;
use super::int8::Int8Scale;
use super::matrix::{Axis, IndexRun, MatrixView};
use super::{bf16, int8};
use crate::cpu::simd::{
    AlignedBuffer, SimdLevel, load, pad_row_stride, splat, store, vector_offsets,
};
use crate::slice::CACHE_LINE_FLOATS;

/// An implicit im2col matrix: one row per position, which concatenates the channels at each tap.
#[derive(Clone, Copy)]
pub struct TapWindow<'a> {
    /// Each position's channels, zero-padded to whole vectors.
    pub data: &'a [f32],
    pub row_stride: usize,
    pub channel_count: usize,
    /// Runs of equal length. In int8, each run has one scale.
    pub positions: &'a [IndexRun],
    /// The offset of each tap, in positions.
    pub taps: &'a [usize],
}

impl<'a> TapWindow<'a> {
    /// Returns the channels at `position`, padded to whole vectors.
    #[inline(always)]
    pub(super) fn get_channels<S: Simd>(self, _: S, position: usize) -> &'a [f32] {
        &self.data[position * self.row_stride..]
            [..self.channel_count.next_multiple_of(S::f32s::LEN)]
    }
}

/// An LHS in the operand format.
#[derive(Clone, Copy)]
pub struct Lhs<'a> {
    pub(super) view: MatrixView<'a>,
    /// In int8, the scale of each row.
    pub(super) scales: &'a [Int8Scale],
}

/// The storage behind an [`Lhs`].
#[derive(Default)]
pub struct LhsBuffer {
    words: AlignedBuffer,
    positions: Vec<IndexRun>,
    /// The distance between positions, in words.
    stride: usize,
    taps: Vec<IndexRun>,
    /// Clusters of nearby taps: the first tap, and the distance to the last.
    spans: Vec<IndexRun>,
    scales: Vec<Int8Scale>,
}

impl LhsBuffer {
    /// Converts `window` to `format`, for a GEMM that sums over taps and channels.
    #[inline(always)]
    pub fn prepare_lhs<'a>(
        &'a mut self,
        simd_level: SimdLevel,
        format: OperandFormat,
        window: TapWindow<'a>,
    ) -> Lhs<'a> {
        if format == OperandFormat::F32 {
            self.set_taps_in_place(window);
        } else {
            self.convert_window(simd_level, format, &window);
        }
        self.reuse_lhs(format, window)
    }

    fn convert_window(&mut self, simd_level: SimdLevel, format: OperandFormat, window: &TapWindow) {
        // Without row padding, adjacent taps merge into one run. For int8, however, quantising a
        // run of positions as one long padded row is faster.
        let words = format.count_words(window.channel_count);
        let len = window.positions[0].len;
        let is_contiguous = format == OperandFormat::Int8Packed
            && len > 1
            && window.row_stride
                == window
                    .channel_count
                    .next_multiple_of(simd_level.lane_count());
        self.compute_layout(
            *window,
            len,
            words,
            if is_contiguous {
                format.count_words(window.row_stride)
            } else {
                words
            },
        );
        if is_contiguous {
            dispatch!(simd_level.level, simd => {
                self.convert_to_int8::<_, true>(simd, *window)
            });
        } else if format == OperandFormat::Int8Packed {
            dispatch!(simd_level.level, simd => {
                self.convert_to_int8::<_, false>(simd, *window)
            });
        } else {
            dispatch!(simd_level.level, simd => {
                self.convert_to_bf16::<_, false>(simd, format, *window, words)
            });
        }
    }

    /// Returns the result of the last [`Self::prepare_lhs`], which must have had the same
    /// arguments.
    #[inline(always)]
    pub fn reuse_lhs<'a>(&'a self, format: OperandFormat, window: TapWindow<'a>) -> Lhs<'a> {
        Lhs {
            view: self.build_view(format, window),
            scales: if format == OperandFormat::Int8Packed {
                &self.scales
            } else {
                &[]
            },
        }
    }

    /// Converts and transposes `window`, for a GEMM that sums over positions. The RHS must come
    /// from [`PackedRhs::pack_for_transposed_lhs`](super::PackedRhs::pack_for_transposed_lhs).
    pub fn prepare_transposed_lhs<'a>(
        &'a mut self,
        simd_level: SimdLevel,
        format: OperandFormat,
        window: TapWindow<'a>,
    ) -> Lhs<'a> {
        let row_stride = pad_row_stride(window.channel_count);
        if format == OperandFormat::F32 {
            self.set_taps_in_place(window);
        } else {
            self.compute_layout(
                window,
                format.count_words(window.positions[0].len),
                window.channel_count,
                row_stride,
            );
            dispatch!(simd_level.level, simd => {
                self.convert_to_bf16::<_, true>(simd, format, window, row_stride)
            });
        }
        Lhs {
            view: self.build_view(format, window).transposed(),
            scales: &[],
        }
    }

    #[inline(always)]
    fn build_view<'a>(&'a self, format: OperandFormat, window: TapWindow<'a>) -> MatrixView<'a> {
        match format {
            OperandFormat::F32 => MatrixView::new(
                window.data,
                Axis::new(window.positions, window.row_stride),
                &self.taps,
            ),
            _ => MatrixView::new(
                &self.words,
                Axis::new(&self.positions, self.stride),
                &self.taps,
            ),
        }
    }

    fn set_taps_in_place(&mut self, window: TapWindow) {
        self.taps.clear();
        self.taps.extend(window.taps.iter().map(|tap| IndexRun {
            start: tap * window.row_stride,
            len: window.channel_count,
        }));
    }

    /// Computes the layout of the converted copy. For each span, a run of positions occupies `len`
    /// lines plus the span's extent.
    #[inline(always)]
    fn compute_layout(&mut self, window: TapWindow, len: usize, words: usize, row_stride: usize) {
        let mut line_count = 0;
        let Self {
            positions,
            taps,
            spans,
            stride,
            ..
        } = &mut *self;
        spans.clear();
        taps.clear();
        for &tap in window.taps {
            match spans.last_mut() {
                Some(span)
                    if (span.start + span.len..=span.start + span.len + len).contains(&tap) =>
                {
                    line_count += tap - span.start - span.len;
                    span.len = tap - span.start;
                }
                _ => {
                    spans.push(IndexRun { start: tap, len: 0 });
                    line_count += len;
                }
            }
            let start = (line_count - len) * row_stride;
            match taps.last_mut() {
                Some(last) if last.start + last.len == start => last.len += words,
                _ => taps.push(IndexRun { start, len: words }),
            }
        }
        positions.clear();
        *stride = row_stride;
        if len == 1 {
            *stride *= line_count;
            positions.extend(IndexRun::from_len(window.positions.len()));
        } else {
            positions.extend((0..window.positions.len()).map(|run| IndexRun {
                start: run * line_count,
                len,
            }));
        }
        self.words
            .ensure_len(window.positions.len() * line_count * row_stride + CACHE_LINE_FLOATS);
    }

    #[inline(always)]
    fn convert_to_bf16<S: Simd, const TRANSPOSED: bool>(
        &mut self,
        simd: S,
        format: OperandFormat,
        window: TapWindow,
        row_stride: usize,
    ) {
        let words = &mut *self.words;
        let mut line = 0;
        for run in window.positions {
            let len = if TRANSPOSED {
                format.count_words(run.len)
            } else {
                run.len
            };
            for span in &self.spans {
                let first = run.start + span.start;
                let end = run.start + span.start + run.len + span.len;
                if !TRANSPOSED
                    && format == OperandFormat::Bf16Packed
                    && window.row_stride == window.channel_count
                {
                    // Unpadded rows are converted as one long row.
                    bf16::pack_adjacent_pairs(
                        simd,
                        &window.data[first * window.row_stride..end * window.row_stride],
                        &mut words[line * row_stride..],
                    );
                    line += end - first;
                    continue;
                }
                for position in first..first + len + span.len {
                    // A line's last vector may overwrite the start of the next line, which is
                    // written afterwards.
                    let source = window.get_channels(simd, position);
                    let destination = &mut words[line * row_stride..];
                    line += 1;
                    if format == OperandFormat::Bf16Emulated {
                        for offset in vector_offsets(simd, source.len()) {
                            store(
                                simd,
                                destination,
                                offset,
                                bf16::round_vector::<S>(load(simd, source, offset)),
                            );
                        }
                    } else if TRANSPOSED {
                        bf16::pack_row_pairs(
                            simd,
                            source,
                            window.get_channels(simd, (position + len).min(end - 1)),
                            destination,
                        );
                    } else {
                        bf16::pack_adjacent_pairs(simd, source, destination);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn convert_to_int8<S: Simd, const CONTIGUOUS: bool>(&mut self, simd: S, window: TapWindow) {
        let row_stride = OperandFormat::Int8Packed.count_words(if CONTIGUOUS {
            window.row_stride
        } else {
            window.channel_count
        });
        let iter_rows = |run: &IndexRun, span: &IndexRun| {
            let first = run.start + span.start;
            let count = run.len + span.len;
            (first..first + if CONTIGUOUS { 1 } else { count }).map(
                move |position| match CONTIGUOUS {
                    true => (
                        &window.data[first * window.row_stride..][..count * window.row_stride],
                        count,
                    ),
                    false => (window.get_channels(simd, position), 1),
                },
            )
        };
        let len = window.positions[0].len;
        self.scales
            .resize(window.positions.len() * len, Int8Scale::default());
        for (run, scales) in window
            .positions
            .iter()
            .zip(self.scales.chunks_exact_mut(len))
        {
            let mut range = [splat(simd, 0.0); 2];
            for span in &self.spans {
                for (floats, _) in iter_rows(run, span) {
                    range = int8::extend_range(simd, range, floats);
                }
            }
            scales.fill(Int8Scale::from_range::<S>(range));
        }
        let words = &mut *self.words;
        let mut line = 0;
        for (run, scale) in window.positions.iter().zip(self.scales.iter().step_by(len)) {
            let inverse_step = 1.0 / scale.step;
            for span in &self.spans {
                for (floats, positions) in iter_rows(run, span) {
                    int8::quantise_row(simd, floats, inverse_step, scale.zero, &mut words[line..]);
                    line += positions * row_stride;
                }
            }
        }
    }
}
