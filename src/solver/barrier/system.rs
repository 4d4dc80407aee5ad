//! The loss with the barrier's curvature added, for Newton's step to be found in the usual ways.

use crate::Result;
use crate::matrix::Outlier;
use crate::objective::{Depth, Evaluation, HessianPart, Objective, Outline};
use crate::solver::task::Task;

pub(super) struct Stiffened<'a> {
    pub task: Task<'a>,
    /// Added to the Hessian's diagonal. The value and the gradient stay those of the loss.
    pub stiffness: Vec<f64>,
}

impl Objective for Stiffened<'_> {
    fn outline(&self) -> &Outline {
        self.task.outline
    }

    fn evaluate(&self, weights: &[f64], depth: Depth) -> Result<Evaluation> {
        let mut sums = self.task.objective.evaluate(weights, depth)?;
        sums.diagonal.iter_mut().zip(&self.stiffness).for_each(|(entry, more)| *entry += more);
        Ok(sums)
    }

    fn product(&self, weights: &[f64], direction: &[f64]) -> Result<Vec<f64>> {
        let mut product = self.task.objective.product(weights, direction)?;
        let stiffened = |index: usize, _, value| value + self.stiffness[index] * direction[index];
        self.task.assign(&mut product, stiffened)?;
        Ok(product)
    }

    fn hessian(&self, weights: &[f64], part: &HessianPart) -> Result<Vec<f64>> {
        let mut hessian = self.task.objective.hessian(weights, part)?;
        let (width, outline) = (self.task.outline.width(), self.task.outline);
        let columns = part.columns.iter().map(|&column| column as usize).chain([outline.columns]);
        let indices = columns.flat_map(|column| column * width..(column + 1) * width);
        let diagonal = hessian.iter_mut().step_by((part.columns.len() + 1) * width + 1);
        diagonal.zip(indices).for_each(|(entry, index)| *entry += self.stiffness[index]);
        Ok(hessian)
    }

    fn outliers(&self) -> Result<Vec<Outlier>> {
        self.task.objective.outliers()
    }
}
