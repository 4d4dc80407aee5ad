//! A problem's derivatives at given coefficients, for statistics that are finished in Python.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{Array, slice};
use super::call::detached;
use super::fit::{PyPenalty, coefficient_array};
use super::problem::{PyProblem, with_problems};
use crate::objective::{DataLoss, Depth, HessianPart, Objective, Problem};
use crate::runtime::Runtime;
use crate::{Result, inference};

type Table<'py> = Bound<'py, PyArray2<f64>>;

/// Runs `work` on the problem without the GIL. Returns its result, and the problem's width.
fn compute<T: Send>(
    py: Python<'_>,
    problem: &PyProblem,
    n_jobs: Option<isize>,
    work: impl FnOnce(&Problem, &Runtime) -> Result<T> + Send,
) -> PyResult<(T, usize)> {
    with_problems(py, [problem], |problems| {
        let result = detached(py, n_jobs, |runtime, _| work(&problems[0], runtime))?;
        Ok((result, problems[0].width()))
    })
}

#[pyfunction]
fn loss_and_gradient<'py>(
    problem: &PyProblem,
    coefficients: Array<'py, f64>,
    n_jobs: Option<isize>,
) -> PyResult<(f64, Table<'py>)> {
    let (py, coefficients) = (coefficients.py(), slice(&coefficients)?);
    let (at, width) = compute(py, problem, n_jobs, |problem, runtime| {
        DataLoss::new(*problem, runtime)?.evaluate(coefficients, Depth::Gradient)
    })?;
    Ok((at.loss, coefficient_array(py, at.gradient, width)?))
}

#[pyfunction]
fn penalty_value(penalty: &PyPenalty, coefficients: Array<f64>, width: usize) -> PyResult<f64> {
    let table = slice(&coefficients)?.chunks_exact(width.max(1));
    let columns = table.len().saturating_sub(1);
    penalty.0.validate(columns)?;
    let terms = table.enumerate().flat_map(|(column, weights)| {
        let strength = penalty.0.at(column, columns);
        weights.iter().map(move |&weight| strength.value(weight))
    });
    Ok(terms.sum())
}

#[pyfunction]
fn full_hessian<'py>(
    problem: &PyProblem,
    coefficients: Array<'py, f64>,
    shifts: Vec<f64>,
    n_jobs: Option<isize>,
) -> PyResult<Table<'py>> {
    let (py, coefficients) = (coefficients.py(), slice(&coefficients)?);
    let (hessian, _) = compute(py, problem, n_jobs, |problem, runtime| {
        let part = HessianPart::exact((0..problem.matrix.columns() as u32).collect());
        DataLoss::new(*problem, runtime)?.hessian(coefficients, &HessianPart { shifts, ..part })
    })?;
    coefficient_array(py, hessian, coefficients.len())
}

#[pyfunction]
fn gradient_products<'py>(
    problem: &PyProblem,
    coefficients: Array<'py, f64>,
    shifts: Vec<f64>,
    n_jobs: Option<isize>,
) -> PyResult<Table<'py>> {
    let (py, coefficients) = (coefficients.py(), slice(&coefficients)?);
    let (products, _) = compute(py, problem, n_jobs, |problem, runtime| {
        inference::gradient_products(problem, coefficients, &shifts, runtime)
    })?;
    coefficient_array(py, products, coefficients.len())
}

#[pyfunction]
fn deviations<'py>(
    py: Python<'py>,
    problem: &PyProblem,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(compute(py, problem, n_jobs, inference::deviations)?.0.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(loss_and_gradient, module)?)?;
    module.add_function(wrap_pyfunction!(penalty_value, module)?)?;
    module.add_function(wrap_pyfunction!(full_hessian, module)?)?;
    module.add_function(wrap_pyfunction!(gradient_products, module)?)?;
    module.add_function(wrap_pyfunction!(deviations, module)?)
}
