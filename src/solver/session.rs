//! What all methods share during one fit: the objective with its penalty, and the bookkeeping.

use std::cell::Cell;
use std::ops::Range;
use std::time::Instant;

use super::stop::Evidence;
use super::{Callback, Measurement, Progress, Report, Settings, StopReason};
use crate::Result;
use crate::error::ensure;
use crate::objective::{Depth, Objective, Outline};
use crate::penalty::{Penalty, Strength};
use crate::runtime::{Runtime, alloc};

/// A point and what is known there.
pub(super) struct Iterate {
    pub coefficients: Vec<f64>,
    pub loss: f64,
    pub objective: f64,
    /// Of the loss and the L2 penalty.
    pub gradient: Vec<f64>,
    /// Of the loss alone; empty below [`Depth::Diagonal`].
    pub diagonal: Vec<f64>,
    /// Empty below [`Depth::Coupling`].
    pub coupling: Vec<f64>,
}

/// Where a method ended. The iterate has its diagonal.
pub(super) type Outcome = (Iterate, StopReason);

/// The function to minimise.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub objective: &'a dyn Objective,
    pub outline: &'a Outline,
    pub penalty: &'a Penalty,
    pub runtime: &'a Runtime,
    /// Whether the objective ignores a shift of all of a column's classes, as the softmax does.
    pub levels: bool,
}

pub(super) struct Session<'a, 'c> {
    pub task: Task<'a>,
    pub settings: &'a Settings,
    /// The tolerance to aim for: that of the settings, unless digits are nearly free.
    pub tol: f64,
    pub report: Report,
    pub evidence: Evidence,
    passes: Cell<usize>,
    began: Instant,
    callback: Option<Callback<'c>>,
    called_off: bool,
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

    pub fn zeros(&self) -> Result<Vec<f64>> {
        alloc::zeros(self.outline.size(), "the solver's vectors")
    }

    /// One value for each coefficient.
    pub fn vector(&self, value: impl Fn(usize, Strength) -> f64 + Sync) -> Result<Vec<f64>> {
        let mut values = self.zeros()?;
        self.update(&mut values, |index, strength, slot| {
            *slot = value(index, strength);
            0.0
        })?;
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

impl Iterate {
    #[inline(always)]
    pub fn subgradient(&self, index: usize, strength: Strength) -> f64 {
        strength.subgradient(self.coefficients[index], self.gradient[index])
    }

    pub fn depth(&self) -> Depth {
        match (self.diagonal.is_empty(), self.coupling.is_empty()) {
            (true, _) => Depth::Gradient,
            (_, true) => Depth::Diagonal,
            _ => Depth::Coupling,
        }
    }
}

impl<'a, 'c> Session<'a, 'c> {
    pub fn new(
        objective: &'a dyn Objective,
        penalty: &'a Penalty,
        settings: &'a Settings,
        callback: Option<Callback<'c>>,
        runtime: &'a Runtime,
        began: Instant,
    ) -> Result<Self> {
        let outline = objective.outline();
        ensure!(outline.rows > 0, "every sample weight is zero, so there is nothing to fit");
        ensure!(settings.tol >= 0.0, "tol must not be negative, but is {}", settings.tol);
        Ok(Self {
            task: Task { objective, outline, penalty, runtime, levels: true },
            settings,
            tol: settings.tol,
            report: Report {
                threads: runtime.threads_for(outline.work() as usize),
                ..Report::default()
            },
            evidence: Evidence::default(),
            passes: Cell::new(0),
            began,
            callback,
            called_off: false,
        })
    }

    /// A session for a problem that is solved on the way to this one.
    pub fn nested<'n>(
        &self,
        objective: &'n dyn Objective,
        penalty: &'n Penalty,
        settings: &'n Settings,
    ) -> Result<Session<'n, 'n>>
    where
        'a: 'n,
    {
        Session::new(objective, penalty, settings, None, self.task.runtime, self.began)
    }

    /// Counts a nested session's work, but for one iteration, which the caller reports.
    pub fn absorb(&mut self, nested: &Session) {
        self.passes.set(self.passes.get() + nested.passes.get());
        self.report.iterations += nested.report.iterations.saturating_sub(1);
    }

    /// Notes that a method runs.
    pub fn name_method(&mut self, method: &'static str) {
        if !self.report.methods.contains(&method) {
            self.report.methods.push(method);
        }
    }

    pub fn count_pass(&self) {
        self.passes.set(self.passes.get() + 1);
    }

    pub fn evaluate(&self, coefficients: Vec<f64>, depth: Depth) -> Result<Iterate> {
        self.count_pass();
        let mut at = self.task.objective.evaluate(&coefficients, depth)?;
        let penalty = self.task.update(&mut at.gradient, |index, strength, slope| {
            *slope += strength.l2 * coefficients[index];
            strength.value(coefficients[index])
        })?;
        Ok(Iterate {
            coefficients,
            loss: at.loss,
            objective: at.loss + penalty,
            gradient: at.gradient,
            diagonal: at.diagonal,
            coupling: at.coupling,
        })
    }

    /// The same point, evaluated again if it lacks `depth`.
    pub fn deepen(&self, iterate: Iterate, depth: Depth) -> Result<Iterate> {
        if iterate.depth() >= depth {
            Ok(iterate)
        } else {
            self.evaluate(iterate.coefficients, depth)
        }
    }

    /// `excess` is how far `objective` may be above its minimum.
    pub fn measure(&self, objective: f64, excess: f64) -> Measurement {
        // The objective is never negative, so no more than all of it is excess.
        let gap =
            if excess > 0.0 || excess.is_nan() { (excess / objective).abs().min(1.0) } else { 0.0 };
        Measurement {
            seconds: self.began.elapsed().as_secs_f64(),
            passes: self.passes.get(),
            objective,
            gap,
        }
    }

    /// Counts an iteration that ended near `objective`, and tells the callback.
    pub fn count_iteration(
        &mut self,
        objective: f64,
        excess: f64,
        coefficients: &dyn Fn() -> Result<Vec<f64>>,
    ) -> Result<()> {
        let now = self.measure(objective, excess);
        self.report.iterations += 1;
        self.report.history.push(now);
        if let Some(callback) = &mut self.callback {
            self.called_off =
                callback(&Progress { iterations: self.report.iterations, now, coefficients })?;
        }
        self.task.runtime.check()
    }

    /// Why no further iteration may start, if so.
    pub fn limit(&self) -> Option<StopReason> {
        if self.called_off {
            Some(StopReason::Callback)
        } else {
            self.settings
                .max_iter
                .filter(|&most| self.report.iterations >= most)
                .map(|_| StopReason::MaxIter)
        }
    }
}
