//! What the caller asks of a fit.

use std::str::FromStr;

use super::Progress;
use crate::{Error, Result};

/// Follows each iteration. It returns true to stop the fit where it is.
pub type Callback<'a> = &'a mut dyn FnMut(&Progress) -> Result<bool>;

/// The method to run. Each takes every penalty, loss and container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Solver {
    /// The fastest way for the problem at hand.
    #[default]
    Auto,
    /// Preconditioned L-BFGS, orthant-wise under L1.
    Lbfgs,
    /// Sparse proximal SAGA.
    Saga,
    /// Adaptive stochastic gradient descent. It alone may miss the tolerance.
    Sgd,
    /// Whichever of the two Newton methods suits the width.
    Newton,
    /// Newton's method with conjugate gradients.
    NewtonCg,
    /// Newton's method with the whole Hessian; on a working set under L1.
    NewtonCholesky,
}

impl FromStr for Solver {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "auto" => Self::Auto,
            "lbfgs" => Self::Lbfgs,
            "saga" => Self::Saga,
            "sgd" => Self::Sgd,
            "newton" => Self::Newton,
            "newton-cg" => Self::NewtonCg,
            "newton-cholesky" => Self::NewtonCholesky,
            _ => {
                let known = "auto, lbfgs, saga, sgd, newton, newton-cg and newton-cholesky";
                return Err(Error::Invalid(format!(
                    "unknown solver {name:?}; the solvers are {known}"
                )));
            }
        })
    }
}

/// How to fit.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The method.
    pub solver: Solver,
    /// The relative distance from the minimum at which to stop.
    pub tol: f64,
    /// A cap on the iterations and epochs of all methods together.
    pub max_iter: Option<usize>,
    /// Seeds the order in which stochastic methods visit the rows.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { solver: Solver::Auto, tol: 1e-4, max_iter: None, seed: 0 }
    }
}
