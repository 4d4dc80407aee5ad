//! A preconditioner for the barrier's systems: the sparse factor of the Hessian's strong terms.
//!
//! Where a weak L1 penalty is hard, a few rows have nearly all of the curvature, and nearly equal
//! rows leave thousands of flat directions. On text the factor spares 95% of the products.

use crate::Result;
use crate::kernels::sparse_factor::SparseFactor;
use crate::objective::{Problem, strong_terms};
use crate::solver::newton::{Preconditioner, conjugate_step};
use crate::solver::session::{Iterate, Session};
use crate::solver::task::Task;

/// Measured, in the time that a Hessian product takes for each stored value: an entry of an outer
/// product, one of their sum, a multiplication in factoring, and a value of the factor in solving.
const PAIR_COST: f64 = 2.0;
const ENTRY_COST: f64 = 30.0;
const MULTIPLICATION_COST: f64 = 0.08;
const SOLVING_COST: f64 = 0.5;
/// The most that building a factor may cost, in products.
const BUDGET: f64 = 300.0;
/// So many entries of outer products can take 400 MB, and half a second to order.
const MOST_PAIRS: f64 = 8e6;

struct Skeleton<'a> {
    factor: SparseFactor,
    diagonal: &'a [f64],
}

impl Preconditioner for Skeleton<'_> {
    fn apply(&mut self, task: Task, vector: &mut [f64], _: &[bool]) -> Result<()> {
        let solution = self.factor.solve(vector);
        task.assign(vector, |index, _, value| value / self.diagonal[index].max(1e-280))?;
        solution.for_each(|(index, value)| vector[index] = value);
        Ok(())
    }

    fn is_complete(&self) -> bool {
        false
    }
}

/// How many times its coefficient's own stiffness a term must be, to count as strong. It settles
/// where the factor and the products take similar time.
pub(super) struct Threshold(f64);

impl Default for Threshold {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Threshold {
    /// Newton's step, and what the quadratic model gains by it. `stiffness` is the barrier's part
    /// of the Hessian, and `floor` a curvature that matters even where that is none.
    pub fn step(
        &mut self,
        session: &Session,
        problem: &Problem,
        iterate: &Iterate,
        stiffness: &[f64],
        floor: f64,
    ) -> Result<(Vec<f64>, f64)> {
        let task = session.task;
        // The vectors of conjugate gradients count too.
        let product = task.outline.work() + 4.0 * task.outline.size() as f64;
        let diagonal = task.vector(|index, strength| iterate.diagonal[index] + strength.l2)?;
        let most_pairs = (BUDGET * product / PAIR_COST).min(MOST_PAIRS) as usize;
        let mut leap = 2.0;
        let (factor, pairs) = loop {
            let bars =
                task.vector(|index, strength| self.0 * (stiffness[index] + strength.l2 + floor))?;
            session.count_pass();
            let (weights, runtime) = (&iterate.coefficients, task.runtime);
            let mut rest = task.vector(|index, strength| stiffness[index] + strength.l2)?;
            let terms = strong_terms(problem, weights, &bars, &mut rest, most_pairs, runtime)?;
            let (pairs, budget) = (terms.pairs, BUDGET * product / MULTIPLICATION_COST);
            if pairs <= most_pairs
                && let Some(factor) = SparseFactor::new(terms, &rest, budget, runtime)?
            {
                break (factor, pairs);
            }
            // With no terms left, the factor is empty and cannot fail.
            (self.0, leap) = (self.0 * leap, 1.5 * leap);
        };
        let building = PAIR_COST * pairs as f64
            + ENTRY_COST * factor.entries as f64
            + MULTIPLICATION_COST * factor.multiplications;
        let (solving, before) = (SOLVING_COST * factor.stored() as f64, session.passes());
        let mut skeleton = Skeleton { factor, diagonal: &diagonal };
        let step = conjugate_step(session, iterate, &mut skeleton, 0.0)?;
        let products = (session.passes() - before) as f64;
        // A better factor also gives a truer step, so it gets twice the products' time.
        let balance = (building + solving * products) / (2.0 * product * (products + 10.0));
        self.0 = (self.0 * balance.sqrt().clamp(0.4, 2.0)).max(1e-3);
        Ok(step)
    }
}
