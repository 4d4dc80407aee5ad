//! Predictions from borrowed coefficients, with the input checked in the same pass.
//!
//! A bad position fails a bounds check, and a NaN or an infinity in `X` reaches its row's scores.
//! Only then is the block read again, to name the fault.

mod pass;
mod products;

use bytemuck::Zeroable;

use crate::Result;
use crate::error::ensure;
pub use crate::kernels::predict::Order;
use crate::matrix::{Entries, Indices, Values, View};
use crate::runtime::{Runtime, alloc};
use pass::Pass;
use products::Products;

/// From this many dense rows on, a matrix product beats scoring them one by one.
const LEAST_PRODUCT_ROWS: usize = 16;
/// With this many classes arithmetic is the cost, so `f32` rows and coefficients multiply as such.
const LEAST_NARROW_WIDTH: usize = 8;

/// How the scores of several classes become probabilities. A single score means two classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The softmax.
    Multinomial,
    /// Sigmoids, scaled to sum to 1.
    OneVsRest,
    /// Independent sigmoids.
    Multilabel,
}

/// What to compute for each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// `x.w + b + offset`.
    Scores,
    /// One probability for each class or label.
    Probabilities,
    /// Their logarithms, finite even where they underflow.
    LogProbabilities,
}

/// The rows to predict for, as they are stored. Only in rows are faults named by their place.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// `X` itself.
    Rows(View<'a>),
    /// The transpose of `X`: Fortran order, or compressed columns.
    Columns(View<'a>),
    /// Entries in any order. Those in the same place add up.
    Triplets {
        /// All entries, as a single sparse row.
        entries: View<'a>,
        /// The row of `X` that each belongs to.
        rows: Indices<'a>,
        /// The number of rows of `X`.
        count: usize,
    },
}

impl Input<'_> {
    fn stored(&self) -> &View<'_> {
        let (Self::Rows(view) | Self::Columns(view) | Self::Triplets { entries: view, .. }) = self;
        view
    }

    fn is_dense(&self) -> bool {
        matches!(self.stored().entries, Entries::Dense)
    }

    /// The rows and columns of `X`.
    fn shape(&self) -> (usize, usize) {
        match *self {
            Self::Rows(view) => (view.rows, view.columns),
            Self::Columns(view) => (view.columns, view.rows),
            Self::Triplets { entries, count, .. } => (count, entries.columns),
        }
    }
}

/// Where the results go, row after row.
pub enum Destination<'a> {
    /// Single precision.
    F32(&'a mut [f32]),
    /// Double precision.
    F64(&'a mut [f64]),
}

/// A borrowed linear model.
#[derive(Clone, Copy, Debug)]
pub struct Model<'a> {
    /// One for each column and score.
    pub coefficients: Values<'a>,
    /// How the coefficients lie.
    pub order: Order,
    /// One for each score.
    pub intercepts: Values<'a>,
    /// How scores become probabilities.
    pub link: Link,
}

impl Model<'_> {
    /// About how many values a prediction touches.
    pub fn work(&self, x: &Input) -> usize {
        let values = x.stored().values.len().saturating_add(x.shape().0.saturating_mul(4));
        values.saturating_mul(self.width())
    }

    /// The results for each row.
    pub fn results_per_row(&self, output: Output) -> usize {
        if output == Output::Scores { self.width() } else { self.width().max(2) }
    }

    /// Predicts for every row of `x`. `offsets` has one value for each row and score.
    pub fn predict(
        &self,
        x: &Input,
        offsets: Option<&[f64]>,
        output: Output,
        destination: Destination,
        runtime: &Runtime,
    ) -> Result<()> {
        x.stored().check_shape()?;
        let ((rows, columns), values, width) = (x.shape(), x.stored().values, self.width());
        ensure!(
            width.min(columns) > 0 && columns.checked_mul(width) == Some(self.coefficients.len()),
            "{} coefficients do not fit {columns} columns and {width} intercepts",
            self.coefficients.len()
        );
        ensure!(
            offsets.is_none_or(|offsets| rows.checked_mul(width) == Some(offsets.len())),
            "offset must have {width} values for each of {rows} rows"
        );
        let by_matrix = x.is_dense() && width > 1 && rows >= LEAST_PRODUCT_ROWS;
        let single = |values| matches!(values, Values::F32(_));
        let narrow = single(values) && single(self.coefficients) && width >= LEAST_NARROW_WIDTH;
        // A copy in the best order pays only when the rows read each coefficient several times.
        let repack = match self.order {
            Order::ClassMajor => width > 1 && values.len() / 4 > columns,
            Order::FeatureMajor => by_matrix && single(self.coefficients) && !narrow,
        };
        let (narrow_copy, wide_copy);
        let mut model = *self;
        if repack && narrow {
            narrow_copy = self.feature_major(columns, |value| value as f32)?;
            (model.coefficients, model.order) = (Values::F32(&narrow_copy), Order::FeatureMajor);
        } else if repack {
            wide_copy = self.feature_major(columns, |value| value)?;
            (model.coefficients, model.order) = (Values::F64(&wide_copy), Order::FeatureMajor);
        }
        let intercepts = alloc::collect((0..width).map(|k| self.intercepts.get(k)), "intercepts")?;
        let products = Products::new(model, x, by_matrix, runtime)?;
        let pass = Pass { products, intercepts, offsets, output, runtime };
        match destination {
            Destination::F32(results) => pass.run(results, |value| value as f32),
            Destination::F64(results) => pass.run(results, |value| value),
        }
    }

    fn width(&self) -> usize {
        self.intercepts.len()
    }

    fn feature_major<T: Zeroable>(
        &self,
        columns: usize,
        cast: impl Fn(f64) -> T,
    ) -> Result<Vec<T>> {
        let width = self.width();
        let (column_step, class_step) = self.order.steps(columns, width);
        let mut packed = alloc::zeros(columns * width, "reordering the coefficients")?;
        for (column, classes) in packed.chunks_exact_mut(width).enumerate() {
            for (class, value) in classes.iter_mut().enumerate() {
                *value = cast(self.coefficients.get(column * column_step + class * class_step));
            }
        }
        Ok(packed)
    }
}
