//! Newton's step by preconditioned conjugate gradients.
//!
//! Under L1 the step stays within an orthant. Coefficients that would leave it are held at zero,
//! and the others are solved for again (Keskar et al., 2016).

use crate::Result;
use crate::runtime::alloc;
use crate::solver::curvature::Curvature;
use crate::solver::lbfgs::free_coefficients;
use crate::solver::session::{Iterate, Session};
use crate::solver::task::Task;

const MOST_PRODUCTS: usize = 1000;
const MOST_CORRECTIONS: usize = 4;
const PURPOSE: &str = "the solver's vectors";

/// A model of the Hessian that is cheap to invert.
pub(in crate::solver) trait Preconditioner {
    /// Multiplies `vector` by the inverse, with the coefficients that are not `free` held.
    fn apply(&mut self, task: Task, vector: &mut [f64], free: &[bool]) -> Result<()>;

    /// Whether it knows how all coefficients interact.
    fn is_complete(&self) -> bool;
}

impl Preconditioner for Curvature {
    fn apply(&mut self, task: Task, vector: &mut [f64], free: &[bool]) -> Result<()> {
        self.precondition(task, vector, |index| free[index])
    }

    fn is_complete(&self) -> bool {
        self.is_complete()
    }
}

struct System<'a, 's, 'c> {
    session: &'a Session<'s, 'c>,
    iterate: &'a Iterate,
    /// Added to the Hessian's diagonal, relative to that diagonal plus `floor`.
    damping: f64,
    floor: f64,
    free: Vec<bool>,
    step: Vec<f64>,
    /// Minus the model's gradient at the step.
    residual: Vec<f64>,
}

impl System<'_, '_, '_> {
    /// The Hessian times `direction`, and the curvature along it.
    fn product(&self, direction: &[f64]) -> Result<(Vec<f64>, f64)> {
        let Self { session: &Session { task, .. }, iterate, damping, floor, .. } = *self;
        self.session.count_pass();
        let mut product = task.objective.product(&self.iterate.coefficients, direction)?;
        let curvature = task.update(&mut product, |index, strength, value| {
            let damping = damping * (iterate.diagonal[index] + floor);
            *value += (strength.l2 + damping) * direction[index];
            *value * direction[index]
        })?;
        Ok((product, curvature))
    }

    fn advance(&mut self, length: f64, direction: &[f64], product: &[f64]) -> Result<()> {
        for (values, by, length) in
            [(&mut self.step, direction, length), (&mut self.residual, product, -length)]
        {
            self.session.task.assign(values, |index, _, value| value + length * by[index])?;
        }
        Ok(())
    }

    /// Improves the step on the free coefficients, more exactly as the minimum nears.
    fn solve(&mut self, model: &mut dyn Preconditioner, most: usize) -> Result<()> {
        let (task, objective) = (self.session.task, self.iterate.objective);
        let (mut direction, mut decrease, mut last_size) = (task.zeros()?, 0.0, f64::INFINITY);
        // Along collinear columns, slope and curvature are both mere rounding.
        let flattest = if model.is_complete() { 0.1 } else { 1e-8 };
        let mut scaled = task.zeros()?;
        for products in 1..=most {
            task.assign(
                &mut scaled,
                |index, _, _| {
                    if self.free[index] { self.residual[index] } else { 0.0 }
                },
            )?;
            model.apply(task, &mut scaled, &self.free)?;
            let size = task.dot(&self.residual, &scaled)?;
            if size <= 1e-26 * objective || size.is_nan() {
                break;
            }
            let previous = std::mem::replace(&mut last_size, size);
            task.assign(&mut direction, |index, _, old| scaled[index] + size / previous * old)?;
            let (product, curvature) = self.product(&direction)?;
            // No direction can gain more than the whole objective, however flat it looks.
            let length =
                size / curvature.max(flattest * size).max(size * size / (200.0 * objective));
            self.advance(length, &direction, &product)?;
            let gain = 0.5 * length * size;
            decrease += gain;
            // Nash's test (2000): stop once a product adds little to the model's decrease.
            let forcing = (decrease / objective).powf(0.25).clamp(0.05, 0.5);
            if products as f64 * gain <= forcing * decrease || decrease > objective {
                break;
            }
        }
        Ok(())
    }
}

/// The step, and what the quadratic model gains by it.
pub(in crate::solver) fn step(
    session: &Session,
    iterate: &Iterate,
    model: &mut dyn Preconditioner,
    damping: f64,
) -> Result<(Vec<f64>, f64)> {
    let (task, weights) = (session.task, &iterate.coefficients);
    let downhill = task.vector(|index, strength| -iterate.subgradient(index, strength))?;
    let free = alloc::collect(
        (0..downhill.len()).map(free_coefficients(task, iterate, &downhill)),
        PURPOSE,
    )?;
    // The curvature at which L1 alone would move a coefficient by the size of a typical one.
    let [pull, size] = task.sum(|index, strength| {
        [strength.l1 * f64::from(weights[index] != 0.0), weights[index].abs()]
    })?;
    let floor = if size > 0.0 { pull / size } else { 0.0 };
    let mut system = System {
        session,
        iterate,
        damping,
        floor,
        free,
        step: task.zeros()?,
        residual: alloc::copy(&downhill, PURPOSE)?,
    };
    let decrease = |System { step, residual, .. }: &System| -> Result<f64> {
        Ok(0.5 * (task.dot(step, &downhill)? + task.dot(step, residual)?))
    };
    system.solve(model, if task.penalty.has_l1() { MOST_PRODUCTS / 10 } else { MOST_PRODUCTS })?;
    let first = (alloc::copy(&system.step, PURPOSE)?, decrease(&system)?);
    for _ in 0..if task.penalty.has_l1() { MOST_CORRECTIONS } else { 0 } {
        let back = task.vector(|index, strength| {
            let (side, to) = (
                if weights[index] == 0.0 { downhill[index] } else { weights[index] },
                weights[index] + system.step[index],
            );
            if strength.l1 > 0.0 && system.free[index] && to * side < 0.0 { -to } else { 0.0 }
        })?;
        if back.iter().all(|&change| change == 0.0) {
            break;
        }
        let (product, _) = system.product(&back)?;
        system.advance(1.0, &back, &product)?;
        for index in (0..back.len()).filter(|&index| back[index] != 0.0) {
            (system.free[index], system.step[index]) = (false, -weights[index]);
        }
        system.solve(model, MOST_PRODUCTS / 40)?;
    }
    let corrected = decrease(&system)?;
    Ok(if corrected > 0.0 { (system.step, corrected) } else { first })
}
