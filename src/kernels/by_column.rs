//! Scores of a matrix that is not stored row by row, and that nobody has validated.

use std::ops::Range;

use super::predict::Weights;
use super::rows::{Sparse, prefetch_head};
use super::{Real, vectorize, with_rows};
use crate::Result;
use crate::matrix::{Indices, Values, View};
use crate::runtime::Runtime;

/// Columns, or entries, between two looks at the interrupt.
const BETWEEN_CHECKS: usize = 1 << 12;
/// How many triplets ahead coefficients are requested.
const FORESIGHT: usize = 32;

/// Writes `x.w` for `rows` of the dense matrix whose transpose is `columns`.
pub fn dense_products(
    columns: &View,
    rows: Range<usize>,
    (weights, width, order): Weights,
    scores: &mut [f64],
) {
    let (column_step, class_step) = order.steps(columns.rows, width);
    scores.fill(0.0);
    with_rows!(columns, _sparse => (), matrix => vectorize!(_ => for column in 0..columns.rows {
        let values = &matrix.row(column as u32)[rows.clone()];
        let weight = |class: usize| weights.get(column * column_step + class * class_step);
        if width == 1 {
            let weight = weight(0);
            scores.iter_mut().zip(values).for_each(|(score, &x)| *score += f64::from(x) * weight);
            continue;
        }
        for (scores, &x) in scores.chunks_exact_mut(width).zip(values) {
            (0..width).for_each(|class| scores[class] += f64::from(x) * weight(class));
        }
    }));
}

/// Adds `X w` to `scores`, for compressed columns, or with `rows` for entries that come as a
/// single row and belong to those. `None` means that a position was out of range.
pub fn add_sparse(
    x: &View,
    rows: Option<Indices>,
    (weights, width, order): Weights,
    scores: &mut [f64],
    runtime: &Runtime,
) -> Result<Option<()>> {
    let steps = order.steps(weights.len() / width, width);
    match weights {
        Values::F32(weights) => Sums { weights, steps, width, scores }.add(x, rows, runtime),
        Values::F64(weights) => Sums { weights, steps, width, scores }.add(x, rows, runtime),
    }
}

struct Sums<'a, W> {
    weights: &'a [W],
    /// The distance between a class's columns, and between a column's classes.
    steps: (usize, usize),
    width: usize,
    scores: &'a mut [f64],
}

impl<W: Real> Sums<'_, W> {
    fn add(&mut self, x: &View, rows: Option<Indices>, runtime: &Runtime) -> Result<Option<()>> {
        let count = rows.map_or(x.rows, |_| x.values.len());
        if rows.is_some_and(|rows| rows.len() != count) {
            return Ok(None);
        }
        for first in (0..count).step_by(BETWEEN_CHECKS) {
            runtime.check()?;
            let span = first..count.min(first + BETWEEN_CHECKS);
            let in_range = with_rows!(x, matrix => match rows {
                None => self.add_columns(matrix, span),
                Some(rows) => span.into_iter().try_for_each(|at| {
                    let column = u64::from(matrix.columns[at]) as usize;
                    (column < x.columns).then_some(())?;
                    if let Some(&later) = matrix.columns.get(at + FORESIGHT) {
                        let later = (u64::from(later) as usize).wrapping_mul(self.steps.0);
                        prefetch_head(self.weights, later, 0);
                        prefetch_head(self.weights, later.wrapping_add(self.width - 1), 0);
                    }
                    self.add_entry(rows.get(at), column, matrix.values[at].into())
                }),
            }, _dense => None);
            if in_range.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(()))
    }

    fn add_columns<V: Real, I: Copy + Into<u64>>(
        &mut self,
        matrix: Sparse<V, I>,
        span: Range<usize>,
    ) -> Option<()> {
        for first in span.clone().step_by(16) {
            let end = span.end.min(first + 16);
            // Most columns of hashed text are empty.
            if matrix.starts.are_equal(first..end + 1) {
                continue;
            }
            for column in first..end {
                let entries = matrix.starts.get(column)..matrix.starts.get(column + 1);
                let rows = matrix.columns.get(entries.clone())?;
                for (&row, &value) in rows.iter().zip(&matrix.values[entries]) {
                    self.add_entry(row.into() as usize, column, value.into())?;
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn add_entry(&mut self, row: usize, column: usize, value: f64) -> Option<()> {
        if self.width == 1 {
            *self.scores.get_mut(row)? += value * self.weights[column].into();
            return Some(());
        }
        let scores = self.scores.get_mut(row.checked_mul(self.width)?..)?.get_mut(..self.width)?;
        let weights = &self.weights[column * self.steps.0..];
        let add = |(score, &weight): (&mut f64, &W)| *score += value * weight.into();
        match self.steps.1 {
            1 => scores.iter_mut().zip(weights).for_each(add),
            step => scores.iter_mut().zip(weights.iter().step_by(step)).for_each(add),
        }
        Some(())
    }
}
