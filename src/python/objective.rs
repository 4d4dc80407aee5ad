//! The two halves of a fit whose rows lie elsewhere: the sums over one block of rows, and the
//! solver, which asks a Python object for their totals.

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, Parts, optional_slice, slice};
use super::call::{Interpreter, detached};
use super::fit::{Fitted, PyPenalty, PySettings, fitted, with_progress};
use super::problem::{PyProblem, with_problems};
use crate::matrix::{Matrix, Outlier};
use crate::objective::{DataLoss, Depth, Evaluation, HessianPart, Objective, Outline, Problem};
use crate::penalty::Penalty;
use crate::runtime::{Runtime, alloc};
use crate::{Result, solver};

type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
/// The columns in use, and the indices of the entries among them.
type Renumbering<'py> = (Vector<'py, u32>, Vector<'py, u32>);
/// The usual and the largest size of a matrix's values.
type Sizes = (f64, f64);
/// The rows with weight, their mean length, the weight of each class, and the least weight.
type Counts = (usize, usize, Vec<f64>, f64);

const PURPOSE: &str = "the sums over the blocks";

#[pyfunction]
fn compact<'py>(
    py: Python<'py>,
    parts: Parts<'py>,
    n_jobs: Option<isize>,
) -> PyResult<(Option<Renumbering<'py>>, Sizes)> {
    let view = parts.view()?;
    let (renumbering, sizes) = detached(py, n_jobs, |runtime, _| {
        let matrix = Matrix::new(view, runtime)?;
        let sizes = (matrix.usual(), matrix.largest());
        if !matrix.is_sparse() {
            return Ok((None, sizes));
        }
        let used = matrix.used_columns(runtime)?;
        if used.len() == view.columns {
            return Ok((None, sizes));
        }
        let indices = view.renumbered_indices(&used, runtime)?;
        Ok((Some((used, indices)), sizes))
    })?;
    let arrays =
        |(used, indices): (Vec<_>, Vec<_>)| (used.into_pyarray(py), indices.into_pyarray(py));
    Ok((renumbering.map(arrays), sizes))
}

#[pyfunction]
fn penalty_terms<'py>(
    py: Python<'py>,
    penalty: &PyPenalty,
) -> (f64, f64, Option<Vector<'py>>, (f64, f64)) {
    let Penalty { strength, factors, intercept } = &penalty.0;
    let factors = factors.as_ref().map(|factors| PyArray1::from_slice(py, factors));
    (strength.l1, strength.l2, factors, (intercept.l1, intercept.l2))
}

/// The sums over the rows of one problem.
#[pyclass(name = "Loss", module = "fastlogit._fastlogit", frozen)]
struct PyLoss {
    problem: Py<PyProblem>,
    n_jobs: Option<isize>,
}

impl PyLoss {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Problem, &Runtime) -> Result<T> + Send,
    ) -> PyResult<T> {
        with_problems(py, [self.problem.get()], |problems| {
            detached(py, self.n_jobs, |runtime, _| work(problems[0], runtime))
        })
    }

    fn sum<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&DataLoss) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.run(py, |problem, runtime| work(&DataLoss::new(problem, runtime)?))
    }
}

#[pymethods]
impl PyLoss {
    #[new]
    fn new(problem: Py<PyProblem>, n_jobs: Option<isize>) -> Self {
        Self { problem, n_jobs }
    }

    fn outline(&self, py: Python<'_>) -> PyResult<Counts> {
        let outline = self.run(py, |problem, runtime| problem.outline(runtime))?;
        Ok((outline.rows, outline.row_length, outline.class_weights, outline.lightest))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        coefficients: Array<f64>,
        depth: usize,
    ) -> PyResult<(f64, Vec<Vector<'py>>)> {
        let level = [Depth::Gradient, Depth::Diagonal, Depth::Coupling]
            .into_iter()
            .find(|&level| level as usize == depth)
            .ok_or_else(|| PyValueError::new_err("the depth must be 1, 2 or 3"))?;
        let coefficients = slice(&coefficients)?;
        let at = self.sum(py, |loss| loss.evaluate(coefficients, level))?;
        let planes = [at.gradient, at.diagonal, at.coupling].into_iter().take(depth);
        Ok((at.loss, planes.map(|plane| plane.into_pyarray(py)).collect()))
    }

    fn product<'py>(
        &self,
        py: Python<'py>,
        coefficients: Array<f64>,
        direction: Array<f64>,
    ) -> PyResult<Vector<'py>> {
        let (coefficients, direction) = (slice(&coefficients)?, slice(&direction)?);
        Ok(self.sum(py, |loss| loss.product(coefficients, direction))?.into_pyarray(py))
    }

    fn hessian<'py>(
        &self,
        py: Python<'py>,
        coefficients: Array<f64>,
        columns: Array<u32>,
        shifts: Array<f64>,
        fraction: f64,
        threshold: f64,
    ) -> PyResult<Vector<'py>> {
        let coefficients = slice(&coefficients)?;
        let (columns, shifts) = (slice(&columns)?.to_vec(), slice(&shifts)?.to_vec());
        let part = HessianPart { columns, shifts, fraction, threshold };
        Ok(self.sum(py, |loss| loss.hessian(coefficients, &part))?.into_pyarray(py))
    }

    fn magnitudes<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        let magnitudes = self.run(py, |problem, runtime| problem.matrix.magnitudes(runtime))?;
        Ok(magnitudes.into_flattened().into_pyarray(py))
    }
}

/// A loss that a Python object sums, through the methods that [`PyLoss`] has.
struct ForeignLoss<'a> {
    source: &'a Py<PyAny>,
    interpreter: &'a Interpreter,
    outline: Outline,
    sizes: Sizes,
}

fn send<'py>(py: Python<'py>, values: &[f64]) -> PyResult<Vector<'py>> {
    Ok(alloc::copy(values, "the coefficients")?.into_pyarray(py))
}

fn receive(array: &Bound<'_, PyAny>, len: usize) -> PyResult<Vec<f64>> {
    let array: Array<f64> = array.extract()?;
    match slice(&array)? {
        values if values.len() == len => Ok(alloc::copy(values, PURPOSE)?),
        values => Err(PyValueError::new_err(format!("expected {len} sums, got {}", values.len()))),
    }
}

impl Objective for ForeignLoss<'_> {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluate(&self, coefficients: &[f64], depth: Depth) -> Result<Evaluation> {
        self.interpreter.attach(|py| {
            let arguments = (send(py, coefficients)?, depth as usize);
            let (loss, planes): (f64, Bound<PyAny>) =
                self.source.bind(py).call_method1("evaluate", arguments)?.extract()?;
            let plane = |level: Depth| {
                if level > depth {
                    return Ok(Vec::new());
                }
                receive(&planes.get_item(level as usize - 1)?, coefficients.len())
            };
            Ok(Evaluation {
                loss,
                gradient: plane(Depth::Gradient)?,
                diagonal: plane(Depth::Diagonal)?,
                coupling: plane(Depth::Coupling)?,
            })
        })
    }

    fn product(&self, coefficients: &[f64], direction: &[f64]) -> Result<Vec<f64>> {
        self.interpreter.attach(|py| {
            let arguments = (send(py, coefficients)?, send(py, direction)?);
            receive(&self.source.bind(py).call_method1("product", arguments)?, direction.len())
        })
    }

    fn hessian(&self, coefficients: &[f64], part: &HessianPart) -> Result<Vec<f64>> {
        let size = (part.columns.len() + 1) * self.outline.width();
        self.interpreter.attach(|py| {
            let (columns, shifts) =
                (PyArray1::from_slice(py, &part.columns), send(py, &part.shifts)?);
            let arguments =
                (send(py, coefficients)?, columns, shifts, part.fraction, part.threshold);
            receive(&self.source.bind(py).call_method1("hessian", arguments)?, size * size)
        })
    }

    fn outliers(&self) -> Result<Vec<Outlier>> {
        Outlier::find(self.sizes.0, self.sizes.1, || {
            let flat = self.interpreter.attach(|py| {
                receive(&self.source.bind(py).call_method0("magnitudes")?, 3 * self.outline.columns)
            })?;
            alloc::collect(flat.as_chunks().0.iter().copied(), PURPOSE)
        })
    }
}

#[pyfunction]
#[pyo3(signature = (
    loss, penalty, settings, start=None, progress=None, progress_coefficients=false
))]
fn minimize<'py>(
    loss: Bound<'py, PyAny>,
    penalty: &PyPenalty,
    settings: &PySettings,
    start: Option<Array<f64>>,
    progress: Option<Py<PyAny>>,
    progress_coefficients: bool,
) -> PyResult<Fitted<'py>> {
    let (rows, row_length, class_weights, lightest): Counts =
        loss.call_method0("outline")?.extract()?;
    if class_weights.len() < 2 {
        return Err(PyValueError::new_err("at least 2 classes are needed"));
    }
    let outline = Outline {
        rows,
        columns: loss.getattr("columns")?.extract()?,
        row_length,
        class_weights,
        lightest,
        intercept: loss.getattr("intercept")?.extract()?,
        offsets: loss.getattr("has_offsets")?.extract()?,
    };
    let (sizes, width) = (loss.getattr("sizes")?.extract()?, outline.width());
    let (source, start) = (loss.as_unbound(), optional_slice(&start)?);
    let fit = detached(loss.py(), settings.n_jobs, |runtime, interpreter| {
        let loss = ForeignLoss { source, interpreter, outline, sizes };
        with_progress(interpreter, progress.as_ref(), progress_coefficients, width, |callback| {
            solver::minimize(&loss, &penalty.0, &settings.settings, start, callback, runtime)
        })
    })?;
    fitted(loss.py(), fit, width)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyLoss>()?;
    module.add_function(wrap_pyfunction!(compact, module)?)?;
    module.add_function(wrap_pyfunction!(penalty_terms, module)?)?;
    module.add_function(wrap_pyfunction!(minimize, module)?)
}
