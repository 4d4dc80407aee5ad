//! Regularisation paths: runs of fits in which each starts from the one before.

mod each;
mod held_out;
mod point;

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use held_out::{HeldOut, Metric};
pub use point::Point;

pub use each::fit_each;

use crate::Result;
use crate::objective::Problem;
use crate::penalty::Penalty;
use crate::runtime::{Runtime, lock};
use crate::solver::{self, Columns, Report, Settings, abreast};

/// The bytes that a coefficient costs. One copy of the indices serves many fits.
const STATE: usize = 200;

/// One problem under a run of penalties.
pub struct Path<'a> {
    /// What to fit.
    pub problem: Problem<'a>,
    /// The penalties, best from the strongest to the weakest.
    pub penalties: Vec<&'a Penalty>,
    /// Where the first fit starts.
    pub start: Option<Point>,
    /// The rows on which to score each fit.
    pub held_out: Option<HeldOut<'a>>,
}

/// One fit of a path.
pub struct Step {
    /// The coefficients.
    pub point: Point,
    /// How the fit went.
    pub report: Report,
    /// Its score on the held-out rows.
    pub score: Option<f64>,
}

/// Follows paths over one matrix, side by side, and returns the steps of each.
///
/// No fit begins once the results take more than `budget` bytes. The caller can then go on from
/// each path's last point, and gets what one call would have given. Each fit runs on `share`.
pub fn trace(
    paths: &[Path],
    settings: &Settings,
    budget: usize,
    share: &Runtime,
    runtime: &Runtime,
) -> Result<Vec<Vec<Step>>> {
    let Some(first) = paths.first() else { return Ok(Vec::new()) };
    let columns = Columns::of(&first.problem, STATE, runtime)?;
    // Taking turns at every step keeps all threads busy to the end, whatever the count of paths.
    let waiting: Mutex<VecDeque<_>> =
        Mutex::new((0..paths.len()).filter(|&at| !paths[at].penalties.is_empty()).collect());
    let results: Vec<Mutex<Vec<Step>>> = paths.iter().map(|_| Mutex::default()).collect();
    let spent = AtomicUsize::new(0);
    runtime.map(0..runtime.threads().min(paths.len()), |_| {
        while spent.load(Relaxed) <= budget {
            let Some(at) = lock(&waiting).pop_front() else { break };
            let mut steps = lock(&results[at]);
            let step = advance(&paths[at], &steps, &columns, settings, share)
                .inspect_err(|_| spent.store(usize::MAX / 2, Relaxed))?;
            spent.fetch_add(step.point.bytes(), Relaxed);
            steps.push(step);
            if steps.len() < paths[at].penalties.len() {
                lock(&waiting).push_back(at);
            }
        }
        Ok(())
    })?;
    Ok(results.iter().map(|steps| std::mem::take(&mut *lock(steps))).collect())
}

/// Like [`trace`], but fits many steps in each pass over the matrix, which is several times faster.
///
/// It takes only some kinds of fit, so each path comes back with as many of its first steps as
/// could be done, possibly none. Starts are ignored.
pub fn trace_abreast(
    paths: &[Path],
    settings: &Settings,
    runtime: &Runtime,
) -> Result<Vec<Vec<Step>>> {
    let mut results: Vec<Vec<Step>> = paths.iter().map(|_| Vec::new()).collect();
    let cells_over = |matrix| {
        let mut cells = Vec::new();
        for (at, path) in paths.iter().enumerate() {
            let suits = |penalty: &&&Penalty| {
                abreast::suits(&Problem { matrix, ..path.problem }, penalty, settings)
            };
            cells.extend(
                (0..path.penalties.iter().take_while(suits).count()).map(|step| (step, at)),
            );
        }
        // Weak penalties take the most epochs, so they go together, and first.
        cells.sort_by(|a, b| b.cmp(a));
        cells
    };
    let pays = |matrix| abreast::pays(matrix, cells_over(matrix).len(), runtime);
    let Some(first) = paths.first().filter(|first| pays(first.problem.matrix)) else {
        return Ok(results);
    };
    let columns = Columns::of(&first.problem, STATE, runtime)?;
    let cells = cells_over(&columns.matrix);
    let posed = cells.iter().map(|&(step, at)| {
        (columns.problem(&paths[at].problem), paths[at].penalties[step].strength.l2)
    });
    let posed: Vec<_> = posed.collect();
    let steps = abreast::fit(&posed, settings, runtime, |index, (values, report), share| {
        finish(&paths[cells[index].1], &columns, values, report, share)
    })?;
    for (done, &(step, at)) in steps.into_iter().zip(&cells).rev() {
        let follows = results[at].len() == step;
        results[at].extend(done.filter(|_| follows));
    }
    Ok(results)
}

fn advance(
    path: &Path,
    done: &[Step],
    columns: &Columns,
    settings: &Settings,
    runtime: &Runtime,
) -> Result<Step> {
    runtime.check()?;
    let problem = columns.problem(&path.problem);
    let penalty = columns.penalty(path.penalties[done.len()])?;
    let last = done.last().map(|step| &step.point).or(path.start.as_ref());
    let start = last.map(|point| point.expand(columns, problem.width())).transpose()?;
    let fit = solver::fit(&problem, &penalty, settings, start.as_deref(), None, runtime)?;
    finish(path, columns, fit.coefficients, fit.report, runtime)
}

fn finish(
    path: &Path,
    columns: &Columns,
    coefficients: Vec<f64>,
    mut report: Report,
    runtime: &Runtime,
) -> Result<Step> {
    let score = path.held_out.as_ref();
    let score =
        score.map(|rows| rows.score(&columns.matrix, &coefficients, runtime)).transpose()?;
    columns.rename(&mut report);
    let used = columns.used.as_deref();
    Ok(Step { score, point: Point::of(coefficients, used, path.problem.width())?, report })
}
