//! The data of a fit, as Python holds it between calls.

use numpy::{PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Array, Parts, optional_slice, slice};
use super::call::detached;
use crate::matrix::{Findings, Matrix};
use crate::objective::Problem;

/// A borrowed matrix, validated once.
#[pyclass(name = "Matrix", module = "fastlogit._fastlogit", frozen)]
pub struct PyMatrix {
    parts: Py<PyAny>,
    findings: Findings,
    #[pyo3(get)]
    shape: (usize, usize),
}

#[pymethods]
impl PyMatrix {
    #[new]
    #[pyo3(signature = (parts, n_jobs=None))]
    fn new(parts: Bound<'_, PyAny>, n_jobs: Option<isize>) -> PyResult<Self> {
        let arrays: Parts = parts.extract()?;
        let view = arrays.view()?;
        let findings =
            detached(parts.py(), n_jobs, |runtime, _| Matrix::new(view, runtime))?.into_findings();
        Ok(Self { parts: parts.unbind(), findings, shape: (view.rows, view.columns) })
    }
}

/// A matrix with its targets.
#[pyclass(name = "Problem", module = "fastlogit._fastlogit", frozen)]
pub struct PyProblem {
    matrix: Py<PyMatrix>,
    labels: Py<PyArrayDyn<u32>>,
    classes: usize,
    weights: Option<Py<PyArrayDyn<f64>>>,
    offsets: Option<Py<PyArrayDyn<f64>>>,
    rows: Option<Py<PyArrayDyn<u32>>>,
    positive: Option<u32>,
    intercept: bool,
}

#[pymethods]
impl PyProblem {
    #[new]
    #[pyo3(signature = (
        matrix, labels, n_classes, *,
        weights=None, offsets=None, rows=None, positive=None, intercept=true
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        matrix: Py<PyMatrix>,
        labels: Py<PyArrayDyn<u32>>,
        n_classes: usize,
        weights: Option<Py<PyArrayDyn<f64>>>,
        offsets: Option<Py<PyArrayDyn<f64>>>,
        rows: Option<Py<PyArrayDyn<u32>>>,
        positive: Option<u32>,
        intercept: bool,
    ) -> Self {
        Self { matrix, labels, classes: n_classes, weights, offsets, rows, positive, intercept }
    }
}

/// A problem's arrays, borrowed for one call.
struct Borrow<'a, 'py> {
    source: &'a PyProblem,
    parts: Parts<'py>,
    labels: Array<'py, u32>,
    weights: Option<Array<'py, f64>>,
    offsets: Option<Array<'py, f64>>,
    rows: Option<Array<'py, u32>>,
}

impl<'a, 'py> Borrow<'a, 'py> {
    fn new(py: Python<'py>, source: &'a PyProblem) -> PyResult<Self> {
        fn read<'py, T: numpy::Element>(
            py: Python<'py>,
            array: &Option<Py<PyArrayDyn<T>>>,
        ) -> PyResult<Option<Array<'py, T>>> {
            Ok(array.as_ref().map(|array| array.bind(py).try_readonly()).transpose()?)
        }
        Ok(Self {
            source,
            parts: source.matrix.get().parts.bind(py).extract()?,
            labels: source.labels.bind(py).try_readonly()?,
            weights: read(py, &source.weights)?,
            offsets: read(py, &source.offsets)?,
            rows: read(py, &source.rows)?,
        })
    }

    fn matrix(&self) -> PyResult<Matrix<'_>> {
        Ok(Matrix::with_findings(self.parts.view()?, self.source.matrix.get().findings.clone()))
    }

    fn problem<'m>(&'m self, matrix: &'m Matrix<'m>) -> PyResult<Problem<'m>> {
        Ok(Problem {
            matrix,
            labels: slice(&self.labels)?,
            classes: self.source.classes,
            positive: self.source.positive,
            weights: optional_slice(&self.weights)?,
            offsets: optional_slice(&self.offsets)?,
            rows: optional_slice(&self.rows)?,
            intercept: self.source.intercept,
        })
    }
}

/// Calls `work` with the problems borrowed.
pub fn with_problems<'a, T>(
    py: Python<'_>,
    problems: impl IntoIterator<Item = &'a PyProblem>,
    work: impl FnOnce(&[Problem]) -> PyResult<T>,
) -> PyResult<T> {
    let borrows = problems
        .into_iter()
        .map(|problem| Borrow::new(py, problem))
        .collect::<PyResult<Vec<_>>>()?;
    let matrices = borrows.iter().map(Borrow::matrix).collect::<PyResult<Vec<_>>>()?;
    let problems = borrows.iter().zip(&matrices).map(|(borrow, matrix)| borrow.problem(matrix));
    work(&problems.collect::<PyResult<Vec<_>>>()?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMatrix>()?;
    module.add_class::<PyProblem>()
}
