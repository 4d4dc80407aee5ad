//! The dual method's step on one dense row. Each class's sums lie together, as long as the row.

use fearless_simd::{f32x8, prelude::*};

use super::gather::for_tiles;
use super::table::{Batch, LANES, awake, shrink_lanes};
use super::{prefetch, vectorize, with_rows};

impl Batch<'_> {
    /// Like [`Self::gather`] for the first row less the `means`, which it leaves in `row`.
    pub fn gather_dense(
        &self,
        table: &[f32],
        ahead: &[u32],
        means: &[f64],
        row: &mut [f32],
        scores: &mut [f32],
        reach: &mut [f32],
    ) {
        // The next row is loaded while this one is multiplied: where it starts, and its stride.
        let mut upcoming = (std::ptr::null::<u8>(), 0);
        with_rows!(self.view, _sparse => (), rows => vectorize!(_ => {
            for ((centred, &value), mean) in row.iter_mut().zip(rows.row(self.ids[0])).zip(means) {
                *centred = (f64::from(value) - mean) as f32;
            }
            let next = rows.row(*ahead.first().unwrap_or(&self.ids[0]));
            upcoming = (next.as_ptr().cast(), LANES * size_of_val(&next[0]));
        }));
        let row = row.as_chunks::<LANES>().0;
        vectorize!(simd => if self.threshold > 0.0 {
            self.dots::<_, true>(simd, table, row, upcoming, scores, reach);
        } else {
            self.dots::<_, false>(simd, table, row, upcoming, scores, reach);
        });
    }

    #[inline(always)]
    fn dots<S: Simd, const L1: bool>(
        &self,
        simd: S,
        table: &[f32],
        row: &[[f32; LANES]],
        upcoming: (*const u8, usize),
        scores: &mut [f32],
        reach: &mut [f32],
    ) {
        let (table, zero) = (table.as_chunks::<LANES>().0, f32x8::splat(simd, 0.0));
        for_tiles!(self.layout.width, first, N => {
            let classes: [_; N] =
                std::array::from_fn(|at| &table[(first + at) * row.len()..][..row.len()]);
            let (mut sums, mut each, mut all) = ([zero; N], [zero; N], zero);
            for (index, values) in row.iter().enumerate() {
                let values = f32x8::load_array_ref(simd, values);
                if first == 0 {
                    prefetch(upcoming.0.wrapping_add(index * upcoming.1));
                }
                all = values.mul_add(values, all);
                for at in 0..N {
                    let mut weights = f32x8::load_array_ref(simd, &classes[at][index]);
                    if L1 {
                        weights = shrink_lanes(weights, self.threshold);
                        each[at] = (values * values).mul_add(awake(simd, weights), each[at]);
                    }
                    sums[at] = weights.mul_add(values, sums[at]);
                }
            }
            for at in 0..N {
                scores[first + at] += sums[at].reduce_sum();
                reach[first + at] = if L1 { each[at] } else { all }.reduce_sum();
            }
        });
    }

    /// Like [`Self::scatter`], for the `row` that [`Self::gather_dense`] left.
    pub fn scatter_dense(&self, table: &mut [f32], row: &[f32], changes: &[f32]) {
        let classes = table.chunks_exact_mut(row.len()).zip(&changes[..self.layout.width]);
        vectorize!(simd => for (sums, &change) in classes.filter(|class| *class.1 != 0.0) {
            for (sums, values) in sums.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0) {
                let values = f32x8::load_array_ref(simd, values);
                let before = f32x8::load_array_ref(simd, sums);
                values.mul_add(-self.step * change, before).store_array(sums);
            }
        });
    }
}
