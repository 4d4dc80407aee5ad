//! SGD as a solver: the [`Learner`], epoch after epoch.

mod learner;
mod store;
mod sweep;

pub use learner::Learner;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::StopReason;
use super::session::{Outcome, Session};
use crate::Result;
use crate::kernels::vector::shrink;
use crate::objective::{Depth, Problem};
use crate::penalty::Strength;
use crate::runtime::alloc;
use learner::check_range;

/// Without `max_iter`, SGD gives up after this many epochs: its error falls only like `1 / t`.
const MOST_EPOCHS: usize = 100;

/// After `e` epochs the model answers `e` copies of the data and the penalty.
pub(super) fn run(
    session: &mut Session,
    problem: &Problem,
    start: Vec<f64>,
    warm: bool,
) -> Result<Outcome> {
    session.name_method("sgd");
    session.evidence.restart(0.5);
    check_range(problem, session.task.outline)?;
    let task = session.task;
    let mut state: Vec<[f32; 2]> = alloc::zeros(start.len(), "the solver's state")?;
    let mut random = Pcg64Mcg::seed_from_u64(session.settings.seed);
    let mut iterate = session.evaluate(start, Depth::Diagonal)?;
    let mut epochs = 0.0;
    if warm {
        state
            .iter_mut()
            .zip(&iterate.diagonal)
            .for_each(|(state, &curvature)| state[0] = curvature as f32);
        epochs = 1.0;
    }
    let mut coefficients = alloc::copy(&iterate.coefficients, "the coefficients")?;
    loop {
        let weary = session.settings.max_iter.is_none() && session.report.iterations >= MOST_EPOCHS;
        let close = super::stop::MARGIN * session.evidence.remaining()
            <= session.allowance(iterate.objective);
        if (weary
            || close
            || session.limit().is_some()
            || super::separation::is_complete(task, &iterate))
            && let Some(reason) =
                session.judge_afresh(&iterate, None)?.or(weary.then_some(StopReason::Stalled))
        {
            return Ok((iterate, reason));
        }
        if epochs > 0.0 {
            // The penalty's next copy arrives at once, ahead of the data's.
            task.assign(&mut coefficients, |index, Strength { l1, l2 }, weight| {
                let firmness = f64::from(state[index][0]) + (epochs + 1.0) * l2;
                if firmness > 0.0 {
                    shrink((firmness - l2) * weight, l1) / firmness
                } else {
                    weight
                }
            })?;
        }
        epochs += 1.0;
        let (weights, intercepts) =
            coefficients.split_at_mut(task.outline.size() - task.outline.width());
        session.count_pass();
        Learner { weights, intercepts, state: &mut state }.epoch(
            problem,
            task.penalty,
            epochs,
            None,
            &mut random,
            task.runtime,
        )?;
        task.centre(&mut coefficients)?;
        let next =
            session.evaluate(alloc::copy(&coefficients, "the coefficients")?, Depth::Diagonal)?;
        // Its progress is noisy and slows like 1 / t, so a step in either direction counts t-fold.
        session.evidence.record(epochs * (iterate.objective - next.objective).abs());
        iterate = next;
        let remaining = session.evidence.remaining();
        session.count_iteration(iterate.objective, remaining, &|| {
            alloc::copy(&iterate.coefficients, "the coefficients")
        })?;
    }
}
