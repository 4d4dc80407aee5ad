//! Models that hold back long steps under L1.
//!
//! L1 keeps its slope where the loss has no curvature: along collinear columns, such as a one-hot
//! group, and in a column whose rows are saturated. A step there would be so long that the line
//! search leaves nothing of the other coefficients' steps. The constants took the fewest passes on
//! click logs and on text, each beside unscaled columns.

use super::{Curvature, total_curvature};
use crate::Result;
use crate::penalty::Strength;
use crate::solver::session::{Iterate, Session};

/// How far L1 alone may move a coefficient, as a share of its size or of a typical one's.
const STRIDE: f64 = 0.5;
/// The same within the dense block, as a change of the scores.
const BLOCK_STRIDE: f64 = 0.003;

impl Curvature {
    /// Adds this share of the block's diagonal to it.
    pub fn damp(&mut self, share: f64) {
        if let Some((indices, quadratic)) = &mut self.block {
            (0..indices.len()).for_each(|at| quadratic.stiffen(at, share * quadratic.row(at)[at]));
        }
    }

    /// [`Self::affordable`], with such steps held back unless the model is complete.
    pub fn steadied(session: &Session, iterate: &Iterate) -> Result<Self> {
        let (task, weights) = (session.task, &iterate.coefficients);
        let mut model = Self::affordable(session, iterate)?;
        if model.complete || !task.penalty.has_l1() {
            return Ok(model);
        }
        let [count, sizes] = task.sum(|index, Strength { l1, .. }| {
            let size = if l1 > 0.0 { weights[index].abs() } else { 0.0 };
            [f64::from(size > 0.0), size]
        })?;
        let typical = if sizes > 0.0 { sizes / count } else { f64::INFINITY };
        task.assign(&mut model.flexibility, |index, Strength { l1, .. }, flexibility| {
            flexibility.min(STRIDE * typical.max(weights[index].abs()) / l1)
        })?;
        if let Some((indices, quadratic)) = &mut model.block {
            let total = total_curvature(task, iterate);
            for (at, &index) in indices.iter().enumerate() {
                let l1 = task.strength(index / task.outline.width()).l1;
                let ridge = l1 * (quadratic.row(at)[at] / total).sqrt() / BLOCK_STRIDE;
                quadratic.stiffen(at, if ridge.is_finite() { ridge } else { 0.0 });
            }
        }
        Ok(model)
    }
}
