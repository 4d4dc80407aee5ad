//! Logistic regression for large sparse and dense data.

pub mod error;
pub mod inference;
mod kernels;
mod loss;
pub mod matrix;
pub mod objective;
pub mod path;
pub mod penalty;
pub mod predict;
pub mod runtime;
pub mod solver;
pub mod text;

#[cfg(feature = "python")]
mod python;

pub use error::{Error, Result};
pub use kernels::{Real, SimdLevel, simd_level};
