//! Scores and probabilities for a block of rows that nobody has validated.
//!
//! A score is summed in the order of the row's entries, whatever the order of the coefficients,
//! so a model predicts the same bits however it is stored.

use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use super::{Real, math, prefetch, vectorize};
use crate::matrix::{Entries, Indices, Values, View};

/// How the coefficients of several classes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// One feature's classes are side by side.
    FeatureMajor,
    /// One class's features are side by side.
    ClassMajor,
}

impl Order {
    /// The distance between a class's columns, and between a column's classes.
    pub(crate) fn steps(self, columns: usize, width: usize) -> (usize, usize) {
        match self {
            Self::FeatureMajor => (width, 1),
            Self::ClassMajor => (1, columns),
        }
    }
}

/// Coefficients, the number of scores, and how the coefficients lie.
pub type Weights<'a> = (Values<'a>, usize, Order);

/// How many entries ahead coefficients are requested; single ones are used up faster.
const PREFETCH_DISTANCE: usize = 16;

struct Table<'a, W> {
    weights: &'a [W],
    columns: usize,
    width: usize,
    order: Order,
}

/// Writes `x.w` for `rows`, `width` to a row. `None` means that a position was out of range.
pub fn products(
    x: &View,
    rows: Range<usize>,
    (weights, width, order): Weights,
    scores: &mut [f64],
) -> Option<()> {
    let columns = x.columns;
    macro_rules! run {
        ($values:ident, $weights:ident) => {
            Table { weights: $weights, columns, width, order }
                .block($values, x.entries, rows, scores)
        };
    }
    match (x.values, weights) {
        (Values::F32(values), Values::F32(weights)) => run!(values, weights),
        (Values::F32(values), Values::F64(weights)) => run!(values, weights),
        (Values::F64(values), Values::F32(weights)) => run!(values, weights),
        (Values::F64(values), Values::F64(weights)) => run!(values, weights),
    }
}

impl<W: Real> Table<'_, W> {
    fn block<V: Real>(
        &self,
        values: &[V],
        entries: Entries,
        rows: Range<usize>,
        scores: &mut [f64],
    ) -> Option<()> {
        match entries {
            Entries::Dense => vectorize!(_ => self.dense(values, rows.clone(), scores)),
            Entries::Sparse { starts, columns: Indices::U32(columns) } => {
                vectorize!(_ => self.sparse(values, columns, starts, rows.clone(), scores))
            }
            Entries::Sparse { starts, columns: Indices::U64(columns) } => {
                vectorize!(_ => self.sparse(values, columns, starts, rows.clone(), scores))
            }
        }
    }

    #[inline(always)]
    fn dense<V: Real>(&self, values: &[V], rows: Range<usize>, scores: &mut [f64]) -> Option<()> {
        for (row, scores) in rows.zip(scores.chunks_exact_mut(self.width)) {
            let values = &values[row * self.columns..][..self.columns];
            if let [score] = scores {
                *score = dot(values, self.weights);
            } else {
                self.row(values.iter().copied().enumerate(), scores)?;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn sparse<V: Real, I: Copy + Into<u64>>(
        &self,
        values: &[V],
        columns: &[I],
        starts: Indices,
        rows: Range<usize>,
        scores: &mut [f64],
    ) -> Option<()> {
        let span = |row: usize| starts.get(row)..starts.get(row + 1);
        let entries = |span: Range<usize>| {
            let columns = columns.get(span.clone())?.iter().map(|&column| column.into() as usize);
            Some(columns.zip(values.get(span)?.iter().copied()))
        };
        if self.width == 1 {
            for (row, score) in rows.zip(scores) {
                let mut position = starts.get(row);
                let entries = entries(span(row))?.inspect(|_| {
                    self.prefetch(columns.get(position + 4 * PREFETCH_DISTANCE), 1);
                    position += 1;
                });
                *score = gathered_dot(entries, self.weights)?;
            }
        } else {
            for (row, scores) in rows.zip(scores.chunks_exact_mut(self.width)) {
                let entries = entries(span(row))?;
                if self.order == Order::FeatureMajor {
                    for position in span(row) {
                        self.prefetch(columns.get(position + PREFETCH_DISTANCE), self.width);
                    }
                }
                self.row(entries, scores)?;
            }
        }
        Some(())
    }

    /// Starts loading a coming column's coefficients, or the first lines of many.
    #[inline(always)]
    fn prefetch<I: Copy + Into<u64>>(&self, column: Option<&I>, width: usize) {
        let Some(&column) = column else { return };
        let first =
            self.weights.as_ptr().wrapping_add((column.into() as usize).wrapping_mul(width));
        for class in (0..width.min(64)).step_by(64 / size_of::<W>()) {
            prefetch(first.wrapping_add(class));
        }
    }

    #[inline(always)]
    fn row<V: Real>(
        &self,
        entries: impl Iterator<Item = (usize, V)> + Clone,
        scores: &mut [f64],
    ) -> Option<()> {
        if self.order == Order::ClassMajor {
            for (score, weights) in scores.iter_mut().zip(self.weights.chunks(self.columns)) {
                *score = gathered_dot(entries.clone(), weights)?;
            }
            return Some(());
        }
        let mut done = 0;
        while done < self.width {
            // The last tile may overlap the one before, which is cheaper than a ragged tail.
            let size = (self.width - done).next_power_of_two().min(1 << self.width.ilog2()).min(32);
            let first = done.min(self.width - size);
            match size {
                32 => self.tile::<V, 32>(entries.clone(), first, scores),
                16 => self.tile::<V, 16>(entries.clone(), first, scores),
                8 => self.tile::<V, 8>(entries.clone(), first, scores),
                4 => self.tile::<V, 4>(entries.clone(), first, scores),
                2 => self.tile::<V, 2>(entries.clone(), first, scores),
                _ => self.tile::<V, 1>(entries.clone(), first, scores),
            }?;
            done = first + size;
        }
        Some(())
    }

    /// The scores of `N` classes from `first` on, summed in registers.
    #[inline(always)]
    fn tile<V: Real, const N: usize>(
        &self,
        entries: impl Iterator<Item = (usize, V)>,
        first: usize,
        scores: &mut [f64],
    ) -> Option<()> {
        let mut sums = [0.0; N];
        for (column, value) in entries {
            if column >= self.columns {
                return None;
            }
            let weights = self.weights.get(column * self.width + first..)?.first_chunk::<N>()?;
            for lane in 0..N {
                sums[lane] += value.into() * weights[lane].into();
            }
        }
        scores[first..first + N].copy_from_slice(&sums);
        Some(())
    }
}

#[inline(always)]
fn gathered_dot<V: Real, W: Real>(
    entries: impl Iterator<Item = (usize, V)>,
    weights: &[W],
) -> Option<f64> {
    let mut sum = 0.0;
    for (column, value) in entries {
        sum += value.into() * (*weights.get(column)?).into();
    }
    Some(sum)
}

#[inline(always)]
fn dot<V: Real, W: Real>(values: &[V], weights: &[W]) -> f64 {
    let (values, last_values) = values.as_chunks::<8>();
    let (weights, last_weights) = weights.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (values, weights) in values.iter().zip(weights) {
        for lane in 0..8 {
            sums[lane] += values[lane].into() * weights[lane].into();
        }
    }
    let mut sum = sums.iter().sum();
    for (&value, &weight) in last_values.iter().zip(last_weights) {
        sum += value.into() * weight.into();
    }
    sum
}

/// Adds `intercepts` to each row, and says whether every score is finite.
pub fn add_intercepts(scores: &mut [f64], intercepts: &[f64]) -> bool {
    vectorize!(_ => {
        if let [intercept] = intercepts {
            scores.iter_mut().for_each(|score| *score += intercept);
        } else {
            for row in scores.chunks_exact_mut(intercepts.len()) {
                row.iter_mut().zip(intercepts).for_each(|(score, intercept)| *score += intercept);
            }
        }
        scores.iter().fold(true, |finite, score| finite & score.is_finite())
    })
}

/// Replaces every `$x` of `$values`, four at a time.
macro_rules! map_lanes {
    ($simd:ident, $values:expr, $x:ident => $body:expr) => {{
        let (whole, rest) = $values.as_chunks_mut::<4>();
        let mut padded = [[0.0; 4]];
        padded[0][..rest.len()].copy_from_slice(rest);
        for part in [whole, &mut padded[..rest.len().min(1)]] {
            for lanes in part {
                let $x = f64x4::from_slice($simd, lanes);
                *lanes = $body.into();
            }
        }
        rest.copy_from_slice(&padded[0][..rest.len()]);
    }};
}

/// Replaces each score by its sigmoid.
pub fn sigmoid(scores: &mut [f64]) {
    vectorize!(simd => map_lanes!(simd, scores, x => {
        let odds = math::exp(simd, -x.abs());
        x.simd_lt(0.0).select(odds, f64x4::splat(simd, 1.0)) / (odds + 1.0)
    }));
}

/// Replaces each score by the logarithm of its sigmoid.
pub fn log_sigmoid(scores: &mut [f64]) {
    vectorize!(simd => map_lanes!(simd, scores, x => {
        x.min(0.0) - math::ln_1p(simd, math::exp(simd, -x.abs()))
    }));
}

/// Replaces each row of `width` scores by its softmax.
pub fn softmax(scores: &mut [f64], width: usize) {
    vectorize!(simd => {
        subtract_maxima(scores, width);
        map_lanes!(simd, scores, x => math::exp(simd, x));
        for row in scores.chunks_exact_mut(width) {
            let scale = 1.0 / reduce(row, 0.0, |sum, term| sum + term);
            row.iter_mut().for_each(|term| *term *= scale);
        }
    });
}

/// Replaces each row of `width` scores by its log-softmax. `spare` is as long as `scores`.
pub fn log_softmax(scores: &mut [f64], width: usize, spare: &mut [f64]) {
    vectorize!(simd => {
        subtract_maxima(scores, width);
        spare.copy_from_slice(scores);
        map_lanes!(simd, spare, x => math::exp(simd, x));
        for (row, terms) in scores.chunks_exact_mut(width).zip(spare.chunks_exact_mut(width)) {
            // Leaving the largest term, 1, to `ln_1p` keeps the digits of a near-certain class.
            terms[row.iter().position(|&score| score == 0.0).unwrap_or(0)] = 0.0;
            let log_sum = reduce(terms, 0.0, |sum, term| sum + term).ln_1p();
            row.iter_mut().for_each(|score| *score -= log_sum);
        }
    });
}

#[inline(always)]
fn subtract_maxima(scores: &mut [f64], width: usize) {
    for row in scores.chunks_exact_mut(width) {
        let largest = reduce(row, f64::MIN, |a, b| if a > b { a } else { b });
        row.iter_mut().for_each(|score| *score -= largest);
    }
}

#[inline(always)]
fn reduce(values: &[f64], identity: f64, combine: impl Fn(f64, f64) -> f64) -> f64 {
    let (whole, rest) = values.as_chunks::<4>();
    let mut lanes = [identity; 4];
    for values in whole {
        for lane in 0..4 {
            lanes[lane] = combine(lanes[lane], values[lane]);
        }
    }
    let paired = combine(combine(lanes[0], lanes[2]), combine(lanes[1], lanes[3]));
    rest.iter().fold(paired, |result, &value| combine(result, value))
}
