//! Running the core from Python: errors, threads and Ctrl-C.

use std::sync::{Arc, Mutex};

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::runtime::{self, Runtime, lock};
use crate::{Error, Result};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Memory { .. } => PyMemoryError::new_err(error.to_string()),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// The way back into the interpreter from a detached call.
#[derive(Clone, Default)]
pub struct Interpreter {
    raised: Arc<Mutex<Option<PyErr>>>,
}

impl Interpreter {
    /// Runs Python code. Its exception unwinds the core as an interruption, and is then re-raised.
    pub fn attach<T>(&self, code: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        // A daemon thread may outlive the interpreter.
        let outcome = Python::try_attach(code).ok_or(Error::Interrupted)?;
        outcome.map_err(|exception| {
            *lock(&self.raised) = Some(exception);
            Error::Interrupted
        })
    }
}

/// Runs `work` without the GIL, on `n_jobs` threads, until it ends or a signal handler raises.
pub fn detached<T: Send>(
    py: Python<'_>,
    n_jobs: Option<isize>,
    work: impl FnOnce(&Runtime, &Interpreter) -> Result<T> + Send,
) -> PyResult<T> {
    let interpreter = Interpreter::default();
    let signals = interpreter.clone();
    let runtime = Runtime::new(n_jobs)
        .with_interrupt(move || signals.attach(|py| py.check_signals()).is_err());
    py.detach(|| work(&runtime, &interpreter)).map_err(|error| {
        let raised = lock(&interpreter.raised).take();
        raised.unwrap_or_else(|| error.into())
    })
}

#[pyfunction]
#[pyo3(signature = (n_jobs=None))]
fn allowed_threads(n_jobs: Option<isize>) -> usize {
    Runtime::new(n_jobs).threads()
}

#[pyfunction]
fn set_thread_limit(limit: Option<usize>) {
    runtime::set_thread_limit(limit);
}

#[pyfunction]
fn release_threads() {
    runtime::release_threads();
}

#[pyfunction]
fn simd_level() -> String {
    format!("{:?}", crate::kernels::simd_level()).to_lowercase()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(allowed_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(release_threads, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)
}
