//! A dense quadratic model over a few coefficients, solved exactly: by Cholesky, and under L1 by
//! coordinate descent that finds the signs, with Cholesky on the nonzero coefficients.

use crate::Result;
use crate::kernels::vector::add_scaled;
use crate::kernels::{linalg, vectorize};
use crate::penalty::Strength;
use crate::runtime::{Runtime, alloc};

pub(super) struct Quadratic {
    /// Symmetric, with a positive diagonal.
    hessian: Vec<f64>,
    size: usize,
    /// The coordinates that `factor` covers.
    factored: Vec<usize>,
    /// The Cholesky factor of their Hessian, scaled by `scales` to a unit diagonal. A coordinate
    /// that was taken out again has the scale 0.
    factor: Vec<f64>,
    scales: Vec<f64>,
}

impl Quadratic {
    pub fn new(hessian: Vec<f64>, size: usize) -> Self {
        Self { hessian, size, factored: Vec::new(), factor: Vec::new(), scales: Vec::new() }
    }

    /// Adds to the diagonal, before anything is solved.
    pub fn stiffen(&mut self, index: usize, by: f64) {
        self.hessian[index * (self.size + 1)] += by;
    }

    pub fn row(&self, index: usize) -> &[f64] {
        &self.hessian[index * self.size..][..self.size]
    }

    fn factorize(&mut self, free: Vec<usize>, runtime: &Runtime) -> Result<()> {
        let count = free.len();
        self.scales = free.iter().map(|&index| self.row(index)[index].sqrt().recip()).collect();
        let mut factor = std::mem::take(&mut self.factor);
        factor.clear();
        alloc::reserve(&mut factor, count * count, "the Cholesky factor")?;
        // Collinear columns make the matrix singular. The last resort keeps the diagonal alone.
        for (ridge, keep) in [(1e-13, 1.0), (1e-10, 1.0), (1e-6, 1.0), (1e-2, 1.0), (0.0, 0.0)] {
            factor.clear();
            for (position, (&index, scale)) in free.iter().zip(&self.scales).enumerate() {
                let row = self.row(index);
                let scaled =
                    free.iter().zip(&self.scales).map(|(&other, by)| row[other] * scale * by);
                factor.extend(scaled.map(|value| if keep > 0.0 { value } else { 0.0 }));
                factor[position * (count + 1)] = 1.0 + ridge;
            }
            if linalg::factor(&mut factor, count, runtime)? {
                break;
            }
        }
        (self.factor, self.factored) = (factor, free);
        Ok(())
    }

    /// Solves for the coordinates that are `free`, with the others held at zero.
    pub fn solve(
        &mut self,
        vector: &[f64],
        free: impl Fn(usize) -> bool,
        runtime: &Runtime,
    ) -> Result<Vec<f64>> {
        let free: Vec<usize> = (0..self.size).filter(|&index| free(index)).collect();
        let mut solution = vec![0.0; self.size];
        if free.is_empty() {
            return Ok(solution);
        }
        let coordinates = self.factored.iter().zip(&self.scales).enumerate();
        let (kept, dropped): (Vec<_>, Vec<_>) = coordinates
            .filter(|(_, (_, scale))| **scale > 0.0)
            .map(|(at, (&index, _))| (at, index))
            .partition(|(_, index)| free.binary_search(index).is_ok());
        if kept.len() < free.len() || dropped.len() > 8 {
            self.factorize(free, runtime)?;
        } else {
            for (at, _) in dropped {
                linalg::remove(&mut self.factor, self.factored.len(), at);
                self.scales[at] = 0.0;
            }
        }
        let coordinates = || self.factored.iter().zip(&self.scales);
        let mut scaled: Vec<f64> =
            coordinates().map(|(&index, scale)| vector[index] * scale).collect();
        linalg::solve(&self.factor, &mut scaled);
        coordinates()
            .zip(scaled)
            .for_each(|((&index, scale), value)| solution[index] = value * scale);
        Ok(solution)
    }

    /// The step `d` that minimises `slopes . d + d'Hd / 2 + sum l1 |weights + d|`, and its gain.
    pub fn minimize(
        &mut self,
        weights: &[f64],
        slopes: &[f64],
        strengths: &[Strength],
        runtime: &Runtime,
    ) -> Result<(Vec<f64>, f64)> {
        if strengths.iter().all(|strength| strength.l1 == 0.0) {
            let downhill: Vec<f64> = slopes.iter().map(|slope| -slope).collect();
            let step = self.solve(&downhill, |_| true, runtime)?;
            let gain =
                0.5 * step.iter().zip(downhill).map(|(step, slope)| step * slope).sum::<f64>();
            return Ok((step, gain));
        }
        let mut lasso = Lasso {
            weights,
            strengths,
            step: vec![0.0; self.size],
            slopes: slopes.to_vec(),
            gain: 0.0,
        };
        for _ in 0..50 {
            runtime.check()?;
            let before = lasso.gain;
            // As many sweeps as cost about one factorisation.
            for _ in 0..2 + self.size / 50 {
                if vectorize!(_ => lasso.sweep(self)) <= 1e-6 * lasso.gain {
                    break;
                }
            }
            // Each round that falls short sets a coefficient to zero, so this ends.
            while !lasso.solve_nonzero(self, runtime)? {
                runtime.check()?;
            }
            if lasso.gain - before <= 1e-3 * lasso.gain {
                break;
            }
        }
        Ok((lasso.step, lasso.gain))
    }
}

struct Lasso<'a> {
    weights: &'a [f64],
    strengths: &'a [Strength],
    step: Vec<f64>,
    /// The model's gradient at the step.
    slopes: Vec<f64>,
    gain: f64,
}

/// How much `slope * d + curvature / 2 * d^2 + l1 * |weight + d|` falls from `d = 0` to `step`.
#[inline(always)]
pub(super) fn gain(strength: Strength, weight: f64, slope: f64, curvature: f64, step: f64) -> f64 {
    let growth = if weight * (weight + step) > 0.0 {
        step * weight.signum()
    } else {
        (weight + step).abs() - weight.abs()
    };
    -(slope * step + strength.l1 * growth) - 0.5 * curvature * step * step
}

impl Lasso<'_> {
    fn at(&self, index: usize) -> f64 {
        self.weights[index] + self.step[index]
    }

    /// Moves one coordinate, and returns the gain.
    #[inline(always)]
    fn advance(&mut self, model: &Quadratic, index: usize, change: f64) -> f64 {
        let (row, weight) = (model.row(index), self.at(index));
        let gain = gain(self.strengths[index], weight, self.slopes[index], row[index], change);
        self.step[index] =
            if change == -weight { -self.weights[index] } else { self.step[index] + change };
        add_scaled(&mut self.slopes, change, row);
        self.gain += gain;
        gain
    }

    #[inline(always)]
    fn sweep(&mut self, model: &Quadratic) -> f64 {
        let mut total = 0.0;
        for index in 0..model.size {
            let change = self.strengths[index].newton_step(
                self.at(index),
                self.slopes[index],
                model.row(index)[index].recip(),
            );
            if change != 0.0 {
                total += self.advance(model, index, change);
            }
        }
        total
    }

    /// Heads for the minimum with the current signs, as far as the model falls. Returns false if
    /// that is where a coefficient becomes zero.
    fn solve_nonzero(&mut self, model: &mut Quadratic, runtime: &Runtime) -> Result<bool> {
        let indices = || 0..self.step.len();
        let downhill: Vec<f64> = indices()
            .map(|index| -self.strengths[index].subgradient(self.at(index), self.slopes[index]))
            .collect();
        let direction = model.solve(
            &downhill,
            |index| self.strengths[index].l1 == 0.0 || self.at(index) != 0.0,
            runtime,
        )?;
        let kinked = indices().filter(|&index| {
            self.strengths[index].l1 > 0.0 && self.at(index) * direction[index] < 0.0
        });
        let mut kinks: Vec<_> = kinked
            .map(|index| (-self.at(index) / direction[index], index))
            .filter(|kink| kink.0 < 1.0)
            .collect();
        kinks.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let curvature: f64 = direction.iter().zip(downhill).map(|(step, pull)| step * pull).sum();
        let (mut length, mut blocked) = (1.0, None);
        for (distance, index) in kinks {
            if length <= distance {
                break;
            }
            // Crossing zero turns L1's pull around, which brings the minimum closer.
            length -= 2.0 * self.strengths[index].l1 * direction[index].abs() / curvature;
            if length <= distance || curvature <= 0.0 {
                (length, blocked) = (distance, Some(index));
                break;
            }
        }
        for (index, direction) in direction.into_iter().enumerate().filter(|entry| entry.1 != 0.0) {
            let change = if blocked == Some(index) { -self.at(index) } else { length * direction };
            vectorize!(_ => self.advance(model, index, change));
        }
        Ok(blocked.is_none())
    }
}
