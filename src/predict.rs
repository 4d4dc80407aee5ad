//! Predictions from borrowed coefficients, with the input checked in the same pass.
//!
//! A bad position fails a bounds check, and a NaN or an infinity in `X` reaches its row's scores.
//! Only then is the block read again, to name the fault.

use std::ops::Range;

use bytemuck::Zeroable;
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};

use crate::error::ensure;
use crate::kernels::predict as kernels;
pub use crate::kernels::predict::Order;
use crate::matrix::{Entries, Values, View};
use crate::runtime::{Runtime, alloc};
use crate::{Error, Result};

/// The scores of one block of rows stay in the first-level cache.
const BLOCK_SCORES: usize = 1024;
/// From this many dense rows on, a matrix product beats scoring them one by one.
const LEAST_PRODUCT_ROWS: usize = 16;
/// The rows in one matrix product, and the most values that it may have to widen to `f64`.
const PRODUCT_ROWS: usize = 192;
const PRODUCT_VALUES: usize = 1 << 20;
/// With this many classes arithmetic is the cost, so `f32` rows and coefficients multiply as such.
const LEAST_NARROW_WIDTH: usize = 32;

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
    pub fn work(&self, x: &View) -> usize {
        x.values.len().saturating_add(x.rows.saturating_mul(4)).saturating_mul(self.width())
    }

    /// The results for each row.
    pub fn results_per_row(&self, output: Output) -> usize {
        if output == Output::Scores { self.width() } else { self.width().max(2) }
    }

    /// Predicts for every row of `x`. `offsets` has one value for each row and score.
    pub fn predict(
        &self,
        x: &View,
        offsets: Option<&[f64]>,
        output: Output,
        destination: Destination,
        runtime: &Runtime,
    ) -> Result<()> {
        x.check_shape()?;
        let width = self.width();
        ensure!(
            width.min(x.columns) > 0
                && x.columns.checked_mul(width) == Some(self.coefficients.len()),
            "{} coefficients do not fit {} columns and {width} intercepts",
            self.coefficients.len(),
            x.columns
        );
        ensure!(
            offsets.is_none_or(|offsets| x.rows.checked_mul(width) == Some(offsets.len())),
            "offset must have {width} values for each of {} rows",
            x.rows
        );
        let by_product =
            matches!(x.entries, Entries::Dense) && width > 1 && x.rows >= LEAST_PRODUCT_ROWS;
        let single = |values| matches!(values, Values::F32(_));
        let narrow = single(x.values) && single(self.coefficients) && width >= LEAST_NARROW_WIDTH;
        // A copy in the best order pays only when the rows read each coefficient several times.
        let repack = match self.order {
            Order::ClassMajor => width > 1 && x.values.len() / 4 > x.columns,
            Order::FeatureMajor => by_product && single(self.coefficients) && !narrow,
        };
        let (narrow_copy, wide_copy);
        let mut model = *self;
        if repack && narrow {
            narrow_copy = self.feature_major(x.columns, |value| value as f32)?;
            (model.coefficients, model.order) = (Values::F32(&narrow_copy), Order::FeatureMajor);
        } else if repack {
            wide_copy = self.feature_major(x.columns, |value| value)?;
            (model.coefficients, model.order) = (Values::F64(&wide_copy), Order::FeatureMajor);
        }
        let intercepts = alloc::collect((0..width).map(|k| self.intercepts.get(k)), "intercepts")?;
        let pass = Pass { model, x, intercepts, offsets, output, by_product, runtime };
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
        let (column_step, class_step) = match self.order {
            Order::FeatureMajor => (width, 1),
            Order::ClassMajor => (1, columns),
        };
        let mut packed = alloc::zeros(columns * width, "reordering the coefficients")?;
        for (column, classes) in packed.chunks_exact_mut(width).enumerate() {
            for (class, value) in classes.iter_mut().enumerate() {
                *value = cast(self.coefficients.get(column * column_step + class * class_step));
            }
        }
        Ok(packed)
    }
}

struct Pass<'a> {
    model: Model<'a>,
    x: &'a View<'a>,
    intercepts: Vec<f64>,
    offsets: Option<&'a [f64]>,
    output: Output,
    by_product: bool,
    runtime: &'a Runtime,
}

impl Pass<'_> {
    fn run<T: Send>(&self, results: &mut [T], narrow: impl Fn(f64) -> T + Sync) -> Result<()> {
        let (rows, width) = (self.x.rows, self.model.width());
        let per_row = self.model.results_per_row(self.output);
        ensure!(rows.checked_mul(per_row) == Some(results.len()), "the output has the wrong size");
        let block_rows = if self.by_product {
            PRODUCT_ROWS.min(PRODUCT_VALUES / self.x.columns.max(1))
        } else {
            BLOCK_SCORES / width
        };
        let block_rows = block_rows.min(rows).max(1);
        let fill = |first: usize, results: &mut [T]| {
            let mut scratch = alloc::zeros(2 * block_rows * per_row, "a block of scores")?;
            let (scores, spare) = scratch.split_at_mut(block_rows * per_row);
            let mut buffer = Vec::new();
            for (block, results) in results.chunks_mut(block_rows * per_row).enumerate() {
                self.runtime.check()?;
                let (start, count) = (first + block * block_rows, results.len() / per_row);
                let scores = &mut scores[..count * width];
                self.score(start..start + count, scores, &mut buffer)?;
                let values = self.transform(scores, &mut spare[..results.len()]);
                results.iter_mut().zip(values).for_each(|(result, &value)| *result = narrow(value));
            }
            Ok(())
        };
        match self.runtime.threads_for(self.model.work(self.x)) {
            1 => fill(0, results),
            threads => {
                // Several shares to a thread even out long rows. Whole blocks keep the results
                // the same for any number of threads.
                let share = rows.div_ceil(8 * threads).next_multiple_of(block_rows);
                let shares = results.chunks_mut(share * per_row).enumerate();
                self.runtime.map(shares, |(index, results)| fill(index * share, results)).map(drop)
            }
        }
    }

    /// Writes `x.w` for `rows`, and says whether every position was in range.
    fn multiply(
        &self,
        rows: Range<usize>,
        scores: &mut [f64],
        buffer: &mut Vec<f64>,
    ) -> Result<bool> {
        let Model { coefficients, order, .. } = self.model;
        let (columns, width) = (self.x.columns, self.model.width());
        let span = || rows.start * columns..rows.end * columns;
        let mut make_room = |len: usize| {
            alloc::reserve(buffer, len.saturating_sub(buffer.len()), "a block of rows")
                .map(|()| buffer.resize(len, 0.0))
        };
        match (self.by_product, self.x.values, coefficients) {
            (true, Values::F64(values), Values::F64(weights)) => {
                product(&values[span()], weights, width, scores);
            }
            (true, Values::F32(values), Values::F64(weights)) => {
                make_room(span().len())?;
                widen(&values[span()], buffer);
                product(buffer, weights, width, scores);
            }
            (true, Values::F32(values), Values::F32(weights)) => {
                make_room(scores.len())?;
                let narrow = &mut bytemuck::cast_slice_mut(buffer)[..scores.len()];
                product(&values[span()], weights, width, narrow);
                widen(narrow, scores);
            }
            _ => {
                let table = (coefficients, width, order);
                return Ok(kernels::products(self.x, rows, table, scores).is_some());
            }
        }
        Ok(true)
    }

    fn score(&self, rows: Range<usize>, scores: &mut [f64], buffer: &mut Vec<f64>) -> Result<()> {
        let width = self.model.width();
        let in_range = self.multiply(rows.clone(), scores, buffer)?;
        if let Some(offsets) = self.offsets {
            let offsets = &offsets[rows.start * width..];
            scores.iter_mut().zip(offsets).for_each(|(score, offset)| *score += offset);
        }
        if kernels::add_intercepts(scores, &self.intercepts) && in_range {
            return Ok(());
        }
        self.x.check_rows(rows.clone())?;
        let row = rows.start + scores.iter().take_while(|score| score.is_finite()).count() / width;
        Err(Error::Invalid(format!(
            "the score of row {row} is not finite: its values are too large, or the model's \
             coefficients contain NaN or infinity"
        )))
    }

    /// Turns a block's scores into its results, which end up in one of the two buffers.
    fn transform<'b>(&self, scores: &'b mut [f64], spare: &'b mut [f64]) -> &'b [f64] {
        let width = self.model.width();
        let logarithms = match self.output {
            Output::Scores => return scores,
            output => output == Output::LogProbabilities,
        };
        let sigmoid = if logarithms { kernels::log_sigmoid } else { kernels::sigmoid };
        if width == 1 {
            // Each class gets its own sigmoid, since 1 - p would round a small probability to 0.
            for (pair, &score) in spare.as_chunks_mut().0.iter_mut().zip(&*scores) {
                *pair = [-score, score];
            }
            sigmoid(spare);
            return spare;
        }
        if self.model.link == Link::Multilabel {
            sigmoid(scores);
            return scores;
        }
        if self.model.link == Link::OneVsRest {
            // Normalising through logarithms works even where every sigmoid underflows.
            kernels::log_sigmoid(scores);
        }
        if logarithms {
            kernels::log_softmax(scores, width, spare);
        } else {
            kernels::softmax(scores, width);
        }
        scores
    }
}

/// `scores = rows * weights`, all row-major, with `width` scores to a row.
fn product<T: ComplexField + From<u8>>(rows: &[T], weights: &[T], width: usize, scores: &mut [T]) {
    let (count, columns) = (scores.len() / width, weights.len() / width);
    matmul(
        MatMut::from_row_major_slice_mut(scores, count, width),
        Accum::Replace,
        MatRef::from_row_major_slice(rows, count, columns),
        MatRef::from_row_major_slice(weights, columns, width),
        T::from(1),
        Par::Seq,
    );
}

fn widen(narrow: &[f32], wide: &mut [f64]) {
    wide.iter_mut().zip(narrow).for_each(|(wide, &narrow)| *wide = narrow.into());
}
