//! Logistic regression for large sparse and dense data.

pub mod error;
pub mod kernels;
pub mod matrix;
pub mod predict;
pub mod runtime;
pub mod text;

#[cfg(feature = "python")]
mod python;

pub use error::{Error, Result};
