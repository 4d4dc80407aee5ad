//! The function to minimise, and arithmetic on vectors of its coefficients.

use std::ops::Range;

use crate::Result;
use crate::objective::{Objective, Outline};
use crate::penalty::{Penalty, Strength};
use crate::runtime::{Runtime, alloc};

/// An objective with its penalty.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub objective: &'a dyn Objective,
    pub outline: &'a Outline,
    pub penalty: &'a Penalty,
    pub runtime: &'a Runtime,
    /// Whether the objective ignores a shift of all of a column's classes, as the softmax does.
    pub levels: bool,
}

impl Task<'_> {
    /// The penalty in `column`, which may be the intercept's.
    #[inline(always)]
    pub fn strength(&self, column: usize) -> Strength {
        match self.penalty.at(column, self.outline.columns) {
            // Any positive curvature holds an absent intercept at zero.
            _ if column == self.outline.columns && !self.outline.intercept => {
                Strength { l1: 0.0, l2: 1.0 }
            }
            strength => strength,
        }
    }

    /// Whether the column's classes sum to zero at the minimum, so that steps can keep them so.
    #[inline(always)]
    pub fn is_level(&self, column: usize) -> bool {
        self.outline.width() > 1
            && self.strength(column).l1 == 0.0
            && (self.levels || column == self.outline.columns)
    }

    /// Whether the intercepts absorb any shift of a column at no cost.
    pub fn has_free_intercept(&self) -> bool {
        self.strength(self.outline.columns).is_zero()
    }

    /// Splits coefficient indices, whole columns at a time, into runs of equal penalty.
    #[inline(always)]
    fn runs(&self, indices: Range<usize>, mut visit: impl FnMut(Range<usize>, Strength)) {
        let (width, columns) = (self.outline.width(), self.outline.columns);
        let (mut column, end) = (indices.start / width, indices.end / width);
        while column < end {
            let next = if self.penalty.factors.is_none() && column < columns {
                end.min(columns)
            } else {
                column + 1
            };
            visit(column * width..next * width, self.strength(column));
            column = next;
        }
    }

    /// Sums `terms` over the coefficients' indices.
    pub fn sum<const N: usize>(
        &self,
        terms: impl Fn(usize, Strength) -> [f64; N] + Sync,
    ) -> Result<[f64; N]> {
        let width = self.outline.width();
        let add = |sums: [f64; N], terms: [f64; N]| std::array::from_fn(|at| sums[at] + terms[at]);
        let parts = self.runtime.map_ranges(self.outline.columns + 1, width, |columns| {
            let mut sums = [0.0; N];
            self.runs(columns.start * width..columns.end * width, |run, strength| {
                sums = run.fold(sums, |sums, index| add(sums, terms(index, strength)));
            });
            Ok(sums)
        })?;
        Ok(parts.into_iter().fold([0.0; N], add))
    }

    /// Calls `change` on each of `values`, one to a coefficient, and sums what it returns.
    pub fn update(
        &self,
        values: &mut [f64],
        change: impl Fn(usize, Strength, &mut f64) -> f64 + Sync,
    ) -> Result<f64> {
        let parts = self.runtime.map_pieces(values, self.outline.width(), |first, values| {
            let mut sum = 0.0;
            self.runs(first..first + values.len(), |run, strength| {
                let values = &mut values[run.start - first..run.end - first];
                sum += run
                    .zip(values)
                    .map(|(index, value)| change(index, strength, value))
                    .sum::<f64>();
            });
            sum
        })?;
        Ok(parts.iter().sum())
    }

    /// Replaces each of `values`, one to a coefficient, by what `new` makes of it.
    pub fn assign(
        &self,
        values: &mut [f64],
        new: impl Fn(usize, Strength, f64) -> f64 + Sync,
    ) -> Result<()> {
        let change = |index, strength, value: &mut f64| {
            *value = new(index, strength, *value);
            0.0
        };
        self.update(values, change).map(drop)
    }

    pub fn zeros(&self) -> Result<Vec<f64>> {
        alloc::zeros(self.outline.size(), "the solver's vectors")
    }

    /// No coefficients, and the intercepts that are best for that.
    pub fn cold_start(&self) -> Result<Vec<f64>> {
        let mut start = self.zeros()?;
        let weights = &self.outline.class_weights;
        if self.has_free_intercept() && weights.iter().all(|&weight| weight > 0.0) {
            let first = self.outline.size() - self.outline.width();
            match &mut start[first..] {
                [intercept] => *intercept = weights[1].ln() - weights[0].ln(),
                intercepts => intercepts
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(intercept, weight)| *intercept = weight.ln()),
            }
        }
        Ok(start)
    }

    /// One value for each coefficient.
    pub fn vector(&self, value: impl Fn(usize, Strength) -> f64 + Sync) -> Result<Vec<f64>> {
        let mut values = self.zeros()?;
        self.assign(&mut values, |index, strength, _| value(index, strength))?;
        Ok(values)
    }

    pub fn dot(&self, a: &[f64], b: &[f64]) -> Result<f64> {
        Ok(self.sum(|index, _| [a[index] * b[index]])?[0])
    }

    /// Moves softmax coefficients to their least penalty among those with the same loss.
    pub fn centre(&self, coefficients: &mut [f64]) -> Result<()> {
        let width = self.outline.width();
        if width > 1 && self.levels {
            self.runtime.map_pieces(coefficients, width, |first, coefficients| {
                for (column, weights) in (first / width..).zip(coefficients.chunks_exact_mut(width))
                {
                    self.strength(column).centre(weights);
                }
            })?;
        }
        Ok(())
    }
}
