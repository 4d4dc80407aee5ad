//! The methods that minimise loss plus penalty, and the choice among them.

mod auto;
mod barrier;
mod conjugate;
mod copies;
mod curvature;
mod epochs;
mod lbfgs;
mod learner;
mod line_search;
mod mend;
mod newton;
mod quadratic;
mod report;
mod schedule;
mod separation;
mod session;
mod settings;
mod sgd;
mod steps;
mod stop;
mod sweep;

use std::time::Instant;

pub use learner::Learner;
pub use report::{Fit, GapKind, Measurement, Progress, Report, StopReason};
pub use settings::{Callback, Settings, Solver};
pub(crate) use stop::coefficient_limit;

use crate::Result;
use crate::error::ensure;
use crate::objective::{DataLoss, Objective, Problem};
use crate::penalty::Penalty;
use crate::runtime::{Runtime, alloc};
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
    let (columns, width) = (problem.matrix.columns(), problem.width());
    penalty.validate(columns)?;
    check_start(start, (columns + 1) * width)?;
    let Some(used) = worthwhile_columns(problem, penalty, settings, runtime)? else {
        let loss = DataLoss::new(*problem, runtime)?;
        return auto::run(Session::new(&loss, penalty, settings, callback, runtime, began)?, start);
    };
    let matrix = problem.matrix.renumbered(&used, runtime)?;
    let kept = || used.iter().map(|&column| column as usize).chain([columns]);
    let widen = |narrow: &[f64]| -> Result<Vec<f64>> {
        let mut wide = alloc::zeros((columns + 1) * width, "the coefficients")?;
        for (column, values) in kept().zip(narrow.chunks_exact(width)) {
            wide[column * width..][..width].copy_from_slice(values);
        }
        Ok(wide)
    };
    let narrow = |wide: &[f64]| -> Result<Vec<f64>> {
        let mut narrow = alloc::with_capacity((used.len() + 1) * width, "the coefficients")?;
        kept().for_each(|column| narrow.extend_from_slice(&wide[column * width..][..width]));
        Ok(narrow)
    };
    let mut relay = callback.map(|callback| {
        |progress: &Progress| {
            callback(&Progress {
                coefficients: &|| widen(&(progress.coefficients)()?),
                ..*progress
            })
        }
    });
    let relay = relay.as_mut().map(|relay| relay as Callback);
    let (loss, penalty) = (
        DataLoss::new(Problem { matrix: &matrix, ..*problem }, runtime)?,
        penalty.restricted(&used)?,
    );
    let session = Session::new(&loss, &penalty, settings, relay, runtime, began)?;
    let mut fit = auto::run(session, start.map(narrow).transpose()?.as_deref())?;
    fit.coefficients = widen(&fit.coefficients)?;
    fit.report.separating.iter_mut().for_each(|column| *column = used[*column] as usize);
    Ok(Fit { used: Some(alloc::copy(&used, "the columns in use")?), ..fit })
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

/// The columns in use, if the solver's state for the others would outweigh a copy of the indices.
fn worthwhile_columns(
    problem: &Problem,
    penalty: &Penalty,
    settings: &Settings,
    runtime: &Runtime,
) -> Result<Option<Vec<u32>>> {
    let matrix = problem.matrix;
    let many_passes = !auto::expects_few_passes(penalty, settings);
    // Roughly what the likely method keeps for each column.
    let bytes_per_column = problem.width() * if many_passes { 400 } else { 100 };
    let pays = |dropped: usize| {
        dropped * bytes_per_column > 4 * matrix.stored() && 4 * dropped > matrix.columns()
    };
    // Finding out costs a pass, so the saving must be plausible first.
    if !matrix.is_sparse() || !pays(matrix.columns() / 2) {
        return Ok(None);
    }
    let mut used = matrix.used_columns(runtime)?;
    if used.is_empty() {
        used.push(0);
    }
    Ok(pays(matrix.columns() - used.len()).then_some(used))
}
