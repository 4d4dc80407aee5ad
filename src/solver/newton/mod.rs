//! Newton's method (IRLS) with a line search. The step comes from a dense Hessian or from
//! conjugate gradients. Under L1 it is proximal Newton on a working set of columns (Yuan, Ho and
//! Lin, 2012), or conjugate gradients within an orthant once that set is too large to square.

mod conjugate;
mod damping;

pub(super) use conjugate::{Preconditioner, step as conjugate_step};

use super::StopReason;
use super::curvature::{Curvature, LARGEST_BLOCK, best_columns, block_cost};
use super::line_search::{MOST_TRIALS, Orthant, Search};
use super::session::{Iterate, Outcome, Session};
use super::task::Task;
use crate::Result;
use crate::objective::{Depth, Outline};
use crate::runtime::alloc;
use damping::Damping;

/// The most coefficients that `newton-cholesky` takes: 2 GB for each copy of the Hessian.
const LARGEST_HESSIAN: usize = 1 << 14;
/// A step that promises less than this share of the objective only chases rounding.
const POLISHED: f64 = 1e-26;

/// Where the step comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inner {
    /// The exact Hessian, at any size that is allowed.
    Cholesky,
    /// The exact Hessian while it is affordable, and conjugate gradients otherwise.
    Either,
    /// Like `Either`, but the Hessian comes from a sample of the rows.
    Sampled,
    ConjugateGradients,
}

struct Step {
    direction: Vec<f64>,
    decrease: f64,
    model: Curvature,
    /// Whether the direction is the model's own minimum.
    direct: bool,
}

/// Whether every working set under L1 is small enough for a dense Hessian.
pub(super) fn can_square(outline: &Outline) -> bool {
    outline.size().min(outline.rows * outline.width()) <= LARGEST_BLOCK
}

/// The nonzero columns and the most promising others, and whether no other wants to move.
fn working_set(task: Task, iterate: &Iterate) -> (Vec<u32>, bool) {
    let (columns, width) = (task.outline.columns, task.outline.width());
    if !task.penalty.has_l1() {
        return ((0..columns as u32).collect(), true);
    }
    let promise = |column: usize| {
        let strength = task.strength(column);
        (column * width..(column + 1) * width).fold(0.0, |sum, index| {
            match iterate.coefficients[index] {
                0.0 if strength.l1 > 0.0 => {
                    sum + iterate.subgradient(index, strength).powi(2)
                        / (iterate.diagonal[index] + 1e-300)
                }
                _ => f64::INFINITY,
            }
        })
    };
    let nonzero = (0..columns).filter(|&column| promise(column) == f64::INFINITY).count();
    let room = nonzero + (nonzero / 2).max(128 / width).max(8);
    if room >= columns {
        return ((0..columns as u32).collect(), true);
    }
    let set = best_columns(columns, room, promise);
    let complete = set.len() < room;
    (set, complete)
}

/// The columns for a dense Hessian, unless conjugate gradients should do the work.
fn dense_columns(task: Task, iterate: &Iterate, inner: Inner) -> Result<Option<(Vec<u32>, bool)>> {
    if inner == Inner::ConjugateGradients {
        return Ok(None);
    }
    let set = working_set(task, iterate);
    if inner == Inner::Cholesky {
        check_size((set.0.len() + 1) * task.outline.width())?;
        return Ok(Some(set));
    }
    Ok(affords(task.outline, set.0.len(), inner).then_some(set))
}

/// Whether a dense Hessian of so many columns beats conjugate gradients, which take some tens of
/// products for a step, and many more when it is hard.
pub(super) fn affords(outline: &Outline, columns: usize, inner: Inner) -> bool {
    (columns + 1) * outline.width() <= 2 * LARGEST_BLOCK
        && block_cost(outline, columns, inner == Inner::Either) <= 50.0 * outline.work() + 1e8
}

fn check_size(size: usize) -> Result<()> {
    let purpose =
        "the Hessian of solver=\"newton-cholesky\" (\"auto\" and \"newton-cg\" need none)";
    if size > LARGEST_HESSIAN {
        Err(alloc::shortage::<f64>(size.saturating_mul(size), purpose))
    } else {
        Ok(())
    }
}

fn find_step(session: &Session, iterate: &Iterate, inner: Inner, damping: Damping) -> Result<Step> {
    let direct = |mut model: Curvature| {
        model.damp(damping.direct);
        let (direction, decrease) = model.newton_step(session.task, iterate)?;
        Ok(Step { direction, decrease, model, direct: true })
    };
    if let Some((columns, complete)) = dense_columns(session.task, iterate, inner)? {
        let mut model = Curvature::new(session, iterate, Some(columns), inner != Inner::Sampled)?;
        model.hold_the_rest(complete);
        return direct(model);
    }
    let mut model = Curvature::affordable(session, iterate)?;
    if model.is_complete() && session.task.penalty.has_l1() {
        // The preconditioner finds the signs as well, which conjugate gradients cannot.
        return direct(model);
    }
    let (direction, decrease) = conjugate::step(session, iterate, &mut model, damping.conjugate)?;
    Ok(Step { direction, decrease, model, direct: false })
}

/// A single step without L1, and what the quadratic model gains by it.
pub(super) fn direction(session: &Session, iterate: &Iterate) -> Result<(Vec<f64>, f64)> {
    find_step(session, iterate, Inner::Either, Damping::default())
        .map(|step| (step.direction, step.decrease))
}

/// With `polish`, goes on past the tolerance until rounding is all that is left.
pub(super) fn run(
    session: &mut Session,
    mut start: Vec<f64>,
    inner: Inner,
    polish: bool,
) -> Result<Outcome> {
    let task = session.task;
    if inner == Inner::Cholesky && !task.penalty.has_l1() {
        check_size(task.outline.size())?;
    }
    session.evidence.restart(0.1);
    task.centre(&mut start)?;
    let mut iterate = session.evaluate(start, Depth::Coupling)?;
    let (mut promised_before, mut kept): (f64, Option<Curvature>) = (f64::INFINITY, None);
    let mut damping = Damping::new(task);
    loop {
        if session.limit().is_some() {
            damping.direct = 0.0;
        }
        let mut step = match kept.take() {
            Some(mut model) => {
                let (direction, decrease) = model.newton_step(task, &iterate)?;
                Step { direction, decrease, model, direct: true }
            }
            None => find_step(session, &iterate, inner, damping)?,
        };
        let cholesky = step.direct && inner != Inner::ConjugateGradients;
        session.name_method(if cholesky { "newton-cholesky" } else { "newton-cg" });
        let verdict = session.judge(&iterate, None, |session| {
            if damping.direct > 0.0 {
                return Ok(f64::INFINITY);
            }
            if step.direct && step.model.is_complete() {
                return session.estimate(&iterate, &step.model, &step.direction, step.decrease);
            }
            let by_step =
                session.estimate(&iterate, &step.model, &step.direction, step.decrease)?;
            let by_model = match step.direct {
                true => Curvature::new(session, &iterate, None, false)?.estimate(session, &iterate),
                false => step.model.estimate(session, &iterate),
            };
            Ok(by_step.max(by_model?))
        })?;
        let spent = step.decrease <= POLISHED * iterate.objective;
        let polishing = polish
            && verdict == Some(StopReason::Converged)
            && session.limit().is_none()
            && !spent
            && step.decrease < 0.25 * promised_before;
        if let Some(reason) = verdict.filter(|_| !polishing) {
            return Ok((iterate, reason));
        }
        let orthant = (!step.direct).then_some(Orthant { model: &step.model, centred: true });
        let search = Search {
            from: &iterate,
            direction: &step.direction,
            orthant,
            extend_above: 0.3,
            trials: MOST_TRIALS,
            depth: Depth::Coupling,
        };
        // Orthant-wise steps that have not got there by now are zigzagging.
        let zigzag =
            task.penalty.has_l1() && !step.direct && session.evidence.is_slower_than(0.1, 8);
        let stalled =
            zigzag || session.evidence.is_slower_than(0.9, 100) || session.evidence.is_idle(10);
        let Some(next) = (if stalled || spent { None } else { search.run(session)? }) else {
            if std::mem::take(&mut damping.direct) > 0.0 {
                continue;
            }
            if session.evidence.remaining() > 0.0 && !stalled && verdict.is_none() {
                // Nothing more to gain is progress worth knowing about: judge once more with it.
                session.evidence.record(0.0);
                continue;
            }
            return Ok((iterate, verdict.unwrap_or(StopReason::Stalled)));
        };
        let gain = iterate.objective - next.objective;
        session.evidence.record(gain);
        if task.penalty.has_l1() {
            let far = step.direct && gain > session.allowance(next.objective);
            damping.learn(gain / step.decrease, far);
        }
        // So near the minimum the Hessian barely changes, and the same factor gains many digits.
        if polishing
            && step.direct
            && step.model.is_complete()
            && step.decrease < 1e-7 * iterate.objective
            && !task.penalty.has_l1()
        {
            kept = Some(step.model);
        }
        (iterate, promised_before) = (next, step.decrease);
        session.count_iteration(iterate.objective, step.decrease, &|| {
            alloc::copy(&iterate.coefficients, "the coefficients")
        })?;
    }
}
