//! `X w` for a block of rows, in the way that suits how `X` is stored.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};

use super::{Input, Model};
use crate::Result;
use crate::error::ensure;
use crate::kernels::{by_column, predict as kernels};
use crate::matrix::Values;
use crate::runtime::{Runtime, alloc};

/// The scores of one block of rows stay in the first-level cache.
const BLOCK_SCORES: usize = 1024;
/// The rows in one matrix product, and the most values that it may have to widen to `f64`.
const PRODUCT_ROWS: usize = 192;
const PRODUCT_VALUES: usize = 1 << 20;

pub(super) struct Products<'a> {
    pub model: Model<'a>,
    pub x: &'a Input<'a>,
    /// Whether dense rows go through a matrix product.
    by_matrix: bool,
    /// All rows' products, for sparse entries that do not come row by row.
    summed: Vec<f64>,
}

impl<'a> Products<'a> {
    pub fn new(
        model: Model<'a>,
        x: &'a Input<'a>,
        by_matrix: bool,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut summed = Vec::new();
        if !x.is_dense() && !matches!(x, Input::Rows(_)) {
            summed = alloc::zeros(x.shape().0.saturating_mul(model.width()), "the scores")?;
            let weights = (model.coefficients, model.width(), model.order);
            let rows = if let Input::Triplets { rows, .. } = *x { Some(rows) } else { None };
            let in_range = by_column::add_sparse(x.stored(), rows, weights, &mut summed, runtime)?;
            ensure!(in_range.is_some(), "X has a position that is out of range");
        }
        Ok(Self { model, x, by_matrix, summed })
    }

    pub fn block_rows(&self) -> usize {
        match self.by_matrix {
            true => PRODUCT_ROWS.min(PRODUCT_VALUES / self.x.shape().1),
            false => BLOCK_SCORES / self.model.width(),
        }
    }

    /// Writes `x.w` for `rows`, and says whether every position was in range.
    pub fn multiply(
        &self,
        rows: Range<usize>,
        scores: &mut [f64],
        buffer: &mut Vec<f64>,
    ) -> Result<bool> {
        let (x, width) = (self.x.stored(), self.model.width());
        let weights = (self.model.coefficients, width, self.model.order);
        match self.x {
            _ if self.by_matrix => self.multiply_matrices(rows, scores, buffer)?,
            Input::Rows(_) => return Ok(kernels::products(x, rows, weights, scores).is_some()),
            _ if self.x.is_dense() => by_column::dense_products(x, rows, weights, scores),
            _ => scores.copy_from_slice(&self.summed[rows.start * width..rows.end * width]),
        }
        Ok(true)
    }

    fn multiply_matrices(
        &self,
        rows: Range<usize>,
        scores: &mut [f64],
        buffer: &mut Vec<f64>,
    ) -> Result<()> {
        let mut make_room = |len: usize| {
            alloc::reserve(buffer, len.saturating_sub(buffer.len()), "a block of rows")
                .map(|()| buffer.resize(len, 0.0))
        };
        let (x, columns) = (self.x.stored(), self.x.shape().1);
        match (x.values, self.model.coefficients) {
            (Values::F64(values), Values::F64(weights)) => {
                product(self.block(values, rows), weights, scores);
            }
            (Values::F32(values), Values::F32(weights)) => {
                make_room(scores.len())?;
                let narrow = &mut bytemuck::cast_slice_mut(buffer)[..scores.len()];
                product(self.block(values, rows), weights, narrow);
                widen(narrow, scores);
            }
            (Values::F32(values), Values::F64(weights)) => {
                make_room(rows.len() * columns)?;
                let wide = if let Input::Rows(_) = self.x {
                    widen(&values[rows.start * columns..], buffer);
                    MatRef::from_row_major_slice(buffer, rows.len(), columns)
                } else {
                    for (column, wide) in
                        values.chunks(x.columns).zip(buffer.chunks_mut(rows.len()))
                    {
                        widen(&column[rows.start..], wide);
                    }
                    MatRef::from_column_major_slice(buffer, rows.len(), columns)
                };
                product(wide, weights, scores);
            }
            (Values::F64(_), Values::F32(_)) => unreachable!("such coefficients were widened"),
        }
        Ok(())
    }

    /// Some rows of the dense matrix that has these values.
    fn block<'v, T>(&self, values: &'v [T], rows: Range<usize>) -> MatRef<'v, T> {
        let x = self.x.stored();
        let stored = MatRef::from_row_major_slice(values, x.rows, x.columns);
        let all = if let Input::Rows(_) = self.x { stored } else { stored.transpose() };
        all.subrows(rows.start, rows.len())
    }
}

/// `scores = rows * weights`, the first and the last row-major.
fn product<T: ComplexField + From<u8>>(rows: MatRef<T>, weights: &[T], scores: &mut [T]) {
    let width = weights.len() / rows.ncols();
    matmul(
        MatMut::from_row_major_slice_mut(scores, rows.nrows(), width),
        Accum::Replace,
        rows,
        MatRef::from_row_major_slice(weights, rows.ncols(), width),
        T::from(1),
        Par::Seq,
    );
}

fn widen(narrow: &[f32], wide: &mut [f64]) {
    wide.iter_mut().zip(narrow).for_each(|(wide, &narrow)| *wide = narrow.into());
}
