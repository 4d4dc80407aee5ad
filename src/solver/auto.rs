//! The course of a fit: where it starts, which method runs, and which takes over if that stalls.
//! The choices depend on the problem and on progress, never on the clock.

use super::curvature::{block_cost, is_narrow};
use super::epochs::{Plan, Prospects};
use super::newton::{self, Inner};
use super::session::{Iterate, Outcome, Session};
use super::task::Task;
use super::{
    Fit, GapKind, Settings, Solver, StopReason, barrier, epochs, lbfgs, row_space, separation, sgd,
};
use crate::objective::{DataLoss, Objective, Outline, Problem};
use crate::penalty::Penalty;
use crate::runtime::alloc;
use crate::{Error, Result};

/// Up to this much work in a pass, even hundreds of passes go unnoticed.
const TINY: f64 = 500.0;

/// So many epochs show a hard problem, and cost about as much as Newton's method does.
const LONG: usize = 1000;

/// Whether a Newton step takes a few milliseconds at most, so that all digits are nearly free.
fn is_small(outline: &Outline) -> bool {
    outline.work() <= 5e5 && block_cost(outline, outline.columns, true) <= 5e6
}

/// Whether `max_iter` leaves no room for detours.
fn is_hurried(session: &Session) -> bool {
    session.settings.max_iter.is_some_and(|most| most < 50)
}

/// A start from a fit to a sample of the rows, when they are so many that it lands close.
fn start_from_sample(session: &Session) -> Result<Option<Vec<f64>>> {
    const STRIDE: usize = 17;
    let Task { objective, outline, penalty, runtime, .. } = session.task;
    let rarest =
        outline.class_weights.iter().copied().fold(f64::INFINITY, f64::min) / outline.mean_weight();
    let Some(problem) =
        objective.problem().filter(|_| rarest > (STRIDE * 20 * (outline.columns + 10)) as f64)
    else {
        return Ok(None);
    };
    // Runs of rows are read faster than single ones.
    let positions = (0..problem.count())
        .step_by(8 * STRIDE)
        .flat_map(|first| first..problem.count().min(first + 8));
    let mut rows = alloc::with_capacity(problem.count() / STRIDE + 8, "a sample of the rows")?;
    rows.extend(positions.map(|position| problem.row(position)));
    let sample = DataLoss::new(Problem { rows: Some(&rows), ..*problem }, runtime)?;
    if sample.outline().class_weights.contains(&0.0) {
        return Ok(None);
    }
    let share = 1.0 / STRIDE as f64;
    let penalty = Penalty {
        strength: penalty.strength.scaled(share),
        intercept: penalty.intercept.scaled(share),
        factors: penalty.factors.clone(),
    };
    let settings = Settings { tol: 1e-3, max_iter: Some(12), ..*session.settings };
    let mut inner = session.nested(&sample, &penalty, &settings)?;
    let start = inner.task.cold_start()?;
    let (iterate, reason) = narrow(&mut inner, start, false)?;
    Ok((reason == StopReason::Converged).then_some(iterate.coefficients))
}

/// Few columns: their whole Hessian, from a sample of the rows, guides every step.
fn narrow(session: &mut Session, mut start: Vec<f64>, warm: bool) -> Result<Outcome> {
    if !warm
        && session.limit().is_none()
        && let Some(closer) = start_from_sample(session)?
    {
        start = closer;
    }
    if session.task.penalty.has_l1() {
        newton::run(session, start, Inner::Sampled, false)
    } else {
        lbfgs::run(session, start)
    }
}

fn choose(session: &mut Session, mut start: Vec<f64>, warm: bool, polish: bool) -> Result<Outcome> {
    let task = session.task;
    if is_small(task.outline) {
        return newton::run(session, start, Inner::Cholesky, polish);
    }
    if is_narrow(task.outline) {
        return narrow(session, start, warm);
    }
    // The dual method needs some epochs to recover a warm start.
    let hurried = is_hurried(session);
    let plan = if warm && hurried { None } else { Plan::new(task)? };
    if let Some(plan) = plan.filter(|plan| plan.prospects != Prospects::Poor) {
        return follow(session, plan, start, warm);
    }
    // Under L1, Newton's exact steps win as long as its working sets can be squared.
    if task.penalty.has_l1() && newton::can_square(task.outline) {
        return newton::run(session, start, Inner::Sampled, false);
    }
    if let Some(problem) = task.objective.problem()
        && !hurried
        && row_space::pays(task, problem.matrix)
    {
        start = row_space::improve(session, problem, start)?;
    }
    lbfgs::run(session, start)
}

/// Epochs, unless L-BFGS is quicker or has to take over.
fn follow(session: &mut Session, plan: Plan, start: Vec<f64>, warm: bool) -> Result<Outcome> {
    if plan.prospects == Prospects::Outrun {
        return lbfgs::run(session, start);
    }
    if plan.prospects == Prospects::Doubtful
        && !warm
        && !is_hurried(session)
        && let Some(outcome) = lbfgs::attempt(session, &start)?
    {
        return Ok(outcome);
    }
    match plan.run(session, &start, warm)? {
        Some((stalled, StopReason::Stalled)) => lbfgs::run(session, stalled.coefficients),
        Some(outcome) => confirm(session, outcome),
        None => lbfgs::run(session, start),
    }
}

/// A long fit under L1 has flat directions that can hide from an estimate. Newton's method sees
/// them, so it has the last word.
fn confirm(session: &mut Session, (iterate, reason): Outcome) -> Result<Outcome> {
    let estimated = reason == StopReason::Converged && session.report.gap_kind == GapKind::Estimate;
    let long = session.report.iterations > LONG && session.limit().is_none();
    if long && estimated && session.task.penalty.has_l1() {
        return newton::run(session, iterate.coefficients, Inner::Either, false);
    }
    Ok((iterate, reason))
}

fn run_solver(session: &mut Session, start: Vec<f64>, warm: bool, polish: bool) -> Result<Outcome> {
    let task = session.task;
    let rows = || {
        let advice = "saga and sgd need all rows in one process; use auto, lbfgs or newton";
        task.objective.problem().ok_or_else(|| Error::Invalid(advice.into()))
    };
    match session.settings.solver {
        Solver::Auto => choose(session, start, warm, polish),
        Solver::Lbfgs => lbfgs::run(session, start),
        Solver::Saga => {
            let outcome = epochs::saga(session, rows()?, &start, warm)?;
            confirm(session, outcome)
        }
        Solver::Sgd => sgd::run(session, rows()?, start, warm),
        Solver::Newton => newton::run(session, start, Inner::Either, polish),
        Solver::NewtonCg => newton::run(session, start, Inner::ConjugateGradients, polish),
        Solver::NewtonCholesky => newton::run(session, start, Inner::Cholesky, polish),
    }
}

/// Goes on from a converged iterate where more digits are nearly free.
fn refine(session: &mut Session, converged: Iterate, polished: bool) -> Result<Iterate> {
    let (outline, tol) = (session.task.outline, session.tol);
    session.tol = match session.settings.solver {
        Solver::Sgd => return Ok(converged),
        Solver::Lbfgs | Solver::Saga if outline.work() <= TINY && tol > 1e-11 => 1e-11,
        Solver::Lbfgs | Solver::Saga => return Ok(converged),
        _ if is_small(outline) && !polished => tol,
        _ => return Ok(converged),
    };
    let before = (session.report.last, session.report.gap_kind);
    let start = alloc::copy(&converged.coefficients, "the coefficients")?;
    let (mut refined, reason) = run_solver(session, start, true, true)?;
    if reason == StopReason::Stalled {
        refined = finish(session, refined)?.0;
    }
    session.tol = tol;
    if session.judge_afresh(&refined, None)? == Some(StopReason::Converged) {
        return Ok(refined);
    }
    (session.report.last, session.report.gap_kind) = before;
    Ok(converged)
}

/// Takes over from a method that has stalled.
fn finish(session: &mut Session, mut stalled: Iterate) -> Result<Outcome> {
    let Task { outline, penalty, .. } = session.task;
    // Under L1, Newton's method zigzags unless the problem is small or nearly solved.
    if !penalty.has_l1() || is_small(outline) || session.report.last.gap < 1e-6 {
        let (reached, reason) = newton::run(session, stalled.coefficients, Inner::Either, false)?;
        if reason != StopReason::Stalled || !penalty.has_l1() || session.report.last.gap < 1e-9 {
            return Ok((reached, reason));
        }
        stalled = reached;
    }
    let mut finished = barrier::run(session, &stalled)?;
    if finished.1 == StopReason::Stalled {
        finished = newton::run(session, finished.0.coefficients, Inner::Either, false)?;
    }
    if finished.0.objective <= stalled.objective || finished.1 == StopReason::Converged {
        Ok(finished)
    } else {
        session.conclude(stalled)
    }
}

pub(super) fn run(mut session: Session, start: Option<&[f64]>) -> Result<Fit> {
    let (task, solver, warm) = (session.task, session.settings.solver, start.is_some());
    let mut start =
        start.map_or_else(|| task.cold_start(), |start| alloc::copy(start, "the coefficients"))?;
    if !task.outline.intercept {
        start[task.outline.size() - task.outline.width()..].fill(0.0);
    }
    task.centre(&mut start)?;
    // Polishing would run far along a separating direction, so it waits until none is found.
    let polish = is_small(task.outline) && !task.penalty.has_free_columns();
    let (mut iterate, mut reason) = run_solver(&mut session, start, warm, polish)?;
    if reason == StopReason::Stalled && solver != Solver::Sgd {
        (iterate, reason) = finish(&mut session, iterate)?;
    }
    if task.penalty.has_free_columns()
        && let Some(columns) = separation::find(&session, &iterate, reason)?
    {
        (session.report.separating, reason) = (columns, StopReason::Separation);
    }
    if reason == StopReason::Converged && session.limit().is_none() {
        iterate = refine(&mut session, iterate, polish)?;
    }
    let (mut coefficients, mut report) =
        (iterate.coefficients, std::mem::take(&mut session.report));
    if task.outline.width() > 1 {
        let first = task.outline.size() - task.outline.width();
        task.strength(task.outline.columns).centre(&mut coefficients[first..]);
    }
    let now = session.measure(iterate.objective, 0.0);
    (report.stop_reason, report.last) =
        (reason, super::Measurement { gap: report.last.gap, ..now });
    if let Some(last) = report.history.last_mut() {
        *last = report.last;
    }
    Fit::new(coefficients, &iterate.diagonal, report)
}
