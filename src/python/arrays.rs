//! NumPy arrays as borrowed slices.

use numpy::{Element, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::matrix::{Entries, Indices, Values, View};

/// An array of any shape, borrowed for reading.
pub type Array<'py, T> = PyReadonlyArrayDyn<'py, T>;

/// The values of a C-ordered array. `as_slice` alone would also accept Fortran order.
pub fn slice<'a, T: Element>(array: &'a Array<'_, T>) -> PyResult<&'a [T]> {
    match array.as_slice() {
        Ok(values) if array.is_c_contiguous() => Ok(values),
        _ => Err(PyValueError::new_err("expected an aligned, C-ordered array")),
    }
}

/// [`slice`] for an array that may be absent.
pub fn optional_slice<'a, T: Element>(
    array: &'a Option<Array<'_, T>>,
) -> PyResult<Option<&'a [T]>> {
    array.as_ref().map(slice).transpose()
}

/// An array of one of two element types.
pub enum Either<'py, A: Element, B: Element> {
    Narrow(Array<'py, A>),
    Wide(Array<'py, B>),
}

impl<'py, A: Element, B: Element> Either<'py, A, B> {
    pub fn new(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast::<PyArrayDyn<A>>() {
            Ok(Self::Narrow(array.try_readonly()?))
        } else if let Ok(array) = object.cast::<PyArrayDyn<B>>() {
            Ok(Self::Wide(array.try_readonly()?))
        } else {
            Err(PyTypeError::new_err("expected a native array of 32 or 64 bits"))
        }
    }
}

impl Either<'_, i32, i64> {
    fn indices(&self) -> PyResult<Indices<'_>> {
        Ok(match self {
            Self::Narrow(array) => Indices::U32(bytemuck::cast_slice(slice(array)?)),
            Self::Wide(array) => Indices::U64(bytemuck::cast_slice(slice(array)?)),
        })
    }
}

/// A matrix from Python: `(rows, columns, values, indices, indptr)`, the last two `None` if dense.
pub struct Parts<'py> {
    rows: usize,
    columns: usize,
    values: Either<'py, f32, f64>,
    sparse: Option<[Either<'py, i32, i64>; 2]>,
}

impl<'py> FromPyObject<'_, 'py> for Parts<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        type Any<'py> = Bound<'py, PyAny>;
        let (rows, columns, values, indices, starts): (_, _, Any, Option<Any>, Option<Any>) =
            object.extract()?;
        let sparse = match indices.zip(starts) {
            Some((indices, starts)) => Some([Either::new(&indices)?, Either::new(&starts)?]),
            None => None,
        };
        Ok(Self { rows, columns, values: Either::new(&values)?, sparse })
    }
}

impl Parts<'_> {
    pub fn view(&self) -> PyResult<View<'_>> {
        let values = match &self.values {
            Either::Narrow(array) => Values::F32(slice(array)?),
            Either::Wide(array) => Values::F64(slice(array)?),
        };
        let entries = match &self.sparse {
            None => Entries::Dense,
            Some([columns, starts]) => {
                Entries::Sparse { starts: starts.indices()?, columns: columns.indices()? }
            }
        };
        Ok(View { rows: self.rows, columns: self.columns, values, entries })
    }
}
