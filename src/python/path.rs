//! Regularisation paths from Python.

use numpy::IntoPyArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, optional_slice, slice};
use super::call::detached;
use super::fit::{PyPenalty, PySettings, coefficient_array, report_dict};
use super::problem::{PyProblem, with_problems};
use crate::Result;
use crate::path::{self, HeldOut, Metric, Path, Point, Step};
use crate::runtime::{Runtime, alloc};

#[derive(FromPyObject)]
struct PyPath<'py> {
    problem: Py<PyProblem>,
    penalties: Vec<Py<PyPenalty>>,
    start: Option<(Option<Array<'py, u32>>, Array<'py, f64>)>,
    held_out: Option<(Py<PyProblem>, String, Vec<f64>)>,
}

impl PyPath<'_> {
    fn start(&self) -> PyResult<Option<Point>> {
        const PURPOSE: &str = "the start of a path";
        let Some((columns, values)) = &self.start else { return Ok(None) };
        let columns = optional_slice(columns)?.map(|columns| alloc::copy(columns, PURPOSE));
        let values = alloc::copy(slice(values)?, PURPOSE)?;
        Ok(Some(Point { columns: columns.transpose()?, values }))
    }
}

fn metric(name: &str) -> PyResult<Metric> {
    match name {
        "neg_log_loss" => Ok(Metric::NegLogLoss),
        "accuracy" => Ok(Metric::Accuracy),
        _ => Err(PyValueError::new_err(format!("unknown metric {name:?}"))),
    }
}

type Traced<'py> = Vec<Vec<Bound<'py, PyAny>>>;

/// Borrows the paths for `work`, and converts its steps.
fn follow<'py>(
    py: Python<'py>,
    paths: &[PyPath<'py>],
    settings: &PySettings,
    work: impl FnOnce(&[Path], &Runtime) -> Result<Vec<Vec<Step>>> + Send,
) -> PyResult<Traced<'py>> {
    let pairs = paths.iter().flat_map(|path| {
        [path.problem.get(), path.held_out.as_ref().map_or(&path.problem, |rows| &rows.0).get()]
    });
    with_problems(py, pairs, |problems| {
        let mut borrowed = Vec::new();
        for (path, &[problem, rows]) in paths.iter().zip(problems.as_chunks().0) {
            let held_out = path.held_out.as_ref().map(|(_, name, shift)| {
                metric(name).map(|metric| HeldOut { problem: rows, metric, shift: shift.clone() })
            });
            borrowed.push(Path {
                problem,
                penalties: path.penalties.iter().map(|penalty| &penalty.get().0).collect(),
                start: path.start()?,
                held_out: held_out.transpose()?,
            });
        }
        let traced = detached(py, settings.n_jobs, |runtime, _| work(&borrowed, runtime))?;
        let convert = |(steps, path): (Vec<Step>, &Path)| {
            let steps = steps.into_iter().map(|step| {
                let columns = step.point.columns.map(|columns| columns.into_pyarray(py));
                let values = coefficient_array(py, step.point.values, path.problem.width())?;
                let fields = (columns, values, report_dict(py, &step.report)?, step.score);
                Ok(fields.into_pyobject(py)?.into_any())
            });
            steps.collect()
        };
        traced.into_iter().zip(&borrowed).map(convert).collect()
    })
}

#[pyfunction]
fn trace<'py>(
    py: Python<'py>,
    paths: Vec<PyPath<'py>>,
    settings: &PySettings,
    budget: usize,
    side_by_side: usize,
) -> PyResult<Traced<'py>> {
    follow(py, &paths, settings, |paths, runtime| {
        path::trace(paths, &settings.settings, budget, &runtime.shared_among(side_by_side), runtime)
    })
}

#[pyfunction]
fn trace_abreast<'py>(
    py: Python<'py>,
    paths: Vec<PyPath<'py>>,
    settings: &PySettings,
) -> PyResult<Traced<'py>> {
    follow(py, &paths, settings, |paths, runtime| {
        path::trace_abreast(paths, &settings.settings, runtime)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(trace, module)?)?;
    module.add_function(wrap_pyfunction!(trace_abreast, module)?)
}
