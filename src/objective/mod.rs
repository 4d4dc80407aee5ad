//! The loss of a whole data set, as batch solvers see it.
//!
//! Coefficients are feature-major: `width` values for each column, then `width` intercepts. The
//! width is 1 for two classes, and the number of classes otherwise.

mod block;
mod hessian;
mod passes;
mod problem;
mod strong;

pub(crate) use block::Block;
pub use passes::DataLoss;
pub use problem::Problem;
pub(crate) use strong::strong_terms;

use crate::Result;
use crate::matrix::Outlier;

/// What a solver needs to know about the data before it starts.
#[derive(Clone, Debug)]
pub struct Outline {
    /// The number of rows with a positive weight.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    /// The mean number of stored values in a row.
    pub row_length: usize,
    /// The total weight of each class.
    pub class_weights: Vec<f64>,
    /// The smallest positive weight of a row.
    pub lightest: f64,
    /// Whether the model has intercepts. If not, their derivatives are zero.
    pub intercept: bool,
    /// Whether the scores have offsets.
    pub offsets: bool,
}

/// The number of scores in a row.
pub fn width(classes: usize) -> usize {
    if classes == 2 { 1 } else { classes }
}

impl Outline {
    /// The number of scores in a row.
    pub fn width(&self) -> usize {
        width(self.class_weights.len())
    }

    /// The number of coefficients, intercepts included.
    pub fn size(&self) -> usize {
        (self.columns + 1) * self.width()
    }

    /// The mean weight of a row.
    pub fn mean_weight(&self) -> f64 {
        self.class_weights.iter().sum::<f64>() / self.rows as f64
    }

    /// The multiplications in computing every score once.
    pub fn work(&self) -> f64 {
        self.rows as f64 * (self.row_length + 1) as f64 * self.width() as f64
    }
}

/// How much an evaluation computes. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The loss and its gradient.
    Gradient = 1,
    /// The Hessian's diagonal.
    Diagonal = 2,
    /// The Hessian's entry for each coefficient and the intercept of its class.
    Coupling = 3,
}

/// The loss and its derivatives at a point. What was not asked for is empty.
#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// The weighted sum of the rows' log losses.
    pub loss: f64,
    /// See [`Depth::Gradient`].
    pub gradient: Vec<f64>,
    /// See [`Depth::Diagonal`].
    pub diagonal: Vec<f64>,
    /// See [`Depth::Coupling`].
    pub coupling: Vec<f64>,
}

/// A part of the Hessian, or an unbiased estimate of it.
#[derive(Clone, Debug)]
pub struct HessianPart {
    /// The columns to cover, ascending. The intercept always follows them.
    pub columns: Vec<u32>,
    /// A constant to subtract from each of those columns, against cancellation.
    pub shifts: Vec<f64>,
    /// The share of the rows to look at.
    pub fraction: f64,
    /// A row whose curvature is below this is kept with a probability in proportion.
    pub threshold: f64,
}

impl HessianPart {
    /// The exact Hessian of the given columns and the intercept.
    pub fn exact(columns: Vec<u32>) -> Self {
        Self { shifts: vec![0.0; columns.len()], columns, fraction: 1.0, threshold: 0.0 }
    }
}

/// A summed loss. Every result is a sum over rows, so the rows may lie on many machines.
pub trait Objective: Sync {
    /// The shape and weights of the data.
    fn outline(&self) -> &Outline;

    /// The loss and its derivatives.
    fn evaluate(&self, coefficients: &[f64], depth: Depth) -> Result<Evaluation>;

    /// The Hessian times `direction`.
    fn product(&self, coefficients: &[f64], direction: &[f64]) -> Result<Vec<f64>>;

    /// A symmetric block of the Hessian, in the order of the coefficients.
    fn hessian(&self, coefficients: &[f64], part: &HessianPart) -> Result<Vec<f64>>;

    /// The columns that hold extreme values.
    fn outliers(&self) -> Result<Vec<Outlier>>;

    /// The rows themselves if they are at hand, for the methods that visit them one by one.
    fn problem(&self) -> Option<&Problem<'_>> {
        None
    }
}
