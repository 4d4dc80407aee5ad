//! One thread's coefficients in the stochastic methods, in single precision.
//!
//! All columns share one step size. A step for each column was measured to save no epochs on
//! text, and to make each one 40% slower.

use fearless_simd::{f32x8, prelude::*};

use super::gather::for_tiles;
use super::vector::shrink;
use super::{Real, Rows, vectorize, with_rows};
use crate::matrix::View;

/// The `f32` lanes in a vector, and the most rows in a batch.
pub const LANES: usize = 8;
/// Under L1, a coefficient at zero seldom answers a step. It counts for this share of one.
pub(super) const DORMANT: f32 = 0.05;

/// The shape of a table: `columns` values for the columns, then `lanes` for the intercepts.
///
/// The dual method keeps a running sum for each coefficient, which L1 shrinks as it is read. SAGA
/// keeps a column's coefficients, then its gradient, then the share of a step that a visit takes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub saga: bool,
    /// The number of scores in a row.
    pub width: usize,
    /// The padded width of scores and slopes.
    pub lanes: usize,
    /// The distance between a class's columns, and between a column's classes.
    pub column_step: usize,
    pub class_step: usize,
    /// Where the intercepts start.
    pub intercepts: usize,
}

impl Layout {
    pub fn new(view: &View, saga: bool, width: usize) -> Self {
        let lanes = if width == 1 { 1 } else { width.next_multiple_of(LANES) };
        let dense = matches!(view.entries, crate::matrix::Entries::Dense);
        let (column_step, class_step) = match (saga, dense) {
            (true, _) if width == 1 => (4, 1),
            (true, _) => (2 * lanes + LANES, 1),
            (false, true) => (1, view.columns.next_multiple_of(LANES)),
            (false, false) => (lanes, 1),
        };
        let intercepts = if class_step > 1 {
            class_step * width
        } else {
            (column_step * view.columns).next_multiple_of(LANES)
        };
        Self { saga, width, lanes, column_step, class_step, intercepts }
    }

    pub fn len(&self) -> usize {
        self.intercepts + self.lanes.max(LANES)
    }
}

/// A batch of rows, and what a step on them needs.
pub struct Batch<'a> {
    pub view: &'a View<'a>,
    pub ids: &'a [u32],
    /// The rows from the one after the first on.
    pub next: &'a [u32],
    pub layout: Layout,
    /// How many entries of a row to prefetch.
    pub head: usize,
    /// The step size, times the number of threads whose tables will be averaged.
    pub step: f32,
    /// What the dual method shrinks its sums by.
    pub threshold: f32,
    /// SAGA's `(l1, l2)`, its factors if there are any, and the number of threads.
    pub penalty: (f32, f32),
    pub factors: Option<&'a [f64]>,
    pub copies: f32,
    /// The share of its usual move along the gradient that SAGA takes.
    pub fade: f32,
}

/// [`shrink`] for each lane.
#[inline(always)]
pub fn shrink_lanes<S: Simd>(values: f32x8<S>, threshold: f32) -> f32x8<S> {
    values - values.min(threshold).max(-threshold)
}

/// How much of `square` counts towards the reach, for these shrunk coefficients.
#[inline(always)]
pub(super) fn awake<S: Simd>(simd: S, weights: f32x8<S>) -> f32x8<S> {
    weights.simd_eq(0.0).select(f32x8::splat(simd, DORMANT), f32x8::splat(simd, 1.0))
}

impl Batch<'_> {
    /// For SAGA, and for the dual method on sparse rows of several scores.
    ///
    /// Adds each row's scores to `scores`, and sets `reach` to the sum of its squares. Both have
    /// `lanes` values to a row. Meanwhile starts loading the rows `ahead`.
    #[inline(never)]
    pub fn gather(&self, table: &[f32], ahead: &[u32], scores: &mut [f32], reach: &mut [f32]) {
        let lanes = self.layout.lanes;
        with_rows!(self.view, rows => vectorize!(simd => {
            for (slot, &id) in self.ids.iter().enumerate() {
                let scores = &mut scores[slot * lanes..][..lanes];
                let reach = &mut reach[slot * lanes..][..lanes];
                if let Some(&ahead) = ahead.get(slot) {
                    rows.prefetch(ahead, self.head);
                }
                // With many classes to a column, too few loads would be in flight at once.
                if lanes > 1 && let Some(&next) = self.next.get(slot) {
                    rows.prefetch_records(next, table, self.layout.column_step);
                }
                match (lanes, self.threshold > 0.0) {
                    (1, _) => gather_saga(rows, id, table, scores, reach),
                    (_, false) => {
                        self.gather_lanes::<_, false>(simd, rows, id, table, scores, reach);
                    }
                    (_, true) => self.gather_lanes::<_, true>(simd, rows, id, table, scores, reach),
                }
            }
        }));
    }

    /// Takes in the `changes` of the rows' weighted slopes.
    #[inline(never)]
    pub fn scatter(&self, table: &mut [f32], changes: &[f32]) {
        let Layout { saga, lanes, .. } = self.layout;
        with_rows!(self.view, rows => vectorize!(simd => {
            for (slot, &id) in self.ids.iter().enumerate() {
                let changes = &changes[slot * lanes..][..lanes];
                let (pull, change) = (self.step * changes[0], self.copies * changes[0]);
                match (lanes, saga) {
                    (1, _) => for (column, value) in rows.entries(id) {
                        let [weight, gradient, share, _] = &mut table.as_chunks_mut().0[column];
                        let (l1, l2) = self.penalty_at(column);
                        let (value, share) = (value.narrow(), *share * self.fade);
                        let moved = pull * value + share * *gradient;
                        *weight = shrink(*weight * (1.0 - share * l2) - moved, share * l1);
                        *gradient += value * change;
                    },
                    (_, false) => self.scatter_lanes::<_, false>(simd, rows, id, table, changes),
                    (_, true) => self.scatter_lanes::<_, true>(simd, rows, id, table, changes),
                }
            }
        }));
    }

    #[inline(always)]
    fn penalty_at(&self, column: usize) -> (f32, f32) {
        match self.factors {
            None => self.penalty,
            Some(factors) => {
                (self.penalty.0 * factors[column] as f32, self.penalty.1 * factors[column] as f32)
            }
        }
    }

    #[inline(always)]
    fn gather_lanes<S: Simd, const L1: bool>(
        &self,
        simd: S,
        rows: impl Rows,
        id: u32,
        table: &[f32],
        scores: &mut [f32],
        reach: &mut [f32],
    ) {
        let (table, record) = (table.as_chunks::<LANES>().0, self.layout.column_step / LANES);
        let (scores, reach) = (scores.as_chunks_mut::<LANES>().0, reach.as_chunks_mut::<LANES>().0);
        for_tiles!(scores.len(), first, N => {
            let zero = f32x8::splat(simd, 0.0);
            let (mut sums, mut each, mut all) = ([zero; N], [zero; N], 0.0);
            for (column, value) in rows.entries(id) {
                let value = value.narrow();
                all += value * value;
                for (at, weights) in table[column * record + first..][..N].iter().enumerate() {
                    let mut weights = f32x8::load_array_ref(simd, weights);
                    if L1 {
                        weights = shrink_lanes(weights, self.threshold);
                        each[at] += weights.simd_eq(0.0).select(zero, zero + value * value);
                    }
                    sums[at] = weights.mul_add(value, sums[at]);
                }
            }
            for at in 0..N {
                let before = f32x8::load_array_ref(simd, &scores[first + at]);
                (sums[at] + before).store_array(&mut scores[first + at]);
                let shared = if L1 { DORMANT * all } else { all };
                (each[at] + shared).store_array(&mut reach[first + at]);
            }
        });
    }

    #[inline(always)]
    fn scatter_lanes<S: Simd, const SAGA: bool>(
        &self,
        simd: S,
        rows: impl Rows,
        id: u32,
        table: &mut [f32],
        changes: &[f32],
    ) {
        let (table, record) = (table.as_chunks_mut::<LANES>().0, self.layout.column_step / LANES);
        let changes = changes.as_chunks::<LANES>().0;
        let vectors = changes.len();
        for_tiles!(vectors, first, N => {
            let mut tile = [f32x8::splat(simd, 0.0); N];
            for at in 0..N {
                tile[at] = f32x8::load_array_ref(simd, &changes[first + at]);
            }
            for (column, value) in rows.entries(id) {
                let pull = -self.step * value.narrow();
                if SAGA {
                    let (weights, rest) = table[column * record..][..record].split_at_mut(vectors);
                    let ((l1, l2), share) = (self.penalty_at(column), rest[vectors][0] * self.fade);
                    let records = weights[first..][..N].iter_mut().zip(&mut rest[first..][..N]);
                    for ((weights, gradient), change) in records.zip(tile) {
                        let slope = f32x8::load_array_ref(simd, gradient);
                        let kept = f32x8::load_array_ref(simd, weights) * (1.0 - share * l2);
                        let moved = change.mul_add(pull, slope.mul_add(-share, kept));
                        shrink_lanes(moved, share * l1).store_array(weights);
                        change.mul_add(self.copies * value.narrow(), slope).store_array(gradient);
                    }
                } else {
                    let sums = &mut table[column * record + first..][..N];
                    for (sums, change) in sums.iter_mut().zip(tile) {
                        change.mul_add(pull, f32x8::load_array_ref(simd, sums)).store_array(sums);
                    }
                }
            }
        });
    }
}

#[inline(always)]
fn gather_saga(rows: impl Rows, id: u32, table: &[f32], scores: &mut [f32], reach: &mut [f32]) {
    let (table, mut score, mut squares) = (table.as_chunks::<4>().0, 0.0, 0.0);
    for (column, value) in rows.entries(id) {
        let value = value.narrow();
        score += value * table[column][0];
        squares += value * value;
    }
    scores[0] += score;
    reach[0] = squares;
}
