//! The `fastlogit._fastlogit` extension. A binding converts, detaches, calls and maps the error.

mod arrays;
mod call;
mod predict;

use pyo3::prelude::*;

#[pymodule]
fn _fastlogit(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    call::register(module)?;
    predict::register(module)?;
    Ok(())
}
