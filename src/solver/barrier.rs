//! The way out of L1 problems on which orthant-wise steps zigzag: Newton's method along the
//! central path of a log barrier (Koh, Kim and Boyd, 2007), which has no kinks to trip over.
//!
//! With `s = hypot(mu, l1 * w)`, the barrier turns `l1 * |w|` into `s - mu * ln(mu + s)`, up to a
//! constant. Its minimum is within `2 mu` for each coefficient of the true one.

use super::newton::{self, Inner};
use super::session::Session;
use super::task::Task;
use super::{Settings, StopReason};
use crate::Result;
use crate::matrix::Outlier;
use crate::objective::{Depth, Evaluation, HessianPart, Objective, Outline};
use crate::penalty::{Penalty, Strength};

/// The loss plus the smoothed L1 penalty.
struct Smoothed<'a> {
    task: Task<'a>,
    mu: f64,
}

impl Smoothed<'_> {
    /// The value, slope and curvature for one coefficient.
    fn at(&self, Strength { l1, .. }: Strength, weight: f64) -> [f64; 3] {
        let (mu, s) = (self.mu, (self.mu.powi(2) + (l1 * weight).powi(2)).sqrt());
        let stiffness = l1 * l1 / (mu + s);
        [s - mu, stiffness * weight, stiffness * mu / s]
    }

    fn add(&self, values: &mut [f64], term: impl Fn(usize, Strength) -> f64 + Sync) -> Result<()> {
        let add = |index, strength, value: &mut f64| {
            *value += term(index, strength);
            0.0
        };
        self.task.update(values, add).map(drop)
    }
}

impl Objective for Smoothed<'_> {
    fn outline(&self) -> &Outline {
        self.task.outline
    }

    fn evaluate(&self, weights: &[f64], depth: Depth) -> Result<Evaluation> {
        let mut sums = self.task.objective.evaluate(weights, depth)?;
        let [barrier] = self.task.sum(|index, strength| {
            let above = self.at(strength, weights[index])[0];
            [above - self.mu * (0.5 * above / self.mu).ln_1p()]
        })?;
        sums.loss += barrier;
        self.add(&mut sums.gradient, |index, strength| self.at(strength, weights[index])[1])?;
        self.add(&mut sums.diagonal, |index, strength| self.at(strength, weights[index])[2])?;
        Ok(sums)
    }

    fn product(&self, weights: &[f64], direction: &[f64]) -> Result<Vec<f64>> {
        let mut product = self.task.objective.product(weights, direction)?;
        self.add(&mut product, |index, strength| {
            self.at(strength, weights[index])[2] * direction[index]
        })?;
        Ok(product)
    }

    fn hessian(&self, weights: &[f64], part: &HessianPart) -> Result<Vec<f64>> {
        let mut hessian = self.task.objective.hessian(weights, part)?;
        let (width, outline) = (self.task.outline.width(), self.task.outline);
        let columns = part.columns.iter().map(|&column| column as usize).chain([outline.columns]);
        let indices = columns.flat_map(|column| column * width..(column + 1) * width);
        for (entry, index) in
            hessian.iter_mut().step_by((part.columns.len() + 1) * width + 1).zip(indices)
        {
            *entry += self.at(self.task.strength(index / width), weights[index])[2];
        }
        Ok(hessian)
    }

    fn outliers(&self) -> Result<Vec<Outlier>> {
        Ok(Vec::new())
    }
}

/// A point near the minimum, with the zeros that the path was heading for.
pub(super) fn approach(
    session: &mut Session,
    mut weights: Vec<f64>,
    mut objective: f64,
) -> Result<Vec<f64>> {
    session.name_method("barrier");
    let task = session.task;
    let smooth = |strength| Strength { l1: 0.0, ..strength };
    let penalty = Penalty {
        strength: smooth(task.penalty.strength),
        intercept: smooth(task.penalty.intercept),
        factors: task.penalty.factors.clone(),
    };
    let count = task.outline.size() as f64;
    let mut smoothed = Smoothed { task, mu: objective / count };
    while session.limit().is_none() {
        let max_iter =
            session.settings.max_iter.map_or(50, |most| 50.min(most - session.report.iterations));
        let settings = Settings {
            tol: (smoothed.mu * count / objective).min(0.1),
            max_iter: Some(max_iter),
            ..*session.settings
        };
        let mut inner = session.nested(&smoothed, &penalty, &settings)?;
        inner.task.levels = false;
        let (iterate, reason) = newton::run(&mut inner, weights, Inner::Either, false)?;
        session.absorb(&inner);
        (weights, objective) = (iterate.coefficients, iterate.objective);
        let excess = smoothed.mu * count;
        session.count_iteration(objective, excess, &|| {
            crate::runtime::alloc::copy(&weights, "the coefficients")
        })?;
        if reason == StopReason::Stalled
            || excess <= 0.01 * session.allowance(objective).max(1e-10 * objective)
        {
            break;
        }
        smoothed.mu /= 5.0;
    }
    // A coefficient that is heading for zero stays within a modest multiple of `mu / l1`.
    task.vector(|index, strength| {
        if strength.l1 * weights[index].abs() < 100.0 * smoothed.mu && strength.l1 > 0.0 {
            0.0
        } else {
            weights[index]
        }
    })
}
