//! The image kernels. Each fills one square, row-major plane.

use fearless_simd::{f32x16, f64x8, prelude::*, u32x16};

use crate::padded::{LANES, PaddedVec, fill_outer, store_truncated};
use crate::spec::FrameKind;
use crate::statistics::{compute_quantile_edges, find_finite_range};

/// Sets the cell of each `(x, y)` sample to 1 and all other cells to 0.
#[inline(always)]
pub fn fill_trajectory<S: Simd>(
    simd: S,
    x: &PaddedVec,
    y: &PaddedVec,
    maxima: [f32; 2],
    plane: &mut [f32],
) {
    let width = x.len() as f32;
    plane.fill(0.0);
    for block in 0..x.blocks.len() {
        let rows = compute_cell_indices(x.load_block(simd, block), maxima[0], width.into());
        let columns = compute_cell_indices(y.load_block(simd, block), maxima[1], width.into());
        let cell_indices: u32x16<S> = (rows * width + columns).to_int();
        for cell_index in cell_indices.as_slice().iter().take(x.len() - block * LANES) {
            plane[*cell_index as usize] = 1.0;
        }
    }
}

/// Maps each sample to one of `width` cells spanning ±`max`. Uses f64, because f32 rounding moves
/// some samples across a cell boundary.
#[inline(always)]
fn compute_cell_indices<S: Simd>(samples: f32x16<S>, max: f32, width: f64) -> f32x16<S> {
    let simd = samples.simd;
    let max = if max > 0.0 {
        f64::from(max)
    } else {
        f64::INFINITY
    };
    let mut halves: [f64x8<S>; 2] = simd.widen_f32x16(samples).into();
    for half in &mut halves {
        *half = ((*half / max + 1.0) * width * 0.5)
            .floor()
            .clamp(0.0, width - 1.0);
    }
    simd.narrow_f64x8(halves[0], halves[1])
}

#[inline(always)]
pub fn fill_power_plane<S: Simd>(
    simd: S,
    kind: FrameKind,
    x: &PaddedVec,
    y: &PaddedVec,
    plane: &mut [f32],
) {
    match kind {
        FrameKind::Waveform => fill_outer(
            simd,
            [x],
            [y],
            plane,
            #[inline(always)]
            |[i], [v]| i * v,
        ),
        FrameKind::LowFrequency => fill_outer(
            simd,
            [x],
            [y],
            plane,
            #[inline(always)]
            |[p], [q]| (p * p + q * q).sqrt(),
        ),
    }
}

#[inline(always)]
pub fn fill_recurrence<S: Simd>(simd: S, x: &PaddedVec, threshold: Option<f32>, plane: &mut [f32]) {
    let one = f32x16::splat(simd, 1.0);
    let zero = f32x16::splat(simd, 0.0);
    match threshold {
        None => fill_outer(
            simd,
            [x],
            [x],
            plane,
            #[inline(always)]
            |[a], [b]| (a - b).abs(),
        ),
        Some(threshold) => fill_outer(
            simd,
            [x],
            [x],
            plane,
            #[inline(always)]
            |[a], [b]| (a - b).abs().simd_lt(threshold).select(one, zero),
        ),
    }
}

/// Sets `plane[r, c]` to the cosine of the sum of the angles of `x[r]` and `x[c]`. `angles` is
/// scratch space.
#[inline(always)]
pub fn fill_gramian<S: Simd>(
    simd: S,
    x: &PaddedVec,
    range: Option<[f32; 2]>,
    plane: &mut [f32],
    angles: &mut [PaddedVec; 2],
) {
    let range = if let Some(fitted) = range {
        fitted
    } else {
        find_finite_range(simd, x)
    };
    convert_to_polar(simd, x, range, angles);
    let angles = angles.each_ref();
    fill_outer(
        simd,
        angles,
        angles,
        plane,
        #[inline(always)]
        |[cos_a, sin_a], [cos_b, sin_b]| cos_a.mul_sub(cos_b, sin_a * sin_b),
    );
}

/// Scales `x` from `range` to [-1, 1] to give the cosines, and computes the matching sines.
#[inline(always)]
fn convert_to_polar<S: Simd>(simd: S, x: &PaddedVec, range: [f32; 2], angles: &mut [PaddedVec; 2]) {
    let [cosines, sines] = angles;
    let [low, high] = range;
    let scale = if high > low {
        (2.0 / (high - low)).min(f32::MAX)
    } else {
        0.0
    };
    for block in 0..x.blocks.len() {
        // The sine uses the distances to both bounds, because sqrt(1 - cos²) amplifies rounding
        // errors near ±1.
        let samples = x.load_block(simd, block);
        let above = ((samples - low) * scale).clamp(0.0, 2.0);
        let below = (-(samples - high) * scale).clamp(0.0, 2.0);
        (above - 1.0).store_array(&mut cosines.blocks[block]);
        (above * below).sqrt().store_array(&mut sines.blocks[block]);
    }
}

/// Scratch space for the Markov transition field.
#[derive(Clone, Debug)]
pub struct MarkovWorkspace {
    /// The quantile bin edges, as ranks among a frame's sorted samples.
    quantile_ranks: Vec<f32>,
    ranks: PaddedVec,
    sample_bins: PaddedVec,
    bin_indices: Vec<usize>,
    counts: Vec<u32>,
    /// One image row per bin: rows whose samples are in the same bin are equal.
    rows: Vec<[f32; LANES]>,
}

impl MarkovWorkspace {
    pub fn new(width: usize, bin_count: usize) -> Self {
        let mut all_ranks: Vec<f32> = (0..width).map(|rank| rank as f32).collect();
        let mut quantile_ranks = vec![0.0; bin_count - 1];
        compute_quantile_edges(&mut all_ranks, &mut quantile_ranks);
        Self {
            quantile_ranks,
            ranks: PaddedVec::zeros(width),
            sample_bins: PaddedVec::zeros(width),
            bin_indices: vec![0; width],
            counts: vec![0; bin_count * bin_count],
            rows: vec![[0.0; LANES]; bin_count * width.div_ceil(LANES)],
        }
    }

    /// Sets `plane[r, c]` to the probability of a transition from the bin of `x[r]` to the bin of
    /// `x[c]`. Without `edges`, the bins are the quantiles of `x`.
    #[inline(always)]
    pub fn fill_transition_field<S: Simd>(
        &mut self,
        simd: S,
        x: &PaddedVec,
        edges: Option<&[f32]>,
        plane: &mut [f32],
    ) {
        match edges {
            Some(edges) => count_smaller_values(simd, x, edges, &mut self.sample_bins),
            None => {
                // Ranking by pairwise comparison is ten times faster than sorting.
                count_smaller_values(simd, x, x, &mut self.ranks);
                count_smaller_values(
                    simd,
                    &self.ranks,
                    &self.quantile_ranks,
                    &mut self.sample_bins,
                );
            }
        }
        let bin_count = self.quantile_ranks.len() + 1;
        let block_count = x.blocks.len();
        for (index, bin) in self.bin_indices.iter_mut().zip(&*self.sample_bins) {
            *index = *bin as u8 as usize;
        }
        self.counts.fill(0);
        self.bin_indices
            .windows(2)
            .for_each(|pair| self.counts[pair[0] * bin_count + pair[1]] += 1);
        for (counts, row) in self
            .counts
            .chunks_exact(bin_count)
            .zip(self.rows.chunks_exact_mut(block_count))
        {
            let total = counts.iter().sum::<u32>().max(1) as f32;
            for (block, cells) in row.iter_mut().enumerate() {
                let sample_bins = self.sample_bins.load_block(simd, block);
                let mut selected_counts = f32x16::splat(simd, 0.0);
                let mut bin = selected_counts;
                for count in counts {
                    selected_counts = sample_bins
                        .simd_eq(bin)
                        .select(f32x16::splat(simd, *count as f32), selected_counts);
                    bin += 1.0;
                }
                (selected_counts / total).store_array(cells);
            }
        }
        for (row, bin) in self.bin_indices.iter().enumerate() {
            for (block, cells) in self.rows[bin * block_count..][..block_count]
                .iter()
                .enumerate()
            {
                store_truncated(
                    f32x16::load_array_ref(simd, cells),
                    &mut plane[row * x.len() + block * LANES..],
                );
            }
        }
    }
}

/// Sets `counts[i]` to the number of `thresholds` below `values[i]`.
#[inline(always)]
fn count_smaller_values<S: Simd>(
    simd: S,
    values: &PaddedVec,
    thresholds: &[f32],
    counts: &mut PaddedVec,
) {
    for (block, counts) in counts.blocks.iter_mut().enumerate() {
        let values = values.load_block(simd, block);
        let mut count = f32x16::splat(simd, 0.0);
        for threshold in thresholds {
            count = values.simd_gt(*threshold).select(count + 1.0, count);
        }
        count.store_array(counts);
    }
}
