//! Parsing an open svmlight file.

use std::io::{self, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use super::call::detached;
use super::rows::{Csr, array, precision};
use crate::Error;
use crate::text::svmlight::{Options, Reader};

/// A Python object with a `read` method. Its exceptions travel inside the I/O errors.
struct File(Py<PyAny>);

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = |py: Python<'_>| {
            let piece = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            let bytes = piece.cast::<PyBytes>().map(|piece| piece.as_bytes()).ok();
            let Some(bytes) = bytes.filter(|bytes| bytes.len() <= buffer.len()) else {
                let message = "read(n) must return at most n bytes: open the file in binary mode";
                return Err(PyTypeError::new_err(message));
            };
            buffer[..bytes.len()].copy_from_slice(bytes);
            Ok(bytes.len())
        };
        Python::try_attach(read).ok_or(io::ErrorKind::BrokenPipe)?.map_err(io::Error::other)
    }
}

#[pyclass(module = "fastlogit._fastlogit")]
struct SvmlightReader {
    name: String,
    multilabel: bool,
    file: Box<dyn Read + Send + Sync>,
    core: Reader,
}

#[pymethods]
impl SvmlightReader {
    #[new]
    #[pyo3(signature = (file, name, *, gzip, single, zero_based, n_features, multilabel, query_id))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        file: Py<PyAny>,
        name: String,
        gzip: bool,
        single: bool,
        zero_based: bool,
        n_features: Option<u64>,
        multilabel: bool,
        query_id: bool,
    ) -> Self {
        let file: Box<dyn Read + Send + Sync> = match gzip {
            true => Box::new(MultiGzDecoder::new(BufReader::with_capacity(1 << 20, File(file)))),
            false => Box::new(File(file)),
        };
        let precision = precision(single);
        let options =
            Options { precision, zero_based, columns: n_features, multilabel, query_ids: query_id };
        Self { core: Reader::new(name.clone(), options), name, multilabel, file }
    }

    fn read<'py>(
        &mut self,
        py: Python<'py>,
        batch_size: Option<usize>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Csr<'py>, u64, Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let Self { name, file, core, .. } = self;
        let table = detached(py, n_jobs, |runtime, interpreter| {
            let mut source = |buffer: &mut [u8]| {
                file.read(buffer).or_else(|error| match error.downcast::<PyErr>() {
                    Ok(exception) => interpreter.attach(|_| Err(exception)),
                    Err(error) => {
                        Err(Error::Invalid(format!("{name} cannot be unpacked: {error}")))
                    }
                })
            };
            core.read(runtime, &mut source, batch_size)
        })?;
        let labels = if self.multilabel {
            let (tuples, mut labels) = (PyList::empty(py), table.labels.iter());
            for &count in &table.label_counts {
                py.check_signals()?;
                tuples.append(PyTuple::new(py, labels.by_ref().take(count))?)?;
            }
            tuples.into_any()
        } else {
            array(py, table.labels)
        };
        Ok((Csr::new(py, table.rows), table.width, labels, array(py, table.query_ids)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<SvmlightReader>()
}
