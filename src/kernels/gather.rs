//! Scores of a block of rows: `X w`.

use fearless_simd::{f64x4, prelude::*};

use super::rows::Dense;
use super::vector::{LANES, dot, load};
use super::{Real, Rows, linalg, prefetch, vectorize, with_rows};
use crate::matrix::{Values, View};

/// Adds the rows' products with `weights` to `scores`. Both have `stride` columns, which is 1 or
/// a multiple of [`LANES`]. A sparse matrix's single weights may each end a record of `spacing`.
pub fn add_scores(
    view: &View,
    ids: &[u32],
    (weights, spacing): (&[f64], usize),
    stride: usize,
    scores: &mut [f64],
    buffer: &mut Vec<f64>,
) {
    with_rows!(view,
        rows => vectorize!(simd => match stride {
            1 => match spacing {
                1 => sparse_single::<1>(rows, ids, weights, scores),
                2 => sparse_single::<2>(rows, ids, weights, scores),
                3 => sparse_single::<3>(rows, ids, weights, scores),
                _ => sparse_single::<4>(rows, ids, weights, scores),
            },
            _ => sparse_lanes(simd, rows, ids, weights, stride / LANES, scores),
        }),
        rows => match stride {
            1 => vectorize!(simd => for (&id, score) in ids.iter().zip(scores) {
                *score += dot(simd, rows.row(id), weights);
            }),
            _ => linalg::add_product(scores, dense_block(view, rows, ids, buffer), weights, stride),
        }
    );
}

/// The rows as consecutive `f64`s: in place if they already are, and otherwise in `buffer`.
pub(super) fn dense_block<'a, V: Real>(
    view: &View<'a>,
    rows: Dense<V>,
    ids: &[u32],
    buffer: &'a mut Vec<f64>,
) -> &'a [f64] {
    if let Values::F64(values) = view.values
        && ids.windows(2).all(|pair| pair[1] == pair[0] + 1)
    {
        return &values[ids[0] as usize * view.columns..][..ids.len() * view.columns];
    }
    buffer.resize(ids.len() * view.columns, 0.0);
    vectorize!(_ => for (&id, copy) in ids.iter().zip(buffer.chunks_exact_mut(view.columns)) {
        for (copy, &value) in copy.iter_mut().zip(rows.row(id)) {
            *copy = value.into();
        }
    });
    buffer
}

#[inline(always)]
fn sparse_single<const SPACING: usize>(
    rows: impl Rows,
    ids: &[u32],
    weights: &[f64],
    scores: &mut [f64],
) {
    let (far, weights) = (is_far(weights), weights.as_chunks::<SPACING>().0);
    for (&id, score) in ids.iter().zip(scores) {
        let mut sum = 0.0;
        if far {
            for ((column, value), later) in rows.entries_and_later(id) {
                let record = weights.as_ptr().wrapping_add(later).cast::<f64>();
                prefetch(record);
                // Such records can lie across two cache lines.
                if !SPACING.is_power_of_two() {
                    prefetch(record.wrapping_add(SPACING - 1));
                }
                sum += value.into() * weights[column][SPACING - 1];
            }
        } else {
            for (column, value) in rows.entries(id) {
                sum += value.into() * weights[column][SPACING - 1];
            }
        }
        *score += sum;
    }
}

/// Whether a pass would wait for these records unless it asked for them ahead.
fn is_far(records: &[f64]) -> bool {
    size_of_val(records) > 1 << 20
}

/// `for_tiles!(vectors, first, N => body)` covers `0..vectors` with tiles `first..first + N`,
/// where `N` is a constant small enough for the tile to stay in registers.
macro_rules! for_tiles {
    ($vectors:expr, $first:ident, $size:ident => $body:expr) => {{
        let mut $first = 0;
        while $first < $vectors {
            macro_rules! tile {
                ($count:literal) => {{
                    const $size: usize = $count;
                    $body;
                    $count
                }};
            }
            $first += match $vectors - $first {
                1 => tile!(1),
                2 | 4 => tile!(2),
                3 | 5 => tile!(3),
                _ => tile!(6),
            };
        }
    }};
}
pub(super) use for_tiles;

#[inline(always)]
fn sparse_lanes<S: Simd>(
    simd: S,
    rows: impl Rows,
    ids: &[u32],
    weights: &[f64],
    vectors: usize,
    scores: &mut [f64],
) {
    let weights = weights.as_chunks::<LANES>().0;
    for (&id, scores) in ids.iter().zip(scores.as_chunks_mut::<LANES>().0.chunks_exact_mut(vectors))
    {
        for_tiles!(vectors, first, N => {
            let mut sums = [f64x4::splat(simd, 0.0); N];
            for (column, value) in rows.entries(id) {
                let weights = &weights[column * vectors + first..][..N];
                for (sum, weights) in sums.iter_mut().zip(weights) {
                    *sum = load(simd, weights).mul_add(Into::<f64>::into(value), *sum);
                }
            }
            for (scores, sum) in scores[first..].iter_mut().zip(sums) {
                (sum + load(simd, scores)).store_array(scores);
            }
        });
    }
}
