//! The `fastlogit._fastlogit` extension. A binding converts, detaches, calls and maps the error.

mod arrays;
mod call;
mod fit;
mod hashing;
mod inference;
mod objective;
mod path;
mod predict;
mod problem;
mod rows;
mod svmlight;

use pyo3::prelude::*;

use crate::kernels::reserve::ReserveAllocator;

#[global_allocator]
static ALLOCATOR: ReserveAllocator = ReserveAllocator;

#[pymodule]
fn _fastlogit(module: &Bound<'_, PyModule>) -> PyResult<()> {
    ReserveAllocator::prepare();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    call::register(module)?;
    problem::register(module)?;
    fit::register(module)?;
    path::register(module)?;
    inference::register(module)?;
    objective::register(module)?;
    predict::register(module)?;
    hashing::register(module)?;
    svmlight::register(module)?;
    Ok(())
}
