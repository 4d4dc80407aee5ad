//! Fitting from Python.

use numpy::{
    Element, IntoPyArray, PyArray2, PyArrayDyn, PyArrayMethods, PyReadwriteArrayDyn,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Array, optional_slice, slice};
use super::call::{Interpreter, detached};
use super::problem::{PyProblem, with_problems};
use crate::Result;
use crate::kernels::Real;
use crate::objective::Problem;
use crate::penalty::{Penalty, Strength};
use crate::runtime::alloc;
use crate::solver::Learner;
use crate::solver::{self, Callback, Fit, GapKind, Progress, Report, Settings, StopReason};

#[pyclass(name = "Penalty", module = "fastlogit._fastlogit", frozen)]
pub struct PyPenalty(pub Penalty);

#[pymethods]
impl PyPenalty {
    #[new]
    #[pyo3(signature = (l1, l2, factors=None, intercept=(0.0, 0.0)))]
    fn new(l1: f64, l2: f64, factors: Option<Array<f64>>, intercept: (f64, f64)) -> PyResult<Self> {
        let factors =
            optional_slice(&factors)?.map(|factors| alloc::copy(factors, "the penalty factors"));
        let intercept = Strength { l1: intercept.0, l2: intercept.1 };
        Ok(Self(Penalty {
            strength: Strength { l1, l2 },
            factors: factors.transpose()?,
            intercept,
        }))
    }
}

#[pyclass(name = "Settings", module = "fastlogit._fastlogit", frozen)]
pub struct PySettings {
    pub settings: Settings,
    pub n_jobs: Option<isize>,
}

#[pymethods]
impl PySettings {
    #[new]
    #[pyo3(signature = (solver="auto", tol=1e-4, max_iter=None, seed=0, n_jobs=None))]
    fn new(
        solver: &str,
        tol: f64,
        max_iter: Option<usize>,
        seed: u64,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        Ok(Self { settings: Settings { solver: solver.parse()?, tol, max_iter, seed }, n_jobs })
    }
}

pub fn report_dict<'py>(py: Python<'py>, report: &Report) -> PyResult<Bound<'py, PyDict>> {
    let stop_reason = match report.stop_reason {
        StopReason::Converged => "converged",
        StopReason::MaxIter => "max_iter",
        StopReason::Stalled => "stalled",
        StopReason::Separation => "separation",
        StopReason::Callback => "callback",
    };
    let history = report.history.iter().map(|at| (at.seconds, at.passes, at.objective, at.gap));
    let dict = PyDict::new(py);
    dict.set_item("solver", report.methods.join("+"))?;
    dict.set_item("converged", report.stop_reason == StopReason::Converged)?;
    dict.set_item("stop_reason", stop_reason)?;
    dict.set_item("objective", report.last.objective)?;
    dict.set_item("gap", report.last.gap)?;
    dict.set_item(
        "gap_kind",
        if report.gap_kind == GapKind::Duality { "duality gap" } else { "estimate" },
    )?;
    dict.set_item("iterations", report.iterations)?;
    dict.set_item("passes", report.last.passes)?;
    dict.set_item("seconds", report.last.seconds)?;
    dict.set_item("threads", report.threads)?;
    dict.set_item("history", history.collect::<Vec<_>>())?;
    dict.set_item("separating", &report.separating)?;
    Ok(dict)
}

/// Coefficients as an array with one row for each column, and a last one for the intercepts.
pub fn coefficient_array(
    py: Python<'_>,
    values: Vec<f64>,
    width: usize,
) -> PyResult<Bound<'_, PyArray2<f64>>> {
    let rows = values.len() / width;
    values.into_pyarray(py).reshape([rows, width])
}

pub type Fitted<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyDict>);

pub fn fitted(py: Python<'_>, fit: Fit, width: usize) -> PyResult<Fitted<'_>> {
    let report = report_dict(py, &fit.report)?;
    let used = fit.used.map(|used| used.into_pyarray(py));
    report.set_item("curvature", (used, fit.curvature.into_pyarray(py)))?;
    Ok((coefficient_array(py, fit.coefficients, width)?, report))
}

/// Runs `solve` with a callback that calls the Python function `progress`, if there is one.
pub fn with_progress<T>(
    interpreter: &Interpreter,
    progress: Option<&Py<PyAny>>,
    with_coefficients: bool,
    width: usize,
    solve: impl FnOnce(Option<Callback>) -> Result<T>,
) -> Result<T> {
    let Some(progress) = progress else { return solve(None) };
    solve(Some(&mut |at: &Progress| {
        let coefficients = with_coefficients.then(at.coefficients).transpose()?;
        interpreter.attach(|py| {
            let coefficients =
                coefficients.map(|values| coefficient_array(py, values, width)).transpose()?;
            progress
                .call1(py, (at.iterations, at.now.objective, at.now.gap, coefficients))?
                .is_truthy(py)
        })
    }))
}

#[pyfunction]
#[pyo3(signature = (
    problem, penalty, settings, start=None, progress=None, progress_coefficients=false
))]
fn fit<'py>(
    py: Python<'py>,
    problem: &PyProblem,
    penalty: &PyPenalty,
    settings: &PySettings,
    start: Option<Array<f64>>,
    progress: Option<Py<PyAny>>,
    progress_coefficients: bool,
) -> PyResult<Fitted<'py>> {
    let start = optional_slice(&start)?;
    with_problems(py, [problem], |problems| {
        let width = problems[0].width();
        let fit = detached(py, settings.n_jobs, |runtime, interpreter| {
            with_progress(
                interpreter,
                progress.as_ref(),
                progress_coefficients,
                width,
                |callback| {
                    solver::fit(
                        &problems[0],
                        &penalty.0,
                        &settings.settings,
                        start,
                        callback,
                        runtime,
                    )
                },
            )
        })?;
        fitted(py, fit, width)
    })
}

#[pyfunction]
#[pyo3(signature = (problems, penalty, settings, starts=None))]
fn fit_each<'py>(
    py: Python<'py>,
    problems: Vec<Py<PyProblem>>,
    penalty: &PyPenalty,
    settings: &PySettings,
    starts: Option<Vec<Array<f64>>>,
) -> PyResult<Vec<Fitted<'py>>> {
    let starts = starts.iter().flatten().map(slice).collect::<PyResult<Vec<_>>>()?;
    with_problems(py, problems.iter().map(Py::get), |problems| {
        let fits = detached(py, settings.n_jobs, |runtime, _| {
            crate::path::fit_each(problems, &penalty.0, &settings.settings, &starts, runtime)
        })?;
        fits.into_iter()
            .zip(problems)
            .map(|(fit, problem)| fitted(py, fit, problem.width()))
            .collect()
    })
}

fn writable<'a, T: Element>(array: &'a mut PyReadwriteArrayDyn<'_, T>) -> PyResult<&'a mut [T]> {
    let ordered = array.is_c_contiguous();
    array
        .as_slice_mut()
        .ok()
        .filter(|_| ordered)
        .ok_or_else(|| PyValueError::new_err("expected an aligned, C-ordered array"))
}

/// A short sweep runs in place and to its end. A long one runs on copies, so that it can be
/// interrupted and still leave the model alone.
fn learn_whole<W: Real>(
    py: Python<'_>,
    problem: &Problem,
    penalty: &Penalty,
    settings: &PySettings,
    mut model: Learner<W>,
) -> PyResult<Report> {
    detached(py, settings.n_jobs, |runtime, _| {
        if problem.matrix.stored() * problem.width() < 1 << 24 {
            return model.learn(
                problem,
                penalty,
                &settings.settings,
                &crate::runtime::Runtime::new(settings.n_jobs),
            );
        }
        const PURPOSE: &str = "a copy of the model";
        let (mut weights, mut state) =
            (alloc::copy(model.weights, PURPOSE)?, alloc::copy(model.state, PURPOSE)?);
        let mut intercepts = model.intercepts.to_vec();
        let mut copy =
            Learner { weights: &mut weights, intercepts: &mut intercepts, state: &mut state };
        let report = copy.learn(problem, penalty, &settings.settings, runtime)?;
        model.weights.copy_from_slice(&weights);
        model.intercepts.copy_from_slice(&intercepts);
        model.state.copy_from_slice(&state);
        Ok(report)
    })
}

#[pyfunction]
fn learn<'py>(
    problem: &PyProblem,
    penalty: &PyPenalty,
    settings: &PySettings,
    coefficients: Bound<'py, PyAny>,
    mut intercepts: PyReadwriteArrayDyn<f64>,
    mut state: PyReadwriteArrayDyn<f32>,
) -> PyResult<Bound<'py, PyDict>> {
    let py = coefficients.py();
    let (intercepts, state) = (writable(&mut intercepts)?, writable(&mut state)?.as_chunks_mut().0);
    let report =
        with_problems(py, [problem], |problems| match coefficients.cast::<PyArrayDyn<f32>>() {
            Ok(weights) => learn_whole(
                py,
                &problems[0],
                &penalty.0,
                settings,
                Learner { weights: writable(&mut weights.try_readwrite()?)?, intercepts, state },
            ),
            Err(_) => {
                let mut weights = coefficients.cast::<PyArrayDyn<f64>>()?.try_readwrite()?;
                learn_whole(
                    py,
                    &problems[0],
                    &penalty.0,
                    settings,
                    Learner { weights: writable(&mut weights)?, intercepts, state },
                )
            }
        })?;
    report_dict(py, &report)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPenalty>()?;
    module.add_class::<PySettings>()?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(fit_each, module)?)?;
    module.add_function(wrap_pyfunction!(learn, module)?)
}
