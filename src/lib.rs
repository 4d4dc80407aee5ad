//! Logistic regression for large sparse and dense data.
//!
//! A [`matrix::View`] borrows the caller's arrays, [`matrix::Matrix`] validates them, an
//! [`objective::Problem`] adds the targets, and [`solver::fit`] minimises the summed log loss plus
//! a [`penalty::Penalty`].
//!
//! ```
//! use fastlogit::matrix::{Entries, Matrix, Values, View};
//! use fastlogit::objective::Problem;
//! use fastlogit::penalty::{Penalty, Strength};
//! use fastlogit::runtime::Runtime;
//! use fastlogit::solver::{self, Settings, StopReason};
//!
//! let hours = [2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
//! let passed = [0, 0, 0, 1, 1, 1];
//!
//! let runtime = Runtime::new(None); // all allowed cores
//! let view = View { rows: 6, columns: 1, values: Values::F64(&hours), entries: Entries::Dense };
//! let matrix = Matrix::new(view, &runtime)?;
//! let problem = Problem::new(&matrix, &passed, 2);
//! let penalty = Penalty { strength: Strength { l1: 0.0, l2: 1.0 }, ..Penalty::default() };
//! let fit = solver::fit(&problem, &penalty, &Settings::default(), None, None, &runtime)?;
//!
//! assert_eq!(fit.report.stop_reason, StopReason::Converged);
//! let (slope, intercept) = (fit.coefficients[0], fit.coefficients[1]);
//! assert!((slope - 1.12061).abs() < 1e-5 && (intercept + 5.04274).abs() < 1e-5);
//! # Ok::<(), fastlogit::Error>(())
//! ```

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
/// The extension's global allocator, which also puts large buffers on huge pages.
pub use kernels::reserve::ReserveAllocator;
pub use kernels::{Real, SimdLevel, simd_level};
