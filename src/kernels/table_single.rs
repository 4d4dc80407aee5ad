//! The dual method on sparse rows with one score each. Rows go eight entries at a time, so that
//! many coefficients are on their way at once.

use fearless_simd::{f32x8, prelude::*};

use super::rows::Octet;
use super::table::{Batch, awake, shrink_lanes};
use super::{Rows, prefetch, vectorize, with_rows};

/// Asking for the next batch's sums saved 15% in a table of 4 MB, and cost 25% in one of 1.7 MB.
const FAR_TABLE: usize = 1 << 19;

impl Batch<'_> {
    /// Like [`Self::gather`].
    #[inline(never)]
    pub fn gather_single(
        &self,
        table: &[f32],
        ahead: &[u32],
        scores: &mut [f32],
        reach: &mut [f32],
    ) {
        with_rows!(self.view, rows => vectorize!(simd => match self.threshold > 0.0 {
            true => self.gather_groups::<_, true>(simd, rows, table, ahead, scores, reach),
            false => self.gather_groups::<_, false>(simd, rows, table, ahead, scores, reach),
        }), _rows => unreachable!("dense rows have kernels of their own"));
    }

    /// Like [`Self::scatter`].
    #[inline(never)]
    pub fn scatter_single(&self, table: &mut [f32], changes: &[f32]) {
        with_rows!(self.view, rows => vectorize!(simd => match table.len() > FAR_TABLE {
            true => self.scatter_groups::<_, true>(simd, rows, table, changes),
            false => self.scatter_groups::<_, false>(simd, rows, table, changes),
        }), _rows => unreachable!("dense rows have kernels of their own"));
    }

    #[inline(always)]
    fn gather_groups<S: Simd, const L1: bool>(
        &self,
        simd: S,
        rows: impl Rows,
        table: &[f32],
        ahead: &[u32],
        scores: &mut [f32],
        reach: &mut [f32],
    ) {
        let threshold = self.threshold;
        for (slot, (&id, (score, reach))) in
            self.ids.iter().zip(scores.iter_mut().zip(reach)).enumerate()
        {
            let (mut sums, mut squares) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 0.0));
            rows.groups(
                id,
                *ahead.get(slot).unwrap_or(&id),
                #[inline(always)]
                |Octet { columns, values, .. }| {
                    let mut weights = [0.0; 8];
                    for (weight, column) in weights.iter_mut().zip(columns) {
                        *weight = table[column];
                    }
                    let (mut weights, values) =
                        (f32x8::load_array(simd, weights), f32x8::load_array(simd, values));
                    if L1 {
                        weights = shrink_lanes(weights, threshold);
                        squares = (values * values).mul_add(awake(simd, weights), squares);
                    } else {
                        squares = values.mul_add(values, squares);
                    }
                    sums = values.mul_add(weights, sums);
                },
            );
            *score += sums.reduce_sum();
            *reach = squares.reduce_sum();
        }
    }

    #[inline(always)]
    fn scatter_groups<S: Simd, const FAR: bool>(
        &self,
        simd: S,
        rows: impl Rows,
        table: &mut [f32],
        changes: &[f32],
    ) {
        let next = self.next.get(self.ids.len() - 1..).unwrap_or_default();
        for (slot, (&id, change)) in self.ids.iter().zip(changes).enumerate() {
            let pull = self.step * change;
            rows.groups(
                id,
                *next.get(slot).unwrap_or(&id),
                #[inline(always)]
                |Octet { columns, values, later }| {
                    let moves = f32x8::load_array(simd, values) * pull;
                    for lane in 0..8 {
                        if FAR {
                            prefetch(table.as_ptr().wrapping_add(later[lane]));
                        }
                        table[columns[lane]] -= moves[lane];
                    }
                },
            );
        }
    }
}
