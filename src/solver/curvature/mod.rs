//! A model of the Hessian: dense over some columns and the intercept, and diagonal elsewhere.
//!
//! With every column in the dense block it gives Newton's step. With the stiffest columns there,
//! it preconditions L-BFGS and conjugate gradients, and estimates the distance left.
//!
//! The model describes columns less their means, which a free intercept absorbs. So a shifted
//! column is no harder than a centred one.

mod budget;
mod quadratic;
mod steady;

pub(super) use budget::{LARGEST_BLOCK, best_columns, block_cost, is_narrow};
use budget::{NEGLIGIBLE, sample_size};
use quadratic::{Quadratic, gain};

use super::session::{Iterate, Session};
use super::task::Task;
use crate::Result;
use crate::objective::HessianPart;
use crate::penalty::Strength;
use crate::runtime::alloc;

pub(super) struct Curvature {
    /// One for each column, and 0 for the intercept.
    means: Vec<f64>,
    /// The reciprocal of the diagonal, or 0 for a coefficient in the block.
    flexibility: Vec<f64>,
    /// The coefficients in the block, and their model.
    block: Option<(Vec<usize>, Quadratic)>,
    complete: bool,
    /// What it took to build, in passes.
    pub cost: f64,
}

impl Curvature {
    /// The best model that costs little beside the passes that it saves.
    pub fn affordable(session: &Session, iterate: &Iterate) -> Result<Self> {
        let (outline, width) = (session.task.outline, session.task.outline.width());
        if is_narrow(outline) {
            return Self::new(session, iterate, Some((0..outline.columns as u32).collect()), false);
        }
        let affordable = |&count: &usize| {
            (count + 1) * width <= LARGEST_BLOCK
                && block_cost(outline, count, false) <= 0.25 * outline.work() + NEGLIGIBLE
        };
        let count = [64, 32, 16, 8, 4].into_iter().find(affordable);
        // Correlations matter where the data's curvature dwarfs the penalty's.
        let stiffest = |count| {
            best_columns(outline.columns, count, |column| {
                let curvature: f64 = iterate.diagonal[column * width..][..width].iter().sum();
                curvature / (session.task.strength(column).l2 + 1e-30)
            })
        };
        Self::new(session, iterate, count.map(stiffest), false)
    }

    /// The model with `columns` in its block, from all rows if `exact` and else from a sample.
    pub fn new(
        session: &Session,
        iterate: &Iterate,
        columns: Option<Vec<u32>>,
        exact: bool,
    ) -> Result<Self> {
        let (task, outline) = (session.task, session.task.outline);
        let width = outline.width();
        let intercepts = &iterate.diagonal[outline.size() - width..];
        let total: f64 = intercepts.iter().sum();
        let centred = task.has_free_intercept() && total > 0.0 && !iterate.coupling.is_empty();
        let mut means: Vec<f64> = alloc::zeros(outline.columns + 1, "the preconditioner")?;
        if centred {
            let sums =
                iterate.coupling.chunks_exact(width).map(|coupling| coupling.iter().sum::<f64>());
            means[..outline.columns]
                .iter_mut()
                .zip(sums)
                .for_each(|(mean, sum)| *mean = sum / total);
        }
        let mut flexibility = task.zeros()?;
        task.runtime.map_pieces(&mut flexibility, width, |first, flexibility| {
            for (column, flexibility) in (first / width..).zip(flexibility.chunks_exact_mut(width))
            {
                let (mean, l2) = (means[column], task.strength(column).l2);
                for ((index, flexibility), intercept) in
                    (column * width..).zip(flexibility).zip(intercepts)
                {
                    let mut curvature = iterate.diagonal[index];
                    if centred {
                        curvature = (curvature
                            + mean * (mean * intercept - 2.0 * iterate.coupling[index]))
                            .max(1e-14 * curvature);
                    }
                    *flexibility = (curvature + l2).max(least_curvature(iterate, index)).recip();
                }
            }
        })?;
        let mut model = Self { means, flexibility, block: None, complete: false, cost: 0.0 };
        if let Some(columns) = columns {
            model.add_block(session, iterate, columns, exact)?;
        }
        Ok(model)
    }

    fn add_block(
        &mut self,
        session: &Session,
        iterate: &Iterate,
        columns: Vec<u32>,
        exact: bool,
    ) -> Result<()> {
        let (task, outline) = (session.task, session.task.outline);
        let width = outline.width();
        let exact = exact || 2 * sample_size(columns.len()) > outline.rows;
        self.complete = columns.len() == outline.columns;
        self.cost = block_cost(outline, columns.len(), exact) / outline.work() / 2.0;
        let curvature_of =
            |column: usize| iterate.diagonal[column * width..][..width].iter().sum::<f64>();
        let total = total_curvature(task, iterate);
        let mut part = HessianPart::exact(columns);
        for (&column, shift) in part.columns.iter().zip(&mut part.shifts) {
            // A shift makes a sparse column dense, and the block needs one only against rounding.
            let mean = &mut self.means[column as usize];
            if *mean * *mean * total < 0.9 * curvature_of(column as usize) {
                *mean = 0.0;
            }
            *shift = *mean;
        }
        if !exact && total > 0.0 {
            let wanted = sample_size(part.columns.len()) as f64;
            part.threshold = (total / wanted).min(0.25 * outline.mean_weight());
            part.fraction = part.threshold * wanted / total;
        }
        if part.fraction > 0.5 {
            session.count_pass();
        }
        let mut hessian = task.objective.hessian(&iterate.coefficients, &part)?;
        let columns =
            || part.columns.iter().map(|&column| column as usize).chain([outline.columns]);
        let indices: Vec<usize> =
            columns().flat_map(|column| column * width..(column + 1) * width).collect();
        let size = indices.len();
        for (slot, column) in columns().enumerate() {
            let (strength, slots) = (task.strength(column), slot * width..(slot + 1) * width);
            for at in slots.clone() {
                // A sample can miss a rare column, whose diagonal is known all the same.
                let known = std::mem::take(&mut self.flexibility[indices[at]]).recip();
                let least = if exact { least_curvature(iterate, indices[at]) } else { 0.5 * known };
                let (entry, uncentred) =
                    (&mut hessian[at * (size + 1)], iterate.diagonal[indices[at]]);
                // Of a constant column, centring leaves only rounding. The intercept does its work.
                if *entry < 1e-24 * uncentred && strength.l2 < 1e-24 * uncentred {
                    *entry = uncentred;
                }
                *entry = (*entry + strength.l2).max(least);
            }
            if task.is_level(column) {
                // Moving all classes together changes no loss. Stiffening that direction removes
                // the singularity, and no step needs it while the classes sum to zero.
                let stiffness =
                    slots.clone().map(|at| hessian[at * (size + 1)]).fold(f64::INFINITY, f64::min)
                        / width as f64;
                for at in slots.clone() {
                    hessian[at * size..][slots.clone()]
                        .iter_mut()
                        .for_each(|entry| *entry += stiffness);
                }
            }
        }
        self.block = Some((indices, Quadratic::new(hessian, size)));
        Ok(())
    }

    /// Whether the block covers every coefficient that can move.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Holds the coefficients outside the block, which form no part of the working set.
    pub fn hold_the_rest(&mut self, complete: bool) {
        self.flexibility.fill(0.0);
        self.complete = complete;
    }

    /// The reciprocal of the diagonal, in the block as well.
    pub fn flexibility_alone(&self, index: usize) -> f64 {
        match &self.block {
            Some((indices, quadratic)) if self.flexibility[index] == 0.0 => {
                indices.binary_search(&index).map_or(0.0, |at| quadratic.row(at)[at].recip())
            }
            _ => self.flexibility[index],
        }
    }

    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// Turns `vector` from slopes into a step. `outside` does so for one column, given its index
    /// and flexibilities, and returns a term of the sum that this returns. `inside` does the block.
    fn transform(
        &mut self,
        task: Task,
        vector: &mut [f64],
        outside: impl Fn(usize, &[f64], &mut [f64]) -> f64 + Sync,
        inside: impl FnOnce(&[usize], &mut Quadratic, &[f64]) -> Result<(Vec<f64>, f64)>,
    ) -> Result<f64> {
        let width = task.outline.width();
        let (intercepts, means, flexibility) =
            (vector[vector.len() - width..].to_vec(), &self.means, &self.flexibility);
        let mut block_step = None;
        if let Some((indices, quadratic)) = &mut self.block {
            let slopes = block_slopes(indices, vector, means, width);
            block_step = Some((inside(indices, quadratic, &slopes)?, indices));
        }
        let mut parts = task.runtime.map_pieces(vector, width, |first, vector| {
            let (mut sum, mut drift) = (0.0, vec![0.0; width]);
            let columns =
                vector.chunks_exact_mut(width).zip(flexibility[first..].chunks_exact(width));
            for ((column, (values, flexibility)), mean) in
                (first / width..).zip(columns).zip(&means[first / width..])
            {
                // Spelling out the single score lets the compiler drop every inner loop.
                if let ([value], [flexibility]) = (&mut *values, flexibility) {
                    let mut single = [*value - mean * intercepts[0]];
                    sum += outside(column, &[*flexibility], &mut single);
                    *value = single[0];
                    drift[0] += mean * single[0];
                } else {
                    values
                        .iter_mut()
                        .zip(&intercepts)
                        .for_each(|(value, slope)| *value -= mean * slope);
                    sum += outside(column, flexibility, values);
                    drift.iter_mut().zip(values).for_each(|(drift, value)| *drift += mean * *value);
                }
            }
            (sum, drift)
        })?;
        if let Some(((mut step, sum), indices)) = block_step {
            for (steps, indices) in step.chunks_exact_mut(width).zip(indices.chunks_exact(width)) {
                if task.is_level(indices[0] / width) {
                    Strength::default().centre(steps);
                }
            }
            parts[0].0 += sum;
            for (&index, step) in indices.iter().zip(step) {
                vector[index] = step;
                parts[0].1[index % width] += means[index / width] * step;
            }
        }
        let intercepts = &mut vector[task.outline.size() - width..];
        for (_, drift) in &parts {
            intercepts.iter_mut().zip(drift).for_each(|(step, drift)| *step -= drift);
        }
        Ok(parts.iter().map(|part| part.0).sum())
    }

    /// Multiplies `vector` by the model's inverse, with the coefficients that are not `free` held.
    pub fn precondition(
        &mut self,
        task: Task,
        vector: &mut [f64],
        free: impl Fn(usize) -> bool + Sync,
    ) -> Result<()> {
        let inside = |indices: &[usize], quadratic: &mut Quadratic, slopes: &[f64]| {
            Ok((quadratic.solve(slopes, |at| free(indices[at]), task.runtime)?, 0.0))
        };
        self.transform(
            task,
            vector,
            #[inline(always)]
            |column: usize, flexibility: &[f64], values: &mut [f64]| {
                let width = values.len();
                let mut level = 0.0;
                if width > 1 && flexibility[0] > 0.0 && task.is_level(column) {
                    level = values.iter().zip(flexibility).map(|(a, b)| a * b).sum::<f64>()
                        / flexibility.iter().sum::<f64>();
                }
                for ((index, value), flexibility) in (column * width..).zip(values).zip(flexibility)
                {
                    *value = if free(index) { (*value - level) * flexibility } else { 0.0 };
                }
                0.0
            },
            inside,
        )
        .map(drop)
    }

    /// `vector` times what [`Self::precondition`] would make of it, without making that.
    pub fn inverse_square(
        &mut self,
        task: Task,
        vector: &[f64],
        free: impl Fn(usize) -> bool + Sync,
    ) -> Result<f64> {
        let (width, means, flexibility) = (task.outline.width(), &self.means, &self.flexibility);
        let intercepts = &vector[vector.len() - width..];
        let parts = task.runtime.map_ranges(means.len(), width, |columns| {
            let slope = |column: usize, class: usize| {
                vector[column * width + class] - means[column] * intercepts[class]
            };
            if width == 1 {
                return Ok(columns
                    .filter(|&column| free(column))
                    .map(|column| flexibility[column] * slope(column, 0).powi(2))
                    .sum());
            }
            let of_column = |column: usize| {
                let (mut squares, mut sum, mut total) = (0.0, 0.0, 0.0);
                for class in (0..width).filter(|class| free(column * width + class)) {
                    let (slope, flexibility) =
                        (slope(column, class), flexibility[column * width + class]);
                    (squares, sum, total) = (
                        squares + flexibility * slope * slope,
                        sum + flexibility * slope,
                        total + flexibility,
                    );
                }
                if total > 0.0 && task.is_level(column) {
                    (squares - sum * (sum / total)).max(0.0)
                } else {
                    squares
                }
            };
            Ok(columns.map(of_column).sum::<f64>())
        })?;
        let mut square: f64 = parts.iter().sum();
        if let Some((indices, quadratic)) = &mut self.block {
            let slopes = block_slopes(indices, vector, means, width);
            let step = quadratic.solve(&slopes, |at| free(indices[at]), task.runtime)?;
            square += slopes.iter().zip(step).map(|(slope, step)| slope * step).sum::<f64>();
        }
        Ok(square)
    }

    /// The step to the model's minimum, L1 penalty included, and what the model gains by it.
    pub fn newton_step(&mut self, task: Task, iterate: &Iterate) -> Result<(Vec<f64>, f64)> {
        let (weights, width) = (&iterate.coefficients, task.outline.width());
        let outside = |column: usize, flexibility: &[f64], values: &mut [f64]| {
            let (strength, mut sum) = (task.strength(column), 0.0);
            for ((weight, value), &flexibility) in
                weights[column * values.len()..].iter().zip(values).zip(flexibility)
            {
                let slope = std::mem::take(value);
                if flexibility > 0.0 && (*weight != 0.0 || slope.abs() > strength.l1) {
                    *value = strength.newton_step(*weight, slope, flexibility);
                    sum += gain(strength, *weight, slope, flexibility.recip(), *value);
                }
            }
            sum
        };
        let inside = |indices: &[usize], quadratic: &mut Quadratic, slopes: &[f64]| {
            let (weights, strengths): (Vec<_>, Vec<_>) =
                indices.iter().map(|&index| (weights[index], task.strength(index / width))).unzip();
            quadratic.minimize(&weights, slopes, &strengths, task.runtime)
        };
        let mut step = alloc::copy(&iterate.gradient, "the solver's vectors")?;
        let decrease = self.transform(task, &mut step, outside, inside)?;
        Ok((step, decrease))
    }

    /// The stopping rule's estimate by this model.
    pub fn estimate(&mut self, session: &mut Session, iterate: &Iterate) -> Result<f64> {
        let (step, decrease) = self.newton_step(session.task, iterate)?;
        session.estimate(iterate, self, &step, decrease)
    }
}

/// The curvature of all rows' losses, which the intercepts show if there are any.
fn total_curvature(task: Task, iterate: &Iterate) -> f64 {
    let intercepts = &iterate.diagonal[task.outline.size() - task.outline.width()..];
    if task.outline.intercept { intercepts.iter().sum() } else { iterate.loss / 3.0 }
}

/// Saturated rows have slope but no curvature. The objective is never negative, so a model in
/// which one coefficient gains a hundred times the objective is of no use.
#[inline(always)]
fn least_curvature(iterate: &Iterate, index: usize) -> f64 {
    let slope = iterate.gradient[index];
    (slope * slope / (200.0 * iterate.objective)).clamp(1e-280, 1e280)
}

/// The entries of `vector` at `indices`, for columns less their means.
fn block_slopes(indices: &[usize], vector: &[f64], means: &[f64], width: usize) -> Vec<f64> {
    let intercepts = &vector[vector.len() - width..];
    indices
        .iter()
        .map(|&index| vector[index] - means[index / width] * intercepts[index % width])
        .collect()
}
