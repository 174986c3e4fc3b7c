//! The register-tiled GEMM kernel. Reads are unchecked, after one bounds check in
//! [`GemmTask::new`].

use fearless_simd::{dispatch, prelude::*};

use super::lhs::Lhs;
use super::mac::{KernelDispatch, MultiplyAccumulate, dispatch_kernel, prefetch_line};
use super::matrix::{Axis, GemmOutput, IndexRun, InitialValue, MatrixView};
use super::prefetch::PrefetchQueue;
use super::rhs::{PackedRhs, TailColumns, has_many_registers, max_panel_vectors};
use super::rows::RowOffsets;
use super::scratch::GemmScratch;
use super::zeros::{NonZeroIndices, ROWS_PER_GROUP};
use crate::cpu::simd::{SimdLevel, align_stack, load, splat, store, vector_offsets};

/// The LHS is processed in blocks of about this many elements, which fit in the L2 cache.
const BLOCK_ELEMENTS: usize = 64 * 1024;

/// A GEMM whose reads have been checked to be in bounds.
///
/// The private fields keep this invariant: `inner` has `rhs.depth` indices, and the offset of each
/// of `rows` plus the offset of each index of `inner` is within `lhs`.
struct GemmTask<'a, 'b> {
    lhs: &'a [f32],
    inner: Axis<'a>,
    /// The block of rows to multiply by the panel that begins at `column`.
    rows: &'a [RowOffsets],
    column: usize,
    rhs: &'a PackedRhs,
    output: GemmOutput<'b>,
    prefetch_queue: &'a mut PrefetchQueue,
    non_zero_indices: &'a mut NonZeroIndices,
}

/// Writes `lhs * rhs` to `output`. Both operands must have the same format.
#[inline]
pub fn run_gemm(
    simd_level: SimdLevel,
    lhs: Lhs,
    rhs: &PackedRhs,
    output: GemmOutput,
    scratch: &mut GemmScratch,
) {
    let Lhs { view: lhs, scales } = lhs;
    assert_eq!(
        (lhs.rows.len(), simd_level.lane_count()),
        (output.rows.len(), rhs.lane_count)
    );
    let rows = scratch.rows.get_offsets(lhs.rows, output.rows, scales);

    // SAFETY: `get_offsets` returns the offsets of `lhs.rows`.
    run_panels(simd_level, &mut unsafe {
        GemmTask::new(
            lhs,
            rows,
            rhs,
            output,
            &mut scratch.prefetch_queue,
            &mut scratch.non_zero_indices,
        )
    });
}

/// Multiplies the row from the last [`pack_lhs_row`](super::pack_lhs_row) by `rhs`. Skips the
/// blocking and the dispatch of [`run_gemm`], and gives a bit-identical result.
#[inline(always)]
pub fn multiply_packed_row<S: Simd, M: MultiplyAccumulate<S>>(
    simd: S,
    mac: M,
    rhs: &PackedRhs,
    output: GemmOutput,
    scratch: &mut GemmScratch,
) {
    let GemmScratch {
        packed_row,
        packed_row_scale,
        prefetch_queue,
        non_zero_indices,
        ..
    } = scratch;
    let lhs = &packed_row[..rhs.depth];
    let scale = *packed_row_scale;
    assert_eq!(rhs.lane_count, S::f32s::LEN);
    let row_runs = IndexRun::from_len(1);
    let inner_runs = IndexRun::from_len(rhs.depth);
    let rows = [RowOffsets {
        lhs: 0,
        output: 0,
        scale,
    }];
    let lhs = MatrixView::new(lhs, Axis::new(&row_runs, 0), &inner_runs);
    // SAFETY: the only row has offset 0.
    let mut task =
        unsafe { GemmTask::new(lhs, &rows, rhs, output, prefetch_queue, non_zero_indices) };
    for &(column, vector_count) in &rhs.panels {
        task.column = column;
        // SAFETY: `rows` are the task's rows, and `SKIP_ZEROS` is false.
        unsafe {
            match vector_count {
                1 => task.multiply_tile::<S, M, 1, 1, false>(simd, mac, &rows, 0),
                2 => task.multiply_tile::<S, M, 1, 2, false>(simd, mac, &rows, 0),
                3 => task.multiply_tile::<S, M, 1, 3, false>(simd, mac, &rows, 0),
                _ => task.multiply_tile::<S, M, 1, 4, false>(simd, mac, &rows, 0),
            }
        }
    }
}

#[inline(never)] // Otherwise every caller would instantiate all tiles.
fn run_panels(simd_level: SimdLevel, task: &mut GemmTask) {
    let rows = task.rows;
    let rhs = task.rhs;
    let block_len = if rows.len() * rhs.depth <= BLOCK_ELEMENTS {
        usize::MAX
    } else {
        (BLOCK_ELEMENTS / rhs.depth).max(2 * ROWS_PER_GROUP) / ROWS_PER_GROUP * ROWS_PER_GROUP
    };
    for rows in rows.chunks(block_len) {
        task.rows = rows;
        let skip_zeros = task.inner.stride == 1
            && rhs.benefits_from_zero_skipping()
            && dispatch!(simd_level.level, simd => {
                task.non_zero_indices
                    .scan_rows(simd, task.lhs, task.inner, rows, rhs)
            });
        for &(column, vector_count) in &rhs.panels {
            task.rows = rows;
            task.column = column;
            match vector_count {
                1 if column + rhs.tail.column_count == rhs.column_count => {
                    dispatch_kernel::<_, TailColumns>(simd_level, rhs.format, task)
                }
                _ if skip_zeros && vector_count == max_panel_vectors(rhs.lane_count) => {
                    dispatch_kernel::<_, SparsePanel>(simd_level, rhs.format, task)
                }
                1 => dispatch_kernel::<_, DensePanel<1>>(simd_level, rhs.format, task),
                2 => dispatch_kernel::<_, DensePanel<2>>(simd_level, rhs.format, task),
                3 => dispatch_kernel::<_, DensePanel<3>>(simd_level, rhs.format, task),
                _ => dispatch_kernel::<_, DensePanel<4>>(simd_level, rhs.format, task),
            }
        }
    }
}

/// The kernel for a panel of `VECTORS` vectors.
struct DensePanel<const VECTORS: usize>;

impl<const VECTORS: usize> KernelDispatch<GemmTask<'_, '_>> for DensePanel<VECTORS> {
    #[inline(always)]
    fn run_kernel<S: Simd, M: MultiplyAccumulate<S>>(simd: S, mac: M, task: &mut GemmTask) {
        // A constant condition avoids instantiating unreachable tiles.
        if const { VECTORS == 4 && !has_many_registers(S::f32s::LEN) } {
            unreachable!("a 4-vector panel requires 32 vector registers");
        } else {
            task.multiply_panel::<S, M, VECTORS, false>(simd, mac);
        }
    }
}

/// The kernel for a full-width panel that multiplies only the words in [`NonZeroIndices`].
struct SparsePanel;

impl KernelDispatch<GemmTask<'_, '_>> for SparsePanel {
    #[inline(always)]
    fn run_kernel<S: Simd, M: MultiplyAccumulate<S>>(simd: S, mac: M, task: &mut GemmTask) {
        if const { max_panel_vectors(S::f32s::LEN) == 4 } {
            task.multiply_panel::<S, M, 4, true>(simd, mac);
        } else {
            task.multiply_panel::<S, M, 2, true>(simd, mac);
        }
    }
}

/// Accumulates into `sums` the products of one word of each LHS row and one panel row.
///
/// # Safety
/// The element at `offset` from each of `row_pointers` must be readable, and so must `VECTORS`
/// vectors at `words`.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // Counted loops keep the sums in registers.
unsafe fn accumulate_word<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    mac: impl MultiplyAccumulate<S>,
    row_pointers: &[*const f32; ROWS],
    offset: usize,
    words: *const f32,
    sums: &mut [[S::f32s; VECTORS]; ROWS],
) {
    let panel_row = unsafe { std::slice::from_raw_parts(words, VECTORS * S::f32s::LEN) };
    let mut rhs = [splat(simd, 0.0); VECTORS];
    for vector in 0..VECTORS {
        rhs[vector] = load(simd, panel_row, vector * S::f32s::LEN);
    }
    for row in 0..ROWS {
        let lhs = splat(simd, unsafe { *row_pointers[row].add(offset) });
        for vector in 0..VECTORS {
            sums[row][vector] = mac.multiply_add(lhs, rhs[vector], sums[row][vector]);
        }
    }
}

impl<'a, 'b> GemmTask<'a, 'b> {
    /// # Panics
    /// If `lhs` does not have `rhs.depth` columns, or extends beyond `lhs.data`.
    ///
    /// # Safety
    /// No offset in `rows` may exceed the maximum offset of `lhs.rows`.
    #[inline(always)]
    unsafe fn new(
        lhs: MatrixView<'a>,
        rows: &'a [RowOffsets],
        rhs: &'a PackedRhs,
        output: GemmOutput<'b>,
        prefetch_queue: &'a mut PrefetchQueue,
        non_zero_indices: &'a mut NonZeroIndices,
    ) -> Self {
        assert_eq!(
            lhs.columns.len(),
            rhs.depth,
            "the LHS column count must equal rhs.depth"
        );
        assert!(
            lhs.rows.max_offset() + lhs.columns.max_offset() < lhs.data.len(),
            "the LHS view extends beyond its data"
        );
        debug_assert!(rows.iter().all(|row| row.lhs <= lhs.rows.max_offset()));
        Self {
            lhs: lhs.data,
            inner: lhs.columns,
            rows,
            column: 0,
            rhs,
            output,
            prefetch_queue,
            non_zero_indices,
        }
    }

    #[inline(always)]
    fn multiply_panel<
        S: Simd,
        M: MultiplyAccumulate<S>,
        const VECTORS: usize,
        const SKIP_ZEROS: bool,
    >(
        &mut self,
        simd: S,
        mac: M,
    ) {
        if M::IS_SCALED {
            align_stack();
        }
        let mut next_row = 0;
        if const { M::SUPPORTS_TALL_TILES && (VECTORS <= 2 || has_many_registers(S::f32s::LEN)) } {
            self.multiply_tiles::<S, M, 6, VECTORS, SKIP_ZEROS>(simd, mac, &mut next_row);
        } else if const { M::SUPPORTS_TALL_TILES } {
            self.multiply_tiles::<S, M, 4, VECTORS, SKIP_ZEROS>(simd, mac, &mut next_row);
        }
        self.multiply_tiles::<S, M, 2, VECTORS, SKIP_ZEROS>(simd, mac, &mut next_row);
        self.multiply_tiles::<S, M, 1, VECTORS, SKIP_ZEROS>(simd, mac, &mut next_row);
    }

    /// Processes whole tiles of `ROWS` rows from `next_row` on, and advances `next_row`.
    #[inline(always)]
    fn multiply_tiles<
        S: Simd,
        M: MultiplyAccumulate<S>,
        const ROWS: usize,
        const VECTORS: usize,
        const SKIP_ZEROS: bool,
    >(
        &mut self,
        simd: S,
        mac: M,
        next_row: &mut usize,
    ) {
        for rows in self.rows[*next_row..].as_chunks::<ROWS>().0 {
            // SAFETY: `rows` are among the task's rows, and `run_panels` selects `SKIP_ZEROS` only
            // after `scan_rows` has succeeded on this block.
            unsafe {
                self.multiply_tile::<S, M, ROWS, VECTORS, SKIP_ZEROS>(simd, mac, rows, *next_row)
            };
            *next_row += ROWS;
        }
    }

    /// Returns the initial accumulators of `row`.
    #[inline(always)]
    fn load_initial_sums<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        row: &RowOffsets,
        column: usize,
    ) -> [S::f32s; VECTORS] {
        let mut sums = [splat(simd, 0.0); VECTORS];
        let floats = match self.output.start {
            InitialValue::Zero => return sums,
            InitialValue::Bias(bias) => &bias[column..][..VECTORS * S::f32s::LEN],
            InitialValue::Existing => {
                &self.output.data[row.output + column..][..VECTORS * S::f32s::LEN]
            }
        };
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = load(simd, floats, index * S::f32s::LEN);
        }
        sums
    }

    /// Multiplies `rows`, which start at index `first_row` of the block, by the panel at
    /// `self.column`.
    ///
    /// # Safety
    /// `rows` must be among `self.rows`. With `SKIP_ZEROS`, `self.inner.stride` must be 1, and
    /// [`NonZeroIndices::scan_rows`] must have filled `self.non_zero_indices` from this task's
    /// `inner` axis.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Counted loops keep the sums in registers.
    unsafe fn multiply_tile<
        S: Simd,
        M: MultiplyAccumulate<S>,
        const ROWS: usize,
        const VECTORS: usize,
        const SKIP_ZEROS: bool,
    >(
        &mut self,
        simd: S,
        mac: M,
        rows: &[RowOffsets; ROWS],
        first_row: usize,
    ) {
        let column = self.column;
        let depth = self.rhs.depth;
        let panel_width = VECTORS * S::f32s::LEN;
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        if !M::IS_SCALED {
            for row in 0..ROWS {
                sums[row] = self.load_initial_sums(simd, &rows[row], column);
            }
        }
        let mut words = self.rhs.words[column * depth..][..depth * panel_width].as_ptr();
        let row_pointers = rows.map(|row| self.lhs.as_ptr().wrapping_add(row.lhs));
        if const { SKIP_ZEROS } {
            for word in self.non_zero_indices.get_for_row(first_row) {
                debug_assert!(
                    word.inner_index < depth
                        && rows
                            .iter()
                            .all(|row| row.lhs + word.offset < self.lhs.len())
                );
                // SAFETY: the listed words are a subset of the words that the other branch reads.
                unsafe {
                    accumulate_word(
                        simd,
                        mac,
                        &row_pointers,
                        word.offset,
                        words.add(word.inner_index * panel_width),
                        &mut sums,
                    )
                };
            }
        } else {
            // Prefetches one byte per column and iteration, a rate that memory can sustain.
            let queued_address = if ROWS > 2 {
                self.prefetch_queue.take_address(depth * panel_width)
            } else {
                None
            };
            let mut prefetch_address = queued_address.unwrap_or(words.addr());
            for run in self.inner.runs {
                let mut offset = run.start * self.inner.stride;
                for _ in 0..run.len {
                    debug_assert!(rows.iter().all(|row| row.lhs + offset < self.lhs.len()));
                    // SAFETY: `GemmTask::new` checked that the runs add up to the panel's depth,
                    // and that the sum of the maximum row and column offsets is in bounds.
                    unsafe { accumulate_word(simd, mac, &row_pointers, offset, words, &mut sums) };
                    if ROWS > 2 {
                        prefetch_line(prefetch_address);
                    }
                    words = words.wrapping_add(panel_width);
                    prefetch_address += panel_width;
                    offset += self.inner.stride;
                }
            }
        }
        // Unrolled by a macro, because a loop that LLVM leaves rolled would spill all accumulators.
        macro_rules! store_sums {
            ($($row:literal)*) => {$(
                if let Some((sums, row)) = sums.get($row).zip(rows.get($row)) {
                    self.store_sums::<S, M, VECTORS>(simd, *sums, row, column);
                }
            )*};
        }
        store_sums!(0 1 2 3 4 5);
    }

    /// Stores the sums of one row. Integer sums are first scaled and added to the initial value.
    #[inline(always)]
    fn store_sums<S: Simd, M: MultiplyAccumulate<S>, const VECTORS: usize>(
        &mut self,
        simd: S,
        mut sums: [S::f32s; VECTORS],
        row: &RowOffsets,
        column: usize,
    ) {
        let lane_count = S::f32s::LEN;
        let panel_width = VECTORS * S::f32s::LEN;
        if M::IS_SCALED {
            let column_scales = &self.rhs.column_scales[column..][..panel_width];
            let column_sums = &self.rhs.column_sums[column..][..panel_width];
            let start = self.load_initial_sums::<S, VECTORS>(simd, row, column);
            for (vector, sum) in sums.iter_mut().enumerate() {
                let integer_sum: S::f32s = sum.bitcast::<S::i32s>().to_float();
                let centred = load(simd, column_sums, vector * lane_count)
                    .mul_add(-row.scale.zero, integer_sum);
                *sum = centred.mul_add(
                    load(simd, column_scales, vector * lane_count) * row.scale.step,
                    start[vector],
                );
            }
        }
        let out = &mut self.output.data[row.output + column..][..panel_width];
        for (vector, sum) in sums.into_iter().enumerate() {
            store(
                simd,
                out,
                vector * lane_count,
                if self.output.relu { sum.max(0.0) } else { sum },
            );
        }
    }
}

impl KernelDispatch<GemmTask<'_, '_>> for TailColumns {
    #[inline(always)]
    fn run_kernel<S: Simd, M: MultiplyAccumulate<S>>(simd: S, mac: M, task: &mut GemmTask) {
        let (chunks, rest) = task.rows.as_chunks::<4>();
        for rows in chunks {
            task.multiply_tail(simd, mac, rows);
        }
        for row in rest {
            task.multiply_tail(simd, mac, &[*row]);
        }
    }
}

impl GemmTask<'_, '_> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Counted loops keep the sums in registers.
    fn multiply_tail<S: Simd, M: MultiplyAccumulate<S>, const ROWS: usize>(
        &mut self,
        simd: S,
        mac: M,
        rows: &[RowOffsets; ROWS],
    ) {
        let lhs_data = self.lhs;
        let inner = self.inner;
        let rhs = self.rhs;
        let lane_count = S::f32s::LEN;
        let zero = splat(simd, 0.0);
        let tap_words = rhs.tail.tap_words;
        let first = rhs.column_count - rhs.tail.column_count;
        let lane_indices = S::u32s::from_fn(simd, |lane| lane as u32);
        let mut results = [zero; ROWS];
        let mut weight_offset = 0;
        for column in 0..rhs.tail.column_count {
            let mut sums = [zero; ROWS];
            for run in inner.runs {
                let mut tap = run.start;
                while tap < run.start + run.len {
                    for offset in vector_offsets(simd, tap_words) {
                        // Lanes beyond the tap belong to other rows, and a NaN there would survive
                        // a zero weight.
                        let is_inside = lane_indices.simd_lt((tap_words - offset) as u32);
                        let weights = load(simd, &rhs.tail.words, weight_offset);
                        for row in 0..ROWS {
                            let lhs = is_inside
                                .select(load(simd, lhs_data, rows[row].lhs + tap + offset), zero);
                            sums[row] = mac.multiply_add(lhs, weights, sums[row]);
                        }
                        weight_offset += lane_count;
                    }
                    tap += tap_words;
                }
            }
            for row in 0..ROWS {
                let sum = match M::IS_SCALED {
                    true => f32::from_bits(sums[row].to_bits().reduce_sum()),
                    false => sums[row].reduce_sum(),
                };
                results[row] = lane_indices
                    .simd_eq(column as u32)
                    .select(splat(simd, sum), results[row]);
            }
        }
        for (row, sum) in rows.iter().zip(results) {
            let sum = if M::IS_SCALED {
                sum
            } else {
                sum + self.load_initial_sums::<S, 1>(simd, row, first)[0]
            };
            self.store_sums::<S, M, 1>(simd, [sum], row, first);
        }
    }
}
