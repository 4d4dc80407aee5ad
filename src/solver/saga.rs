//! Sparse proximal SAGA (Pedregosa, Leblond and Lacoste-Julien, 2017). A visit touches only its
//! row's columns, and each of those takes its share of an epoch's step along the remembered
//! gradient and the penalty.

use super::epochs::{self, Column, Method};
use super::session::{Outcome, Session};
use super::steps::Step;
use crate::Result;
use crate::kernels::table::Rule;
use crate::objective::Problem;

struct Saga;

impl Method for Saga {
    #[inline(always)]
    fn rule(&self) -> Rule {
        Rule::Saga
    }

    #[inline(always)]
    fn merge(&self, column: &mut Column, class: usize, moves: [f32; 2], _: f32) -> f32 {
        let moved = moves[1] / column.step.sharing;
        column.sums[class] += moves[0];
        column.centre[class] += moved;
        moved
    }

    #[inline(always)]
    fn retune(&self, column: &mut Column, step: Step) {
        column.step = step;
    }

    #[inline(always)]
    fn extra(&self, column: &Column, rows: f32) -> f32 {
        column.step.size * (column.step.sharing / rows).min(1.0)
    }

    #[inline(always)]
    fn read(&self, column: &Column, class: usize) -> (f32, f32) {
        let (weight, slope) = (column.centre[class], column.sums[class]);
        // Single visits keep jostling a coefficient that a whole step would set to zero.
        let zero =
            (weight * (column.step.damping + column.penalty.1) - slope - column.penalty.1 * weight)
                .abs()
                <= column.penalty.0;
        (if zero { 0.0 } else { weight }, slope)
    }
}

pub(super) fn run(
    session: &mut Session,
    problem: &Problem,
    start: Vec<f64>,
    warm: bool,
) -> Result<Outcome> {
    session.begin("saga");
    epochs::run(session, problem, &Saga, start, warm)
}
