//! The way out of L1 problems on which other methods creep or zigzag: a primal-dual interior-point
//! method (Koh, Kim and Boyd, 2007, have the primal one). It has no kinks to trip over, and takes
//! some tens of Newton steps however weak the penalty.

mod skeleton;
mod split;
mod system;

use super::line_search;
use super::newton::{self, Inner};
use super::session::{Iterate, Outcome, Session};
use super::stop::MARGIN;
use super::task::Task;
use crate::Result;
use crate::objective::Depth;
use crate::penalty::{Penalty, Strength};
use crate::runtime::alloc;
use skeleton::Threshold;
use split::Splits;
use system::Stiffened;

/// The hardest fits that were tried took a third of this.
const MOST_STEPS: usize = 300;

/// Newton's step towards the point of the central path with the barrier weight `mu`, and what the
/// quadratic model gains by it. The model is blind to rows that have no curvature yet, so
/// `damping` holds back steps as large as the coefficients themselves.
fn direction(
    session: &Session,
    iterate: &Iterate,
    splits: &Splits,
    (mu, damping): (f64, f64),
    threshold: &mut Threshold,
) -> Result<(Vec<f64>, f64)> {
    let (task, weights) = (session.task, &iterate.coefficients);
    let [pull, sizes, squares] = task.sum(|index, Strength { l1, .. }| {
        let size = if l1 > 0.0 { weights[index].abs() } else { 0.0 };
        [l1 * size, size, size * size]
    })?;
    let large = if squares > 0.0 { squares / sizes } else { f64::INFINITY };
    let stiffness = task.vector(|index, Strength { l1, .. }| {
        splits.stiffness(index) + damping * l1 / large.max(weights[index].abs())
    })?;
    let at = Iterate {
        coefficients: alloc::copy(weights, "the coefficients")?,
        gradient: task.vector(|index, _| iterate.gradient[index] + splits.slope(index, mu))?,
        diagonal: task.vector(|index, _| iterate.diagonal[index] + stiffness[index])?,
        coupling: alloc::copy(&iterate.coupling, "the solver's vectors")?,
        ..*iterate
    };
    let smooth = |strength| Strength { l1: 0.0, ..strength };
    let penalty = Penalty {
        strength: smooth(task.penalty.strength),
        intercept: smooth(task.penalty.intercept),
        factors: task.penalty.factors.clone(),
    };
    let system = Stiffened { task, stiffness };
    let mut inner = session.nested(&system, &penalty, session.settings)?;
    inner.task.levels = false;
    let step = match task.objective.problem() {
        Some(problem) if !newton::affords(task.outline, task.outline.columns, Inner::Either) => {
            // The curvature at which L1 alone would move a large coefficient by its own size.
            let floor = (pull / squares).max(1e-280);
            threshold.step(&inner, problem, &at, &system.stiffness, floor)?
        }
        _ => newton::direction(&inner, &at)?,
    };
    session.absorb(&inner);
    Ok(step)
}

/// Goes as far along `direction` as the barrier lets the objective fall. Returns the share of it.
fn advance(
    session: &Session,
    iterate: &mut Iterate,
    splits: &mut Splits,
    direction: &[f64],
    mu: f64,
) -> Result<Option<f64>> {
    let task = session.task;
    let (mut length, dual_length) = splits.room(direction, mu);
    for _ in 0..line_search::MOST_TRIALS {
        let point = task.vector(|index, _| iterate.coefficients[index] + length * direction[index]);
        let trial = session.evaluate(point?, Depth::Coupling)?;
        let [beyond_l1] = task.sum(|index, strength| {
            let growth = trial.coefficients[index].abs() - iterate.coefficients[index].abs();
            [splits.change(index, direction[index], mu, length) - strength.l1 * growth]
        })?;
        if trial.objective + beyond_l1 <= iterate.objective * (1.0 + line_search::NOISE) {
            splits.advance(direction, mu, length, dual_length);
            *iterate = trial;
            return Ok(Some(length));
        }
        length /= 2.0;
    }
    Ok(None)
}

/// The duality gap by the slacks, and the effect of their missing the gradient, which short and
/// inexact steps leave behind.
fn gaps(task: Task, iterate: &Iterate, splits: &Splits) -> Result<[f64; 2]> {
    let [gap, mismatch] = task.sum(|index, strength| {
        let (weight, dual) = (iterate.coefficients[index], splits.dual(index));
        [strength.l1 * weight.abs() - dual * weight, (iterate.gradient[index] + dual) * weight]
    })?;
    Ok([gap, mismatch.abs()])
}

/// The iterate with the zeros that it is heading for.
fn sparsen(session: &Session, iterate: &Iterate, splits: &Splits) -> Result<Iterate> {
    let coefficients = session.task.vector(|index, _| {
        if splits.vanishes(index, iterate.diagonal[index]) {
            0.0
        } else {
            iterate.coefficients[index]
        }
    })?;
    session.evaluate(coefficients, Depth::Coupling)
}

/// Starts from where another method has given up.
pub(super) fn run(session: &mut Session, start: &Iterate) -> Result<Outcome> {
    session.name_method("barrier");
    session.evidence.forget_progress();
    let task = session.task;
    // Too low a weight costs many short steps, and too high a one only a few.
    let [nonzero] = task.sum(|index, _| [f64::from(start.coefficients[index] != 0.0)])?;
    let excess = start.objective * session.report.last.gap.clamp(1e-3, 0.1);
    let mut splits = Splits::new(task, &start.coefficients, excess / nonzero.max(1.0))?;
    let coefficients = alloc::copy(&start.coefficients, "the coefficients")?;
    let mut iterate = session.evaluate(coefficients, Depth::Coupling)?;
    let (mut threshold, mut shrink, mut damping) = (Threshold::default(), 0.2, 0.3);
    for _ in 0..MOST_STEPS {
        let mu = shrink * splits.complementarity();
        let spent = mu * (task.outline.size() as f64) < 1e-14 * iterate.objective;
        if spent || session.limit().is_some() {
            break;
        }
        let (direction, decrease) =
            direction(session, &iterate, &splits, (mu, damping), &mut threshold)?;
        let Some(length) = advance(session, &mut iterate, &mut splits, &direction, mu)? else {
            break;
        };
        let [gap, mismatch] = gaps(task, &iterate, &splits)?;
        // The weight waits for an iterate that is far from the path, or later steps stay short.
        shrink = match length {
            0.5.. => 0.2f64,
            0.2.. => 0.5,
            _ => 0.9,
        }
        .max((0.5 * mismatch / gap).min(1.0));
        let excess = MARGIN * (gap + mismatch + decrease);
        damping = (excess / iterate.objective).sqrt().min(1.0);
        session.count_iteration(iterate.objective, excess, &|| {
            alloc::copy(&iterate.coefficients, "the coefficients")
        })?;
        if excess <= session.allowance(iterate.objective) {
            let sparse = sparsen(session, &iterate, &splits)?;
            let excess = excess + (sparse.objective - iterate.objective).max(0.0);
            if let Some(reason) = session.judge(&sparse, None, |_| Ok(excess))? {
                return Ok((sparse, reason));
            }
        }
    }
    let sparse = sparsen(session, &iterate, &splits)?;
    session.conclude(sparse)
}
