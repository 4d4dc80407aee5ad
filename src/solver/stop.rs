//! The one stopping rule. A fit has converged when its objective is within `tol` of the minimum,
//! by a duality gap or else by a conservative estimate, and no single coefficient is left behind.

use super::curvature::Curvature;
use super::session::{Iterate, Outcome, Session};
use super::task::Task;
use super::{GapKind, StopReason, separation};
use crate::Result;
use crate::kernels::vector::shrink;
use crate::matrix::Outlier;
use crate::objective::Depth;
use crate::penalty::Strength;

/// Estimates are multiplied by this. The Newton decrement is half of the truth on the loss's
/// exponential tail, and so is a geometric extrapolation of progress that decays like `1 / t^2`.
pub(super) const MARGIN: f64 = 3.0;

/// What the fit so far says about the distance left.
#[derive(Default)]
pub(super) struct Evidence {
    /// How much each iteration of the current method lowered the objective.
    gains: Vec<f64>,
    /// The fastest decay of those gains that is believed of the method.
    fastest: f64,
    /// What is left to gain, if the method knows that better than its gains tell.
    known: Option<f64>,
    outliers: Option<Vec<Outlier>>,
    /// The coefficients that the last judgement found left behind.
    pub behind: usize,
    /// Whether the method is likely to be among flat directions, which hide from its gains.
    pub wary: bool,
}

/// A point `a` of the dual problem, which has a slope for each score.
pub(super) struct DualPoint {
    /// Its dual objective: a lower bound on the objective with the intercepts held as they are.
    pub bound: f64,
    /// `X'a` for the intercepts, which would be zero if the point were feasible.
    pub imbalance: Vec<f64>,
}

/// The bar for a coefficient's squared subgradient over its curvature: `(25 sqrt(tol))^2`, for
/// weights of mean 1.
pub(super) fn coefficient_limit(tol: f64, mean_weight: f64) -> f64 {
    625.0 * tol * mean_weight
}

/// Whether a coefficient's squared subgradient exceeds `limit` times its curvature.
#[inline(always)]
pub(super) fn is_behind(iterate: &Iterate, index: usize, strength: Strength, limit: f64) -> bool {
    let (slope, curvature) =
        (iterate.subgradient(index, strength), iterate.diagonal[index] + strength.l2);
    !(slope * slope <= limit * curvature && (slope == 0.0 || curvature > 0.0))
}

impl Evidence {
    /// Starts on a method whose gains can be trusted to shrink by no more than `fastest` a time.
    pub fn restart(&mut self, fastest: f64) {
        self.fastest = fastest;
        self.forget_progress();
    }

    pub fn forget_progress(&mut self) {
        self.gains.clear();
        (self.known, self.wary) = (None, false);
    }

    pub fn record(&mut self, gain: f64) {
        self.gains.push(gain.max(0.0));
        self.known = None;
    }

    /// From now on, believes of the gains no faster decay than this.
    pub fn doubt(&mut self, fastest: f64) {
        self.fastest = self.fastest.max(fastest);
    }

    /// Takes in an estimate of [`Self::remaining`], which holds until the next gain.
    pub fn learn(&mut self, remaining: f64) {
        self.known = Some(remaining);
    }

    /// The gain of the latest iterations, and its ratio to that of as many before them.
    fn trend(&self) -> Option<(f64, f64)> {
        let window = self.gains.len().div_ceil(8).max(1);
        let mut sums = self.gains.rchunks_exact(window).map(|gains| gains.iter().sum::<f64>());
        let (latest, before) = (sums.next()?, sums.next()?);
        Some((latest, if latest > 0.0 { latest / before } else { 0.0 }))
    }

    /// What further iterations would gain if the trend held.
    pub fn remaining(&self) -> f64 {
        let by_trend = |(latest, ratio): (f64, f64)| {
            let ratio = ratio.clamp(self.fastest, 0.95);
            latest * ratio / (1.0 - ratio)
        };
        // Such a method was seen to stop with six times as much left as it expected.
        let caution = if self.wary { 10.0 } else { 1.0 };
        caution * self.known.or_else(|| self.trend().map(by_trend)).unwrap_or(f64::INFINITY)
    }

    /// Whether the last `patience` iterations gained nothing at all.
    pub fn is_idle(&self, patience: usize) -> bool {
        self.gains
            .rchunks_exact(patience)
            .next()
            .is_some_and(|gains| gains.iter().all(|&gain| gain == 0.0))
    }

    /// Whether the last `patience` iterations gained more than `ratio` of what those before did.
    pub fn is_slower_than(&self, ratio: f64, patience: usize) -> bool {
        let mut sums = self.gains.rchunks_exact(patience).map(|gains| gains.iter().sum::<f64>());
        sums.next().zip(sums.next()).is_some_and(|(latest, before)| latest >= ratio * before)
    }
}

/// The conjugate of a penalty with `l2 > 0`.
#[inline(always)]
pub(super) fn conjugate(strength: Strength, slope: f64) -> f64 {
    0.5 * shrink(slope, strength.l1).powi(2) / strength.l2
}

impl Task<'_> {
    /// Whether every column has an L2 penalty, without which dual points are seldom feasible.
    pub fn has_duality_gap(&self) -> bool {
        let intercept = self.strength(self.outline.columns);
        self.penalty.strength.l2 > 0.0
            && !self.penalty.has_free_columns()
            && (intercept.l2 > 0.0 || intercept.is_zero())
    }
}

impl Session<'_, '_> {
    /// The excess over the minimum that `tol` allows.
    pub fn allowance(&self, objective: f64) -> f64 {
        let tol = self.tol;
        objective * tol / (1.0 + tol)
    }

    pub fn coefficient_limit(&self) -> f64 {
        coefficient_limit(self.tol, self.task.outline.mean_weight())
    }

    /// Applies the rule to an iterate with its diagonal, and records the gap. Returns why to stop.
    ///
    /// `estimate` gives the excess if the duality gap cannot; see [`Self::estimate`].
    pub fn judge(
        &mut self,
        iterate: &Iterate,
        dual: Option<&DualPoint>,
        estimate: impl FnOnce(&mut Self) -> Result<f64>,
    ) -> Result<Option<StopReason>> {
        let task = self.task;
        let limit = self.coefficient_limit();
        let bounded = task.has_duality_gap();
        // The gradient is a dual point too. Its gap is a sum of terms that are never negative.
        let [behind, gap, spread] = task.sum(|index, strength| {
            let (slope, weight, curvature) = (
                iterate.subgradient(index, strength),
                iterate.coefficients[index],
                iterate.diagonal[index],
            );
            let behind = f64::from(is_behind(iterate, index, strength, limit));
            if strength.l2 == 0.0 {
                return [behind, 0.0, 0.0];
            }
            let loss_slope = iterate.gradient[index] - strength.l2 * weight;
            let gap = match strength.l1 {
                0.0 => conjugate(strength, slope),
                _ => {
                    (strength.value(weight) + conjugate(strength, loss_slope) + loss_slope * weight)
                        .max(0.0)
                }
            };
            [behind, gap, curvature / strength.l2]
        })?;
        let mut excess = f64::INFINITY;
        if bounded {
            let first = task.outline.size() - task.outline.width();
            excess = self.with_free_intercept(iterate, gap, &iterate.gradient[first..], spread);
            if let Some(dual) = dual {
                // Stochastic methods keep their dual point in single precision.
                let gap = (iterate.objective - dual.bound).abs() + 1e-6 * iterate.objective;
                excess =
                    excess.min(self.with_free_intercept(iterate, gap, &dual.imbalance, spread));
            }
        }
        let allowance = self.allowance(iterate.objective);
        self.report.gap_kind = GapKind::Duality;
        if excess > allowance || excess.is_nan() {
            let estimate = estimate(self)?;
            if estimate < excess || !excess.is_finite() {
                (excess, self.report.gap_kind) = (estimate, GapKind::Estimate);
            }
        }
        self.evidence.behind = behind as usize;
        self.report.last = self.measure(iterate.objective, excess);
        Ok(if separation::is_complete(task, iterate) {
            Some(StopReason::Separation)
        } else if excess <= allowance && behind == 0.0 {
            Some(StopReason::Converged)
        } else {
            self.limit()
        })
    }

    /// Widens a gap that holds for the current intercepts to one for the best intercepts.
    ///
    /// That adds `imbalance . (b - b*)`. To second order `|b - b*| <= sqrt(2 excess V)`, with `V`
    /// the intercept's entry in the inverse Hessian, and `V <= (1 + spread) / H_bb`.
    fn with_free_intercept(
        &self,
        iterate: &Iterate,
        gap: f64,
        imbalance: &[f64],
        spread: f64,
    ) -> f64 {
        if !self.task.has_free_intercept() {
            return gap;
        }
        let curvatures = &iterate.diagonal[iterate.diagonal.len() - imbalance.len()..];
        let total: f64 = curvatures.iter().sum();
        let scaled = imbalance
            .iter()
            .zip(curvatures)
            .map(|(slope, curvature)| slope * slope * (1.0 / curvature + spread / total));
        let half = scaled.sum::<f64>() / 2.0;
        (half.sqrt() + (half + gap).sqrt()).powi(2)
    }

    /// A conservative estimate of the excess from `step`, which gains `decrease` in the quadratic
    /// model `curvature`. A model that covers only some columns' correlations can miss slow
    /// directions, so the method's own progress must then agree. A complete model stands alone,
    /// so it gets the margin twice.
    pub fn estimate(
        &mut self,
        iterate: &Iterate,
        curvature: &Curvature,
        step: &[f64],
        decrease: f64,
    ) -> Result<f64> {
        let (task, width) = (self.task, self.task.outline.width());
        let mut excess = if curvature.is_complete() {
            MARGIN * decrease
        } else {
            decrease.max(self.evidence.remaining())
        };
        if MARGIN * excess <= self.allowance(iterate.objective) && self.evidence.outliers.is_none()
        {
            self.evidence.outliers = Some(task.objective.outliers()?);
        }
        // A few extreme rows can supply nearly all of a column's curvature and lose it within one
        // step. Where the step moves them that far, count on the ordinary rows alone.
        for outlier in self.evidence.outliers.iter().flatten() {
            let strength = task.strength(outlier.column);
            for (index, step) in step.iter().enumerate().skip(outlier.column * width).take(width) {
                if step.abs() * outlier.largest > 0.5 {
                    let one_row = 0.01 * task.outline.mean_weight() * outlier.usual.powi(2);
                    let ordinary = one_row
                        .max(iterate.diagonal[index] * (outlier.usual / outlier.largest).powi(2));
                    excess += 0.5 * iterate.subgradient(index, strength).powi(2)
                        / (strength.l2 + ordinary);
                }
            }
        }
        Ok(MARGIN * excess)
    }

    /// Ends a method at an iterate that it cannot or may not improve.
    pub fn conclude(&mut self, iterate: Iterate) -> Result<Outcome> {
        let iterate = self.deepen(iterate, Depth::Coupling)?;
        let reason = self.judge_afresh(&iterate, None)?;
        Ok((iterate, reason.unwrap_or(StopReason::Stalled)))
    }

    /// [`Self::judge`] for a method that has no quadratic model of its own at this iterate.
    pub fn judge_afresh(
        &mut self,
        iterate: &Iterate,
        dual: Option<&DualPoint>,
    ) -> Result<Option<StopReason>> {
        self.judge(iterate, dual, |session| {
            Curvature::affordable(session, iterate)?.estimate(session, iterate)
        })
    }
}
