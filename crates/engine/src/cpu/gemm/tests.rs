use super::bf16::round_to_bf16;
use super::format::OperandFormat;
use super::lhs::{Lhs, LhsBuffer, TapWindow};
use super::matrix::{Axis, GemmOutput, IndexRun, InitialValue, MatrixView};
use super::rhs::PackedRhs;
use super::scratch::GemmScratch;
use super::sparse_row::{UnpackedRhs, multiply_sparse_row};
use super::tile::run_gemm;
use crate::cpu::simd::SimdLevel;
use crate::slice::CACHE_LINE_FLOATS;

const ROW_STRIDE: usize = 160;

/// Returns rows of `channel_count` random values, half of which are zero, with zero padding.
fn sample_sparse_rows(rng: &mut fastrand::Rng, row_count: usize, channel_count: usize) -> Vec<f32> {
    (0..row_count * ROW_STRIDE)
        .map(|offset| {
            if offset % ROW_STRIDE >= channel_count || rng.bool() {
                0.0
            } else {
                rng.f32() - 0.5
            }
        })
        .collect()
}

/// Fills `data` with values that int8 represents exactly. The first two along an axis are the
/// extremes of the range.
fn fill_with_int8_grid(
    rng: &mut fastrand::Rng,
    data: &mut [f32],
    channel_count: usize,
    min_level: i32,
    axis_stride: usize,
) {
    for (offset, value) in data
        .iter_mut()
        .enumerate()
        .filter(|(offset, _)| offset % ROW_STRIDE < channel_count)
    {
        let level = [min_level + 254, min_level]
            .get(offset / axis_stride % ROW_STRIDE)
            .copied();
        *value = level.unwrap_or_else(|| rng.i32(min_level..=min_level + 254)) as f32 / 256.0;
    }
}

fn iter_offsets(axis: Axis) -> impl Iterator<Item = usize> {
    axis.runs
        .iter()
        .flat_map(move |run| (run.start..run.start + run.len).map(move |index| index * axis.stride))
}

fn read_matrix(view: MatrixView, format: OperandFormat) -> Vec<Vec<f64>> {
    let is_rounded = matches!(
        format,
        OperandFormat::Bf16Emulated | OperandFormat::Bf16Packed
    );
    let convert = |value| {
        f64::from(if is_rounded {
            round_to_bf16(value)
        } else {
            value
        })
    };
    let row = |row| {
        iter_offsets(view.columns)
            .map(|column| convert(view.data[row + column]))
            .collect()
    };
    iter_offsets(view.rows).map(row).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum RhsLayout {
    RowMajor,
    Transposed,
    ForTransposedLhs,
}

const RHS_LAYOUTS: [RhsLayout; 3] = [
    RhsLayout::RowMajor,
    RhsLayout::Transposed,
    RhsLayout::ForTransposedLhs,
];

fn assert_matches_reference(
    simd_level: SimdLevel,
    format: OperandFormat,
    len: usize,
    channel_count: usize,
    column_count: usize,
    rng: &mut fastrand::Rng,
) {
    let positions = &[
        IndexRun { start: 1, len },
        IndexRun {
            start: len + 4,
            len,
        },
    ][..rng.usize(1..=2)];
    let taps = *rng
        .choice(&[&[0][..], &[0, 1, 2], &[9, 0], &[1, 4, 20]])
        .unwrap();
    let mut data = sample_sparse_rows(rng, 60, channel_count);
    let bias = sample_sparse_rows(rng, 1, column_count);
    if format == OperandFormat::Int8Packed {
        let min_level = if channel_count == 1 {
            0
        } else {
            -rng.i32(0..200)
        };
        fill_with_int8_grid(rng, &mut data, channel_count, min_level, 1);
    }
    let window = TapWindow {
        data: &data,
        row_stride: ROW_STRIDE,
        channel_count,
        positions,
        taps,
    };
    let tap_runs: Vec<IndexRun> = taps
        .iter()
        .map(|tap| IndexRun {
            start: tap * ROW_STRIDE,
            len: channel_count,
        })
        .collect();
    let weight_rows: Vec<IndexRun> = (0..taps.len())
        .map(|tap| IndexRun {
            start: tap * channel_count,
            len: channel_count,
        })
        .collect();
    let reference_lhs = MatrixView::new(&data, Axis::new(positions, ROW_STRIDE), &tap_runs);
    let all_columns = IndexRun::from_len(column_count);
    let mut lhs = LhsBuffer::default();
    let mut packed = PackedRhs::default();
    let rhs_layout = if format == OperandFormat::Int8Packed {
        RhsLayout::RowMajor
    } else {
        RHS_LAYOUTS[usize::from(rng.u8(..3))]
    };
    let mut weights = sample_sparse_rows(rng, ROW_STRIDE, column_count);
    let padded_rows: Vec<IndexRun> = (0..taps.len())
        .map(|tap| IndexRun {
            start: 48 * tap,
            len: channel_count,
        })
        .collect();
    if rhs_layout == RhsLayout::Transposed {
        weights = sample_sparse_rows(rng, ROW_STRIDE, ROW_STRIDE);
        weights
            .chunks_mut(ROW_STRIDE)
            .flat_map(|row| row.chunks_exact_mut(48))
            .for_each(|tap| tap[channel_count..].fill(0.0));
    }
    if format == OperandFormat::Int8Packed {
        fill_with_int8_grid(rng, &mut weights, column_count, -127, ROW_STRIDE);
    }
    let rhs = match rhs_layout {
        RhsLayout::RowMajor => {
            MatrixView::new(&weights, Axis::new(&weight_rows, ROW_STRIDE), &all_columns)
        }
        RhsLayout::Transposed => {
            MatrixView::new(&weights, Axis::new(&all_columns, ROW_STRIDE), &padded_rows)
                .transposed()
        }
        RhsLayout::ForTransposedLhs => {
            MatrixView::new(&weights, Axis::new(positions, ROW_STRIDE), &all_columns)
        }
    };
    packed
        .words
        .ensure_len(ROW_STRIDE * ROW_STRIDE)
        .fill(f32::NAN);
    let (reference_lhs, packed_lhs) = if rhs_layout == RhsLayout::ForTransposedLhs {
        packed.pack_for_transposed_lhs(simd_level, format, rhs);
        (
            reference_lhs.transposed(),
            lhs.prepare_transposed_lhs(simd_level, format, window),
        )
    } else {
        packed.pack(simd_level, format, rhs);
        (reference_lhs, lhs.prepare_lhs(simd_level, format, window))
    };
    let start = *rng
        .choice(&[
            InitialValue::Zero,
            InitialValue::Existing,
            InitialValue::Bias(&bias),
        ])
        .unwrap();
    let relu = rng.bool();
    let mut out = vec![
        if matches!(start, InitialValue::Existing) {
            2.0
        } else {
            f32::NAN
        };
        ROW_STRIDE * ROW_STRIDE
    ];
    let rows = [IndexRun {
        start: 2,
        len: reference_lhs.rows.len(),
    }];
    let rows = Axis::new(&rows, ROW_STRIDE);
    run_gemm(
        simd_level,
        packed_lhs,
        &packed,
        GemmOutput {
            data: &mut out,
            rows,
            start,
            relu,
        },
        &mut GemmScratch::default(),
    );
    let rhs = read_matrix(rhs, format);
    for (row, offset) in read_matrix(reference_lhs, format)
        .iter()
        .zip(iter_offsets(rows))
    {
        for column in 0..column_count {
            let first = match start {
                InitialValue::Zero => 0.0,
                InitialValue::Bias(bias) => f64::from(bias[column]),
                InitialValue::Existing => 2.0,
            };
            let terms = row.iter().zip(&rhs).map(|(lhs, rhs)| lhs * rhs[column]);
            let expected = (first + terms.sum::<f64>()).max(if relu { 0.0 } else { f64::MIN });
            let error = (f64::from(out[offset + column]) - expected).abs();
            assert!(
                error < 1e-5,
                "{} {format:?} {len}x{channel_count}x{column_count}: error {error}",
                simd_level.name()
            );
        }
    }
}

#[test]
fn gemm_matches_reference_for_all_levels_and_formats() {
    let mut rng = fastrand::Rng::with_seed(1);
    for simd_level in SimdLevel::list_available() {
        for format in [
            OperandFormat::F32,
            OperandFormat::Bf16Emulated,
            OperandFormat::Bf16Packed,
            OperandFormat::Int8Packed,
        ] {
            for len in [1, 2, 3, 5, 6, 7, 13] {
                for channel_count in [1, 2, 15, 31, 33] {
                    for column_count in [1, 2, 7, 8, 9, 17, 24, 33, 48, 63, 65, 80, 129] {
                        assert_matches_reference(
                            simd_level,
                            format,
                            len,
                            channel_count,
                            column_count,
                            &mut rng,
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn sparse_row_kernel_is_bit_identical_to_tiled_kernel() {
    let mut rng = fastrand::Rng::with_seed(2);
    for simd_level in SimdLevel::list_available() {
        for (column_count, format) in (1..ROW_STRIDE).zip(
            [OperandFormat::F32, OperandFormat::Bf16Emulated]
                .into_iter()
                .cycle(),
        ) {
            let one_row = IndexRun::from_len(1);
            let inner = IndexRun::from_len(37);
            let all_columns = IndexRun::from_len(column_count);
            let row_stride = column_count.next_multiple_of(CACHE_LINE_FLOATS);
            let data = sample_sparse_rows(&mut rng, 1, 37);
            let window = TapWindow {
                data: &data,
                row_stride: ROW_STRIDE,
                channel_count: 37,
                positions: &one_row,
                taps: &[0],
            };
            let weights: Vec<f32> = sample_sparse_rows(&mut rng, 37, ROW_STRIDE)
                .into_iter()
                .map(round_to_bf16)
                .collect();
            let mut lhs = LhsBuffer::default();
            let mut packed = PackedRhs::default();
            let mut scratch = GemmScratch::default();
            packed.pack(
                simd_level,
                format,
                MatrixView::new(&weights, Axis::new(&inner, row_stride), &all_columns),
            );
            let mut tiled = vec![f32::NAN; row_stride];
            let mut single_row = vec![f32::NAN; row_stride];
            let row = Axis::new(&one_row, 0);
            let output = GemmOutput::new(&mut tiled, row, false);
            run_gemm(
                simd_level,
                lhs.prepare_lhs(simd_level, format, window),
                &packed,
                output,
                &mut scratch,
            );
            let output = GemmOutput::new(&mut single_row, row, false);
            multiply_sparse_row(
                simd_level,
                window,
                UnpackedRhs {
                    data: &weights,
                    column_count,
                    format,
                },
                output,
                &mut scratch,
            );
            assert!(
                !packed.has_sequential_sums()
                    || tiled[..column_count] == single_row[..column_count],
                "{column_count} columns"
            );
        }
    }
}

#[test]
fn zero_skipping_is_bit_identical() {
    let mut rng = fastrand::Rng::with_seed(3);
    let channel_count = 149;
    let rows = IndexRun::from_len(29);
    let weight_rows = [0, 149].map(|start| IndexRun { start, len: 149 });
    let mut data = sample_sparse_rows(&mut rng, 70, channel_count);
    let weights = sample_sparse_rows(&mut rng, 2 * channel_count, 144);
    for channels in (0..ROW_STRIDE).step_by(4) {
        let first_active_row = rng.usize(0..140);
        for (row, values) in data.chunks_mut(ROW_STRIDE).enumerate() {
            let factor = f32::from((first_active_row..first_active_row + 9).contains(&row));
            values[channels..channels + 4]
                .iter_mut()
                .for_each(|value| *value = value.abs() * factor);
        }
    }
    let window = TapWindow {
        data: &data,
        row_stride: ROW_STRIDE,
        channel_count,
        positions: &rows,
        taps: &[0, 40],
    };
    for simd_level in SimdLevel::list_available() {
        for format in [
            OperandFormat::F32,
            OperandFormat::Bf16Emulated,
            OperandFormat::Bf16Packed,
            OperandFormat::Int8Packed,
        ] {
            // Zero skipping is off for 112 columns, and on for 144.
            let [without_skipping, with_skipping] = [112, 144].map(|column_count| {
                let mut packed = PackedRhs::default();
                let mut scratch = GemmScratch::default();
                let mut out = vec![0.0; 29 * ROW_STRIDE];
                packed.pack(
                    simd_level,
                    format,
                    MatrixView::new(
                        &weights,
                        Axis::new(&weight_rows, ROW_STRIDE),
                        &IndexRun::from_len(column_count),
                    ),
                );
                let output = GemmOutput::new(&mut out, Axis::new(&rows, ROW_STRIDE), false);
                run_gemm(
                    simd_level,
                    LhsBuffer::default().prepare_lhs(simd_level, format, window),
                    &packed,
                    output,
                    &mut scratch,
                );
                assert!(
                    column_count == 112
                        || (1..packed.depth / 2)
                            .contains(&scratch.non_zero_indices.get_for_row(28).len())
                );
                out.chunks(ROW_STRIDE)
                    .flat_map(|row| row[..112].to_vec())
                    .collect::<Vec<f32>>()
            });
            assert!(
                without_skipping == with_skipping,
                "{} {format:?}",
                simd_level.name()
            );
        }
    }
}

#[test]
fn bf16_rounds_to_nearest_with_ties_away_from_zero() {
    assert_eq!(
        [257.0, -259.0, 256.9, -1.0].map(round_to_bf16),
        [258.0, -260.0, 256.0, -1.0]
    );
}

/// Multiplies a 2 x `column_count` view of `data_length` elements by a packed 8 x 8 matrix.
fn multiply_view(data_length: usize, column_count: usize) {
    let simd_level = SimdLevel::detect();
    let weights = vec![1.0; 8 * ROW_STRIDE];
    let mut packed = PackedRhs::default();
    let row_runs = IndexRun::from_len(2);
    let column_runs = IndexRun::from_len(column_count);
    let weight_runs = IndexRun::from_len(8);
    packed.pack(
        simd_level,
        OperandFormat::F32,
        MatrixView::new(&weights, Axis::new(&weight_runs, ROW_STRIDE), &weight_runs),
    );
    let data = vec![1.0; data_length];
    let rows = Axis::new(&row_runs, ROW_STRIDE);
    let mut output = vec![0.0; 2 * ROW_STRIDE];
    let lhs = Lhs {
        view: MatrixView::new(&data, rows, &column_runs),
        scales: &[],
    };
    run_gemm(
        simd_level,
        lhs,
        &packed,
        GemmOutput::new(&mut output, rows, false),
        &mut GemmScratch::default(),
    );
    assert_eq!(output[ROW_STRIDE..][..8], [8.0; 8]);
}

#[test]
fn lhs_ending_at_end_of_data_is_accepted() {
    multiply_view(ROW_STRIDE + 8, 8);
}

#[test]
#[should_panic(expected = "extends beyond its data")]
fn out_of_bounds_lhs_panics() {
    multiply_view(ROW_STRIDE + 7, 8);
}

#[test]
#[should_panic(expected = "must equal rhs.depth")]
fn lhs_with_wrong_depth_panics() {
    multiply_view(2 * ROW_STRIDE, 9);
}
