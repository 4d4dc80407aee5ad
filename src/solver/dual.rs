//! Dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), on the objective plus a damping term
//! `damping / 2 * (w - centre)^2` whose centre follows the coefficients. That term admits a free
//! intercept and pure L1, and it vanishes at the minimum.
//!
//! A column's running sum is `step * (damping * centre - X' slopes)`, and its coefficient is that
//! sum shrunk by `step * l1`.

use super::epochs::{self, Column, Method};
use super::session::{Outcome, Session};
use super::steps::Step;
use crate::Result;
use crate::kernels::table::{Rule, shrink};
use crate::objective::Problem;

struct Dual<const L1: bool>;

impl<const L1: bool> Dual<L1> {
    #[inline(always)]
    fn weight(column: &Column, class: usize) -> f32 {
        if L1 {
            shrink(column.sums[class], column.step.size * column.penalty.0)
        } else {
            column.sums[class]
        }
    }
}

impl<const L1: bool> Method for Dual<L1> {
    #[inline(always)]
    fn rule(&self) -> Rule {
        if L1 { Rule::DualL1 } else { Rule::Dual }
    }

    #[inline(always)]
    fn merge(&self, column: &mut Column, class: usize, moves: [f32; 2], portion: f32) -> f32 {
        column.sums[class] += moves[0] / column.step.sharing;
        let moved = portion * (Self::weight(column, class) - column.centre[class]);
        column.centre[class] += moved;
        column.sums[class] += column.step.size * column.step.damping * moved;
        moved
    }

    #[inline(always)]
    fn retune(&self, column: &mut Column, step: Step) {
        for class in 0..column.sums.len() {
            let mut slope = 0.0;
            if column.step.size > 0.0 {
                // Moving the centre to make up for the new damping keeps the coefficient still.
                let weight;
                (weight, slope) = self.read(column, class);
                if step.damping > 0.0 {
                    column.centre[class] = weight
                        + (column.centre[class] - weight)
                            * (column.step.damping / step.damping).min(4.0);
                }
            }
            column.sums[class] = step.size * (step.damping * column.centre[class] - slope);
        }
        column.step = step;
    }

    #[inline(always)]
    fn extra(&self, column: &Column, _: f32) -> f32 {
        column.step.size * column.penalty.0
    }

    #[inline(always)]
    fn read(&self, column: &Column, class: usize) -> (f32, f32) {
        (
            Self::weight(column, class),
            column.step.damping * column.centre[class] - column.sums[class] / column.step.size,
        )
    }
}

pub(super) fn run(session: &mut Session, problem: &Problem, start: Vec<f64>) -> Result<Outcome> {
    session.begin("dual");
    match session.task.penalty.has_l1() {
        true => epochs::run(session, problem, &Dual::<true>, start, false),
        false => epochs::run(session, problem, &Dual::<false>, start, false),
    }
}
