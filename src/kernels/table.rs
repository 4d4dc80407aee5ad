//! The coefficients of the stochastic methods, in single precision, with everything that one
//! stored value needs on as few cache lines as possible.
//!
//! A column's record starts with one running sum for each class, then its step size and one more
//! number. In the dual method the sums are the coefficients, shrunk by that number under L1. In
//! SAGA they are the gradient, that number is the share of a step that each visit takes along the
//! gradient, and the coefficients follow.

use fearless_simd::{f32x8, prelude::*};

use super::gather::for_tiles;
use super::{Real, Rows, vectorize, with_rows};
use crate::Result;
use crate::matrix::View;
use crate::runtime::alloc;

/// The `f32` lanes in a vector, and the most rows in a batch.
pub const LANES: usize = 8;

/// How a record is read and updated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// The dual method without L1.
    Dual,
    /// The dual method with L1.
    DualL1,
    /// SAGA.
    Saga,
}

/// The shape of a record.
#[derive(Clone, Copy)]
pub struct Layout {
    /// How it is read and updated.
    pub rule: Rule,
    /// The number of scores in a row.
    pub width: usize,
    /// The padded width of scores and slopes.
    pub lanes: usize,
    /// The length of a record.
    pub record: usize,
    /// Where its coefficients start.
    pub weights: usize,
}

impl Layout {
    /// The layout for `width` scores.
    pub fn new(rule: Rule, width: usize) -> Self {
        let lanes = if width == 1 { 1 } else { (width + 2).next_multiple_of(LANES) };
        let (record, weights) = match (rule, width) {
            (Rule::Dual, 1) => (2, 0),
            (Rule::DualL1, 1) => (4, 0),
            (Rule::Saga, 1) => (4, 3),
            (Rule::Saga, _) => (2 * lanes, lanes),
            _ => (lanes, 0),
        };
        Self { rule, width, lanes, record, weights }
    }
}

/// One thread's records: one for each column, then the intercept's.
pub struct Table {
    storage: Vec<f32>,
    /// Skips to the start of a cache line.
    first: usize,
    len: usize,
    layout: Layout,
}

/// A batch of rows with their scores and slopes, `lanes` to a row.
pub struct Batch<'a> {
    /// The matrix.
    pub view: &'a View<'a>,
    /// The rows.
    pub ids: &'a [u32],
    /// The intercept's value in every row: 1, or 0 if there is none.
    pub bias: f32,
}

/// The `(l1, l2)` penalties that SAGA applies as it goes.
#[derive(Default)]
pub struct Shrinkage {
    /// One for each column and the intercept, or just one for all columns and one for it.
    pub strengths: Vec<(f32, f32)>,
}

impl Shrinkage {
    #[inline(always)]
    fn at(&self, column: usize, columns: usize) -> (f32, f32) {
        self.strengths
            [if self.strengths.len() == 2 { usize::from(column == columns) } else { column }]
    }
}

/// `value`, moved towards zero by `threshold` and no further.
#[inline(always)]
pub fn shrink(value: f32, threshold: f32) -> f32 {
    let below = if value < threshold { value } else { threshold };
    value - if below > -threshold { below } else { -threshold }
}

#[inline(always)]
fn shrink_lanes<S: Simd>(values: f32x8<S>, threshold: f32) -> f32x8<S> {
    values - values.min(threshold).max(-threshold)
}

/// Runs `$body` on each `(column, value)` of a row, the intercept's last.
macro_rules! each_entry {
    ($batch:expr, $rows:expr, $id:expr, ($column:ident, $value:ident) => $body:expr) => {{
        for ($column, $value) in $rows.entries($id) {
            let $value = $value.narrow();
            $body
        }
        let ($column, $value) = ($batch.view.columns, $batch.bias);
        $body
    }};
}

impl Table {
    /// Zeroed records.
    pub fn new(layout: Layout, columns: usize) -> Result<Self> {
        let len = (columns + 1) * layout.record;
        let storage: Vec<f32> = alloc::zeros(len + 16, "the solver's coefficients")?;
        let first = storage.as_ptr().align_offset(64).min(16);
        Ok(Self { storage, first, len, layout })
    }

    /// All records.
    #[inline(always)]
    pub fn records(&mut self) -> &mut [f32] {
        &mut self.storage[self.first..][..self.len]
    }

    /// Adds each row's scores to `scores`, and sets `reach` to how far a unit of slope moves them.
    /// Meanwhile starts loading the rows `ahead`.
    pub fn gather(
        &mut self,
        batch: &Batch,
        ahead: &[u32],
        scores: &mut [f32],
        reach: &mut [f32; LANES],
    ) {
        let (layout, records) = (self.layout, &*self.records());
        with_rows!(batch.view, rows => vectorize!(simd => {
            for (slot, &id) in batch.ids.iter().enumerate() {
                if let Some(&ahead) = ahead.get(slot) {
                    rows.prefetch(ahead);
                }
                let scores = &mut scores[slot * layout.lanes..][..layout.lanes];
                reach[slot] = match (layout.lanes, layout.rule) {
                    (1, Rule::Dual) => gather_single(batch, rows, id, records, scores, |&[weight, step]| (weight, step)),
                    (1, Rule::DualL1) => gather_single(batch, rows, id, records, scores, |&[sum, step, threshold, _]| (shrink(sum, threshold), step)),
                    (1, Rule::Saga) => gather_single(batch, rows, id, records, scores, |&[_, step, _, weight]| (weight, step)),
                    _ => gather_lanes(simd, batch, rows, id, layout, records, scores),
                };
            }
        }));
    }

    /// Takes in the `changes` of the rows' slopes.
    pub fn scatter(&mut self, batch: &Batch, changes: &[f32], shrinkage: &Shrinkage) {
        let (layout, records, columns) = (self.layout, self.records(), batch.view.columns);
        with_rows!(batch.view, rows => vectorize!(simd => {
            for (&id, changes) in batch.ids.iter().zip(changes.chunks_exact(layout.lanes)) {
                let change = changes[0];
                match (layout.lanes, layout.rule) {
                    (1, Rule::Dual) => scatter_dual::<2>(batch, rows, id, records, change),
                    (1, Rule::DualL1) => scatter_dual::<4>(batch, rows, id, records, change),
                    (1, Rule::Saga) => each_entry!(batch, rows, id, (column, value) => {
                        let [gradient, step, share, weight] = &mut records.as_chunks_mut().0[column];
                        let (l1, l2) = shrinkage.at(column, columns);
                        *weight = shrink(*weight - *step * value * change - *share * (*gradient + l2 * *weight), *share * l1);
                        *gradient += value * change;
                    }),
                    _ => scatter_lanes(simd, batch, rows, id, layout, records, (changes, shrinkage)),
                }
            }
        }));
    }
}

#[inline(always)]
fn gather_single<const RECORD: usize>(
    batch: &Batch,
    rows: impl Rows,
    id: u32,
    records: &[f32],
    scores: &mut [f32],
    read: impl Fn(&[f32; RECORD]) -> (f32, f32),
) -> f32 {
    let (records, mut score, mut reach) = (records.as_chunks::<RECORD>().0, 0.0, 0.0);
    each_entry!(batch, rows, id, (column, value) => {
        let (weight, step) = read(&records[column]);
        score += value * weight;
        reach += value * value * step;
    });
    scores[0] += score;
    reach
}

#[inline(always)]
fn scatter_dual<const RECORD: usize>(
    batch: &Batch,
    rows: impl Rows,
    id: u32,
    records: &mut [f32],
    change: f32,
) {
    let records = records.as_chunks_mut::<RECORD>().0;
    each_entry!(batch, rows, id, (column, value) => {
        let record = &mut records[column];
        record[0] -= value * change * record[1];
    });
}

#[inline(always)]
fn gather_lanes<S: Simd>(
    simd: S,
    batch: &Batch,
    rows: impl Rows,
    id: u32,
    layout: Layout,
    records: &[f32],
    scores: &mut [f32],
) -> f32 {
    let (scores, mut reach) = (scores.as_chunks_mut::<LANES>().0, 0.0);
    for_tiles!(scores.len(), first, N => {
        let mut sums = [f32x8::splat(simd, 0.0); N];
        reach = 0.0;
        each_entry!(batch, rows, id, (column, value) => {
            let record = &records[column * layout.record..][..layout.record];
            let numbers = &record[layout.width..][..2];
            reach += value * value * numbers[0];
            for (sum, weights) in sums.iter_mut().zip(&record[layout.weights..].as_chunks().0[first..][..N]) {
                let weights = f32x8::load_array_ref(simd, weights);
                let weights = if layout.rule == Rule::DualL1 { shrink_lanes(weights, numbers[1]) } else { weights };
                *sum = weights.mul_add(value, *sum);
            }
        });
        for (scores, sum) in scores[first..].iter_mut().zip(sums) {
            (sum + f32x8::load_array_ref(simd, scores)).store_array(scores);
        }
    });
    reach
}

/// The changes are zero in the padding, which leaves the numbers that lie there alone.
#[inline(always)]
fn scatter_lanes<S: Simd>(
    simd: S,
    batch: &Batch,
    rows: impl Rows,
    id: u32,
    layout: Layout,
    records: &mut [f32],
    (changes, shrinkage): (&[f32], &Shrinkage),
) {
    let load = |values: &[f32; LANES]| f32x8::load_array_ref(simd, values);
    let changes = changes.as_chunks::<LANES>().0;
    for_tiles!(changes.len(), first, N => {
        let changes: [_; N] = std::array::from_fn(|at| load(&changes[first + at]));
        each_entry!(batch, rows, id, (column, value) => {
            let record = &mut records[column * layout.record..][..layout.record];
            let (pull, share) = (-value * record[layout.width], record[layout.width + 1]);
            let (sums, weights) = record.split_at_mut(layout.lanes);
            let sums = sums.as_chunks_mut().0[first..][..N].iter_mut().zip(changes);
            if layout.rule == Rule::Saga {
                let (l1, l2) = shrinkage.at(column, batch.view.columns);
                for ((gradient, change), weights) in sums.zip(&mut weights.as_chunks_mut().0[first..][..N]) {
                    let moved = change.mul_add(pull, load(gradient).mul_add(-share, load(weights) * (1.0 - share * l2)));
                    shrink_lanes(moved, share * l1).store_array(weights);
                    change.mul_add(value, load(gradient)).store_array(gradient);
                }
            } else {
                for (sums, change) in sums {
                    change.mul_add(pull, load(sums)).store_array(sums);
                }
            }
        });
    });
}
