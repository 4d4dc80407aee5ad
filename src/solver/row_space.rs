//! A start for dense rows that are far fewer than the columns.
//!
//! Under an even L2 penalty the best coefficients are a combination of the rows, and a rotation
//! changes nothing. So the Cholesky factor of `X X'` can stand for `X`: it has the same products
//! between rows, and only as many columns as rows.

use super::session::Session;
use super::task::Task;
use super::{Settings, lbfgs};
use crate::kernels::linalg;
use crate::kernels::vector::{add_scaled, add_up};
use crate::matrix::{Entries, Matrix, Values, View};
use crate::objective::{DataLoss, Depth, Problem};
use crate::runtime::{Runtime, alloc, even_ranges};
use crate::{Error, Result};

const PURPOSE: &str = "the products of the rows";
/// With one score, the products of so many rows cost about 75 passes.
const MOST_ROWS: usize = 1500;
/// Columns in one matrix product.
const PANEL: usize = 128;

/// Whether [`improve`] applies, and takes less time than the 50 to 100 passes of a hard fit.
pub(super) fn pays(task: Task, matrix: &Matrix) -> bool {
    let penalty = task.penalty;
    let even = penalty.factors.is_none() && penalty.strength.l2 > 0.0 && !penalty.has_l1();
    let most = MOST_ROWS * task.outline.width().min(2);
    even && !matrix.is_sparse() && matrix.rows() <= most.min(matrix.columns() / 5)
}

/// A matrix's columns, a panel at a time.
struct Panels<'a> {
    view: View<'a>,
    /// Whether columns lose their means, which would cost the products their digits.
    centred: bool,
    runtime: &'a Runtime,
}

impl Panels<'_> {
    /// Each thread's `state`, after `visit` has seen its columns and their means.
    fn fold<T: Send>(
        &self,
        state: impl Fn() -> Result<T> + Sync,
        visit: impl Fn(&mut T, &[f64], &[f64]) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let View { rows, columns, values, .. } = self.view;
        // Together the threads' products have no more entries than the matrix.
        let parts = self.runtime.threads_for(rows * columns).min(columns / rows);
        self.runtime.map(even_ranges(columns, parts), |range| {
            let (mut state, mut panel) = (state()?, alloc::zeros(PANEL * rows, PURPOSE)?);
            for first in range.clone().step_by(PANEL) {
                self.runtime.check()?;
                let mut means = vec![0.0; PANEL.min(range.end - first)];
                let panel = &mut panel[..means.len() * rows];
                for row in 0..rows {
                    for (at, value) in panel[row..].iter_mut().step_by(rows).enumerate() {
                        *value = values.get(row * columns + first + at);
                    }
                }
                for (column, mean) in panel.chunks_exact_mut(rows).zip(&mut means) {
                    if self.centred {
                        *mean = column.iter().sum::<f64>() / rows as f64;
                        column.iter_mut().for_each(|value| *value -= *mean);
                    }
                }
                visit(&mut state, panel, &means)?;
            }
            Ok(state)
        })
    }

    /// The upper triangle `U` with `U' U = X X'`, unless rounding prevents it.
    fn factor(&self) -> Result<Option<Vec<f64>>> {
        let rows = self.view.rows;
        let sums = self.fold(
            || alloc::zeros(rows * rows, PURPOSE),
            |sum, panel, _| {
                linalg::add_gram(sum, 1.0, panel, rows);
                Ok(())
            },
        )?;
        let mut total = add_up(sums);
        // Centred or repeated rows make it singular.
        let ridge = 1e-12 * total.iter().step_by(rows + 1).sum::<f64>() / rows as f64;
        total.iter_mut().step_by(rows + 1).for_each(|entry| *entry += ridge + 1e-12 * *entry);
        Ok(linalg::factor(&mut total, rows, self.runtime)?.then_some(total))
    }

    /// The coefficients that are this combination of the rows, with `intercepts` for the columns
    /// as they were before centring.
    fn combine(&self, shares: &[f64], mut intercepts: Vec<f64>) -> Result<Vec<f64>> {
        let width = intercepts.len();
        let parts = self.fold(
            || Ok((Vec::new(), vec![0.0; width])),
            |(weights, shift), panel, means| {
                let first = weights.len();
                alloc::reserve(weights, means.len() * width, PURPOSE)?;
                weights.resize(first + means.len() * width, 0.0);
                linalg::add_product(&mut weights[first..], panel, shares, width);
                linalg::add_product(shift, means, &weights[first..], width);
                Ok(())
            },
        )?;
        let mut coefficients = alloc::with_capacity((self.view.columns + 1) * width, PURPOSE)?;
        for (weights, shift) in parts {
            coefficients.extend(weights);
            add_scaled(&mut intercepts, -1.0, &shift);
        }
        coefficients.extend(intercepts);
        Ok(coefficients)
    }
}

/// The better of `given` and a fit to the factor.
pub(super) fn improve(
    session: &mut Session,
    problem: &Problem,
    given: Vec<f64>,
) -> Result<Vec<f64>> {
    let given = session.evaluate(given, Depth::Diagonal)?;
    if session.judge(&given, None, |_| Ok(f64::INFINITY))?.is_some() {
        return Ok(given.coefficients);
    }
    let found = match solve(session, problem) {
        Ok(Some(found)) => session.evaluate(found, Depth::Gradient)?,
        Ok(None) | Err(Error::Memory { .. }) => return Ok(given.coefficients),
        Err(error) => return Err(error),
    };
    Ok(if found.objective < given.objective { found } else { given }.coefficients)
}

fn solve(session: &mut Session, problem: &Problem) -> Result<Option<Vec<f64>>> {
    let (task, view) = (session.task, problem.matrix.view());
    let (rows, width, runtime) = (view.rows, task.outline.width(), task.runtime);
    let panels = Panels { view, centred: task.has_free_intercept(), runtime };
    let Some(factor) = panels.factor()? else { return Ok(None) };
    let entry = |row, column| if column <= row { factor[column * rows + row] } else { 0.0 };
    let transposed = (0..rows * rows).map(|at| entry(at / rows, at % rows));
    let values = alloc::collect(transposed, PURPOSE)?;
    let square =
        View { rows, columns: rows, values: Values::F64(&values), entries: Entries::Dense };
    // The factor of huge values can exceed what a matrix may hold.
    let Ok(matrix) = Matrix::new(square, runtime) else { return runtime.check().map(|()| None) };
    let loss = DataLoss::new(Problem { matrix: &matrix, ..*problem }, runtime)?;
    let settings = Settings { tol: session.tol / 1e3, max_iter: Some(2000), ..*session.settings };
    let mut inner = session.nested(&loss, task.penalty, &settings)?;
    let start = inner.task.cold_start()?;
    let mut weights = lbfgs::run(&mut inner, start)?.0.coefficients;
    let intercepts = weights.split_off(rows * width);
    // The combination of the rows that has the same scores.
    let mut shares = alloc::zeros(rows * width, PURPOSE)?;
    linalg::add_product(&mut shares, &values, &weights, width);
    for class in 0..width {
        let mut column: Vec<f64> = shares[class..].iter().step_by(width).copied().collect();
        linalg::solve(&factor, &mut column);
        shares[class..].iter_mut().step_by(width).zip(column).for_each(|(share, new)| *share = new);
    }
    session.name_method("row-space");
    (0..2).for_each(|_| session.count_pass());
    panels.combine(&shares, intercepts).map(Some)
}
