//! Sums over a block of rows, by column: `X' r` and its kin.

use fearless_simd::prelude::*;

use super::gather::dense_block;
use super::rows::Dense;
use super::vector::{LANES, add_lanes};
use super::{Real, Rows, linalg, vectorize, with_rows};
use crate::matrix::{Entries, View};

/// Where one thread's sums lie. There are up to three planes, `x * slope`, `x^2 * curvature` and
/// `x * curvature`, for each column and for the intercept. Sparse rows keep a column's planes on
/// one cache line; dense rows keep each plane contiguous.
#[derive(Clone, Copy)]
pub struct SumsLayout {
    /// The number of planes.
    pub planes: usize,
    /// The padded number of classes.
    pub stride: usize,
    /// The distance between columns.
    pub column_step: usize,
    /// The distance between planes.
    pub plane_step: usize,
    /// Whether each column's planes are followed by its coefficient. Then the scores' reads bring
    /// in the very cache lines that the sums need.
    pub with_weights: bool,
    /// The total length.
    pub len: usize,
}

impl SumsLayout {
    /// The layout for a matrix.
    pub fn new(view: &View, planes: usize, stride: usize) -> Self {
        let (plane, sparse) =
            ((view.columns + 1) * stride, matches!(view.entries, Entries::Sparse { .. }));
        let with_weights = sparse && stride == 1;
        let slots = planes + usize::from(with_weights);
        let (column_step, plane_step) =
            if sparse { (slots * stride, stride) } else { (stride, plane) };
        Self { planes, stride, column_step, plane_step, with_weights, len: slots * plane }
    }

    /// Zeroes the sums, and puts in the `weights` if they belong there.
    pub fn reset(&self, sums: &mut [f64], weights: &[f64]) {
        fn fill<const RECORD: usize>(sums: &mut [f64], weights: &[f64]) {
            for (record, &weight) in sums.as_chunks_mut::<RECORD>().0.iter_mut().zip(weights) {
                *record = std::array::from_fn(|slot| if slot + 1 == RECORD { weight } else { 0.0 });
            }
        }
        match (self.with_weights, self.planes) {
            (false, _) => sums.fill(0.0),
            (_, 1) => fill::<2>(sums, weights),
            (_, 2) => fill::<3>(sums, weights),
            _ => fill::<4>(sums, weights),
        }
    }
}

/// Adds the rows' terms to `sums`. `slopes` and `curvatures` have `layout.stride` columns.
pub fn add_sums(
    view: &View,
    ids: &[u32],
    [slopes, curvatures]: [&[f64]; 2],
    layout: SumsLayout,
    sums: &mut [f64],
    buffer: &mut Vec<f64>,
) {
    let SumsLayout { planes, stride, column_step, plane_step, .. } = layout;
    let factors = [slopes, curvatures, curvatures];
    with_rows!(view,
        rows => vectorize!(simd => match (stride, planes) {
            (1, 1) => sparse_single::<2>(rows, ids, factors, sums),
            (1, 2) => sparse_single::<3>(rows, ids, factors, sums),
            (1, _) => sparse_single::<4>(rows, ids, factors, sums),
            _ => sparse_lanes(simd, rows, ids, factors, layout, sums),
        }),
        rows => for (plane, sums) in sums.chunks_exact_mut(plane_step).enumerate() {
            let (sums, factors) = (&mut sums[..view.columns * stride], factors[plane]);
            match (stride, plane) {
                (1, 1) => vectorize!(_ => dense_single(rows, ids, factors, sums, |x| x * x)),
                (1, _) => vectorize!(_ => dense_single(rows, ids, factors, sums, |x| x)),
                (_, 1) => {
                    buffer.clear();
                    for &id in ids {
                        buffer.extend(rows.row(id).iter().map(|&x| f64::from(x).powi(2)));
                    }
                    linalg::add_transposed_product(sums, buffer, factors, stride);
                }
                _ => {
                    let block = dense_block(view, rows, ids, buffer);
                    linalg::add_transposed_product(sums, block, factors, stride);
                }
            }
        }
    );
    vectorize!(_ => for (plane, factors) in factors[..planes].iter().enumerate() {
        let intercept = &mut sums[view.columns * column_step + plane * plane_step..][..stride];
        if let [intercept] = intercept {
            *intercept += factors.iter().sum::<f64>();
        } else {
            for row in factors.chunks_exact(stride) {
                super::vector::add_scaled(intercept, 1.0, row);
            }
        }
    });
}

#[inline(always)]
fn sparse_single<const RECORD: usize>(
    rows: impl Rows,
    ids: &[u32],
    factors: [&[f64]; 3],
    sums: &mut [f64],
) {
    let sums = sums.as_chunks_mut::<RECORD>().0;
    for ((&id, &slope), &curvature) in ids.iter().zip(factors[0]).zip(factors[1]) {
        for (column, value) in rows.entries(id) {
            let value: f64 = value.into();
            let terms = [value * slope, value * (value * curvature), value * curvature];
            for (sum, term) in sums[column][..RECORD - 1].iter_mut().zip(terms) {
                *sum += term;
            }
        }
    }
}

#[inline(always)]
fn sparse_lanes<S: Simd>(
    simd: S,
    rows: impl Rows,
    ids: &[u32],
    factors: [&[f64]; 3],
    layout: SumsLayout,
    sums: &mut [f64],
) {
    let vectors = layout.stride / LANES;
    let sums = sums.as_chunks_mut::<LANES>().0;
    for (slot, &id) in ids.iter().enumerate() {
        if let Some(&next) = ids.get(slot + 1) {
            rows.prefetch_records(next, sums.as_flattened(), layout.column_step);
        }
        let slopes = &factors[0].as_chunks().0[slot * vectors..][..vectors];
        let curvatures = &factors[1].as_chunks().0[slot * vectors..][..vectors];
        for (column, value) in rows.entries(id) {
            let value: f64 = value.into();
            let record = &mut sums[column * layout.planes * vectors..][..layout.planes * vectors];
            add_lanes(simd, record, value, slopes);
            if layout.planes > 1 {
                add_lanes(simd, &mut record[vectors..], value * value, curvatures);
                add_lanes(simd, &mut record[2 * vectors..], value, curvatures);
            }
        }
    }
}

/// Four rows at a time, so that each sum is loaded and stored a quarter as often.
#[inline(always)]
fn dense_single<V: Real>(
    rows: Dense<V>,
    ids: &[u32],
    factors: &[f64],
    sums: &mut [f64],
    term: impl Fn(f64) -> f64,
) {
    for (ids, factors) in ids.chunks(4).zip(factors.chunks(4)) {
        let row = |slot: usize| match ids.get(slot) {
            Some(&id) => (&rows.row(id)[..sums.len()], factors[slot]),
            None => (&rows.row(ids[0])[..sums.len()], 0.0),
        };
        let (a, b, c, d) = (row(0), row(1), row(2), row(3));
        for (column, sum) in sums.iter_mut().enumerate() {
            let part = |(values, factor): (&[V], f64)| term(values[column].into()) * factor;
            *sum += (part(a) + part(b)) + (part(c) + part(d));
        }
    }
}
