//! The binding of [`crate::predict`].

use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, Either, Parts, optional_slice};
use super::call::detached;
use crate::matrix::{Entries, Indices, Values, View};
use crate::predict::{Destination, Input, Link, Model, Order, Output};
use crate::runtime::Runtime;

/// Less work than this takes microseconds, while winning the GIL back can take milliseconds.
const LEAST_DETACHED_WORK: usize = 50_000;

/// The values of an array in C or Fortran order, and whether it is C.
fn contiguous<'a>(array: &'a Either<'_, f32, f64>) -> PyResult<(Values<'a>, bool)> {
    Ok(match array {
        Either::Narrow(array) => (Values::F32(array.as_slice()?), array.is_c_contiguous()),
        Either::Wide(array) => (Values::F64(array.as_slice()?), array.is_c_contiguous()),
    })
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "grouping them would slow a one-row call")]
fn predict(
    parts: Parts<'_>,
    layout: &str,
    coefficients: &Bound<'_, PyAny>,
    intercepts: &Bound<'_, PyAny>,
    offsets: Option<Array<'_, f64>>,
    link: &str,
    output: &str,
    results: &Bound<'_, PyAny>,
    n_jobs: Option<isize>,
) -> PyResult<()> {
    let link = match link {
        "multinomial" => Link::Multinomial,
        "ovr" => Link::OneVsRest,
        "multilabel" => Link::Multilabel,
        _ => return Err(PyValueError::new_err(format!("unknown link {link:?}"))),
    };
    let output = match output {
        "scores" => Output::Scores,
        "proba" => Output::Probabilities,
        "log_proba" => Output::LogProbabilities,
        _ => return Err(PyValueError::new_err(format!("unknown output {output:?}"))),
    };
    let (coefficients, intercepts) = (Either::new(coefficients)?, Either::new(intercepts)?);
    let (coefficients, c_ordered) = contiguous(&coefficients)?;
    let order = if c_ordered { Order::ClassMajor } else { Order::FeatureMajor };
    let model = Model { coefficients, order, intercepts: contiguous(&intercepts)?.0, link };
    let (view, offsets) = (parts.view()?, optional_slice(&offsets)?);
    let whole = [0, view.values.len() as u64];
    let x = match (layout, view.entries) {
        ("rows", _) => Input::Rows(view),
        ("columns", _) => Input::Columns(View { rows: view.columns, columns: view.rows, ..view }),
        ("triplets", Entries::Sparse { starts: rows, columns }) => {
            let entries = Entries::Sparse { starts: Indices::U64(&whole), columns };
            Input::Triplets { entries: View { rows: 1, entries, ..view }, rows, count: view.rows }
        }
        _ => return Err(PyValueError::new_err(format!("unknown layout {layout:?}"))),
    };
    let run = |destination: Destination| {
        if model.work(&x) < LEAST_DETACHED_WORK {
            return Ok(model.predict(&x, offsets, output, destination, &Runtime::new(Some(1)))?);
        }
        detached(results.py(), n_jobs, |runtime, _| {
            model.predict(&x, offsets, output, destination, runtime)
        })
    };
    if let Ok(results) = results.cast::<PyArrayDyn<f64>>() {
        run(Destination::F64(results.try_readwrite()?.as_slice_mut()?))
    } else {
        run(Destination::F32(results.cast::<PyArrayDyn<f32>>()?.try_readwrite()?.as_slice_mut()?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(predict, module)?)
}
