//! Handing freshly built rows to NumPy, without a copy.

use numpy::{Element, IntoPyArray};
use pyo3::prelude::*;

use crate::text::{Floats, Integers, Precision, Rows};

pub fn precision(single: bool) -> Precision {
    if single { Precision::Single } else { Precision::Double }
}

pub fn array<T: Element>(py: Python<'_>, mut values: Vec<T>) -> Bound<'_, PyAny> {
    values.shrink_to_fit();
    values.into_pyarray(py).into_any()
}

/// SciPy's `(data, indices, indptr)`.
#[derive(IntoPyObject)]
pub struct Csr<'py>(Bound<'py, PyAny>, Bound<'py, PyAny>, Bound<'py, PyAny>);

impl<'py> Csr<'py> {
    pub fn new(py: Python<'py>, rows: Rows) -> Self {
        let integers = |integers| match integers {
            Integers::Narrow(values) => array(py, values),
            Integers::Wide(values) => array(py, values),
        };
        let values = match rows.values {
            Floats::Single(values) => array(py, values),
            Floats::Double(values) => array(py, values),
        };
        Self(values, integers(rows.columns), integers(rows.starts))
    }
}
