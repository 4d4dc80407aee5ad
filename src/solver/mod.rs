//! The methods that minimise loss plus penalty, and the choice among them.

pub(crate) mod abreast;
mod auto;
mod barrier;
mod columns;
mod curvature;
mod epochs;
mod lbfgs;
mod line_search;
mod newton;
mod report;
mod row_space;
mod separation;
mod session;
mod settings;
mod sgd;
mod stop;
mod task;

use std::time::Instant;

pub(crate) use columns::Columns;
pub use report::{Fit, GapKind, Measurement, Progress, Report, StopReason};
pub use settings::{Callback, Settings, Solver};
pub use sgd::Learner;

use crate::Result;
use crate::error::ensure;
use crate::objective::{DataLoss, Objective, Problem};
use crate::penalty::Penalty;
use crate::runtime::Runtime;
use session::Session;

/// Fits a problem, from `start` if there is one. `callback` follows each iteration.
pub fn fit(
    problem: &Problem,
    penalty: &Penalty,
    settings: &Settings,
    start: Option<&[f64]>,
    callback: Option<Callback>,
    runtime: &Runtime,
) -> Result<Fit> {
    let began = Instant::now();
    check_start(start, (problem.matrix.columns() + 1) * problem.width())?;
    // Roughly the bytes that the likely method keeps for a coefficient.
    let stochastic = matches!(settings.solver, Solver::Auto | Solver::Saga | Solver::Sgd);
    let state = if stochastic && !penalty.has_free_columns() { 100 } else { 400 };
    let kept = Columns::of(problem, state, runtime)?;
    let columns = &kept;
    let mut relay = callback.map(|callback| {
        move |progress: &Progress| {
            let coefficients = &|| columns.widen((progress.coefficients)()?);
            callback(&Progress { coefficients, ..*progress })
        }
    });
    let relay = relay.as_mut().map(|relay| relay as Callback);
    let penalty = columns.penalty(penalty)?;
    let loss = DataLoss::new(columns.problem(problem), runtime)?;
    let session = Session::new(&loss, &penalty, settings, relay, runtime, began)?;
    let start = start.map(|start| columns.narrow(start)).transpose()?;
    let mut fit = auto::run(session, start.as_deref())?;
    fit.coefficients = columns.widen(fit.coefficients)?;
    columns.rename(&mut fit.report);
    Ok(Fit { used: kept.used, ..fit })
}

/// Fits any objective, such as a sum over many machines. Without [`Objective::problem`], only
/// the batch methods are available.
pub fn minimize(
    objective: &dyn Objective,
    penalty: &Penalty,
    settings: &Settings,
    start: Option<&[f64]>,
    callback: Option<Callback>,
    runtime: &Runtime,
) -> Result<Fit> {
    penalty.validate(objective.outline().columns)?;
    check_start(start, objective.outline().size())?;
    auto::run(Session::new(objective, penalty, settings, callback, runtime, Instant::now())?, start)
}

fn check_start(start: Option<&[f64]>, size: usize) -> Result<()> {
    let Some(start) = start else { return Ok(()) };
    ensure!(
        start.len() == size,
        "the warm start has {} coefficients, but the model has {size}",
        start.len()
    );
    ensure!(
        start.iter().all(|value| value.abs() < 1e150),
        "the warm start has coefficients that are not finite"
    );
    Ok(())
}
